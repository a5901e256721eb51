package move

import (
	"context"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/report"
)

// The steps that others ask about. All steps' names are part of the journal's format.
const (
	stepEarlyClaim  = "early-claim"
	stepEarlyCopy   = "early-copy"
	stepStopRuntime = "stop-runtime"
	stepHold        = "hold"
	stepStop        = "stop"
	stepCheck       = "check"
	stepClaim       = "claim"
	stepCopy        = "copy"
	stepSetAside    = "set-aside"
	stepUnits       = "units"
	stepMount       = "mount"
	stepDiscard     = "discard"
	stepVerify      = "verify"
	stepRelease     = "release"
)

type stepList []step

func (l *stepList) add(needed bool, name, title string, run func(context.Context) error) {
	if needed {
		*l = append(*l, step{name, title, run})
	}
}

// addEach adds one step for all these legs, if there are any.
func (l *stepList) addEach(needed bool, legs []*leg, name string, title func([]*leg) string, run func(context.Context, *leg) error) {
	l.add(needed && len(legs) > 0, name, title(legs), func(ctx context.Context) error {
		return each(legs, func(l *leg) error { return run(ctx, l) })
	})
}

func fromOf(l *leg) side { return l.From }
func toOf(l *leg) side   { return l.To }

// forward returns the steps of the move. The package comment derives their order.
func (m *mover) forward() []step {
	j := m.j
	if j.chores != nil {
		return j.chores
	}
	l := m.earlySteps()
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
	m.stopRuntime(&l, true, fromOf)
	copying := func(needed bool) {
		l.addEach(needed, j.legs(claimsLate), stepClaim, describeClaim, m.claim)
		l.add(needed && j.some((*leg).transfers), stepCopy, describeCopy(j), m.copy)
	}
	copying(!j.unbinds())
	l.addEach(true, j.legs(func(l *leg) bool { return l.Aside != "" }), stepSetAside, func(legs []*leg) string {
		return "Rename " + join(legs, func(l *leg) string { return l.To.Path + " to " + l.Aside })
	}, m.setAside)
	l.add(len(j.Units) > 0, stepUnits, describeUnits(j), func(context.Context) error { return m.writeAll(j.Units) })
	l.add(j.mounts(), stepMount, describeMounts(j), func(ctx context.Context) error { return m.remount(ctx, (*leg).leaves, toOf, j.Signposts) })
	copying(j.unbinds())
	l.add(len(j.Settings) > 0, "settings", "Give the kubelet the root "+j.To.Root, m.changeSettings)
	l.add(true, stepVerify, "Read the next start back from the files", func(ctx context.Context) error { return m.verify(ctx, toOf) })
	m.restart(&l, true, j.To, m.opts.Timeout, func(err error) error {
		if err != nil {
			return deadEnd{err}
		}
		return nil
	})
	return l
}

// earlySteps returns those that come before anything on the node is touched.
func (m *mover) earlySteps() (l stepList) {
	early := m.j.legs(isEarly)
	l.addEach(true, early, stepEarlyClaim, describeClaim, m.claim)
	l.addEach(true, early, stepEarlyCopy, func(legs []*leg) string {
		return "While pods still run, copy " + join(legs, func(l *leg) string { return l.From.Data + " to " + l.To.Data })
	}, m.copyEarly)
	return l
}

// quiesce adds the steps that end with a kubelet that cannot run.
func (m *mover) quiesce(l *stepList, drain, stop bool, now side) {
	j := m.j
	l.add(drain, "drain", "Cordon node "+j.Node+" and evict its pods", func(ctx context.Context) error { return m.drain(ctx, now) })
	l.add(stop, stepHold, "Keep "+j.services()+" from starting, even after a reboot", func(ctx context.Context) error {
		for _, hold := range j.holds() {
			if err := m.write(file{Path: hold, After: []byte(holdText(hold))}); err != nil {
				return err
			}
		}
		return m.machine.reload(ctx)
	})
	l.add(stop, stepStop, "Stop "+j.Service, func(ctx context.Context) error { return m.machine.stop(ctx, j.Service) })
}

