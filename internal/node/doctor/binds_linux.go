package doctor

import (
	"cmp"
	"fmt"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/node/move"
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
	_, held := move.Unfinished(n.View)
	for _, b := range found {
		findings = append(findings, b.Findings(n.View, n.root())...)
		// A root's bind is among the boot mounts, and a move that has stopped halfway mounts its own.
		if !b.Holds.OfRoot() && b.Leftover == "" && !b.Shown && (b.DiskMissing || !held) {
			findings = append(findings, n.missingBind(b))
		}
	}
	return findings
}

// missingBind reports that the name of the runtime's data or of the logs does not show them.
func (n *node) missingBind(b binds.Found) report.Finding {
	what, service := b.Holds.Words(), cmp.Or(b.Service, "the service that uses it")
	f := report.Finding{
		Rule: report.RuleMissingMount, Severity: report.Error,
		Message: fmt.Sprintf("a move put %s in %s, which is not bound on %s", what, b.Data, b.Path),
		Effect:  service + " does not start without it",
	}
	var steps []string
	if b.DiskMissing {
		f.Message = fmt.Sprintf("a move put %s in %s, and nothing is mounted at %s", what, b.Data, b.Disk)
		steps = append(steps, "attach the disk that belongs at "+b.Disk)
	}
	start := "systemctl start " + report.ShellWord(host.MountUnitName(b.Path))
	if b.Service != "" {
		start += " " + report.ShellWord(b.Service)
	}
	// If that cannot be told, the careful way is advised.
	if openers, err := n.Openers(b.Path); err != nil || len(openers) > 0 {
		f.Effect = "what is written to " + b.Path + " fills the disk beneath, and will be hidden when the bind is back"
		start = "drain the node and reboot it; mounting it now would hide files that are in use"
	}
	f.Remedy = numbered(append(steps, start)...)
	return f
}
