package report

import (
	"fmt"
	"slices"
)

// A hinted error has a piece of advice beside it.
type hinted struct {
	error
	hint string
}

func (h *hinted) Unwrap() error { return h.error }

// WithHint returns err with advice on what to do about it. The advice is no
// part of the error's text: [Hints] and [Explain] give it. A nil err stays nil.
func WithHint(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return &hinted{err, fmt.Sprintf(format, args...)}
}

// Hints returns the advice of err and of all that it wraps, each piece once
// and that nearest the cause first.
func Hints(err error) []string {
	var hints []string
	var visit func(error)
	visit = func(err error) {
		switch e := err.(type) { //nolint:errorlint // this is the walk that errors.As does, to every match
		case *hinted:
			if visit(e.error); !slices.Contains(hints, e.hint) {
				hints = append(hints, e.hint)
			}
		case interface{ Unwrap() error }:
			visit(e.Unwrap())
		case interface{ Unwrap() []error }:
			for _, each := range e.Unwrap() {
				visit(each)
			}
		}
	}
	visit(err)
	return hints
}

// Explain returns err as a user reads it: its text, and a line for each hint.
func Explain(err error) string { return err.Error() + HintLines(err) }

// HintLines returns what [Explain] puts after err's text.
func HintLines(err error) (lines string) {
	for _, hint := range Hints(err) {
		lines += "\nhint: " + hint
	}
	return lines
}
