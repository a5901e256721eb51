package move

import (
	"context"
	"fmt"
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// planCopies decides what is copied where, and what is set aside.
func (p *planner) planCopies(ctx context.Context) error {
	j := p.j
	if j.To.Bound && p.to.Kind != host.Absent && p.to.Kind != host.Bind {
		j.Aside = j.To.Path + asideSuffix
		p.refuseAside(&j.leg)
	}
	var taken []transfer
	if j.To.Bound && j.renames() && p.v.Locate(p.to.Real) != p.v.Locate(j.From.Data) {
		var err error
		if taken, err = p.takeOver(ctx, ""); err != nil {
			return err
		}
	}
	if len(taken) > 0 && taken[0].From == j.To.Path {
		linked, err := p.planCarried(ctx, j.To.Root, j.To.Path, taken[0].Only)
		if err != nil {
			return err
		}
		if taken[0].Only = without(taken[0].Only, linked); len(taken[0].Only) == 0 {
			taken = taken[1:]
		}
	}
	if !j.copies() {
		j.Copies = taken
		return nil
	}
	main, names, linked, err := p.planRoot(ctx)
	if err != nil {
		return err
	}
	if j.To.Root != defaultRoot && j.renames() && p.v.Locate(p.standard.Real) == p.v.Locate(j.From.Data) {
		main.Except = append(main.Except, slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !staysInDefault(name, j.To.CertDir) })...)
	}
	if len(taken) > 0 && taken[0].To == main.To {
		main.Except = append(main.Except, taken[0].Only...)
	}
	for _, link := range j.Links {
		if name := path.Base(link.Path); main.covers(name) {
			main.Except = append(main.Except, name)
		}
	}
	err = p.makeRoom(ctx, &main, names)
	j.Copies = slices.Concat([]transfer{main}, linked, taken)
	// The default root is in use whatever the kubelet's is, so nothing is put there while pods run.
	j.Early = j.To.Data != p.standard.Real
	return err
}

// planRoot returns the transfer of the root, the entries that it covers, and the
// transfers of what its links lead to.
func (p *planner) planRoot(ctx context.Context) (main transfer, names []string, linked []transfer, err error) {
	j := p.j
	main = transfer{From: j.From.Data, To: j.To.Data}
	if main.Except, err = p.planNeighbours(ctx); err != nil {
		return main, nil, nil, err
	}
	for name, target := range p.linkedDirs() {
		main.Except = append(main.Except, name)
		t := transfer{From: target, To: path.Join(main.To, name), Disk: p.diskOf(target)}
		if t.From == t.To {
			continue // it is where it should be
		}
		if name == "pods" {
			all, err := p.covered(t, t.From)
			if err != nil {
				return main, nil, nil, err
			}
			t.Except = slices.DeleteFunc(all, isUID)
			p.noteStaying(t.From, t.Except)
		}
		linked = append(linked, t)
	}
	names, err = p.covered(main, main.From)
	return main, names, linked, err
}

func without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) })
}

func isUID(name string) bool { return len(name) >= 32 && strings.Trim(name, "0123456789abcdef-") == "" }

// linkedDirs yields each of the root's directories of volumes that is a link, and where it leads.
func (p *planner) linkedDirs() iter.Seq2[string, string] {
	return func(yield func(name, target string) bool) {
		for _, name := range volumeDirs() {
			if place, err := p.v.Describe(path.Join(p.j.From.Data, name)); err == nil && place.Kind == host.Link && !yield(name, place.Real) {
				return
			}
		}
	}
}

// makeRoom refuses a target that is not empty. The default root never is, so
// there the copy settles beside what the directory holds.
func (p *planner) makeRoom(ctx context.Context, main *transfer, names []string) error {
	inPlace := transfer{To: main.To}
	for name, target := range p.linkedDirs() {
		if target == path.Join(main.To, name) {
			inPlace.Except = append(inPlace.Except, name)
		}
	}
	present, err := p.notOurs(inPlace)
	if err != nil || len(present) == 0 {
		return err
	}
	if main.To != p.standard.Real || p.j.To.Bound {
		p.refuseFilled(main.To, present)
		return nil
	}
	for _, name := range present {
		theirs, err := p.HoldsFiles(ctx, main.To, name)
		if err != nil {
			return err
		}
		mine := kubeletsOwn(name)
		if !mine && slices.Contains(names, name) {
			if mine, err = p.HoldsFiles(ctx, main.From, name); err != nil {
				return err
			}
		}
		if !mine {
			main.Except = append(main.Except, name)
		} else if theirs {
			p.clash(path.Join(main.To, name), path.Join(main.From, name))
		}
	}
	return nil
}

// takeOver plans to bring along what a bind would hide in one directory of the new name.
func (p *planner) takeOver(ctx context.Context, dir string) ([]transfer, error) {
	t := transfer{From: path.Join(p.to.Real, dir), To: path.Join(p.j.To.Data, dir)}
	names, err := p.covered(transfer{}, t.From)
	if err != nil || len(names) == 0 {
		return nil, err
	}
	if p.j.To.Root != defaultRoot {
		p.refuse(report.RuleTarget, fmt.Sprintf("%s is not empty: it holds %s", t.From, few(names)), "Choose a name that is empty or does not exist yet.")
		return nil, nil
	}
	var deeper []transfer
	for _, name := range names {
		hidden, kept := path.Join(t.From, name), path.Join(p.j.From.Data, dir, name)
		if real, _ := p.v.Resolve(hidden); real == kept {
			continue // an alias, such as 'reroot link' makes
		}
		holds, err := p.HoldsFiles(ctx, t.From, name)
		if err != nil {
			return nil, err
		}
		// The kubelet's own directories hold live sockets, so they are never replaced.
		occupied := dir == "" && kubeletsOwn(name) || dir != "" && exists(kept)
		if holds && !occupied && exists(kept) {
			if occupied, err = p.HoldsFiles(ctx, path.Dir(kept), name); err != nil {
				return nil, err
			}
		}
		switch {
		case !holds && (occupied || exists(kept)):
		case !occupied:
			t.Only = append(t.Only, name)
		case dir == "" && name == "plugins" && exists(kept): // drivers with compiled-in paths keep their state there
			if deeper, err = p.takeOver(ctx, name); err != nil {
				return nil, err
			}
		default:
			p.clash(hidden, kept)
		}
	}
	if len(t.Only) == 0 {
		return deeper, nil
	}
	return append([]transfer{t}, deeper...), nil
}

func (p *planner) clash(stale, live string) {
	p.refuse(report.RuleClash, fmt.Sprintf("%s holds files, and %s would take its place", stale, live),
		"Find out which of the two is in use. Move the other out of the way, without deleting across mounts.")
}
