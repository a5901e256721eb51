package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// An entry is a handle on one file of any type. Pods can rename and replace
// what is in their volumes at any moment, so a tree is only ever reached one
// name at a time from a handle, and read through the handle that was checked.
type entry struct {
	fd     int    // opened with O_PATH, unless opened is set
	opened bool   // for reading or writing, so calls that take a descriptor work
	bare   bool   // nothing is expected to be mounted below it: see [View.isBare]
	path   string // for messages
	stat   unix.Stat_t
}

// maxPath is far beyond what programs can name. It keeps a pod that nests
// directories without end from using up the node's memory through a walk.
const maxPath = 4 * unix.PathMax

const handleFlags = unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC

func newEntry(fd int, path string) (*entry, error) {
	e := &entry{fd: fd, path: path}
	if err := e.restat(); err != nil {
		e.close()
		return nil, err
	}
	return e, nil
}

func (e *entry) restat() error {
	return pathError("stat", e.path, retry(func() error { return unix.Fstat(e.fd, &e.stat) }))
}

// openDir opens a directory that the node's owner named, so links are followed.
func (v *View) openDir(p string) (*entry, error) {
	real, err := v.Resolve(p)
	if err != nil {
		return nil, err
	}
	fd, err := unix.Open(v.Local(real), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, pathError("open", p, err)
	}
	return newEntry(fd, path.Clean(p))
}

func (h Host) openDir(p string) (*entry, error) {
	v, err := h.View()
	if err != nil {
		return nil, err
	}
	return v.openDir(p)
}

// Nothing is written through a handle, so closing it cannot lose anything.
func (e *entry) close() { _ = unix.Close(e.fd) }

func (e *entry) kind() uint32 { return e.stat.Mode & unix.S_IFMT }
func (e *entry) isDir() bool  { return e.kind() == unix.S_IFDIR }

// small reports whether e is a regular file that is read in one go.
func (e *entry) small() bool { return e.kind() == unix.S_IFREG && e.stat.Size <= chunk }

// self is a path to the very file that e holds, for calls that take no handle.
func (e *entry) self() string { return "/proc/self/fd/" + strconv.Itoa(e.fd) }

// child opens a name in the directory e. It follows no link, and returns
// [ErrMountPoint] without touching what is mounted there.
func (e *entry) child(name string) (*entry, error) {
	fd, err := e.openChild(name)
	if err != nil {
		return nil, err
	}
	child, err := newEntry(fd, e.below(name))
	if err == nil {
		child.bare = e.bare
	}
	return child, err
}

// below returns the path of a child.
func (e *entry) below(name string) string {
	if e.path == "/" || name == "." || name == ".." || name == "" {
		return path.Join(e.path, name)
	}
	return e.path + "/" + name
}

func (e *entry) openChild(name string) (fd int, err error) {
	if len(e.path) > maxPath {
		return -1, fmt.Errorf("directories are nested too deeply below %.300s", e.path)
	}
	err = retry(func() (err error) {
		fd, err = unix.Openat2(e.fd, name, &unix.OpenHow{Flags: handleFlags, Resolve: unix.RESOLVE_NO_XDEV})
		return err
	})
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) {
		fd, err = openByMountID(e.fd, name)
	}
	if errors.Is(err, unix.EXDEV) {
		err = ErrMountPoint
	}
	if err != nil {
		return -1, pathError("open", e.below(name), err)
	}
	return fd, nil
}

// openByMountID does the work of openat2 before Linux 5.6, or where seccomp forbids it.
func openByMountID(dir int, name string) (int, error) {
	fd, err := unix.Openat(dir, name, handleFlags, 0)
	if err != nil {
		return -1, err
	}
	outer, errOuter := mountID(dir)
	inner, errInner := mountID(fd)
	if err = errors.Join(errOuter, errInner); err == nil && inner != outer {
		err = unix.EXDEV
	}
	if err != nil {
		return -1, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}

func mountID(fd int) (string, error) {
	info, err := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(fd))
	_, rest, found := strings.Cut(string(info), "\nmnt_id:")
	if !found {
		// Not wrapped: a missing /proc must not pass for a missing file.
		return "", fmt.Errorf("the kernel gives no mount IDs (%v)", err) //nolint:errorlint // see above
	}
	id, _, _ := strings.Cut(rest, "\n")
	return id, nil
}

