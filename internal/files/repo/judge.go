package repo

import (
	"cmp"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/files/pipeline"
	"github.com/reroot-project/reroot/internal/files/release"
	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/rules"
)

// A unit is fixed whole or not at all: one object, or all that one release renders.
type unit struct {
	id     string
	holder *item
	// install is nil for an object.
	install *install
	objects []*item
	// results has one for each of objects.
	results []rules.Result
	secrets secrets
}

// Check judges what was surveyed, with the facts of the rest of the input, to which it adds its own.
func (r *Repo) Check(c pipeline.Context) pipeline.Outcome {
	r.first.judge(c)
	r.first.teach(c.Targets)
	var all outcome
	for _, u := range r.first.units {
		all.count(r.first, u)
		all.add(r.first.findings(u, func(f *report.Finding, fixable bool) bool {
			if fixable && u.install != nil && f.Severity == report.Error {
				f.Remedy += "\n'reroot fix -w' does that by the release's values or patches"
			}
			return true
		}))
	}
	return all.done()
}

// teach adds the facts of all objects to the targets'.
func (w *world) teach(targets []rules.Target) {
	var nodes []*object.Node
	for _, i := range w.items {
		nodes = append(nodes, i.doc.Node())
	}
	for _, in := range w.installs {
		nodes = append(nodes, in.crds...)
		for _, i := range in.objects {
			nodes = append(nodes, i.doc.Node())
		}
	}
	for _, t := range targets {
		facts := t.Facts
		t.Facts = nil
		facts.Add(rules.Learn(object.NewList(nodes...), t))
	}
}

// judge makes the units, and returns the targets with all the facts.
func (w *world) judge(c pipeline.Context) []rules.Target {
	targets := slices.Clone(c.Targets)
	for i, t := range c.Targets {
		targets[i].Facts = new(rules.Facts)
		targets[i].Facts.Add(t.Facts)
	}
	w.teach(targets)
	w.units = nil
	owners := map[*item]bool{}
	for _, in := range w.installs {
		if owners[in.holder] = true; in.Err == nil {
			w.units = append(w.units, &unit{id: in.id, holder: in.holder, install: in, objects: in.objects, secrets: in.secrets})
		}
	}
	for _, i := range w.items {
		w.units = append(w.units, &unit{id: i.id, holder: i, objects: []*item{i}, secrets: i.secrets(w.flags.Move)})
	}
	each(w.units, 0, func(u *unit) {
		for _, i := range u.objects {
			result := rules.Check(i.doc.Node(), w.inputFor(c, u, i), targets...)
			if owners[i] { // its annotation is for what it renders too
				result.Findings = slices.DeleteFunc(result.Findings, func(f rules.Finding) bool { return f.Rule == report.RuleAcceptance && f.Severity == report.Note })
			}
			u.results = append(u.results, result)
		}
	})
	return targets
}

// subject names an item as it is written, which is how --accept knows it.
func (i *item) subject() string {
	if i.built != nil {
		return rules.SubjectOf(i.built.Origin())
	}
	return rules.SubjectOf(i.doc.Raw().Node())
}

func (w *world) inputFor(c pipeline.Context, u *unit, i *item) rules.Input {
	in := c.Input(w.tree.Name(u.holder.doc.Spot(nil).File))
	in.Subject, in.Gaps = i.subject(), slices.Clone(i.gaps)
	for _, d := range i.doc.Doubts {
		// Where the reference still stands, the rules see that it does.
		if why, remedy := explain(d); !d.Left && u.install == nil && !w.isFollowed(i, d.At) && w.hasKubeletPath(i.doc.Node().Get(d.At...)) {
			in.Gaps = append(in.Gaps, rules.Gap(report.Warning, d.At, "this path is not sure: "+why, remedy))
			break
		}
	}
	if u.install != nil {
		owner := "release " + cmp.Or(u.install.Name, u.install.Title)
		if n := u.holder.doc.Node(); n.Str("kind") != "" && n.Str("metadata", "name") != "" {
			owner = u.holder.subject()
		}
		in.Subject, in.Owner = in.Subject+" ("+owner+")", u.holder.doc.Node()
		return in
	}
	in.Followed = func(at object.Path) bool { return w.isFollowed(i, at) }
	if isKustomization(i.doc.Spot(nil).File) && i.built == nil { // its build has read its parts, or has said that it cannot
		in.Has = func(string) bool { return true }
	}
	return in
}

