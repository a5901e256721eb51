package host

import (
	"cmp"
	"context"
	"errors"

	"golang.org/x/sys/unix"
)

// A home is the copy of a file with several names, to which the other names are linked.
type home struct {
	path  string
	ready chan struct{} // closed once id is set; nil if it was there from the start
	id    inode         // zero if the original left before it was copied
}

// settle reports whether b in dir, a verified copy of a, can stay as far as hard links go.
func (m *mirror) settle(a, b *item, dir *listing) bool {
	if !a.linked && !b.linked {
		return true
	}
	if m.homes[a.id] == nil && !m.taken[b.id] {
		m.homes[a.id], m.taken[b.id] = &home{path: dir.below(b.name), id: b.id}, true
	}
	return m.homes[a.id] != nil && m.homes[a.id].id == b.id
}

// A surplus is what a directory of the copy has too much: entries that the source has lost, or that have shrunk.
type surplus struct {
	dir   string // below the top
	names []string
}

func (m *mirror) removeSurplus(ctx context.Context, s surplus) error {
	dir, err := m.top.descend(s.dir)
	if err != nil {
		return err
	}
	defer dir.close()
	for _, name := range s.names {
		if err := cmp.Or(ctx.Err(), m.removeChild(ctx, dir, name)); err != nil {
			return err
		}
	}
	return nil
}

// update makes the copy like the source. A file is never changed in place: it stays as it
// is, or is made anew. What the ledger does not vouch for is compared first.
func (m *mirror) update(ctx context.Context) error {
	// First, so that a target with room for the source has room for every pass.
	for _, s := range m.surplus {
		if err := m.removeSurplus(ctx, s); err != nil {
			return err
		}
	}
	err := m.together(ctx, func(s *shift) error {
		return m.atTop(s.scout(m.done), func(src, dst *listing) error { return m.updateIn(s, src, dst) })
	})
	if err != nil || !m.whole {
		return err
	}
	return m.setAttributes(m.src, m.top)
}

func (m *mirror) updateIn(s *shift, src, dst *listing) error {
	return m.eachPair(s.ctx, src, dst, func(a, b *item) error {
		if b != nil && (a == nil || a.isDir() != b.isDir()) {
			if err := m.removeChild(s.ctx, dst.entry, b.name); err != nil {
				return err
			}
			b = nil
		}
		switch {
		case a == nil:
			return nil
		case a.isDir():
			return m.updateDir(s, src, dst, a, b)
		}
		return m.updateFile(s, src.entry, dst.entry, a, b)
	})
}

func (m *mirror) updateDir(s *shift, src, dst *listing, a, b *item) error {
	if b != nil && m.done[a.id] && m.done[b.id] {
		return nil
	}
	from, err := src.enter(a.name)
	if m.gone(err) {
		return nil
	} else if err != nil {
		return err
	}
	to := new(listing)
	if b != nil {
		to, err = dst.enter(b.name)
	} else if err = m.create(from.entry, dst.entry, a.name); err == nil {
		to.entry, err = dst.child(a.name)
	}
	if err != nil {
		from.close()
		return err
	}
	// Attributes come last: until then a new directory is root's alone, and its time is not final.
	attributes := func() error {
		if b == nil {
			return m.setAttributes(from.entry, to.entry)
		}
		return m.renewAttributes(from.entry, to.entry)
	}
	return s.within(func(s *shift) error { return m.updateIn(s, from, to) }, attributes, func() { from.close(); to.close() })
}

// renewAttributes is for a directory that an earlier pass made.
func (m *mirror) renewAttributes(src, dst *entry) error {
	if err := dst.restat(); err != nil {
		return err
	}
	if what, err := otherAttributes(src, dst); err != nil || what == "" && src.stat.Mtim == dst.stat.Mtim {
		return err
	}
	if err := m.Do(OpMeta, dst.path, func() error { return dropXattrs(src, dst) }); err != nil {
		return err
	}
	return m.setAttributes(src, dst)
}

// updateFile hands out the work for a, which is anything but a directory. Nor is b one, if it is there.
func (m *mirror) updateFile(s *shift, src, dst *entry, a, b *item) error {
	if first := m.homes[a.id]; first != nil {
		if first.ready == nil && b != nil && b.id == first.id {
			return nil
		}
		return s.add(0, func() error { return m.linkHome(s.ctx, first, dst, a.name, b) })
	}
	// Two originals cannot share a copy, and an original is no copy of itself.
	usable := b != nil && !m.taken[b.id] && a.id != b.id
	if usable && !a.linked && !b.linked && m.ledger.vouches(a, b) {
		return nil
	} else if usable && b.linked {
		m.taken[b.id] = true
	}
	var first *home
	if a.linked {
		first = &home{path: dst.below(a.name), ready: make(chan struct{})}
		m.homes[a.id] = first
	}
	return s.add(a.bytes(), func() error {
		id, err := m.renewFile(s.ctx, src, dst, a.name, b, usable)
		if err == nil && first != nil {
			first.id = id
			close(first.ready)
		}
		return err
	})
}

// renewFile keeps b if it is usable and equal to the original, and otherwise copies that.
// It returns b's inode if it stays, and madeAnew or the zero inode if not.
func (m *mirror) renewFile(ctx context.Context, src, dst *entry, name string, b *item, usable bool) (inode, error) {
	from, err := src.child(name)
	if m.gone(err) {
		return inode{}, nil
	} else if err != nil {
		return inode{}, err
	}
	id, err := m.keepOrClear(ctx, from, dst, b, usable)
	if err != nil || id != madeAnew {
		from.close()
		return id, err
	}
	return id, m.copyAndClose(ctx, from, dst, name)
}

// keepOrClear is renewFile up to the copying, for which it frees the name and returns madeAnew.
func (m *mirror) keepOrClear(ctx context.Context, from, dst *entry, b *item, usable bool) (inode, error) {
	if from.isDir() {
		return inode{}, nil
	} else if b == nil {
		return madeAnew, nil
	}
	if usable && from.stat.Mtim == b.mtime && from.stat.Size == b.size {
		old, err := dst.child(b.name)
		if err != nil {
			return inode{}, err
		}
		// A copy that cannot be read is replaced too.
		what, err := new(verifier).difference(ctx, from, old)
		if old.close(); what == "" && err == nil {
			m.count(b.bytes())
			return b.id, nil
		} else if err := ctx.Err(); err != nil {
			return inode{}, err
		}
	}
	return madeAnew, m.unlink(dst, b.name, 0)
}

// madeAnew stands for the inode of a new copy, which no name from an earlier pass can have.
var madeAnew = inode{dev: ^uint64(0)}

func (m *mirror) linkHome(ctx context.Context, first *home, dir *entry, name string, b *item) error {
	if first.ready != nil {
		select {
		case <-first.ready:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if first.id == (inode{}) || b != nil && b.id == first.id {
		return nil
	} else if b != nil {
		if err := m.unlink(dir, name, 0); err != nil {
			return err
		}
	}
	// If the source has changed since the survey, the home may be gone, or a directory. Verifying will tell.
	if err := m.hardLink(first.path, dir, name); !absent(err) && (!m.Live || !errors.Is(err, unix.EPERM)) {
		return err
	}
	return nil
}
