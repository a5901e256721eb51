package move

import (
	"context"
	"errors"
	"fmt"
	"os"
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

func byPod(all []host.Container) map[string][]host.Container {
	pods := map[string][]host.Container{}
	for _, c := range all {
		pods[c.PodUID] = append(pods[c.PodUID], c)
	}
	return pods
}

// holds reports whether the container has a part of dir mounted, other than a pod's own files.
func holds(c host.Container, dir host.Location) bool {
	pods := dir.Join("pods")
	return slices.ContainsFunc(c.Mounts.All, func(m host.Mount) bool {
		return m.Shows().Within(dir) && (m.Shows() == pods || !m.Shows().Within(pods))
	})
}

// deaf reports whether the kernel would drop a SIGTERM: it does for the first
// process of a PID namespace that neither catches nor blocks it. One that waits
// for signals shows as not blocking them, so only a process with no children counts.
func (r realMachine) deaf(c host.Container) bool {
	pid := c.PIDs[0]
	caught, _ := strconv.ParseUint(r.Status(pid, "SigCgt"), 16, 64)
	blocked, _ := strconv.ParseUint(r.Status(pid, "SigBlk"), 16, 64)
	return len(c.PIDs) == 1 && strings.HasSuffix(r.Status(pid, "NSpid"), "\t1") && (caught|blocked)&(1<<(unix.SIGTERM-1)) == 0
}

// signal reaches a process only while it is the container's. The handle keeps
// the ID from being reused between the look and the signal.
func (r realMachine) signal(c host.Container, pid int, signal unix.Signal) error {
	process, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	defer process.Release() //nolint:errcheck // it only closes the handle
	if r.MountNamespace(pid) != c.Namespace {
		return nil
	}
	if err := process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}

// holders returns the containers that stopContainers stops next.
func holders(v *host.View, data, holding string) ([]host.Container, error) {
	all, err := v.ContainersOf(data)
	if err != nil {
		return nil, err
	}
	// A sandbox goes last: its end may take the pod's processes along with no grace.
	for _, pod := range byPod(all) {
		if slices.ContainsFunc(pod, func(c host.Container) bool { return !c.Sandbox }) {
			all = slices.DeleteFunc(all, func(c host.Container) bool { return c.Sandbox && c.PodUID == pod[0].PodUID })
		}
	}
	if holding == "" {
		return all, nil
	}
	// A link is not followed: those who came through it hold its target, which stays in view.
	dir := v.Locate(holding)
	return slices.DeleteFunc(all, func(c host.Container) bool { return !holds(c, dir) }), nil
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
		var left []host.Container
		if left, failed = holders(v, data, holding); failed != nil || len(left) == 0 {
			return nil
		}
		for _, c := range left {
			pids, signal := c.Leaders, unix.SIGTERM
			if c.Sandbox || time.Now().After(deadline) || r.deaf(c) {
				pids, signal = c.PIDs, unix.SIGKILL
			} else if asked[c.Namespace] {
				continue
			}
			asked[c.Namespace] = true
			for _, pid := range pids {
				if failed = r.Do(opSignal, "a container of pod "+c.PodUID, func() error { return r.signal(c, pid, signal) }); failed != nil {
					return nil
				}
			}
		}
		return fmt.Errorf("process %d of pod %s does not end", left[0].PIDs[0], left[0].PodUID)
	})
	return errors.Join(err, failed)
}
