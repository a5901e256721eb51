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
	if err := m.disksPresent(fromOf); err != nil {
		return err
	}
	if err := m.checkApart(); err != nil {
		return err
	}
	if j.State != RollingBack {
		if err := m.prepareRollback(ctx, automatic); err != nil {
			return err
		}
	} else if j.lostHold() != "" && !slices.Contains(j.Undone, stepVerify) {
		j.Undone = without(j.Undone, []string{stepHold, stepStop, stepStopRuntime})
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
	for _, l := range j.legs(func(l *leg) bool { return l.Kept != "" }) {
		back := "the kubelet is back on its files as they were"
		if !l.isRoot() {
			back = l.From.Root + " is back to what it held"
		}
		m.tell(report.Warning, report.RuleKeptCopy, back+" before the move, because "+l.Kept,
			fmt.Sprintf("What was written since is in %s. Take what you need, and delete it by hand.", l.To.Data))
	}
	m.tellKept(j.Left)
	return m.close(RolledBack)
}

func (m *mover) planRollback(ctx context.Context) error {
	if err := m.checkAnswering(); err != nil {
		return err
	}
	if err := cmp.Or(m.disksPresent(fromOf), m.checkApart()); err != nil {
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
	if j.State == Prepared { // so that the rollback knows that nothing came after it
		j.Done = without(j.Done, []string{stepEarlyCopy})
	}
	if m.holdBroken() && j.done(stepCheck) {
		for _, l := range j.legs() {
			l.Kept = "the hold was removed in the middle of the move"
		}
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
		if err := m.refuseUnwritable(append(changed, j.holdFiles()...)); err != nil {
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
	back := &journal{State: RollingBack, leg: leg{From: j.To, To: j.From}, Quiet: j.Quiet, StopPods: j.StopPods, Failed: j.Failed, Allowed: j.Allowed}
	for _, l := range j.Others {
		back.Others = append(back.Others, &leg{Holds: l.Holds, From: l.To, To: l.From})
	}
	return back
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
	// Nothing but the early copy and the hold changes until the check has passed.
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
	m.stopRuntime(&l, used, toOf)
	// A bind that is put back would hide the target.
	carrying := func(needed bool) {
		copied := j.legs(func(l *leg) bool { return len(l.Copies) > 0 })
		l.add(needed && used && len(copied) > 0, "carry-back", "Copy back and verify what the node has now", m.carryBack)
		l.addEach(needed && used, copied, "swap", func([]*leg) string { return "Put that in place of the older files" }, m.swap)
	}
	carrying(j.unbinds())
	l.addEach(j.unbinds() && j.done(stepMount), j.legs(), stepDiscard, describeDiscard, m.discard)
	l.add(began && len(j.Units) > 0, stepUnits, "Put the units back as they were", func(context.Context) error { return m.restore(j.Units) })
	l.add(began && j.mounts(), stepMount, "Put the mounts back as they were", func(ctx context.Context) error {
		return m.remount(ctx, toOf, (*leg).leaves, undoing(j.Signposts))
	})
	replaced := j.legs(func(l *leg) bool {
		return (!l.isRoot() || !j.Adopts) && (l.To.Bound && l.To.Path != l.From.Path || l.Aside != "")
	})
	l.addEach(began, replaced, "put-back", func(legs []*leg) string {
		return "Put back what stood at " + join(legs, func(l *leg) string { return l.To.Path })
	}, m.putBack)
	carrying(!j.unbinds())
	l.add(began && len(j.Settings) > 0, "settings", "Give the kubelet the root "+j.From.Root, func(ctx context.Context) error {
		if err := m.ensureBound(ctx, j.From); err != nil {
			return err
		}
		if err := m.restore(j.Settings); err != nil {
			return err
		}
		return m.relinkCertificates(j.From.CertDir)
	})
	l.add(began, stepVerify, "Read the next start back from the files", func(ctx context.Context) error { return m.verify(ctx, fromOf) })
	if !j.some(isEarly) || j.done(stepEarlyCopy) {
		// The timeout may be why the move failed.
		m.restart(&l, held, j.From, max(m.opts.Timeout, DefaultTimeout), func(err error) error { return err })
	}
	filled := j.legs(func(l *leg) bool { return l.Early || began && (l.transfers() || l.To.Cover != "" && !j.Adopts) })
	l.addEach(!j.unbinds(), filled, stepDiscard, describeDiscard, m.discard)
	return l
}

func (m *mover) putBack(_ context.Context, l *leg) error {
	if l.Aside != "" && !exists(l.Aside) {
		return m.SyncDir(path.Dir(l.Aside))
	}
	if l.Aside == "" && !exists(l.To.Path) {
		return nil // it was never made
	}
	// This is the bare mount point, and goes only if it is empty.
	if err := m.Remove(l.To.Path); err != nil || l.Aside == "" {
		return err
	}
	return m.Rename(l.Aside, l.To.Path)
}
