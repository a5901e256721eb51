package doctor

import (
	"bytes"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/reroot-project/reroot/internal/node/host"
)

// A pod is what /proc shows of a running pod.
type pod struct {
	uid, name string
	// containers are those that mount some directory of plugins or pods.
	containers []container
	// socketDirs are the plugin registries and device-plugin directories that it mounts.
	socketDirs []host.Location
	// endpoint is the socket that its CSI registrar advertises, if it has one.
	endpoint string
}

type container struct {
	mounts *host.Table
	// proc is the /proc directory of one of its processes.
	proc string
}

func (p *pod) title() string { return podTitle(p.name, p.uid) }

// runningPods finds containers by their mount namespaces, and their pods by the
// files that the kubelet mounts into each. Processes come and go, so one that
// cannot be read is passed over.
func (n *node) runningPods() ([]*pod, error) {
	var pods []*pod
	byUID := map[string]*pod{}
	podFile := regexp.MustCompile(`/([0-9a-f-]{32,36})/(etc-hosts|containers/[^/ ]+/[0-9a-f]+) `)
	registrar := regexp.MustCompile(`-kubelet-registration-path[= \x00]["']?(/[^\x00\s"']+)`)
	processes, err := os.ReadDir(n.Local("/proc"))
	if err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for _, process := range processes {
		if _, err := strconv.Atoi(process.Name()); err != nil {
			continue
		}
		proc := n.Local("/proc/" + process.Name())
		namespace, err := os.Readlink(proc + "/ns/mnt")
		if err == nil && seen[namespace] {
			continue
		}
		text, err := os.ReadFile(proc + "/mountinfo")
		seen[namespace] = err == nil
		match := podFile.FindSubmatch(text)
		if match == nil || process.Name() == "1" {
			continue
		}
		uid := string(match[1])
		if byUID[uid] == nil {
			byUID[uid] = &pod{uid: uid, name: n.logged[uid]}
			pods = append(pods, byUID[uid])
		}
		// Most containers have nothing to do with plugins, and are not worth parsing.
		if bytes.Contains(text, []byte("plugin")) || bytes.Contains(text, []byte("/pods ")) || bytes.Contains(text, []byte(" shared:")) {
			byUID[uid].add(proc, text, registrar)
		}
	}
	return pods, nil
}

func (p *pod) add(proc string, mountinfo []byte, registrar *regexp.Regexp) {
	mounts, err := host.ParseMounts(mountinfo)
	if err != nil {
		return
	}
	p.containers = append(p.containers, container{mounts, proc})
	line, _ := os.ReadFile(proc + "/cmdline")
	if match := registrar.FindSubmatch(line); match != nil {
		p.endpoint = string(match[1])
	}
	for _, m := range mounts.All {
		dir := host.Location{Device: m.Device, Path: m.Root}
		if base := path.Base(m.Root); (base == "plugins_registry" || base == "device-plugins") && !slices.Contains(p.socketDirs, dir) {
			p.socketDirs = append(p.socketDirs, dir)
		}
	}
}

// isDriver reports whether p registers a plugin with the kubelet, or tries to.
func (p *pod) isDriver() bool {
	return p.endpoint != "" || slices.ContainsFunc(p.socketDirs, func(l host.Location) bool { return path.Base(l.Path) == "plugins_registry" })
}

// told reports whether one of the container's arguments or variables is exactly root.
func (c container) told(root string) bool {
	line, _ := os.ReadFile(c.proc + "/cmdline")
	environment, _ := os.ReadFile(c.proc + "/environ")
	for word := range strings.SplitSeq(string(line)+string(environment), "\x00") {
		if path.Clean(word[strings.IndexByte(word, '=')+1:]) == root {
			return true
		}
	}
	return false
}
