package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// planUnbind takes away all units that have outlived their use, or else the binds
// that the node still needs. It reports whether there is either.
func (p *planner) planUnbind(ctx context.Context) (bool, error) {
	dead := slices.DeleteFunc(slices.Clone(p.binds), func(b binds.Found) bool { return b.Leftover == "" && (!b.DiskMissing || b.InUse) })
	live := slices.DeleteFunc(slices.Clone(p.binds), func(b binds.Found) bool {
		return !b.Bound() || slices.ContainsFunc(dead, func(d binds.Found) bool { return d.Path == b.Path })
	})
	if len(live) > 0 && len(dead) > 0 {
		p.noteAnotherBind()
	}
	switch {
	case len(dead) > 0:
		return true, p.planRemoval(ctx, dead)
	case len(live) == 0:
		return false, nil
	case p.pending != nil:
		return false, p.notFinished()
	}
	now, err := p.findKubelet(ctx)
	if err != nil {
		return false, err
	} else if p.in == nil {
		return false, report.WithHint(fmt.Errorf("a kubelet uses the bind on %s, and %w", live[0].Path, p.unknown), "stop that kubelet first")
	}
	if err := p.survey(ctx, now); err != nil {
		return false, err
	}
	// One that the kubelet has left behind goes first, and costs no pod a restart.
	if i := slices.IndexFunc(live, func(b binds.Found) bool { return b.Holds.OfRoot() && b.Path != p.from.Real }); i >= 0 {
		if len(live) > 1 {
			p.noteAnotherBind()
		}
		live = live[i : i+1]
	}
	return true, p.planDrops(ctx, live, now)
}

func (p *planner) noteAnotherBind() {
	p.tell(report.Note, report.RuleOldBind, "this node has another bind of reroot's", "Run this command again for it.")
}

func sideOf(b binds.Found) side {
	return side{Place: Place{b.Path, b.Data}, Path: b.Path, Bound: b.Bound(), Disk: b.Disk, Cover: b.Cover}
}

// planDrops puts what the node uses of each bind into the directory beneath it, so that no name changes.
func (p *planner) planDrops(ctx context.Context, all []binds.Found, now kubelet.Layout) error {
	j := p.j
	j.To, j.Created, j.Quiet = j.From, false, false
	for _, b := range all {
		if !b.Shown {
			p.refuse(report.RuleMounts, b.Path+" should be mounted, and is not", "Run 'systemctl start "+report.ShellWord(host.MountUnitName(b.Path))+"'.")
		}
		p.planDrop(b)
	}
	if report.Broken(p.result.Findings) {
		return nil
	}
	if err := p.runChecks(ctx, p.serviceCheck(), check{j.Quiet, "no other mount is in the way", p.checkMounts}); err != nil {
		return err
	}
	if !j.Quiet {
		return errors.Join(p.planRemains(all[0], now), p.lastChecks(ctx, true))
	} else if j.stays() {
		return p.lastChecks(ctx, true)
	}
	// Its links are copied as they are.
	staying, err := p.planNeighbours(ctx)
	j.Copies = []transfer{{From: j.Drops.Data, To: j.Drops.Path, Except: staying}}
	return errors.Join(err, p.planSignpost(), p.lastChecks(ctx, true))
}

func (p *planner) planDrop(b binds.Found) {
	j, dropped := p.j, sideOf(b)
	j.Units = append(j.Units, removing(b.Files)...)
	beneath := side{Place: Place{b.Path, b.Path}, Path: b.Path, Disk: p.diskOf(path.Dir(b.Path))}
	if b.Holds.OfRoot() {
		if j.Drops = &dropped; b.Path == p.from.Real {
			beneath.Root, beneath.CertDir = j.From.Root, j.From.CertDir
			j.From.Path, j.From.Bound, j.To, j.Quiet = b.Path, true, beneath, true
		}
		return
	}
	s := p.store(b.Holds)
	if s.now.Path == b.Path { // its owner may know it through a link
		dropped.Root, beneath.Root = s.now.Root, s.now.Root
	}
	service := cmp.Or(s.service, b.Service)
	if service == "" {
		p.refuse(report.RuleRuntime, "nothing shows which service uses "+b.Path, "Start the runtime from its service, and run this again.")
	}
	p.addLeg(&leg{Holds: b.Holds, From: dropped, To: beneath, Drops: &dropped, Copies: []transfer{{From: b.Data, To: b.Path}}}, service)
}

