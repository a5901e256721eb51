package chart

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/report"
)

// Locate rewrites the places of findings, which are positions in rendered, to
// places in the chart at chartPath. A finding gets the template that made its
// object, and a position only if its line stands in that template word for
// word. A template that is no file on disk, as in an archive, is named in the
// finding's subject.
func Locate(chartPath string, rendered []byte, findings []report.Finding) {
	lines := strings.Split(string(rendered), "\n")
	sources := lineSources(lines)
	for i := range findings {
		f := &findings[i]
		was := *f
		f.File, f.Line, f.Column, f.EndLine, f.EndColumn = chartPath, 0, 0, 0, 0
		if was.Line < 1 || was.Line > len(lines) || sources[was.Line-1] == "" {
			continue
		}
		at := was.Line - 1
		file := filepath.Join(chartPath, filepath.FromSlash(sources[at]))
		template, err := os.ReadFile(file)
		if err != nil {
			f.Subject = strings.TrimSpace(f.Subject + " (" + sources[at] + ")")
			continue
		}
		f.File = file

		// With as many copies of the line on both sides, they pair off in order.
		templateLines := strings.Split(string(template), "\n")
		written := copies(templateLines, lines[at])
		made := slices.DeleteFunc(copies(lines, lines[at]), func(n int) bool { return sources[n] != sources[at] })
		if len(written) != len(made) {
			continue
		}
		origin := written[slices.Index(made, at)]
		shift := indent(templateLines[origin]) - indent(lines[at])
		f.Line, f.Column = origin+1, was.Column+shift
		if was.EndLine == was.Line {
			f.EndLine, f.EndColumn = f.Line, was.EndColumn+shift
		}
	}
}

// lineSources returns, for each line, the path inside the chart of the template that made it.
func lineSources(lines []string) []string {
	sources := make([]string, len(lines))
	source := ""
	for i, line := range lines {
		if name, ok := strings.CutPrefix(line, "# Source: "); ok && i > 0 && lines[i-1] == "---" {
			// The first part is the chart's name, which need not be its folder's.
			if _, source, _ = strings.Cut(name, "/"); !filepath.IsLocal(source) {
				source = ""
			}
		}
		sources[i] = source
	}
	return sources
}

// copies returns the indexes of the lines that say the same as line.
func copies(lines []string, line string) []int {
	var found []int
	for i := range lines {
		if strings.TrimSpace(lines[i]) == strings.TrimSpace(line) {
			found = append(found, i)
		}
	}
	return found
}

func indent(line string) int {
	return len(line) - len(strings.TrimLeft(line, " \t"))
}
