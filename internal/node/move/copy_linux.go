package move

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/host"
)

// This file has the steps that fill a target: its claim, the early copy, and the last one.

func isEarly(l *leg) bool { return l.Early }

// claimsLate reports whether a leg's target is claimed only once all is still.
func claimsLate(l *leg) bool { return !l.Early && (l.copies() || l.Drops != nil && len(l.Copies) > 0) }

// claimed reports whether a leg's target has been given the mark.
func (j *journal) claimed(l *leg) bool {
	if l.Early {
		return j.done(stepEarlyClaim)
	}
	return j.done(stepClaim)
}

func (m *mover) checkTargets(ctx context.Context, l *leg) error {
	for _, t := range l.Copies {
		if err := m.checkUnused(ctx, t); err != nil {
			return deadEnd{err}
		}
	}
	return nil
}

func (m *mover) claim(ctx context.Context, l *leg) error {
	if !m.marked(l) { // an earlier early copy was made on another disk
		for i := range l.Copies {
			l.Copies[i].Begun = nil
		}
	}
	if err := m.checkTargets(ctx, l); err != nil || !l.copies() {
		return err
	}
	// Before its first start a kubelet may have no root yet.
	for _, dir := range []string{l.From.Data, l.To.Data} {
		if err := m.makeDir(dir, 0o755); err != nil {
			return err
		}
	}
	if err := m.CopyAccess(l.From.Data, l.To.Data); err != nil {
		return err
	}
	if err := m.WriteFile(path.Join(l.To.Data, markName), []byte(m.j.ID), 0o600); err != nil {
		return err
	}
	if l.Holds == binds.Logs {
		l.Identity = identity(l.To.Data)
	}
	if !l.Overlay {
		return nil
	}
	err := m.machine.trySnapshots(ctx, l.To.Data)
	if errors.Is(err, host.ErrUnfit) {
		return deadEnd{err}
	}
	return err
}

// identity tells a directory from any other that may come to have its name, or is "" if there is none.
func identity(dir string) string {
	var st unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, dir, 0, unix.STATX_INO|unix.STATX_BTIME, &st) != nil {
		return ""
	} else if st.Mask&unix.STATX_BTIME == 0 {
		return fmt.Sprint(st.Ino)
	}
	return fmt.Sprintf("%d %d.%09d", st.Ino, st.Btime.Sec, st.Btime.Nsec)
}

// ledger names the file that remembers what a transfer has copied and verified.
func (l *leg) ledger(i int) string {
	if !l.Early || len(l.Copies[i].Only) > 0 {
		return ""
	}
	return path.Join(l.To.Data, fmt.Sprint(markName, ".ledger-", i))
}

// copyEarly copies what is in use, and so promises nothing but a head start.
func (m *mover) copyEarly(ctx context.Context, l *leg) error {
	for i := range l.Copies {
		t := &l.Copies[i]
		if l.ledger(i) == "" {
			continue
		}
		names, err := m.covered(*t, t.From)
		if err != nil {
			return err
		}
		if err := m.checkUnused(ctx, *t); err != nil {
			return deadEnd{err}
		}
		t.Begun = union(t.Begun, names)
		if err := m.save(m.j); err != nil {
			return err
		}
		if _, err := m.mirror(ctx, *t, t.Begun, host.Pass{Live: true, Ledger: l.ledger(i)}); err != nil {
			return err
		}
	}
	return nil
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// copy makes each target equal to its source, which is whole and still, and stamps both.
func (m *mover) copy(ctx context.Context) error {
	old, fresh := stamps{}, stamps{}
	err := each(m.j.legs(), func(l *leg) error { return m.stampAside(ctx, l, old) })
	if err == nil {
		err = each(m.j.legs(), func(l *leg) error { return m.copyLast(ctx, l, old, fresh) })
	}
	if _, differs := errors.AsType[*host.MismatchError](err); differs {
		return deadEnd{fmt.Errorf("%w, so some program is still writing there, or the disk is failing", err)}
	} else if err == nil {
		err = each(m.j.legs(isEarly), func(l *leg) error { return m.removeScratch(ctx, l) })
	}
	if err == nil {
		m.j.Old, m.j.New = old, fresh
	}
	return err
}

// stampAside stamps what is set aside and not copied.
func (m *mover) stampAside(ctx context.Context, l *leg, into stamps) error {
	aside, err := m.asideTree(l)
	if err != nil {
		return err
	}
	aside.names = slices.DeleteFunc(aside.names, func(name string) bool {
		return slices.ContainsFunc(l.Copies, func(t transfer) bool { return t.From == aside.home && t.covers(name) })
	})
	return m.stamp(ctx, into, aside, nil)
}

func (m *mover) copyLast(ctx context.Context, l *leg, old, fresh stamps) error {
	if l.Early { // it may have changed since the claim
		if err := m.CopyAccess(l.From.Data, l.To.Data); err != nil {
			return err
		}
	}
	for i, t := range l.Copies {
		wanted, errFrom := m.covered(t, t.From)
		present, errTo := m.covered(t, t.To)
		if err := errors.Join(errFrom, errTo); err != nil {
			return err
		}
		done, err := m.mirror(ctx, t, union(wanted, present), host.Pass{Ledger: l.ledger(i), Split: hasParts})
		if err != nil {
			return err
		}
		for part, sum := range done.Old {
			old[path.Join(t.From, part)] = sum
		}
		for part, sum := range done.New {
			fresh[path.Join(t.To, part)] = sum
		}
	}
	return m.writeAll(l.Links)
}

func (m *mover) mirror(ctx context.Context, t transfer, names []string, pass host.Pass) (host.Mirrored, error) {
	err := m.checkTwo(t)
	if err == nil && t.Disk != "" {
		if err = m.makeDir(t.To, 0o700); err == nil {
			err = m.CopyAccess(t.From, t.To)
		}
	}
	if err != nil {
		return host.Mirrored{}, err
	}
	pass.Log = m.opts.Log
	return m.Mirror(ctx, t.From, t.To, names, pass)
}

// removeScratch deletes what the move has kept beside its mark.
func (m *mover) removeScratch(ctx context.Context, l *leg) error {
	names, err := m.Entries(l.To.Data)
	for _, name := range names {
		if err == nil && name != markName && strings.Contains(name, markName) {
			err = m.RemoveAll(ctx, path.Join(l.To.Data, name))
		}
	}
	if err != nil {
		return err
	}
	return m.SyncDir(l.To.Data)
}
