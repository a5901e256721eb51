package rules

import (
	"cmp"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// merge keeps the catalog's overlay in a field that the operator lays over its
// pods. Where none is needed, paths that are there still follow the root.
func (r *resource) merge(c catalog.Resource, needed bool) {
	at, name := object.Path(c.Field), strings.Join(c.Field, ".")
	have := r.obj.Get(at...)
	m := merger{resource: r, adds: needed}
	want := m.node(at, have, c.Merge.Node)
	fault := findingf(report.Error, report.RuleOperatorSetting, at, "%s has no setting for this, and %s does not move its pods to %s", c.Addon.Name, name, r.Layout.Path(c.Entry)).
		causes(cmp.Or(c.Effect, effectOperator))
	switch {
	case m.blocked:
		r.add(fault.byHand("%s is not in the shape that the operator documents: correct it, or %s", name, adviceInstall))
	case want != have && !object.Equal(have, want):
		r.change(at, want, fault, "give the paths under "+r.Layout.Root+" in "+name)
	}
}

// isOverlay reports whether the pod spec at a path is only a part of one, which
// the catalog knows the operator to lay over its own.
func (e *engine) isOverlay(obj *object.Node, at object.Path) bool {
	return slices.ContainsFunc(e.Catalog.Resources(obj.Str("apiVersion"), obj.Str("kind"), obj.Str("metadata", "name")), func(c catalog.Resource) bool {
		return c.Merge.Node != nil && at.Within(object.Path(c.Field))
	})
}

// A merger lays an overlay over what the user wrote. Only paths overrule that.
type merger struct {
	*resource
	// adds is set if what is absent is added.
	adds bool
	// blocked is set once a map or a list is found to be something else.
	blocked bool
}

func (m *merger) node(at object.Path, have, overlay *object.Node) *object.Node {
	absent := have == nil || have.Is(object.Null)
	switch {
	case absent && !m.adds:
		return have
	case absent:
		have = &object.Node{Kind: overlay.Kind}
	case have.Kind != overlay.Kind && max(have.Kind, overlay.Kind) >= object.List:
		m.blocked = m.blocked || m.adds
		return have
	}
	switch {
	case overlay.Is(object.Map):
		for i, key := range overlay.Keys {
			if value := m.node(at.Key(key), have.Get(key), overlay.Values[i]); value != nil {
				have = have.With(key, value)
			}
		}
	case overlay.Is(object.List):
		return m.list(at, have, overlay)
	case strings.Contains(overlay.Text, catalog.RootMark):
		m.judged = append(m.judged, at)
		if text := m.filled(overlay.Text); clean(have.Text) != clean(text) {
			return object.NewString(text)
		}
	case absent:
		return overlay
	}
	return have
}

// list matches items by their names, and arguments by their flags.
func (m *merger) list(at object.Path, have, overlay *object.Node) *object.Node {
	items := slices.Clone(have.Values)
	for i, item := range items {
		if item.Str("$patch") == "delete" { // it names what the operator has
			m.judged = append(m.judged, at.Item(i))
		}
	}
	for _, item := range overlay.Values {
		i := m.match(items, item)
		_, value, isFlag := strings.Cut(item.Text, "=")
		switch {
		case i >= 0 && isFlag && !strings.Contains(items[i].Text, "="):
			if i++; i < len(items) { // the value is a word of its own
				items[i] = m.node(at.Item(i), items[i], object.NewString(value))
			}
		case i >= 0:
			items[i] = m.node(at.Item(i), items[i], item)
		// The user's arguments replace the operator's, so they need only the paths.
		case m.adds && (item.Is(object.Map) || len(have.Values) == 0 || strings.Contains(item.Text, catalog.RootMark)):
			items = append(items, m.node(at.Item(len(items)), nil, item))
		}
	}
	return object.NewList(items...)
}

// match returns the index of the user's item for one of the overlay's, or -1. A
// volume may be mounted twice, and then the mount that is right already counts.
func (m *merger) match(items []*object.Node, item *object.Node) int {
	key := func(n *object.Node) string {
		flag, _, _ := strings.Cut(n.Text, "=")
		return cmp.Or(n.Str("name"), strings.TrimLeft(flag, "-"))
	}
	same := func(n *object.Node) bool { return key(n) == key(item) && n.Get("$patch") == nil }
	if i := slices.IndexFunc(items, func(n *object.Node) bool {
		return same(n) && clean(n.Str("mountPath")) == clean(m.filled(item.Str("mountPath")))
	}); i >= 0 {
		return i
	}
	return slices.IndexFunc(items, same)
}

// filled returns an overlay's text with its path where this node keeps it.
func (m *merger) filled(text string) string {
	before, entry, ok := strings.Cut(text, catalog.RootMark)
	if !ok {
		return text
	}
	return before + m.Layout.Path(entry)
}
