//go:build !linux

package link

import (
	"context"

	"github.com/reroot-project/reroot/internal/node/host"
)

// Run needs Linux.
func Run(context.Context, host.Host, Options) (Result, error) { return Result{}, host.ErrNeedsLinux }
