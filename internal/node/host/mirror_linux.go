package host

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// A Pass says how [Host.Mirror] goes about its work.
type Pass struct {
	// Live says that the source is in use: what vanishes or changes is no error, and mounts
	// below it are left out. Nothing is promised but a head start for the next pass.
	Live bool
	// Ledger is a file that remembers what has been copied and verified, or "".
	// If it is missing or damaged, nothing is trusted.
	Ledger string
	// Split, if it is true for a directory among the names, makes a part of each
	// of its children. Otherwise the entry is one part. It may be nil.
	Split func(name string) bool
	// Log, if not nil, is shown the progress.
	Log io.Writer
}

// Mirrored has the [Stamp.Sum] of each part that has one, by its path below the source
// and the target. Old is from before each file was read. A live pass fills neither.
type Mirrored struct{ Old, New map[string]string }

// Mirror makes these entries of the directory dst equal to those of src, synced and
// verified. A name that src lacks is removed from dst, whose other entries are never
// touched. A difference is a [*MismatchError].
func (h Host) Mirror(ctx context.Context, src, dst string, names []string, pass Pass) (m Mirrored, err error) {
	present, err := h.Entries(src)
	if err != nil {
		return m, err
	}
	for _, name := range names {
		if err := h.RemoveAll(ctx, path.Join(dst, name)); err != nil {
			return m, err
		}
	}
	names = slices.DeleteFunc(present, func(name string) bool { return !slices.Contains(names, name) })
	if !pass.Live {
		if m.Old, err = h.stampParts(ctx, src, names, pass.Split); err != nil {
			return m, err
		}
	}
	size, err := h.SizeOfEntries(ctx, src, names)
	if err == nil {
		err = h.CopyEntries(ctx, src, dst, names, Progress(cmp.Or(pass.Log, io.Discard), "  copied", size.Bytes))
	}
	if _, differs := errors.AsType[*MismatchError](err); pass.Live && (differs || absent(err) || errors.Is(err, ErrMountPoint)) {
		return m, h.inParent(path.Join(dst, "x"), func(dir *entry, _ string) error { return h.syncAll(dir) })
	} else if err != nil || pass.Live {
		return m, err
	}
	m.New, err = h.stampParts(ctx, dst, names, pass.Split)
	return m, err
}

func (h Host) stampParts(ctx context.Context, dir string, names []string, split func(string) bool) (map[string]string, error) {
	v, err := h.View()
	if err != nil {
		return nil, err
	}
	sums := map[string]string{}
	return sums, h.eachNamed(dir, names, func(name string, e *entry) error {
		parts := []string{""}
		if split != nil && split(name) && e.kind() == unix.S_IFDIR {
			if parts, err = e.names(); err != nil {
				return err
			}
		}
		for _, part := range parts {
			s, err := v.Stamp(ctx, path.Join(dir, name, part), new(Users))
			if err != nil {
				return err
			} else if s.Sum != "" {
				sums[path.Join(name, part)] = s.Sum
			}
		}
		return nil
	})
}
