package move

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// obstacles runs the checks whose answers change while the kubelet runs.
func (r realMachine) obstacles(ctx context.Context, j *journal) ([]report.Finding, error) {
	v, err := r.View()
	if err != nil {
		return nil, err
	}
	findings, err := stranded(ctx, v, j.From.Root, j.Allowed)
	if err != nil {
		return nil, err
	}
	running, err := v.ContainersOf(j.From.Data)
	if err != nil {
		return nil, err
	}
	pods := byPod(running)
	drivers, err := plugins(v, j, pods)
	if err != nil {
		return nil, err
	}
	live, err := liveVolumes(v, j.From.Root)
	if err != nil {
		return nil, err
	}
	for _, vol := range live {
		if !j.keepsVolume(v, vol, drivers) {
			findings = append(findings, volumeFinding(vol, "is mounted at "+vol.Path,
				"Add --drain, or move the pods that use CSI volumes off this node, and wait for the kubelet to unmount them. Leave their drivers running until then."))
		}
	}
	if j.Quiet && len(pods) > 0 && !j.StopPods {
		findings = append(findings, runningPods(j, len(pods), podList(v, slices.Collect(maps.Keys(pods)))))
	}
	if j.Quiet && startedByOneOf(v, running) {
		findings = append(findings, finding(report.Error, report.RuleInPod, "reroot was started from a pod that the move would stop", "Run it over SSH, or with systemd-run."))
	}
	others, err := strangers(v, j)
	return slices.Concat(findings, blindPlugins(j, drivers), others), err
}

// lookAhead returns all that stands in the way of a move or a rollback that has not begun, and what it means for pods.
func (m *mover) lookAhead(ctx context.Context, j *journal, drain bool) ([]report.Finding, error) {
	findings, err := m.machine.obstacles(ctx, j)
	if err == nil && drain {
		findings, err = m.planDrain(ctx, j, findings)
	}
	if err == nil && m.foresees() {
		findings, err = m.foresee(j, findings)
	}
	if err != nil {
		return nil, err
	}
	more, err := m.machine.outlook(ctx, j, drain)
	if m.opts.Fenced && (!j.To.Bound || j.To.Cover != "") {
		// A plugin that was killed leaves its socket. Should it come back for the old name, it is not heard.
		more = slices.DeleteFunc(more, func(f report.Finding) bool { return f.Rule == report.RuleCSIPlugin })
	}
	return append(findings, more...), err
}

// outlook runs the checks that are of use only while the kubelet runs, or that only warn.
func (r realMachine) outlook(ctx context.Context, j *journal, drain bool) ([]report.Finding, error) {
	v, err := r.View()
	if err != nil {
		return nil, err
	}
	findings, err := silentPlugins(v, j)
	if err != nil || !j.Quiet && !drain || j.Failed {
		return findings, err
	}
	busy, errBusy := busyNeighbours(ctx, v, j)
	running, err := v.ContainersOf(j.From.Data)
	pods := byPod(running)
	maps.DeleteFunc(pods, func(_ string, pod []host.Container) bool { return startedByOneOf(v, pod) })
	return slices.Concat(findings, busy, r.interruptions(ctx, v, j, pods)), cmp.Or(err, errBusy)
}

// keepsVolume reports whether a mounted volume can stay so, by invariant 6.
func (j *journal) keepsVolume(v *host.View, vol host.Volume, drivers []plugin) bool {
	switch {
	case j.Quiet || j.Drops != nil || j.State == RollingBack:
		return false
	case !j.renames():
		return true
	}
	// The kubelet has lost its setting, and goes back to the name under which this was mounted.
	return j.Adopts && v.Listening(registration(j.To.Root, vol.Driver)) &&
		(!v.Same(registry(j.From.Root), registry(j.To.Root)) || !slices.ContainsFunc(drivers, func(p plugin) bool { return p.seesOld }))
}

func volumeFinding(vol host.Volume, problem, remedy string) report.Finding {
	f := finding(report.Error, report.RuleLiveCSIVolume, describeVolume(vol)+" "+problem, remedy)
	f.Subject = cmp.Or(vol.Pod, vol.PodUID)
	return f
}

func runningPods(j *journal, count int, names string) report.Finding {
	f := finding(report.Error, report.RuleRunningPods,
		fmt.Sprintf("the node runs %s, whose files must be still: %s", report.Count(count, "pod"), names),
		"Add --drain to evict pods first, or --stop-pods to restart them here.",
		"--stop-pods ends their containers as a reboot would: files on disk are kept, and emptyDirs in memory are not.")
	// This is the standard name, asked for without --data.
	if j.State != RollingBack && len(j.Others) == 0 && j.renames() && j.To.Root == defaultRoot && !j.To.Bound && j.From.Data == j.From.Path {
		f.Remedy += "\nOr add --keep-data, which leaves the data in place and the pods running."
	}
	return f
}

func stranded(ctx context.Context, v *host.View, root string, allowed host.Allowed) ([]report.Finding, error) {
	scan, err := v.Stranded(ctx, root, allowed.OwnFiles)
	var findings []report.Finding
	if scan.Blind != nil {
		findings = append(findings, finding(report.Error, report.RuleStrandedData, "data may be hidden under a mounted volume, where a drain would destroy it: "+scan.Blind.Error(),
			"Check with 'reroot doctor', and drain the node yourself."))
	}
	for _, s := range scan.Found {
		f := finding(report.Error, report.RuleStrandedData,
			fmt.Sprintf("%s has %s on the node's own disk at %s, which a kubelet restart could bury", describeVolume(s.Volume), report.Count(int(s.Files), "file"), s.Path),
			"Save them with 'reroot rescue --to DIR', and then follow 'reroot doctor'.")
		if f.Subject = cmp.Or(s.Pod, s.PodUID); s.Doubtful {
			f.Severity, f.Remedy = report.Warning, "Its driver may keep them there on purpose. If not, save them with 'reroot rescue --to DIR' first."
		}
		f.Remedy += "\nOr, " + host.AcceptAdvice(s.Volume) + "."
		allowed.Judge(&f, &s.Volume)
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

func podList(v *host.View, uids []string) string {
	known := v.PodNames()
	var names []string
	for _, uid := range uids {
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

func startedByOneOf(v *host.View, all []host.Container) bool {
	for pid := os.Getppid(); pid > 1; pid = v.Parent(pid) {
		if slices.ContainsFunc(all, func(c host.Container) bool { return slices.Contains(c.PIDs, pid) }) {
			return true
		}
	}
	return false
}
