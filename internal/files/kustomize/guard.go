package kustomize

import (
	"fmt"
	"strings"

	"github.com/reroot-project/reroot/internal/object"
)

// guarded returns edits as a JSON patch in YAML, one operation a line, with
// each after the tests that it is about to change what it was written for.
func guarded(obj *object.Node, edits []object.Op) (string, error) {
	var b strings.Builder
	write := func(verb string, path object.Path, value *object.Node) {
		fmt.Fprintf(&b, "- {op: %s, path: %s, value: %s}\n", verb, flow(object.NewString(path.String())), flow(value))
	}
	tested := map[string]bool{}
	for _, op := range edits {
		for _, path := range guards(obj, op) {
			if !tested[path.String()] {
				tested[path.String()] = true
				write("test", path, obj.Get(path...))
			}
		}
		write(string(op.Verb), op.Path, op.Value)
		var err error
		if obj, err = object.Apply(obj, []object.Op{op}); err != nil {
			return "", err
		}
	}
	return b.String(), nil
}

// guards returns the places that must be as they are now for op to be right:
// what identifies each list item on the way, and what op overwrites. That may be
// nothing, and to kustomize an absent key equals null.
func guards(obj *object.Node, op object.Op) []object.Path {
	var paths []object.Path
	for depth, step := range op.Path {
		list := obj.Get(op.Path[:depth]...)
		if !list.Is(object.List) {
			continue
		}
		if step == object.End {
			return paths
		}
		switch item := list.Get(step); {
		case item.Str("name") != "" && unique(list, item, "name"):
			paths = append(paths, op.Path[:depth+1].Key("name"))
		case unique(list, item):
			return append(paths, op.Path[:depth+1])
		default: // only its neighbours tell it from its twin
			return append(paths, op.Path[:depth])
		}
	}
	return append(paths, op.Path)
}

// unique reports whether no other item of list has what item has at path.
func unique(list, item *object.Node, path ...string) bool {
	same := 0
	for _, other := range list.Values {
		if object.Equal(other.Get(path...), item.Get(path...)) {
			same++
		}
	}
	return same == 1
}

// flow returns n as YAML on one line: JSON, but for paths that need no quotes.
func flow(n *object.Node) string {
	if n.Is(object.String) && plainPath(n.Text) {
		return n.Text
	}
	return object.Flow(n)
}

func plainPath(s string) bool {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-"
	return strings.HasPrefix(s, "/") && strings.Trim(s, plain) == ""
}