// planRemains is for a bind that is not the kubelet's root, and holds only what does not follow that.
func (p *planner) planRemains(b binds.Found, now kubelet.Layout) error {
	j := p.j
	t, secondName := transfer{From: b.Data, To: b.Path}, p.v.Same(b.Data, j.From.Data)
	if certs := path.Join(b.Path, "pki"); secondName && p.v.Same(certs, now.CertDir) && certs != now.CertDir {
		changes, err := p.in.WithCertificatesFrom(certs)
		if err != nil {
			return err
		}
		j.Settings, j.From.CertDir = editing(changes), certs
	}
	names, err := p.covered(t, t.From)
	t.Only = slices.DeleteFunc(names, func(name string) bool {
		return kubeletsOwn(name) || secondName && (b.Path != defaultRoot || !staysInDefault(name, now.CertDir))
	})
	if len(t.Only) > 0 {
		j.Copies = []transfer{t}
	}
	return err
}

// tidyDropped is the finish of --unbind. It deletes no old copy, but only what would be stale in a root that is in use.
func (m *mover) tidyDropped(ctx context.Context, l *leg) error {
	if err := m.RemoveAll(ctx, path.Join(l.Drops.Data, binds.Private)); err != nil {
		return err
	}
	if inUse, err := m.machine.same(l.Drops.Data, l.To.Data); err != nil {
		return err
	} else if !inUse {
		m.tellOldFiles(l.Holds, l.Drops.Data)
		return nil
	}
	for _, t := range l.Copies {
		old, err := m.treeOf(l, t, t.From)
		if err = cmp.Or(err, m.checkTwo(t)); err != nil {
			return err
		}
		kept, err := m.retire(ctx, old, m.j.Old)
		if m.tellKept(kept); err != nil {
			return err
		}
	}
	return nil
}

func (m *mover) tellOldFiles(holds binds.Holds, dir string) {
	what := "a kubelet's files, any keys and pods' data among them, and no kubelet will use them"
	if !holds.OfRoot() {
		what = "files of " + holds.Words() + ", and nothing will use them"
	}
	// What cannot be listed cannot be spoken of.
	if names, _ := m.covered(transfer{}, dir); len(names) > 0 {
		m.tell(report.Warning, report.RuleOldFiles, dir+" still holds "+what, "Delete them by hand, once 'reroot doctor' finds no mount left there.")
	}
}

// planRemoval takes away units that no kubelet needs. It moves and deletes no data.
func (p *planner) planRemoval(ctx context.Context, dead []binds.Found) error {
	j, m := p.j, p.mover
	j.From, j.Service = sideOf(dead[0]), dead[0].Service
	j.To.Place = Place{j.From.Path, j.From.Path}
	var l stepList
	for _, b := range dead {
		if err := p.planForgetting(&l, b); err != nil {
			return err
		}
		if b.Leftover == "" {
			p.tell(report.Warning, report.RuleMounts, fmt.Sprintf("nothing is mounted at %s, which holds %s; without these units the node starts without %s", b.Disk, b.Data, b.Holds.Words()),
				"If that disk can be mounted, do so and run this again.")
		} else if p.in == nil || !p.v.Same(p.in.Root.Value, b.Data) || b.Shown && b.Bound() {
			p.tellOldFiles(b.Holds, b.Data)
		}
		l.add(b.Bound(), stepMount+" "+b.Path, "Take away the bind on "+b.Path+", if it is mounted", func(context.Context) error { return m.machine.unbind(sideOf(b)) })
		if p.in != nil && p.in.OwnRoot != "" && binds.ReadSignpost(binds.SignpostIn(p.in.OwnRoot)) == b.Path {
			j.Units = append(j.Units, file{Path: binds.SignpostIn(p.in.OwnRoot), Before: binds.Signpost(b.Path)})
		}
		j.Units = append(j.Units, removing(b.Files)...)
	}
	l.add(true, stepUnits, "Remove the units", func(ctx context.Context) error {
		if err := m.writeAll(j.Units); err != nil {
			return err
		}
		return m.machine.reload(ctx)
	})
	j.chores = l
	return p.runChecks(ctx, check{true, "every file can be written", p.checkFiles})
}

// planForgetting drops the journal of an unfinished move whose bind has died.
func (p *planner) planForgetting(steps *stepList, b binds.Found) error {
	old := p.pending
	if old == nil || !slices.ContainsFunc(old.everyLeg(), func(l *leg) bool { return l.To.Path == b.Path }) {
		return nil
	}
	if old.some((*leg).copies) && !b.Reset && p.in != nil {
		return report.WithHint(fmt.Errorf("the earlier move to %s is not finished, and its old copy may be the only one", old.goal()),
			"run 'reroot move --rollback'")
	}
	for _, l := range old.legs() {
		if isDir(l.Aside) {
			p.tellOldFiles(l.Holds, l.Aside)
		}
		if l.copies() && l.From.Data != l.To.Path && (p.in == nil || !p.v.Same(p.in.Root.Value, l.From.Data)) {
			p.tellOldFiles(l.Holds, l.From.Data)
		}
	}
	const name = "forget"
	steps.add(!slices.ContainsFunc(*steps, func(s step) bool { return s.name == name }), name, "Delete the journal of the unfinished move",
		func(context.Context) error { return p.Remove(p.journalPath) })
	return nil
}
