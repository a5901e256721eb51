package host

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// An item is what an entry was when it was looked at.
type item struct {
	name         string
	id           inode
	size, blocks int64
	mtime, ctime unix.Timespec
	mode         uint32
	linked       bool // it is no directory, and has several names
	mount        bool // then nothing but the name is known
}

func itemOf(name string, st *unix.Stat_t) item {
	return item{
		name: name, id: inode{st.Dev, st.Ino}, size: st.Size, blocks: st.Blocks, mtime: st.Mtim, ctime: st.Ctim,
		mode: st.Mode, linked: st.Mode&unix.S_IFMT != unix.S_IFDIR && st.Nlink > 1,
	}
}

func (e *entry) item() *item { return new(itemOf("", &e.stat)) }

func (it *item) kind() uint32 { return it.mode & unix.S_IFMT }
func (it *item) isDir() bool  { return it != nil && it.kind() == unix.S_IFDIR }

// bytes is the item's share of [Usage.Bytes].
func (it *item) bytes() int64 {
	if it.kind() != unix.S_IFREG {
		return 0
	}
	return it.size
}

// A listing is an open directory and its children, in order. A walk goes through
// listings one by one, so what it holds follows a tree's depth and not its size.
type listing struct {
	*entry
	items []item

	scout *scout
	next  int              // the first item that the scout has not considered
	ahead []*listingToCome // in order
}

type listingToCome struct {
	name  string
	ready sync.WaitGroup
	list  *listing
	err   error
}

// A scout reads directories before a walk comes to them. The nil scout reads none.
type scout struct {
	slots chan struct{}
	skip  map[inode]bool // directories that the walk will not enter
}

const (
	scoutSlots  = 64  // listings read ahead in all
	scoutStride = 8   // and in one directory
	statBatch   = 512 // a longer directory is shared out
)

func newScout(skip map[inode]bool) *scout { return &scout{make(chan struct{}, scoutSlots), skip} }

// list reads these children of the directory e, and leaves out those that are absent.
// The listing borrows e: it is ended with rest, or with close to close e too.
func (e *entry) list(names []string, s *scout) (*listing, error) {
	items := make([]item, len(names))
	look := func(from, to int) error {
		for i := from; i < to; i++ {
			switch err := e.look(names[i], &items[i]); {
			case errors.Is(err, ErrMountPoint):
				items[i] = item{name: names[i], mount: true}
			case err != nil && !absent(err):
				return err
			}
		}
		return nil
	}
	shares := min(1+len(names)/statBatch, scoutStride)
	errs := make([]error, shares)
	var wg sync.WaitGroup
	for i := 1; i < shares; i++ {
		wg.Go(func() { errs[i] = look(i*len(names)/shares, (i+1)*len(names)/shares) })
	}
	errs[0] = look(0, len(names)/shares)
	wg.Wait()
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return &listing{entry: e, items: slices.DeleteFunc(items, func(it item) bool { return it.name == "" }), scout: s}, nil
}

// look is [entry.child] for when no handle is needed. A plain stat would ask what is mounted there.
func (e *entry) look(name string, it *item) error {
	if e.bare && e.glance(name, it) {
		return nil
	}
	fd, err := e.openChild(name)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if err := retry(func() error { return unix.Fstat(fd, &st) }); err != nil {
		return pathError("stat", e.below(name), err)
	}
	*it = itemOf(name, &st)
	return nil
}

// isBare reports whether nothing is mounted below dir, and a glance would tell if that changed, which takes Linux 5.8.
func (v *View) isBare(dir *entry) bool {
	real, err := v.Resolve(dir.path)
	var st unix.Statx_t
	return err == nil && v.Below(real) == nil &&
		unix.Statx(dir.fd, "", unix.AT_EMPTY_PATH, 0, &st) == nil && st.Attributes_mask&unix.STATX_ATTR_MOUNT_ROOT != 0
}

// glance is look in one system call instead of three. It gives up on a mount point, and on any error.
func (e *entry) glance(name string, it *item) bool {
	var st unix.Statx_t
	err := unix.Statx(e.fd, name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT, unix.STATX_BASIC_STATS, &st)
	mtime, errModified := unix.TimeToTimespec(time.Unix(st.Mtime.Sec, int64(st.Mtime.Nsec)))
	ctime, errChanged := unix.TimeToTimespec(time.Unix(st.Ctime.Sec, int64(st.Ctime.Nsec)))
	if cmp.Or(err, errModified, errChanged) != nil || st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
		return false
	}
	*it = itemOf(name, &unix.Stat_t{
		Dev: unix.Mkdev(st.Dev_major, st.Dev_minor), Ino: st.Ino, Size: int64(st.Size), Blocks: int64(st.Blocks), Mtim: mtime, Ctim: ctime, Mode: uint32(st.Mode),
	})
	it.linked = !it.isDir() && st.Nlink > 1
	return true
}

