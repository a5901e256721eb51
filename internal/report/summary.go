package report

import (
	"fmt"
)

// A Summary counts what is left of a run's findings, each in one place at most.
type Summary struct {
	Errors     int `json:"errors"`
	Warnings   int `json:"warnings"`
	NotChecked int `json:"notChecked"`
	// NotCheckedNotes is the part of NotChecked that fails no run, however strict.
	NotCheckedNotes int `json:"notCheckedNotes,omitempty"`
	Accepted        int `json:"accepted"`
}

// Summarize counts the findings that are not fixed.
func Summarize(findings []Finding) (s Summary) {
	for _, f := range findings {
		switch {
		case f.Fixed:
		case f.Accepted != "":
			s.Accepted++
		case f.Severity == Error:
			s.Errors++
		case f.Rule == RuleNotChecked:
			s.NotChecked++
			if f.Severity == Note {
				s.NotCheckedNotes++
			}
		case f.Severity == Warning:
			s.Warnings++
		}
	}
	return s
}

// String returns the counts, as in "2 errors, 0 warnings and 1 not checked".
func (s Summary) String() string {
	parts := []string{Count(s.Errors, "error"), Count(s.Warnings, "warning")}
	if s.NotChecked > 0 {
		part := fmt.Sprintf("%d not checked", s.NotChecked)
		if s.NotCheckedNotes == 1 {
			part += " (1 as a note)"
		} else if s.NotCheckedNotes > 1 {
			part += fmt.Sprintf(" (%d as notes)", s.NotCheckedNotes)
		}
		parts = append(parts, part)
	}
	if s.Accepted > 0 {
		parts = append(parts, fmt.Sprintf("%d accepted", s.Accepted))
	}
	return And(parts)
}

// A Verdict is what a run of check or fix comes to.
type Verdict struct {
	// Complete is false if there are Failures, and the findings are then only a part.
	Complete bool      `json:"complete"`
	Failures []Failure `json:"failures,omitempty"`
	Summary  Summary   `json:"summary"`
	Findings []Finding `json:"findings"`
}

// A Failure is why a command could not do its job, for one file or for all.
type Failure struct {
	Message string `json:"message"`
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Column  int    `json:"column,omitempty"`
}

// NewVerdict returns the verdict of a run with these findings and failures.
func NewVerdict(findings []Finding, failures []Failure) Verdict {
	return Verdict{len(failures) == 0, failures, Summarize(findings), append([]Finding{}, findings...)}
}
