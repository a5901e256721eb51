package repo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/reroot-project/reroot/internal/files/kustomize"
	"github.com/reroot-project/reroot/internal/files/release"
	"github.com/reroot-project/reroot/internal/files/subst"
	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/rules"
)

// A world is all that one tree comes to.
type world struct {
	*Repo
	tree *tree.Tree
	// items are the documents and the built objects, and installs their releases.
	items    []*item
	installs []*install
	index    index

	// claimed are the files that are judged here. built are those of them that a build has taken in, and loose those that are read as they are.
	claimed, built, loose map[string]bool
	// later are files to read as they are, unless a build takes them in.
	later []string
	// followed are the values and the variables that releases and builds have read, by file.
	followed map[string][]tree.Spot
	// frozen says why a file must not change.
	frozen     map[string]error
	usedCharts map[string]bool
	applied    map[string]error

	// units are set once it is judged.
	units []*unit
}

// An item is one object, or a document that holds releases.
type item struct {
	// id is the same in the world of an edited tree.
	id  string
	doc *subst.Doc
	// built is nil for a document that is read as it is.
	built *kustomize.Object
	// from is the build that it is in, or that a release in that build has rendered it for.
	from *scope
	gaps []rules.Finding
	// scopes are the parts of it whose results are judged: a release, a folder that it applies, or patches.
	scopes []object.Path
}

// A scope is one build, or the files that are read as they are.
type scope struct {
	id string
	// entry is the file from which the survey came to it.
	entry     string
	namespace string
	files     []string
	// fill substitutes its variables.
	fill func(tree.Doc) *subst.Doc
	// doubts and secrets come with the variables and the patches of what applies it.
	doubts  []subst.Doubt
	secrets secrets
}

func (i *item) gap(severity report.Severity, at object.Path, message, remedy string) {
	i.gaps = append(i.gaps, rules.Gap(severity, at, message, remedy))
}

// survey finds and renders everything in a tree. A variable may be defined by a build that
// comes after the one that uses it, so it looks again if any was looked for.
func (r *Repo) survey(ctx context.Context, t *tree.Tree) *world {
	w := r.explore(ctx, t, nil)
	if w.index.askedEarly {
		w = r.explore(ctx, t, &w.index)
	}
	w.findReleases(ctx)
	return w
}

func (r *Repo) newWorld(t *tree.Tree) *world {
	w := &world{
		Repo: r, tree: t, claimed: map[string]bool{}, built: map[string]bool{}, loose: map[string]bool{},
		followed: map[string][]tree.Spot{}, frozen: map[string]error{}, usedCharts: map[string]bool{}, applied: map[string]error{},
	}
	w.index = index{world: w, items: map[objectName][]*item{}, files: map[objectName][]string{}}
	return w
}

func (r *Repo) explore(ctx context.Context, t *tree.Tree, earlier *index) *world {
	w := r.newWorld(t)
	w.index.earlier = earlier
	for _, path := range w.topsFirst() {
		switch docs, _ := t.Docs(path); {
		case w.built[path] || w.loose[path] || docs == nil:
		case !isKustomization(path):
			w.readLoose(ctx, path)
		case docs[0].Node().Str("kind") != "Component":
			s := &scope{id: path, entry: path, fill: w.guess}
			if err := w.build(ctx, s, kustomize.Request{Dir: filepath.Dir(path)}); err != nil {
				top := w.add(docs[0], s, path)
				top.gap(report.Warning, nil, "the kustomization cannot be built: "+err.Error(), buildRemedy(err))
				w.claimed[path], w.loose[path] = true, true
			}
		}
	}
	for len(w.later) > 0 {
		path := w.later[0]
		if w.later = w.later[1:]; !w.built[path] && !w.loose[path] {
			w.readLoose(ctx, path)
		}
	}
	// Flux's own folder applies itself, so a file may have been read before a build took it in.
	w.items = slices.DeleteFunc(w.items, func(i *item) bool { return i.from.files == nil && w.built[i.from.entry] })
	w.index.rebuild()
	return w
}

func buildRemedy(err error) string {
	if errors.Is(err, tree.ErrOutside) {
		return "name that too, or pipe 'kustomize build' into 'reroot check'"
	}
	return "put that right, or pipe 'kustomize build' into 'reroot check'"
}