// isFollowed reports whether what comes of a part of an item is judged elsewhere.
func (w *world) isFollowed(i *item, at object.Path) bool {
	spot := i.doc.Spot(at)
	isString := i.doc.Node().Get(at...).Is(object.String)
	return slices.ContainsFunc(i.scopes, at.Within) ||
		slices.ContainsFunc(w.followed[spot.File], func(read tree.Spot) bool { return spot.Within(read) || isString && read.Within(spot) })
}

// findings returns those of a unit that keep says to, each in its place.
func (w *world) findings(u *unit, keep func(f *report.Finding, fixable bool) bool) (found []report.Finding) {
	for n, result := range u.results {
		for _, finding := range result.Findings {
			f := finding.Finding
			if !keep(&f, finding.Edits != nil) {
				continue
			}
			at := w.place(u, u.objects[n], finding.Path)
			region := w.tree.Region(at)
			f.File, f.Line, f.Column, f.EndLine, f.EndColumn = w.tree.Name(at.File), region.Line, region.Column, region.EndLine, region.EndColumn
			f.Subject, f.Message, f.Effect, f.Remedy = u.secrets.hide(f.Subject), u.secrets.hide(f.Message), u.secrets.hide(f.Effect), u.secrets.hide(f.Remedy)
			found = append(found, f)
		}
	}
	return found
}

// place returns the line to blame. For what a chart has rendered that is a patch, the release's
// own value that the path comes from, or else the chart's name.
func (w *world) place(u *unit, i *item, at object.Path) tree.Spot {
	if u.install == nil {
		return i.doc.Spot(at)
	}
	if spot, ok := i.built.Written(at); ok {
		return spot
	}
	best := u.install.Doc.Spot(u.install.At)
	file, longest := best.File, 0
	for key, value := range object.Leaves(u.install.values) {
		if len(value.Text) > longest && strings.Contains(i.doc.Node().Str(at...), strings.TrimRight(value.Text, "/")) && w.hasKubeletPath(value) {
			if doc, ok := u.install.Where(key); ok && doc.Spot(nil).File == file {
				best, longest = doc.Spot(nil), len(value.Text)
			}
		}
	}
	return best
}

// An outcome gathers findings. Overlays of one base find the same ones, and each is given once.
type outcome struct {
	pipeline.Outcome
	counted map[string]bool
}

func (o *outcome) add(findings []report.Finding) { o.Findings = append(o.Findings, findings...) }

// count counts what the pipeline cannot: a release in a file that is no manifest, and an object from outside the input.
func (o *outcome) count(w *world, u *unit) {
	at := u.holder.doc.Spot(object.Path{"kind"})
	if o.counted == nil {
		o.counted = map[string]bool{}
	}
	id := at.String()
	if u.install != nil {
		id += u.install.Scope.String()
	}
	if o.counted[id] {
		return
	}
	o.counted[id] = true
	if isManifest := rules.IsManifest(u.holder.doc.Node()); isManifest && u.install == nil && !w.isInput[at.File] || !isManifest && (u.install != nil || u.holder.gaps != nil) {
		o.Manifests++
	}
	for _, result := range u.results {
		if result.Unknown != nil && (u.install != nil || !release.Holds(u.holder.doc.Node())) {
			unknown := pipeline.Unknown{Count: len(result.Unknown), Kinds: result.Unknown, File: w.tree.Name(at.File)}
			if o.Unknown.Count == 0 {
				unknown.Line = w.tree.Region(at).Line
			}
			o.Unknown.Add(unknown)
		}
	}
}

func (o *outcome) done() pipeline.Outcome {
	seen := map[report.Finding]bool{}
	o.Findings = slices.DeleteFunc(o.Findings, func(f report.Finding) bool {
		if f.Severity == report.Note && f.Rule == report.RuleNotChecked && f.Remedy == "" { // what is assumed is said once
			f = report.Finding{Message: f.Message}
		}
		repeated := seen[f]
		seen[f] = true
		return repeated
	})
	slices.SortStableFunc(o.Findings, func(a, b report.Finding) int {
		return cmp.Or(strings.Compare(a.File, b.File), a.Line-b.Line, a.Column-b.Column)
	})
	o.CSINodes = distinct(o.CSINodes)
	return o.Outcome
}
