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
	paint := painterFor(w)
	var b strings.Builder
	for line := range strings.Lines(udiff.Unified("a/"+name, "b/"+name, string(before), string(after))) {
		if c, ok := diffColours[line[0]]; ok {
			line = paint(c, strings.TrimSuffix(line, "\n")) + "\n"
		}
		b.WriteString(line)
	}
	_, err := io.WriteString(w, b.String())
	return err
}

var diffColours = map[byte]colour{'-': red, '+': green, '@': cyan}
