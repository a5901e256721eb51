package host

import (
	"context"
	"errors"
	"io/fs"
	"path"

	"golang.org/x/sys/unix"
)

// Sockets returns the sockets in and below the directory p on which something
// listens. It enters no mount. If p is absent there are none.
func (v *View) Sockets(ctx context.Context, p string) ([]string, error) {
	dir, err := v.openDir(p)
	if absent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer dir.close()
	var live []string
	var visit func(string, *entry) error
	visit = func(_ string, e *entry) error {
		if e.isDir() {
			return e.each(ctx, true, visit)
		}
		err := e.dial()
		if err == nil {
			live = append(live, e.path)
		} else if errors.Is(err, fs.ErrPermission) {
			return pathError("connect to", e.path, err)
		}
		return nil
	}
	err = visit("", dir)
	return live, err
}

// Listening reports whether p leads to a socket on which something listens.
func (v *View) Listening(p string) bool {
	e, err := v.openSocket(p)
	if err != nil {
		return false
	}
	defer e.close()
	return e.dial() == nil
}

// openSocket returns a handle through which a socket is reached, however long its path.
func (v *View) openSocket(p string) (*entry, error) {
	real, err := v.Resolve(p)
	if err != nil {
		return nil, err
	}
	fd, err := unix.Open(v.Local(real), handleFlags, 0)
	if err != nil {
		return nil, pathError("open", p, err)
	}
	return newEntry(fd, path.Clean(p))
}

// dial connects and sends nothing. A socket's file outlives its owner, and the
// kernel lists a listener only in its own network namespace.
func (e *entry) dial() error {
	if e.kind() != unix.S_IFSOCK {
		return unix.ENOTSOCK
	}
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err = unix.Connect(fd, &unix.SockaddrUnix{Name: e.self()}); errors.Is(err, unix.EAGAIN) {
		return nil // it listens, and its queue is full
	}
	return err
}
