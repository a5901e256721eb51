package move

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// measure is for entries that are in use, and may go at any time.
func (m *mover) measure(ctx context.Context, dir string, names []string) (total host.Usage, err error) {
	for _, name := range names {
		size, err := m.SizeOfEntries(ctx, dir, []string{name})
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, host.ErrMountPoint) {
			return total, err
		}
		total = total.Plus(size)
	}
	return total, nil
}

func (m *mover) measureCovered(ctx context.Context, t transfer) (host.Usage, error) {
	names, err := m.covered(t, t.From)
	if err != nil {
		return host.Usage{}, err
	}
	return m.measure(ctx, t.From, names)
}

// checkSpace adds up what each file system is to take.
func (p *planner) checkSpace(ctx context.Context) error {
	var targets []string
	needs := map[string]host.Usage{}
	for _, l := range p.j.legs() {
		need, err := p.needOf(ctx, l)
		if err != nil {
			return err
		}
		target := l.To.Data
		if l.Drops != nil {
			target = path.Dir(l.Drops.Path) // the bind still hides the directory itself
		}
		device := p.v.Holding(target).Device
		if _, seen := needs[device]; !seen && need != (host.Usage{}) {
			targets = append(targets, target)
		} else if !seen {
			continue
		}
		needs[device] = needs[device].Plus(need)
	}
	for _, target := range targets {
		if err := p.CheckSpace(target, needs[p.v.Holding(target).Device]); errors.Is(err, host.ErrNoSpace) {
			p.refuse(report.RuleSpace, err.Error(), "Free some space there, choose a larger disk, or drain the node so that there is less to copy.")
		} else if err != nil {
			return err
		}
	}
	return nil
}

// needOf notes a leg's size, and returns as much of it as no early copy has brought over.
func (p *planner) needOf(ctx context.Context, l *leg) (host.Usage, error) {
	var all, there host.Usage
	for _, t := range l.Copies {
		size, errFrom := p.measureCovered(ctx, t)
		begun, errTo := p.measure(ctx, t.To, t.Begun)
		if err := errors.Join(errFrom, errTo); err != nil {
			return all, err
		}
		all, there = all.Plus(size), there.Plus(begun)
	}
	if l.copies() {
		l.Bytes, l.Files = all.Disk, all.Files
	}
	return host.Usage{Files: max(0, all.Files-there.Files), Dirs: max(0, all.Dirs-there.Dirs), Disk: max(0, all.Disk-there.Disk)}, nil
}

func (l *leg) tree() Tree {
	return Tree{Holds: cmp.Or(l.Holds, binds.Kubelet), Name: l.To.Root, From: l.From.Data, To: l.To.Data, Disk: l.To.Disk, Bytes: l.Bytes, Files: l.Files}
}

func (s *store) tree() Tree { return (&leg{Holds: s.holds, From: s.now, To: s.now}).tree() }

// trees returns those that the journal puts in another place, or binds.
func (j *journal) trees() (trees []Tree) {
	for _, l := range j.legs(func(l *leg) bool { return l.copies() || !l.isRoot() }) {
		trees = append(trees, l.tree())
	}
	return trees
}

// allTrees says where each of the three will be, without the size of those that stay.
func (p *planner) allTrees() []Tree {
	j := p.j
	trees := []Tree{j.tree()}
	for _, s := range p.stores {
		t := s.tree()
		switch l := j.other(s.holds); {
		case l != nil:
			t = l.tree()
		case s.unknown != nil:
			t = Tree{Holds: s.holds, Unknown: s.unknown.Error()}
		case j.copies() && !j.renames() && host.Within(t.From, j.From.Data): // it goes along with the root
			t.To, t.Disk = j.To.Data+t.From[len(j.From.Data):], j.To.Disk
		}
		trees = append(trees, t)
	}
	return trees
}

// measureTrees puts all three in the result. One that cannot be measured stops no move.
func (p *planner) measureTrees(ctx context.Context) error {
	p.result.Trees = p.allTrees()
	for i := range p.result.Trees {
		t := &p.result.Trees[i]
		if t.Unknown != "" || t.Files > 0 {
			continue
		}
		size, err := p.measureCovered(ctx, transfer{From: t.From})
		if t.Bytes, t.Files = size.Disk, size.Files; err != nil {
			t.Unknown = err.Error()
		}
	}
	return ctx.Err()
}

func treeHolding(trees []Tree, holds binds.Holds) Tree {
	return trees[slices.IndexFunc(trees, func(t Tree) bool { return t.Holds == holds })]
}
