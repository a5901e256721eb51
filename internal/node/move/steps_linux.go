package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/host"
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
	stepMount    = "mount"
	stepDiscard  = "discard"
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
	if j.chores != nil {
		return j.chores
	}
	var l stepList
	m.quiesce(&l, j.Drain, true, j.From)
	l.add(true, stepCheck, "Look again for CSI volumes and stranded data", m.checkAgain)
	switch {
	case j.Quiet:
		m.stopAllPods(&l, j.From)
	case j.Drops != nil:
		m.stopHolders(&l, j.From, j.Drops.Path)
	case j.Aside != "":
		m.stopHolders(&l, j.From, j.To.Path)
	}
	copying := func() {
		l.add(j.copies() || j.Drops != nil && len(j.Copies) > 0, stepClaim, describeClaim(j), m.claim)
		l.add(len(j.Copies)+len(j.Links) > 0, stepCopy, "Copy and verify "+describeCopies(j.Copies), m.copy)
	}
	if j.Drops == nil {
		copying()
	}
	l.add(j.Aside != "", stepSetAside, "Rename "+j.To.Path+" to "+j.Aside, m.setAside)
	l.add(len(j.Units) > 0, stepUnits, describeUnits(j), func(context.Context) error { return m.writeAll(j.Units) })
	l.add(j.mounts(), stepMount, describeMount(j), func(ctx context.Context) error { return m.remount(ctx, j.leaves(), j.To, j.Signposts) })
	if j.Drops != nil {
		copying()
	}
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
	l.add(drain, "drain", "Cordon node "+j.Node+" and evict its pods", func(ctx context.Context) error { return m.drain(ctx, now) })
	l.add(stop, stepHold, "Keep "+j.Service+" from starting, even after a reboot", func(ctx context.Context) error {
		if err := m.write(file{Path: j.Hold, After: []byte(holdText(j.Hold))}); err != nil {
			return err
		}
		return m.machine.reload(ctx)
	})
	l.add(stop, stepStop, "Stop "+j.Service, func(ctx context.Context) error { return m.machine.stop(ctx, j.Service) })
}

// mounts reports whether the move has a step for mounts and signposts.
func (j *journal) mounts() bool { return j.To.Bound || j.leaves().Bound || len(j.Signposts) > 0 }

// leaves returns the side whose bind the move takes away, unless its units stay.
func (j *journal) leaves() side { return *cmp.Or(j.Drops, &j.From) }

func (m *mover) stopHolders(l *stepList, now side, dir string) {
	l.add(true, "stop-pods", "Stop containers that have the present "+dir+" mounted, such as device plugins; the kubelet restarts them",
		func(ctx context.Context) error { return m.machine.stopContainers(ctx, now.Data, dir) })
}

