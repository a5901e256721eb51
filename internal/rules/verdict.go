package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// review judges the pod. If a contract is broken it fixes the pod, judges that
// too, and gives each fault that has gone the edits that made it go.
func (p *pod) review() []Finding {
	if p.excess != "" {
		return []Finding{findingf(report.Error, report.RuleLimit, nil, "the pod has more than %s, which is the limit", p.excess).
			causes("it is neither judged nor fixed").byHand("edit it by hand, and exempt it with the annotation %s", IgnoreAnnotation)}
	}
	faults := p.faults()
	advice := fmt.Sprintf("edit it by hand, so that it leads to the path under %s", p.Layout.Root)
	after, left := p.settled(faults)
	if after == nil {
		after, left = p, faults
	}
	if i := slices.IndexFunc(left, func(f Finding) bool { return f.Rule == report.RuleNestedMount && !holds(faults, f) }); i >= 0 {
		// The edits would do more harm than the faults.
		after, left, advice = p, faults, "no safe edit exists: "+left[i].Remedy
	}
	guessed := after.guesses()
	for i, c := range p.containers {
		if now := after.containers[i].endpoint; c.endpoint != nil && c.endpoint.advertised == "" && now != nil && now.advertised != "" {
			guessed = append(guessed, findingf(report.Warning, report.RuleEndpoint, c.endpoint.at(),
				"the registration path of container %q comes from outside the manifest, and is written out as its socket moves", c.name).
				causes("that source no longer decides it").byHand("to keep using the source, set it to %s there", now.advertised))
		}
	}
	gone := slices.DeleteFunc(slices.Clone(faults), func(f Finding) bool { return holds(left, f) })
	return slices.Concat(p.shareOut(gone, object.Diff(p.spec, after.spec)), unfixed(left, advice), guessed)
}

// settled fixes the pod until fixing would change nothing more, and returns it
// with the faults that are left. An added mount can change what another is for,
// so one round may not do. It returns nil if the rules do not come to rest.
func (p *pod) settled(faults []Finding) (*pod, []Finding) {
	for range 4 {
		if !slices.ContainsFunc(faults, func(f Finding) bool { return !f.manual }) {
			return p, faults
		}
		next := p.fixed()
		if next.excess != "" {
			break
		} else if object.Equal(next.spec, p.spec) {
			return p, faults
		}
		p, faults = next, next.faults()
	}
	return nil, nil
}

func holds(findings []Finding, f Finding) bool {
	return slices.ContainsFunc(findings, func(have Finding) bool { return have.Rule == f.Rule && slices.Equal(have.Path, f.Path) })
}

func unfixed(faults []Finding, advice string) []Finding {
	for i, f := range faults {
		if !f.manual {
			faults[i] = f.byHand("%s", advice)
		}
	}
	return faults
}

// shareOut gives each edit to the fault that it is most plainly for, or else to
// a note of its own.
func (p *pod) shareOut(faults []Finding, edits []object.Op) []Finding {
	served := func(f Finding) bool { return f.Edits != nil }
	for _, isFor := range []func(object.Op, Finding) bool{
		func(op object.Op, f Finding) bool { return slices.Equal(op.Path, f.Path) },
		func(op object.Op, f Finding) bool { return op.Verb == object.Add && op.Path.Within(f.Path) },
		func(op object.Op, f Finding) bool { return !served(f) && op.Path.Within(f.Path[:2]) }, // in its container
		func(op object.Op, f Finding) bool { return !served(f) && op.Path[0] == "volumes" },
		func(object.Op, Finding) bool { return !slices.ContainsFunc(faults, served) },
	} {
		edits = slices.DeleteFunc(edits, func(op object.Op) bool {
			i := slices.IndexFunc(faults, func(f Finding) bool { return isFor(op, f) })
			if i >= 0 {
				faults[i].Edits = append(faults[i].Edits, op)
			}
			return i >= 0
		})
	}
	for _, op := range edits {
		rule, message := report.RuleContainerPath, "%s changes along with the rest"
		if op.Path[0] == "volumes" {
			rule = report.RuleHostPath
		}
		if op.Path[len(op.Path)-1] == object.End {
			message = "an addition to %s goes with the rest"
		}
		note := findingf(report.Note, rule, op.Path, message, p.describe(op.Path))
		note.Edits = []object.Op{op}
		faults = append(faults, note)
	}
	// A fault with no edit left is a consequence of another.
	faults = slices.DeleteFunc(faults, func(f Finding) bool { return f.Edits == nil })
	for i, f := range faults {
		var steps []string
		for _, op := range f.Edits {
			steps = append(steps, p.describeEdit(op))
		}
		faults[i].Remedy = strings.Join(steps, "\n")
	}
	return faults
}
