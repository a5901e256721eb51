package host

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// ErrNotMounted means that what is at a volume's path is not the volume.
var ErrNotMounted = errors.New("is not really mounted")

// bareFolder matches the source of a mount that shows one of a kubelet's own directories for a volume.
var bareFolder = regexp.MustCompile(`/kubernetes\.io/csi/[^/]+/[^/]+/globalmount(/|$)|/volumes/kubernetes\.io~csi/[^/]+/mount(/|$)|//deleted$`)

// MountOf returns the mount that is vol, or an error that wraps [ErrNotMounted].
func (v *View) MountOf(vol Volume) (Mount, error) {
	real, err := v.resolveParent(vol.Path)
	if err != nil {
		return Mount{}, err
	}
	m, mounted := v.At(real)
	if !mounted {
		return Mount{}, fmt.Errorf("%s %w: it is no mount point", vol.Path, ErrNotMounted)
	} else if bareFolder.MatchString(m.Root) || v.boundOnItself(m) {
		return Mount{}, fmt.Errorf("%s %w: it shows %s, which is a plain directory of the node's or the driver's", vol.Path, ErrNotMounted, m.Root)
	}
	return m, v.reachable(real)
}

// openVolume opens what is mounted at vol. While the handle is open that mount is
// busy, and whatever happens to the path, the handle never leads to the folder beneath.
func (v *View) openVolume(vol Volume) (*entry, error) {
	before, err := v.MountOf(vol)
	if err != nil {
		return nil, err
	}
	parent, err := v.openDir(path.Dir(vol.Path))
	if err != nil {
		return nil, err
	}
	defer parent.close()
	fd, err := unix.Openat(parent.fd, path.Base(vol.Path), handleFlags|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, pathError("open", vol.Path, err)
	}
	top, err := newEntry(fd, vol.Path)
	if err != nil {
		return nil, err
	}
	outer, errOuter := mountID(parent.fd)
	inner, errInner := mountID(fd)
	now, errNow := v.View()
	if err = errors.Join(errOuter, errInner, errNow); err == nil {
		if after, _ := now.MountOf(vol); after != before {
			err = fmt.Errorf("%s %w: its mount has just changed", vol.Path, ErrNotMounted)
		} else if inner == outer {
			err = fmt.Errorf("%s %w where this program runs: the node's mounts do not reach it", vol.Path, ErrNotMounted)
		}
	}
	if err != nil {
		top.close()
		return nil, err
	}
	return top, nil
}

// A Merge is a copy's way into a volume.
type Merge struct {
	// From is the directory of the copy.
	From string
	// Except are entries at the top of the copy that stay out.
	Except []string
	// Apply, unless set, leaves the volume as it is.
	Apply bool
	// Progress is given the number of bytes to copy, and returns what is told how many are done.
	Progress func(total int64) func(done int64)
}

// Restore adds to a mounted volume what a copy has and it lacks, and changes
// nothing that it has. Each new entry is made, synced and verified in a work
// directory, and only then gets its name. A repeat clears what a crash left there.
func (v *View) Restore(ctx context.Context, vol Volume, m Merge) (Merged, error) {
	top, err := v.openVolume(vol)
	if err != nil {
		return Merged{}, err
	}
	defer top.close()
	src, err := v.openDir(m.From)
	if err != nil {
		return Merged{}, err
	}
	defer src.close()
	return v.merge(ctx, src, top, m)
}

type merger struct {
	copier
	Merged
	same   verifier
	copied map[inode]string // the first copy of each file with several names
	// missing are the copy's entries that the volume lacks, by their paths below its top.
	missing []string
	// private says that no pod but root's can reach into the work directory.
	private bool
}

