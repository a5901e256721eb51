package host

import (
	"context"
	"errors"

	"golang.org/x/sys/unix"
)

// OpSyncAll syncs the whole file system that holds a path.
const OpSyncAll OpKind = "sync the file system of"

// Entries returns the sorted names in the directory p, and none if it does not exist.
func (h Host) Entries(p string) ([]string, error) {
	dir, err := h.openDir(p)
	if absent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer dir.close()
	return dir.names()
}

// eachNamed is [entry.each] for the named children of the directory p, which must exist.
func (h Host) eachNamed(p string, names []string, visit func(name string, child *entry) error) error {
	if len(names) == 0 {
		return nil
	}
	dir, err := h.openDir(p)
	if err != nil {
		return err
	}
	defer dir.close()
	for _, name := range names {
		child, err := dir.child(name)
		if err != nil {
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

// SizeOfEntries measures some of the entries of the directory p, without what is mounted
// below them. A file that is linked from two entries counts twice.
func (h Host) SizeOfEntries(ctx context.Context, p string, names []string) (total Usage, err error) {
	err = h.eachNamed(p, names, func(_ string, child *entry) error {
		u, err := child.size(ctx, true)
		total = total.Plus(u)
		return err
	})
	return total, err
}

// HoldsFiles reports whether an entry of the directory p is, or has below it,
// anything but directories and sockets. A mount point counts.
func (h Host) HoldsFiles(ctx context.Context, p, name string) (bool, error) {
	errFound := errors.New("found a file")
	var visit func(string, *entry) error
	visit = func(_ string, e *entry) error {
		switch e.kind() {
		case unix.S_IFDIR:
			return e.each(ctx, false, visit)
		case unix.S_IFSOCK:
			return nil
		}
		return errFound
	}
	err := h.eachNamed(p, []string{name}, visit)
	if errors.Is(err, errFound) || errors.Is(err, ErrMountPoint) {
		return true, nil
	}
	return false, err
}

// CopyEntries is one pass of [Host.Mirror] that tells its progress to a function.
func (h Host) CopyEntries(ctx context.Context, src, dst string, names []string, progress func(done int64)) error {
	_, err := h.mirrorEntries(ctx, src, dst, names, &mirror{copying: func(int64) func(int64) { return progress }})
	return err
}

// CopyAccess gives the directory dst the owner, mode and extended attributes of src, durably.
func (h Host) CopyAccess(src, dst string) error {
	from, err := h.openDir(src)
	if err != nil {
		return err
	}
	defer from.close()
	to, err := h.openDir(dst)
	if err != nil {
		return err
	}
	defer to.close()
	if err := h.Do(OpMeta, dst, func() error { return copyAccess(from, to) }); err != nil {
		return err
	}
	return h.syncDir(to)
}

// SyncDir syncs the directory p, for a change in it that a crash may have left unsynced.
func (h Host) SyncDir(p string) error {
	dir, err := h.openDir(p)
	if err != nil {
		return err
	}
	defer dir.close()
	return h.syncDir(dir)
}
