package rules

import (
	"cmp"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// review judges the pod. If the plan fixes a broken contract, it judges the
// edited pod too, and keeps the edits only if a fault has gone and nothing is
// left to edit.
func (p *pod) review() []Finding {
	if p.excess != "" {
		return []Finding{findingf(report.Error, report.RuleLimit, nil, "the pod has more than %s, which is the limit", p.excess).
			causes("it is neither judged nor fixed").byHand("edit it by hand, and exempt it with the annotation %s", IgnoreAnnotation)}
	}
	if text, at := p.unknownPath(); at != nil {
		return p.notChecked(text, at)
	}
	planned := p.plan()
	advice := "edit it by hand, so that it leads to the path under " + p.Layout.Root
	if after := p.edited(planned); after != nil {
		left := after.plan()
		// Safety: a new nested mount does more harm than the faults.
		if i := slices.IndexFunc(left, func(f Finding) bool { return f.Rule == report.RuleNestedMount && !holds(planned, f) }); i >= 0 {
			advice = "no safe edit exists: " + left[i].Remedy
		} else if fixed := p.fixed(planned, left); slices.ContainsFunc(fixed, fixable) && !slices.ContainsFunc(left, fixable) {
			return slices.Concat(fixed, unfixed(left, advice), after.warnings(), p.writtenOut(after))
		}
	}
	return append(unfixed(planned, advice), p.warnings()...)
}

func fixable(f Finding) bool { return f.Severity == report.Error && f.Edits != nil }

func holds(findings []Finding, f Finding) bool {
	return slices.ContainsFunc(findings, func(have Finding) bool { return have.Rule == f.Rule && slices.Equal(have.Path, f.Path) })
}

// edited returns the pod with a plan's edits made, or nil if they are for no
// fault or give a pod that cannot be judged.
func (p *pod) edited(planned []Finding) *pod {
	if !slices.ContainsFunc(planned, fixable) {
		return nil
	}
	spec, err := object.Apply(p.spec, Result{Findings: planned}.Edits())
	if err != nil {
		return nil
	}
	e := *p.engine
	e.bases = p.bases // a root that only the old hostPaths showed stays known
	if after := e.readPod(spec); after.excess == "" {
		return after
	}
	return nil
}

// fixed returns the faults that their edits made go, and a note for each other
// edit. A fault that went with no edit of its own followed from another.
func (p *pod) fixed(planned, left []Finding) []Finding {
	var found []Finding
	for _, f := range planned {
		if fixable(f) && !holds(left, f) {
			var steps []string
			for _, op := range f.Edits {
				steps = append(steps, p.describeEdit(op))
			}
			f.Remedy = strings.Join(steps, "\n")
			found = append(found, f)
			continue
		}
		for _, op := range f.Edits {
			found = append(found, p.noteOf(op))
		}
	}
	return found
}

func (p *pod) noteOf(op object.Op) Finding {
	rule, message := report.RuleContainerPath, "%s changes along with the rest"
	if op.Path[0] == "volumes" {
		rule = report.RuleHostPath
	}
	if op.Path[len(op.Path)-1] == object.End {
		message = "an addition to %s goes with the rest"
	}
	note := findingf(report.Note, rule, op.Path, message, p.describe(op.Path))
	note.Remedy, note.Edits = p.describeEdit(op), []object.Op{op}
	return note
}

// unfixed returns a plan's faults without their edits, and with advice.
func unfixed(planned []Finding, advice string) []Finding {
	var faults []Finding
	for _, f := range planned {
		if f.Severity == report.Error {
			f.Edits, f.Remedy = nil, cmp.Or(f.Remedy, advice)
			faults = append(faults, f)
		}
	}
	return faults
}
