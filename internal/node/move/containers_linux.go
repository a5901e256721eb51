package move

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reroot-project/reroot/internal/node/host"
)

// grace is Kubernetes' default time between SIGTERM and SIGKILL.
const grace = 30 * time.Second

const opSignal host.OpKind = "signal"

// A container is a mount namespace in which the kubelet had a pod's hosts file
// or termination log mounted. The runtime is not asked: it may have stopped with
// the kubelet's service.
type container struct {
	namespace string
	podUID    string
	// leaders are the processes that the runtime started, and pids all of them.
	leaders, pids []int
	mounts        *host.Table
	// sandbox says that it only holds the pod's namespaces.
	sandbox bool
}

// containers finds those of the kubelet whose bytes are in data, and their sandboxes.
func containers(v *host.View, data string) ([]container, error) {
	pods, err := locate(v, path.Join(data, "pods"))
	if err != nil {
		return nil, err
	}
	all, err := host.PIDs()
	if err != nil {
		return nil, err
	}
	// Any process may end while it is read, and is then rightly passed over.
	byNamespace := map[string][]int{}
	for _, pid := range all {
		namespace := host.MountNamespace(pid)
		byNamespace[namespace] = append(byNamespace[namespace], pid)
	}
	delete(byNamespace, "")
	delete(byNamespace, host.MountNamespace(os.Getpid()))
	var found []container
	for namespace, pids := range byNamespace {
		c := container{namespace: namespace, pids: pids}
		c.leaders = slices.DeleteFunc(slices.Clone(pids), func(pid int) bool { return slices.Contains(pids, parent(pid)) })
		for _, pid := range c.leaders {
			if c.mounts, err = host.MountsOf(pid); err != nil {
				return nil, err
			}
			c.podUID = podOf(c.mounts, v.Table, pods)
			if uid := sandboxOf(pid); uid != "" && exists(path.Join(data, "pods", uid)) {
				c.podUID, c.sandbox = uid, true
			}
			if c.podUID != "" {
				found = append(found, c)
				break
			}
		}
	}
	slices.SortFunc(found, func(a, b container) int { return a.pids[0] - b.pids[0] })
	return found, nil
}

func byPod(all []container) map[string][]container {
	pods := map[string][]container{}
	for _, c := range all {
		pods[c.podUID] = append(pods[c.podUID], c)
	}
	return pods
}

// sandboxOf returns the UID of the pod whose sandbox a process is, or "". A sandbox
// has none of the kubelet's files, but containerd's shim runs in its bundle.
func sandboxOf(pid int) string {
	shim := parent(pid)
	if !strings.HasPrefix(status(shim, "Name"), "containerd-shim") {
		return ""
	}
	bundle := fmt.Sprintf("/proc/%d/cwd/", shim)
	if first, _ := os.ReadFile(bundle + "init.pid"); string(first) != strconv.Itoa(pid) {
		return ""
	}
	var spec struct{ Annotations map[string]string }
	if text, _ := os.ReadFile(bundle + "config.json"); json.Unmarshal(text, &spec) != nil || spec.Annotations["io.kubernetes.cri.container-type"] != "sandbox" {
		return ""
	}
	// Its name is NAMESPACE_POD_UID.
	logs := spec.Annotations["io.kubernetes.cri.sandbox-log-directory"]
	return logs[strings.LastIndexByte(logs, '_')+1:]
}

// podOf returns the UID of the pod that a namespace belongs to, or "".
func podOf(mounts, node *host.Table, pods host.Location) string {
	for _, m := range mounts.All {
		steps := podPath(m, pods)
		// A sandboxed service has a copy of each of the node's mounts, which proves nothing.
		if len(steps) > 1 && (steps[1] == "etc-hosts" || steps[1] == "containers") &&
			!slices.ContainsFunc(node.All, func(own host.Mount) bool { return own.Root == m.Root && own.Point == m.Point }) {
			return steps[0]
		}
	}
	return ""
}

