package kube

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// ErrTimeout means that [Wait] waited in vain.
var ErrTimeout = errors.New("timed out")

// Wait calls done, at once and then a few times a second, until it says so or
// fails. Past the timeout it returns [ErrTimeout], and if ctx ends, the cause.
func Wait(ctx context.Context, timeout time.Duration, done wait.ConditionWithContextFunc) error {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := wait.PollUntilContextCancel(limited, 400*time.Millisecond, true, done)
	switch {
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil && limited.Err() != nil:
		return fmt.Errorf("%w after %s", ErrTimeout, timeout)
	}
	return err
}
