package manifest

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/reroot-project/reroot/internal/object"
)

// A style is how a document is laid out, and writes new values to match. Where
// its methods take a node called like, that is a neighbour whose quotes, brackets
// and order of keys they copy. It may be nil.
type style struct {
	json bool
	// indent is how far a map stands in from its key, listIndent the same for a
	// list's dashes, and dash how far an item stands in from its dash.
	indent, listIndent, dash int
	// colon and comma are the separators inside brackets.
	colon, comma string
	// margin is the line break and indentation before a member inside brackets,
	// if members have lines of their own; step is one level more.
	margin, step string
}

func (s *splicer) styleOf(doc *yaml.Node) style {
	st := style{json: s.json, indent: 2, listIndent: -1, dash: 2, colon: ": ", comma: ", "}
	if s.json && !bytes.Contains(s.text, []byte(`": `)) {
		st.colon, st.comma = ":", ","
	}
	if first := s.skipBlank(s.start(doc) + 1); isFlow(doc) && s.lineOf(first) > doc.Line {
		st.step = string(s.text[s.lineStart(first):first])
	}
	indented := false
	var look func(y *yaml.Node)
	look = func(y *yaml.Node) {
		for i := 0; isBlock(y) && i < len(y.Content) && (!indented || st.listIndent < 0); i++ {
			if value := y.Content[i]; y.Kind == yaml.MappingNode && i%2 == 1 && isBlock(value) {
				_, column := s.position(s.start(value))
				if by := column - y.Content[i-1].Column; value.Kind == yaml.SequenceNode && st.listIndent < 0 {
					st.listIndent = by
				} else if value.Kind == yaml.MappingNode && !indented {
					st.indent, indented = max(by, 1), true
				}
			}
			look(y.Content[i])
		}
	}
	look(doc)
	if st.listIndent < 0 {
		st.listIndent = st.indent
	}
	return st
}

// neighbour returns the node in like whose style the i-th member of n copies.
func neighbour(n *object.Node, i int, like *yaml.Node) *yaml.Node {
	if like == nil || len(like.Content) == 0 {
		return like
	}
	var found *yaml.Node
	for j, y := range like.Content {
		if like.Kind == yaml.MappingNode && j%2 == 0 {
			continue
		}
		if y.Kind == yaml.AliasNode {
			y = y.Alias
		}
		if like.Kind == yaml.MappingNode && n.Kind == object.Map && like.Content[j-1].Value == n.Keys[i] {
			return y
		}
		if resembles(y, n.Values[i]) || found == nil && like.Kind == yaml.SequenceNode {
			found = y
		}
	}
	return found
}

// resembles reports whether y is a string like n, or a map with all its keys.
func resembles(y *yaml.Node, n *object.Node) bool {
	if n.Kind != object.Map {
		return n.Kind == object.String && y.Tag == "!!str"
	}
	return y.Kind == yaml.MappingNode && !slices.ContainsFunc(n.Keys, func(key string) bool { return keyIndex(y, key) < 0 })
}

func keyIndex(y *yaml.Node, key string) int {
	for i := 0; y != nil && y.Kind == yaml.MappingNode && i < len(y.Content); i += 2 {
		if y.Content[i].Value == key {
			return i
		}
	}
	return -1
}

// order returns the indexes of n's members: the keys that like has come in its order.
func order(n *object.Node, like *yaml.Node) []int {
	all := make([]int, len(n.Values))
	for i := range all {
		all[i] = i
	}
	if n.Kind == object.Map {
		rank := func(i int) int {
			if at := keyIndex(like, n.Keys[i]); at >= 0 {
				return at
			}
			return math.MaxInt32
		}
		slices.SortStableFunc(all, func(a, b int) int { return rank(a) - rank(b) })
	}
	return all
}

// nested returns the lines of a list or map that is the value of a key which
// stands in by indent.
func (st style) nested(n *object.Node, like *yaml.Node, indent int) []string {
	if n.Kind == object.List {
		return st.block(n, like, indent+st.listIndent)
	}
	return st.block(n, like, indent+st.indent)
}

// block returns the lines of a list's items or a map's keys.
func (st style) block(n *object.Node, like *yaml.Node, indent int) []string {
	var lines []string
	margin := strings.Repeat(" ", indent)
	for _, i := range order(n, like) {
		value, near := n.Values[i], neighbour(n, i, like)
		head := "-" + strings.Repeat(" ", max(st.dash-1, 1))
		if n.Kind == object.Map {
			head = st.key(n.Keys[i], like, false) + ": "
		}
		switch {
		case len(value.Values) == 0 || near != nil && isFlow(near) && len(near.Content) > 0:
			if literal := st.literal(value, indent); literal != nil {
				lines = append(append(lines, margin+head+literal[0]), literal[1:]...)
			} else {
				lines = append(lines, margin+head+st.inline(value, near, false))
			}
		case n.Kind == object.Map:
			lines = append(append(lines, margin+strings.TrimSuffix(head, " ")), st.nested(value, near, indent)...)
		default:
			item := st.block(value, near, indent+len(head))
			item[0] = margin + head + item[0][indent+len(head):]
			lines = append(lines, item...)
		}
	}
	return lines
}

