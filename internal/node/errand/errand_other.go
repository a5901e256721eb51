//go:build !linux

package errand

import (
	"context"
	"io"

	"github.com/reroot-project/reroot/internal/node/host"
)

// Run needs Linux.
func Run(context.Context, Request, io.Writer) (Outcome, error) { return Outcome{}, host.ErrNeedsLinux }

// Work needs Linux.
func Work(context.Context, io.Writer) error { return host.ErrNeedsLinux }
