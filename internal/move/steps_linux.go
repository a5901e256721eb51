package move

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/report"
)

// The steps that others ask about. All steps' names are part of the journal's format.
const (
	stepHold     = "hold"
	stepStop     = "stop"
	stepCheck    = "check"
	stepClaim    = "claim"
	stepCopy     = "copy"
	stepSetAside = "set-aside"
	stepUnits    = "units"
	stepVerify   = "verify"
	stepRelease  = "release"
)

type stepList []step

func (l *stepList) add(needed bool, name, title string, run func(context.Context) error) {
	if needed {
		*l = append(*l, step{name, title, run})
	}
}

// forward returns the steps of the move. The package comment derives their order.
func (m *mover) forward() []step {
	j := m.j
	var l stepList
	m.quiesce(&l, j.Drain, true, j.From)
	l.add(true, stepCheck, "Look again for CSI volumes and stranded data", m.checkAgain)
	if j.Quiet {
		m.stopAllPods(&l, j.From)
	} else {
		l.add(j.Aside != "", "stop-pods", "Stop containers that have the present "+j.To.Path+" mounted, such as device plugins; the kubelet restarts them",
			func(ctx context.Context) error { return m.machine.stopContainers(ctx, j.From.Data, j.To.Path) })
	}
	l.add(j.copies(), stepClaim, "Make "+j.To.Data+" and mark it as this move's", m.claim)
	l.add(len(j.Copies) > 0, stepCopy, "Copy and verify "+describeCopies(j.Copies), m.copy)
	l.add(j.Aside != "", stepSetAside, "Rename "+j.To.Path+" to "+j.Aside, m.setAside)
	l.add(len(j.Units) > 0, stepUnits, "Write the units that keep the kubelet off a missing disk", func(context.Context) error { return m.writeAll(j.Units) })
	l.add(j.To.Bound || j.From.Bound, "mount", describeMount(j), func(ctx context.Context) error { return m.remount(ctx, j.From, j.To) })
	l.add(len(j.Settings) > 0, "settings", "Give the kubelet the root "+j.To.Root, m.changeSettings)
	l.add(true, stepVerify, "Read the next start back from the files", func(ctx context.Context) error { return m.verify(ctx, j.To) })
	m.restart(&l, true, j.To, func(ctx context.Context) error {
		if err := m.machine.awaitHealthy(ctx, j.Service, j.To.Root, j.Probes, m.opts.Timeout); err != nil {
			return deadEnd{err}
		}
		return nil
	})
	return l
}

// quiesce adds the steps that end with a kubelet that cannot run.
func (m *mover) quiesce(l *stepList, drain, stop bool, now side) {
	j := m.j
	l.add(drain, "drain", "Cordon node "+j.Node+" and evict its pods", func(ctx context.Context) error { return m.drain(ctx, now.Root) })
	l.add(stop, stepHold, "Keep "+j.Service+" from starting, even after a reboot", func(ctx context.Context) error {
		if err := m.write(file{Path: j.Hold, After: []byte(holdText(j.Hold))}); err != nil {
			return err
		}
		return m.machine.reload(ctx)
	})
	l.add(stop, stepStop, "Stop "+j.Service, func(ctx context.Context) error { return m.machine.stop(ctx, j.Service) })
}

func (m *mover) stopAllPods(l *stepList, now side) {
	l.add(true, "stop-pods", "Stop any containers that still run; the kubelet restarts them", func(ctx context.Context) error {
		return m.machine.stopContainers(ctx, now.Data, "")
	})
	l.add(true, "unmount", "Unmount the pods' volumes, as a reboot would", func(ctx context.Context) error {
		return m.machine.unmountVolumes(ctx, now.Root, now.Data)
	})
}

// restart adds the steps that undo quiesce.
func (m *mover) restart(l *stepList, stopped bool, on side, await func(context.Context) error) {
	j := m.j
	l.add(stopped, stepRelease, "Let "+j.Service+" start again", func(ctx context.Context) error {
		if err := m.Remove(j.Hold); err != nil {
			return err
		}
		return m.machine.reload(ctx)
	})
	l.add(stopped && j.Active, "start", "Start "+j.Service, func(ctx context.Context) error { return m.machine.start(ctx, j.Service) })
	l.add(stopped && len(j.Probes) > 0, "health", "Wait for a healthy kubelet on "+on.Root, await)
	l.add(j.Node != "", "uncordon", "Uncordon node "+j.Node+", unless it was cordoned before", m.uncordon)
}

