package kustomize

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/rules"
)

// MaxObjects is the most that one build may take in. Overlays that share a base can double at every level.
const MaxObjects = 20_000

// A recipe is a build's files as kustomize is to see them. Each document gets a key of
// its own, so that a built object shows which ones it was merged from.
type recipe struct {
	Build
	tree   *tree.Tree
	charts func(tree.Doc, string) ([]Rendered, bool)
	files  memoryFS
	// sources are in the order in which kustomize applies them.
	sources []source
	// sizes counts the objects of each file and folder. It is -1 for a folder that is being read.
	sizes map[string]int
	// slots are the lists that a patch may be added to, the best first.
	slots     []tree.Doc
	ownSchema bool
}

func newRecipe(t *tree.Tree, charts func(tree.Doc, string) ([]Rendered, bool)) *recipe {
	return &recipe{tree: t, charts: charts, files: memoryFS{}, sizes: map[string]int{}}
}

// FileIn returns the path of a folder's kustomization.
func FileIn(t *tree.Tree, dir string) (path string, ok bool) {
	for _, name := range rules.KustomizationNames() {
		if path, err := t.Resolve(dir, name); err == nil {
			return path, true
		}
	}
	return "", false
}

func (r *recipe) top(req Request) error {
	k, err := r.read(req.Dir)
	if errors.Is(err, errNoKustomization) && req.Slot != nil {
		k, err = tree.Fixed(object.NewMap().With("resources", stringList(req.Resources)), req.Slot.Spot(nil), err), nil
	} else if err == nil {
		r.slots = append(r.slots, tree.Sub(k, "patches"))
	}
	if err != nil {
		return err
	}
	if req.Slot != nil {
		r.slots = append(r.slots, req.Slot)
	}
	_, err = r.folder(req.Dir, k, req, "")
	return err
}

func stringList(texts []string) *object.Node {
	list := object.NewList()
	for _, text := range texts {
		list.Values = append(list.Values, object.NewString(text))
	}
	return list
}

var errNoKustomization = errors.New("has no kustomization.yaml")

func (r *recipe) read(dir string) (tree.Doc, error) {
	path, ok := FileIn(r.tree, dir)
	if !ok {
		return nil, fmt.Errorf("%s %w", r.tree.Name(dir), errNoKustomization)
	}
	docs, err := r.tree.Docs(path)
	if err != nil {
		return nil, err
	}
	if !docs[0].Node().Is(object.Map) {
		return nil, fmt.Errorf("%s is no kustomization", r.tree.Name(path))
	}
	r.Kustomizations = append(r.Kustomizations, docs[0])
	return docs[0], nil
}

// passed are the fields that name no file. Any other is given to kustomize only
// as this file rewrites it, so that a field in another case, or a new one, fetches nothing.
var passed = strings.Fields(`apiVersion kind metadata namespace namePrefix nameSuffix labels commonLabels commonAnnotations
	images imageTags replicas vars generatorOptions sortOptions`)

var rewritten = strings.Fields(`resources bases components helmCharts helmGlobals helmChartInflationGenerator buildMetadata
	patches patchesStrategicMerge patchesJson6902 configMapGenerator secretGenerator generators transformers validators
	crds configurations openapi replacements`)

// folder serves one kustomization, and all that it takes in. It goes on after a fault, so that every file is known.
func (r *recipe) folder(dir string, k tree.Doc, over Request, namespace string) (size int, err error) {
	r.sizes[dir] = -1
	fail := func(e error) { err = cmp.Or(err, e) }
	n, out := overlaid(k.Node(), over.Fields), object.NewMap()
	for i, key := range n.Keys {
		if slices.Contains(passed, key) {
			out = out.With(key, n.Values[i])
		} else if !slices.Contains(rewritten, key) {
			fail(fmt.Errorf("%s has the unknown field %q", r.tree.Name(k.Spot(nil).File), key))
		}
	}
	namespace = cmp.Or(n.Str("namespace"), namespace)
	takeIn := func(entries ...*object.Node) *object.Node {
		list := object.NewList()
		for _, entry := range entries {
			if rules.IsRemote(entry.Text) {
				r.Partial = true
				continue
			}
			path, more, e := r.resource(dir, entry.Text, namespace)
			fail(e)
			list.Values, size = append(list.Values, local(dir, path)), size+more
		}
		return list
	}
	resources := takeIn(slices.Concat(n.Items("resources"), n.Items("bases"))...)
	if n.Get("helmCharts") != nil || n.Get("helmChartInflationGenerator") != nil {
		objects, all := r.charts(k, namespace)
		resources.Values, size = append(resources.Values, r.addRendered(dir, objects)), size+len(objects)
		r.Partial = r.Partial || !all
	}
	out, e := r.inputs(dir, k, out)
	fail(e)
	out = out.With("resources", resources).With("components", takeIn(n.Items("components")...))

	open := func(name string) ([]tree.Doc, error) { return r.tree.Open(dir, name) }
	read := func(key string) []Patch {
		patches, e := ReadPatches(tree.Sub(k, key), open)
		fail(e)
		return patches
	}
	out = out.With("patches", r.addPatches(slices.Concat(read("patchesStrategicMerge"), read("patches"), over.Patches)))
	if late := read("patchesJson6902"); late != nil { // these see the objects' new names
		out = out.With("patchesJson6902", r.addPatches(late))
	}
	if size > MaxObjects {
		fail(fmt.Errorf("%s takes in more than %d objects, which is the limit", r.tree.Name(dir), MaxObjects))
		size = 0
	}
	r.sizes[dir] = size
	r.serve(dir, out)
	return size, err
}

