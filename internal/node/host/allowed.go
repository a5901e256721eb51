package host

import (
	"cmp"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/report"
)

// Allowed is what the user has said is no fault on a node.
type Allowed struct {
	// OwnFiles come on top of the built-in catalog's.
	OwnFiles catalog.OwnFiles    `json:"ownFiles,omitempty"`
	Accept   []report.Acceptance `json:"accept,omitempty"`
}

// thisNode is the object of a finding that has no subject.
const thisNode = "node"

// acceptances returns the ways to accept a finding about a node, the narrowest first. Vol may be nil.
func acceptances(f report.Finding, vol *Volume) []report.Acceptance {
	var objects []string
	if vol == nil {
		objects = []string{cmp.Or(report.AcceptanceOf(f).Object, thisNode)}
		if uid, unnamed := strings.CutPrefix(f.Subject, "pod with UID "); unnamed {
			objects[0] = "Pod/" + uid
		} else if driver, ok := strings.CutPrefix(f.Subject, "driver "); ok {
			objects = append(objects, "CSIDriver/"+driver)
		}
	} else {
		if vol.Name != "" && !vol.Inline {
			objects = append(objects, "PersistentVolume/"+vol.Name)
		}
		for _, pod := range []string{vol.Pod, vol.PodUID} {
			if pod != "" {
				objects = append(objects, "Pod/"+pod)
			}
		}
		if vol.Driver != "" {
			objects = append(objects, "CSIDriver/"+vol.Driver)
		}
	}
	ways := make([]report.Acceptance, len(objects))
	for i, object := range objects {
		ways[i] = report.Acceptance{Rule: f.Rule, Object: object}
	}
	return ways
}

// Judge marks f if the user has accepted it, and returns the acceptances that cover it.
func (a Allowed) Judge(f *report.Finding, vol *Volume) (used []report.Acceptance) {
	ways := acceptances(*f, vol)
	for _, given := range a.Accept {
		if slices.ContainsFunc(ways, given.Same) {
			f.Accepted, used = report.ByFlag, append(used, given)
		}
	}
	return used
}

// Idle warns of each acceptance that is not among those used: it is mistyped, or would hide a later finding.
func (a Allowed) Idle(used []report.Acceptance) (findings []report.Finding) {
	for _, given := range a.Accept {
		if !slices.Contains(used, given) {
			findings = append(findings, report.Finding{
				Rule: report.RuleAcceptance, Severity: report.Warning, Message: "--accept " + given.String() + " matches no finding", Remedy: "leave it out",
			})
		}
	}
	return findings
}

// AcceptAdvice is the last line of the remedy for files that a driver may keep on purpose.
func AcceptAdvice(vol Volume) string {
	advice := "if they are all the driver's own, list them as ownFiles in a --catalog"
	if ways := acceptances(report.Finding{Rule: report.RuleStrandedData}, &vol); len(ways) > 0 {
		advice += ", or add --accept " + report.ShellWord(ways[0].String())
	}
	return advice
}
