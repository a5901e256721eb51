package release

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/reroot-project/reroot/internal/files/chart"
	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/object"
)

// A layer is one source of a release's values: a document, or one key's value as with --set.
type layer struct {
	// doc is the document, which may be absent, or the value.
	doc tree.Doc
	// key, value and item are set for one key. item is what to remove with it, and is nil if it must stay.
	key   []step
	value *object.Node
	item  tree.Doc
	// inline marks a document that is the release's alone, and file one that others may share.
	inline, file bool
	// inChart names a file of the chart, which is read once that is at hand. optional is set if it may be missing.
	inChart  string
	optional bool
}

// A step of a --set key leads into a map, or into a list if index is set.
type step struct {
	name  string
	index bool
}

func (l layer) path() (at object.Path) {
	for _, s := range l.key {
		at = append(at, s.name)
	}
	return at
}

func (r *Release) addInline(doc tree.Doc) { r.layers = append(r.layers, layer{doc: doc, inline: true}) }

// addString adds the values in the string at a path of doc.
func (r *Release) addString(doc tree.Doc, inline bool, at ...string) {
	docs, err := doc.Inside(at)
	if err != nil {
		r.failf("its values in %s: %w", strings.Join(at, "."), err)
	}
	for _, d := range docs {
		r.layers = append(r.layers, layer{doc: d, inline: inline, file: len(d.Spot(nil).Steps) == 1})
	}
}

// addFile adds the values in a file that a file in dir names.
func (r *Release) addFile(t *tree.Tree, dir, name string, optional bool) {
	if strings.Contains(name, "://") {
		r.failf("one of its values files is a URL, and only charts are fetched")
		return
	}
	docs, err := t.Open(dir, name)
	if err != nil && (!optional || !tree.IsMissing(err)) {
		r.failf("its values: %w", err)
	}
	for _, d := range docs {
		r.layers = append(r.layers, layer{doc: d, file: true})
	}
}

// addSetting adds one key, which is written as for --set. So is its value, unless verbatim is set.
func (r *Release) addSetting(key string, value, item tree.Doc, verbatim bool) {
	steps, err := parseKey(key)
	if err != nil {
		r.failf("its setting %q: %w", key, err)
		return
	}
	n := value.Node()
	if verbatim || n == nil {
		n = object.NewString(n.Str())
	} else if n.Is(object.String) {
		n = typed(n.Text)
	}
	r.layers = append(r.layers, layer{doc: value, key: steps, value: n, item: item})
}

// maxIndex is helm's limit on an index in a --set key.
const maxIndex = 65536

func parseKey(key string) (steps []step, _ error) {
	var name strings.Builder
	end := func() {
		if name.Len() > 0 {
			steps = append(steps, step{name: name.String()})
		}
		name.Reset()
	}
	for i := 0; i < len(key); i++ {
		switch c := key[i]; {
		case c == '\\' && i+1 < len(key):
			i++
			name.WriteByte(key[i])
		case c == '.':
			end()
		case c == '[':
			end()
			digits, _, closed := strings.Cut(key[i+1:], "]")
			index, err := strconv.Atoi(digits)
			if !closed || err != nil || index < 0 || index > maxIndex {
				return nil, errors.New("it has a bad index")
			}
			steps, i = append(steps, step{strconv.Itoa(index), true}), i+len(digits)+1
		default:
			name.WriteByte(c)
		}
	}
	if end(); steps == nil || steps[0].index {
		return nil, errors.New("it names no key")
	}
	return steps, nil
}

