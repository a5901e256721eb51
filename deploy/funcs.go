package deploy

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"text/template"

	"sigs.k8s.io/yaml"
)

// funcs are those of Helm's functions that the chart uses. Helm's own would
// bring in dozens of modules; a test compares the two renderings.
func funcs(t *template.Template) template.FuncMap {
	return template.FuncMap{
		"include": func(name string, data any) (string, error) { return execute(t, name, data) },
		"required": func(message string, v any) (any, error) {
			if v == nil || v == "" {
				return nil, errors.New(message)
			}
			return v, nil
		},
		"toJson": func(v any) (string, error) {
			text, err := json.Marshal(v)
			return string(text), err
		},
		"fromYaml": func(text string) (m map[string]any, err error) {
			err = yaml.Unmarshal([]byte(text), &m)
			return m, err
		},
		"dict": func(pairs ...any) map[string]any {
			m := map[string]any{}
			for pair := range slices.Chunk(pairs, 2) {
				m[fmt.Sprint(pair[0])] = pair[1]
			}
			return m
		},
		"list":   func(items ...any) []any { return append([]any{}, items...) },
		"append": func(list []any, item any) []any { return append(slices.Clip(list), item) },
		"concat": slices.Concat[[]any],
		"uniq": func(list []any) (once []any) {
			for _, item := range list {
				if !slices.Contains(once, item) {
					once = append(once, item)
				}
			}
			return once
		},
		"splitList": func(separator, s string) []string { return strings.Split(s, separator) },
		"base":      path.Base,
		"clean":     path.Clean,
		"nindent":   func(n int, s string) string { return strings.ReplaceAll("\n"+s, "\n", "\n"+strings.Repeat(" ", n)) },
		"replace":   func(old, with, s string) string { return strings.ReplaceAll(s, old, with) },
		"sha256sum": func(s string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(s))) },
	}
}
