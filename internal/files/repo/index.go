package repo

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/reroot-project/reroot/internal/files/kustomize"
	"github.com/reroot-project/reroot/internal/files/release"
	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/object"
)

// An index finds the objects that others refer to.
type index struct {
	world *world
	items map[objectName][]*item
	// earlier is the whole index of the survey before, if there was one. askedEarly is set if there should be one.
	earlier    *index
	askedEarly bool
	// files has the input's files that may hold an object, once that has been asked.
	files map[objectName][]string
}

// An objectName with no name stands for any of its kind.
type objectName struct{ kind, name string }

func (x *index) add(i *item) {
	kind, name := i.doc.Node().Str("kind"), i.doc.Node().Str("metadata", "name")
	for _, key := range slices.Compact([]objectName{{kind, name}, {kind, ""}}) {
		x.items[key] = append(x.items[key], i)
	}
}

// rebuild makes it the index of a survey that is complete.
func (x *index) rebuild() {
	x.items, x.earlier = map[objectName][]*item{}, nil
	for _, i := range x.world.items {
		x.add(i)
	}
}

// env returns the input as from sees it, which may be nil. Each object that is found is added to found.
func (w *world) env(from *item, found *[]*item) release.Env {
	return release.Env{Tree: w.tree, AtHand: w.atHand, Find: func(kind, namespace, name string) (tree.Doc, error) {
		i, err := w.index.find(from, objectName{kind, name}, namespace)
		if err != nil {
			return nil, fmt.Errorf("the %s %q %w", cmp.Or(kind, "source"), name, err)
		}
		if found != nil {
			*found = append(*found, i)
		}
		return i.doc, nil
	}}
}

func (w *world) atHand(name, version string) (path string, ok bool) {
	for _, c := range w.charts {
		if c.Name == name && (version == "" || version == "*" || version == c.Version) {
			if ok {
				return "", false
			}
			path, ok = c.path, true
		}
	}
	return path, ok
}

// find prefers the nearest object, since one repository may hold several clusters that use the same names.
func (x *index) find(from *item, key objectName, namespace string) (*item, error) {
	namespaceOf := func(i *item) string { return cmp.Or(i.doc.Node().Str("metadata", "namespace"), i.from.namespace) }
	if from != nil {
		namespace = cmp.Or(namespace, from.from.namespace)
	}
	distance := func(i *item) (far int) {
		if namespaceOf(i) != namespace {
			far = 1
		}
		switch {
		case from == nil || i.from.id == from.from.id:
			return far
		case i.from.entry == from.from.entry:
			return far + 2
		case tree.Dir(i.doc) == tree.Dir(from.doc):
			return far + 4
		}
		return far + 6
	}
	elsewhere := func(i *item) bool { return namespace != "" && namespaceOf(i) != "" && namespaceOf(i) != namespace }
	known := x
	if x.earlier != nil {
		known = x.earlier
	}
	candidates := slices.DeleteFunc(slices.Clone(known.items[key]), elsewhere)
	if len(candidates) == 0 {
		candidates = slices.DeleteFunc(x.unbuilt(key, known.world), elsewhere)
	}
	if len(candidates) == 0 {
		return nil, release.ErrAbsent
	}
	best := slices.MinFunc(candidates, func(a, b *item) int { return distance(a) - distance(b) })
	says := func(i *item) *object.Node { return i.doc.Node().Without("metadata") }
	if slices.ContainsFunc(candidates, func(i *item) bool { return distance(i) == distance(best) && !object.Equal(says(i), says(best)) }) {
		return nil, errTwice
	}
	return best, nil
}

var errTwice = errors.New("is in the input more than once, and they differ")

// unbuilt looks for an object in the input's files that no build of seen has taken in.
func (x *index) unbuilt(key objectName, seen *world) (found []*item) {
	w := x.world
	files, asked := x.files[key]
	if !asked {
		files = slices.DeleteFunc(slices.Clone(w.files), func(path string) bool {
			text, _ := w.tree.Read(path)
			return !bytes.Contains(text, []byte(key.kind)) || !bytes.Contains(text, []byte(key.name))
		})
		x.files[key] = files
	}
	for _, path := range files {
		if seen.built[path] {
			continue
		}
		docs, _ := w.tree.Docs(path) // the pipeline says what is wrong with it
		for _, doc := range kustomize.Objects(docs) {
			if n := doc.Node(); n.Str("kind") == key.kind && (key.name == "" || n.Str("metadata", "name") == key.name) {
				found = append(found, &item{doc: w.guess(doc), from: &scope{id: path, entry: path}})
				w.later = append(w.later, path)
			}
		}
	}
	return found
}
