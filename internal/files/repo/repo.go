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
	"github.com/reroot-project/reroot/internal/rules"
)

// Input is what the user gave.
type Input struct {
	Tree *tree.Tree
	// Files are on disk, and Streams are not.
	Files, Streams []pipeline.Source
	// Charts are folders and archives. Adopt reports whether one that no release is seen to use is a release of its own.
	Charts []string
	Adopt  func(chart string, hasDependencies bool) bool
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
	given, path, name, version string
	library                    bool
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
			r.add(src, path)
		}
	}
	for _, src := range in.Streams {
		r.add(src, "")
	}
	for _, given := range in.Charts {
		if path, err := tree.RealPath(given); err == nil {
			c := localChart{given: given, path: path}
			c.name, c.version, c.library = chart.Identify(in.Tree, path)
			r.charts = append(r.charts, c)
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

// add notes a text of the input. path is "" for a stream. One that cannot be read is left to the pipeline, which says why.
func (r *Repo) add(src pipeline.Source, path string) {
	reader, err := src.Open()
	if err != nil {
		return
	}
	defer reader.Close()
	text, err := io.ReadAll(io.LimitReader(reader, tree.MaxFileSize+1))
	if err != nil || len(text) > tree.MaxFileSize {
		return
	}
	plain := bytes.ReplaceAll(text, []byte{0}, nil) // as it may be in UTF-16
	variable := r.flags.MayGuess(plain)
	marked := variable || isKustomization(path) || slices.ContainsFunc(release.Marks(), func(mark string) bool { return bytes.Contains(plain, []byte(mark)) })
	if path == "" && !marked && len(r.in.Files)+len(r.in.Streams) == 1 {
		return
	} else if path == "" {
		path = r.in.Tree.AddStream(src.Name, text)
	}
	if r.paths[src.Name] = path; r.isInput[path] {
		return
	}
	r.files, r.isInput[path] = append(r.files, path), true
	if !marked {
		return
	}
	docs, _ := r.in.Tree.Docs(path)
	if slices.ContainsFunc(kustomize.Objects(docs), func(d tree.Doc) bool {
		return isKustomization(path) || release.Holds(d.Node()) || variable && subst.Guess(d, r.flags, false).Node() != d.Node()
	}) {
		r.starts = append(r.starts, path)
	}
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
	return slices.ContainsFunc(r.charts, func(c localChart) bool { return c.given == given && (r.first.usedCharts[c.path] || c.library) })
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
