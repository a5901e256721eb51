package stores

import (
	"fmt"
	"path"

	"github.com/reroot-project/reroot/internal/node/distro"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// The kubelet watches two file systems: that of its root ("nodefs") and that of the
// runtime's images ("imagefs"). It never asks where the logs are. When nodefs runs short
// it ranks pods by their logs and local volumes, and when a separate imagefs does, by
// their writable layers. So the runtime may be anywhere, but the logs belong on nodefs.

// EvictsForDisk is false if the kubelet is known to have no threshold for
// any file system. Then nothing that [Eviction] finds has an effect.
func EvictsForDisk(v *host.View, in *distro.Install) bool {
	s, err := settings(v, in)
	return err != nil || s.EvictsForDisk
}

// Eviction warns if these directories lie so that the kubelet evicts too late, or the
// wrong pods. They need not exist yet, and runtime is "" if it is unknown.
func Eviction(v *host.View, kubelet, logs, runtime string) []report.Finding {
	root, err := Where(v, kubelet)
	var logged Site
	if err == nil {
		logged, err = Where(v, logs)
	}
	if err != nil {
		return []report.Finding{{Rule: report.RuleNotChecked, Severity: report.Warning, Message: "whether the pods' logs share the kubelet's file system was not checked: " + err.Error()}}
	} else if root.device == logged.device {
		return nil
	}
	full := "if logs fill " + logged.Disk + ", the kubelet does not notice and evicts nothing"
	if images, err := Where(v, runtime); err != nil {
		full = "if logs fill " + logged.Disk + ", the kubelet does not evict the pods that wrote them"
	} else if images.device == logged.device {
		full = "if logs fill " + logged.Disk + ", the kubelet deletes images, and evicts pods without regard to their logs"
	}
	return []report.Finding{{
		Rule: report.RuleLogDisk, Severity: report.Warning,
		Message: fmt.Sprintf("the pods' logs (%s) are on the file system at %s, and the kubelet's root (%s) on that at %s", logs, logged.Disk, kubelet, root.Disk),
		Effect:  full + "; if " + root.Disk + " fills, it evicts pods for logs that take no space there",
		Remedy:  reunite(v, root, logged) + "\nthat shows the plan; add --drain --apply to carry it out",
	}}
}

// reunite says how to get both on one file system. A disk that someone has chosen is preferred to the system's own.
func reunite(v *host.View, root, logs Site) string {
	system := func(s Site) bool {
		return s.Disk == "/" || s.Disk == "/var" || host.Within(s.Disk, "/var/log") || s.Type == "tmpfs"
	}
	forLogs, forRoot := beside(v, root, "pod-logs"), beside(v, logs, "kubelet")
	switch {
	case forRoot != "" && !system(logs) && (forLogs == "" || system(root)):
		return "bring the kubelet's files to the logs' disk: reroot move --data " + report.ShellWord(forRoot)
	case forLogs != "":
		return "bring the logs to the kubelet's disk: reroot move --log-data " + report.ShellWord(forLogs)
	}
	return "the root is a whole file system, with no place for the logs beside it; with a disk for both at DIR: reroot move --data DIR/kubelet --log-data DIR/pod-logs"
}

// beside returns an unused path next to a directory and on its file system, or "".
func beside(v *host.View, s Site, name string) string {
	parent := path.Dir(s.Data)
	if v.Holding(parent).Device != s.device {
		return ""
	}
	for n, dir := 2, path.Join(parent, name); ; n++ {
		if place, err := v.Describe(dir); err != nil {
			return ""
		} else if place.Kind == host.Absent {
			return dir
		}
		dir = path.Join(parent, fmt.Sprint(name, "-", n))
	}
}
