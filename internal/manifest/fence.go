package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"github.com/reroot-project/reroot/internal/object"
)

// fence returns the error for a text that was pasted with its Markdown fence, or
// nil. It is for text that is known to be broken, as a YAML string may hold one.
// before is the number of lines that come before the text.
func fence(text []byte, before int) error {
	first := true
	for line := range bytes.Lines(bytes.TrimPrefix(text, []byte(utf8Mark))) {
		before++
		mark := line
		if first { // all of a block in a list is indented
			mark = bytes.TrimLeft(line, " \t")
			first = len(bytes.TrimSpace(line)) == 0
		}
		if bytes.HasPrefix(mark, []byte("```")) || bytes.HasPrefix(mark, []byte("~~~")) {
			return &object.SyntaxError{Line: before, Cause: fmt.Sprintf(
				"this line is a Markdown fence (%s); remove the fences, and any text outside them", mark[:3])}
		}
	}
	return nil
}

// Fenced returns an error for the first of these files that has a Markdown fence
// and is broken by it, or nil. It explains why another parser has refused one.
func Fenced(names ...string) error {
	for _, name := range names {
		if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() || info.Size() > MaxDocumentSize {
			continue
		}
		text, _ := os.ReadFile(name) // what cannot be read has none
		if _, err := Objects(text); err != nil && fence(text, 0) != nil {
			return errors.New(name + ": " + fence(text, 0).Error()) // flat, as its line is of no other file
		}
	}
	return nil
}
