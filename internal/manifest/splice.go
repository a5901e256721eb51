package manifest

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/reroot-project/reroot/internal/object"
)

// A splicer works out the smallest changes to a text that make it say new
// values. It walks a document in the order in which it is written.
type splicer struct {
	*source
	style   style
	splices []splice
	// anchors holds what each anchor stands for once the text is changed. An
	// alias that must say something else is written out.
	anchors map[*yaml.Node]*object.Node
	// written converts the values that only aliases and merges make use of.
	written *converter
	// chomped and keepPadding are set by lines added to a text with no last line break.
	chomped, keepPadding bool
}

type splice struct {
	span
	text string
}

// A slot is where a value stands.
type slot struct {
	// flow is set inside brackets or braces.
	flow bool
	// key is set for the value of a block map.
	key *yaml.Node
	// was is the value that stands there now, if that is known.
	was *object.Node
}

func (s *splicer) put(start, end int, text string) {
	s.splices = append(s.splices, splice{span{start, end}, text})
}

// putAfter inserts the lines of n after the last line of y. Where the text has
// no last line break, that break matters to a "|" scalar on either side.
func (s *splicer) putAfter(y *yaml.Node, n *object.Node, lines []string) {
	at := s.linesEnd(y)
	if at == len(s.text) && s.padding > 0 {
		if leaf := lastLeaf(y); isBlockScalar(leaf) && !s.chomped && !strings.HasSuffix(leaf.Value, "\n") {
			if header := s.start(leaf) + 1; s.at(header) != '-' {
				s.put(header, header, "-")
			}
		}
		for len(n.Values) > 0 {
			n = n.Values[len(n.Values)-1]
		}
		s.chomped, s.keepPadding = true, strings.HasSuffix(n.Text, "\n")
	}
	eol := s.lineBreak(at)
	s.put(at, at, strings.Join(lines, eol)+eol)
}

// patch returns the changes, for a text that has lead more bytes at its start.
// Of insertions at one place, those for inner values were made first and come first.
func (s *splicer) patch(lead int) Patch {
	slices.SortStableFunc(s.splices, func(a, b splice) int { return a.start - b.start })
	return Patch{lead, s.splices, string(s.text[len(s.text)-s.padding:]), s.keepPadding}
}

func (s *splicer) document(y *yaml.Node, was, want *object.Node) {
	s.style, s.anchors, s.written = s.styleOf(y), map[*yaml.Node]*object.Node{}, newConverter(0)
	if !s.json && bytes.Contains(s.text, []byte("*")) {
		_, _ = s.written.convert(y, 0) // for its anchors; it has been converted once without error
		// An alias may stand for a value that changes, so all must be walked.
		was = nil
	}
	s.value(y, want, slot{was: was})
}

// value makes y say want.
func (s *splicer) value(y *yaml.Node, want *object.Node, in slot) {
	switch {
	case want == in.was: // edits share what they leave alone
	case y.Kind == yaml.AliasNode:
		if !object.Equal(s.anchors[y.Alias], want) {
			s.replace(y, want, in)
		}
	case y.Kind == yaml.ScalarNode:
		if kind, text := scalarValue(y); kind != want.Kind || text != want.Text {
			if kind != object.String || want.Kind != object.String || !s.editString(y, want.Text, in) {
				s.replace(y, want, in)
			}
		}
	case len(y.Content) == 0 && len(want.Values) > 0:
		s.replace(y, want, in)
	case y.Kind == yaml.SequenceNode && want.Kind == object.List:
		s.list(y, want, in)
	case y.Kind == yaml.MappingNode && want.Kind == object.Map:
		s.mapping(y, want, in)
	default:
		s.replace(y, want, in)
	}
	if y.Anchor != "" {
		s.anchors[y] = want
	}
}

// asWritten returns what y says before any change.
func (s *splicer) asWritten(y *yaml.Node) *object.Node {
	s.written.aliased = 0
	n, _ := s.written.convert(y, 0) // it has been converted once without error
	return n
}

func (s *splicer) list(y *yaml.Node, want *object.Node, in slot) {
	surplus := len(y.Content) - len(want.Values)
	if surplus > 0 && (isFlow(y) || len(want.Values) == 0 || in.key == nil) {
		s.replace(y, want, in)
		return
	}
	left := want.Values
	for i, item := range y.Content {
		if surplus > 0 && (len(left) == 0 || !object.Equal(s.asWritten(item), left[0])) {
			s.put(s.dashLine(y, item), s.linesEnd(item), "")
			surplus--
			continue
		}
		s.value(item, left[0], slot{flow: isFlow(y), was: in.was.Get(strconv.Itoa(i))})
		left = left[1:]
	}
	if len(left) > 0 {
		s.extend(y, object.NewList(left...))
	}
}

// dashLine returns the start of the line with an item's dash.
func (s *splicer) dashLine(list, item *yaml.Node) int {
	_, column := s.position(s.start(list))
	line := item.Line
	for line > 1 && s.at(s.offset(line, column)) != '-' {
		line--
	}
	return s.lines[line-1]
}

