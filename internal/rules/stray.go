package rules

import (
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// strayEntry returns an entry that does not follow the root, if a script puts it
// after a variable in a container that is told the root.
func (p *pod) strayEntry(c *container, t *text) string {
	if !slices.ContainsFunc(c.mentions, func(m mention) bool { return m.entry == "" && m.path == p.Layout.Root }) {
		return ""
	}
	for _, ref := range strings.Split(t.value, "$")[1:] {
		name := strings.IndexFunc(ref, func(r rune) bool { return r >= 0x80 || !isNameByte(byte(r)) && !strings.ContainsRune(`{}"`, r) })
		if rest := ref[max(name, 0):]; name > 0 && pathLength(rest) > 1 {
			if entry := rest[1:pathLength(rest)]; p.Layout.Path(entry) != path.Join(p.Layout.Root, entry) {
				return entry
			}
		}
	}
	return ""
}

// unexplained returns a text without its mentions, and without the paths that
// lie in a mount with a name of its own.
func (p *pod) unexplained(c *container, t *text) string {
	var b strings.Builder
	done := 0
	for _, m := range t.mentions {
		b.WriteString(t.value[done:m.start] + " ")
		done = m.end
	}
	rest := b.String() + t.value[done:]
	for _, m := range c.mounts {
		if !m.inPlace() && !m.holdsRoot && m.path != "/" {
			rest = strings.ReplaceAll(rest, m.path, " ")
		}
	}
	return rest
}

// strayRoot returns a root that s holds, even without its first slash, where
// this node keeps nothing of that name. A whole text that also names the right
// root is taken to allow for both.
func (e *engine) strayRoot(s, whole string) string {
	for _, b := range e.bases {
		name := b.dir[1:]
		if b.entry != "" || b.hearsay || !strings.Contains(s, name) {
			continue
		}
		parts := strings.Split(s, name)
		for i, after := range parts[1:] {
			if before := parts[i]; before != "" && isNameByte(before[len(before)-1]) || after != "" && isNameByte(after[0]) {
				continue
			}
			entry := strings.TrimPrefix(clean(after[:pathLength(after)]), "/")
			right := strings.TrimSuffix(b.dir+"/"+entry, "/") == e.Layout.Path(entry)
			if !right && (b.dir == e.Layout.Root || !e.namesRootBeside(whole, name)) {
				return b.dir
			}
		}
		s = strings.Join(parts, " ") // so that a shorter root is not found inside this one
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
