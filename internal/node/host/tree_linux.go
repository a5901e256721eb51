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
	var add func(string, *entry) error
	add = func(_ string, e *entry) error {
		if !seen[e.inode()] {
			u.Disk += e.stat.Blocks * 512
			if e.kind() == unix.S_IFREG {
				u.Bytes += e.stat.Size
			}
		}
		if e.isDir() {
			u.Dirs++
			return e.each(ctx, skipMounts, add)
		}
		if u.Files++; e.hardLinked() {
			seen[e.inode()] = true
		}
		return nil
	}
	err := add("", e)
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
	top, err := parent.child(name)
	if absent(err) {
		// An earlier run may have been cut short before its sync.
		return h.syncDir(parent)
	} else if err != nil {
		return err
	}
	defer top.close()
	if _, err := top.size(ctx, false); err != nil {
		return err
	}
	if err := h.removeTree(ctx, parent, name, top); err != nil {
		return err
	}
	return h.syncDir(parent)
}

// lostAndFound belongs to a file system, not to the tree at its top.
const lostAndFound = "lost+found"

func (h Host) removeTree(ctx context.Context, parent *entry, name string, e *entry) error {
	flags := 0
	if e.isDir() {
		flags = unix.AT_REMOVEDIR
		err := e.each(ctx, false, func(name string, child *entry) error { return h.removeTree(ctx, e, name, child) })
		if err != nil {
			return err
		}
	}
	return h.Do(OpRemove, e.path, func() error { return unix.Unlinkat(parent.fd, name, flags) })
}

func (h Host) syncDir(dir *entry) error {
	f, err := dir.open()
	if err != nil {
		return err
	}
	defer f.Close()
	return h.Do(OpSync, dir.path, f.Sync)
}
