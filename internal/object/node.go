// Package object holds a Kubernetes object as a tree that is never changed in
// place, and JSON Patch edits on it.
//
// [ParseJSON] makes a tree, and [Apply] makes an edited one from it.
package object

import (
	"iter"
	"slices"
	"strconv"
	"strings"
)

// Kind is a node's JSON type.
type Kind uint8

// The JSON types.
const (
	Null Kind = iota
	Bool
	Number
	String
	List
	Map
)

// A Node is one JSON value. A nil *Node is an absent value: every method
// accepts it, so that lookups chain. Nodes may be shared between trees.
type Node struct {
	Kind Kind
	// Text is a string's value, or the spelling of a number or boolean.
	Text string
	// Keys are a map's keys, in the order written.
	Keys []string
	// Values are a list's items, or the values of Keys.
	Values []*Node
	// Line and Column count from 1, in characters. They are 0 for a node that
	// came from no text.
	Line, Column int
}

// NewString returns a string.
func NewString(s string) *Node { return &Node{Kind: String, Text: s} }

// NewList returns a list.
func NewList(items ...*Node) *Node { return &Node{Kind: List, Values: items} }

// NewMap returns an empty map, to be filled by [Node.With].
func NewMap() *Node { return &Node{Kind: Map} }

// With returns a copy of the map n in which key has this value.
func (n *Node) With(key string, value *Node) *Node {
	out := n.shallowCopy()
	if i := slices.Index(out.Keys, key); i >= 0 {
		out.Values[i] = value
	} else {
		out.Keys, out.Values = append(out.Keys, key), append(out.Values, value)
	}
	return out
}

// Without returns a copy of the map n that lacks key.
func (n *Node) Without(key string) *Node {
	out := n.shallowCopy()
	if i := slices.Index(out.Keys, key); i >= 0 {
		out.Keys, out.Values = slices.Delete(out.Keys, i, i+1), slices.Delete(out.Values, i, i+1)
	}
	return out
}

func (n *Node) shallowCopy() *Node {
	out := *n
	out.Keys, out.Values = slices.Clone(n.Keys), slices.Clone(n.Values)
	return &out
}

// Is reports whether n is present and of this kind.
func (n *Node) Is(kind Kind) bool { return n != nil && n.Kind == kind }

// Get follows map keys and list indexes down from n.
func (n *Node) Get(path ...string) *Node {
	for _, step := range path {
		i := n.Index(step)
		if i < 0 {
			return nil
		}
		n = n.Values[i]
	}
	return n
}

// Index returns the place in Values that one step of a path names, or -1.
func (n *Node) Index(step string) int {
	if n.Is(Map) {
		return slices.Index(n.Keys, step)
	}
	if !n.Is(List) {
		return -1
	}
	if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(n.Values) {
		return i
	}
	return -1
}

// Step returns the step of a path that leads to Values[i].
func (n *Node) Step(i int) string {
	if n.Kind == Map {
		return n.Keys[i]
	}
	return strconv.Itoa(i)
}

// Nearest returns the node at path or, if that is absent, its closest ancestor.
func (n *Node) Nearest(path Path) *Node {
	for _, step := range path {
		next := n.Get(step)
		if next == nil {
			break
		}
		n = next
	}
	return n
}

// Str returns the text of the scalar at path, and "" for anything else.
func (n *Node) Str(path ...string) string {
	if n = n.Get(path...); n == nil {
		return ""
	}
	return n.Text
}

// Items returns the items of the list at path, and nil for anything else.
func (n *Node) Items(path ...string) []*Node {
	if n = n.Get(path...); !n.Is(List) {
		return nil
	}
	return n.Values
}

// Equal reports whether a and b are the same value, whatever their positions
// and the order of their keys.
func Equal(a, b *Node) bool {
	if a == b {
		return true
	}
	if a == nil || b == nil || a.Kind != b.Kind || a.Text != b.Text || len(a.Values) != len(b.Values) {
		return false
	}
	for i, value := range a.Values {
		other := b.Values[i]
		if a.Kind == Map && a.Keys[i] != b.Keys[i] {
			other = b.Get(a.Keys[i])
		}
		if !Equal(value, other) {
			return false
		}
	}
	return true
}

// A Path leads from an object's top to one value, by keys and list indexes.
type Path []string

// Key returns p extended by map keys.
func (p Path) Key(keys ...string) Path { return slices.Concat(p, keys) }

// Item returns p extended by a list index.
func (p Path) Item(i int) Path { return p.Key(strconv.Itoa(i)) }

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// String returns p as a JSON Pointer.
func (p Path) String() string {
	var b strings.Builder
	for _, step := range p {
		b.WriteString("/" + pointerEscapes.Replace(step))
	}
	return b.String()
}

// MarshalText writes p as a JSON Pointer.
func (p Path) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// Within reports whether p is parent, or leads below it.
func (p Path) Within(parent Path) bool {
	return len(p) >= len(parent) && slices.Equal(p[:len(parent)], parent)
}

// Leaves yields the scalars of n, with their paths.
func Leaves(n *Node) iter.Seq2[Path, *Node] {
	return func(yield func(Path, *Node) bool) {
		var walk func(Path, *Node) bool
		walk = func(at Path, n *Node) bool {
			if n.Kind < List {
				return yield(at, n)
			}
			for i, value := range n.Values {
				if !walk(at.Key(n.Step(i)), value) {
					return false
				}
			}
			return true
		}
		_ = n != nil && walk(nil, n)
	}
}
