package kustomize

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/object"
)

// A source is one document that has gone into an object: its manifest, what a chart rendered, a patch or a generator.
type source struct {
	// doc is nil for what is rendered or generated.
	doc tree.Doc
	// origin is set for a manifest, and for what is rendered.
	origin    *object.Node
	release   string
	patch     *Patch
	generator *generatorSource
}

func (s source) document() tree.Doc {
	if s.generator != nil {
		return s.generator.doc
	}
	return s.doc
}

// holders returns the places in s that have the value which built has at a path.
func (s source) holders(built *object.Node, at object.Path) (found []tree.Doc) {
	value := built.Get(at...)
	add := func(doc tree.Doc, depth int) {
		path := follow(built.Get(at[:depth]...), doc.Node(), at[depth:])
		if len(path) == len(at)-depth && object.Equal(doc.Node().Get(path...), value) {
			found = append(found, tree.Sub(doc, path...))
		}
	}
	switch {
	case value == nil:
	case s.generator != nil:
		return s.generator.holders(at, value.Text)
	case s.doc == nil:
	case s.doc.Node().Is(object.List):
		for _, op := range tree.Items(s.doc) {
			if depth, ok := reaches(op.Node(), built, at); ok {
				add(tree.Sub(op, "value"), depth)
			}
		}
	default:
		add(s.doc, 0)
	}
	return found
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// reaches reports whether a JSON Patch operation writes at a path in built or above it, and how far down.
func reaches(op, built *object.Node, at object.Path) (depth int, ok bool) {
	steps := strings.Split(op.Str("path"), "/")[1:]
	if len(steps) > len(at) || op.Str("op") == "test" {
		return 0, false
	}
	for i, step := range steps {
		if step = pointerEscapes.Replace(step); step == at[i] {
			continue
		}
		// An item may have been put at the end, or shifted since. Then the one at that index is another.
		list := built.Get(at[:i]...)
		if !list.Is(object.List) || object.Equal(list.Get(at[i:]...), list.Get(append([]string{step}, at[i+1:]...)...)) {
			return 0, false
		}
		if i == len(steps)-1 && itemIn(list, at[i], object.NewList(op.Get("value"))) < 0 {
			return 0, false
		}
	}
	return len(steps), true
}

// follow returns the path in other that stands for a path in n, as far as other has it.
func follow(n, other *object.Node, at object.Path) (path object.Path) {
	for _, step := range at {
		theirs := step
		if n.Is(object.List) {
			theirs = strconv.Itoa(itemIn(n, step, other))
		}
		if n, other = n.Get(step), other.Get(theirs); n == nil || other == nil {
			break
		}
		path = append(path, theirs)
	}
	return path
}

// itemIn returns the index in other of the item that stands for one of list, or -1.
// Items go by the key that kustomize merges them by, and twins by their order.
func itemIn(list *object.Node, step string, other *object.Node) int {
	item := list.Get(step)
	if item == nil || !other.Is(object.List) {
		return -1
	}
	same := func(n *object.Node) bool { return object.Equal(n, item) }
	for _, key := range []string{"mountPath", "devicePath", "name"} {
		if id := item.Str(key); id != "" {
			same = func(n *object.Node) bool { return n.Str(key) == id }
			break
		}
	}
	twins := 0
	for _, before := range list.Values[:list.Index(step)] {
		if same(before) {
			twins++
		}
	}
	for i, n := range other.Values {
		if same(n) {
			if twins--; twins < 0 {
				return i
			}
		}
	}
	return -1
}

// A generatorSource is an item of configMapGenerator.
type generatorSource struct {
	tree *tree.Tree
	dir  string
	doc  tree.Doc
}

// holders returns the file, the literal or the line that a key of the ConfigMap has its value from.
func (g *generatorSource) holders(at object.Path, value string) (found []tree.Doc) {
	if len(at) != 2 || at[0] != "data" {
		return nil
	}
	text := func(name string) tree.Doc {
		path, _ := g.tree.Resolve(g.dir, name) // the build has read it
		doc, _ := g.tree.Text(path)
		return doc
	}
	for _, item := range g.doc.Node().Items("files") {
		if key, name := fileSource(item.Text); key == at[1] && text(name) != nil && text(name).Node().Text == value {
			found = append(found, text(name))
		}
	}
	pairs := tree.Items(g.doc, "literals")
	for _, item := range g.doc.Node().Items("envs") {
		pairs = append(pairs, text(item.Text))
	}
	for _, doc := range slices.DeleteFunc(pairs, func(doc tree.Doc) bool { return doc == nil }) {
		for _, quote := range []string{"", `"`, "'"} {
			pair := at[1] + "=" + quote + value + quote
			i := strings.Index("\n"+strings.ReplaceAll(doc.Node().Text, "\r", "\n")+"\n", "\n"+pair+"\n")
			if i >= 0 {
				start := i + len(at[1]+"="+quote)
				found = append(found, stretch{doc, start, start + len(value)})
			}
		}
	}
	return found
}

// A stretch is a part of a string, such as the value in KEY=VALUE.
type stretch struct {
	tree.Doc
	start, end int
}

var errStretch = errors.New("it is a generator's literal")

func (s stretch) Node() *object.Node { return object.NewString(s.Doc.Node().Text[s.start:s.end]) }

func (s stretch) Inside(at object.Path) ([]tree.Doc, error) {
	return tree.Fixed(s.Node(), s.Spot(nil), errStretch).Inside(at)
}

func (s stretch) Edit(way tree.Way, edits ...tree.Edit) ([]tree.Change, error) {
	if len(edits) != 1 || !edits[0].Value.Is(object.String) {
		return nil, errStretch
	}
	whole := s.Doc.Node().Text
	return s.Doc.Edit(way, tree.Edit{Value: object.NewString(whole[:s.start] + edits[0].Value.Text + whole[s.end:])})
}
