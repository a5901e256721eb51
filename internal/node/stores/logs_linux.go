package stores

import (
	"fmt"
	"os"
	"path"

	"github.com/reroot-project/reroot/internal/node/distro"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// FindLogs returns the kubelet's podLogsDir, which need not exist. The install
// is nil if no service is known to start the kubelet.
func FindLogs(v *host.View, in *distro.Install) (string, error) {
	s, err := settings(v, in)
	if err != nil {
		return "", err
	} else if !path.IsAbs(s.PodLogs) {
		return "", fmt.Errorf("the kubelet's podLogsDir, %s, is not an absolute path", s.PodLogs)
	}
	dir := path.Clean(s.PodLogs)
	if other := loggedElsewhere(v, dir); other != "" {
		return "", report.WithHint(fmt.Errorf("the kubelet's configuration gives %s, but its containers log in %s", dir, other),
			"podLogsDir has changed since they started, or the kubelet is older than 1.30 and ignores it: undo that setting, or restart the kubelet and the pods")
	}
	return dir, nil
}

// loggedElsewhere returns where containers log if none logs in dir. The kubelet
// links each container's log, LOGS/POD/CONTAINER/N.log, from one fixed directory.
func loggedElsewhere(v *host.View, dir string) (other string) {
	links, err := v.Resolve("/var/log/containers")
	if err != nil {
		return ""
	}
	entries, _ := os.ReadDir(v.Local(links)) // without them, nothing speaks against the configuration
	for _, entry := range entries {
		log, err := os.Readlink(v.Local(path.Join(links, entry.Name())))
		if isLog, _ := path.Match("*_*_*", path.Base(path.Dir(path.Dir(log)))); err != nil || !isLog {
			continue
		}
		logs := path.Dir(path.Dir(path.Dir(log)))
		if v.Same(logs, dir) {
			return ""
		}
		if place, err := v.Describe(log); err == nil && place.Kind != host.Absent {
			other = logs
		}
	}
	return other
}
