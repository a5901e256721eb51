package repo

import (
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/rules"
)

// secrets are values that must be neither printed nor copied into another file.
type secrets []string

// shortestSecret keeps a value such as "true" from blanking out every report.
const shortestSecret = 5

func (s secrets) with(move rules.Mover, text string) secrets {
	text = strings.TrimSpace(text)
	// A known kubelet root tells nothing, and is what the report is about.
	if _, roots := move(text); len(text) < shortestSecret || text == "false" || slices.Equal(roots, []int{0}) && strings.HasSuffix(text, "/kubelet") {
		return s
	}
	return append(s, text)
}

// secretsOf returns the values of Secrets: each whole, decoded, and taken apart as YAML and as KEY=VALUE lines.
func secretsOf(move rules.Mover, objects ...*object.Node) (s secrets) {
	for _, obj := range objects {
		for at, value := range object.Leaves(obj) {
			if at[0] != "data" && at[0] != "stringData" {
				continue
			}
			text := value.Text
			if decoded, err := base64.StdEncoding.DecodeString(text); at[0] == "data" && err == nil {
				s, text = s.with(move, text), string(decoded)
			}
			s = s.with(move, text)
			for line := range strings.Lines(text) {
				_, rest, _ := strings.Cut(line, "=")
				s = s.with(move, rest)
			}
			docs, _ := manifest.Objects([]byte(text)) // it need not be YAML
			for _, leaf := range object.Leaves(object.NewList(docs...)) {
				s = s.with(move, leaf.Text)
			}
		}
	}
	return s
}

// secrets returns those that an item holds, or has been filled in with.
func (i *item) secrets(move rules.Mover) (s secrets) {
	if i.doc.Node().Str("kind") == "Secret" {
		s = secretsOf(move, i.doc.Node())
	}
	s = append(s, i.from.secrets...)
	for _, v := range i.doc.Used {
		if v.Secret {
			s = s.with(move, v.Value)
		}
	}
	return s
}

func (s secrets) hide(text string) string {
	longestFirst := slices.SortedFunc(slices.Values(s), func(a, b string) int { return len(b) - len(a) })
	for _, secret := range longestFirst {
		text = strings.ReplaceAll(text, secret, "[secret]")
	}
	return text
}

func (s secrets) hideError(err error) error {
	if text := s.hide(err.Error()); text != err.Error() {
		return errors.New(text)
	}
	return err
}

// leak reports whether changes would write a secret out.
func (s secrets) leak(changes []tree.Change) bool {
	for _, c := range changes {
		for _, value := range object.Leaves(c.Value) {
			if slices.ContainsFunc(s, func(secret string) bool {
				quoted := object.Quote(secret) // as a patch has it
				return strings.Contains(value.Text, secret) || strings.Contains(value.Text, quoted[1:len(quoted)-1])
			}) {
				return true
			}
		}
	}
	return false
}
