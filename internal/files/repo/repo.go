// Package repo judges and fixes a GitOps repository as its tools will apply it:
// overlays as built, variables filled in, and charts rendered with their releases' values.
//
// [Open] surveys the input, and says which files it takes over from the pipeline. Then call [Repo.Check] or [Repo.Fix].
//
// A survey (survey.go) turns a tree into units, each an object or a release. Fixing (fix.go) never
// trusts an edit: it surveys the edited tree, and keeps only what leaves every unit that it changes sound.
package repo

import (
	"bytes"
	"context"
	"errors"
	"io"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/reroot-project/reroot/internal/files/chart"
	"github.com/reroot-project/reroot/internal/files/kustomize"
	"github.com/reroot-project/reroot/internal/files/pipeline"
	"github.com/reroot-project/reroot/internal/files/release"
	"github.com/reroot-project/reroot/internal/files/subst"
	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/rules"
)

// Input is what the user gave.
type Input struct {
	Tree *tree.Tree
	// Files are on disk, and Streams are not.
	Files, Streams []pipeline.Source
	// Charts are folders and archives. Adopt reports whether one that no release is seen to use is a release of its own.
	Charts []string
	Adopt  func(given string, about chart.About) bool
	// Vars are the variables that flags give.
	Vars    map[string]string
	Store   *chart.Store
	Targets []rules.Target
}

// A Repo is an input that has been surveyed.
type Repo struct {
	in Input
	// paths has the path in the tree of each file and stream, by its name. files has those paths, in order.
	paths   map[string]string
	files   []string
	isInput map[string]bool
	// starts are the files that hold a kustomization, a release or a variable.
	starts []string
	charts []localChart
	flags  subst.Vars
	sieve  rules.Sieve

	builder  kustomize.Builder
	renders  chart.Memo[string, []rendered]
	settings chart.Memo[string, []chart.Setting]

	// first is the survey of the files as they are, and last that after any fix.
	first, last *world
}

type localChart struct {
	given, path string
	chart.About
}

// Open surveys the input, and renders its releases.
func Open(ctx context.Context, in Input) *Repo {
	r := &Repo{in: in, paths: map[string]string{}, isInput: map[string]bool{}, sieve: rules.NewSieve(in.Targets...)}
	r.flags = subst.Vars{Known: map[string]subst.Var{}, Move: rules.NewMover(in.Targets[0])}
	for name, value := range in.Vars {
		r.flags.Known[name] = subst.Var{Value: value}
	}
	for _, src := range in.Files {
		if path, err := tree.RealPath(src.Name); err == nil {
			r.add(src.Name, path, isKustomization(path) || r.holdsStart(src))
		}
	}
	for _, src := range in.Streams {
		// One that nothing can refer to is not kept in memory.
		if starts := r.holdsStart(src); starts || r.starts != nil || len(in.Streams) > 1 {
			if text, ok := readSmall(src); ok {
				r.add(src.Name, in.Tree.AddStream(src.Name, text), starts)
			}
		}
	}
	for _, given := range in.Charts {
		if path, err := tree.RealPath(given); err == nil {
			r.charts = append(r.charts, localChart{given, path, chart.Identify(in.Tree, path)})
		}
	}
	// Kustomizations that only list the input's files change nothing that a rule reads.
	if !slices.ContainsFunc(r.starts, func(path string) bool { return !r.onlyLists(path) }) {
		r.starts = nil
	}
	r.prefetch(ctx)
	r.first = r.survey(ctx, in.Tree)
	r.last = r.first
	return r
}

func (r *Repo) add(name, path string, starts bool) {
	if r.paths[name] = path; r.isInput[path] {
		return
	}
	if r.files, r.isInput[path] = append(r.files, path), true; starts {
		r.starts = append(r.starts, path)
	}
}

