package rules

import (
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/object"
)

// IsManifest reports whether a document is a Kubernetes object, or a list of them.
func IsManifest(doc *object.Node) bool {
	return doc.Str("kind") != "" && (doc.Str("apiVersion") != "" || doc.Get("spec") != nil) || slices.ContainsFunc(doc.Items(), IsManifest)
}

// eachObject visits doc, or its items if it is a List or a bare array.
func eachObject(doc *object.Node, at object.Path, visit func(*object.Node, object.Path)) {
	items, itemsAt := doc, at
	if strings.HasSuffix(doc.Str("kind"), "List") && doc.Get("items").Is(object.List) {
		if ignored(doc) {
			return
		}
		items, itemsAt = doc.Get("items"), at.Key("items")
	}
	if items.Is(object.Map) {
		visit(doc, at)
	}
	for i, item := range items.Items() {
		eachObject(item, itemsAt.Item(i), visit)
	}
}

func subjectOf(obj *object.Node) string {
	name := obj.Str("metadata", "name")
	if name == "" {
		name = obj.Str("metadata", "generateName")
	}
	if namespace := obj.Str("metadata", "namespace"); namespace != "" {
		name = namespace + "/" + name
	}
	return strings.TrimSpace(obj.Str("kind") + " " + name)
}

// podSpecs finds pod specs by their shape, so that it needs no list of kinds.
func podSpecs(obj *object.Node) []object.Path {
	var found []object.Path
	walk(obj, func(n *object.Node, at object.Path) bool {
		isContainer := func(c *object.Node) bool { return c.Get("name") != nil || c.Get("image") != nil }
		if slices.ContainsFunc(n.Items("containers"), isContainer) || slices.ContainsFunc(n.Items("initContainers"), isContainer) {
			found = append(found, slices.Clone(at))
			return false
		}
		return true
	})
	return found
}

// walk visits what an object asks for, which leaves out its metadata and status.
// It goes below a node if visit returns true. The path is only lent to visit.
func walk(obj *object.Node, visit func(*object.Node, object.Path) bool) {
	var descend func(*object.Node, object.Path)
	descend = func(n *object.Node, at object.Path) {
		if !visit(n, at) {
			return
		}
		for i, child := range n.Values {
			if step := n.Step(i); step != "metadata" && (step != "status" || len(at) > 0) {
				descend(child, append(at, step))
			}
		}
	}
	descend(obj, make(object.Path, 0, 32))
}
