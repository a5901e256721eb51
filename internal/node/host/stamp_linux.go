package host

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A Stamp sums up a tree, to tell later whether anything was written to it.
type Stamp struct {
	// Sum changes with any file's name, content or attributes, and is "" for a tree
	// with none. It rests on change times, which no program can set, and compares
	// them with no clock. Directories and sockets come and go, and do not count.
	Sum string
	// Newest is the latest change of a file, or of a directory's name or entries.
	Newest time.Time
	// User says who has a part of the tree open or mounted, and is "" if nobody does.
	User string
}

// Stamp walks p without following a link or entering a mount. A mount point
// counts as in use. What does not exist has the zero stamp.
func (v *View) Stamp(ctx context.Context, p string, users *Users) (Stamp, error) {
	var s Stamp
	sum, files := sha256.New(), 0
	var visit func(*entry, Location) error
	visit = func(e *entry, at Location) error {
		if s.User == "" {
			s.User = users.of(e, at)
		}
		if e.kind() == unix.S_IFSOCK {
			return nil
		}
		if changed := time.Unix(e.stat.Ctim.Unix()); changed.After(s.Newest) {
			s.Newest = changed
		}
		if e.isDir() {
			return e.each(ctx, false, func(name string, child *entry) error { return visit(child, at.Join(name)) })
		}
		state := ""
		if e.kind() == unix.S_IFREG {
			state = fmt.Sprint(e.stat.Size, e.stat.Mtim, e.stat.Ctim)
		}
		files++
		_, err := fmt.Fprintf(sum, "%q %s\n", strings.TrimPrefix(e.path, p), state)
		return err
	}
	err := v.withEntry(p, visit)
	if errors.Is(err, ErrMountPoint) {
		s.User, err = cmp.Or(s.User, "something is mounted in "+p), nil
	}
	if files > 0 {
		s.Sum = fmt.Sprintf("%.12x", sum.Sum(nil))
	}
	return s, err
}

// UserOf says who has p itself open or mounted, whatever is below it, or returns "".
func (v *View) UserOf(p string, users *Users) (user string, err error) {
	err = v.withEntry(p, func(e *entry, at Location) error {
		user = users.of(e, at)
		return nil
	})
	if errors.Is(err, ErrMountPoint) {
		return "something is mounted at " + p, nil
	}
	return user, err
}

// withEntry calls visit for p, if it exists. Links are followed in all but its last element.
func (v *View) withEntry(p string, visit func(*entry, Location) error) error {
	real, err := v.resolveParent(p)
	if err != nil {
		return err
	}
	dir, err := v.openDir(path.Dir(p))
	if absent(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer dir.close()
	e, err := dir.child(path.Base(p))
	if absent(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer e.close()
	return visit(e, v.Locate(real))
}
