package manifest

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/reroot-project/reroot/internal/object"
)

const templateCause = "this is a template, such as a Helm chart's, that has not been rendered"

func templateError(line, column int) error {
	return &object.SyntaxError{Line: line, Column: column, Cause: templateCause}
}

// IsTemplate reports whether err says that the input is an unrendered template.
func IsTemplate(err error) bool {
	syntax, ok := errors.AsType[*object.SyntaxError](err)
	return ok && syntax.Cause == templateCause
}

// explain turns the YAML parser's error into one with the true line and a plain cause.
func explain(text []byte, before int, err error) error {
	parts := regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`).FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1]) // the parser leaves out line 1
	line = max(line, 1)
	src := newSource(text, false)
	// The parser names the line at which the enclosing block began, or none. The
	// fault is on the last line of the shortest text that fails the same way.
	if len(text) <= 1<<20 {
		line = 1 + sort.Search(len(src.lines)-2, func(i int) bool {
			_, e := decodeYAML(text[:src.lines[i+1]])
			return e != nil && e.Error() == err.Error()
		})
	}
	line = min(line, len(src.lines)-1)
	faulty := src.text[src.lines[line-1]:src.lines[line]]

	// An action on a line of its own may only trip the parser on the next.
	action := regexp.MustCompile(`^\s*(?:- +)*(?:[\w./-]+: +)?(\{\{|\{%)`)
	for l := max(line-2, 1); l <= line; l++ {
		if m := action.FindSubmatchIndex(src.text[src.lines[l-1]:src.lines[l]]); m != nil {
			return templateError(before+l, m[2]+1)
		}
	}
	if line > 1 && bytes.Contains(src.text[src.lines[line-2]:src.lines[line-1]], []byte(":\u00a0")) {
		line, faulty = line-1, []byte("\u00a0") // that line was read as text which goes on
	}
	cause := "broken YAML: " + parts[2]
	switch indent := faulty[:len(faulty)-len(bytes.TrimLeft(faulty, " \t\u00a0"))]; {
	case bytes.Contains(faulty, []byte("{{")):
		return templateError(before+line, 0)
	case !utf8.Valid(faulty):
		cause = "the text is not UTF-8 or UTF-16; save the file as UTF-8"
	case bytes.IndexByte(faulty, 0) >= 0:
		cause = "this is binary data or UTF-32, not a manifest in UTF-8 or UTF-16"
	case bytes.Contains(indent, []byte("\t")):
		cause = "broken YAML: the line is indented with a tab; use spaces"
	case bytes.Contains(faulty, []byte("\u00a0")):
		cause = "broken YAML: the line has a no-break space, as text copied from a web page may; use plain spaces"
	case strings.Contains(parts[2], "incompatible YAML"):
		cause = "Kubernetes reads YAML 1.1; remove the %YAML line"
	case strings.Contains(parts[2], "max depth"):
		return object.TooDeep(before+line, 0)
	}
	return &object.SyntaxError{Line: before + line, Cause: cause}
}

// templated returns a string of a workload that holds one of Helm's actions.
// Quoted, such an action is valid YAML. Other kinds, and annotations, may hold
// templates that something in the cluster renders.
func templated(obj *object.Node) *object.Node {
	if !slices.Contains([]string{"Pod", "DaemonSet", "Deployment", "StatefulSet", "ReplicaSet", "Job", "CronJob", "CSIDriver"}, obj.Str("kind")) {
		return nil
	}
	var find func(n *object.Node) *object.Node
	find = func(n *object.Node) *object.Node {
		if _, action, ok := strings.Cut(n.Text, "{{"); ok && !strings.Contains(n.Text, "\n") &&
			slices.ContainsFunc([]string{".Values.", ".Release.", ".Chart.", `include "`}, func(s string) bool { return strings.Contains(action, s) }) {
			return n
		}
		for i, child := range n.Values {
			if n.Kind == object.Map && n.Keys[i] == "annotations" {
				continue
			}
			if step := n.Step(i); (step == "path" || step == "mountPath") && strings.Contains(child.Text, "{{") {
				return child
			}
			if found := find(child); found != nil {
				return found
			}
		}
		return nil
	}
	return find(obj)
}
