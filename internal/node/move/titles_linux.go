package move

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/report"
)

// This file words the steps whose titles depend on the move.

func describeClaim(legs []*leg) string {
	if slices.ContainsFunc(legs, func(l *leg) bool { return l.Drops != nil }) {
		return "See that nothing lay hidden beneath the bind"
	}
	marks := " and mark it as this move's"
	if len(legs) > 1 {
		marks = ", and mark them as this move's"
	}
	if slices.ContainsFunc(legs, func(l *leg) bool { return l.Overlay }) {
		marks += "; try an overlay there"
	}
	return "Make " + join(legs, func(l *leg) string { return l.To.Data }) + marks
}

func describeCopy(j *journal) string {
	var parts []string
	for _, l := range j.legs() {
		for i, t := range l.Copies {
			what := t.From
			if len(t.Only) > 0 {
				what = strings.Join(t.Only, ", ") + " from " + t.From
			} else if l.ledger(i) != "" {
				what = "the changes in " + t.From
			}
			parts = append(parts, what+" to "+t.To)
		}
	}
	return "Copy and verify " + cmp.Or(report.And(parts), "links to what stays")
}

func describeUnits(j *journal) string {
	switch {
	case j.unbinds():
		return "Remove the bind's units"
	case len(j.Others) > 0:
		return "Write the units that keep " + j.services() + " off a missing disk"
	}
	return "Write the units that keep the kubelet off a missing disk"
}

func describeMounts(j *journal) string {
	if len(j.Others) == 0 {
		return describeMount(&j.leg)
	}
	var parts []string
	for _, l := range j.legs() {
		parts = append(parts, describeMount(l))
	}
	return strings.Join(parts, ". ")
}

func describeMount(l *leg) string {
	switch {
	case l.Drops != nil:
	case l.To.Cover != "":
		return "Bind " + l.To.Data + " onto " + l.To.Root + ", with a plugin registry for each name"
	case l.To.Bound:
		return "Bind " + l.To.Data + " onto " + l.To.Root
	case l.keepsOldBind():
		return "Leave the bind on " + l.From.Root + " in place"
	case !l.leaves().Bound:
		return "Update the signpost that keeps the kubelet off its old root"
	}
	return "Take away the bind on " + l.leaves().Root
}

// describeDiscard names what is deleted. Where the data stayed in place, that is a few entries of the live root.
func describeDiscard(legs []*leg) string {
	return "Delete what the move copied: " + join(legs, func(l *leg) string {
		if l.copies() {
			return "the data in " + l.To.Data
		}
		var paths []string
		for _, t := range l.Copies {
			for _, name := range t.Only {
				paths = append(paths, path.Join(t.To, name))
			}
		}
		return cmp.Or(few(paths), "the second plugin registry")
	})
}