// podPath returns the steps from a pods directory to what m shows, or nil.
func podPath(m host.Mount, pods host.Location) []string {
	rest, below := strings.CutPrefix(m.Root, strings.TrimSuffix(pods.Path, "/")+"/")
	if m.Device != pods.Device || !below {
		return nil
	}
	return strings.Split(rest, "/")
}

// holds reports whether the container has a part of dir mounted, other than a pod's own files.
func (c container) holds(dir host.Location) bool {
	return slices.ContainsFunc(c.mounts.All, func(m host.Mount) bool { return m.Shows().Within(dir) && podPath(m, dir.Join("pods")) == nil })
}

// endpoint returns the socket that the container advertises if it is a CSI registrar, and whether it is.
func (c container) endpoint() (string, bool) {
	flag := regexp.MustCompile(`kubelet-registration-path[= \x00]?["']?([^\x00\s"']*)`)
	for _, pid := range c.pids {
		argv, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		if match := flag.FindSubmatch(argv); match != nil {
			return string(match[1]), true
		}
	}
	return "", false
}

// status returns one field of a process's status, or "".
func status(pid int, field string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut("\n"+string(text), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}

func parent(pid int) int {
	id, _ := strconv.Atoi(status(pid, "PPid"))
	return id
}

// deaf reports whether the kernel would drop a SIGTERM: it does for the first
// process of a PID namespace that neither catches nor blocks it. One that waits
// for signals shows as not blocking them, so only a process with no children counts.
func (c container) deaf(pid int) bool {
	caught, _ := strconv.ParseUint(status(pid, "SigCgt"), 16, 64)
	blocked, _ := strconv.ParseUint(status(pid, "SigBlk"), 16, 64)
	return len(c.pids) == 1 && strings.HasSuffix(status(pid, "NSpid"), "\t1") && (caught|blocked)&(1<<(unix.SIGTERM-1)) == 0
}

// signal reaches a process only while it is the container's. The handle keeps
// the ID from being reused between the look and the signal.
func (c container) signal(pid int, signal unix.Signal) error {
	process, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	defer process.Release() //nolint:errcheck // it only closes the handle
	if host.MountNamespace(pid) != c.namespace {
		return nil
	}
	if err := process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}

// holders returns the containers that stopContainers stops next.
func holders(v *host.View, data, holding string) ([]container, error) {
	all, err := containers(v, data)
	if err != nil {
		return nil, err
	}
	// A sandbox goes last: its end may take the pod's processes along with no grace.
	for _, pod := range byPod(all) {
		if slices.ContainsFunc(pod, func(c container) bool { return !c.sandbox }) {
			all = slices.DeleteFunc(all, func(c container) bool { return c.sandbox && c.podUID == pod[0].podUID })
		}
	}
	if holding == "" {
		return all, nil
	}
	// A link is not followed: those who came through it hold its target, which stays in view.
	dir := v.Locate(holding)
	return slices.DeleteFunc(all, func(c container) bool { return !c.holds(dir) }), nil
}

func (r realMachine) stopContainers(ctx context.Context, data, holding string) error {
	v, err := r.View()
	if err != nil {
		return err
	}
	asked := map[string]bool{}
	deadline := time.Now().Add(grace)
	var failed error
	err = poll(ctx, 2*grace, func() error {
		var left []container
		if left, failed = holders(v, data, holding); failed != nil || len(left) == 0 {
			return nil
		}
		for _, c := range left {
			pids, signal := c.leaders, unix.SIGTERM
			if c.sandbox || time.Now().After(deadline) || c.deaf(c.leaders[0]) {
				pids, signal = c.pids, unix.SIGKILL
			} else if asked[c.namespace] {
				continue
			}
			asked[c.namespace] = true
			for _, pid := range pids {
				if failed = r.Do(opSignal, "a container of pod "+c.podUID, func() error { return c.signal(pid, signal) }); failed != nil {
					return nil
				}
			}
		}
		return fmt.Errorf("process %d of pod %s does not end", left[0].pids[0], left[0].podUID)
	})
	return errors.Join(err, failed)
}