// typed returns what helm makes of the value in --set.
func typed(text string) *object.Node {
	_, notInt := strconv.ParseInt(text, 10, 64)
	switch lower := strings.ToLower(text); {
	case lower == "true" || lower == "false":
		return &object.Node{Kind: object.Bool, Text: lower}
	case lower == "null":
		return &object.Node{Kind: object.Null}
	case notInt == nil && (text == "0" || text[0] != '0'):
		return &object.Node{Kind: object.Number, Text: strings.TrimPrefix(text, "+")}
	case strings.HasPrefix(text, "{") && strings.HasSuffix(text, "}"):
		list := object.NewList()
		for item := range strings.SplitSeq(text[1:len(text)-1], ",") {
			list.Values = append(list.Values, typed(item))
		}
		return list
	}
	return object.NewString(text)
}

func set(n *object.Node, key []step, value *object.Node) *object.Node {
	switch {
	case len(key) == 0:
		return value
	case key[0].index:
		i, _ := strconv.Atoi(key[0].name) // parseKey wrote it
		items := slices.Clone(n.Items())
		for len(items) <= i {
			items = append(items, &object.Node{Kind: object.Null})
		}
		items[i] = set(items[i], key[1:], value)
		return object.NewList(items...)
	case !n.Is(object.Map):
		n = object.NewMap()
	}
	return n.With(key[0].name, set(n.Get(key[0].name), key[1:], value))
}

// merge lays values over others as helm does: maps are merged, and all else is replaced.
func merge(under, over *object.Node) *object.Node {
	if !under.Is(object.Map) || !over.Is(object.Map) {
		return over
	}
	for i, key := range over.Keys {
		under = under.With(key, merge(under.Get(key), over.Values[i]))
	}
	return under
}

func (r *Release) merged() *object.Node {
	values := object.NewMap()
	for _, l := range r.layers {
		if l.key != nil {
			values = set(values, l.key, l.value)
		} else if l.doc != nil && l.doc.Node().Is(object.Map) {
			values = merge(values, l.doc.Node())
		}
	}
	return values
}

var errInChart = errors.New("that file is the chart's own")

// Values returns the release's own values, merged. c is its chart.
func (r *Release) Values(c *chart.Chart) (*object.Node, error) {
	for i, l := range r.layers {
		if l.inChart != "" {
			text, ok := c.Values(l.inChart)
			docs, err := tree.Fixed(object.NewString(string(text)), r.Doc.Spot(r.At), errInChart).Inside(nil)
			if err != nil || !ok && !l.optional {
				return nil, fmt.Errorf("it has no values file %q", l.inChart)
			}
			l.doc = docs[0]
			r.layers[i] = l
		}
		switch n := l.doc.Node(); {
		case l.key == nil && tree.Encrypted(n):
			return nil, errors.New("SOPS has encrypted some of its values")
		case l.key == nil && n != nil && !n.Is(object.Map) && !n.Is(object.Null):
			return nil, errors.New("some of its values are no map of keys")
		}
	}
	return r.merged(), nil
}

// Sources returns the documents and the single values that the release's values come from.
func (r *Release) Sources() (docs []tree.Doc) {
	for _, l := range r.layers {
		if l.doc != nil && l.doc.Node() != nil && l.inChart == "" {
			docs = append(docs, l.doc)
		}
	}
	return docs
}

// part returns what a layer has at a path, and the place of that.
func (l layer) part(at object.Path) tree.Doc {
	switch key := l.path(); {
	case l.key == nil && l.doc.Node().Get(at...) != nil:
		return tree.Sub(l.doc, at...)
	case l.key != nil && at.Within(key) && l.value.Get(at[len(key):]...) != nil:
		return tree.Sub(l.doc, at[len(key):]...)
	}
	return nil
}

// hides reports whether a layer keeps what a weaker one has at a path from counting.
func (l layer) hides(at object.Path) bool {
	if l.key != nil {
		return at.Within(l.path()) || l.path().Within(at)
	}
	for depth := 1; depth <= len(at); depth++ {
		if n := l.doc.Node().Get(at[:depth]...); n != nil && (depth == len(at) || !n.Is(object.Map)) {
			return true
		}
	}
	return false
}

