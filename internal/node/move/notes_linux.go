package move

import (
	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/distro"
	"github.com/reroot-project/reroot/internal/node/stores"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// notes says what else the move means for the node.
func (p *planner) notes() {
	j := p.j
	p.noteStops()
	if len(j.Probes) == 0 {
		p.tell(report.Note, report.RuleNotRunning, "no kubelet is up, so no start will prove the new layout", "Put off --finish until one has run on it.")
	}
	if j.renames() && j.To.Root != defaultRoot {
		p.tell(report.Note, report.RuleAddOns, "add-ons assume "+defaultRoot+", and will need fixing for "+j.To.Root, "Deploy them "+j.deployFor()+".")
	} else if j.renames() || j.From.Data != j.From.Path && j.Drops == nil && !j.stays() {
		p.tell(report.Note, report.RuleAddOns, "CSI drivers must use "+j.To.Root+" from now on, and not "+j.From.Data, "Deploy them "+j.deployFor()+".")
	}
	if j.keepsOldBind() {
		p.tell(report.Note, report.RuleOldBind, j.From.Data+" stays bound onto "+defaultRoot+" for what does not follow the root, and the kubelet will not start without it",
			"Once this move is finished, 'reroot move --unbind --apply' takes that bind away.")
	}
	if !j.stays() {
		p.result.Findings = append(p.result.Findings, p.in.Warnings(distro.Move{
			Root: j.To.Root, Data: j.To.Data, Renames: j.renames(), Bound: j.To.Bound, Restore: binds.Restore(j.To.Root),
		})...)
	}
	for _, l := range j.legs((*leg).copies) {
		if exists("/sys/fs/selinux/enforce") {
			p.tell(report.Note, report.RuleSelinux, "labels are copied, but a relabelling of "+l.To.Data+" would undo them",
				"Run 'semanage fcontext -a -e "+report.ShellWord(l.From.Root)+" "+report.ShellWord(l.To.Data)+"'.")
		}
	}
	p.noteEviction()
}

// noteEviction gives the warning that doctor would give after the move.
func (p *planner) noteEviction() {
	trees := p.allTrees()
	if logs := treeHolding(trees, binds.Logs); logs.Unknown == "" && p.j.some((*leg).copies) && stores.EvictsForDisk(p.v, p.in) {
		for _, f := range stores.Eviction(p.v, p.j.To.Data, logs.To, treeHolding(trees, binds.Runtime).To) {
			if f.Rule == report.RuleLogDisk {
				f.Message, f.Remedy = "after this move, "+f.Message, "Give --data and --log-data directories on one file system."
			}
			p.result.Findings = append(p.result.Findings, f)
		}
	}
}

// noteStops says what goes down with the service.
func (p *planner) noteStops() {
	j := p.j
	if p.in.ControlPlane {
		p.tell(report.Warning, report.RuleStops, "stopping "+j.Service+" also stops this node's control plane", "On a cluster with one such node, the API is away until the move ends.")
	} else if j.Quiet && exists("/etc/kubernetes/manifests/kube-apiserver.yaml") {
		p.tell(report.Warning, report.RuleStops, "stopping the containers also stops this node's control plane", "On a cluster with one such node, the API is away until the move ends.")
	}
	if p.in.Runtime {
		p.tell(report.Note, report.RuleStops, "stopping "+j.Service+" also stops the container runtime, though not the containers")
	}
}

func (j *journal) deployFor() string {
	root := j.To.Root
	if root == defaultRoot {
		return "as published"
	}
	flags := "--root " + report.ShellWord(root)
	// The root alone would have fix put the certificates in the default root.
	if preset, ok := kubelet.ForDistro(string(j.Installer)); ok && preset.CertDir != defaultRoot+"/pki" {
		flags += " --distro " + string(j.Installer)
	}
	return "through 'reroot fix " + flags + "', or run 'reroot install'"
}
