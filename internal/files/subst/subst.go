// Package subst fills in Flux's ${VAR} and ${VAR:=default}, and carries an edit
// of the result back to the variable, the default or the text around them.
//
// Call [Vars.Apply] for a document that Flux substitutes, and [Guess] for one of which that is not known.
package subst

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/envsubst"
	"sigs.k8s.io/yaml"

	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/rules"
)

// Vars are the variables of one Flux Kustomization.
type Vars struct {
	Known map[string]Var
	// Unread names a source that cannot be read, and so may define any other.
	Unread string
	// Move moves the kubelet paths in a value.
	Move rules.Mover
	// only, if it is set, picks the names that are variables at all.
	only func(name string) bool
}

// A Var is one variable.
type Var struct {
	Value string
	// Doc is where it is written. It is nil for one that a flag gives.
	Doc    tree.Doc
	Secret bool
	// Hidden names the source that encrypts the value, and Unsure one that cannot be read and may override it.
	Hidden, Unsure string
}

// A Doubt is a value that rests on a variable which is not surely known.
type Doubt struct {
	At   object.Path
	Name string
	// Source is what cannot be read, or "" if nothing defines the variable.
	Source string
	// Left is set if the reference still stands in the value, for want of anything to put there.
	Left bool
}

// A Doc is a document with its variables filled in.
type Doc struct {
	raw  tree.Doc
	node *object.Node
	vars Vars

	Doubts []Doubt
	// Used are the variables that were filled in.
	Used []Var
}

// Apply fills in a document.
func (v Vars) Apply(raw tree.Doc) *Doc {
	d := &Doc{raw: raw, vars: v}
	d.node = d.fill(raw.Node(), nil)
	return d
}

// Only fills in the variables that are known, and leaves all else as it is.
func (v Vars) Only(raw tree.Doc) *Doc {
	v.only = func(name string) bool { _, known := v.Known[name]; return known }
	if len(v.Known) == 0 {
		return &Doc{raw: raw, node: raw.Node(), vars: v}
	}
	return v.Apply(raw)
}

// Guess fills in a document that no known Kustomization applies. A shell or a
// dashboard may own a ${NAME} just as well, so it takes for Flux's only those that are known, and those with a default in
// a path on the host or of a mount, where no shell is. If all is set, it takes every one.
func Guess(raw tree.Doc, v Vars, all bool) *Doc {
	if !all {
		inPaths := map[string]bool{}
		for at, value := range object.Leaves(raw.Node()) {
			if strings.Contains(value.Text, "${") && (slices.Contains(at, "hostPath") || slices.Contains(at, "mountPath")) {
				for _, p := range split(value.Text) {
					inPaths[p.name] = inPaths[p.name] || p.hasDefault()
				}
			}
		}
		v.only = func(name string) bool { _, known := v.Known[name]; return name != "" && (known || inPaths[name]) }
	}
	return v.Apply(raw)
}

// MayGuess reports whether [Guess] may find a variable in a text.
func (v Vars) MayGuess(text []byte) bool {
	for done := 0; ; done += 2 {
		i := bytes.Index(text[done:], []byte("${"))
		if i < 0 {
			return false
		}
		done += i
		m := reference.FindSubmatch(text[done:min(done+256, len(text))])
		if m == nil {
			continue
		}
		before := text[max(done-64, 0):done]
		if _, known := v.Known[string(m[1])]; known || len(m[2]) > 0 && bytes.Contains(before, []byte("ath")) {
			return true
		}
	}
}

// A piece is a stretch of a string: plain text, or one reference.
type piece struct {
	text string
	// name is a reference's variable, and value what the piece comes to.
	name, value string
}

var reference = regexp.MustCompile(`^\$\{#?(\w+)(:?=|:[-?+])?`)

func (p piece) hasDefault() bool {
	m := reference.FindStringSubmatch(p.text)
	return m != nil && m[2] != ""
}

// split cuts s at its references, and at each $$, which stands for one $.
func split(s string) (pieces []piece) {
	for s != "" {
		p := piece{text: s}
		switch next := strings.IndexByte(s[1:], '$'); {
		case strings.HasPrefix(s, "$$"):
			p.text = "$$"
		case reference.MatchString(s) && closing(s) > 0:
			p.text, p.name = s[:closing(s)], reference.FindStringSubmatch(s)[1]
		case next >= 0:
			p.text = s[:next+1]
		}
		p.value = p.text
		pieces, s = append(pieces, p), s[len(p.text):]
	}
	return pieces
}

