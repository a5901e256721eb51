package object

import "fmt"

// A Verb is what an [Op] does.
type Verb string

// The verbs that edits need. Nothing is ever removed or inserted in the middle
// of a list, so one edit never shifts the path of another.
const (
	// Add sets a map's new key, or appends to a list when the path ends in [End].
	Add Verb = "add"
	// Replace changes a value that is there.
	Replace Verb = "replace"
)

// End is the last step of a path that appends to a list.
const End = "-"

// An Op is one JSON Patch operation. A []Op marshals to a JSON Patch.
type Op struct {
	Verb  Verb  `json:"op"`
	Path  Path  `json:"path"`
	Value *Node `json:"value"`
}

// Set returns the edit that gives path this value in root, making any maps
// that are missing or null on the way. A path ending in [End] appends, and
// makes the list if there is none.
func Set(root *Node, path Path, value *Node) Op {
	n, depth := root, 0
	for ; depth < len(path) && !n.Is(Null); depth++ {
		if n = n.Get(path[depth]); n == nil {
			depth++
			break
		}
	}
	for i := len(path) - 1; i >= depth; i-- {
		if path[i] == End {
			value = NewList(value)
		} else {
			value = NewMap().With(path[i], value)
		}
	}
	if n == nil {
		return Op{Add, path[:depth], value}
	}
	return Op{Replace, path[:depth], value}
}

// Apply returns root with the edits made, in order. Root itself is unchanged.
func Apply(root *Node, ops []Op) (*Node, error) {
	copies := map[*Node]bool{}
	for _, op := range ops {
		if root = op.apply(root, op.Path, copies); root == nil {
			return nil, fmt.Errorf("cannot %s %s: no such place in the object", op.Verb, op.Path)
		}
	}
	return root, nil
}

// apply copies each node on the way once, and notes it in copies.
func (op Op) apply(n *Node, rest Path, copies map[*Node]bool) *Node {
	if len(rest) == 0 {
		return op.Value
	}
	i := n.Index(rest[0])
	adds := op.Verb == Add && len(rest) == 1
	if adds && !n.Is(Map) && (!n.Is(List) || rest[0] != End) || !adds && i < 0 {
		return nil
	}
	if !copies[n] {
		n = n.shallowCopy()
		copies[n] = true
	}
	if i < 0 {
		if n.Values = append(n.Values, op.Value); n.Kind == Map {
			n.Keys = append(n.Keys, rest[0])
		}
	} else if n.Values[i] = op.apply(n.Values[i], rest[1:], copies); n.Values[i] == nil {
		return nil
	}
	return n
}
