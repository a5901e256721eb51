// Package rules is the engine: it turns an object and a kubelet layout into
// findings, each with the edits that fix it. It does no I/O.
//
// Call [Review], or [Check] for a document in a file, then apply [Result.Edits].
//
// A pod is read (pod.go), its volumes are given roles (roles.go), and each field
// gets one desired value (desired.go). The plan (plan.go) files each edit under
// the field whose contract wants it. The edited pod is then judged again
// (verdict.go), so that only a fault that has gone is called fixed.
package rules

import (
	"fmt"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// A Finding is a broken contract (an error), something that the manifest cannot
// settle (a warning), or an edit that only goes along with others (a note).
type Finding struct {
	// Finding has no file or position: Path gives the place.
	report.Finding
	// Path is the place in the object that the finding is about.
	Path object.Path
	// Edits fix it. An error with none cannot be fixed.
	Edits []object.Op

	// manual marks an error that no edit could fix.
	manual bool
}

func findingf(severity report.Severity, rule report.Rule, at object.Path, format string, args ...any) Finding {
	return Finding{Finding: report.Finding{Rule: rule, Severity: severity, Message: fmt.Sprintf(format, args...)}, Path: at}
}

func (f Finding) causes(effect string) Finding {
	f.Effect = effect
	return f
}

// byHand gives advice for what reroot will not edit.
func (f Finding) byHand(format string, args ...any) Finding {
	f.Remedy, f.manual = fmt.Sprintf(format, args...), true
	return f
}

// under returns f for the object that holds, at this path, the one it was about.
func (f Finding) under(at object.Path) Finding {
	f.Path = at.Key(f.Path...)
	for i, op := range f.Edits {
		f.Edits[i].Path = at.Key(op.Path...)
	}
	return f
}

// A Result is the engine's verdict on one object.
type Result struct {
	Findings []Finding
	// CSINodes names the workloads in the object that are CSI node plugins and
	// that the edits change.
	CSINodes []string
	// Unknown has the kind of each custom resource of which [Check] knows nothing.
	Unknown []string
}

// Edits returns every finding's edits as one JSON Patch.
func (r Result) Edits() []object.Op {
	var ops []object.Op
	for _, f := range r.Findings {
		ops = append(ops, f.Edits...)
	}
	return ops
}
