package host

import (
	"errors"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

// Each change in this file is atomic, and on the disk when it returns.

// inParent calls change with the directory that holds p and the name of p in
// it, and then syncs that directory.
func (h Host) inParent(p string, change func(dir *entry, name string) error) error {
	parent, name := path.Split(path.Clean(p))
	dir, err := h.openDir(parent)
	if err != nil {
		return err
	}
	defer dir.close()
	if err := change(dir, name); err != nil {
		return err
	}
	return h.syncDir(dir)
}

// replace has create make a temporary entry, and renames it to p. The name is
// always the same, so that a rerun clears what a crash left, and is hidden, so
// that systemd and installers do not read it.
func (h Host) replace(p string, create func(dir *entry, temp string) error) error {
	return h.inParent(p, func(dir *entry, name string) error {
		temp := "." + name[:min(len(name), 200)] + ".reroot-new"
		// If this fails, so does create, and says why.
		clean := func() { _ = unix.Unlinkat(dir.fd, temp, 0) }
		clean()
		defer clean()
		if err := create(dir, temp); err != nil {
			return err
		}
		return h.Do(OpRename, p, func() error { return unix.Renameat(dir.fd, temp, dir.fd, name) })
	})
}

// WriteFile gives the file p this content. A link is followed. A file that
// exists keeps its owner, mode and extended attributes; a new one gets perm.
func (h Host) WriteFile(p string, data []byte, perm fs.FileMode) error {
	real, err := h.Resolve(p)
	if err != nil {
		return err
	}
	return h.replace(real, func(dir *entry, temp string) error {
		var f *os.File
		err := h.Do(OpCreate, real, func() (err error) {
			f, err = os.OpenFile(dir.self()+"/"+temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
			return err
		})
		if err != nil {
			return err
		}
		defer f.Close() // Sync has reported any error
		if err := h.Do(OpWrite, real, func() error { _, err := f.Write(data); return err }); err != nil {
			return err
		}
		err = h.Do(OpMeta, real, func() error {
			old, err := dir.child(path.Base(real))
			if absent(err) {
				return f.Chmod(perm)
			} else if err != nil {
				return err
			}
			defer old.close()
			return copyAccess(old, &entry{fd: int(f.Fd()), path: real})
		})
		if err != nil {
			return err
		}
		return h.Do(OpSync, real, f.Sync)
	})
}

// CheckWritable returns an error unless p could be made, replaced or removed.
// It changes nothing. A link at p is not followed.
func (v *View) CheckWritable(p string) error {
	real, err := v.resolveParent(p)
	if err != nil {
		return err
	}
	if _, mounted := v.At(real); mounted {
		return pathError("replace", p, ErrMountPoint)
	}
	dir := path.Dir(real)
	for err = unix.Access(v.Local(dir), unix.W_OK); errors.Is(err, unix.ENOENT); err = unix.Access(v.Local(dir), unix.W_OK) {
		dir = path.Dir(dir)
	}
	if err != nil {
		return pathError("write in", dir, err)
	}
	for _, name := range []string{dir, real} {
		var st unix.Statx_t
		// What is absent, or on a kernel without statx, has no attributes to show.
		_ = unix.Statx(unix.AT_FDCWD, v.Local(name), unix.AT_SYMLINK_NOFOLLOW, 0, &st)
		if st.Attributes&(unix.STATX_ATTR_IMMUTABLE|unix.STATX_ATTR_APPEND) != 0 {
			return pathError("change", name, errors.New("it is immutable or append-only"))
		}
	}
	return nil
}

// Symlink makes p a link to target, in place of any file or link that is there.
func (h Host) Symlink(target, p string) error {
	return h.replace(p, func(dir *entry, temp string) error {
		return h.Do(OpLink, p, func() error { return unix.Symlinkat(target, dir.fd, temp) })
	})
}

// MkdirAll makes the directory p with perm, and any missing parents with 0755.
func (h Host) MkdirAll(p string, perm fs.FileMode) error {
	real, err := h.Resolve(p)
	if err != nil {
		return err
	}
	if info, err := os.Stat(h.Local(real)); err == nil && info.IsDir() {
		return nil
	}
	if err := h.MkdirAll(path.Dir(real), 0o755); err != nil {
		return err
	}
	return h.inParent(real, func(dir *entry, name string) error {
		return h.Do(OpMkdir, real, func() error { return unix.Mkdirat(dir.fd, name, uint32(perm.Perm())) })
	})
}

// Rename renames from to to, within one mount.
func (h Host) Rename(from, to string) error {
	return h.inParent(from, func(fromDir *entry, fromName string) error {
		return h.inParent(to, func(toDir *entry, toName string) error {
			return h.Do(OpRename, to, func() error { return unix.Renameat(fromDir.fd, fromName, toDir.fd, toName) })
		})
	})
}

// Remove removes the file, link or empty directory p, if it is there.
func (h Host) Remove(p string) error {
	err := h.inParent(p, func(dir *entry, name string) error {
		return h.Do(OpRemove, p, func() error {
			err := unix.Unlinkat(dir.fd, name, 0)
			if errors.Is(err, unix.EISDIR) {
				err = unix.Unlinkat(dir.fd, name, unix.AT_REMOVEDIR)
			}
			if absent(err) {
				return nil
			}
			return err
		})
	})
	if absent(err) {
		return nil
	}
	return err
}
