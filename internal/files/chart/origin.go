package chart

import (
	"regexp"
	"slices"
	"strings"
)

// A shape is a line of a template: the text between its actions.
type shape struct {
	line  int
	fixed []string
}

// shapesOf returns the template's lines that have text of their own.
func shapesOf(lines []string) []shape {
	action := regexp.MustCompile(`\{\{-.*?-\}\}|\s*\{\{-.*?\}\}|\{\{.*?-\}\}\s*|\{\{.*?\}\}`)
	var shapes []shape
	for i, line := range lines {
		if fixed := action.Split(strings.TrimSpace(line), -1); strings.TrimSpace(strings.Join(fixed, "")) != "" {
			shapes = append(shapes, shape{i, fixed})
		}
	}
	return shapes
}

// makes reports whether the shape could have been rendered as text, which is trimmed.
func (s shape) makes(text string) bool {
	last := len(s.fixed) - 1
	text, ok := strings.CutPrefix(text, s.fixed[0])
	if !ok || last == 0 {
		return ok && text == ""
	}
	for _, part := range s.fixed[1:last] {
		if _, text, ok = strings.Cut(text, part); !ok {
			return false
		}
	}
	return strings.HasSuffix(text, s.fixed[last])
}

// origin returns the shape that made texts[at], where texts are all that the
// template made, trimmed and with no blank line. It gives none rather than a guess.
func origin(shapes []shape, texts []string, at int) (shape, bool) {
	var makers, copies []int
	for i, s := range shapes {
		if s.makes(texts[at]) {
			makers = append(makers, i)
		}
	}
	for i, text := range texts {
		if text == texts[at] {
			copies = append(copies, i)
		}
	}
	// A shape such as "path: {{ .Values.dir }}" fits many lines, and its neighbours tell which it made.
	best, most, tied := 0, 0, false
	for _, i := range makers {
		if n := agreement(shapes, i, texts, at); n >= most {
			best, most, tied = i, n, n == most
		}
	}
	if most > 2 && !tied && !fitsBetter(shapes, best, texts, most) {
		return shapes[best], true
	}
	// Failing that, lines written out in full pair off in order, if there are as many on both sides.
	literal := slices.DeleteFunc(makers, func(i int) bool { return len(shapes[i].fixed) > 1 })
	if len(literal) != len(copies) {
		return shape{}, false
	}
	return shapes[literal[slices.Index(copies, at)]], true
}

// agreement returns the length of the run of lines, around shapes[i] and texts[at], that fit each other.
func agreement(shapes []shape, i int, texts []string, at int) int {
	fits := func(d int) bool {
		return i+d >= 0 && at+d >= 0 && i+d < len(shapes) && at+d < len(texts) && shapes[i+d].makes(texts[at+d])
	}
	if !fits(0) {
		return 0
	}
	up, down := 0, 0
	for fits(-up - 1) {
		up++
	}
	for fits(down + 1) {
		down++
	}
	return up + 1 + down
}

func fitsBetter(shapes []shape, i int, texts []string, than int) bool {
	for at := range texts {
		if agreement(shapes, i, texts, at) > than {
			return true
		}
	}
	return false
}
