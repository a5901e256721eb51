package kustomize

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/rules"
)

// A Patch is one item of a list of patches.
type Patch struct {
	Entry tree.Doc
	// Docs are strategic merge patches, or lists of JSON Patch operations.
	Docs            []tree.Doc
	target, options *object.Node
}

func isInline(entry string) bool {
	return strings.Contains(entry, "\n") || strings.Contains(entry, ": ")
}

// ReadPatches reads a list of patches, in any of the forms that kustomize, Flux, Argo CD
// and helmfile take. open reads a file that one names. It returns those that it can read.
func ReadPatches(list tree.Doc, open func(name string) ([]tree.Doc, error)) (patches []Patch, err error) {
	for _, entry := range tree.Items(list) {
		n := entry.Node()
		p := Patch{Entry: entry, target: n.Get("target"), options: n.Get("options")}
		var e error
		switch name := cmp.Or(n.Text, n.Str("path")); {
		case isInline(n.Text):
			p.Docs, e = entry.Inside(nil)
		case rules.IsRemote(name):
			e = errors.New("a patch is a URL, and nothing is fetched")
		case name != "" && open != nil:
			if p.Docs, e = open(name); e == nil && p.Docs[0].Node().Get("patch").Is(object.List) { // helmfile's
				p.target, p.Docs = p.Docs[0].Node().Get("target"), []tree.Doc{tree.Sub(p.Docs[0], "patch")}
			}
		case n.Get("patch").Is(object.String):
			p.Docs, e = entry.Inside(object.Path{"patch"})
		case n.Get("patch") != nil:
			p.Docs = []tree.Doc{tree.Sub(entry, "patch")}
		default:
			p.Docs = []tree.Doc{entry}
		}
		if err = cmp.Or(err, e); e == nil {
			patches = append(patches, p)
		}
	}
	return patches, err
}

// signature is the first line of a patch that fix has put in a repository.
const signature = "# Made by 'reroot fix', which replaces it when the root changes.\n"

// entryFor returns the item for a list of patches that makes edits in obj, which kustomize knows as origin.
func entryFor(origin, obj *object.Node, edits []tree.Edit) (*object.Node, error) {
	to, err := targetOf(origin)
	if err != nil {
		return nil, err
	}
	var ops []object.Op
	for after := obj; len(edits) > 0; edits = edits[1:] {
		if edits[0].Value == nil {
			return nil, errors.New("fix adds no patch that removes a value")
		}
		ops, after = append(ops, object.Set(after, edits[0].Path, edits[0].Value)), object.Put(after, edits[0].Path, edits[0].Value)
	}
	text, err := guarded(obj, ops)
	selector := object.NewMap()
	for _, field := range [][2]string{{"group", to.Group}, {"version", to.Version}, {"kind", to.Kind}, {"name", to.Name}, {"namespace", to.Namespace}} {
		if field[1] != "" {
			selector = selector.With(field[0], object.NewString(field[1]))
		}
	}
	return object.NewMap().With("target", selector).With("patch", object.NewString(signature+text)), err
}

// onlyForRoot reports whether a patch does nothing but fit an object to some kubelet root: it
// is signed, or each of its operations moves a path that it has just tested.
func (p Patch) onlyForRoot(move rules.Mover) bool {
	if strings.HasPrefix(p.Entry.Node().Str("patch"), signature) {
		return true
	}
	if len(p.Docs) != 1 || p.Entry.Node().Get("patch") == nil {
		return false
	}
	ops, moves := p.Docs[0].Node().Items(), false
	for i, op := range ops {
		if op.Str("op") == "test" {
			continue
		}
		test := slices.IndexFunc(ops[:i], func(t *object.Node) bool { return t.Str("op") == "test" && t.Str("path") == op.Str("path") })
		if op.Str("op") != "replace" || test < 0 {
			return false
		}
		before, roots := move(ops[test].Str("value"))
		if after, _ := move(op.Str("value")); roots == nil || before != after {
			return false
		}
		moves = true
	}
	return moves
}
