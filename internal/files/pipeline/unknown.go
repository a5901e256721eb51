package pipeline

import (
	"bytes"
	"slices"

	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/report"
)

// Unknown gathers the custom resources of kinds that reroot knows nothing of.
// Most are harmless, so a whole run gets one note for them.
type Unknown struct {
	Count int
	// Kinds has each kind once.
	Kinds []string
	// File and Line are the place of the first.
	File string
	Line int
}

// maxKinds keeps a stream of ever new kinds from costing more than its length.
const maxKinds = 1000

func unknownIn(file string, part manifest.Part, kinds []string) (u Unknown) {
	if kinds != nil {
		head := part.Text[:bytes.Index(part.Text, []byte("\nkind:"))+1]
		u.Add(Unknown{len(kinds), kinds, file, part.Line() + bytes.Count(head, []byte("\n"))})
	}
	return u
}

// Add makes u hold more too.
func (u *Unknown) Add(more Unknown) {
	if u.Count == 0 {
		u.File, u.Line = more.File, more.Line
	}
	u.Count += more.Count
	for _, kind := range more.Kinds {
		if len(u.Kinds) < maxKinds && !slices.Contains(u.Kinds, kind) {
			u.Kinds = append(u.Kinds, kind)
		}
	}
}

// Findings returns the note, if there is any such resource.
func (u Unknown) Findings() []report.Finding {
	if u.Count == 0 {
		return nil
	}
	return []report.Finding{{
		Rule: report.RuleNotChecked, Severity: report.Note, File: u.File, Line: u.Line, Column: min(u.Line, 1),
		Message: "what operators make of " + report.Count(u.Count, "custom resource") + " is not known: " + report.Some(u.Kinds),
	}}
}