// literal returns the header and lines of a "|" scalar, if n is a string of
// several lines that can be written as one.
func (st style) literal(n *object.Node, indent int) []string {
	body, ended := strings.CutSuffix(n.Text, "\n")
	if !strings.Contains(n.Text, "\n") || strings.TrimSpace(body) != body || body == "" || !isPrintable(strings.ReplaceAll(body, "\n", "")) {
		return nil
	}
	lines := []string{"|-"}
	if ended {
		lines[0] = "|"
	}
	for line := range strings.SplitSeq(body, "\n") {
		if line != "" {
			line = strings.Repeat(" ", indent+max(st.indent, st.dash)) + line
		}
		lines = append(lines, line)
	}
	return lines
}

// inline returns n as a scalar, or in brackets.
func (st style) inline(n *object.Node, like *yaml.Node, flow bool) string {
	switch n.Kind {
	case object.Null:
		return "null"
	case object.Bool, object.Number:
		return n.Text
	case object.String:
		return st.text(n.Text, like, flow)
	}
	inner, gap, closing := st, st.comma, ""
	oneLine := like != nil && len(like.Content) > 0 && like.Line == like.Content[len(like.Content)-1].Line
	if inner.margin = ""; st.margin != "" && st.step != "" && !oneLine && len(n.Values) > 0 {
		inner.margin, closing = st.margin+st.step, st.margin
		gap = "," + inner.margin
	}
	var members []string
	for _, i := range order(n, like) {
		members = append(members, inner.member(n, i, like))
	}
	body := inner.margin + strings.Join(members, gap) + closing
	if n.Kind == object.List {
		return "[" + body + "]"
	}
	return "{" + body + "}"
}

// member returns one item, or one key and its value, as written inside brackets.
func (st style) member(n *object.Node, i int, like *yaml.Node) string {
	value := st.inline(n.Values[i], neighbour(n, i, like), true)
	if n.Kind == object.List {
		return value
	}
	return st.key(n.Keys[i], like, true) + st.colon + value
}

func (st style) key(key string, parent *yaml.Node, flow bool) string {
	var like *yaml.Node
	if parent != nil && parent.Kind == yaml.MappingNode && len(parent.Content) > 0 {
		like = parent.Content[0]
	}
	return st.text(key, like, flow)
}

func (st style) text(s string, like *yaml.Node, flow bool) string {
	var quotes yaml.Style
	if like != nil {
		quotes = like.Style & (yaml.SingleQuotedStyle | yaml.DoubleQuotedStyle)
	}
	switch {
	case st.json || !isPrintable(s):
		return doubleQuoted(s)
	case quotes == 0 && canBePlain(s, flow):
		return s
	case quotes == yaml.SingleQuotedStyle || strings.Contains(s, `"`):
		return "'" + strings.ReplaceAll(s, "'", "''") + "'"
	}
	return doubleQuoted(s)
}

// doubleQuoted returns s as a string that JSON and YAML read alike.
func doubleQuoted(s string) string {
	var b strings.Builder
	for _, r := range object.Quote(s) {
		if r >= 0x7F && r <= 0x9F || r >= 0xFFFE && r <= 0xFFFF || r == 0xFEFF { // JSON allows these bare, and YAML does not
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

func isPrintable(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsGraphic(r) })
}

// canBePlain reports whether s, with no quotes, is read back as the same string.
func canBePlain(s string, flow bool) bool {
	if flow && strings.ContainsAny(s, ",[]{}?") || !isPrintable(s) || s == "<<" {
		return false
	}
	if strings.HasPrefix(s, "/") && wordLength([]byte(s)) == len(s) {
		return true // most are paths, for which no parser need be started
	}
	docs, err := decodeYAML([]byte("- " + s))
	if err != nil || len(docs) != 1 || len(docs[0].Content) != 1 {
		return false
	}
	y := docs[0].Content[0]
	kind, text := scalarValue(y)
	return y.Kind == yaml.ScalarNode && y.Tag == "!!str" && y.Style == 0 && kind == object.String && text == s &&
		!strings.HasPrefix(s, "---") && !strings.HasPrefix(s, "...") && (!flow || s[0] != ':')
}
