package host

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// ErrBusy means that an original is being written to.
var ErrBusy = errors.New("is being written to")

// A Prune pairs stranded files with a copy of them.
type Prune struct {
	// Copy is the directory of the copy.
	Copy string
	// Except are entries at the top that are neither compared nor removed.
	Except []string
	// Partly lets the copy hold more than the originals, as it does once some are removed.
	Partly bool
}

// CheckCopy returns nil if the copy holds all of the stranded files as they are
// now, and nothing has one open for writing. A difference is a [*MismatchError].
func (v *View) CheckCopy(ctx context.Context, s Stranded, p Prune) error {
	return v.prune(ctx, s, pruner{Prune: p})
}

// RemoveCopied removes stranded files, from beneath any mount that hides them, and leaves
// their folder. It compares each with its copy just before, and stops at the first that differs.
func (v *View) RemoveCopied(ctx context.Context, s Stranded, p Prune) error {
	return v.prune(ctx, s, pruner{Prune: p, remove: true})
}

type pruner struct {
	Prune
	Host
	verifier
	remove bool
}

func (v *View) prune(ctx context.Context, s Stranded, p pruner) error {
	dir, err := v.openDir(s.base)
	if err != nil {
		return err
	}
	defer dir.close()
	// Without the clone, a mount on the way is an error.
	if bare, err := dir.uncovered(p.remove); err == nil {
		defer bare.close()
		dir = bare
	}
	src, err := dir.descend(s.rel)
	if err != nil {
		return err
	}
	defer src.close()
	dst, err := v.openDir(p.Copy)
	if err != nil {
		return err
	}
	defer dst.close()
	p.Host, p.verifier = v.Host, verifier{twins: twins{}}
	if !p.remove {
		return p.walk(ctx, src, dst, p.Except)
	}
	// Someone may have moved the copy here since the rescue synced it.
	if err := v.syncAll(dst); err != nil {
		return err
	}
	if err := p.walk(ctx, src, dst, p.Except); err != nil {
		return err
	}
	return v.syncDir(src)
}

func (h Host) syncAll(dir *entry) error {
	f, err := dir.open()
	if err != nil {
		return err
	}
	defer f.Close()
	return h.Do(OpSyncAll, dir.path, func() error { return unix.Syncfs(int(f.Fd())) })
}

func (p *pruner) walk(ctx context.Context, src, dst *entry, except []string) error {
	if !src.isDir() || !dst.isDir() {
		return &MismatchError{src.path, "type or mode"}
	} else if src.inode() == dst.inode() {
		return fmt.Errorf("%s is no copy, but %s itself", dst.path, src.path)
	}
	if !p.Partly {
		have, errSrc := src.names()
		copied, errDst := dst.names()
		if err := errors.Join(errSrc, errDst); err != nil {
			return err
		}
		for _, name := range copied {
			if _, found := slices.BinarySearch(have, name); !found && !slices.Contains(except, name) {
				return &MismatchError{src.path, "still having " + name}
			}
		}
	}
	return src.each(ctx, false, func(name string, child *entry) error {
		if slices.Contains(except, name) {
			return nil
		}
		twin, err := dst.child(name)
		if absent(err) {
			return &MismatchError{path.Join(src.path, name), "being absent"}
		} else if err != nil {
			return err
		}
		defer twin.close()
		if !child.isDir() {
			return p.file(ctx, src, name, child, twin)
		}
		if err := p.walk(ctx, child, twin, nil); err != nil || !p.remove {
			return err
		}
		return p.Do(OpRemove, child.path, func() error { return unix.Unlinkat(src.fd, name, unix.AT_REMOVEDIR) })
	})
}

func (p *pruner) file(ctx context.Context, dir *entry, name string, src, dst *entry) error {
	unopened := func() bool { return true }
	if src.kind() == unix.S_IFREG {
		f, err := src.open()
		if err != nil {
			return err
		}
		defer f.Close()
		// The kernel gives a lease only while nobody has the file open or mapped for
		// writing, and takes it back when somebody tries. Some file systems give none.
		if _, err := unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_RDLCK); errors.Is(err, unix.EAGAIN) {
			return fmt.Errorf("%s %w", src.path, ErrBusy)
		} else if err == nil {
			unopened = func() bool {
				lease, err := unix.FcntlInt(f.Fd(), unix.F_GETLEASE, 0)
				return err == nil && lease == unix.F_RDLCK
			}
		}
	}
	if what, err := p.difference(ctx, src, dst); err != nil {
		return err
	} else if what != "" {
		return &MismatchError{src.path, what}
	} else if !p.remove {
		return nil
	}
	return p.Do(OpRemove, src.path, func() error {
		var now unix.Stat_t
		if err := unix.Fstatat(dir.fd, name, &now, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return err
		}
		if now.Ino != src.stat.Ino || now.Ctim != src.stat.Ctim || now.Size != src.stat.Size || !unopened() {
			return fmt.Errorf("it %w", ErrBusy)
		}
		return unix.Unlinkat(dir.fd, name, 0)
	})
}
