package host

import (
	"context"
	"sync"
	"sync/atomic"
)

// A crew does the work on files that one walk hands out. Jobs start in order,
// so one may wait for an earlier one. The first error ends all the work.
type crew struct {
	ctx    context.Context
	cancel context.CancelFunc
	work   chan func() // nil if each job is done on the spot
	once   sync.Once
	err    error
}

const (
	// crewSize is more than there are cores to use, since most workers wait for a disk.
	crewSize = 16
	// A directory takes one change at a time, so its files go to a worker in batches.
	batchFiles = 128
	batchBytes = 8 << 20
)

// together has walk hand out work, and waits for it. With h.Before set there is
// no crew but the caller, so that changes always come in the same order.
func (h Host) together(ctx context.Context, walk func(top *shift) error) error {
	c := new(crew)
	c.ctx, c.cancel = context.WithCancel(ctx)
	defer c.cancel()
	var workers sync.WaitGroup
	if h.Before == nil {
		c.work = make(chan func())
		for range crewSize {
			workers.Go(func() {
				for batch := range c.work {
					batch()
				}
			})
		}
	}
	top := &shift{crew: c, leave: func() {}}
	top.holds.Store(1)
	top.end(walk(top))
	if c.work != nil {
		close(c.work)
	}
	workers.Wait()
	return c.err
}

// scout returns one for a walk that changes things as it goes.
func (c *crew) scout(skip map[inode]bool) *scout {
	if c.work == nil {
		return nil
	}
	return newScout(skip)
}

func (c *crew) fail(err error) {
	if err != nil {
		c.once.Do(func() { c.err = err; c.cancel() })
	}
}

func (c *crew) attempt(job func() error) {
	err := c.ctx.Err()
	if err == nil {
		err = job()
	}
	c.fail(err)
}

// A shift is a crew's work in one directory.
type shift struct {
	*crew
	parent *shift
	holds  atomic.Int32 // the walk, batches and shifts below that have not ended
	last   func() error
	leave  func()
	batch  []func() error
	bytes  int64
}

// within runs walk for a directory below. Once all that it handed out is done, last
// is called, if it is not nil and nothing has failed, and then leave in any case.
func (s *shift) within(walk func(*shift) error, last func() error, leave func()) error {
	s.flush()
	s.holds.Add(1)
	sub := &shift{crew: s.crew, parent: s, last: last, leave: leave}
	sub.holds.Store(1)
	sub.end(walk(sub))
	return s.ctx.Err()
}

// add hands out a job that handles this many bytes. An error means that the walk should end.
func (s *shift) add(bytes int64, job func() error) error {
	if s.work == nil {
		s.attempt(job)
		return s.ctx.Err()
	}
	s.batch, s.bytes = append(s.batch, job), s.bytes+bytes
	if len(s.batch) == batchFiles || s.bytes >= batchBytes {
		s.flush()
	}
	return s.ctx.Err()
}

func (s *shift) flush() {
	batch := s.batch
	if len(batch) == 0 {
		return
	}
	s.batch, s.bytes = nil, 0
	s.holds.Add(1)
	s.work <- func() {
		for _, job := range batch {
			s.attempt(job)
		}
		s.release()
	}
}

func (s *shift) end(err error) {
	s.fail(err)
	s.flush()
	s.release()
}

func (s *shift) release() {
	for ; s != nil && s.holds.Add(-1) == 0; s = s.parent {
		if s.last != nil {
			s.attempt(s.last)
		}
		s.leave()
	}
}
