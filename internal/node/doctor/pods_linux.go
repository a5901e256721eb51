package doctor

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// A pod is what /proc shows of a running pod.
type pod struct {
	uid, name  string
	containers []host.Container
	// socketDirs are the plugin registries and device-plugin directories that it mounts.
	socketDirs []host.Location
	// csi says that it has a CSI registrar, and endpoint is the socket that this advertises, if that can be seen.
	csi      bool
	endpoint string
}

func (p *pod) title() string { return podTitle(p.name, p.uid) }

// runningPods returns those that it could read, even beside an error.
func (n *node) runningPods() ([]*pod, error) {
	var pods []*pod
	byUID := map[string]*pod{}
	containers, err := n.Containers()
	for _, c := range containers {
		p := byUID[c.PodUID]
		if p == nil {
			p = &pod{uid: c.PodUID, name: n.logged[c.PodUID]}
			byUID[p.uid], pods = p, append(pods, p)
		}
		endpoint, registrar := n.Endpoint(c)
		p.containers, p.csi, p.endpoint = append(p.containers, c), p.csi || registrar, cmp.Or(endpoint, p.endpoint)
		for _, m := range c.Mounts.All {
			if base := path.Base(m.Root); (base == "plugins_registry" || base == "device-plugins") && !slices.Contains(p.socketDirs, m.Shows()) {
				p.socketDirs = append(p.socketDirs, m.Shows())
			}
		}
	}
	return pods, err
}

// unreadPods says that the checks of drivers may have missed one.
func (n *node) unreadPods() []report.Finding {
	if n.unread == nil {
		return nil
	}
	return []report.Finding{notChecked("not every process could be looked into, so a driver may have been missed: "+n.unread.Error(), runPrivileged)}
}

// isDriver reports whether p registers a plugin with the kubelet, or tries to.
func (p *pod) isDriver() bool {
	return p.csi || slices.ContainsFunc(p.socketDirs, func(l host.Location) bool { return path.Base(l.Path) == "plugins_registry" })
}

// told reports whether one of the arguments or variables of a container's first process is exactly the root.
func (n *node) told(c host.Container) bool {
	for word := range strings.SplitSeq(n.ProcFile(c.PIDs[0], "cmdline")+n.ProcFile(c.PIDs[0], "environ"), "\x00") {
		if path.Clean(word[strings.IndexByte(word, '=')+1:]) == n.root() {
			return true
		}
	}
	return false
}
