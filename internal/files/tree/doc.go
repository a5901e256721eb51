package tree

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/object"
)

// A Doc is a value as some tool sees it, which knows where it is written: in a
// file, in a string of another document, or in several that kustomize has merged.
type Doc interface {
	// Node is nil for a value that is absent.
	Node() *object.Node
	// Spot returns where the value at a path is written, or else the nearest place.
	Spot(at object.Path) Spot
	// Inside returns the documents in the string at a path. An empty or absent string has one that is absent.
	Inside(at object.Path) ([]Doc, error)
	// Edit returns the changes to files that make these edits, or says why there are none.
	Edit(way Way, edits ...Edit) ([]Change, error)
}

// An Edit gives a path a value, as [object.Set] does. A nil Value removes what
// is there, and each list or map that this leaves empty.
type Edit struct {
	Path  object.Path
	Value *object.Node
}

// A Way is how a document that kustomize has built is edited.
type Way int

const (
	// InPlace changes the files that it is built from where they can be changed, and adds a patch for the rest.
	InPlace Way = iota
	// ByPatch only adds a patch.
	ByPatch
)

// A Spot is a place in a file. Each step but the last leads to a string, in
// which the next goes on. With no steps it is the file's whole text.
type Spot struct {
	File  string
	Steps []Step
}

// A Step leads to a value in one of a text's documents.
type Step struct {
	Doc  int
	Path object.Path
}

// Dir returns the folder of the file that a document is in.
func Dir(d Doc) string { return filepath.Dir(d.Spot(nil).File) }

func (s Spot) key(at object.Path) Spot {
	if last := len(s.Steps) - 1; last >= 0 && len(at) > 0 {
		s.Steps = slices.Clone(s.Steps)
		s.Steps[last].Path = s.Steps[last].Path.Key(at...)
	}
	return s
}

// Within reports whether s is outer, or lies in it.
func (s Spot) Within(outer Spot) bool {
	if s.File != outer.File || len(s.Steps) < len(outer.Steps) {
		return false
	}
	for i, step := range outer.Steps {
		if s.Steps[i].Doc != step.Doc || !s.Steps[i].Path.Within(step.Path) {
			return false
		}
	}
	return true
}

func (s Spot) String() string { return fmt.Sprint(s.File, s.Steps) }

// A written document stands in one place, as it is.
type written struct {
	tree *Tree
	spot Spot
	node *object.Node
	// frozen is why it must not be changed.
	frozen error
}

var errSecret = errors.New("fix changes no Secret")

func (t *Tree) written(in Spot, nodes []*object.Node, frozen error) []Doc {
	if nodes == nil {
		nodes = []*object.Node{nil}
	}
	docs := make([]Doc, len(nodes))
	for i, n := range nodes {
		w := &written{t, Spot{in.File, append(slices.Clip(in.Steps), Step{Doc: i})}, n, frozen}
		if frozen == nil && n.Str("kind") == "Secret" { // a diff would show its neighbours
			w.frozen = errSecret
		}
		docs[i] = w
	}
	return docs
}

func (w *written) Node() *object.Node       { return w.node }
func (w *written) Spot(at object.Path) Spot { return w.spot.key(at) }

func (w *written) Inside(at object.Path) ([]Doc, error) {
	if len(w.spot.Steps) == 0 {
		return w.tree.Docs(w.spot.File)
	}
	nodes, err := parseString(w.node.Get(at...))
	return w.tree.written(w.Spot(at), nodes, w.frozen), err
}

func parseString(n *object.Node) ([]*object.Node, error) {
	if n != nil && n.Kind >= object.List {
		return nil, errors.New("it is not a string")
	}
	nodes, err := manifest.Objects([]byte(n.Str()))
	if err != nil { // its cause may quote a secret
		return nil, errors.New("it is not plain YAML")
	}
	return nodes, nil
}

func (w *written) Edit(_ Way, edits ...Edit) (changes []Change, _ error) {
	if w.frozen != nil {
		return nil, w.frozen
	}
	for _, e := range edits {
		changes = append(changes, Change{w.Spot(e.Path), e.Value})
	}
	return changes, nil
}

// Fixed returns a document that is written nowhere, and that cannot be changed for this reason.
// Its findings go to the place near.
func Fixed(n *object.Node, near Spot, why error) Doc { return fixed{n, near, why} }

type fixed struct {
	node *object.Node
	near Spot
	why  error
}

func (f fixed) Node() *object.Node                  { return f.node }
func (f fixed) Spot(object.Path) Spot               { return f.near }
func (f fixed) Edit(Way, ...Edit) ([]Change, error) { return nil, f.why }

func (f fixed) Inside(at object.Path) (docs []Doc, _ error) {
	nodes, err := parseString(f.node.Get(at...))
	if nodes == nil {
		nodes = []*object.Node{nil}
	}
	for _, n := range nodes {
		docs = append(docs, fixed{n, f.near, f.why})
	}
	return docs, err
}

// Sub returns the part of d at a path, which may be absent.
func Sub(d Doc, at ...string) Doc {
	if len(at) == 0 {
		return d
	}
	return sub{d, at}
}

type sub struct {
	whole Doc
	at    object.Path
}

func (s sub) Node() *object.Node                   { return s.whole.Node().Get(s.at...) }
func (s sub) Spot(at object.Path) Spot             { return s.whole.Spot(s.at.Key(at...)) }
func (s sub) Inside(at object.Path) ([]Doc, error) { return s.whole.Inside(s.at.Key(at...)) }

func (s sub) Edit(way Way, edits ...Edit) ([]Change, error) {
	edits = slices.Clone(edits)
	for i, e := range edits {
		edits[i].Path = s.at.Key(e.Path...)
	}
	return s.whole.Edit(way, edits...)
}

// Items returns the items of the list at a path in d.
func Items(d Doc, at ...string) (items []Doc) {
	for i := range d.Node().Items(at...) {
		items = append(items, Sub(d, object.Path(at).Item(i)...))
	}
	return items
}

// EditsOf returns the edits that turn before into after, none of which depends on another.
func EditsOf(before, after *object.Node) (edits []Edit) {
	for _, op := range object.Diff(before, after) {
		edits = append(edits, Edit{op.Path, op.Value})
	}
	return edits
}
