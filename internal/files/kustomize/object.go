package kustomize

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/rules"
)

// An Object is an object as it is built, and a [tree.Doc] that finds its way back to what it was built from.
type Object struct {
	// Release is that of a [Rendered] object.
	Release string

	node *object.Node
	// origin is the object before any patch or new name.
	origin  *object.Node
	sources []source
	slots   []tree.Doc
}

// object takes the marks off a built object, and looks up their sources.
func (r *recipe) object(n *object.Node) *Object {
	var marks []int
	unmark := func(m *object.Node) *object.Node {
		out := object.NewMap()
		for i, key := range m.Keys {
			digits, marked := strings.CutPrefix(key, markPrefix)
			if mark, err := strconv.Atoi(digits); marked && err == nil && mark >= 0 && mark < len(r.sources) {
				marks = append(marks, mark)
			} else {
				out.Keys, out.Values = append(out.Keys, key), append(out.Values, m.Values[i])
			}
		}
		return out
	}
	n = unmark(n)
	if at := (object.Path{"metadata", "annotations"}); n.Get(at...).Is(object.Map) {
		if annotations := unmark(n.Get(at...)); annotations.Keys != nil {
			n = object.Put(n, at, annotations)
		} else {
			n = n.With("metadata", n.Get("metadata").Without("annotations"))
		}
	}
	o := &Object{node: n, origin: n, slots: r.slots}
	slices.Sort(marks)
	for _, mark := range marks {
		s := r.sources[mark]
		if o.sources = append(o.sources, s); s.origin != nil {
			o.origin, o.Release = s.origin, s.release
		} else if s.generator != nil {
			o.origin = object.Put(n, object.Path{"metadata", "name"}, object.NewString(s.generator.doc.Node().Str("name")))
		}
	}
	return o
}

// Node returns the object as it is built.
func (o *Object) Node() *object.Node { return o.node }

// nameHash is what kustomize adds to a generated object's name.
var nameHash = regexp.MustCompile(`^((?:ConfigMap|Secret) .*)-[245-9bcdfghkmt]{10}$`)

// ID tells the object from the others of its build, and stays the same when it is edited.
func (o *Object) ID() string { return nameHash.ReplaceAllString(rules.SubjectOf(o.node), "$1") }

// Origin returns the object as it is written or rendered.
func (o *Object) Origin() *object.Node { return o.origin }

// Files returns the files that it is merged from.
func (o *Object) Files() (files []string) {
	for _, s := range o.sources {
		if s.doc != nil {
			files = append(files, s.doc.Spot(nil).File)
		}
	}
	return files
}

// holders returns each place that has the built value at a path, the one that is applied last at the end.
func (o *Object) holders(at object.Path) (found []tree.Doc) {
	for _, s := range o.sources {
		found = append(found, s.holders(o.node, at)...)
	}
	return found
}

// Written returns where the value at a path is written, if it is written anywhere.
func (o *Object) Written(at object.Path) (tree.Spot, bool) {
	if found := o.holders(at); found != nil {
		return found[len(found)-1].Spot(nil), true
	}
	return tree.Spot{}, false
}

// Spot implements [tree.Doc].
func (o *Object) Spot(at object.Path) tree.Spot {
	if spot, ok := o.Written(at); ok && len(at) > 0 {
		return spot
	}
	// A list or a map that is merged from several stands where it was first written.
	var nearest tree.Doc
	most := -1
	for _, s := range o.sources {
		if doc := s.document(); doc != nil {
			if path := follow(o.node, doc.Node(), at); len(path) > most {
				nearest, most = tree.Sub(doc, path...), len(path)
			}
		}
	}
	switch {
	case nearest != nil:
		return nearest.Spot(nil)
	case o.slots != nil:
		return o.slots[0].Spot(nil)
	}
	return tree.Spot{}
}

var errUntraced = errors.New("where kustomize takes the value from is not known")

// Inside implements [tree.Doc].
func (o *Object) Inside(at object.Path) ([]tree.Doc, error) {
	if found := o.holders(at); found != nil {
		return found[len(found)-1].Inside(nil)
	}
	if home := o.home(at); home != nil && o.node.Get(at...) == nil {
		return home.Inside(nil)
	}
	return tree.Fixed(o.node, o.Spot(at), errUntraced).Inside(at)
}