// topsFirst returns the starts, each before those that it takes in or applies.
func (w *world) topsFirst() (order []string) {
	seen := map[string]bool{}
	var visit func(path string)
	visit = func(path string) {
		if seen[path] {
			return
		}
		seen[path] = true
		docs, _ := w.tree.Docs(path) // a build will say what is wrong with it
		var below []string
		for _, doc := range kustomize.Objects(docs) {
			if isKustomization(path) {
				below = takenIn(w.tree, doc)
			}
			for _, f := range release.FoldersIn(doc, w.env(nil, nil)) {
				names := append([]string{f.Request.Dir}, f.Request.Resources...)
				below = append(below, filesOf(w.tree, f.Request.Dir, names)...)
			}
		}
		for _, file := range below {
			visit(file)
		}
		order = append(order, path)
	}
	isStart := map[string]bool{}
	for _, path := range slices.Backward(w.starts) {
		isStart[path] = true
		visit(path)
	}
	slices.Reverse(order)
	return slices.DeleteFunc(order, func(path string) bool { return !isStart[path] })
}

// takenIn returns the files of a kustomization's resources and components. For a folder that is its kustomization.
func takenIn(t *tree.Tree, k tree.Doc) []string {
	var names []string
	for _, entry := range slices.Concat(k.Node().Items("resources"), k.Node().Items("bases"), k.Node().Items("components")) {
		names = append(names, entry.Text)
	}
	return filesOf(t, tree.Dir(k), names)
}

func filesOf(t *tree.Tree, dir string, names []string) (files []string) {
	for _, name := range names {
		path, err := t.Resolve(dir, name)
		ok := err == nil
		if ok && tree.IsDir(path) {
			path, ok = kustomize.FileIn(t, path)
		}
		if ok {
			files = append(files, path)
		}
	}
	return files
}

// guess fills in a document that no Kustomization is known to apply.
func (w *world) guess(doc tree.Doc) *subst.Doc {
	return subst.Guess(doc, w.flags, release.IsFlux(doc.Node()))
}

func (w *world) add(doc tree.Doc, s *scope, name string) *item {
	i := &item{id: s.id + "\n" + name, doc: s.fill(doc), from: s}
	i.built, _ = doc.(*kustomize.Object)
	w.items = append(w.items, i)
	w.index.add(i)
	return i
}

func (w *world) readLoose(ctx context.Context, path string) {
	docs, err := w.tree.Docs(path)
	if err != nil {
		return
	}
	w.claimed[path], w.loose[path] = true, true
	s := &scope{id: path, entry: path, fill: w.guess}
	var items []*item
	for _, doc := range docs {
		objects := []tree.Doc{doc}
		if rules.IsManifest(doc.Node()) && !rules.Ignored(doc.Node()) {
			objects = kustomize.Objects(objects)
		}
		for _, obj := range objects {
			if obj.Node() != nil {
				items = append(items, w.add(obj, s, fmt.Sprint(len(items))))
			}
		}
	}
	w.applyFolders(ctx, items)
}

func (w *world) follow(at tree.Spot) { w.followed[at.File] = append(w.followed[at.File], at) }

// followDoc notes that it is known what comes of a document. A file that is nothing else is then judged here.
func (w *world) followDoc(doc tree.Doc) {
	at := doc.Spot(nil)
	w.follow(at)
	if len(at.Steps) == 0 || len(at.Steps) == 1 && len(at.Steps[0].Path) == 0 {
		w.claimed[at.File] = true
	}
}

// build builds a folder, and then each that its objects apply.
func (w *world) build(ctx context.Context, s *scope, req kustomize.Request) error {
	charts := &inflator{world: w, scope: s, holders: map[string]*item{}}
	req.Charts = func(k tree.Doc, namespace string) ([]kustomize.Rendered, bool) {
		return charts.render(ctx, k, namespace)
	}
	b := w.builder.Build(w.tree, req)
	var patchFiles []string
	for _, p := range b.Patches {
		for _, doc := range p.Docs {
			if at := doc.Spot(nil); at.File != p.Entry.Spot(nil).File {
				patchFiles = append(patchFiles, at.File)
			}
		}
	}
	s.files = slices.Concat([]string{s.entry}, b.Resources, patchFiles)
	for _, k := range b.Kustomizations {
		s.files = append(s.files, k.Spot(nil).File)
	}
	if b.Err != nil {
		err := secretsOf(w.flags.Move, b.Secrets...).hideError(b.Err)
		w.later = slices.Concat(w.later, b.Resources, patchFiles)
		w.freeze(b, s.files[1:], err)
		return err
	}

	for _, path := range s.files[1:] {
		w.claimed[path], w.built[path] = true, true
	}
	for _, k := range b.Kustomizations {
		holder := charts.holder(k)
		w.items = append(w.items, holder)
		for _, key := range []string{"patches", "patchesStrategicMerge", "patchesJson6902", "configMapGenerator"} {
			holder.scopes = append(holder.scopes, object.Path{key})
		}
		for _, gap := range b.Gaps {
			if at := gap.Doc.Spot(nil); at.File == k.Spot(nil).File {
				holder.gap(report.Warning, at.Steps[0].Path, gap.Why, "reroot runs no program of a repository's: pipe 'kustomize build' into 'reroot check'")
			}
		}
	}
	w.installs = append(w.installs, charts.installs...)
	var items []*item
	for _, obj := range b.Objects {
		if !charts.take(obj) {
			items = append(items, w.add(obj, s, obj.ID()))
		}
	}
	w.applyFolders(ctx, items)
	return nil
}

