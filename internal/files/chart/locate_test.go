package chart

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/reroot-project/reroot/internal/report"
)

const (
	podTemplate = `{{- if true }}
    literal: /x
    numeric: {{ .Values.y }}/é
    literal: /x
    {{- include "helper" . }}
    {{- range .Values.z }}
    looping: /z
    {{- end }}
`
	renderedPod = `---
# Source: named/templates/pod.yaml
  literal: /x
  numeric: /y/é
  literal: /x
  numeric: /z/é
  looping: /z
  looping: /z
---
# Source: named/charts/packed/templates/pod.yaml
  literal: /x
---
# Source: named/../outside.yaml
  literal: /x
`
)

func TestLocate(t *testing.T) {
	t.Chdir(t.TempDir())
	err := os.CopyFS(".", fstest.MapFS{"chart/templates/pod.yaml": {Data: []byte(strings.ReplaceAll(podTemplate, "\n", "\r\n"))}, "outside.yaml": {Data: []byte("literal: /x")}})
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.FromSlash("chart/templates/pod.yaml")
	for line, want := range map[int]report.Finding{
		3:  {File: file, Line: 2, Column: 14, EndLine: 2, EndColumn: 16},
		4:  {File: file, Line: 3, Column: 14, EndLine: 3, EndColumn: 31},
		5:  {File: file, Line: 4, Column: 14, EndLine: 4, EndColumn: 16},
		6:  {File: file}, // it fits line 3, but the helper made it
		11: {File: "chart", Subject: "(charts/packed/templates/pod.yaml)"},
		14: {File: "chart"},
		0:  {File: "chart"},
		99: {File: "chart"},
	} {
		got := []report.Finding{{File: "rendered", Line: line, Column: 12, EndLine: line, EndColumn: 14}}
		locate("chart", []byte(renderedPod), got)
		if diff := cmp.Diff(want, got[0]); diff != "" {
			t.Errorf("line %d:\n%s", line, diff)
		}
	}
}

func FuzzOrigin(f *testing.F) {
	f.Add(podTemplate, renderedPod, uint8(3))
	f.Fuzz(func(t *testing.T, template, rendered string, n uint8) {
		texts := strings.Split(rendered, "\n")
		at := int(n) % len(texts)
		if s, ok := origin(shapesOf(strings.Split(template, "\n")), texts, at); ok && !s.makes(texts[at]) {
			t.Errorf("%q cannot make %q", s.fixed, texts[at])
		}
	})
}

func TestIs(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.CopyFS(".", fstest.MapFS{"chart/Chart.yaml": {}, "a.tgz": {}, "a.tar.gz": {}, "folder.tgz/a.yaml": {}}); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]bool{
		"chart": true, "a.tgz": true, "a.tar.gz": true,
		".": false, "chart/Chart.yaml": false, "folder.tgz": false, "absent.tgz": false,
	} {
		if Is(path) != want {
			t.Errorf("Is(%q) is %v", path, !want)
		}
	}
}

func TestAnErrorInRenderedTextKeepsItsHints(t *testing.T) {
	err := inRendered(report.WithHint(errors.New("line 3 is broken"), "quote it"))
	if hints := report.Hints(err); !slices.Equal(hints, []string{"quote it"}) {
		t.Errorf("%v has the hints %q", err, hints)
	}
}