func (h Host) merge(ctx context.Context, src, top *entry, how Merge) (_ Merged, err error) {
	m := merger{copier: copier{Host: h, top: top}, same: verifier{contentOnly: true}, copied: map[inode]string{}}
	m.attributes = m.keepAttributes
	// Other nodes may be restoring other copies into the same volume.
	work := fmt.Sprintf(".reroot-restore-%.6x", sha256.Sum256([]byte(path.Base(path.Dir(src.path))+"/"+path.Base(src.path))))
	if err := m.survey(ctx, src, top, "", append([]string{work}, how.Except...)); err != nil {
		return Merged{}, err
	}
	if how.Apply {
		if err := m.removeChild(ctx, top, work); err != nil {
			return Merged{}, err
		}
	}
	if err := m.checkRoom(ctx, work); err != nil || !how.Apply {
		return m.Merged, err
	}
	dir, err := top.open() // first, because syncfs reports the write errors that came after
	if err != nil {
		return Merged{}, err
	}
	defer dir.Close()
	sync := func() error { return h.Do(OpSyncAll, top.path, func() error { return unix.Syncfs(int(dir.Fd())) }) }
	if len(m.missing) > 0 {
		err = errors.Join(m.add(ctx, src, work, newMeter(how.Progress, m.Added.Bytes), sync), m.removeChild(context.WithoutCancel(ctx), top, work))
	}
	if err == nil {
		err = sync() // an earlier run may have been cut short before this
	}
	slices.Sort(m.Clashes)
	return m.Merged, err
}

// survey sorts the entries of the copy's directory src by what the volume's dst has in their place.
func (m *merger) survey(ctx context.Context, src, dst *entry, rel string, except []string) error {
	return src.each(ctx, false, func(name string, child *entry) error {
		if slices.Contains(except, name) {
			return nil
		}
		rel := path.Join(rel, name)
		twin, err := dst.child(name)
		switch {
		case absent(err):
			size, err := child.size(ctx, false)
			m.missing, m.Added = append(m.missing, rel), m.Added.Plus(size)
			return err
		case errors.Is(err, ErrMountPoint):
			m.Clashes = append(m.Clashes, rel)
			return nil
		case err != nil:
			return err
		}
		defer twin.close()
		if child.isDir() && twin.isDir() {
			return m.survey(ctx, child, twin, rel, nil)
		}
		what, err := m.same.difference(ctx, child, twin)
		if what != "" {
			m.Clashes = append(m.Clashes, rel)
		} else if m.Present++; child.hardLinked() {
			m.copied[child.inode()] = twin.path
		}
		return err
	})
}

// checkRoom fails unless what is missing can be written. What is in the work directory will go first.
func (m *merger) checkRoom(ctx context.Context, work string) error {
	var st unix.Statfs_t
	if len(m.missing) == 0 {
		return nil
	} else if err := unix.Fstatfs(m.top.fd, &st); err != nil {
		return pathError("measure the free space at", m.top.path, err)
	} else if st.Flags&unix.ST_RDONLY != 0 {
		return pathError("write in", m.top.path, unix.EROFS)
	} else if st.Blocks == 0 || st.Frsize == 0 {
		return nil // it does not tell its size
	}
	if left, err := m.top.child(work); err == nil {
		defer left.close()
		size, _ := left.size(ctx, true) // then there only seems to be less room
		st.Bavail, st.Ffree = st.Bavail+uint64(size.Disk/st.Frsize), st.Ffree+uint64(size.Files+size.Dirs)
	}
	return fits(m.top.path, m.Added, &st)
}

// copy gives src and all below it a free name in dir. A volume's server may take
// changes badly that come at once, so they come one at a time.
func (m *merger) copy(ctx context.Context, src, dir *entry, name string) error {
	if first, ok := m.copied[src.inode()]; ok && src.hardLinked() {
		return m.hardLink(first, dir, name)
	} else if src.hardLinked() {
		m.copied[src.inode()] = dir.below(name)
	}
	if !src.isDir() {
		return m.copyFile(ctx, src, dir, name)
	} else if src.inode() == m.top.inode() {
		return m.intoItself(src.path)
	}
	if err := m.create(src, dir, name); err != nil {
		return err
	}
	dst, err := dir.child(name)
	if err != nil {
		return err
	}
	defer dst.close()
	if err := src.each(ctx, false, func(name string, child *entry) error { return m.copy(ctx, child, dst, name) }); err != nil {
		return err
	}
	return m.setAttributes(src, dst)
}