func describeMount(j *journal) string {
	switch {
	case j.To.Bound:
		return "Bind " + j.To.Data + " onto " + j.To.Root
	case j.keepsOldBind():
		return "Leave the bind on " + j.From.Root + " in place"
	}
	return "Take away the bind on " + j.From.Root
}

func describeCopies(copies []transfer) string {
	var parts []string
	for _, t := range copies {
		what := t.From
		if len(t.Only) > 0 {
			what = strings.Join(t.Only, ", ") + " from " + t.From
		}
		parts = append(parts, what+" to "+t.To)
	}
	return strings.Join(parts, ", and ")
}

// checkAgain closes the gap between the plan's checks and the kubelet's stop.
func (m *mover) checkAgain(ctx context.Context) error {
	for _, t := range m.j.Copies {
		if err := m.checkUnused(ctx, t); err != nil {
			return deadEnd{err}
		}
	}
	findings, err := m.machine.obstacles(ctx, m.j)
	if err != nil || !report.Broken(findings) {
		return err
	}
	m.result.Findings = append(m.result.Findings, findings...)
	if slices.ContainsFunc(findings, func(f report.Finding) bool { return f.Rule == ruleStranded && f.Severity == report.Error }) {
		return errRefused // starting the kubelet could bury the data
	}
	return deadEnd{errRefused}
}

func (m *mover) claim(ctx context.Context) error {
	j := m.j
	if err := m.checkUnused(ctx, j.Copies[0]); err != nil {
		return deadEnd{err}
	}
	// Before its first start a kubelet may have no root yet.
	for _, dir := range []string{j.From.Data, j.To.Data} {
		if err := m.makeDir(dir, 0o755); err != nil {
			return err
		}
	}
	if err := m.CopyAccess(j.From.Data, j.To.Data); err != nil {
		return err
	}
	return m.WriteFile(path.Join(j.To.Data, markName), []byte(j.ID), 0o600)
}

// copy starts afresh each time. The originals are whole and still, so whatever
// an earlier try left can go.
func (m *mover) copy(ctx context.Context) error {
	for _, t := range m.j.Copies {
		if err := m.removeCovered(ctx, t, t.To, nil); err != nil {
			return err
		}
		names, err := m.covered(t, t.From)
		if err != nil {
			return err
		}
		if err := m.copyEntries(ctx, t.From, t.To, names); err != nil {
			return err
		}
	}
	return nil
}

func (m *mover) setAside(context.Context) error {
	if exists(m.j.Aside) {
		return m.SyncDir(path.Dir(m.j.Aside))
	}
	return m.Rename(m.j.To.Path, m.j.Aside)
}

// remount takes away the bind of the side that is left, unless its unit stays,
// and makes that of the other.
func (m *mover) remount(ctx context.Context, left, next side) error {
	if left.Bound && (left.Path == next.Path || !exists(m.j.mountUnit(left))) {
		if err := m.machine.unbind(left); err != nil {
			return err
		}
	}
	if err := m.machine.reload(ctx); err != nil {
		return err
	}
	return m.ensureBound(ctx, next)
}

// ensureBound is repeated by each step that relies on the bind, since a reboot
// may have come in between.
func (m *mover) ensureBound(ctx context.Context, s side) error {
	if !s.Bound {
		return nil
	}
	if err := m.makeDir(s.Path, 0o755); err != nil {
		return err
	}
	return m.machine.bind(ctx, s)
}

func (m *mover) changeSettings(ctx context.Context) error {
	if err := m.ensureBound(ctx, m.j.To); err != nil {
		return err
	}
	if err := m.writeAll(m.j.Settings); err != nil {
		return err
	}
	return m.relinkCertificates(m.j.To.CertDir)
}

// verify is the last word before the kubelet may start.
func (m *mover) verify(ctx context.Context, s side) error {
	if err := m.ensureBound(ctx, s); err != nil {
		return err
	}
	return m.checkInPlace(s)
}

func (m *mover) checkInPlace(s side) error {
	if root, err := m.machine.nextRoot(); err != nil {
		return err
	} else if root != s.Root {
		return fmt.Errorf("the kubelet's next start would use %s, not %s", root, s.Root)
	}
	if same, err := m.machine.same(s.Root, s.Data); err != nil {
		return err
	} else if !same {
		return fmt.Errorf("%s does not show %s", s.Root, s.Data)
	}
	return nil
}
