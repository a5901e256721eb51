package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// This file holds invariant 3 for the runtime's data and the logs.

// stopRuntime adds the step that ends with no writer in the other trees, which now have the side that on gives.
func (m *mover) stopRuntime(steps *stepList, needed bool, on func(*leg) side) {
	j := m.j
	title := "Wait for the last lines of the pods' logs"
	if j.Runtime != "" {
		title = "Stop " + j.Runtime + ", and unmount what is left of its containers"
	} else if j.other(binds.Runtime) != nil {
		title = "Wait for the runtime to end, and unmount what is left of its containers"
	}
	steps.add(needed && len(j.Others) > 0, stepStopRuntime, title, func(ctx context.Context) error {
		// The logs come first, since it is the runtime that writes them.
		if l := j.other(binds.Logs); l != nil {
			if err := m.machine.awaitStill(ctx, on(l)); err != nil {
				return err
			}
		}
		l := j.other(binds.Runtime)
		if l == nil {
			return nil
		}
		if j.Runtime != "" {
			if err := m.machine.stopRuntime(ctx, j.Runtime); err != nil {
				return err
			}
		}
		if err := m.machine.awaitStill(ctx, on(l)); err != nil {
			return err
		}
		return m.machine.unmountLayers(ctx, on(l))
	})
}

func (r realMachine) stopRuntime(ctx context.Context, service string) error {
	return r.systemctl(ctx, "stop", service)
}

func (r realMachine) trySnapshots(ctx context.Context, dir string) error {
	return r.TrySnapshots(ctx, dir)
}

// awaitStill waits until nobody has a file there open for writing, or lives there. One who stays is a dead end.
func (r realMachine) awaitStill(ctx context.Context, s side) error {
	var failed error
	err := poll(ctx, time.Minute, func() error {
		var v *host.View
		if v, failed = r.View(); failed != nil {
			return nil
		}
		openers, errOpen := v.Openers(s.names()...)
		tenants, errTenants := v.Tenants(s.names()...)
		if failed = errors.Join(errOpen, errTenants); failed != nil {
			return nil
		}
		if i := slices.IndexFunc(openers, func(o host.Opener) bool { return o.Writes }); i >= 0 {
			return fmt.Errorf("%s for writing", openers[i])
		} else if len(tenants) > 0 {
			return fmt.Errorf("%s still runs on files in %s", host.ProcessName(tenants[0]), s.Root)
		}
		return nil
	})
	if err != nil && ctx.Err() == nil {
		return deadEnd{err}
	}
	return cmp.Or(err, failed)
}

// unmountLayers takes away the containers' root directories, which outlive a runtime that is stopped.
func (r realMachine) unmountLayers(ctx context.Context, s side) error {
	return r.unmountAll(ctx, func(v *host.View) (points []string, err error) {
		for _, m := range v.All {
			if ofRuntime(v, m, s) {
				points = append(points, m.Point)
			}
		}
		return points, nil
	})
}

// ofRuntime reports whether a mount is a container's root, or one in which the runtime unpacks an image.
func ofRuntime(v *host.View, m host.Mount, s side) bool {
	return (m.Type == "overlay" || path.Base(m.Point) == "rootfs") && v.MadeOf(m, s.names()...) ||
		slices.ContainsFunc(s.names(), func(name string) bool { return host.Within(path.Dir(m.Point), path.Join(name, "tmpmounts")) })
}

func (r realMachine) awaitRuntime(ctx context.Context, service string, timeout time.Duration) error {
	err := poll(ctx, timeout, func() error {
		state, err := r.ServiceState(ctx, service)
		if err == nil && !state.Active {
			return errors.New("it is not running")
		}
		return err
	})
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%s has not started after %s (see 'journalctl -u %[1]s'): %[3]w", service, timeout, err)
	}
	return err
}

// strangers refuses containers that run on the runtime's data, and that the move would not stop as they are no pod's.
func strangers(v *host.View, j *journal) ([]report.Finding, error) {
	l := j.other(binds.Runtime)
	if l == nil {
		return nil, nil
	}
	pids, err := v.Strangers(j.From.Data, l.From.names()...)
	var names []string
	for _, pid := range pids {
		if _, runs := v.Age(pid); runs {
			names = append(names, host.ProcessName(pid))
		}
	}
	if len(names) == 0 {
		return nil, err
	}
	return []report.Finding{finding(report.Error, report.RuleRuntime, fmt.Sprintf("containers that are no pod's run on files in %s, which must be still: %s", l.From.Root, few(names)),
		"Stop them with the tool that started them, such as nerdctl or ctr, and keep them stopped during the move.")}, err
}