func (m *mover) stopAllPods(l *stepList, now side) {
	l.add(true, "stop-pods", "Stop any pods that still run; the kubelet starts them afresh", func(ctx context.Context) error {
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

func describeClaim(j *journal) string {
	if j.Drops != nil {
		return "See that nothing lay hidden beneath the bind"
	}
	return "Make " + j.To.Data + " and mark it as this move's"
}

func describeUnits(j *journal) string {
	if j.Drops != nil {
		return "Remove the bind's units"
	}
	return "Write the units that keep the kubelet off a missing disk"
}

func describeMount(j *journal) string {
	switch {
	case j.Drops != nil:
	case j.To.Cover != "":
		return "Bind " + j.To.Data + " onto " + j.To.Root + ", with a plugin registry for each name"
	case j.To.Bound:
		return "Bind " + j.To.Data + " onto " + j.To.Root
	case j.keepsOldBind():
		return "Leave the bind on " + j.From.Root + " in place"
	case !j.leaves().Bound:
		return "Update the signpost that keeps the kubelet off its old root"
	}
	return "Take away the bind on " + j.leaves().Root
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
	return cmp.Or(strings.Join(parts, ", and "), "links to what stays")
}

// checkAgain closes the gap between the plan's checks and the kubelet's stop.
func (m *mover) checkAgain(ctx context.Context) error {
	if m.j.Drops == nil { // or else the bind still hides the target
		if err := m.checkTargets(ctx); err != nil {
			return err
		}
	}
	findings, err := m.machine.obstacles(ctx, m.j)
	if err != nil || !report.Broken(findings) {
		return err
	}
	m.result.Findings = append(m.result.Findings, findings...)
	if slices.ContainsFunc(findings, func(f report.Finding) bool {
		return f.Rule == report.RuleStrandedData && report.Broken([]report.Finding{f})
	}) {
		return errRefused // starting the kubelet could bury the data
	}
	return deadEnd{errRefused}
}

func (m *mover) checkTargets(ctx context.Context) error {
	for _, t := range m.j.Copies {
		if err := m.checkUnused(ctx, t); err != nil {
			return deadEnd{err}
		}
	}
	return nil
}

func (m *mover) claim(ctx context.Context) error {
	j := m.j
	if err := m.checkTargets(ctx); err != nil || !j.copies() {
		return err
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

// copy starts afresh each time. The originals are whole, so whatever an earlier try left can go.
func (m *mover) copy(ctx context.Context) error {
	if err := m.stampOld(ctx, nil); err != nil {
		return err
	}
	for _, t := range m.j.Copies {
		if err := m.clearTarget(ctx, t); err != nil {
			return err
		}
		names, err := m.covered(t, t.From)
		if err != nil {
			return err
		}
		err = m.copyEntries(ctx, t.From, t.To, names)
		if _, differs := errors.AsType[*host.MismatchError](err); differs {
			return deadEnd{fmt.Errorf("%w, so some program is still writing there, or the disk is failing", err)}
		} else if err != nil {
			return err
		}
	}
	if err := m.writeAll(m.j.Links); err != nil {
		return err
	}
	return m.stampNew(ctx)
}

func (m *mover) clearTarget(ctx context.Context, t transfer) error {
	if err := m.checkTwo(t); err != nil {
		return err
	}
	if t.Disk != "" {
		if err := m.makeDir(t.To, 0o700); err != nil {
			return err
		}
		if err := m.CopyAccess(t.From, t.To); err != nil {
			return err
		}
	}
	names, err := m.covered(t, t.To)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := m.RemoveAll(ctx, path.Join(t.To, name)); err != nil {
			return err
		}
	}
	return nil
}

func (m *mover) setAside(ctx context.Context) error {
	if m.j.Old == nil { // nothing was copied
		if err := m.stampOld(ctx, nil); err != nil {
			return err
		}
	}
	if exists(m.j.Aside) {
		return m.SyncDir(path.Dir(m.j.Aside))
	}
	return m.Rename(m.j.To.Path, m.j.Aside)
}

// remount takes away the bind of the side that is left, unless its unit stays,
// and makes that of the other. Signposts lie where either may cover them.
func (m *mover) remount(ctx context.Context, left, next side, signposts []file) error {
	var err error
	if left.Bound && (left.Path == next.Path || !exists(m.j.mountUnit(left))) {
		err = m.machine.unbind(left)
	} else if left.Cover != "" && m.j.copies() {
		err = m.machine.uncover(left)
	}
	if err != nil {
		return err
	}
	if err := m.putSignposts(ctx, signposts); err != nil {
		return err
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
	if err := m.checkParted(s); err != nil {
		return err
	}
	return m.checkInPlace(s)
}

func (m *mover) checkParted(s side) error {
	if s.Cover == "" {
		return nil
	}
	shared, err := m.machine.same(registry(s.Path), registry(s.Data))
	if shared {
		return fmt.Errorf("%s and %s still share a plugin registry (see 'journalctl -u %s')", s.Path, s.Data, report.ShellWord(binds.SetupUnit(s.Path)))
	}
	return err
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
