package move

import (
	"context"

	"github.com/reroot-project/reroot/internal/report"
)

// planUpkeep is for a node that has the wanted root already. It brings the units of
// an earlier move up to date, parts the registries, and puts back a lost setting.
// It reports whether any of that is needed.
func (p *planner) planUpkeep(ctx context.Context) (bool, error) {
	j := p.j
	if p.in == nil {
		return false, nil
	}
	j.To, j.Quiet, j.Drain = j.From, false, false
	if p.lost {
		p.planSettings()
	}
	parts := false
	if old := p.bindAt(j.To.Path); old != nil && old.Shown && old.Bound() == j.To.Bound {
		if err := p.planRegistry(ctx); err != nil {
			return false, err
		}
		if err := p.planUnits(); err != nil {
			return false, err
		}
		parts = j.To.Cover != "" && !old.Apart
	}
	for _, s := range p.stores {
		if s.now.Bound && s.service != "" {
			if err := p.planBindOf(s, s.now); err != nil {
				return false, err
			}
		}
	}
	if !parts && len(j.Units) == 0 && len(j.Settings) == 0 {
		return false, nil
	}
	j.chores = []step{}
	err := p.runChecks(ctx, p.serviceCheck(),
		check{true, "every file can be written", p.checkFiles},
		check{parts || p.signposted, "no stranded data or CSI plugin is in the way", p.checkObstacles})
	if err != nil || report.Broken(p.result.Findings) {
		return true, err
	}
	// The kubelet stops watching a registry that is moved beneath a cover.
	restarts := j.Active && (p.signposted || parts && j.To.Cover == j.To.Path)
	if restarts {
		p.noteStops()
	}
	j.chores = p.upkeepSteps(parts, restarts)
	return true, nil
}

func (p *planner) upkeepSteps(parts, restarts bool) []step {
	j, m := p.j, p.mover
	var l stepList
	l.add(p.pending != nil && p.pending.To.Path == j.To.Path, "record", "Add that to the journal of the unfinished move", func(context.Context) error {
		later := *j
		later.From.Root = p.in.Root.Value
		p.pending.absorb(&later)
		return m.save(p.pending)
	})
	l.add(len(j.Units) > 0, stepUnits, "Bring the units up to date", func(context.Context) error { return m.writeAll(j.Units) })
	l.add(len(j.Settings) > 0, "settings", "Give the kubelet the root "+j.To.Root+" again", func(context.Context) error { return m.writeAll(j.Settings) })
	l.add(true, "reload", "Have systemd read its files again", m.machine.reload)
	const parting = "a plugin registry of its own"
	l.add(parts && !restarts, stepMount, "Give "+j.To.Data+" "+parting, func(ctx context.Context) error { return m.verify(ctx, toOf) })
	title := "Restart " + j.Service
	if parts {
		title += ", which first gives " + j.To.Data + " " + parting
	}
	// In one job, so that no failure here leaves the kubelet stopped.
	l.add(restarts, "start", title, func(ctx context.Context) error { return m.node.launch(ctx, "restart", j.Service) })
	probes := j.Probes
	if p.signposted {
		probes = []probe{probeRoot, probePodResources, probeDevicePlugins}
	}
	l.add(restarts, "health", "Wait for a healthy kubelet on "+j.To.Root, func(ctx context.Context) error {
		if err := poll(ctx, m.opts.Timeout, func() error { return m.checkParted(j.To) }); err != nil || len(probes) == 0 {
			return err
		}
		return m.machine.awaitHealthy(ctx, j.Service, j.To.Root, probes, m.opts.Timeout)
	})
	return l
}
