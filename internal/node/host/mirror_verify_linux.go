package host

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

// An audit is the walk that verifies a mirror, stamps the copy and fills the ledger.
type audit struct {
	*mirror
	twins twins
	read  *meter
}

// verify compares the synced copy with the source in all that a copy keeps but access times and
// holes. A difference is a [*MismatchError], but in a live pass only costs an entry its receipt.
func (m *mirror) verify(ctx context.Context) error {
	c := audit{m, twins{}, newMeter(m.verifying, m.todo)}
	if m.whole {
		if err := c.tops(); err != nil {
			return err
		}
	}
	err := m.together(ctx, func(s *shift) error {
		return m.atTop(newScout(nil), func(src, dst *listing) error { return c.in(s, "", src, dst) })
	})
	if err == nil {
		c.read.finish()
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

// A filePair is a file and its copy.
type filePair struct{ a, b *item }

// fetchedAtOnce is how many copies a worker asks the disk for before it waits for the first.
const fetchedAtOnce = 32

func (c audit) in(s *shift, rel string, src, dst *listing) error {
	var group []filePair
	var bytes int64
	handOut := func() error {
		pairs, size := group, bytes
		if group, bytes = nil, 0; pairs == nil {
			return nil
		}
		return s.add(size, func() error { return c.files(s.ctx, src.entry, dst.entry, pairs) })
	}
	err := c.eachPair(s.ctx, src, dst, func(a, b *item) error {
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
		if group, bytes = append(group, filePair{a, b}), bytes+a.bytes(); len(group) < fetchedAtOnce && bytes < batchBytes {
			return nil
		}
		defer s.flush()
		return handOut()
	})
	if err != nil {
		return err
	}
	return handOut()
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

func (c audit) files(ctx context.Context, src, dst *entry, pairs []filePair) error {
	copies := make([]*entry, len(pairs))
	for i, p := range pairs {
		to, err := dst.child(p.b.name)
		if err != nil {
			return err
		}
		defer to.close()
		if copies[i] = to; to.kind() == unix.S_IFREG {
			if err := to.fetch(); err != nil {
				return err
			}
		}
	}
	for i, p := range pairs {
		if err := c.file(ctx, src, copies[i], p); err != nil {
			return err
		}
	}
	return nil
}

func (c audit) file(ctx context.Context, src, to *entry, p filePair) error {
	from, err := src.child(p.a.name)
	if c.gone(err) {
		return c.differs(src.path, "content")
	} else if err != nil {
		return err
	}
	defer from.close()
	if from.inode() != p.a.id || to.inode() != p.b.id {
		return c.differs(from.path, "content")
	}
	v := verifier{count: c.read.add}
	return c.judge(from, to, func() (string, error) { return v.difference(ctx, from, to) })
}

func (c audit) judge(src, dst *entry, difference func() (string, error)) error {
	lasting := c.ledger.accepts(src, dst)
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