// closing returns the length of the reference that s starts with, or 0 if it has no end.
func closing(s string) int {
	for i, depth := 0, 0; i < len(s); i++ {
		if strings.HasPrefix(s[i:], "${") {
			depth++
		} else if s[i] == '}' {
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return 0
}

// expand returns the pieces of s with their values. note is told of each variable that is asked for.
func (v Vars) expand(s string, note func(name string, left bool)) []piece {
	pieces := split(s)
	for i, p := range pieces {
		switch {
		case p.text == "$$" && v.only == nil:
			pieces[i].value = "$"
		case p.name == "":
		case v.only != nil && !v.only(p.name):
			pieces[i].name = ""
		default:
			var asked []string
			hidden := false
			value, err := envsubst.Eval(p.text, func(name string) (string, bool) {
				found, ok := v.Known[name]
				asked, hidden = append(asked, name), hidden || found.Hidden != ""
				return found.Value, ok
			})
			if err == nil && !hidden {
				pieces[i].value = value
			}
			for _, name := range asked {
				note(name, err != nil || hidden)
			}
		}
	}
	return pieces
}

func join(pieces []piece) (text, value string) {
	var texts, values strings.Builder
	for _, p := range pieces {
		texts.WriteString(p.text)
		values.WriteString(p.value)
	}
	return texts.String(), values.String()
}

func (d *Doc) fillString(s string, at object.Path) string {
	if !strings.Contains(s, "$") {
		return s
	}
	_, value := join(d.vars.expand(s, func(name string, left bool) {
		found, known := d.vars.Known[name]
		source := d.vars.Unread
		if known {
			d.Used, source = append(d.Used, found), found.Hidden+found.Unsure
		}
		if left || source != "" {
			d.Doubts = append(d.Doubts, Doubt{slices.Clone(at), name, source, left})
		}
	}))
	return value
}

func (d *Doc) fill(n *object.Node, at object.Path) *object.Node {
	if n == nil {
		return nil
	}
	if n.Kind == object.String {
		if text := d.fillString(n.Text, at); text != n.Text {
			return retyped(n.Text, text)
		}
		return n
	}
	out, changed := &object.Node{Kind: n.Kind}, false
	for i, value := range n.Values {
		filled := d.fill(value, append(at, n.Step(i)))
		out.Values, changed = append(out.Values, filled), changed || filled != value
		if n.Kind == object.Map {
			key := d.fillString(n.Keys[i], at)
			out.Keys, changed = append(out.Keys, key), changed || key != n.Keys[i]
		}
	}
	if !changed {
		return n
	}
	return out
}

// retyped returns what a string becomes. Flux substitutes in YAML that it has written
// itself, with no needless quotes, so "${ON}" may become a boolean.
func retyped(raw, text string) *object.Node {
	if written, err := yaml.Marshal(raw); err == nil && !strings.ContainsRune(`"'|>`, rune(written[0])) {
		if docs, err := manifest.Objects([]byte("v: " + text)); err == nil && len(docs) == 1 && !docs[0].Get("v").Is(object.String) {
			return docs[0].Get("v")
		}
	}
	return object.NewString(text)
}

// Node returns the document as it is filled in.
func (d *Doc) Node() *object.Node { return d.node }

// Raw returns the document as it was given.
func (d *Doc) Raw() tree.Doc { return d.raw }

// Spot implements [tree.Doc].
func (d *Doc) Spot(at object.Path) tree.Spot { return d.raw.Spot(at) }

// Inside implements [tree.Doc].
func (d *Doc) Inside(at object.Path) ([]tree.Doc, error) {
	raws, rawErr := d.raw.Inside(at)
	if object.Equal(d.node.Get(at...), d.raw.Node().Get(at...)) && rawErr != nil {
		return nil, rawErr
	}
	docs, err := tree.Fixed(d.node, d.Spot(at), errShape).Inside(at)
	if err == nil && rawErr == nil && len(raws) == len(docs) {
		for i, doc := range docs {
			docs[i] = &Doc{raw: raws[i], node: doc.Node(), vars: d.vars}
		}
	}
	return docs, err
}
