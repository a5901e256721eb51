package doctor

import (
	"fmt"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/report"
)

// movedRoot checks what 'reroot move' has left on the node.
func (n *node) movedRoot() []report.Finding {
	var findings []report.Finding
	if real, err := n.Resolve(n.detected.Next.Layout.Root); err == nil {
		if to := binds.ReadSignpost(n.Local(binds.SignpostIn(real))); to != "" {
			findings = append(findings, report.Finding{
				Rule: report.RuleLostSetting, Severity: report.Error,
				Message: fmt.Sprintf("the kubelet's files have moved to %s, and its setting is lost: %s", to, n.detected.Next.Evidence),
				Effect:  "the kubelet does not start, so that it cannot run on old files",
				Remedy:  binds.Restore(to),
			})
		}
	}
	found, err := binds.List(n.View)
	if err != nil {
		return append(findings, notChecked("the binds of earlier moves were not checked: "+err.Error(), ""))
	}
	for _, b := range found {
		findings = append(findings, b.Findings(n.View, n.root())...)
	}
	return findings
}
