// Package rules is the engine: it turns an object and a kubelet layout into
// findings, each with the edits that mend it. It does no I/O.
//
// Call [Review], then apply [Result.Edits].
package rules

import (
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// A Finding is a broken contract (an error) or a guess (a warning).
type Finding struct {
	// Finding has no file or position: Path gives the place.
	report.Finding
	// Path is the place in the object that the finding is about.
	Path object.Path
	// Edits mend it. An error with none cannot be mended.
	Edits []object.Op
}

// A Result is the engine's verdict on one object.
type Result struct {
	Findings []Finding
	// CSINodes names the workloads in the object that are CSI node plugins and
	// that the edits change.
	CSINodes []string
}

// Edits returns every finding's edits as one JSON Patch.
func (r Result) Edits() []object.Op {
	var ops []object.Op
	for _, f := range r.Findings {
		ops = append(ops, f.Edits...)
	}
	return ops
}
