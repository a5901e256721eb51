//go:build !linux

package nodecheck

import (
	"context"
	"io"

	"github.com/reroot-project/reroot/internal/host"
)

// Examine needs Linux.
func Examine(context.Context, Options) (Report, error) { return Report{}, host.ErrNeedsLinux }

// Rescue needs Linux.
func Rescue(context.Context, Options, string, io.Writer) (Rescued, error) {
	return Rescued{}, host.ErrNeedsLinux
}
