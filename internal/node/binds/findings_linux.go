package binds

import (
	"fmt"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

const unbind = "reroot move --unbind --apply"

// UnbindFirst is the remedy for a move that old units are in the way of.
const UnbindFirst = "Run '" + unbind + "' first."

// Findings says what is wrong with a bind on a node whose kubelet has this root, or "" if that is unknown.
func (f Found) Findings(v *host.View, root string) []report.Finding {
	real, _ := v.Resolve(root) // an unknown root is no bind's
	switch {
	case f.Leftover != "":
		left := report.Finding{
			Rule: report.RuleLeftoverBind, Severity: report.Error,
			Message: fmt.Sprintf("a move's units for %s are left, though %s", f.Path, f.Leftover),
			Effect:  "the kubelet cannot start, or starts with the files and keys of an earlier cluster",
			Remedy:  unbind,
		}
		if f.Reset && f.Anchor != "" {
			left.Severity, left.Effect = report.Warning, "they do nothing now, and the kubelet gets a fresh root on the disk that its name is on"
			if !f.Gone && real != f.Data {
				left.Effect += "; the earlier cluster's keys and pods' data are still in " + f.Data
			}
		}
		if !f.Holds.OfRoot() {
			left.Effect = f.effectOfLeftover()
		}
		return []report.Finding{left}
	case !f.Holds.OfRoot() || !f.Bound() || !f.Shown || root == "":
	case real == f.Path && !f.Apart && (f.InUse || f.Cover == ""): // a cover comes with the kubelet's next start
		return []report.Finding{{
			Rule: report.RuleUnsafeAlias, Severity: report.Warning,
			Message: fmt.Sprintf("%s is a bind of %s, and the two names share a plugin registry", f.Path, f.Data),
			Effect:  "a CSI driver written for the name that the kubelet does not use registers and looks healthy; its mounts then fail, or strand data on the node's disk",
			Remedy:  "deploy every plugin for " + root + ", and then run: " + Restore(root),
		}}
	case real != f.Path && v.Same(root, f.Data):
		return []report.Finding{{
			Rule: report.RuleLostSetting, Severity: report.Warning,
			Message: fmt.Sprintf("a move gave the kubelet the root %s, and it uses %s again; a reinstall may have dropped the flag", f.Path, root),
			Effect:  "CSI drivers deployed for " + f.Path + " do not work",
			Remedy: fmt.Sprintf("reroot move --root %s --data %s --apply\nor, to stay with %s: %s",
				f.Path, report.ShellWord(f.Data), root, unbind),
		}}
	}
	return nil
}

// effectOfLeftover is for a bind that is no root's.
func (f Found) effectOfLeftover() string {
	kept := ""
	if !f.Gone {
		kept = "; " + f.Data + " still takes space"
	}
	if f.Reset && f.Anchor != "" {
		return "they do nothing now, so " + f.Holds.Words() + " will fill the disk that " + f.Path + " is on" + kept
	}
	return "whatever uses " + f.Path + " does not start without " + f.Data + kept
}
