package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/reroot-project/reroot/internal/report"
)

func (m *mover) rollBack(ctx context.Context, automatic bool) error {
	j := m.j
	if err := m.disksPresent(j.From); err != nil {
		return err
	}
	if err := m.checkApart(); err != nil {
		return err
	}
	if j.State != RollingBack {
		if err := m.prepareRollback(ctx, automatic); err != nil {
			return err
		}
	} else if !exists(j.Hold) && !slices.Contains(j.Undone, stepVerify) {
		j.Undone = slices.DeleteFunc(j.Undone, func(name string) bool { return name == stepHold || name == stepStop })
	}
	if err := m.enter(RollingBack); err != nil {
		return err
	}
	err := m.runSteps(ctx, m.backward(), &j.Undone)
	if _, ok := errors.AsType[deadEnd](err); ok && j.used() {
		return errors.Join(err, m.abandonRollback(ctx))
	} else if err != nil {
		return err
	}
	if j.Kept != "" {
		m.tell(report.Warning, report.RuleKeptCopy, fmt.Sprintf("the kubelet is back on its files as they were before the move, because %s", j.Kept),
			fmt.Sprintf("What was written since is in %s. Take what you need, and delete it by hand.", j.To.Data))
	}
	m.tellKept(j.Left)
	return m.close(RolledBack)
}

func (m *mover) planRollback(ctx context.Context) error {
	if err := m.checkAnswering(); err != nil {
		return err
	}
	if err := cmp.Or(m.disksPresent(m.j.From), m.checkApart()); err != nil {
		return err
	}
	if m.j.State != RollingBack {
		if err := m.prepareRollback(ctx, false); err != nil {
			return err
		}
	}
	m.j.State, m.result.State = RollingBack, Planned
	return nil
}

// close ends a journal, and gives its place back to the earlier one, if there was one.
func (m *mover) close(state State) (err error) {
	if m.j.Earlier != nil {
		err = m.save(m.j.Earlier)
	} else {
		err = m.Remove(m.journalPath)
	}
	if err == nil {
		m.result.State = state
	}
	return err
}

// prepareRollback refuses while a refusal still costs nothing.
func (m *mover) prepareRollback(ctx context.Context, automatic bool) error {
	j := m.j
	if m.holdBroken() && j.done(stepCheck) {
		j.Kept = "the hold was removed in the middle of the move"
	}
	if j.done(stepCheck) {
		if err := m.checkOldCopy("complete the move with 'reroot move --resume' and '--finish', and then move back"); err != nil {
			return err
		}
		for _, f := range slices.Concat(j.Units, j.Settings) {
			if err := f.checkUntouched(); err != nil {
				return err
			}
		}
	}
	earlier := len(m.result.Findings)
	if j.done(stepCheck) {
		changed := slices.DeleteFunc(undoing(slices.Concat(j.Units, j.Settings)), func(f file) bool { return !f.pending() })
		if err := m.refuseUnwritable(append(changed, file{Path: j.Hold})); err != nil {
			return err
		}
	}
	if j.used() {
		// A move that failed has not given the node back yet, so its pods need no fresh consent.
		j.Failed = j.State == Applying
		j.StopPods, j.DrainBack = j.Failed || m.opts.StopPods || m.opts.Drain, m.opts.Drain && !automatic
		findings, err := m.lookAhead(ctx, j.reversed(), j.DrainBack)
		if err != nil {
			return err
		}
		m.result.Findings = append(m.result.Findings, findings...)
	}
	if report.Broken(m.result.Findings[earlier:]) {
		return errRefused
	}
	if !automatic {
		m.warnFirst()
	}
	return nil
}

// reversed returns as much of the opposite move as its checks need.
func (j *journal) reversed() *journal {
	return &journal{State: RollingBack, From: j.To, To: j.From, Quiet: j.Quiet, StopPods: j.StopPods, Failed: j.Failed, Allowed: j.Allowed}
}

// abandonRollback gives the node back on the new layout. Only a running kubelet
// can unmount the volume that came at the last moment.
func (m *mover) abandonRollback(ctx context.Context) error {
	j := m.j
	j.Done, j.Undone = j.Done[:slices.Index(j.Done, stepVerify)+1], nil
	if err := m.enter(Applying); err != nil {
		return err
	}
	if err := m.runSteps(ctx, m.forward(), &j.Done); err != nil {
		return err
	}
	if err := m.arrive(ctx); err != nil {
		return err
	}
	return report.WithHint(errors.New("the node stays on the new layout"), "fix the cause and run 'reroot move --rollback' again")
}

