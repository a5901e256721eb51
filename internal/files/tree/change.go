package tree

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/object"
)

// A Change is an [Edit] at the place where the value is written.
type Change struct {
	At    Spot
	Value *object.Node
}

// With returns the tree with these changes. One that is given twice is made
// once. A file that cannot take all of its changes gets none, and is among the faults.
func (t *Tree) With(changes []Change) (_ *Tree, faults map[string]error) {
	byFile, seen := map[string][]Change{}, map[string]bool{}
	for _, c := range changes {
		id := c.At.String()
		if c.Value != nil {
			id = string(c.Value.AppendJSON([]byte(id)))
		}
		if !seen[id] {
			seen[id], byFile[c.At.File] = true, append(byFile[c.At.File], c)
		}
	}
	next, faults := &Tree{t.disk, map[string]*file{}}, map[string]error{}
	maps.Copy(next.edited, t.edited)
	for path, changes := range byFile {
		text, err := t.Read(path)
		if err == nil {
			text, err = changeText(text, changes, 0)
		}
		if err != nil {
			faults[path] = fmt.Errorf("%s: %w", t.Name(path), err)
			continue
		}
		next.edited[path] = newFile(text)
		if onDisk, _ := (&Tree{disk: t.disk}).Read(path); bytes.Equal(onDisk, text) {
			delete(next.edited, path)
		}
	}
	return next, faults
}

// changeText makes changes in a text, to which their first depth steps lead.
func changeText(text []byte, changes []Change, depth int) ([]byte, error) {
	byDoc := map[int][]Change{}
	for _, c := range changes {
		if len(c.At.Steps) == depth {
			return []byte(c.Value.Str()), nil
		}
		byDoc[c.At.Steps[depth].Doc] = append(byDoc[c.At.Steps[depth].Doc], c)
	}
	docs := 0
	text, err := manifest.Edit(text, func(doc *object.Node) ([]object.Op, error) {
		after, err := changeDoc(doc, byDoc[docs], depth)
		docs++
		if err != nil {
			return nil, err
		}
		return object.Diff(doc, after), nil
	})
	if err != nil || docs > 0 {
		return text, err
	}
	// With only comments there is no neighbour whose style to copy.
	doc, err := changeDoc(object.NewMap(), byDoc[0], depth)
	if err != nil {
		return nil, err
	}
	added, err := yaml.JSONToYAML(doc.AppendJSON(nil))
	if len(text) > 0 && !bytes.HasSuffix(text, []byte("\n")) {
		added = append([]byte("\n"), added...)
	}
	if bytes.Contains(text, []byte("\r\n")) {
		added = bytes.ReplaceAll(added, []byte("\n"), []byte("\r\n"))
	}
	return append(text, added...), err
}

// gone stands where a value is to be removed, so that no change shifts another's place in a list.
var gone = new(object.Node)

func changeDoc(doc *object.Node, changes []Change, depth int) (*object.Node, error) {
	var inner [][]Change // by the string that they are in
	for _, c := range changes {
		at := c.At.Steps[depth].Path
		switch i := slices.IndexFunc(inner, func(in []Change) bool { return slices.Equal(in[0].At.Steps[depth].Path, at) }); {
		case len(c.At.Steps) > depth+1 && i >= 0:
			inner[i] = append(inner[i], c)
		case len(c.At.Steps) > depth+1:
			inner = append(inner, []Change{c})
		case c.Value != nil:
			doc = object.Put(doc, at, c.Value)
		case doc.Get(at...) != nil:
			doc = object.Put(doc, at, gone)
		}
	}
	for _, in := range inner {
		at := in[0].At.Steps[depth].Path
		text, err := changeText([]byte(doc.Str(at...)), in, depth+1)
		if err != nil {
			return nil, err
		}
		value := object.NewString(string(text))
		// A ConfigMap's key must stay, as whatever names it would fail.
		if string(bytes.TrimSpace(text)) == "{}" && !at.Within(object.Path{"data"}) {
			value = gone
		}
		doc = object.Put(doc, at, value)
	}
	if len(changes) == 0 {
		return doc, nil
	}
	swept := sweep(doc)
	if swept == gone {
		swept = &object.Node{Kind: doc.Kind}
	}
	if doc.Get("kind") != nil && doc.Get("spec") != nil && swept.Get("spec") == nil {
		swept = swept.With("spec", object.NewMap())
	}
	return swept, nil
}

// sweep returns n without what is gone, or gone if that was all that it held.
func sweep(n *object.Node) *object.Node {
	out, same := &object.Node{Kind: n.Kind}, true
	for i, value := range n.Values {
		swept := sweep(value)
		if same = same && swept == value && swept != gone; swept == gone {
			continue
		}
		if out.Values = append(out.Values, swept); n.Kind == object.Map {
			out.Keys = append(out.Keys, n.Keys[i])
		}
	}
	switch {
	case same:
		return n
	case out.Values == nil:
		return gone
	}
	return out
}
