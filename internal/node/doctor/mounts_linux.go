package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// underRoots returns a test of whether a mount point is in some kubelet root, or holds one.
func (n *node) underRoots() func(point string) bool {
	roots := slices.Concat(n.names, n.rootNames())
	for _, name := range n.names {
		if real, err := n.Resolve(name); err == nil && real != name {
			roots = append(roots, real)
		}
	}
	return func(point string) bool {
		return slices.ContainsFunc(roots, func(root string) bool { return host.Within(point, root) }) || host.Within(n.root(), point)
	}
}

func (n *node) unsharedRoot() []report.Finding {
	// A kubelet that starts makes its root shared.
	real, err := n.Resolve(n.detected.Layout.PodsDir())
	if err != nil || !n.detected.Running || n.Holding(real).Shared {
		return nil
	}
	point := n.Holding(real).Point
	return []report.Finding{{
		Rule: report.RuleUnsharedRoot, Severity: report.Error,
		Message: fmt.Sprintf("%s lies on the mount at %s, which is not shared", n.detected.Layout.PodsDir(), point),
		Effect:  `CSI drivers cannot start ("is not a shared mount"), and the mounts of those that run do not reach pods`,
		Remedy:  "mount --make-rshared " + report.ShellWord(point) + "\nthen restart the CSI drivers' pods, and add the option \"shared\" to that mount's unit or fstab line",
	}}
}

// multiplyingMounts looks for one mount stacked on itself. A bound root can show
// each twice. A leak gives 1, 3, 7, 15 and on, with each start of some pod.
func (n *node) multiplyingMounts() []report.Finding {
	const suspicious, certain = 3, 7
	type stack struct{ point, device, root string }
	copies, ours := map[stack]int{}, n.underRoots()
	for _, m := range n.All {
		copies[stack{m.Point, m.Device, m.Root}]++
	}
	maps.DeleteFunc(copies, func(s stack, count int) bool { return count < suspicious || !ours(s.point) })
	if len(copies) == 0 {
		return nil
	}
	worst := slices.MinFunc(slices.Collect(maps.Keys(copies)), func(a, b stack) int {
		return cmp.Or(copies[b]-copies[a], cmp.Compare(a.point, b.point))
	})
	f := report.Finding{
		Rule: report.RuleMultiplyingMounts, Severity: report.Warning,
		Message: fmt.Sprintf("%s is mounted %d times over", worst.point, copies[worst]),
		Effect:  `the count can double with each start of a pod, until the node slows and containers fail with "no space left on device"`,
		Remedy: "1. find the pod that mounts this path inside a Bidirectional mount, and drop the inner mount; restarting it adds more\n" +
			"2. drain and reboot the node, which clears the copies",
	}
	// The copies of a leak are spread over its source and its targets.
	total, leaked := 0, 0
	for s, count := range copies {
		if total += count; s.device == worst.device && s.root == worst.root {
			leaked += count
		}
	}
	if len(copies) > 1 {
		f.Message += fmt.Sprintf("; %d paths have %d such mounts in all", len(copies), total)
	}
	if leaked >= certain {
		f.Severity = report.Error
	}
	return []report.Finding{f}
}

// unmountAll matches from the start of a path: one root may end in another, as MicroK8s's does.
func unmountAll(root string) string {
	return "findmnt -ln -o TARGET | awk -v r=" + report.ShellWord(root) +
		` 'index($0,r"/pods/")==1 || index($0,r"/plugins/")==1' | sort -r | xargs -rd '\n' umount`
}

func holdsData(m host.Mount) bool { return m.Type != "tmpfs" }

// leftMounts finds pods' volumes that are mounted where no kubelet will ever
// unmount them, as after kubeadm reset on a node with a root of its own.
func (n *node) leftMounts() []report.Finding {
	samePods := func(a, b string) bool { return n.Same(a+"/pods", b+"/pods") }
	var findings []report.Finding
	for _, root := range distinct(slices.Sorted(maps.Keys(n.mounted)), samePods) {
		why := "which no kubelet uses"
		switch own := n.unknown == nil && samePods(root, n.root()); {
		case n.detected.Running && (own || n.unknown != nil):
			continue
		case n.onDeadMount(root):
			continue
		case own && len(n.pods) > 0:
			continue // the kubelet is stopped for a while, and its pods run on
		case !n.detected.Running:
			why = "and no kubelet runs"
		}
		mounts := n.mounted[root]
		f := report.Finding{
			Rule: report.RuleLeftMounts, Severity: report.Warning,
			Message: fmt.Sprintf("%s left under %s, %s", report.Count(len(mounts), "mount"), root, why),
			Effect:  "nothing will unmount them; they are in memory, and may hold secrets",
			Remedy: fmt.Sprintf("1. do not delete %s yet\n", root) +
				"2. stop any container that still uses them, and unmount them (or reboot): " + unmountAll(root) + "\n" +
				"3. run 'reroot doctor' again before deleting anything",
		}
		if i := slices.IndexFunc(mounts, holdsData); i >= 0 {
			f.Severity, f.Effect = report.Error, "deleting that directory would destroy the data in the volumes, such as "+mounts[i].Point
		}
		findings = append(findings, f)
	}
	return findings
}

func (n *node) deadMounts() []report.Finding {
	var findings []report.Finding
	ours, told := n.underRoots(), map[string]bool{}
	// One finding a file system, at a mount point of the kubelet's if it has one.
	for _, kubelets := range []bool{true, false} {
		for _, m := range n.dead {
			if told[m.Device] || kubelets && !ours(m.Point) {
				continue
			}
			told[m.Device] = true
			f := report.Finding{
				Rule: report.RuleHungMount, Severity: report.Warning,
				Message: fmt.Sprintf("the %s mount of %s at %s did not answer in %v", m.Type, m.Source, m.Point, host.Patience),
				Effect:  "any program that touches it waits for ever, as do df and find",
				Remedy:  "bring its server back; failing that, stop what uses it and run: umount -f -l " + report.ShellWord(m.Point),
			}
			if !errors.Is(m.Err, host.ErrHung) {
				f.Message = fmt.Sprintf("the %s mount of %s at %s is dead: %v", m.Type, m.Source, m.Point, m.Err)
				f.Effect = "any program that touches it fails"
			}
			if kubelets {
				f.Severity, f.Effect = report.Error, f.Effect+"; pods that use it cannot work, and may not end"
			}
			findings = append(findings, f)
		}
	}
	return findings
}
