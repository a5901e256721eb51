package rules

import (
	"iter"
	"path"
	"slices"
	"strings"
)

// This file finds kubelet paths in text, for args and env, for the warnings
// about stray paths, and for a chart's values.

// An anchor is a directory at which a kubelet path may start.
type anchor struct {
	dir string
	// host is the host path that dir stands for.
	host string
}

// A match is an anchor that a text spells, and the rest of the path after it.
type match struct {
	anchor
	tail string
	// start is just after the first slash, which the text may lack.
	start, end int
}

// scan yields each place where s spells an anchor in whole segments, whatever
// comes before it. Of the anchors that fit a place, the first wins.
func scan(s string, anchors []anchor) iter.Seq[match] {
	return func(yield func(match) bool) {
		if !strings.Contains(s, "/") || !slices.ContainsFunc(anchors, func(a anchor) bool { return strings.Contains(s, path.Base(a.dir)) }) {
			return
		}
		for i := 0; i < len(s); i++ {
			if i > 0 && isNameByte(s[i-1]) {
				continue
			}
			for _, a := range anchors {
				if length := matchDir(s[i:], a.dir[1:]); length > 0 {
					end := i + length + pathLength(s[i+length:])
					if !yield(match{a, s[i+length : end], i, end}) {
						return
					}
					i = end - 1
					break
				}
			}
		}
	}
}

// refsIn yields the matches in s that are whole kubelet paths, and so can be moved.
func (bs bases) refsIn(s string, anchors []anchor) iter.Seq[pathRef] {
	return func(yield func(pathRef) bool) {
		for m := range scan(s, anchors) {
			if !startsPath(s[:m.start]) || isPattern(s, m) {
				continue
			}
			said := path.Clean(m.dir + m.tail)
			rest, inside := below(said, m.dir)
			pl := bs.locate(path.Join(m.host, rest))
			if inside && pl.ok && !yield(pathRef{start: m.start - 1, end: m.end, path: said, entry: pl.entry, direct: m.dir == m.host}) {
				return
			}
		}
	}
}

// replaceRefs returns s with the text of each reference replaced, by its index.
func replaceRefs(s string, refs []pathRef, with func(int) string) string {
	var b strings.Builder
	done := 0
	for i, r := range refs {
		b.WriteString(s[done:r.start] + with(i))
		done = r.end
	}
	return b.String() + s[done:]
}

// movePaths returns s with each kubelet path where this node keeps it, and the
// offsets in s at which they start.
func (e *engine) movePaths(s string, bs bases, anchors []anchor) (moved string, starts []int) {
	refs := slices.Collect(bs.refsIn(s, anchors))
	return replaceRefs(s, refs, func(i int) string {
		starts = append(starts, refs[i].start)
		return respell(s[refs[i].start:refs[i].end], e.Layout.Path(refs[i].entry))
	}), starts
}

// A Mover returns text with its kubelet paths moved, and where in text they start.
type Mover func(text string) (moved string, starts []int)

// NewMover returns the Mover for text in which every path is the host's.
func NewMover(t Target) Mover {
	e := newEngine(t)
	var anchors []anchor
	for _, b := range e.bases {
		anchors = append(anchors, anchor{b.dir, b.dir})
	}
	return func(text string) (string, []int) { return e.movePaths(text, e.bases, anchors) }
}

// startsPath reports whether this text ends in the first slash of an absolute
// path. The slashes of "unix://" may come before it, but not "/host",
// "$(PREFIX)" or a Windows drive.
func startsPath(text string) bool {
	before := strings.TrimRight(text, "/")
	switch n := len(before); {
	case n == len(text):
		return false
	case n == 0 || strings.HasSuffix(before, ":-"): // as in ${DIR:-/default}
		return true
	case before[n-1] == ':':
		drive := n > 1 && 'a' <= before[n-2]|0x20 && before[n-2]|0x20 <= 'z' && (n == 2 || strings.ContainsRune(" \t\n=\"'", rune(before[n-3])))
		return !drive
	default:
		return !isNameByte(before[n-1]) && before[n-1] != ')' && before[n-1] != '}'
	}
}

// matchDir returns the length of the start of s that spells dir in whole
// segments, with doubled slashes allowed, or 0.
func matchDir(s, dir string) int {
	n := 0
	for i := range len(dir) {
		if n == len(s) || s[n] != dir[i] {
			return 0
		}
		n++
		for dir[i] == '/' && n < len(s) && s[n] == '/' {
			n++
		}
	}
	if n < len(s) && isNameByte(s[n]) {
		return 0
	}
	return n
}

// pathLength returns how much of s continues a path that came before it.
func pathLength(s string) int {
	if !strings.HasPrefix(s, "/") {
		return 0
	}
	for i := 0; i < len(s); i++ {
		if strings.HasPrefix(s[i:], "$(") || strings.HasPrefix(s[i:], "${") {
			i += max(strings.IndexAny(s[i:min(i+256, len(s))], ")}"), 0)
		} else if !isNameByte(s[i]) && !strings.ContainsRune("/$*~@%+", rune(s[i])) {
			return i
		}
	}
	return len(s)
}

func isNameByte(c byte) bool {
	return c >= 0x80 || c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9' || c == '.' || c == '-' || c == '_'
}

// isPattern reports whether the word around a match is a regular expression.
// Safety: a root put into one may change what it matches, as in node-exporter's.
func isPattern(s string, m match) bool {
	const reach = 512 // keeps a huge word of many paths from being read once for each
	before, after := s[max(m.start-reach, 0):m.start], s[m.start:min(m.end+reach, len(s))]
	before = before[strings.LastIndexAny(before, " \t\n")+1:]
	if end := strings.IndexAny(after, " \t\n"); end >= 0 {
		after = after[:end]
	}
	word := before + after
	if strings.Contains(word, "|") && strings.Contains(strings.ReplaceAll(word, "$(", ""), "(") {
		return true
	}
	return slices.ContainsFunc([]string{"^", ".+", `\.`}, func(mark string) bool { return strings.Contains(word, mark) }) ||
		strings.Contains(word, ".*") && !strings.Contains(s, " ") // in a script, .* is a glob
}
