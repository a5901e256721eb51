package manifest

import (
	"bytes"
	"slices"
	"sort"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// A source is a text, in which it finds where nodes begin and end. The parser
// gives only the line and column of a node's start.
type source struct {
	// text always ends in a line break: padding is what was added for that.
	text    []byte
	padding int
	// lines holds the offset of each line's start, and then the text's length.
	lines []int
	json  bool
	// last is the latest answer of offset, from which another column on the
	// same line is counted: minified JSON is one long line.
	last struct{ line, column, offset int }
}

func newSource(text []byte, json bool) *source {
	s := &source{text: text, lines: []int{0}, json: json}
	for i, c := range text {
		switch {
		case c == '\n', c == '\r' && !bytes.HasPrefix(text[i:], []byte("\r\n")):
			s.lines = append(s.lines, i+1)
		case c >= 0xC2 && !json: // YAML 1.1 has three more line breaks
			if r, size := utf8.DecodeRune(text[i:]); r == '\u0085' || r == '\u2028' || r == '\u2029' {
				s.lines = append(s.lines, i+size)
			}
		}
	}
	if len(text) == 0 || text[len(text)-1] != '\n' && text[len(text)-1] != '\r' {
		eol := s.lineBreak(s.lines[len(s.lines)-1])
		s.text, s.padding = slices.Concat(text, []byte(eol)), len(eol)
		s.lines = append(s.lines, len(s.text))
	}
	return s
}

// lineBreak returns the line break in use just before an offset that starts a line.
func (s *source) lineBreak(at int) string {
	for _, eol := range []string{"\r\n", "\r"} {
		if bytes.HasSuffix(s.text[:at], []byte(eol)) {
			return eol
		}
	}
	return "\n"
}

// at returns the byte at an offset, and a line break past the end.
func (s *source) at(i int) byte {
	if i >= len(s.text) {
		return '\n'
	}
	return s.text[i]
}

func (s *source) offset(line, column int) int {
	i, from := s.lines[min(max(line, 1), len(s.lines))-1], 1
	if s.last.line == line {
		i, from = s.last.offset, s.last.column
	}
	for ; from > max(column, 1); from-- {
		_, size := utf8.DecodeLastRune(s.text[:i])
		i -= size
	}
	for ; from < column && i < len(s.text); from++ {
		_, size := utf8.DecodeRune(s.text[i:])
		i += size
	}
	s.last.line, s.last.column, s.last.offset = line, from, i
	return i
}

func (s *source) lineOf(at int) int { return min(sort.SearchInts(s.lines, at+1), len(s.lines)-1) }

func (s *source) position(at int) (line, column int) {
	line = s.lineOf(at)
	return line, 1 + utf8.RuneCount(s.text[s.lines[line-1]:at])
}

func (s *source) lineStart(at int) int { return s.lines[s.lineOf(at)-1] }
func (s *source) nextLine(at int) int  { return s.lines[s.lineOf(at)] }

// skipBlank moves past white space and comments.
func (s *source) skipBlank(i int) int {
	for i < len(s.text) && (s.text[i] == '#' || isSpace(s.text[i])) {
		if s.text[i] == '#' {
			i = s.nextLine(i)
		} else {
			i++
		}
	}
	return i
}

// afterProperties returns the offset that follows a node's anchor and tag, or
// its start if it has neither.
func (s *source) afterProperties(y *yaml.Node) int {
	i := s.offset(y.Line, y.Column)
	count := 0
	if y.Anchor != "" {
		count++
	}
	if y.Style&yaml.TaggedStyle != 0 {
		count++
	}
	for range count {
		for i = s.skipBlank(i); !isSpace(s.at(i)) && !strings.ContainsRune(",[]{}", rune(s.at(i))); {
			i++
		}
	}
	return i
}

// isAbsent reports whether y is a value that is not written at all, as in "key:".
func isAbsent(y *yaml.Node) bool {
	return y.Kind == yaml.ScalarNode && y.Value == "" && y.Style&^yaml.TaggedStyle == 0
}

func isFlow(y *yaml.Node) bool  { return y.Style&yaml.FlowStyle != 0 }
func isBlock(y *yaml.Node) bool { return len(y.Content) > 0 && !isFlow(y) }

func isBlockScalar(y *yaml.Node) bool { return y.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 }

// start returns the offset of a node's value itself.
func (s *source) start(y *yaml.Node) int {
	if isAbsent(y) {
		return s.afterProperties(y)
	}
	return s.skipBlank(s.afterProperties(y))
}

// end returns the offset that follows a node's last character.
func (s *source) end(y *yaml.Node) int {
	switch {
	case y.Kind == yaml.AliasNode:
		return s.start(y) + 1 + len(y.Value)
	case y.Kind == yaml.ScalarNode:
		_, end := s.align(y)
		return end
	case isBlock(y):
		return s.end(y.Content[len(y.Content)-1])
	}
	i := s.start(y) + 1
	if len(y.Content) > 0 {
		if i = s.end(y.Content[len(y.Content)-1]); s.isBarePair(y) {
			return i
		}
	}
	for i = s.skipBlank(i); s.at(i) == ',' || s.at(i) == ':'; {
		i = s.skipBlank(i + 1)
	}
	return min(i+1, len(s.text))
}

// isBarePair reports whether y is a map with no braces in a flow list: [a: b].
func (s *source) isBarePair(y *yaml.Node) bool {
	return y.Kind == yaml.MappingNode && isFlow(y) && s.at(s.start(y)) != '{'
}

// lastLeaf returns the last value in y that is no block list or map.
func lastLeaf(y *yaml.Node) *yaml.Node {
	for isBlock(y) {
		y = y.Content[len(y.Content)-1]
	}
	return y
}

// linesEnd returns the start of the first line that is no part of y.
func (s *source) linesEnd(y *yaml.Node) int {
	y = lastLeaf(y)
	end := s.nextLine(max(s.end(y)-1, 0))
	if isBlockScalar(y) { // with "|+" the empty lines after it are its own
		for range strings.Count(y.Value[len(strings.TrimRight(y.Value, " \t\n")):], "\n") - 1 {
			end = s.nextLine(end)
		}
	}
	return end
}

// A span is a stretch of the text.
type span struct{ start, end int }

// align returns where each byte of a scalar's value is written, and where the
// scalar ends. White space may be folded, so its spans mean nothing.
func (s *source) align(y *yaml.Node) (spans []span, end int) {
	i := s.start(y)
	end = i
	quote := byte(0)
	switch {
	case y.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		quote, i = s.at(i), i+1
	case isBlockScalar(y):
		for !isSpace(s.at(end)) {
			end++
		}
		i = s.nextLine(i)
	}
	spans = make([]span, len(y.Value))
	for at, r := range y.Value {
		if isBlank(r) {
			continue
		}
		written, size := s.char(i, quote)
		for isBlank(written) && i < len(s.text) {
			i += size
			written, size = s.char(i, quote)
		}
		end = min(i+size, len(s.text))
		for j := range min(utf8.RuneLen(r), len(spans)-at) {
			spans[at+j] = span{i, end}
		}
		i = end
	}
	if quote != 0 {
		for s.at(i) != quote && i < len(s.text) {
			_, size := s.char(i, quote)
			i += size
		}
		end = min(i+1, len(s.text))
	}
	return spans, end
}

func isBlank(r rune) bool {
	return r == ' ' || r == '\t' || r == '\n' || r == '\r' || r == '\u0085' || r == '\u2028' || r == '\u2029'
}

// char reads one character of a scalar as it is written, and returns its
// length. Of an escape it tells only whether it is white space.
func (s *source) char(i int, quote byte) (rune, int) {
	switch {
	case i >= len(s.text):
		return ' ', 1
	case quote == '\'' && s.at(i) == '\'' && s.at(i+1) == '\'':
		return '\'', 2
	case quote != '"' || s.at(i) != '\\':
		return utf8.DecodeRune(s.text[i:])
	}
	hex := func(at, digits int) rune {
		n, _ := strconv.ParseUint(string(s.text[min(at, len(s.text)):min(at+digits, len(s.text))]), 16, 31) // the parser has accepted it
		return rune(n)
	}
	switch c := s.at(i + 1); c {
	case 'x':
		return hex(i+2, 2), 4
	case 'U':
		return hex(i+2, 8), 10
	case 'u':
		if r := hex(i+2, 4); s.at(i+6) != '\\' || utf16.DecodeRune(r, hex(i+8, 4)) == utf8.RuneError {
			return r, 6
		}
		return utf8.RuneError, 12
	case ' ', '\t', '\n', '\r', 't', 'n', 'r', 'N', 'L', 'P':
		return ' ', 2
	default:
		return rune(c), 2
	}
}
