//go:build !linux

package doctor

import (
	"context"
	"io"

	"github.com/reroot-project/reroot/internal/node/host"
)

// Examine needs Linux.
func Examine(context.Context, Options) (Report, error) { return Report{}, host.ErrNeedsLinux }

// Rescue needs Linux.
func Rescue(context.Context, Options, string, io.Writer) (Rescued, error) {
	return Rescued{}, host.ErrNeedsLinux
}

// RemoveOriginals needs Linux.
func RemoveOriginals(context.Context, Options, Recovery) (Recovered, error) {
	return Recovered{}, host.ErrNeedsLinux
}

// Restore needs Linux.
func Restore(context.Context, Options, Recovery) (Recovered, error) {
	return Recovered{}, host.ErrNeedsLinux
}
