package move

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/distro"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// A machine is all that the steps need besides files: systemd, mounts and processes.
type machine interface {
	reload(ctx context.Context) error
	stop(ctx context.Context, service string) error
	start(ctx context.Context, service string) error
	healthy(ctx context.Context, root string, probes []probe) error
	awaitHealthy(ctx context.Context, service, root string, probes []probe, timeout time.Duration) error

	stopRuntime(ctx context.Context, service string) error
	awaitRuntime(ctx context.Context, service string, timeout time.Duration) error
	awaitStill(ctx context.Context, s side) error
	unmountLayers(ctx context.Context, s side) error
	trySnapshots(ctx context.Context, dir string) error

	nextRoot() (string, error)
	mentions(paths []string) (bool, error)
	obstacles(ctx context.Context, j *journal) ([]report.Finding, error)
	outlook(ctx context.Context, j *journal, drain bool) ([]report.Finding, error)
	users() (*host.Users, error)

	// stopContainers stops those of the kubelet whose bytes are in data: all, or
	// if holding is set, those that have a part of that directory mounted.
	stopContainers(ctx context.Context, data, holding string) error
	unmountVolumes(ctx context.Context, names ...string) error
	// bind also parts the registries, if the side has a cover.
	bind(ctx context.Context, s side) error
	unbind(s side) error
	uncover(s side) error
	mounted(dir string) (bool, error)
	same(a, b string) (bool, error)
}

type realMachine struct {
	host.Host
	settle time.Duration
	// pods asks the cluster for this node's, by their UIDs.
	pods func(context.Context) (map[string]kube.Pod, error)
}

const opUnmount host.OpKind = "unmount"

func (r realMachine) systemctl(ctx context.Context, args ...string) error {
	_, err := r.Systemctl(ctx, args...)
	return err
}

func (r realMachine) reload(ctx context.Context) error { return r.systemctl(ctx, "daemon-reload") }

func (r realMachine) stop(ctx context.Context, service string) error {
	if err := r.systemctl(ctx, "stop", service); err != nil {
		return err
	}
	// With KillMode=process, as in k0s and RKE2, the kubelet can outlive the service for a while.
	return poll(ctx, time.Minute, func() error {
		found, err := kubelet.Detect(ctx)
		if errors.Is(err, kubelet.ErrNotRunning) {
			return nil
		} else if err != nil {
			return err
		}
		return fmt.Errorf("a kubelet still runs on %s (process %d) though %s is stopped", found.Root, found.PID, service)
	})
}

func (r realMachine) start(ctx context.Context, service string) error {
	return r.launch(ctx, "start", service)
}

// launch starts or restarts a service.
func (r realMachine) launch(ctx context.Context, verb, service string) error {
	// A kubelet that crashed on the other layout may have used up its starts.
	if state, _ := r.Systemctl(ctx, "is-failed", service); state == "failed" || verb == "restart" {
		if err := r.systemctl(ctx, "reset-failed", service); err != nil {
			return err
		}
	}
	// k3s and RKE2 would block for ever on a kubelet that does not come up.
	return r.systemctl(ctx, verb, "--no-block", service)
}

// poll returns the last error of try if it has not succeeded in time.
func poll(ctx context.Context, timeout time.Duration, try func() error) error {
	deadline := time.Now().Add(timeout)
	pauses := wait.Backoff{Duration: 20 * time.Millisecond, Factor: 2, Steps: 5, Cap: 250 * time.Millisecond}
	return pauses.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) {
		if err := try(); err == nil || time.Now().After(deadline) {
			return true, err
		}
		return false, nil
	})
}

func (r realMachine) nextRoot() (string, error) {
	in, err := distro.Read("")
	if err != nil {
		return "", err
	}
	return in.Root.Value, nil
}

func (r realMachine) mentions(paths []string) (bool, error) {
	in, err := distro.Read("")
	if err != nil {
		return false, err
	}
	for _, p := range paths {
		if mentioned, err := in.Mentions(p); mentioned || err != nil {
			return mentioned, err
		}
	}
	return false, nil
}

