package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// planUnbind takes away all units that have outlived their use, or else one bind
// that the kubelet still needs. It reports whether there is either.
func (p *planner) planUnbind(ctx context.Context) (bool, error) {
	dead := slices.DeleteFunc(slices.Clone(p.binds), func(b binds.Found) bool { return b.Leftover == "" && (!b.DiskMissing || b.InUse) })
	live := slices.DeleteFunc(slices.Clone(p.binds), func(b binds.Found) bool {
		return !b.Bound() || slices.ContainsFunc(dead, func(d binds.Found) bool { return d.Path == b.Path })
	})
	if len(live) > 1 || len(live) > 0 && len(dead) > 0 {
		p.tell(report.Note, report.RuleOldBind, "this node has another bind of reroot's", "Run this command again for it.")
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
	if err := p.survey(now); err != nil {
		return false, err
	}
	// One that the kubelet has left behind goes first, and costs no pod a restart.
	i := max(0, slices.IndexFunc(live, func(b binds.Found) bool { return b.Path != p.from.Real }))
	return true, p.planDrop(ctx, live[i], now)
}

func sideOf(b binds.Found) side {
	return side{Place: Place{b.Path, b.Data}, Path: b.Path, Bound: b.Bound(), Disk: b.Disk, Cover: b.Cover}
}

// planDrop puts what the kubelet uses of a bind into the directory beneath it, so that no name changes.
func (p *planner) planDrop(ctx context.Context, b binds.Found, now kubelet.Layout) error {
	j := p.j
	dropped := sideOf(b)
	j.Drops, j.Units, j.To, j.Created = &dropped, removing(b.Files), j.From, false
	if j.Quiet = b.Path == p.from.Real; j.Quiet {
		j.From.Path, j.From.Bound = b.Path, true
		j.To = side{Place: Place{j.From.Root, b.Path}, Path: b.Path, Disk: p.diskOf(path.Dir(b.Path)), CertDir: j.From.CertDir}
	}
	if !b.Shown {
		p.refuse(report.RuleMounts, b.Path+" should be mounted, and is not", "Run 'systemctl start "+path.Base(j.mountUnit(dropped))+"'.")
		return nil
	}
	if err := p.runChecks(ctx, p.serviceCheck(), check{j.Quiet, "no other mount is in the way", p.checkMounts}); err != nil {
		return err
	}
	if !j.Quiet {
		return errors.Join(p.planRemains(b, now), p.lastChecks(ctx, true))
	}
	// Its links are copied as they are.
	staying, err := p.planNeighbours(ctx)
	j.Copies = []transfer{{From: b.Data, To: b.Path, Except: staying}}
	return errors.Join(err, p.planSignpost(), p.lastChecks(ctx, true))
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
func (m *mover) tidyDropped(ctx context.Context) error {
	j := m.j
	if err := m.RemoveAll(ctx, path.Join(j.Drops.Data, binds.Private)); err != nil {
		return err
	}
	if inUse, err := m.machine.same(j.Drops.Data, j.To.Data); err != nil {
		return err
	} else if !inUse {
		m.tellOldFiles(j.Drops.Data)
		return nil
	}
	for _, t := range j.Copies {
		old, err := m.treeOf(t, t.From)
		if err = cmp.Or(err, m.checkTwo(t)); err != nil {
			return err
		}
		kept, err := m.retire(ctx, old, j.Old)
		if m.tellKept(kept); err != nil {
			return err
		}
	}
	return nil
}

func (m *mover) tellOldFiles(dir string) {
	// What cannot be listed cannot be spoken of.
	if names, _ := m.covered(transfer{}, dir); len(names) > 0 {
		m.tell(report.Warning, report.RuleOldFiles, dir+" still holds a kubelet's files, any keys and pods' data among them, and no kubelet will use them",
			"Delete them by hand, once 'reroot doctor' finds no mount left there.")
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
			p.tell(report.Warning, report.RuleMounts, fmt.Sprintf("nothing is mounted at %s, which holds %s; without these units the kubelet starts with no files", b.Disk, b.Data),
				"If that disk can be mounted, do so and run this again.")
		} else if p.in == nil || !p.v.Same(p.in.Root.Value, b.Data) || b.Shown && b.Bound() {
			p.tellOldFiles(b.Data)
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
func (p *planner) planForgetting(l *stepList, b binds.Found) error {
	old := p.pending
	if old == nil || old.To.Path != b.Path {
		return nil
	}
	if old.copies() && !b.Reset && p.in != nil {
		return report.WithHint(fmt.Errorf("the earlier move to %s is not finished, and its old copy may be the only one", old.To.Place),
			"run 'reroot move --rollback'")
	}
	if isDir(old.Aside) {
		p.tellOldFiles(old.Aside)
	}
	if old.copies() && old.From.Data != old.To.Path && (p.in == nil || !p.v.Same(p.in.Root.Value, old.From.Data)) {
		p.tellOldFiles(old.From.Data)
	}
	l.add(true, "forget", "Delete the journal of the unfinished move", func(context.Context) error { return p.Remove(p.journalPath) })
	return nil
}
