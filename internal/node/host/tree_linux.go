package host

import (
	"context"
	"errors"
	"fmt"
	"path"

	"golang.org/x/sys/unix"
)

// size measures e and all below it. A mount point is an error, unless skipMounts is set.
func (e *entry) size(ctx context.Context, skipMounts bool) (Usage, error) {
	var u Usage
	seen := map[inode]bool{}
	err := e.walk(ctx, skipMounts, func(_ string, it *item) {
		if !seen[it.id] {
			u.Disk, u.Bytes = u.Disk+it.blocks*512, u.Bytes+it.bytes()
		}
		if it.isDir() {
			u.Dirs++
		} else if u.Files++; it.linked {
			seen[it.id] = true
		}
	})
	return u, err
}

// ErrNoSpace is wrapped by the refusal of [Host.CheckSpace].
var ErrNoSpace = errors.New("too little space")

// CheckSpace returns an error unless a tree of this size fits at p, which need
// not exist yet. Space reserved for root is left to the node.
func (h Host) CheckSpace(p string, need Usage) error {
	v, err := h.View()
	if err != nil {
		return err
	}
	real, err := v.Resolve(p)
	if err != nil {
		return err
	}
	var st unix.Statfs_t
	for err = unix.Statfs(h.Local(real), &st); absent(err) && real != "/"; err = unix.Statfs(h.Local(real), &st) {
		real = path.Dir(real)
	}
	if err != nil {
		return pathError("measure the free space at", p, err)
	}
	return fits(p, need, &st)
}

func fits(p string, need Usage, st *unix.Statfs_t) error {
	// The target's blocks may be larger than the source's, and it has tables to keep.
	entries := need.Files + need.Dirs
	want := need.Disk + need.Disk/50 + entries*min(st.Frsize, 4096)/2
	if free := int64(st.Bavail) * st.Frsize; free < want {
		return fmt.Errorf("%w at %s: the copy needs %s and %s is free", ErrNoSpace, p, FormatBytes(want), FormatBytes(free))
	}
	// File systems that make inodes on demand report none at all.
	if st.Files > 0 && st.Ffree < uint64(entries) {
		return fmt.Errorf("%w at %s: the copy needs %d inodes and %d are free", ErrNoSpace, p, entries, st.Ffree)
	}
	return nil
}

// RemoveAll removes p and all below it, durably. If p is a link, only the link
// goes. If p or anything below it is a mount point, nothing is removed.
func (h Host) RemoveAll(ctx context.Context, p string) error {
	dir, name := path.Split(path.Clean(p))
	parent, err := h.openDir(dir)
	if absent(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer parent.close()
	if err := h.removeChild(ctx, parent, name); err != nil {
		return err
	}
	// Even if it was absent: an earlier run may have been cut short before this.
	return h.syncDir(parent)
}

// lostAndFound belongs to a file system, not to the tree at its top.
const lostAndFound = "lost+found"

// removeChild is RemoveAll for a name in the directory parent, without the sync.
func (h Host) removeChild(ctx context.Context, parent *entry, name string) error {
	top, err := parent.child(name)
	if absent(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer top.close()
	if !top.isDir() {
		return h.unlink(parent, name, 0)
	}
	if err := top.walk(ctx, false, func(string, *item) {}); err != nil {
		return err
	}
	err = h.together(ctx, func(s *shift) error {
		dir, err := top.listAll(s.scout(nil))
		if err != nil {
			return err
		}
		defer dir.rest()
		return h.empty(s, dir)
	})
	if err != nil {
		return err
	}
	return h.unlink(parent, name, unix.AT_REMOVEDIR)
}

func (h Host) empty(s *shift, dir *listing) error {
	remove := func(it *item) error {
		if it.mount {
			return dir.mountError(it)
		} else if !it.isDir() {
			return s.add(0, func() error { return h.unlink(dir.entry, it.name, 0) })
		}
		sub, err := dir.enter(it.name)
		if absent(err) {
			return nil
		} else if err != nil {
			return err
		}
		return s.within(func(s *shift) error { return h.empty(s, sub) },
			func() error { return h.unlink(dir.entry, it.name, unix.AT_REMOVEDIR) }, sub.close)
	}
	for i := range dir.items {
		if err := remove(&dir.items[i]); err != nil {
			return err
		}
	}
	return nil
}

func (h Host) unlink(dir *entry, name string, flags int) error {
	return h.Do(OpRemove, dir.below(name), func() error {
		if err := retry(func() error { return unix.Unlinkat(dir.fd, name, flags) }); !errors.Is(err, unix.ENOENT) {
			return err
		}
		return nil
	})
}

func (h Host) syncDir(dir *entry) error {
	f, err := dir.open()
	if err != nil {
		return err
	}
	defer f.Close()
	return h.Do(OpSync, dir.path, f.Sync)
}
