package rules

import (
	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// limitations warns of what no edit to a pod lets this release do on this root.
func (e *engine) limitations(limits []catalog.Limit, release catalog.Release, at object.Path) []Finding {
	var found []Finding
	for _, l := range limits {
		if e.Layout.Root != kubelet.DefaultRoot && l.Include(release) {
			f := findingf(report.Warning, report.RuleFixedRoot, at, "%s", l.Cause).causes(l.Effect).byHand("%s", l.Remedy)
			if l.Fatal {
				f.Severity = report.Error
			}
			found = append(found, f)
		}
	}
	return found
}
