package host

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Container is a mount namespace in which a kubelet had a pod's hosts file or
// termination log mounted. The runtime is not asked: it may have stopped with the
// kubelet's service.
type Container struct {
	Namespace string
	PodUID    string
	// Leaders are the processes that the runtime started, and PIDs all of them.
	Leaders, PIDs []int
	Mounts        *Table
	// Sandbox says that it only holds the pod's namespaces.
	Sandbox bool
}

var podUID = regexp.MustCompile(`^[0-9a-f-]{32,36}$`)

// Containers finds those of any kubelet, past or present. Beside an error it
// returns the ones that it could read.
func (v *View) Containers() ([]Container, error) {
	return v.containers(func(c *Container, _ int) {
		c.PodUID = v.podOf(c.Mounts, func(_ Location, uid string) bool { return podUID.MatchString(uid) })
	})
}

// ContainersOf finds those of the kubelet whose bytes are in data, and their sandboxes.
func (v *View) ContainersOf(data string) ([]Container, error) {
	real, err := v.Resolve(path.Join(data, "pods"))
	if err != nil {
		return nil, err
	}
	pods := v.Locate(real)
	return v.containers(func(c *Container, pid int) {
		c.PodUID = v.podOf(c.Mounts, func(dir Location, _ string) bool { return dir == pods })
		if uid := v.sandboxOf(pid); uid != "" {
			if _, err := os.Lstat(v.Local(path.Join(real, uid))); !errors.Is(err, fs.ErrNotExist) {
				c.PodUID, c.Sandbox = uid, true
			}
		}
	})
}

// containers returns the namespaces to which claim gives a pod, on being shown
// one of their processes and its mounts.
func (v *View) containers(claim func(c *Container, pid int)) ([]Container, error) {
	all, failed := v.PIDs()
	byNamespace := map[string][]int{}
	for _, pid := range all {
		namespace := v.MountNamespace(pid)
		byNamespace[namespace] = append(byNamespace[namespace], pid)
	}
	delete(byNamespace, v.MountNamespace(1))
	if v.Dir == "" {
		delete(byNamespace, v.MountNamespace(os.Getpid()))
	}
	var found []Container
	for namespace, pids := range byNamespace {
		c := Container{Namespace: namespace, PIDs: pids}
		c.Leaders = slices.DeleteFunc(slices.Clone(pids), func(pid int) bool { return slices.Contains(pids, v.Parent(pid)) })
		// Each leader may be in a chroot of its own. The others are asked only if the leaders have just ended.
		seen := false
		for i, pid := range slices.Concat(c.Leaders, pids) {
			if seen && i >= len(c.Leaders) {
				break
			}
			mounts, err := v.mountsOf(pid)
			if failed = cmp.Or(failed, err); err != nil {
				continue
			}
			c.Mounts, seen = mounts, seen || len(mounts.All) > 0
			if claim(&c, pid); c.PodUID != "" {
				found = append(found, c)
				break
			}
		}
	}
	slices.SortFunc(found, func(a, b Container) int { return a.PIDs[0] - b.PIDs[0] })
	return found, failed
}

// podOf returns the UID of the pod whose files these mounts show, or "". Only a
// pod counts that is accepted, along with the directory of pods that it is in.
func (v *View) podOf(mounts *Table, accept func(pods Location, uid string) bool) string {
	for _, m := range mounts.All {
		for at := m.Root; len(at) > 1; at = path.Dir(at) {
			if name := path.Base(at); name != "etc-hosts" && name != "containers" {
				continue
			}
			pods, uid := path.Split(path.Dir(at))
			// A sandboxed service has a copy of each of the node's mounts, which proves nothing.
			if uid != "" && accept(Location{m.Device, path.Clean(pods)}, uid) &&
				!slices.ContainsFunc(v.All, func(own Mount) bool { return own.Root == m.Root && own.Point == m.Point }) {
				return uid
			}
		}
	}
	return ""
}

func (h Host) isShim(pid int) bool {
	return strings.HasPrefix(h.Status(pid, "Name"), "containerd-shim")
}

// sandboxOf returns the UID of the pod whose sandbox a process is, or "". A sandbox
// has none of the kubelet's files, but containerd's shim runs in its bundle.
func (h Host) sandboxOf(pid int) string {
	shim := h.Parent(pid)
	if !h.isShim(shim) || h.ProcFile(shim, "cwd/init.pid") != strconv.Itoa(pid) {
		return ""
	}
	var spec struct{ Annotations map[string]string }
	if json.Unmarshal([]byte(h.ProcFile(shim, "cwd/config.json")), &spec) != nil || spec.Annotations["io.kubernetes.cri.container-type"] != "sandbox" {
		return ""
	}
	// Its name is NAMESPACE_POD_UID.
	logs := spec.Annotations["io.kubernetes.cri.sandbox-log-directory"]
	return logs[strings.LastIndexByte(logs, '_')+1:]
}

var registrarFlag = regexp.MustCompile(`kubelet-registration-path[= \x00]?["']?([^\x00\s"']*)`)

// Endpoint reports whether a container is a CSI registrar, and returns the socket
// that it advertises. That is "" if no process shows it as an absolute path.
func (h Host) Endpoint(c Container) (socket string, registrar bool) {
	for _, pid := range c.PIDs {
		// A shell may have a variable there, and its child the path.
		for _, match := range registrarFlag.FindAllStringSubmatch(h.ProcFile(pid, "cmdline"), -1) {
			if registrar = true; path.IsAbs(match[1]) {
				return match[1], true
			}
		}
	}
	return "", registrar
}
