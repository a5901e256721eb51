package move

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/reroot-project/reroot/internal/host"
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
		m.tell(report.Warning, "kept-copy", fmt.Sprintf("the kubelet is back on its files as they were before the move, because %s", j.Kept),
			fmt.Sprintf("What was written since is in %s. Take what you need, and delete it by hand.", j.To.Data))
	}
	return m.close(RolledBack)
}

// close ends a journal.
func (m *mover) close(state State) error {
	if err := m.Remove(m.journalPath); err != nil {
		return err
	}
	m.result.State = state
	return nil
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
	if !j.used() {
		return nil
	}
	// A move that failed has not given the node back yet, so its pods need no fresh consent.
	j.StopPods = j.State == Applying || m.opts.StopPods || m.opts.Drain
	findings, err := m.machine.obstacles(ctx, j.reversed())
	if err != nil {
		return err
	}
	if j.DrainBack = m.opts.Drain && !automatic; j.DrainBack {
		if findings, err = m.planDrain(ctx, j.To.Root, findings); err != nil {
			return err
		}
	}
	if report.Broken(findings) {
		m.result.Findings = append(m.result.Findings, findings...)
		return errRefused
	}
	return nil
}

// reversed returns as much of the opposite move as its checks need. Plugins that
// came since get no say: they restart, and are then as they would have been before.
func (j *journal) reversed() *journal {
	return &journal{State: RollingBack, From: j.To, To: j.From, Quiet: j.Quiet, StopPods: j.StopPods}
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
	if err := m.enter(Applied); err != nil {
		return err
	}
	return errors.New("the node stays on the new layout\nhint: mend the cause and run 'reroot move --rollback' again")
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
	l.add(began && len(j.Units) > 0, stepUnits, "Put the units back as they were", func(context.Context) error { return m.restore(j.Units) })
	l.add(began && (j.To.Bound || j.From.Bound), "mount", "Put the mounts back as they were", func(ctx context.Context) error { return m.remount(ctx, j.To, j.From) })
	l.add(began && j.To.Bound && j.To.Path != j.From.Path || began && j.Aside != "", "put-back", "Put "+j.To.Path+" back as it was", m.putBack)
	l.add(used && len(j.Copies) > 0, "carry-back", "Copy back and verify what the kubelet has now", m.carryBack)
	l.add(used && len(j.Copies) > 0, "swap", "Put that in place of the older files", m.swap)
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
	l.add(began && len(j.Copies) > 0, "discard", "Delete what the move copied: "+describeCopied(j), m.discard)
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
	return few(paths)
}

// restore undoes changes, the last first. A file that its owner has deleted stays so.
func (m *mover) restore(files []file) error {
	var undo []file
	for _, f := range slices.Backward(files) {
		if f.Before == nil || f.After == nil || exists(f.Path) {
			undo = append(undo, f.reversed())
		}
	}
	return m.writeAll(undo)
}

func (m *mover) putBack(context.Context) error {
	j := m.j
	if j.Aside != "" && !exists(j.Aside) {
		return m.SyncDir(path.Dir(j.Aside))
	}
	// This is the bare mount point, and goes only if it is empty.
	if err := m.Remove(j.To.Path); err != nil || j.Aside == "" {
		return err
	}
	return m.Rename(j.Aside, j.To.Path)
}

// carryBack gathers the newer entries beside the older ones, which stay until
// that has worked: the new disk may be failing.
func (m *mover) carryBack(ctx context.Context) error {
	j := m.j
	j.Kept = ""
	if j.copies() && !m.marked() {
		j.Kept = j.To.Data + " is missing or has been emptied"
	}
	for i, t := range j.Copies {
		back := path.Join(t.From, backName)
		if err := m.RemoveAll(ctx, back); err != nil {
			return err
		}
		if j.Kept != "" {
			continue
		}
		names, err := m.covered(t, t.To)
		if err != nil {
			return err
		}
		size, err := m.SizeOfEntries(ctx, t.To, names)
		if err != nil {
			return err
		}
		if err := m.CheckSpace(t.From, size); errors.Is(err, host.ErrNoSpace) {
			j.Kept = "there is " + err.Error()
			continue
		} else if err != nil {
			return err
		}
		if err := m.MkdirAll(back, 0o700); err != nil {
			return err
		}
		if err := m.copyEntries(ctx, t.To, back, names); err != nil {
			return err
		}
		j.Copies[i].Carried = names
	}
	return nil
}

func (m *mover) swap(ctx context.Context) error {
	for _, t := range m.j.Copies {
		back := path.Join(t.From, backName)
		if m.j.Kept == "" {
			waiting, err := m.Entries(back)
			if err != nil {
				return err
			}
			// What is carried and no longer waits has been swapped in already.
			swapped := slices.DeleteFunc(slices.Clone(t.Carried), func(name string) bool { return slices.Contains(waiting, name) })
			if err := m.removeCovered(ctx, t, t.From, swapped); err != nil {
				return err
			}
			for _, name := range waiting {
				if err := m.Rename(path.Join(back, name), path.Join(t.From, name)); err != nil {
					return err
				}
			}
		}
		if err := m.RemoveAll(ctx, back); err != nil {
			return err
		}
	}
	return nil
}

// discard removes the mark last, so that a crash leaves the rest still owned.
func (m *mover) discard(ctx context.Context) error {
	j := m.j
	if j.Kept != "" {
		return nil
	}
	if !j.copies() || m.marked() {
		for _, t := range slices.Backward(j.Copies) {
			if err := m.removeCovered(ctx, t, t.To, nil); err != nil {
				return err
			}
		}
		if err := m.Remove(path.Join(j.To.Data, markName)); err != nil {
			return err
		}
	}
	left, err := m.Entries(j.To.Data)
	switch {
	case err != nil:
		return err
	case j.Created && len(left) == 0:
		return m.Remove(j.To.Data)
	case exists(j.To.Data):
		return m.SyncDir(j.To.Data)
	}
	return nil
}
