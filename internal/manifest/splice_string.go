package manifest

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"
	"go.yaml.in/yaml/v3"
)

var withoutLayout = strings.NewReplacer("\n", "", "\t", "")

// editString changes only the characters of a string that differ, so that its
// quotes, escapes and line folds stay. It reports whether that could be done.
func (s *splicer) editString(y *yaml.Node, want string, in slot) bool {
	plain := y.Style&^yaml.TaggedStyle == 0
	switch {
	case y.Style&yaml.DoubleQuotedStyle == 0 && !isPrintable(withoutLayout.Replace(want)):
		return false
	case y.Style&yaml.LiteralStyle != 0:
		return s.editLiteral(y, want)
	case plain && !canBePlain(strings.ReplaceAll(want, "\n", " "), in.flow):
		return false
	}

	spans, end := s.align(y)
	slashes := y.Style&yaml.DoubleQuotedStyle != 0 && bytes.Contains(s.text[s.start(y):end], []byte(`\/`))
	before, after := words(y.Value), words(want)
	if len(before) != len(after) || skeleton(y.Value, before) != skeleton(want, after) {
		return false
	}
	for i, old := range before {
		a, b := y.Value[old.start:old.end], want[after[i].start:after[i].end]
		if a == b {
			continue
		}
		head, tail := sharedEnds(a, b)
		from := spans[old.start].start
		if head > 0 {
			from = spans[old.start+head-1].end
		}
		to := from
		if head+tail < len(a) {
			to = spans[old.end-tail-1].end
		}
		text := b[head : len(b)-tail]
		switch {
		case y.Style&yaml.SingleQuotedStyle != 0:
			text = strings.ReplaceAll(text, "'", "''")
		case y.Style&yaml.DoubleQuotedStyle != 0:
			text = doubleQuoted(text)
			text = text[1 : len(text)-1]
		}
		if slashes {
			text = strings.ReplaceAll(text, "/", `\/`)
		}
		s.put(from, to, text)
	}
	return true
}

// words returns the stretches of s that hold no white space.
func words(s string) []span {
	var all []span
	for i, r := range s {
		switch {
		case isBlank(r):
		case len(all) > 0 && all[len(all)-1].end == i:
			all[len(all)-1].end = i + utf8.RuneLen(r)
		default:
			all = append(all, span{i, i + utf8.RuneLen(r)})
		}
	}
	return all
}

// skeleton returns the white space of s, with a mark for each word.
func skeleton(s string, words []span) string {
	var b strings.Builder
	done := 0
	for _, w := range words {
		b.WriteString(s[done:w.start] + "w")
		done = w.end
	}
	return b.String() + s[done:]
}

// sharedEnds returns how many bytes of whole characters a and b share at their
// start, and then at their end.
func sharedEnds(a, b string) (head, tail int) {
	most := min(len(a), len(b))
	for head < most && a[head] == b[head] {
		head++
	}
	for head > 0 && head < len(a) && !utf8.RuneStart(a[head]) {
		head--
	}
	for head+tail < most && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	for tail > 0 && !utf8.RuneStart(a[len(a)-tail]) {
		tail--
	}
	return head, tail
}

// editLiteral changes the lines of a "|" scalar that differ. Each line of its
// value is one line of the text.
func (s *splicer) editLiteral(y *yaml.Node, want string) bool {
	old, updated := strings.TrimRight(y.Value, "\n"), strings.TrimRight(want, "\n")
	indentOf := func(s string) string { return s[:len(s)-len(strings.TrimLeft(s, " \t\n"))] }
	all := words(old)
	if all == nil || updated == "" || y.Value[len(old):] != want[len(updated):] || indentOf(old) != indentOf(updated) {
		return false
	}
	spans, _ := s.align(y)
	first := all[0].start
	indent := spans[first].start - s.lineStart(spans[first].start) - (first - 1 - strings.LastIndex(old[:first], "\n"))
	header := s.lineOf(s.start(y))

	old += "\n"
	for _, e := range udiff.Lines(old, updated+"\n") {
		from := s.lines[min(header+strings.Count(old[:e.Start], "\n"), len(s.lines)-1)]
		to := s.lines[min(header+strings.Count(old[:e.End], "\n"), len(s.lines)-1)]
		var b strings.Builder
		for line := range strings.Lines(e.New) {
			if line != "\n" {
				b.WriteString(strings.Repeat(" ", max(indent, 0)))
			}
			b.WriteString(strings.TrimSuffix(line, "\n") + s.lineBreak(to))
		}
		s.put(from, to, b.String())
	}
	return true
}