// holdsStart reports whether a text has a release or a variable. It parses only the
// documents that may be one. A text that cannot be read is left to the pipeline, which says why.
func (r *Repo) holdsStart(src pipeline.Source) bool {
	file, err := src.Open()
	if err != nil {
		return false
	}
	defer file.Close()
	marks := release.Marks()
	for parts := manifest.NewReader(io.LimitReader(file, tree.MaxFileSize)); ; {
		part, err := parts.Next()
		if err != nil {
			return false
		}
		variable := r.flags.MayGuess(part.Text)
		if !variable && !slices.ContainsFunc(marks, func(mark string) bool { return bytes.Contains(part.Text, []byte(mark)) }) {
			continue
		}
		if _, kind := part.Skim(); kind == "CustomResourceDefinition" {
			continue
		}
		if parsed, err := part.Parse(); err == nil && slices.ContainsFunc(objectsIn(parsed), func(d tree.Doc) bool {
			return release.Holds(d.Node()) || variable && subst.Guess(d, r.flags, false).Node() != d.Node()
		}) {
			return true
		}
	}
}

// objectsIn returns the documents of a part, with each List taken apart.
func objectsIn(parsed *manifest.Parsed) []tree.Doc {
	var docs []tree.Doc
	for _, n := range parsed.Objects {
		docs = append(docs, tree.Fixed(n, tree.Spot{}, errors.ErrUnsupported))
	}
	return kustomize.Objects(docs)
}

func readSmall(src pipeline.Source) (text []byte, ok bool) {
	file, err := src.Open()
	if err != nil {
		return nil, false
	}
	defer file.Close()
	text, err = io.ReadAll(io.LimitReader(file, tree.MaxFileSize+1))
	return text, err == nil && len(text) <= tree.MaxFileSize
}

func isKustomization(path string) bool {
	return slices.Contains(rules.KustomizationNames(), filepath.Base(path))
}

func (r *Repo) onlyLists(path string) bool {
	docs, err := r.in.Tree.Docs(path)
	if err != nil || !isKustomization(path) {
		return false
	}
	idle := []string{"apiVersion", "kind", "metadata", "resources", "bases", "namespace", "namePrefix", "nameSuffix", "labels", "commonLabels"}
	return !slices.ContainsFunc(docs[0].Node().Keys, func(key string) bool { return !slices.Contains(idle, key) }) &&
		!slices.ContainsFunc(takenIn(r.in.Tree, docs[0]), func(file string) bool { return !r.isInput[file] })
}

// Source returns a text of the input as the pipeline is to see it: with any fix, and marked if it is judged here.
func (r *Repo) Source(src pipeline.Source) pipeline.Source {
	path := r.paths[src.Name]
	if r.last.tree.IsEdited(path) {
		text, _ := r.last.tree.Read(path) // it is in memory
		src = pipeline.Bytes(src.Name, text)
	}
	src.Judged = r.first.claimed[path] || r.last.claimed[path]
	return src
}

// Uses reports whether a chart of the input is judged here, or only serves others.
func (r *Repo) Uses(given string) bool {
	return slices.ContainsFunc(r.charts, func(c localChart) bool { return c.given == given && (r.first.usedCharts[c.path] || c.Library) })
}

// An Edit is a file that [Repo.Fix] has changed.
type Edit struct {
	Name          string
	Before, After []byte
}

// Edits returns the files that are changed, by the names that the input has for them.
func (r *Repo) Edits() (edits []Edit) {
	names := map[string]string{}
	for _, src := range slices.Backward(slices.Concat(r.in.Files, r.in.Streams)) {
		names[r.paths[src.Name]] = src.Name
	}
	for _, path := range r.last.tree.Edited() {
		e := Edit{Name: names[path]}
		if e.Name == "" {
			e.Name = r.in.Tree.Name(path)
		}
		e.Before, _ = r.in.Tree.Read(path) // both are in memory
		e.After, _ = r.last.tree.Read(path)
		edits = append(edits, e)
	}
	return edits
}

// pullers is how many charts are fetched at once.
const pullers = 8

// each calls work for every item, on so many goroutines, or on one a core if that is 0.
func each[T any](items []T, workers int, work func(T)) {
	var group errgroup.Group
	if workers == 0 {
		workers = runtime.GOMAXPROCS(0)
	}
	group.SetLimit(workers)
	for _, item := range items {
		group.Go(func() error { work(item); return nil })
	}
	_ = group.Wait() // none fails
}
