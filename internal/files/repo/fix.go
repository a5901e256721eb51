package repo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/reroot-project/reroot/internal/files/pipeline"
	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/rules"
	"github.com/reroot-project/reroot/kubelet"
)

// A fixer tries one plan after another, each for all the units that are left.
type fixer struct {
	*Repo
	shared pipeline.Context
	// target has the facts of the whole input.
	target rules.Target

	mu sync.Mutex
	// why has the first reason why a unit could not be fixed.
	why map[string]error
}

// A step proposes changes for one unit. The next step sees the tree that has them.
type step func(ctx context.Context, w *world, u *unit) ([]tree.Change, error)

// plans go from the smallest commit to the surest. An edit comes twice, since a
// variable or a base that moves for one object may take along a path of another that must stay.
func (f *fixer) plans() [][]step {
	inPlace := f.edit(tree.InPlace)
	return [][]step{
		{f.unpatch, f.setValues(true), both(inPlace, f.moveShadowed), inPlace},
		{f.setValues(false), inPlace, inPlace},
		{inPlace, inPlace},
		{f.edit(tree.ByPatch)},
	}
}

// Fix is [Repo.Check] for one target, which also changes what it can. [Repo.Edits] then has the result.
func (r *Repo) Fix(ctx context.Context, c pipeline.Context) pipeline.Outcome {
	f := &fixer{Repo: r, shared: c, target: r.first.judge(c)[0], why: map[string]error{}}
	for _, plan := range f.plans() {
		banned := map[string]bool{}
		for ctx.Err() == nil {
			trial, touched := f.try(ctx, plan, banned)
			bad := f.blame(trial, touched)
			if bad == nil {
				r.last = trial
				break
			}
			for _, id := range bad {
				banned[id] = true
			}
		}
	}
	r.first.teach(c.Targets)
	return f.report()
}

// try returns the world after a plan, and the files that each unit has changed.
func (f *fixer) try(ctx context.Context, plan []step, banned map[string]bool) (*world, map[string][]string) {
	w, touched := f.last, map[string][]string{}
	for _, step := range plan {
		proposals := map[string][]tree.Change{}
		each(w.units, 0, func(u *unit) {
			if banned[u.id] {
				return
			}
			changes, err := step(ctx, w, u)
			if err = cmp.Or(err, w.forbids(u, changes)); err != nil {
				f.blocked(u.id, err)
				return
			}
			f.mu.Lock()
			defer f.mu.Unlock()
			proposals[u.id] = changes
		})
		var all []tree.Change
		for _, u := range w.units {
			for _, c := range proposals[u.id] {
				all, touched[u.id] = append(all, c), append(touched[u.id], c.At.File)
			}
		}
		if all == nil {
			continue
		}
		next, faults := w.tree.With(all)
		for id, changes := range proposals {
			for _, c := range changes {
				f.blocked(id, faults[c.At.File])
			}
		}
		w = f.survey(ctx, next)
		w.judge(f.shared)
	}
	return w, touched
}

func (w *world) forbids(u *unit, changes []tree.Change) error {
	for _, c := range changes {
		if why := w.frozen[c.At.File]; why != nil {
			return why
		}
	}
	if u.secrets.leak(changes) {
		return errors.New("the change would have to repeat a value from a Secret")
	}
	return nil
}

func (f *fixer) blocked(id string, why error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if why != nil && f.why[id] == nil {
		f.why[id] = why
	}
}

func (w *world) byID() map[string]*unit {
	units := make(map[string]*unit, len(w.units))
	for _, u := range w.units {
		units[u.id] = u
	}
	return units
}

// blame returns the units whose changes must not be made: those that are not sound with them, and those that have harmed another.
func (f *fixer) blame(trial *world, touched map[string][]string) (bad []string) {
	if len(touched) == 0 {
		return nil
	}
	after := trial.byID()
	var harmed []*unit
	for _, u := range f.last.units {
		switch now := after[u.id]; {
		case touched[u.id] != nil && now != nil && (!now.settles(u) || !now.improves(u)):
			bad = append(bad, u.id)
		case now == nil || !now.same(u) && !now.settles(u):
			harmed = append(harmed, u)
		}
	}
	if bad != nil { // the harm may go with them
		return bad
	}
	for _, u := range harmed {
		if touched[u.id] != nil && u.install != nil {
			bad = append(bad, u.id)
			continue
		}
		reads := u.reads(after[u.id] == nil && u.install == nil)
		all := slices.Sorted(maps.Keys(touched))
		culprits := slices.DeleteFunc(slices.Clone(all), func(id string) bool {
			return !slices.ContainsFunc(touched[id], func(file string) bool { return slices.Contains(reads, file) })
		})
		if len(culprits) == 0 {
			culprits = all
		}
		for _, id := range culprits {
			f.blocked(id, fmt.Errorf("the change would break %s", cmp.Or(u.holder.subject(), "an overlay")))
		}
		bad = append(bad, culprits...)
	}
	return bad
}