// Where returns the place of the value that counts at a path.
func (r *Release) Where(at object.Path) (tree.Doc, bool) {
	for _, l := range slices.Backward(r.layers) {
		if l.hides(at) {
			return l.part(at), l.part(at) != nil
		}
	}
	return nil, false
}

// Set returns the changes that make a setting count. If drop is set, one that is
// needless goes. shared tells the files that hold another chart's values too.
// [Release.Values] must have been called.
func (r *Release) Set(s chart.Setting, drop bool, shared func(file string) bool) ([]tree.Change, error) {
	if drop && s.Needless != nil {
		if changes, err := r.remove(s.Needless); err == nil {
			return changes, nil
		}
	}
	winner := -1
	for i, l := range r.layers {
		if l.hides(s.Path) {
			winner = i
		}
	}
	var why error
	if part, ok := r.Where(s.Path); ok {
		changes, err := part.Edit(tree.InPlace, tree.Edit{Value: s.Value})
		if why = err; err == nil {
			return changes, nil
		}
	} else if winner >= 0 && r.layers[winner].key == nil {
		winner-- // it has a null on the way, which can make room
	}
	// A stronger layer replaces a list whole.
	values, at := r.merged(), s.Path
	for depth := range s.Path {
		if values.Get(s.Path[:depth]...).Is(object.List) {
			at = s.Path[:depth]
			break
		}
	}
	edit := tree.Edit{Path: at, Value: object.Put(values, s.Path, s.Value).Get(at...)}
	for _, l := range homes(r.layers[winner+1:], shared) {
		changes, err := l.doc.Edit(tree.InPlace, edit)
		if why = cmp.Or(why, err); err == nil {
			return changes, nil
		}
	}
	return nil, fmt.Errorf("%s cannot be set: %w", strings.Join(s.Path, "."), cmp.Or(why, errors.New("the release has no place for it that would count")))
}

// homes returns the layers that may take a new key, the best first: the release's
// own values, then a values file, and then a field that it has not used yet.
func homes(layers []layer, shared func(file string) bool) []layer {
	rank := func(l layer) int {
		switch {
		case l.inline && l.doc.Node() != nil:
			return 1
		case l.file && !shared(l.doc.Spot(nil).File):
			return 2
		case l.inline:
			return 3
		}
		return 0
	}
	found := slices.DeleteFunc(slices.Clone(layers), func(l layer) bool { return rank(l) == 0 })
	slices.Reverse(found)
	slices.SortStableFunc(found, func(a, b layer) int { return rank(a) - rank(b) })
	return found
}

func (r *Release) remove(at object.Path) (changes []tree.Change, _ error) {
	for _, l := range r.layers {
		if !l.hides(at) {
			continue
		}
		part := l.part(at)
		if l.key != nil {
			part = l.item
		}
		if part == nil || l.key != nil && !l.path().Within(at) {
			return nil, errors.New("it must stay")
		}
		more, err := part.Edit(tree.InPlace, tree.Edit{})
		if err != nil {
			return nil, err
		}
		changes = append(changes, more...)
	}
	return changes, nil
}

var errSecret = errors.New("it is in a Secret, and fix changes none")

// dataOf returns one key of a ConfigMap or a Secret, or nil. hidden is set if it is encrypted.
func dataOf(holder tree.Doc, key string) (value tree.Doc, hidden bool) {
	n := holder.Node()
	text := cmp.Or(n.Get("stringData", key), n.Get("data", key))
	switch {
	case text == nil:
		return nil, false
	case strings.Contains(text.Text, "ENC["):
		return nil, true
	case n.Str("kind") != "Secret":
		return tree.Sub(holder, "data", key), false
	case n.Get("stringData", key) == nil:
		decoded, err := base64.StdEncoding.DecodeString(text.Text)
		if text = object.NewString(string(decoded)); err != nil || strings.Contains(text.Text, "ENC[") {
			return nil, true
		}
	}
	return tree.Fixed(text, holder.Spot(nil), errSecret), false
}
