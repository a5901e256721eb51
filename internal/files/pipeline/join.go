package pipeline

import (
	"bufio"
	"bytes"
	"io"
)

// A Joiner writes several UTF-8 files as one YAML stream.
type Joiner struct {
	w io.Writer
	// last is the last byte written, or 0 before the first.
	last byte
}

// NewJoiner returns a Joiner that writes to w.
func NewJoiner(w io.Writer) *Joiner { return &Joiner{w: w} }

// Add writes the next file, after a separator if it needs one.
func (j *Joiner) Add(file io.Reader) error {
	r := bufio.NewReader(file)
	start, _ := r.Peek(64) // a read error comes again in the copy
	separator := ""
	if j.last != 0 && j.last != '\n' {
		separator = "\n"
	}
	// kubectl reads a stream that starts with a brace as JSON to its end.
	if j.last != 0 && !bytes.HasPrefix(start, []byte("---")) || bytes.HasPrefix(bytes.TrimSpace(start), []byte("{")) {
		separator += "---\n"
	}
	_, err := io.Copy(j, io.MultiReader(bytes.NewReader([]byte(separator)), r))
	return err
}

// Write adds to the current file.
func (j *Joiner) Write(p []byte) (int, error) {
	if len(p) > 0 {
		j.last = p[len(p)-1]
	}
	return j.w.Write(p)
}