// add copies all that is missing before it names any, so that a full disk leaves the volume as it was.
func (m *merger) add(ctx context.Context, src *entry, name string, copied *meter, sync func() error) error {
	m.count = copied.add
	if err := m.Do(OpMkdir, path.Join(m.top.path, name), func() error { return unix.Mkdirat(m.top.fd, name, 0o700) }); err != nil {
		return err
	}
	work, err := m.top.child(name)
	if err != nil {
		return err
	}
	defer work.close()
	// A pod may have put its own directory there, and some servers give root's files to another user.
	m.private = work.isDir() && int(work.stat.Uid) == unix.Geteuid() && work.stat.Mode&0o077 == 0
	each := func(do func(from *entry, temp, rel string) error) error {
		for i, rel := range m.missing {
			from, err := src.descend(rel)
			if err != nil {
				return err
			}
			err = cmp.Or(ctx.Err(), do(from, strconv.Itoa(i), rel))
			if from.close(); err != nil {
				return err
			}
		}
		return nil
	}
	if err := each(func(from *entry, temp, _ string) error { return m.copy(ctx, from, work, temp) }); err != nil {
		return err
	}
	copied.finish()
	if err := sync(); err != nil {
		return err
	}
	err = each(func(from *entry, temp, _ string) error {
		made, err := work.child(temp)
		if err != nil {
			return err
		}
		defer made.close()
		return m.same.compare(ctx, from, made)
	})
	if err != nil {
		return err
	}
	return each(func(from *entry, temp, rel string) error { return m.place(ctx, from, work, temp, rel) })
}

// place gives a verified entry its name, unless a pod has taken that since the survey.
func (m *merger) place(ctx context.Context, from, work *entry, temp, rel string) error {
	parent, err := m.top.descend(path.Dir(rel))
	if err != nil {
		return err
	}
	defer parent.close()
	name := path.Base(rel)
	err = m.Do(OpRename, path.Join(m.top.path, rel), func() error {
		switch err := unix.Renameat2(work.fd, temp, parent.fd, name, unix.RENAME_NOREPLACE); {
		case !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOSYS):
			return err
		// NFS and most of FUSE lack that flag. A directory replaces only an empty one, and a link nothing.
		case from.isDir():
			return unix.Renameat(work.fd, temp, parent.fd, name)
		default:
			return unix.Linkat(work.fd, temp, parent.fd, name, 0)
		}
	})
	if errors.Is(err, unix.EEXIST) || errors.Is(err, unix.ENOTEMPTY) {
		size, err := from.size(ctx, false)
		m.Clashes, m.Added.Files, m.Added.Bytes = append(m.Clashes, rel), m.Added.Files-size.Files, m.Added.Bytes-size.Bytes
		return err
	}
	return err
}

// keepAttributes keeps what the volume can hold. The SELinux label is left to the
// volume: the copy has that of a pod which is gone.
func (m *merger) keepAttributes(src, dst *entry) error {
	var failed error
	lost := !m.private
	try := func(err error) {
		if slices.ContainsFunc([]error{unix.EPERM, unix.EACCES, unix.ENOTSUP, unix.EINVAL, unix.ENOSYS}, func(refusal error) bool { return errors.Is(err, refusal) }) {
			lost = true
		} else {
			failed = cmp.Or(failed, err)
		}
	}
	if m.private {
		try(copyOwner(src, dst))
	}
	// Under another owner, set-ID bits and capabilities would grant what they never did.
	mode := src.stat.Mode & 0o1777
	if !lost {
		mode = src.stat.Mode & permissionBits
		try(copyXattrs(src, dst, selinuxLabel))
	}
	if src.kind() != unix.S_IFLNK {
		try(unix.Chmod(dst.self(), mode))
	}
	if try(copyTimes(src, dst)); lost {
		m.Stripped++
	}
	return failed
}
