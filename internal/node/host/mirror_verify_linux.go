package host

import (
	"context"
	"errors"
	"slices"
)

// An audit verifies a mirror, stamps the copy and fills the ledger.
type audit struct {
	*mirror
	horizon horizon
	count   func(int64)
	twins   twins
	small   *tray
}

const (
	// fetchedAtOnce is how many copies a worker asks the disk for before it waits for the first.
	fetchedAtOnce = 32
	fetchers      = crewSize / 2
)

// verify compares the synced copy with the source in all that a copy keeps but access times and holes, which
// should take reading this many bytes. A difference is a [*MismatchError], but in a live pass only costs an entry its receipt.
func (m *mirror) verify(ctx context.Context, bytes int64) error {
	read := newMeter(m.verifying, bytes)
	c := audit{mirror: m, horizon: m.horizon(), count: read.add, twins: twins{}}
	if m.whole {
		if err := c.tops(); err != nil {
			return err
		}
	}
	c.small = newTray(fetchedAtOnce, fetchers, func(pairs []filePair) error { return c.files(ctx, pairs) })
	defer c.small.close()
	err := m.together(ctx, func(s *shift) error {
		return m.atTop(newScout(nil), func(src, dst *listing) error { return c.in(s, "", src, dst) })
	})
	if err == nil {
		err = c.files(ctx, c.small.pairs)
	}
	if err == nil {
		read.finish()
	}
	return err
}

func (c audit) differs(path, what string) error {
	if c.Live {
		return nil
	}
	return &MismatchError{path, what}
}

// tops compares the two directories themselves.
func (c audit) tops() error {
	dst, err := c.top.child(".")
	if err != nil {
		return err
	}
	defer dst.close()
	want, errSrc := c.src.names()
	have, errDst := dst.names()
	if !slices.Contains(want, lostAndFound) {
		have = slices.DeleteFunc(have, func(name string) bool { return name == lostAndFound })
	}
	what, err := otherAttributes(c.src, dst)
	if err := errors.Join(errSrc, errDst, err); err != nil {
		return err
	} else if !slices.Equal(want, have) {
		what = "content"
	}
	if what != "" {
		return c.differs(c.src.path, what)
	}
	return nil
}

func (c audit) in(s *shift, rel string, src, dst *listing) error {
	return c.eachPair(s.ctx, src, dst, func(a, b *item) error {
		switch {
		case a == nil:
			return c.differs(src.path, "content")
		case b == nil:
			return c.differs(src.below(a.name), "being absent")
		case a.kind() != b.kind():
			return c.differs(src.below(a.name), "type or mode")
		case a.isDir():
			return c.directory(s, rel, src, dst, a.name)
		case !c.twins.pair(a, b):
			return c.differs(src.below(a.name), "hard links")
		}
		if !c.Live {
			c.new.add(rel, b)
		}
		if c.ledger.vouches(a, b) {
			c.ledger.note(a, b)
			return nil
		}
		return s.add(a.bytes(), func() error { return c.file(s.ctx, src.entry, dst.entry, a, b) })
	})
}

func (c audit) directory(s *shift, rel string, src, dst *listing, name string) error {
	from, err := src.enter(name)
	if c.gone(err) {
		return c.differs(src.path, "content")
	} else if err != nil {
		return err
	}
	to, err := dst.enter(name)
	if err != nil {
		from.close()
		return err
	}
	return s.within(func(s *shift) error {
		if err := c.in(s, rel+name+"/", from, to); err != nil {
			return err
		} else if a, b := from.item(), to.item(); c.ledger.vouches(a, b) {
			c.ledger.note(a, b)
			return nil
		}
		return s.add(0, func() error {
			return c.judge(from.entry, to.entry, func() (string, error) { return otherAttributes(from.entry, to.entry) })
		})
	}, nil, func() { from.close(); to.close() })
}

// file is for anything but a directory.
func (c audit) file(ctx context.Context, src, dst *entry, a, b *item) error {
	from, err := src.child(a.name)
	if c.gone(err) {
		return c.differs(src.path, "content")
	} else if err != nil {
		return err
	}
	to, err := dst.child(b.name)
	if err != nil {
		from.close()
		return err
	}
	p, listed := filePair{from, to}, from.inode() == a.id && to.inode() == b.id
	if listed && from.small() && to.small() {
		return c.small.add(p)
	}
	defer p.close()
	if !listed {
		return c.differs(from.path, "content")
	}
	v := verifier{count: c.count}
	return c.judge(from, to, func() (string, error) { return v.difference(ctx, from, to) })
}

// files has the disk start on all the copies before it compares the first.
func (c audit) files(ctx context.Context, pairs []filePair) error {
	for _, p := range pairs {
		if err := p.dst.fetch(); err != nil {
			return err
		}
	}
	v := verifier{count: c.count, fetched: true}
	for _, p := range pairs {
		if err := c.judge(p.src, p.dst, func() (string, error) { return v.difference(ctx, p.src, p.dst) }); err != nil {
			return err
		}
	}
	return nil
}

func (c audit) judge(src, dst *entry, difference func() (string, error)) error {
	lasting := c.horizon.accepts(src, dst)
	if c.Live && !lasting {
		return nil // the next pass has to compare them anyway
	}
	switch what, err := difference(); {
	case err != nil:
		return err
	case what != "":
		return c.differs(src.path, what)
	case lasting:
		c.ledger.note(src.item(), dst.item())
	}
	return nil
}
