package subst

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/object"
)

var errShape = errors.New("a variable gives that part its shape")

// Edit implements [tree.Doc]. Where the kubelet's path comes from a variable or a default, that is what changes.
func (d *Doc) Edit(way tree.Way, edits ...tree.Edit) (changes []tree.Change, _ error) {
	var rawEdits []tree.Edit
	for _, e := range edits {
		old := d.raw.Node().Get(e.Path...)
		switch {
		case !d.hasVariable(old):
			rawEdits = append(rawEdits, tree.Edit{Path: e.Path, Value: d.escaped(e.Value)})
		case !old.Is(object.String) || !e.Value.Is(object.String):
			return nil, errShape
		default:
			text, more, err := d.unexpand(old.Text, e.Value.Text)
			if err != nil {
				return nil, err
			}
			if changes = append(changes, more...); text != old.Text {
				rawEdits = append(rawEdits, tree.Edit{Path: e.Path, Value: object.NewString(text)})
			}
		}
	}
	if rawEdits == nil {
		return changes, nil
	}
	more, err := d.raw.Edit(way, rawEdits...)
	return append(changes, more...), err
}

func (d *Doc) pieces(s string) []piece { return d.vars.expand(s, func(string, bool) {}) }

func (d *Doc) hasVariable(n *object.Node) bool {
	for _, value := range object.Leaves(n) {
		if slices.ContainsFunc(d.pieces(value.Text), func(p piece) bool { return p.name != "" }) {
			return true
		}
	}
	return false
}

var escapes = strings.NewReplacer("$$", "$$$$", "${", "$${")

func (d *Doc) escape(s string) string {
	if d.vars.only != nil { // it is not known that anything would take the escapes out
		return s
	}
	return escapes.Replace(s)
}

// escaped returns what must be written for n to come out.
func (d *Doc) escaped(n *object.Node) *object.Node {
	for at, value := range object.Leaves(n) {
		if text := d.escape(value.Text); text != value.Text {
			n = object.Put(n, at, object.NewString(text))
		}
	}
	return n
}

// unexpand returns what to write in place of raw, and the changes to variables, for it to come to want.
func (d *Doc) unexpand(raw, want string) (string, []tree.Change, error) {
	pieces := d.pieces(raw)
	moved := slices.Clone(pieces)
	var variables []string
	for i, p := range pieces {
		moved[i].text, _ = d.vars.Move(p.text)
		moved[i].value, _ = d.vars.Move(p.value)
		if d.vars.Known[p.name].Value != "" && moved[i].value != p.value {
			variables = append(variables, p.name)
		}
	}
	text, value := join(moved)
	if value != want {
		text, err := d.respell(pieces, want)
		return text, nil, err
	}
	var changes []tree.Change
	for _, name := range variables {
		v := d.vars.Known[name]
		if v.Doc == nil {
			return "", nil, fmt.Errorf("the path comes from %s, which --var gives: change it where it is set", name)
		}
		value, _ := d.vars.Move(v.Value)
		more, err := v.Doc.Edit(tree.InPlace, tree.Edit{Value: object.NewString(value)})
		if err != nil {
			return "", nil, fmt.Errorf("the path comes from the variable %s, and %w", name, err)
		}
		changes = append(changes, more...)
	}
	return text, changes, nil
}

// respell keeps the pieces at both ends that want shares, and writes out what is between them.
// A variable is only ever given up for a path that must not follow it, as device-plugins must not.
func (d *Doc) respell(pieces []piece, want string) (string, error) {
	head, tail := "", ""
	for len(pieces) > 0 && strings.HasPrefix(want, pieces[0].value) {
		head, want, pieces = head+pieces[0].text, want[len(pieces[0].value):], pieces[1:]
	}
	for last := len(pieces) - 1; last >= 0 && strings.HasSuffix(want, pieces[last].value); last-- {
		tail, want, pieces = pieces[last].text+tail, strings.TrimSuffix(want, pieces[last].value), pieces[:last]
	}
	for _, p := range pieces {
		if _, roots := d.vars.Move(p.value); p.name != "" && (roots == nil || d.vars.Known[p.name].Secret) {
			return "", fmt.Errorf("the variable %s is in the way: edit it by hand", p.name)
		}
	}
	return head + d.escape(want) + tail, nil
}
