package chart

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/reroot-project/reroot/internal/files/pipeline"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/rules"
)

// Check judges what helm rendered of the chart at path, and places the findings in the chart.
func Check(path string, rendered []byte, targets ...rules.Target) (pipeline.Outcome, error) {
	checker, src := pipeline.NewChecker(targets...), pipeline.Bytes(path, rendered)
	checker.Learn(src)
	outcome, err := checker.Check(src)
	locate(path, rendered, outcome.Findings)
	return outcome, inRendered(err)
}

// inRendered flattens an error whose line is one of the rendered text, so that nobody takes it for a line of a file.
func inRendered(err error) error {
	if err == nil {
		return nil
	}
	flat := errors.New("in what helm rendered: " + err.Error())
	for _, hint := range report.Hints(err) {
		flat = report.WithHint(flat, "%s", hint)
	}
	return flat
}

// locate rewrites the places of findings, which are positions in rendered, to
// places in the chart at chartPath. A finding gets the template that made its
// object, and a position only if one line of that template plainly made its
// line. A template that is no file on disk, as in an archive, is named in the
// finding's subject.
func locate(chartPath string, rendered []byte, findings []report.Finding) {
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
		var texts []string
		index := -1
		for n, line := range lines {
			if text := strings.TrimSpace(line); text != "" && sources[n] == sources[at] {
				if n == at {
					index = len(texts)
				}
				texts = append(texts, text)
			}
		}
		if index < 0 {
			continue
		}
		written := strings.Split(string(template), "\n")
		if from, ok := origin(shapesOf(written), texts, index); ok {
			f.Line, f.EndLine = from.line+1, from.line+1
			f.Column, f.EndColumn = columns(was, lines[at], written[from.line], from)
		}
	}
}

// columns returns the part of a template's line that stands for a finding's
// part of the rendered one. What an action made runs to the end of the line.
func columns(f report.Finding, rendered, written string, s shape) (start, end int) {
	shift := indent(written) - indent(rendered)
	start = min(f.Column+shift, indent(written)+utf8.RuneCountInString(s.fixed[0])+1)
	if len(s.fixed) == 1 && f.EndLine == f.Line {
		return start, f.EndColumn + shift
	}
	return start, utf8.RuneCountInString(strings.TrimRight(written, " \t\r")) + 1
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

func indent(line string) int {
	return len(line) - len(strings.TrimLeft(line, " \t"))
}
