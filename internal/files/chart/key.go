package chart

import (
	"regexp"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/rules"
)

// A key is one value of a chart that may have to do with the kubelet's root.
type key struct {
	path object.Path
	// old is what the chart gets now, and value what it should get.
	old, value string
	// roots are the offsets in old at which kubelet paths start. A key with none is a guess.
	roots []int
	// needed is set if the key ends up where the rules want a change, and
	// trusted if it is to be set though they can see no need.
	needed, trusted bool
}

func (k key) wanted() bool { return k.needed || k.trusted }

// marked returns a value for the key that can be told from any other in a rendered chart.
func (k key) marked(mark string) string {
	if k.roots == nil {
		return mark
	}
	marked := k.old
	for _, at := range slices.Backward(k.roots) {
		marked = marked[:at] + mark + marked[at:]
	}
	return marked
}

// isPath reports whether the key's value is one kubelet path and nothing else.
func (k key) isPath() bool {
	return slices.Equal(k.roots, []int{0}) && !strings.ContainsAny(k.value, "\n,:")
}

func (k key) is(other key) bool { return slices.Equal(k.path, other.path) }

func (k key) String() string { return strings.Join(k.path, ".") }

func names(keys []key) []string {
	names := make([]string, len(keys))
	for i, k := range keys {
		names[i] = k.String()
	}
	return names
}

// knownKeys returns the values that hold a kubelet path.
func knownKeys(values *object.Node, move rules.Mover) []key {
	var keys []key
	for at, value := range object.Leaves(values) {
		if moved, roots := move(value.Text); roots != nil {
			keys = append(keys, key{path: at, old: value.Text, value: moved, roots: roots})
		}
	}
	return keys
}

// guessedKeys returns the values that hold no known kubelet path but may take
// one: those that the catalog lists, and those that sound like it.
func guessedKeys(values *object.Node, parts []part, t rules.Target) []key {
	var keys []key
	move := rules.NewMover(t)
	add := func(at object.Path, value string, trusted bool) {
		old := values.Get(at...)
		_, roots := move(old.Str())
		unset := old.Is(object.Null) || old.Is(object.String) && old.Text == "" || old == nil && settable(values, at)
		// Any other text, such as "None", is a choice that the root does not overrule.
		if (unset || strings.HasPrefix(old.Str(), "/") && roots == nil) && !slices.ContainsFunc(keys, key{path: at}.is) {
			keys = append(keys, key{path: at, old: old.Str(), value: value, trusted: trusted})
		}
	}
	for _, p := range parts {
		for _, listed := range t.Catalog.ChartValues(p.name) {
			moved, _ := move(listed.Value)
			add(p.prefix.Key(strings.Split(listed.Key, ".")...), moved, moved != listed.Value)
		}
	}
	likely := regexp.MustCompile(`(?i)(kubelet|device[._-]?plugin|pod[._-]?resource).*(dir|directory|path|root|home|sock|socket)$|kubelet$`)
	for at, value := range object.Leaves(values) {
		if likely.MatchString(strings.Join(at, ".")) || strings.Contains(value.Text, "/kubelet") {
			add(at, t.Layout.Root, false)
		}
	}
	for _, p := range parts {
		for _, ref := range p.valueRefs() {
			if ref.nearRoot || likely.MatchString(strings.Join(ref.path, ".")) {
				add(ref.path, t.Layout.Root, false)
			}
		}
	}
	// A template that tests .Values.kubelet before it reads .Values.kubelet.dir wants a map there.
	all := slices.Clone(keys)
	return slices.DeleteFunc(keys, func(k key) bool {
		return slices.ContainsFunc(all, func(inner key) bool {
			return len(inner.path) > len(k.path) && slices.Equal(inner.path[:len(k.path)], k.path)
		})
	})
}

// settable reports whether the absent value at path can be added without replacing another.
func settable(values *object.Node, at object.Path) bool {
	parent := values.Nearest(at)
	return parent.Is(object.Map) || parent.Is(object.Null)
}

// valuesFor returns the smallest values that give each key its value. helm
// merges maps but replaces lists, so a key in a list brings the whole list.
func valuesFor(keys []key, values *object.Node) *object.Node {
	out := object.NewMap()
	for _, k := range keys {
		for depth := range k.path {
			if at := k.path[:depth]; values.Get(at...).Is(object.List) && out.Get(at...) == nil {
				out = object.Put(out, at, values.Get(at...))
			}
		}
		out = object.Put(out, k.path, object.NewString(k.value))
	}
	return out
}