func (s *splicer) mapping(y *yaml.Node, want *object.Node, in slot) {
	had, wanted := byKey(in.was), byKey(want)
	last := make(map[string]int, len(want.Keys)) // of a repeated key, the last counts
	for i := 0; i < len(y.Content); i += 2 {
		if key := y.Content[i]; !isMerge(key) {
			last[keyText(key)] = i
		}
	}
	gone := func(i int) bool { return !isMerge(y.Content[i]) && wanted[keyText(y.Content[i])] == nil }
	if s.isBarePair(y) && len(want.Keys) > 1 || !s.dropKeys(y, gone) {
		s.replace(y, want, in)
		return
	}

	var merged []*object.Node
	for i := 0; i < len(y.Content); i += 2 {
		key, value := y.Content[i], y.Content[i+1]
		at := slot{flow: isFlow(y)}
		if !at.flow {
			at.key = key
		}
		if key.Anchor != "" && !gone(i) {
			s.anchors[key] = s.asWritten(key)
		}
		switch {
		case isMerge(key):
			merged = append(merged, s.merges(value, at)...)
		case gone(i):
		case last[keyText(key)] == i:
			at.was = had[keyText(key)]
			s.value(value, wanted[keyText(key)], at)
		default:
			s.value(value, s.asWritten(value), at)
		}
	}
	// What a merge does not bring, or brings wrong, becomes a key of this map.
	added := object.NewMap()
	for i, key := range want.Keys {
		if _, own := last[key]; own {
			continue
		}
		from := slices.IndexFunc(merged, func(m *object.Node) bool { return m.Get(key) != nil })
		if from < 0 || !object.Equal(merged[from].Get(key), want.Values[i]) {
			added.Keys, added.Values = append(added.Keys, key), append(added.Values, want.Values[i])
		}
	}
	if added.Keys != nil {
		s.extend(y, added)
	}
}

// dropKeys takes out of a map the keys that are gone, by their indexes in its
// content. It does nothing, and returns false, if the map must be written anew.
func (s *splicer) dropKeys(y *yaml.Node, gone func(i int) bool) bool {
	var cuts []span
	kept := false
	for i := 0; i < len(y.Content); i += 2 {
		if !gone(i) {
			kept = true
			continue
		}
		value := y.Content[i+1]
		switch key := y.Content[i]; {
		case isFlow(y) && kept:
			cuts = append(cuts, span{s.end(y.Content[i-1]), s.end(value)})
		case isFlow(y):
			cuts = []span{{s.skipBlank(s.start(y) + 1), s.skipBlank(s.skipBlank(s.end(value)) + 1)}}
		case len(bytes.Trim(s.text[s.lines[key.Line-1]:s.offset(key.Line, key.Column)], " ")) > 0: // it shares its line with a dash
			return false
		default:
			cuts = append(cuts, span{s.lines[key.Line-1], s.linesEnd(value)})
		}
	}
	if cuts != nil && !kept {
		return false
	}
	for _, cut := range cuts {
		s.put(cut.start, cut.end, "")
	}
	return true
}

// byKey indexes a map's values, since one map may have very many.
func byKey(n *object.Node) map[string]*object.Node {
	if n == nil {
		return nil
	}
	values := make(map[string]*object.Node, len(n.Keys))
	for i, key := range n.Keys {
		values[key] = n.Values[i]
	}
	return values
}

// merges returns the maps that the value of a "<<" key will bring.
func (s *splicer) merges(y *yaml.Node, in slot) []*object.Node {
	if y.Kind == yaml.SequenceNode {
		var all []*object.Node
		for _, item := range y.Content {
			all = append(all, s.merges(item, slot{flow: isFlow(y)})...)
		}
		return all
	}
	brings, written := s.anchors[y.Alias], s.asWritten(y)
	// An anchor that has gained a key would give it to every map that merges it.
	if brings == nil || len(brings.Values) != len(written.Values) {
		brings = written
		s.value(y, written, in)
	}
	if brings.Kind == object.List {
		return brings.Values
	}
	return []*object.Node{brings}
}

// replace writes want in place of all of y.
func (s *splicer) replace(y *yaml.Node, want *object.Node, in slot) {
	start, end := s.start(y), s.end(y)
	like := y
	if y.Kind == yaml.AliasNode {
		like = y.Alias
	}
	if in.key != nil && (isBlock(y) || len(want.Values) > 0 && (!isFlow(like) || len(like.Content) == 0)) {
		// The value goes on lines of its own, or leaves them.
		start = s.afterProperties(y)
		if y.Anchor == "" {
			start = s.skipBlank(s.end(in.key)) + 1
		}
		if len(want.Values) == 0 {
			s.put(start, end, " "+s.style.inline(want, like, false))
			return
		}
		if !isAbsent(y) {
			s.put(start, end, "")
		}
		s.putAfter(y, want, s.style.nested(want, like, in.key.Column-1))
		return
	}

	text := s.style.inline(want, like, in.flow)
	if y.Style&yaml.TaggedStyle != 0 && y.Anchor == "" {
		start = s.offset(y.Line, y.Column) // the tag is the old value's
	} else if isAbsent(y) && start > 0 && !isSpace(s.at(start-1)) {
		if s.at(start) == ' ' && (s.at(start+1) == '\n' || s.at(start+1) == '\r') {
			end++
		}
		text = " " + text
	}
	s.put(start, end, text)
}

// extend adds the items or keys of more to the list or map y, which has some.
func (s *splicer) extend(y *yaml.Node, more *object.Node) {
	last := y.Content[len(y.Content)-1]
	if isBlock(y) {
		_, column := s.position(s.start(y))
		st := s.style
		if y.Kind == yaml.SequenceNode && isBlock(last) && s.dashLine(y, last) == s.lines[last.Line-1] {
			st.dash = last.Column - column
		}
		s.putAfter(y, more, st.block(more, y, column-1))
		return
	}

	// Members are set apart as the first is from the bracket, or by a comma.
	open := s.start(y) + 1
	gap, st := s.style.comma, s.style
	if first := s.skipBlank(open); s.lineOf(first) > s.lineOf(open-1) {
		indent := string(s.text[s.lineStart(first):first])
		st.margin = s.lineBreak(s.lineStart(first)) + indent
		gap = "," + st.margin
	}
	var b strings.Builder
	for i := range more.Values {
		b.WriteString(gap + st.member(more, i, y))
	}
	s.put(s.end(last), s.end(last), b.String())
}
