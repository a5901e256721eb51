package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

func notChecked(message, remedy string) report.Finding {
	return report.Finding{Rule: report.RuleNotChecked, Severity: report.Warning, Message: message, Remedy: remedy}
}

func (n *node) search(ctx context.Context) error {
	gap := func(message, remedy string) { n.gaps = append(n.gaps, notChecked(message, remedy)) }
	for _, root := range n.each("pods") {
		volumes, err := n.Volumes(root)
		var scan host.StrandedScan
		if err == nil {
			scan, err = n.Stranded(ctx, root, n.own)
		}
		switch {
		case ctx.Err() != nil || errors.Is(err, fs.ErrPermission):
			return cmp.Or(err, ctx.Err())
		case err != nil && root == n.root():
			return err
		case err != nil:
			gap(fmt.Sprintf("%s was not searched for stranded data: %v", root, err), "")
		case scan.Blind != nil:
			gap(fmt.Sprintf("files hidden beneath mounted volumes were not looked for: cannot %v", scan.Blind),
				"run this as root or in a privileged container, on Linux 5.2 or later")
		}
		for _, point := range n.mountsAboveVolumes(root) {
			gap(point+" is a mount of its own, and the volumes in it were not searched for stranded data", "")
		}
		n.volumes, n.stranded = append(n.volumes, volumes...), append(n.stranded, scan.Found...)
	}
	// A driver that meant to put files there would not also mount a volume that the pod does not get.
	for i, data := range n.stranded {
		if n.falselyMounted(data.Volume) != nil || data.Hidden && n.onBareFolder(data.Volume) != "" {
			n.stranded[i].Doubtful = false
		}
	}
	return nil
}

func (n *node) unsearched() []report.Finding { return n.gaps }

// mountsAboveVolumes returns the mounts between a root's pods directory and the
// CSI targets. The search passes beneath them.
func (n *node) mountsAboveVolumes(root string) (points []string) {
	pods, err := n.Resolve(root + "/pods")
	if err != nil {
		return nil
	}
	between := regexp.MustCompile(`^/[^/]+(/volumes(/kubernetes\.io~csi(/[^/]+)?)?)?$`)
	for _, m := range n.Below(pods) {
		if !between.MatchString(m.Point[len(pods):]) || n.Covered(m) {
			continue
		}
		// A directory that is bound on itself is the same beneath.
		if place, err := n.Describe(m.Point); err != nil || place.Kind != host.Directory {
			points = append(points, m.Point)
		}
	}
	return points
}

const fixDriver = "fix the driver, with 'reroot fix' on its manifest or with 'reroot install'"

func (n *node) strandedData() []Finding {
	var findings []Finding
	for _, data := range n.stranded {
		f := report.Finding{Rule: report.RuleStrandedData, Severity: report.Error, Subject: subject(data.Volume)}
		proof := ""
		if driver := n.falselyMounted(data.Volume); driver != nil {
			proof = "; the volume is mounted only inside " + driver.title()
		}
		switch {
		case data.Doubtful:
			f.Severity = report.Note
			f.Message = fmt.Sprintf("%s on the node's own disk at %s, which the driver may have put there on purpose", amount(data.Usage), data.Path)
			f.Remedy = "if they are a workload's files, copy them out: reroot rescue --to DIR"
		case data.Hidden:
			f.Message = fmt.Sprintf("%s hidden on the node's own disk, beneath the mount at %s", amount(data.Usage), data.Path)
			f.Effect = "they are not in the volume, and deleting the pod can destroy them"
			f.Remedy = numbered("do not delete or evict the pod, and do not drain or reboot the node",
				"have the application stop writing, and copy them out: reroot rescue --to DIR",
				"add them to the volume, which keeps any files of its own: "+restoreCommand("DIR"),
				"replace the pod; if it stays Terminating: "+removeCommand("DIR"))
		default:
			f.Message = fmt.Sprintf("%s on the node's own disk, not in the volume: %s is no mount point%s", amount(data.Usage), data.Path, proof)
			f.Effect = "the volume lacks this data; a fixed driver mounts over it, and deleting the pod can then destroy it"
			stop := "stop the workload; its pod stays Terminating. Rescue again, for what it wrote meanwhile"
			if proof == "" {
				stop = "have the application stop writing, rescue again, and only then stop the workload: a driver that works now may delete the files with the pod"
			}
			f.Remedy = numbered("do not fix the driver, restart the kubelet or delete the pod yet",
				"copy the files out: reroot rescue --to DIR",
				stop,
				"let the pod end, by removing what that copy holds: "+removeCommand("DIR"),
				fixDriver,
				"start a pod on this node that mounts the claim and does nothing, and fill the volume: "+restoreCommand("DIR"),
				"delete that pod, and start the workload")
		}
		if data.Doubtful || data.Hidden && n.onBareFolder(data.Volume) == "" {
			f.Remedy += "\n" + host.AcceptAdvice(data.Volume)
		}
		findings = append(findings, Finding{f, &data})
	}
	// The certain ones first.
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(a.Severity, b.Severity) })
	return findings
}
