package rules

import (
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// strayEntry returns an entry that does not follow the root, if a script puts it
// after a variable in a container that is told the root. Safety: moving the
// variable moves that entry too, and nothing else would say so.
func (p *pod) strayEntry(c *container, a *arg) string {
	if !slices.ContainsFunc(c.refs, func(r pathRef) bool { return r.entry == "" && r.path == p.Layout.Root }) {
		return ""
	}
	for _, ref := range strings.Split(a.value, "$")[1:] {
		name := strings.IndexFunc(ref, func(r rune) bool { return r >= 0x80 || !isNameByte(byte(r)) && !strings.ContainsRune(`{}"`, r) })
		if rest := ref[max(name, 0):]; name > 0 && pathLength(rest) > 1 {
			if entry := rest[1:pathLength(rest)]; p.Layout.Path(entry) != path.Join(p.Layout.Root, entry) {
				return entry
			}
		}
	}
	return ""
}

// unexplained returns an arg without its references, and without the paths that
// lie in a mount with a name of its own.
func (p *pod) unexplained(c *container, a *arg) string {
	rest := replaceRefs(a.value, a.refs, func(int) string { return " " })
	for _, m := range c.mounts {
		if !m.inPlace() && !m.holdsRoot && m.path != "/" {
			rest = strings.ReplaceAll(rest, m.path, " ")
		}
	}
	return rest
}

// strayRoot returns a root that s holds, even without its first slash, where
// this node keeps nothing of that name, as node-exporter's pattern does. A whole
// text that also names the right root is taken to allow for both.
func (e *engine) strayRoot(s, whole string) string {
	for m := range scan(s, e.roots) {
		entry := strings.TrimPrefix(clean(m.tail), "/")
		right := path.Join(m.dir, entry) == e.Layout.Path(entry)
		if !right && (m.dir == e.Layout.Root || !e.namesRootBeside(whole, m.dir[1:])) {
			return m.dir
		}
	}
	return ""
}

func (e *engine) namesRootBeside(s, other string) bool {
	if len(other) > len(e.Layout.Root) {
		s = strings.ReplaceAll(s, other, " ")
	}
	return strings.Contains(s, e.Layout.Root[1:])
}

// strayPaths warns of kubelet paths in the parts of an object that no rule has
// judged, such as a ConfigMap's data or an unknown operator's fields.
func (e *engine) strayPaths(obj *object.Node, judged []object.Path) []Finding {
	var found []Finding
	walk(obj, func(n *object.Node, at object.Path) bool {
		if slices.ContainsFunc(judged, at.Within) {
			return false
		}
		if n.Kind == object.String && strings.Contains(n.Text, "/") {
			if root := e.strayRoot(n.Text, n.Text); root != "" {
				found = append(found, findingf(report.Warning, report.RuleContainerPath, slices.Clone(at),
					"%s holds %s, and no rule knows how it is used, so it is left as it is", strings.Join(at, "."), root).
					causes("whatever reads it may look under the wrong root").byHand("if it is a path on the host, change it for %s", e.Layout.Root))
			}
		}
		return true
	})
	return found
}
