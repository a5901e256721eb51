package rules

import (
	"cmp"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/object"
)

// A patch is what a strategic, merge or JSON patch does to a workload. In its
// paths a list's item goes by its mountPath or name, where the patch shows that.
type patch struct {
	writes []write
	// cleared are the places whose old content is lost.
	cleared []object.Path
	// counted are the lists whose items it finds by position, and grown those that it inserts in.
	counted, grown []object.Path
}

// A write is one scalar that a patch gives.
type write struct {
	// to is its place in the workload, and at its place in the patch.
	to, at object.Path
	text   string
}

func (w write) endsIn(keys ...string) bool {
	return len(w.to) >= len(keys) && slices.Equal(w.to[len(w.to)-len(keys):], keys)
}

// isWord reports whether it is a word of a command or of arguments.
func (w write) isWord() bool {
	return len(w.to) > 1 && (w.to[len(w.to)-2] == "command" || w.to[len(w.to)-2] == "args")
}

// readPatch reads a patch of this type. first is the name of the workload's first container.
func readPatch(doc *object.Node, kind, first string) *patch {
	p := new(patch)
	if doc.Is(object.Map) {
		p.read(doc, nil, nil, kind != "merge")
	}
	for i, op := range doc.Items() {
		verb, to := op.Str("op"), p.pointer(op.Str("path"), first)
		if verb == "move" {
			p.cleared = append(p.cleared, p.pointer(op.Str("from"), first))
		}
		value, inList := op.Get("value"), len(to) > 0 && isPosition(to[len(to)-1])
		switch {
		case verb == "test":
			continue
		case inList && verb == "add":
			p.grown = append(p.grown, to[:len(to)-1])
		case !inList:
			p.cleared = append(p.cleared, to)
		}
		if key := itemKey(value); inList && key != "" {
			to = to[:len(to)-1].Key(key)
		}
		if value != nil {
			p.read(value, to, object.Path{}.Item(i).Key("value"), false)
		}
	}
	return p
}

func (p *patch) pointer(s, first string) object.Path {
	var to object.Path
	for _, step := range strings.Split(s, "/")[1:] {
		if step == "0" && len(to) > 0 && to[len(to)-1] == "containers" && first != "" {
			step = first
		} else if isPosition(step) && step != object.End {
			p.counted = append(p.counted, to)
		}
		to = to.Key(strings.NewReplacer("~1", "/", "~0", "~").Replace(step))
	}
	return to
}

func isPosition(step string) bool {
	return step == object.End || step != "" && strings.Trim(step, "0123456789") == ""
}

func itemKey(item *object.Node) string { return cmp.Or(item.Str("mountPath"), item.Str("name")) }

// read adds the value n, whose lists are merged by their items' keys if it is strategic.
func (p *patch) read(n *object.Node, to, at object.Path, strategic bool) {
	switch n.Kind {
	case object.Null:
		p.cleared = append(p.cleared, to)
	case object.Map:
		directive := n.Str("$patch")
		if directive == "delete" || directive == "replace" {
			p.cleared = append(p.cleared, to)
		}
		for i, key := range n.Keys {
			if directive != "delete" && !strings.HasPrefix(key, "$") {
				p.read(n.Values[i], to.Key(key), at.Key(key), strategic)
			}
		}
	case object.List:
		// An item with no key is a word, or a directive for the whole list.
		if !strategic || slices.ContainsFunc(n.Values, func(item *object.Node) bool { return itemKey(item) == "" }) {
			p.cleared = append(p.cleared, to)
		}
		for i, item := range n.Values {
			p.read(item, to.Key(cmp.Or(itemKey(item), n.Step(i))), at.Item(i), strategic)
		}
	default:
		p.writes = append(p.writes, write{to, at, n.Text})
	}
}

// clears reports whether what was at a place is lost.
func (p *patch) clears(place object.Path) bool { return slices.ContainsFunc(p.cleared, place.Within) }

// value returns what the patch gives a place.
func (p *patch) value(to object.Path) (string, bool) {
	for _, w := range slices.Backward(p.writes) {
		if slices.Equal(w.to, to) {
			return w.text, true
		}
	}
	return "", false
}

// touches reports whether the patch gives something at or below a place.
func (p *patch) touches(place object.Path) bool {
	return slices.ContainsFunc(p.writes, func(w write) bool { return w.to.Within(place) })
}