func (r realMachine) mounted(dir string) (bool, error) {
	t, err := r.Mounts()
	if err != nil {
		return false, err
	}
	_, mounted := t.At(dir)
	return mounted, nil
}

func (r realMachine) same(a, b string) (bool, error) {
	v, err := r.View()
	if err != nil {
		return false, err
	}
	return v.Same(a, b), nil
}

func locate(v *host.View, p string) (host.Location, error) {
	real, err := v.Resolve(p)
	if err != nil {
		return host.Location{}, err
	}
	return v.Locate(real), nil
}

func (r realMachine) users() (*host.Users, error) {
	v, err := r.View()
	if err != nil {
		return nil, err
	}
	pids, err := v.PIDs()
	if err != nil {
		return nil, err
	}
	return v.Users(pids)
}

func (r realMachine) bind(ctx context.Context, s side) error {
	same, err := r.same(s.Path, s.Data)
	if err == nil && !same {
		err = r.systemctl(ctx, "start", host.MountUnitName(s.Path))
	}
	if err != nil || s.Cover == "" {
		return err
	}
	// The mount has set this off too, but does not wait for it.
	return r.systemctl(ctx, "start", binds.SetupUnit(s.Path))
}

// unbind leaves alone a mount that shows anything else, such as the one that replaced it.
func (r realMachine) unbind(s side) error {
	v, err := r.View()
	if err != nil {
		return err
	}
	m, mounted := v.At(s.Path)
	// With its disk unmounted under it, only the bind's own entry says what it shows.
	_, present := v.At(s.Disk)
	ours := mounted && (s.bind().ShowsDeleted(v) || present && v.Locate(s.Path) == v.Locate(s.Data) ||
		!present && strings.HasSuffix(m.Root+"/", strings.TrimPrefix(s.Data, s.Disk)+"/"))
	// The covers go while their unmounts still spread to all copies.
	if s.Cover == s.Data || s.Cover == s.Path && ours {
		if err := r.uncover(s); err != nil {
			return err
		}
	}
	if !ours {
		return nil
	}
	return r.Do(opUnmount, s.Path, func() error {
		// Otherwise the unmount would spread to the peers, and take running pods' volumes.
		if err := unix.Mount("", s.Path, "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
			return err
		}
		return unix.Unmount(s.Path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	})
}

// uncover gives the two names one registry again.
func (r realMachine) uncover(s side) error {
	for point := registry(s.Cover); ; {
		if mounted, err := r.mounted(point); err != nil || !mounted {
			return err
		}
		if err := r.Do(opUnmount, point, func() error { return unix.Unmount(point, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) }); err != nil {
			return err
		}
	}
}

// unmountVolumes unmounts all volumes below the names of a root.
func (r realMachine) unmountVolumes(ctx context.Context, names ...string) error {
	return r.unmountAll(ctx, func(v *host.View) ([]string, error) { return volumesBelow(v, names) })
}

// unmountAll goes on until list finds none. It never detaches a busy mount, since someone could still be writing there.
func (r realMachine) unmountAll(ctx context.Context, list func(*host.View) ([]string, error)) error {
	var failed error
	err := poll(ctx, 30*time.Second, func() error {
		var v *host.View
		var points []string
		if v, failed = r.View(); failed == nil {
			points, failed = list(v)
		}
		if failed != nil || len(points) == 0 {
			return nil
		}
		slices.Sort(points)
		busy := fmt.Errorf("%s is still mounted", points[0])
		for _, point := range slices.Backward(slices.Compact(points)) {
			switch err := r.Do(opUnmount, point, func() error { return unix.Unmount(point, unix.UMOUNT_NOFOLLOW) }); {
			case errors.Is(err, unix.EBUSY):
				busy = err
			case errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT): // it went with its peer
			case err != nil:
				failed = err
				return nil
			}
		}
		return busy
	})
	return errors.Join(err, failed)
}

func volumesBelow(v *host.View, names []string) ([]string, error) {
	var points []string
	for _, name := range names {
		for _, dir := range volumeDirs() {
			real, err := v.Resolve(path.Join(name, dir))
			if err != nil {
				return nil, err
			}
			for _, m := range v.Below(real) {
				points = append(points, m.Point)
			}
		}
	}
	return points, nil
}