// backward returns the steps that undo all that the move may have begun.
func (m *mover) backward() []step {
	j := m.j
	// Nothing but the hold changes until the check has passed.
	began, used := j.done(stepCheck), j.used()
	held := !j.Drain || j.done("drain")
	var l stepList
	m.quiesce(&l, j.DrainBack, began, j.To)
	l.add(used, stepCheck, "Look again for CSI volumes and stranded data", func(ctx context.Context) error {
		findings, err := m.machine.obstacles(ctx, j.reversed())
		if err == nil && report.Broken(findings) {
			m.result.Findings, err = append(m.result.Findings, findings...), deadEnd{errRefused}
		}
		return err
	})
	if used && j.Quiet {
		m.stopAllPods(&l, j.To)
	} else {
		// A stock CSI plugin that kept its mounts would stay registered, and be sent paths that it cannot see.
		l.add(used, "stop-pods", "Stop containers that have the root mounted, such as CSI and device plugins; the kubelet restarts them",
			func(ctx context.Context) error { return m.machine.stopContainers(ctx, j.To.Data, j.To.Data) })
	}
	// A bind that is put back would hide the target.
	carrying := func(needed bool) {
		l.add(needed && used && len(j.Copies) > 0, "carry-back", "Copy back and verify what the kubelet has now", m.carryBack)
		l.add(needed && used && len(j.Copies) > 0, "swap", "Put that in place of the older files", m.swap)
	}
	discarding := func(needed bool) {
		l.add(needed, stepDiscard, "Delete what the move copied: "+describeCopied(j), m.discard)
	}
	carrying(j.Drops != nil)
	discarding(j.Drops != nil && j.done(stepMount))
	l.add(began && len(j.Units) > 0, stepUnits, "Put the units back as they were", func(context.Context) error { return m.restore(j.Units) })
	l.add(began && j.mounts(), stepMount, "Put the mounts back as they were", func(ctx context.Context) error {
		return m.remount(ctx, j.To, j.leaves(), undoing(j.Signposts))
	})
	l.add(began && !j.Adopts && (j.To.Bound && j.To.Path != j.From.Path || j.Aside != ""), "put-back", "Put "+j.To.Path+" back as it was", m.putBack)
	carrying(j.Drops == nil)
	l.add(began && len(j.Settings) > 0, "settings", "Give the kubelet the root "+j.From.Root, func(ctx context.Context) error {
		if err := m.ensureBound(ctx, j.From); err != nil {
			return err
		}
		if err := m.restore(j.Settings); err != nil {
			return err
		}
		return m.relinkCertificates(j.From.CertDir)
	})
	l.add(began, stepVerify, "Read the next start back from the files", func(ctx context.Context) error { return m.verify(ctx, j.From) })
	m.restart(&l, held, j.From, func(ctx context.Context) error {
		// The timeout may be why the move failed.
		return m.machine.awaitHealthy(ctx, j.Service, j.From.Root, j.Probes, max(m.opts.Timeout, DefaultTimeout))
	})
	discarding(j.Drops == nil && began && (len(j.Copies)+len(j.Links) > 0 || j.To.Cover != "" && !j.Adopts))
	return l
}

// describeCopied names what discard deletes. Where the data stayed in place, that
// is a few entries of the live root.
func describeCopied(j *journal) string {
	if j.copies() {
		return "the data in " + j.To.Data
	}
	var paths []string
	for _, t := range j.Copies {
		for _, name := range t.Only {
			paths = append(paths, path.Join(t.To, name))
		}
	}
	return cmp.Or(few(paths), "the second plugin registry")
}

func (m *mover) putBack(context.Context) error {
	j := m.j
	if j.Aside != "" && !exists(j.Aside) {
		return m.SyncDir(path.Dir(j.Aside))
	}
	if j.Aside == "" && !exists(j.To.Path) {
		return nil // it was never made
	}
	// This is the bare mount point, and goes only if it is empty.
	if err := m.Remove(j.To.Path); err != nil || j.Aside == "" {
		return err
	}
	return m.Rename(j.Aside, j.To.Path)
}
