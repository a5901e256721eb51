// Package report writes findings and errors for people and for programs.
//
// Commands gather a list of [Finding], each of a [Rule], and call [Text] or
// [JSON]. An error gets its advice from [WithHint], and is shown by [Explain].
package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"unicode/utf16"
	"unicode/utf8"
)

// Version is the "version" of every JSON report. Fields may be added without
// changing it.
const Version = 1

// Severity says how much a finding matters.
type Severity string

// Only an Error makes a command exit with status 1, unless it is told to be strict.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Note    Severity = "note"
)

// A Finding is one thing that is wrong, or may be.
type Finding struct {
	Rule     Rule     `json:"rule"`
	Severity Severity `json:"severity"`
	// Message says what is wrong.
	Message string `json:"message"`
	// Effect says what the user would see happen.
	Effect string `json:"effect,omitempty"`
	// Remedy says what to do, one step a line.
	Remedy string `json:"mend,omitempty"`
	// Subject is what findings are grouped by: a workload, a pod or a node.
	Subject string `json:"subject,omitempty"`
	// Root is the kubelet root that the finding holds for.
	Root string `json:"root,omitempty"`
	// Fixed is set when the command has put it right.
	Fixed bool `json:"mended,omitempty"`
	// Accepted is set when the user has said that it is to fail no run.
	Accepted AcceptedBy `json:"accepted,omitempty"`

	File      string `json:"file,omitempty"`
	Line      int    `json:"line,omitempty"`
	Column    int    `json:"column,omitempty"`
	EndLine   int    `json:"endLine,omitempty"`
	EndColumn int    `json:"endColumn,omitempty"` // one past the last character
}

// Stdin is the File of a finding in standard input.
const Stdin = "<stdin>"

// Broken reports whether any error is left that is neither fixed nor accepted.
func Broken(findings []Finding) bool {
	return slices.ContainsFunc(findings, func(f Finding) bool { return f.Severity == Error && !f.Fixed && f.Accepted == "" })
}

// JSON writes a command's report: a struct with a "version" of [Version].
// Characters that could drive a terminal or reorder its text are escaped.
func JSON(w io.Writer, report any) error {
	var text bytes.Buffer
	enc := json.NewEncoder(&text)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", "  ")
	if err := enc.Encode(report); err != nil {
		return err
	}
	// The encoder has escaped those below U+0020, and the rest occur only in strings.
	escaped := make([]byte, 0, text.Len())
	for _, r := range text.String() {
		if r < 0x7F || !isHidden(r) {
			escaped = utf8.AppendRune(escaped, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	_, err := w.Write(escaped)
	return err
}