// mounts reports whether the move has a step for mounts and signposts.
func (j *journal) mounts() bool {
	return j.some(func(l *leg) bool { return l.To.Bound || l.leaves().Bound }) || len(j.Signposts) > 0
}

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

// restart adds the steps that undo quiesce. What does not come up in time is given to failed.
func (m *mover) restart(l *stepList, stopped bool, on side, timeout time.Duration, failed func(error) error) {
	j := m.j
	l.add(stopped, stepRelease, "Let "+j.services()+" start again", func(ctx context.Context) error {
		for _, hold := range slices.Backward(j.holds()) {
			if err := m.Remove(hold); err != nil {
				return err
			}
		}
		return m.machine.reload(ctx)
	})
	l.add(stopped && j.Runtime != "", "start-runtime", "Start "+j.Runtime, func(ctx context.Context) error {
		if err := m.machine.start(ctx, j.Runtime); err != nil {
			return err
		}
		return failed(m.machine.awaitRuntime(ctx, j.Runtime, timeout))
	})
	l.add(stopped && j.Active, "start", "Start "+j.Service, func(ctx context.Context) error { return m.machine.start(ctx, j.Service) })
	l.add(stopped && len(j.Probes) > 0, "health", "Wait for a healthy kubelet on "+on.Root, func(ctx context.Context) error {
		return failed(m.machine.awaitHealthy(ctx, j.Service, on.Root, j.Probes, timeout))
	})
	l.add(j.Node != "", "uncordon", "Uncordon node "+j.Node+", unless it was cordoned before", m.uncordon)
}

// checkAgain closes the gap between the plan's checks and the kubelet's stop.
func (m *mover) checkAgain(ctx context.Context) error {
	if !m.j.unbinds() { // or else the binds still hide the targets
		if err := each(m.j.legs(), func(l *leg) error { return m.checkTargets(ctx, l) }); err != nil {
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

func (m *mover) setAside(ctx context.Context, l *leg) error {
	if m.j.Old == nil { // nothing was copied
		if err := m.stampOld(ctx, nil); err != nil {
			return err
		}
	}
	if exists(l.Aside) {
		return m.SyncDir(path.Dir(l.Aside))
	}
	return m.Rename(l.To.Path, l.Aside)
}

// remount takes away the bind of each side that is left, unless its unit stays,
// and makes that of the other. Signposts lie where either may cover them.
func (m *mover) remount(ctx context.Context, leftOf, nextOf func(*leg) side, signposts []file) error {
	err := each(m.j.legs(), func(l *leg) error {
		if left := leftOf(l); left.Bound && (left.Path == nextOf(l).Path || !exists(m.j.mountUnit(left))) {
			return m.machine.unbind(left)
		} else if left.Cover != "" && l.copies() {
			return m.machine.uncover(left)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := m.putSignposts(ctx, signposts); err != nil {
		return err
	}
	if err := m.machine.reload(ctx); err != nil {
		return err
	}
	return each(m.j.legs(), func(l *leg) error { return m.ensureBound(ctx, nextOf(l)) })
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
func (m *mover) verify(ctx context.Context, on func(*leg) side) error {
	j := m.j
	if err := each(j.everyLeg(), func(l *leg) error { return m.ensureBound(ctx, on(l)) }); err != nil {
		return err
	}
	if err := m.checkParted(on(&j.leg)); err != nil {
		return err
	}
	return m.checkInPlace(on)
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

func (m *mover) checkInPlace(on func(*leg) side) error {
	if root, err := m.machine.nextRoot(); err != nil {
		return err
	} else if want := on(&m.j.leg).Root; root != want {
		return fmt.Errorf("the kubelet's next start would use %s, not %s", root, want)
	}
	return each(m.j.everyLeg(), func(l *leg) error {
		s := on(l)
		same, err := m.machine.same(s.Root, s.Data)
		if err == nil && !same {
			return fmt.Errorf("%s does not show %s", s.Root, s.Data)
		}
		return err
	})
}
