package rollout

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reroot-project/reroot/internal/kube"
)

// A final error is one that trying again would not change. Every other says what is
// still missing: an API server that restarts gives all kinds, "forbidden" among them.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

func isFinal(err error) bool {
	_, is := errors.AsType[final](err)
	return is || apierrors.IsInvalid(err)
}

// until calls try until it succeeds, fails for good, or has taken too long. It then returns what was last missing.
func until(ctx context.Context, patience time.Duration, try func(context.Context) error) error {
	// One try may wait for a pod, under a timeout of its own, so it is not cut short.
	for start := time.Now(); ; {
		err := try(ctx)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case isFinal(err):
			return err
		case time.Since(start) >= patience:
			return fmt.Errorf("%w after %s: %w", kube.ErrTimeout, patience, err)
		}
		if err := sleep(ctx, min(max(time.Since(start)/20, 500*time.Millisecond), 5*time.Second)); err != nil {
			return err
		}
	}
}

// await is until for a node's step. Once that has taken a while, it shows what is missing.
func (r *run) await(ctx context.Context, n *node, patience time.Duration, try func(context.Context) error) error {
	start := time.Now()
	return until(ctx, patience, func(ctx context.Context) error {
		err := try(ctx)
		if err != nil && ctx.Err() == nil && time.Since(start) > 10*time.Second {
			r.display.waiting(n.Name, err.Error())
		}
		return err
	})
}

// persist rides out an API server's restart.
func (r *run) persist(ctx context.Context, try func(context.Context) error) error {
	return until(ctx, r.Timeout, try)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