// listAll is list for all the children.
func (e *entry) listAll(s *scout) (*listing, error) {
	names, err := e.names()
	if err != nil {
		return nil, err
	}
	return e.list(names, s)
}

func (l *listing) read(name string) (*listing, error) {
	dir, err := l.child(name)
	if err != nil {
		return nil, err
	}
	if !dir.isDir() {
		dir.close()
		return nil, pathError("open", dir.path, unix.ENOTDIR)
	}
	sub, err := dir.listAll(l.scout)
	if err != nil {
		dir.close()
	}
	return sub, err
}

// enter lists a child directory. Children must be entered in order. If it is
// no directory any more, the error is one that [absent] knows.
func (l *listing) enter(name string) (sub *listing, err error) {
	for len(l.ahead) > 0 && l.ahead[0].name < name {
		l.drop()
	}
	l.scoutAfter(name)
	if len(l.ahead) > 0 && l.ahead[0].name == name {
		sub, err = l.take()
	} else {
		sub, err = l.read(name)
	}
	if err == nil {
		sub.scoutAfter("")
	}
	return sub, err
}

func (l *listing) scoutAfter(name string) {
	for ; l.scout != nil && l.next < len(l.items) && len(l.ahead) < scoutStride; l.next++ {
		it := &l.items[l.next]
		if !it.isDir() || it.name <= name || l.scout.skip[it.id] {
			continue
		}
		select {
		case l.scout.slots <- struct{}{}:
		default:
			return
		}
		coming := &listingToCome{name: it.name}
		coming.ready.Go(func() { coming.list, coming.err = l.read(it.name) })
		l.ahead = append(l.ahead, coming)
	}
}

func (l *listing) take() (*listing, error) {
	coming := l.ahead[0]
	coming.ready.Wait()
	l.ahead[0], l.ahead = nil, l.ahead[1:]
	<-l.scout.slots
	return coming.list, coming.err
}

func (l *listing) drop() {
	if sub, err := l.take(); err == nil {
		sub.close()
	}
}

// rest ends all reading ahead.
func (l *listing) rest() {
	for len(l.ahead) > 0 {
		l.drop()
	}
}

func (l *listing) close() {
	if l != nil {
		l.rest()
		l.entry.close()
	}
}

// sideBySide pairs the items of two listings by name. What one lacks is nil, and b may be nil itself.
func sideBySide(a, b *listing) iter.Seq2[*item, *item] {
	return func(yield func(*item, *item) bool) {
		left, right := a.items, []item(nil)
		if b != nil {
			right = b.items
		}
		for len(left)+len(right) > 0 {
			var x, y *item
			switch {
			case len(right) == 0 || len(left) > 0 && left[0].name < right[0].name:
				x, left = &left[0], left[1:]
			case len(left) == 0 || right[0].name < left[0].name:
				y, right = &right[0], right[1:]
			default:
				x, y, left, right = &left[0], &right[0], left[1:], right[1:]
			}
			if !yield(x, y) {
				return
			}
		}
	}
}

// walk calls visit for e and all below it, in order, with each one's path from e: "" or
// "/a/b". It passes over what vanishes. A mount point ends it with [ErrMountPoint], unless skipMounts is set.
func (e *entry) walk(ctx context.Context, skipMounts bool, visit func(rel string, it *item)) error {
	if visit("", e.item()); !e.isDir() {
		return nil
	}
	l, err := e.listAll(newScout(nil))
	if err != nil {
		return err
	}
	defer l.rest()
	return l.walk(ctx, "", skipMounts, visit)
}

func (l *listing) walk(ctx context.Context, rel string, skipMounts bool, visit func(string, *item)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	for i := range l.items {
		it := &l.items[i]
		if it.mount && skipMounts {
			continue
		} else if it.mount {
			return l.mountError(it)
		}
		rel := rel + "/" + it.name
		if visit(rel, it); !it.isDir() {
			continue
		}
		sub, err := l.enter(it.name)
		if absent(err) || skipMounts && errors.Is(err, ErrMountPoint) {
			continue
		} else if err != nil {
			return err
		}
		err = sub.walk(ctx, rel, skipMounts, visit)
		if sub.close(); err != nil {
			return err
		}
	}
	return nil
}

func (l *listing) mountError(it *item) error {
	return pathError("open", l.below(it.name), ErrMountPoint)
}