// reads returns the files that a unit is made from, or if all is set, those of its whole build.
func (u *unit) reads(all bool) (files []string) {
	if all {
		return u.holder.from.files
	}
	items := append([]*item{u.holder}, u.objects...)
	if u.install != nil {
		items = append(items, u.install.consulted...)
		for _, doc := range u.install.Sources() {
			files = append(files, doc.Spot(nil).File)
		}
	}
	for _, i := range items {
		if files = append(files, i.doc.Spot(nil).File); i.built != nil {
			files = append(files, i.built.Files()...)
		}
		for _, v := range i.doc.Used {
			if v.Doc != nil {
				files = append(files, v.Doc.Spot(nil).File)
			}
		}
	}
	return files
}

func (u *unit) count(match func(rules.Finding) bool) (n int) {
	for _, result := range u.results {
		for _, f := range result.Findings {
			if f.Accepted == "" && match(f) {
				n++
			}
		}
	}
	return n
}

func isFixable(f rules.Finding) bool { return f.Edits != nil }
func isStuck(f rules.Finding) bool   { return f.Severity == report.Error && f.Edits == nil }

// isTrouble leaves out what no value of a chart's could change.
func isTrouble(f rules.Finding) bool {
	return f.Severity != report.Note && f.Rule != report.RuleNotChecked && f.Rule != report.RuleAcceptance
}

// settles reports whether nothing is left to fix, and no error is new. Safety: a driver that is half moved strands data.
func (u *unit) settles(before *unit) bool {
	return u.count(isFixable) == 0 && u.count(func(f rules.Finding) bool {
		sameRule := func(other rules.Finding) bool { return isStuck(other) && other.Rule == f.Rule }
		return isStuck(f) && u.count(sameRule) > before.count(sameRule)
	}) == 0
}

func (u *unit) improves(before *unit) bool {
	return before.count(isFixable) > 0 || u.count(isTrouble) < before.count(isTrouble) || u.install == nil
}

func (u *unit) same(other *unit) bool {
	return slices.EqualFunc(u.objects, other.objects, func(a, b *item) bool { return object.Equal(a.doc.Node(), b.doc.Node()) })
}

// report gives what has gone as fixed, and what is left with the reason.
func (f *fixer) report() pipeline.Outcome {
	var all outcome
	before := f.first.byID()
	for _, u := range f.last.units {
		all.count(f.last, u)
		w, was := f.last, before[u.id]
		switch {
		case was == nil:
		case u.same(was) && u.count(isTrouble) == was.count(isTrouble): // its lines are then those of the text that the user has
			w, u = f.first, was
		default:
			all.add(f.first.findings(was, func(finding *report.Finding, fixable bool) bool {
				finding.Fixed = true
				return fixable
			}))
			for _, result := range was.results {
				for _, name := range result.CSINodes {
					all.CSINodes = append(all.CSINodes, was.secrets.hide(name))
				}
			}
		}
		all.add(w.findings(u, func(finding *report.Finding, fixable bool) bool {
			if fixable && finding.Severity != report.Note {
				finding.Remedy += "\n" + f.excuse(u)
			}
			return true
		}))
	}
	return all.done()
}

func (f *fixer) excuse(u *unit) string {
	text := fmt.Sprintf("fix has left it as it is, since %v", cmp.Or(f.why[u.id], errors.New("no change that it tried passed the check")))
	if u.install == nil {
		return text
	}
	if text += "\nuse 'reroot install', which fixes each new pod"; f.target.Layout.Root != kubelet.DefaultRoot {
		text += ", or give the nodes the standard root with 'reroot move'"
	}
	return text
}
