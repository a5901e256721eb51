package report

import (
	"io"
	"path/filepath"
	"strings"

	"github.com/aymanbagabas/go-udiff"
)

// Diff writes a unified diff of two versions of a file, as "patch -p1" and
// "git apply" take it, and nothing if they are the same.
func Diff(w io.Writer, name string, before, after []byte) error {
	name = Printable(strings.TrimPrefix(filepath.ToSlash(filepath.Clean(name)), "/"))
	old := string(before)
	unified, err := udiff.ToUnified("a/"+name, "b/"+name, old, lineEdits(old, string(after)), udiff.DefaultContextLines)
	if err != nil {
		return err
	}
	paint := painterFor(w)
	var b strings.Builder
	for line := range strings.Lines(unified) {
		if c, ok := diffColours[line[0]]; ok {
			line = paint(c, strings.TrimSuffix(line, "\n")) + "\n"
		}
		b.WriteString(line)
	}
	_, err = io.WriteString(w, b.String())
	return err
}

// lineEdits compares the texts a window at a time. Given all at once, udiff
// stops searching after a hundred differences and calls the rest changed.
func lineEdits(before, after string) []udiff.Edit {
	var edits []udiff.Edit
	for done := 0; ; {
		for before != "" && firstLines(before, 1) == firstLines(after, 1) {
			n := len(firstLines(before, 1))
			before, after, done = before[n:], after[n:], done+n
		}
		if before == "" && after == "" {
			return edits
		}
		const window = 200
		e := udiff.Lines(firstLines(before, window), firstLines(after, window))[0]
		edits = append(edits, udiff.Edit{Start: done + e.Start, End: done + e.End, New: e.New})
		before, after, done = before[e.End:], after[e.Start+len(e.New):], done+e.End
	}
}

func firstLines(s string, n int) string {
	end := 0
	for line := range strings.Lines(s) {
		if end, n = end+len(line), n-1; n == 0 {
			break
		}
	}
	return s[:end]
}

var diffColours = map[byte]colour{'-': red, '+': green, '@': cyan}