// freeze keeps the files of an overlay that cannot be built from being fixed by halves.
func (w *world) freeze(b *kustomize.Build, files []string, why error) {
	for _, p := range b.Patches {
		if slices.ContainsFunc(p.Docs, func(d tree.Doc) bool { return w.hasKubeletPath(d.Node()) }) {
			for _, path := range files {
				w.frozen[path] = fmt.Errorf("%s is part of an overlay that patches kubelet paths, and cannot be built: %w", w.tree.Name(path), why)
			}
			return
		}
	}
}

func (w *world) hasKubeletPath(n *object.Node) bool {
	for _, value := range object.Leaves(n) {
		if _, roots := w.flags.Move(value.Text); roots != nil {
			return true
		}
	}
	return false
}

// maxFolders ends Kustomizations that make ever new ones.
const maxFolders = 10_000

func (w *world) applyFolders(ctx context.Context, items []*item) {
	for _, holder := range items {
		if rules.Ignored(holder.doc.Node()) {
			continue
		}
		for _, f := range release.FoldersIn(holder.doc, w.env(holder, nil)) {
			key := fmt.Sprint(holder.from.entry, rules.SubjectOf(holder.doc.Node()), f.Scope, object.Flow(holder.doc.Node().Get(f.Scope...)))
			err, seen := w.applied[key]
			switch {
			case seen:
			case f.Err != nil:
				err = f.Err
			case len(w.applied) > maxFolders:
				err = fmt.Errorf("there are more than %d folders to build, which is the limit", maxFolders)
			default:
				w.applied[key] = nil
				s := &scope{id: holder.id + "\nfolder " + f.Scope.String(), entry: holder.from.entry, namespace: f.Namespace}
				w.inherit(s, holder, f)
				err = w.build(ctx, s, f.Request)
				w.applied[key] = err
			}
			if err != nil {
				holder.gap(report.Warning, f.At, fmt.Sprintf("the folder %q cannot be built: %v", holder.doc.Node().Str(f.At...), err), buildRemedy(err))
				continue
			}
			holder.scopes = append(holder.scopes, f.Scope)
			for _, assumed := range f.Assumed {
				holder.gap(report.Note, f.At, assumed, "")
			}
		}
	}
}

// inherit gives the scope of a folder its variables, and what is in doubt or secret about its settings.
func (w *world) inherit(s *scope, holder *item, f *release.Folder) {
	s.fill, s.doubts = w.guess, slices.Clip(holder.from.doubts)
	read := []*item{holder}
	if release.IsFlux(holder.doc.Node()) {
		s.fill = w.filler(holder, f, &read)
	}
	for _, i := range read {
		if s.doubts = append(s.doubts, i.doc.Doubts...); i.doc.Node().Str("kind") != "Secret" { // of which only what is used counts
			s.secrets = append(s.secrets, i.secrets(w.flags.Move)...)
		}
	}
}

// filler returns what substitutes the variables of a Flux Kustomization, and adds their sources to read.
func (w *world) filler(holder *item, f *release.Folder, read *[]*item) func(tree.Doc) *subst.Doc {
	w.index.askedEarly = w.index.askedEarly || holder.doc.Node().Get("spec", "postBuild", "substituteFrom") != nil
	vars, ok := f.Vars(w.env(holder, read))
	for _, v := range vars.Known {
		if v.Doc != nil && !v.Secret && w.hasKubeletPath(v.Doc.Node()) {
			w.follow(v.Doc.Spot(nil))
		}
	}
	vars.Move = w.flags.Move
	maps.Copy(vars.Known, w.flags.Known)
	return func(doc tree.Doc) *subst.Doc {
		if !ok || !release.Substitutes(doc.Node()) {
			return w.flags.Only(doc)
		}
		return vars.Apply(doc)
	}
}
