package kubelet

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
)

// ErrNotRunning is wrapped by the error of a detection that saw no kubelet. It
// may be stopped, or the caller may be in a pod without hostNetwork.
var ErrNotRunning = errors.New("no running kubelet was found")

// A Detection is the layout of a running kubelet, and how it is known.
type Detection struct {
	Layout
	// PID is the process that runs the kubelet, or 0 if the caller may not see
	// it. The layout then rests on the sockets alone, which root can imitate
	// while the kubelet is stopped.
	PID int
	// Evidence is for people, one fact a line. Its wording may change.
	Evidence []string
}

// Detect returns the layout of the kubelet that runs on this Linux node. It
// works on the host, and in any pod with hostNetwork: it needs no privilege,
// no hostPath and no hostPID, though it confirms more when it has them.
//
// It reads the names of the kubelet's listening sockets, and failing that the
// kubelet's command line. If they show no root, or two, it returns an error
// that says why. It never assumes [DefaultRoot].
func Detect(ctx context.Context) (Detection, error) {
	if runtime.GOOS != "linux" {
		return Detection{}, errors.New("detecting the kubelet's root needs Linux")
	}
	return node{}.detectWithin(ctx)
}

// DetectHost is [Detect] for a container that has the host's / mounted at dir,
// with /proc below it. It needs no hostNetwork.
func DetectHost(ctx context.Context, dir string) (Detection, error) {
	if dir == "" {
		return Detect(ctx)
	}
	return node{dir}.detectWithin(ctx)
}

// detectWithin gives up when ctx ends, since a look at a dead mount never returns.
func (n node) detectWithin(ctx context.Context) (Detection, error) {
	type result struct {
		Detection
		err error
	}
	done := make(chan result, 1)
	go func() {
		d, err := n.detect()
		done <- result{d, err}
	}()
	select {
	case r := <-done:
		return r.Detection, r.err
	case <-ctx.Done():
		return Detection{}, fmt.Errorf("looking for the kubelet: %w", context.Cause(ctx))
	}
}

func (n node) detect() (Detection, error) {
	listeners, err := n.listeners()
	if err != nil {
		return Detection{}, fmt.Errorf("%w: cannot list the node's sockets: %w", ErrNotRunning, err)
	}
	found, dismissed := n.bySockets(listeners)
	if confirmed := keep(found, func(d Detection) bool { return d.PID != 0 }); len(confirmed) > 0 {
		return only(confirmed, dismissed)
	}
	processes, err := n.byProcess()
	if err != nil {
		return Detection{}, err
	}
	if len(processes) == 1 {
		p := &processes[0]
		if same := keep(found, func(d Detection) bool { return d.Root == p.Root }); len(same) > 0 {
			p.DevicePluginDir, p.Evidence = same[0].DevicePluginDir, slices.Concat(same[0].Evidence[:2], p.Evidence)
			found = nil
		}
	}
	return only(append(processes, found...), dismissed)
}

// only returns the one layout that all of found agree on.
func only(found []Detection, dismissed []string) (Detection, error) {
	if len(found) == 0 {
		reasons := append([]string{"no listening socket or process is a kubelet's"}, dismissed...)
		return Detection{}, fmt.Errorf("%w: %s", ErrNotRunning, strings.Join(reasons, "; "))
	}
	if slices.ContainsFunc(found, func(d Detection) bool { return d.Root != found[0].Root }) {
		var claims []string
		for _, d := range found {
			claims = append(claims, d.Evidence[0])
		}
		return Detection{}, fmt.Errorf("the kubelet's root is unknown, because more than one is claimed: %s", strings.Join(claims, "; "))
	}
	found[0].Evidence = append(found[0].Evidence, dismissed...)
	return found[0], nil
}

func keep[T any](all []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(v T) bool { return !wanted(v) })
}
