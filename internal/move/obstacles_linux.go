package move

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/host"
	"github.com/reroot-project/reroot/internal/report"
)

// The rules that other code asks about.
const (
	ruleStranded = "stranded-data"
	ruleVolume   = "live-csi-volume"
	rulePlugin   = "csi-plugin"
	rulePods     = "running-pods"
)

// obstacles runs the checks whose answers change while the kubelet runs.
func (r realMachine) obstacles(ctx context.Context, j *journal) ([]report.Finding, error) {
	v, err := r.View()
	if err != nil {
		return nil, err
	}
	findings, err := stranded(ctx, v, j.From.Root)
	if err != nil {
		return nil, err
	}
	live, err := liveVolumes(v, j.From.Root)
	if err != nil {
		return nil, err
	}
	for _, vol := range live {
		f := finding(report.Error, ruleVolume, describeVolume(vol)+" is mounted at "+vol.Path,
			"Add --drain, or move the pods that use CSI volumes off this node, and wait for the kubelet to unmount them.")
		f.Subject = cmp.Or(vol.Pod, vol.PodUID)
		findings = append(findings, f)
	}
	running, err := containers(v, j.From.Data)
	if err != nil {
		return nil, err
	}
	pods := map[string][]container{}
	for _, c := range running {
		pods[c.podUID] = append(pods[c.podUID], c)
	}
	if j.Quiet && len(pods) > 0 && !j.StopPods {
		findings = append(findings, runningPods(j, len(pods), podList(v, pods)))
	}
	if j.Quiet && startedByOneOf(running) {
		findings = append(findings, finding(report.Error, "in-pod", "reroot was started from a pod that the move would stop", "Run it over SSH, or with systemd-run."))
	}
	if j.renames() && j.State != RollingBack {
		blind, err := blindPlugins(v, j, pods)
		return append(findings, blind...), err
	}
	return findings, nil
}

func runningPods(j *journal, count int, names string) report.Finding {
	f := finding(report.Error, rulePods,
		fmt.Sprintf("the node runs %s, whose files must be still: %s", report.Count(count, "pod"), names),
		"Add --drain to evict pods first, or --stop-pods to restart them here.",
		"--stop-pods ends their containers as a reboot would: files on disk are kept, and emptyDirs in memory are not.")
	// This is the standard name, asked for without --data.
	if j.State != RollingBack && j.renames() && j.To.Root == defaultRoot && !j.To.Bound && j.From.Data == j.From.Path {
		f.Mend += "\nOr add --data " + host.ShellWord(j.From.Data) + ", which leaves the data in place and the pods running."
	}
	return f
}

func stranded(ctx context.Context, v *host.View, root string) ([]report.Finding, error) {
	scan, err := v.Stranded(ctx, root)
	var findings []report.Finding
	if scan.Blind != nil {
		findings = append(findings, finding(report.Error, ruleStranded, "data may be hidden under a mounted volume, where a drain would destroy it: "+scan.Blind.Error(),
			"Check with 'reroot doctor', and drain the node yourself."))
	}
	for _, s := range scan.Found {
		f := finding(report.Error, ruleStranded,
			fmt.Sprintf("%s has %s on the node's own disk at %s, which a kubelet restart could bury", describeVolume(s.Volume), report.Count(int(s.Files), "file"), s.Path),
			"Save them with 'reroot rescue --to DIR', and then follow 'reroot doctor'.")
		if f.Subject = cmp.Or(s.Pod, s.PodUID); s.Doubtful {
			f.Severity, f.Mend = report.Warning, "Its driver may keep them there on purpose. If not, save them with 'reroot rescue --to DIR' first."
		}
		findings = append(findings, f)
	}
	return findings, err
}

func liveVolumes(v *host.View, root string) ([]host.Volume, error) {
	volumes, err := v.Volumes(root)
	return slices.DeleteFunc(volumes, func(vol host.Volume) bool { return !vol.Mounted }), err
}

func describeVolume(vol host.Volume) string {
	return fmt.Sprintf("volume %s of %s", cmp.Or(vol.Name, vol.Handle, "(unnamed)"), cmp.Or(vol.Driver, "a CSI driver"))
}

func podList(v *host.View, pods map[string][]container) string {
	known := v.PodNames()
	var names []string
	for uid := range pods {
		names = append(names, cmp.Or(known[uid], uid))
	}
	slices.Sort(names)
	return few(names)
}

func few(names []string) string {
	const shown = 8
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

func startedByOneOf(all []container) bool {
	for pid := os.Getppid(); pid > 1; pid = parent(pid) {
		if slices.ContainsFunc(all, func(c container) bool { return slices.Contains(c.pids, pid) }) {
			return true
		}
	}
	return false
}

// blindPlugins finds CSI node plugins that would be sent paths under a name that
// their containers lack. Such a plugin mounts inside its container, and the pod
// writes to the node's disk.
func blindPlugins(v *host.View, j *journal, pods map[string][]container) ([]report.Finding, error) {
	old, err := locate(v, j.From.Data)
	if err != nil {
		return nil, err
	}
	// What a hostPath under the new name shows today, it shows the root after the container's restart.
	next, err := locate(v, j.To.Root)
	if err != nil {
		return nil, err
	}
	roots := []host.Location{next}
	if !j.Quiet {
		roots = append(roots, old) // the two stay peers
	}
	var findings []report.Finding
	for _, uid := range slices.Sorted(maps.Keys(pods)) {
		pod := pods[uid]
		some := func(test func(container) bool) bool { return slices.ContainsFunc(pod, test) }
		sees := func(name, entry string, roots ...host.Location) bool {
			return some(func(c container) bool { return c.shares(name, entry, roots) })
		}
		registry := below(old, "plugins_registry")
		isCSI := some(func(c container) bool { return c.runs("kubelet-registration-path") }) ||
			sees(j.From.Root, "pods", old) && some(func(c container) bool {
				return slices.ContainsFunc(c.mounts.All, func(m host.Mount) bool { return shownBy(m) == registry })
			})
		const staging = "plugins/kubernetes.io"
		if !isCSI || sees(j.To.Root, "pods", roots...) && (sees(j.To.Root, staging, roots...) || !sees(j.From.Root, staging, old)) {
			continue
		}
		f := finding(report.Error, rulePlugin, "this CSI node plugin does not have "+j.To.Root+"/pods mounted under that name, so it would strand what pods write",
			"Take the plugin off this node and move. Then deploy it "+deployFor(j.To.Root)+".")
		if !j.Quiet {
			f.Mend += "\nOr first give its driver container a second Bidirectional mount of pods and of plugins, under " + j.To.Root + "."
		}
		f.Subject = cmp.Or(v.PodNames()[uid], uid)
		findings = append(findings, f)
	}
	return findings, nil
}

// shares reports whether the container has an entry of one of these roots under
// this name, so that its mounts there reach the node.
func (c container) shares(name, entry string, roots []host.Location) bool {
	p := path.Join(name, entry)
	return c.mounts.Holding(p).Shared && slices.ContainsFunc(roots, func(root host.Location) bool { return c.mounts.Locate(p) == below(root, entry) })
}

func below(dir host.Location, entry string) host.Location {
	return host.Location{Device: dir.Device, Path: path.Join(dir.Path, entry)}
}
