package host

import (
	"context"

	"golang.org/x/sys/unix"
)

// Making small files keeps the processors busy, and reading them back the disk. So a pass syncs and verifies
// them by the trayful while it makes the next, and gives them receipts. What gets none is left to its last walk.
const (
	aheadFiles  = 2048
	aheadFewest = 512 // a smaller tray is not worth its sync
	aheadTrays  = 2
)

// verifyAhead returns the tray for new copies, or nil if all must wait for the last walk.
func (m *mirror) verifyAhead(ctx context.Context, sync func() error) *tray {
	var limit unix.Rlimit
	// Copies are read before they are closed, and other file systems may write them only then.
	if m.Ledger == "" || !timesEveryChange(m.src) || !timesEveryChange(m.top) || unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return nil
	}
	// One more tray is being filled, and as many descriptors again are left for all else.
	size := int(min(aheadFiles, limit.Cur/(2*(aheadTrays+2))))
	if m.trayful > 0 {
		size = m.trayful
	} else if size < aheadFewest {
		return nil
	}
	return newTray(size, aheadTrays, func(pairs []filePair) error {
		if err := sync(); err != nil {
			return err
		}
		c := audit{mirror: m, horizon: m.horizon(), count: func(n int64) { m.verified.Add(n) }}
		var due []filePair
		for _, p := range pairs {
			if err := p.dst.restat(); err != nil {
				return err
			} else if c.horizon.passed(p.src, p.dst) {
				due = append(due, p)
			}
		}
		return c.files(ctx, due)
	})
}

// copyAndClose is [copier.copyFile], but leaves src and its copy on the tray if they can be verified ahead.
func (m *mirror) copyAndClose(ctx context.Context, src, dir *entry, name string) error {
	// A further link would void the receipt.
	if m.ahead == nil || !src.small() || src.hardLinked() {
		defer src.close()
		return m.copyFile(ctx, src, dir, name)
	}
	dst, err := m.copyRegular(ctx, src, dir, name, unix.O_RDWR|unix.O_NOATIME)
	if err != nil {
		src.close()
		return err
	}
	return m.ahead.add(filePair{src, dst})
}