// home returns the place for a value that the object lacks.
func (o *Object) home(at object.Path) tree.Doc {
	depth := 0
	for depth < len(at) && o.node.Get(at[:depth+1]...) != nil {
		depth++
	}
	parent, rest := at[:depth], at[depth:]
	// A patch may have replaced a list, and what is added beneath it would be lost.
	if found := o.holders(parent); found != nil && o.node.Get(parent...).Is(object.List) {
		return tree.Sub(found[len(found)-1], rest...)
	}
	for _, s := range o.sources {
		if s.doc == nil || s.doc.Node().Is(object.List) || s.patch != nil && s.patch.target != nil { // that one may be for many objects
			continue
		}
		path := follow(o.node, s.doc.Node(), parent)
		inList := false
		for i := len(path); i < depth; i++ {
			inList = inList || o.node.Get(at[:i]...).Is(object.List)
		}
		if !inList {
			return tree.Sub(s.doc, path.Key(at[len(path):]...)...)
		}
	}
	return nil
}

// Edit implements [tree.Doc].
func (o *Object) Edit(way tree.Way, edits ...tree.Edit) ([]tree.Change, error) {
	changes, entry, err := o.Split(way, edits...)
	if entry == nil || err != nil {
		return changes, err
	}
	err = errUntraced
	for _, slot := range o.slots {
		var more []tree.Change
		if more, err = slot.Edit(tree.InPlace, tree.Edit{Path: object.Path{object.End}, Value: entry}); err == nil {
			return append(changes, more...), nil
		}
	}
	return nil, err
}

// Split returns the changes for the edits that can be made in place, and for the rest an item for a list of patches.
func (o *Object) Split(way tree.Way, edits ...tree.Edit) (changes []tree.Change, entry *object.Node, _ error) {
	var rest []tree.Edit
	edited := o.node
	for _, e := range edits {
		more, err := o.inPlace(e)
		switch {
		case err != nil && (e.Value == nil || tree.Encrypted(o.node)):
			return nil, nil, err
		case err != nil || way == tree.ByPatch:
			rest = append(rest, e)
		case e.Value != nil:
			edited = object.Put(edited, e.Path, e.Value)
			fallthrough
		default:
			changes = append(changes, more...)
		}
	}
	if rest == nil {
		return changes, nil, nil
	}
	entry, err := entryFor(o.origin, edited, rest)
	return changes, entry, err
}

// inPlace changes every place that has the old value. Safety: two of them may be
// a key by which a patch merges, or a value and a patch's test of it.
func (o *Object) inPlace(e tree.Edit) (changes []tree.Change, _ error) {
	places := o.holders(e.Path)
	if home := o.home(e.Path); o.node.Get(e.Path...) == nil && home != nil {
		places = []tree.Doc{home}
	}
	if places == nil {
		return nil, errUntraced
	}
	for _, place := range places {
		more, err := place.Edit(tree.InPlace, tree.Edit{Value: e.Value})
		if err != nil {
			return nil, err
		}
		changes = append(changes, more...)
	}
	return changes, nil
}

// Shadowed returns the changes that move the paths in the object's own manifest which
// patches override, given the edits that the manifest alone would get. They
// change nothing that is built, and keep a base from being left half moved.
func (o *Object) Shadowed(alone []object.Op) (changes []tree.Change) {
	i := slices.IndexFunc(o.sources, func(s source) bool { return s.origin != nil && s.doc != nil })
	for _, op := range alone {
		if i < 0 || op.Verb != object.Replace || !op.Value.Is(object.String) {
			continue
		}
		built := follow(o.origin, o.node, op.Path)
		if len(built) < len(op.Path) || !object.Equal(o.node.Get(built...), o.origin.Get(op.Path...)) {
			more, _ := o.sources[i].doc.Edit(tree.InPlace, tree.Edit{Path: op.Path, Value: op.Value}) // a base that is not ours stays
			changes = append(changes, more...)
		}
	}
	return changes
}

// Unpatch returns the changes that remove the patches which only fit the object to some root.
func (o *Object) Unpatch(move rules.Mover) (changes []tree.Change) {
	for _, s := range o.sources {
		if s.patch != nil && s.patch.onlyForRoot(move) {
			more, _ := s.patch.Entry.Edit(tree.InPlace, tree.Edit{}) // one that must stay is patched over
			changes = append(changes, more...)
		}
	}
	return changes
}
