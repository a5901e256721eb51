//go:build !linux

package move

import (
	"cmp"
	"context"

	"github.com/reroot-project/reroot/internal/node/host"
)

// Run needs Linux.
func Run(_ context.Context, opts Options) (*Result, error) {
	return nil, cmp.Or(opts.Validate(), host.ErrNeedsLinux)
}