func overlaid(n, fields *object.Node) *object.Node {
	for i := 0; fields != nil && i < len(fields.Keys); i++ {
		if key, value := fields.Keys[i], fields.Values[i]; value.Is(object.List) {
			n = n.With(key, object.NewList(slices.Concat(n.Items(key), value.Values)...))
		} else if value.Str() != "" {
			n = n.With(key, value)
		}
	}
	return n
}

// local returns the name of path for a kustomization in dir. With its dot, it cannot be taken for a URL.
func local(dir, path string) *object.Node {
	rel, _ := filepath.Rel(dir, path) // both are absolute
	return object.NewString("./" + rel)
}

// serve gives kustomize a folder's file. The sort order keeps one that has lost all else from being refused as empty.
func (r *recipe) serve(dir string, k *object.Node) {
	r.files[filepath.Join(dir, rules.KustomizationNames()[0])] = []byte(flow(k.With("sortOptions", object.NewMap().With("order", object.NewString("fifo")))))
}

// resource serves a file of objects or a folder, and returns its path and how many objects it has.
func (r *recipe) resource(dir, name, namespace string) (path string, size int, err error) {
	if path, err = r.tree.Resolve(dir, name); err != nil {
		return dir, 0, err
	}
	if size, seen := r.sizes[path]; size < 0 {
		return path, 0, fmt.Errorf("%s takes in itself", r.tree.Name(path))
	} else if seen {
		return path, size, nil
	}
	if tree.IsDir(path) {
		k, err := r.read(path)
		if err == nil {
			size, err = r.folder(path, k, Request{}, namespace)
		}
		return path, size, err
	}
	docs, err := r.tree.Docs(path)
	if err != nil {
		return path, 0, err
	}
	var marked []*object.Node
	for _, doc := range Objects(docs) {
		if doc.Node().Str("kind") == "" || doc.Node().Str("metadata", "name") == "" {
			err = fmt.Errorf("%s has a document with no kind or no name", r.tree.Name(path))
			continue
		}
		if doc.Node().Str("kind") == "Secret" {
			r.Secrets = append(r.Secrets, doc.Node())
		}
		marked = append(marked, r.mark(doc.Node(), source{doc: doc, origin: doc.Node()}))
	}
	r.Resources, r.sizes[path], r.files[path] = append(r.Resources, path), len(marked), stream(marked)
	return path, len(marked), err
}

// Objects returns the objects in documents, with each List taken apart.
func Objects(docs []tree.Doc) (objects []tree.Doc) {
	for _, doc := range docs {
		switch n := doc.Node(); {
		case n == nil:
		case n.Is(object.List):
			objects = append(objects, Objects(tree.Items(doc))...)
		case strings.HasSuffix(n.Str("kind"), "List") && n.Get("items").Is(object.List):
			objects = append(objects, Objects(tree.Items(doc, "items"))...)
		default:
			objects = append(objects, doc)
		}
	}
	return objects
}

func stream(nodes []*object.Node) []byte {
	text := []byte{}
	for _, n := range nodes {
		text = append(text, "---\n"+flow(n)+"\n"...)
	}
	return text
}

func (r *recipe) addRendered(dir string, objects []Rendered) *object.Node {
	var marked []*object.Node
	for _, o := range objects {
		marked = append(marked, r.mark(o.Node, source{origin: o.Node, release: o.Release}))
	}
	path := filepath.Join(dir, markPrefix+"rendered")
	r.files[path] = stream(marked)
	return local(dir, path)
}

const markPrefix = "reroot-source-"

func (r *recipe) newMark(s source) string {
	r.sources = append(r.sources, s)
	return markPrefix + strconv.Itoa(len(r.sources)-1)
}

func (r *recipe) mark(n *object.Node, s source) *object.Node {
	return n.With(r.newMark(s), object.NewString("x"))
}

// addPatches returns the list of these patches, each written out and marked.
func (r *recipe) addPatches(patches []Patch) *object.Node {
	r.Patches = append(r.Patches, patches...)
	list := object.NewList()
	add := func(p Patch, target, body *object.Node) {
		entry := object.NewMap().With("patch", object.NewString(flow(body)))
		if target != nil {
			entry = entry.With("target", target)
		}
		if p.options != nil {
			entry = entry.With("options", p.options)
		}
		list.Values = append(list.Values, entry)
	}
	for _, p := range patches {
		for _, doc := range p.Docs {
			switch n, s := doc.Node(), (source{doc: doc, patch: &p}); {
			case n.Is(object.List):
				mark := object.NewMap().With("op", object.NewString("add")).With("path", object.NewString("/"+r.newMark(s)))
				add(p, p.target, object.NewList(append(slices.Clip(n.Values), mark.With("value", object.NewString("x")))...))
			case !n.Is(object.Map):
			case p.target == nil && r.Partial: // its object may be in what was left out, and only a target may match nothing
				add(p, object.NewMap().With("kind", object.NewString(n.Str("kind"))).With("name", object.NewString(n.Str("metadata", "name"))), r.mark(n, s))
			default:
				if n.Str("kind") == "Secret" {
					r.Secrets = append(r.Secrets, n)
				}
				add(p, p.target, r.mark(n, s))
			}
		}
	}
	return list
}
