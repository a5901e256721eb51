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

// eachObject visits doc, or its items if it is a List that is not exempt or a bare array.
func eachObject(doc *object.Node, at object.Path, visit func(*object.Node, object.Path)) {
	eachItem(doc, at, false, func(obj *object.Node, at object.Path, exempt bool) {
		if !exempt {
			visit(obj, at)
		}
	})
}

// eachItem visits the items of exempt Lists too, and says which those are.
func eachItem(doc *object.Node, at object.Path, exempt bool, visit func(obj *object.Node, at object.Path, exempt bool)) {
	items, itemsAt := doc, at
	if strings.HasSuffix(doc.Str("kind"), "List") && doc.Get("items").Is(object.List) {
		items, itemsAt, exempt = doc.Get("items"), at.Key("items"), exempt || Ignored(doc)
	}
	if items.Is(object.Map) {
		visit(doc, at, exempt)
	}
	for i, item := range items.Items() {
		eachItem(item, itemsAt.Item(i), exempt, visit)
	}
}

// SubjectOf names an object in findings.
func SubjectOf(obj *object.Node) string {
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

// templatePaths finds the pod templates in an object. A Pod has none.
func templatePaths(obj *object.Node) (found []object.Path) {
	for _, at := range podSpecs(obj) {
		if len(at) > 1 {
			found = append(found, at[:len(at)-1])
		}
	}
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
