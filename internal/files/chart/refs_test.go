package chart

import (
	"fmt"
	"testing"
)

func TestScopedRefs(t *testing.T) {
	for template, want := range map[string]string{
		`{{ .Release.Name }}{{ .Values.a }}`:                                                 `[]`,
		`{{- with .Values.a }}{{ .b | quote }}{{ end }}{{ .c }}`:                             `[/a/b]`,
		`{{ with $.Values.a }}{{ with .b -}}{{ if .c }}{{ end }}{{ .d.e }}{{ end }}{{end}}`:  `[/a/b /a/b/c /a/b/d/e]`,
		`{{ with .Values.a }}{{ range .b }}{{ .c }}{{ end }}{{ else }}{{ .d }}{{ end }}`:     `[/a/b]`,
		`{{ with .Values.a }}{{ if .b }}{{ else }}{{ default "x.y" .c }}{{/* .d */}}{{end}}`: `[/a/b /a/c]`,
		`{{ end }}{{ else }}{{ with .Values.a }}{{ $x.b }}`:                                  `[]`,
	} {
		if got := fmt.Sprint(scopedRefs(template)); got != want {
			t.Errorf("%s gives %s, want %s", template, got, want)
		}
	}
}