// descend opens a relative path below e, one child at a time.
func (e *entry) descend(rel string) (*entry, error) {
	name, rest, more := strings.Cut(rel, "/")
	next, err := e.child(name)
	if err != nil || !more {
		return next, err
	}
	defer next.close()
	return next.descend(rest)
}

// open opens a directory or regular file for reading, and leaves its access
// time alone if the caller is root or the owner.
func (e *entry) open() (*os.File, error) {
	fd, err := e.reopen()
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), e.path), nil
}

// descriptors is the directory of [entry.self], kept open since looking it up adds a third to each reopening. It is negative if that failed.
var descriptors = sync.OnceValue(func() int {
	fd, _ := unix.Open("/proc/self/fd", unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	return fd
})

func (e *entry) reopen() (fd int, err error) {
	dir, name := descriptors(), strconv.Itoa(e.fd)
	if dir < 0 {
		dir, name = unix.AT_FDCWD, e.self()
	}
	err = retry(func() (err error) {
		if fd, err = unix.Openat(dir, name, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NOATIME, 0); errors.Is(err, unix.EPERM) {
			fd, err = unix.Openat(dir, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		}
		return err
	})
	return fd, pathError("open", e.path, err)
}

// openFile makes the handle on a regular file one that can be read.
func (e *entry) openFile() error {
	if e.opened {
		return nil
	}
	fd, err := e.reopen()
	if err == nil {
		e.close()
		e.fd, e.opened = fd, true
	}
	return err
}

// readAt fills buf from an opened file, or as much of it as the file is long.
func (e *entry) readAt(buf []byte, offset int64) (done int, err error) {
	for done < len(buf) {
		n, err := unix.Pread(e.fd, buf[done:], offset+int64(done))
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil || n == 0 {
			return done, pathError("read", e.path, err)
		}
		done += n
	}
	return done, nil
}

// names lists the directory e, in order.
func (e *entry) names() ([]string, error) {
	f, err := e.open()
	if err != nil {
		return nil, err
	}
	defer f.Close()
	names, err := f.Readdirnames(0)
	if absent(err) {
		return nil, nil // it was removed, so it was empty
	}
	slices.Sort(names)
	return names, pathError("list", e.path, err)
}

// each calls visit for every child of the directory e, and passes over those
// that vanish. A mount point ends it with [ErrMountPoint], unless skipMounts is set.
func (e *entry) each(ctx context.Context, skipMounts bool, visit func(name string, child *entry) error) error {
	names, err := e.names()
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := ctx.Err(); err != nil {
			return err
		}
		child, err := e.child(name)
		if absent(err) || skipMounts && errors.Is(err, ErrMountPoint) {
			continue
		} else if err != nil {
			return err
		}
		err = visit(name, child)
		child.close()
		if err != nil {
			return err
		}
	}
	return nil
}

func (e *entry) readlink() (string, error) {
	buf := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(e.fd, "", buf)
	if err != nil {
		return "", pathError("read link", e.path, err)
	}
	return string(buf[:n]), nil
}

// readSmall returns the start of the regular file at rel below e.
func (e *entry) readSmall(rel string) ([]byte, error) {
	file, err := e.descend(rel)
	if err != nil {
		return nil, err
	}
	defer file.close()
	if file.kind() != unix.S_IFREG {
		return nil, pathError("read", file.path, errors.New("not a regular file"))
	}
	f, err := file.open()
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, 64<<10))
}

// uncovered returns the directory e as it is with nothing mounted below it. The
// clone of its mount is attached nowhere, so the node's own mounts do not change.
func (e *entry) uncovered(writable bool) (*entry, error) {
	fd, err := unix.OpenTree(e.fd, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH)
	if err != nil {
		return nil, pathError("look beneath the mounts in", e.path, err)
	}
	// Read-only keeps even the access times of links. Before Linux 5.12 this fails, and they change.
	attr := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY, Propagation: unix.MS_PRIVATE}
	if writable {
		attr.Attr_set = 0
	}
	_ = unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH, &attr)
	return newEntry(fd, e.path)
}

// An inode tells files apart. Btrfs has several devices in one mount.
type inode struct{ dev, ino uint64 }

func (e *entry) inode() inode { return inode{e.stat.Dev, e.stat.Ino} }

func (e *entry) hardLinked() bool { return !e.isDir() && e.stat.Nlink > 1 }
