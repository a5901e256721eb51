package chart

import (
	"regexp"
	"strings"

	"github.com/reroot-project/reroot/internal/object"
)

var (
	templateAction = regexp.MustCompile(`(?s)\{\{-?\s*(.*?)\s*-?\}\}`)
	dotReference   = regexp.MustCompile(`(?:^|[\s(])(\.\w+(?:\)*\.\w+)*)`)
)

// scopedRefs returns the values that a template reads through the dot of a
// "with", as in {{ with .Values.node }}{{ .kubeletDir }}{{ end }}.
func scopedRefs(template string) []object.Path {
	var found []object.Path
	// dots has, for each open block, the value that the dot is. It is nil where that is none or not known.
	dots := []object.Path{nil}
	for _, action := range templateAction.FindAllStringSubmatch(template, -1) {
		text := action[1]
		if strings.HasPrefix(text, "/*") {
			continue
		}
		word, _, _ := strings.Cut(text, " ")
		if word == "else" && len(dots) > 1 {
			dots[len(dots)-1] = dots[len(dots)-2]
		}
		dot := dots[len(dots)-1]
		var read []object.Path
		for _, match := range dotReference.FindAllStringSubmatch(strings.ReplaceAll(text, "$.Values", ".Values"), -1) {
			switch keys := strings.Split(strings.ReplaceAll(match[1], ")", "")[1:], "."); {
			case keys[0] == "Values" && len(keys) > 1:
				read = append(read, keys[1:])
			case dot != nil:
				read, found = append(read, dot.Key(keys...)), append(found, dot.Key(keys...))
			}
		}
		switch {
		case word == "end" && len(dots) > 1:
			dots = dots[:len(dots)-1]
		case word == "if":
			dots = append(dots, dot)
		case word == "with" && len(read) == 1:
			dots = append(dots, read[0])
		case word == "with", word == "range", word == "define", word == "block":
			dots = append(dots, nil)
		}
	}
	return found
}
