package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ErrUnfit is wrapped by the refusals of [View.CheckSnapshots] and [Host.TrySnapshots].
var ErrUnfit = errors.New("cannot hold overlay snapshots")

// unfitTypes are file systems that the kernel does not take for an overlay's
// upper directory, or that have no place for whiteouts and trusted.* attributes.
var unfitTypes = []string{
	"nfs", "nfs4", "cifs", "smb3", "ceph", "lustre", "afs", "9p", "virtiofs", "vboxsf", "gfs2", "ocfs2",
	"vfat", "msdos", "exfat", "ntfs", "ntfs3", "hfs", "hfsplus", "udf",
	"fuse", "fuseblk", "overlay", "aufs", "ecryptfs", "ramfs",
}

// CheckSnapshots refuses a directory whose file system is known not to hold a container
// runtime's overlay snapshots. It changes nothing, and dir need not exist yet.
func (v *View) CheckSnapshots(dir string) error {
	real, err := v.Resolve(dir)
	if err != nil {
		return err
	}
	m := v.Holding(real)
	kind, _, _ := strings.Cut(m.Type, ".") // as in fuse.sshfs
	switch {
	case slices.Contains(unfitTypes, kind):
		return fmt.Errorf("%s %w: the file system at %s is %s", dir, ErrUnfit, m.Point, m.Type)
	case slices.Contains(strings.Split(m.Options+","+m.SuperOptions, ","), "ro"):
		return fmt.Errorf("%s %w: %s is mounted read-only", dir, ErrUnfit, m.Point)
	case kind == "xfs" && lacksFileTypes(v.Local(m.Point)):
		return fmt.Errorf("%s %w: the XFS at %s was made with ftype=0", dir, ErrUnfit, m.Point)
	}
	return nil
}

// lacksFileTypes asks an XFS for its geometry. If it does not tell, only a try can.
func lacksFileTypes(dir string) bool {
	const (
		getGeometry  = 0x80705864 // XFS_IOC_FSGEOMETRY_V1
		flags        = 23         // the word of xfs_fsop_geom_v1 that has them
		hasFileTypes = 1 << 16    // XFS_FSOP_GEOM_FLAGS_FTYPE
	)
	f, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer f.Close()
	var geometry [28]uint32
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, f.Fd(), getGeometry, uintptr(unsafe.Pointer(&geometry)))
	return errno == 0 && geometry[flags]&hasFileTypes == 0
}

const tryName = ".reroot-move.try"

// TrySnapshots makes in dir what overlay snapshots are made of, and an overlay
// of them. It removes them again, and first what an interrupted try has left.
func (h Host) TrySnapshots(ctx context.Context, dir string) error {
	work := path.Join(dir, tryName)
	if real, err := h.Resolve(dir); err == nil {
		// Only a kernel before 5.2 can have been left with this mount.
		_ = unix.Unmount(h.Local(path.Join(real, tryName, "merged")), unix.UMOUNT_NOFOLLOW)
	}
	if err := h.RemoveAll(ctx, work); err != nil {
		return err
	}
	err := h.inParent(work, func(parent *entry, name string) error {
		if err := h.Do(OpMkdir, work, func() error { return unix.Mkdirat(parent.fd, name, 0o700) }); err != nil {
			return err
		}
		top, err := parent.child(name)
		if err != nil {
			return err
		}
		defer top.close()
		var verdict error
		err = h.Do(OpCreate, work, func() error { verdict = trySnapshots(dir, top); return nil })
		return errors.Join(err, verdict)
	})
	return errors.Join(err, h.RemoveAll(context.WithoutCancel(ctx), work))
}

// netRaw is the capability of ping, as the attribute holds it.
const netRaw = "\x01\x00\x00\x02\x00\x20\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"

func trySnapshots(dir string, top *entry) error {
	// Through the handle, no comma or colon in the path can upset the overlay's options.
	at := top.self() + "/"
	keeps := func(name, attr, value string) error {
		if err := unix.Setxattr(at+name, attr, []byte(value), 0); err != nil {
			return err
		}
		got, err := sized(func(buf []byte) (int, error) { return unix.Getxattr(at+name, attr, buf) })
		if err == nil && got != value {
			err = errors.New("it is not kept")
		}
		return err
	}
	for _, try := range []struct {
		what string
		do   func() error
	}{
		{"making files", func() error {
			for _, name := range []string{"lower", "upper", "upper/opaque", "work", "merged"} {
				if err := unix.Mkdirat(top.fd, name, 0o700); err != nil {
					return err
				}
			}
			return os.WriteFile(at+"lower/file", nil, 0o700)
		}},
		{"telling names apart by case", func() error { return unix.Mkdirat(top.fd, "LOWER", 0o700) }},
		{"listing the types of files (d_type)", func() error { return checkTypesListed(top) }},
		{"making a whiteout", func() error { return unix.Mknodat(top.fd, "upper/gone", unix.S_IFCHR, 0) }},
		{"making a hard link", func() error { return unix.Linkat(top.fd, "upper/gone", top.fd, "upper/gone too", 0) }},
		{"setting trusted.overlay.opaque", func() error { return keeps("upper/opaque", "trusted.overlay.opaque", "y") }},
		{"setting security.capability", func() error { return keeps("lower/file", "security.capability", netRaw) }},
		{"deleting a file in an overlay", func() error { return deleteInOverlay(at) }},
	} {
		if err := try.do(); err != nil {
			if inner, ok := errors.AsType[*os.PathError](err); ok {
				err = inner.Err
			}
			return fmt.Errorf("%s %w: %s fails: %w", dir, ErrUnfit, try.what, err)
		}
	}
	return nil
}

// checkTypesListed reads the listing itself, since package os makes up for missing types.
func checkTypesListed(dir *entry) error {
	f, err := dir.open()
	if err != nil {
		return err
	}
	defer f.Close()
	buf := make([]byte, 4096)
	n, err := unix.Getdents(int(f.Fd()), buf)
	for at := 0; err == nil && at < n; {
		d := (*unix.Dirent)(unsafe.Pointer(&buf[at]))
		if at += int(d.Reclen); d.Type == unix.DT_UNKNOWN {
			return errors.New("it lists none")
		}
	}
	return err
}

// deleteInOverlay deletes the lower file through an overlay. The mount is attached
// nowhere, so that no crash can leave it behind.
func deleteInOverlay(at string) error {
	options := []string{"lowerdir=" + at + "lower", "upperdir=" + at + "upper", "workdir=" + at + "work"}
	config, err := unix.Fsopen("overlay", unix.FSOPEN_CLOEXEC)
	if errors.Is(err, unix.ENOSYS) {
		if err := unix.Mount("overlay", at+"merged", "overlay", 0, strings.Join(options, ",")); err != nil {
			return err
		}
		return errors.Join(unix.Unlink(at+"merged/file"), unix.Unmount(at+"merged", 0))
	} else if err != nil {
		return err
	}
	defer unix.Close(config)
	for _, option := range options {
		key, value, _ := strings.Cut(option, "=")
		if err := unix.FsconfigSetString(config, key, value); err != nil {
			return err
		}
	}
	if err := unix.FsconfigCreate(config); err != nil {
		return err
	}
	merged, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(merged)
	return unix.Unlinkat(merged, "file", 0)
}
