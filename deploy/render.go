// Package deploy holds reroot's Helm chart and renders it without Helm.
//
// Call [Render], with the [Values] that differ from the chart's.
package deploy

import (
	"embed"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"text/template"

	"sigs.k8s.io/yaml"
)

//go:embed all:chart
var chart embed.FS

// An Object is one rendered document.
type Object struct {
	Kind, Namespace, Name string
	// YAML is its text, which ends in a newline.
	YAML string
}

// Render returns the chart's objects for a release in this namespace.
func Render(namespace string, given Values) ([]Object, error) {
	values, err := given.overDefaults()
	if err != nil {
		return nil, err
	}
	t := template.New("")
	if _, err := t.Funcs(funcs(t)).ParseFS(chart, "chart/templates/*.tpl", "chart/templates/*.yaml"); err != nil {
		return nil, err
	}
	names, err := fs.Glob(chart, "chart/templates/*.yaml")
	if err != nil {
		return nil, err
	}
	data := map[string]any{"Values": values, "Release": map[string]string{"Namespace": namespace}, "Files": files{}}
	var objects []Object
	for _, name := range names {
		text, err := execute(t, path.Base(name), data)
		if err != nil {
			return nil, err
		}
		for document := range strings.SplitSeq(text, "\n---\n") {
			if document = strings.TrimSpace(document); document == "" {
				continue
			}
			var head struct {
				Kind     string
				Metadata struct{ Namespace, Name string }
			}
			if err := yaml.Unmarshal([]byte(document), &head); err != nil {
				return nil, fmt.Errorf("rendering %s: %w", name, err)
			}
			objects = append(objects, Object{head.Kind, head.Metadata.Namespace, head.Metadata.Name, document + "\n"})
		}
	}
	return objects, nil
}

// execute gives Unix line ends, whatever a checkout on Windows made of the templates.
func execute(t *template.Template, name string, data any) (string, error) {
	var text strings.Builder
	err := t.ExecuteTemplate(&text, name, data)
	return strings.ReplaceAll(text.String(), "\r\n", "\n"), err
}

// files is Helm's .Files.
type files struct{}

func (files) Get(name string) (string, error) {
	text, err := chart.ReadFile("chart/" + name)
	return string(text), err
}
