package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/reroot-project/reroot/internal/node/detect"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// This file is for a caller that empties the node itself. Only its plans and its early copy
// take that on trust: a move or a rollback makes every check on the node as it is.

func (m *mover) foresees() bool {
	return m.opts.Fenced && (!m.opts.Action.writes() || m.opts.Action == Prepare)
}

// foresee lists the pods that must go, and drops the obstacles that go with them.
func (m *mover) foresee(j *journal, obstacles []report.Finding) ([]report.Finding, error) {
	v, err := m.View()
	if err != nil {
		return nil, err
	}
	running, errPods := v.ContainersOf(j.From.Data)
	drivers, errDrivers := plugins(v, j, byPod(running))
	live, errVolumes := liveVolumes(v, j.From.Root)
	if err := errors.Join(errPods, errDrivers, errVolumes); err != nil {
		return nil, err
	}
	findings := slices.DeleteFunc(obstacles, func(f report.Finding) bool {
		return f.Rule == report.RuleLiveCSIVolume || f.Rule == report.RuleCSIPlugin || f.Rule == report.RuleInPod
	})
	roles := map[string]Role{}
	for _, c := range running {
		if holds(c, v.Locate(j.From.Data)) || holds(c, v.Locate(j.To.Path)) {
			roles[c.PodUID] = RolePath
		}
	}
	for _, vol := range live {
		if vol.PodUID != "" {
			roles[vol.PodUID] = RoleVolume
		}
		// A driver may call its socket otherwise, so any running plugin may be the one.
		socket := registration(j.From.Root, vol.Driver)
		if vol.Driver != "" && !v.Listening(socket) && (exists(socket) || len(drivers) == 0) {
			findings = append(findings, unserved(vol))
		}
	}
	for _, p := range drivers {
		roles[p.uid] = RolePlugin
	}
	names := v.PodNames()
	for _, uid := range slices.Sorted(maps.Keys(roles)) {
		m.result.Pods = append(m.result.Pods, Pod{uid, cmp.Or(names[uid], uid), roles[uid]})
	}
	return findings, nil
}

// AwaitUnmounted waits until the running kubelet has no CSI volume staged or published.
func AwaitUnmounted(ctx context.Context, timeout time.Duration) error {
	running, err := detect.Running(ctx, "")
	if err != nil {
		return fmt.Errorf("the kubelet's root is unknown: %w", err)
	}
	return awaitUnmounted(ctx, host.Host{}, running.Root, timeout)
}

// awaitUnmounted is needed since the kubelet unstages a volume some time after its last pod has gone.
func awaitUnmounted(ctx context.Context, h host.Host, root string, timeout time.Duration) error {
	return poll(ctx, timeout, func() error {
		v, err := h.View()
		if err != nil {
			return err
		}
		live, err := liveVolumes(v, root)
		if len(live) > 0 {
			return fmt.Errorf("%s is still mounted at %s", describeVolume(live[0]), live[0].Path)
		}
		return err
	})
}
