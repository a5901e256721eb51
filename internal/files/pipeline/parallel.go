package pipeline

import (
	"context"
	"errors"
	"io"
	"runtime"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/reroot-project/reroot/internal/manifest"
)

// inFlight is how much text may be read and not yet passed on. A larger
// document is worked on alone.
const inFlight = 1 << 20

// eachPart calls work for the parts of a source on every core, and collect with
// the results in the source's order. It returns the first error in that order.
func eachPart[T any](src Source, work func(manifest.Part) (T, error), collect func(manifest.Encoding, T) error) error {
	file, err := src.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	reader := manifest.NewReader(file)

	type task struct {
		part   manifest.Part
		result T
		err    error
		done   chan struct{}
	}
	size := func(t *task) int64 { return int64(min(len(t.part.Text), inFlight)) }
	todo, ordered := make(chan *task, 256), make(chan *task, 256)
	room := semaphore.NewWeighted(inFlight)
	group, ctx := errgroup.WithContext(context.Background())

	for range runtime.GOMAXPROCS(0) {
		group.Go(func() error {
			for t := range todo {
				if t.err == nil && ctx.Err() == nil {
					t.result, t.err = work(t.part)
				}
				close(t.done)
			}
			return nil
		})
	}
	group.Go(func() error {
		defer close(todo)
		defer close(ordered)
		for {
			part, err := reader.Next()
			t := &task{part: part, err: err, done: make(chan struct{})}
			if errors.Is(err, io.EOF) || room.Acquire(ctx, size(t)) != nil {
				return nil
			}
			select {
			case ordered <- t:
				todo <- t
			case <-ctx.Done():
			}
			if err != nil {
				return nil // it is reported in its turn
			}
		}
	})
	group.Go(func() error {
		for t := range ordered {
			if <-t.done; t.err != nil {
				return t.err
			}
			if err := collect(reader.Encoding, t.result); err != nil {
				return err
			}
			room.Release(size(t))
		}
		return nil
	})
	return group.Wait()
}
