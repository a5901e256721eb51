package move

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// content returns what a file holds now, or nil if there is none.
func (f file) content() (data []byte, err error) {
	if f.Link {
		var target string
		target, err = os.Readlink(f.Path)
		data = []byte(target)
	} else {
		data, err = os.ReadFile(f.Path)
	}
	// A signpost takes the place of a directory.
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.EISDIR) {
		return nil, nil
	}
	return data, err
}

// checkUntouched fails if someone else has edited the file since the plan.
func (f file) checkUntouched() error {
	now, err := f.content()
	if err != nil || now == nil || bytes.Equal(now, f.Before) || bytes.Equal(now, f.After) {
		return err
	}
	return report.WithHint(fmt.Errorf("%s was edited after the move began, and that edit would be lost", f.Path),
		"take the edit out and run this again; %s holds both earlier versions", journalPath)
}

// pending reports whether the file is not yet as it is to be.
func (f file) pending() bool {
	now, err := f.content()
	return err != nil || (now == nil) != (f.After == nil) || !bytes.Equal(now, f.After)
}

// checkWritable fails unless write would find the file open to change.
func (f file) checkWritable(v *host.View) (err error) {
	name := f.Path
	if !f.Link && f.After != nil {
		if name, err = v.Resolve(name); err != nil {
			return err
		}
	}
	return v.CheckWritable(name)
}

// undoing returns the changes that undo these, the last first. A file that its owner has deleted stays so.
func undoing(files []file) (undo []file) {
	for _, f := range slices.Backward(files) {
		if f.Before == nil || f.After == nil || exists(f.Path) {
			undo = append(undo, f.reversed())
		}
	}
	return undo
}

// restore undoes changes. One that could not be made needs no undoing, and that could not be done either.
func (m *mover) restore(files []file) error {
	v, err := m.View()
	if err != nil {
		return err
	}
	return m.writeAll(slices.DeleteFunc(undoing(files), func(f file) bool { return !f.pending() && f.checkWritable(v) != nil }))
}

func (m *mover) writeAll(files []file) error {
	for _, f := range files {
		if err := f.checkUntouched(); err != nil {
			return err
		}
		if err := m.write(f); err != nil {
			return err
		}
	}
	return nil
}

// write writes even a file that looks right, since that may not be synced.
func (m *mover) write(f file) error {
	if f.After == nil {
		return m.Remove(f.Path)
	}
	if err := m.makeDir(path.Dir(f.Path), 0o755); err != nil {
		return err
	}
	if f.Link {
		return m.Symlink(string(f.After), f.Path)
	}
	return m.WriteFile(f.Path, f.After, 0o644)
}

// makeDir also syncs the making of a directory that an earlier run died over.
// That is the deepest one on the way that exists, since each is synced before the next.
func (m *mover) makeDir(dir string, perm fs.FileMode) error {
	deepest := dir
	for !exists(deepest) {
		deepest = path.Dir(deepest)
	}
	if err := m.SyncDir(path.Dir(deepest)); err != nil {
		return err
	}
	return m.MkdirAll(dir, perm)
}

// covered returns the entries of dir that are a transfer's.
func (m *mover) covered(t transfer, dir string) ([]string, error) {
	names, err := m.Entries(dir)
	return slices.DeleteFunc(names, func(name string) bool { return !t.covers(name) }), err
}

// checkUnused fails if the copy would replace a file in its target.
func (m *mover) checkUnused(ctx context.Context, t transfer) error {
	names, err := m.covered(t, t.To)
	if err != nil {
		return err
	}
	for _, name := range without(names, t.Begun) {
		if holds, err := m.HoldsFiles(ctx, t.To, name); err != nil {
			return err
		} else if holds {
			return fmt.Errorf("%s has appeared since the plan was made", path.Join(t.To, name))
		}
	}
	return nil
}

// relinkCertificates makes the kubelet's links to its current certificates
// relative. It writes them with absolute paths, which hold under one name only.
func (m *mover) relinkCertificates(dir string) error {
	if m.j.From.CertDir == m.j.To.CertDir || !exists(dir) {
		return nil
	}
	names, err := m.Entries(dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		link := path.Join(dir, name)
		target, _ := os.Readlink(link) // it fails for what is no link
		if home := path.Dir(target); home != m.j.From.CertDir && home != m.j.To.CertDir {
			continue
		}
		if err := m.Symlink(path.Base(target), link); err != nil {
			return err
		}
	}
	return m.SyncDir(dir)
}
