package move

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/reroot-project/reroot/kubelet"
)

// A probe is one sign of a working kubelet. Any may be switched off or be
// elsewhere, so a move asks afterwards only for those that it saw before.
type probe string

const (
	probeRoot          probe = "root"
	probePodResources  probe = "pod-resources"
	probeDevicePlugins probe = "device-plugins" // comes last in a start, once the state files are read
	probeHealthz       probe = "healthz"
)

// answering returns the probes that the running kubelet passes. One that passes
// none is not up: before kubeadm's init or join it starts and dies in a loop.
func answering(ctx context.Context, l kubelet.Layout) []probe {
	passed := []probe{probeRoot}
	for _, p := range []probe{probePodResources, probeDevicePlugins, probeHealthz} {
		if p.try(ctx, l) == nil {
			passed = append(passed, p)
		}
	}
	if len(passed) == 1 {
		return nil
	}
	return passed
}

func (p probe) try(ctx context.Context, l kubelet.Layout) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	switch p {
	case probePodResources:
		return dial(ctx, l.PodResourcesSocket())
	case probeDevicePlugins:
		return dial(ctx, l.DevicePluginSocket())
	case probeHealthz:
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://127.0.0.1:10248/healthz", nil)
		if err != nil {
			return err
		}
		// A transport of its own uses no proxy and follows no redirect.
		response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return errors.New("its /healthz says " + response.Status)
		}
	}
	return nil
}

func dial(ctx context.Context, socket string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return err
	}
	return conn.Close()
}

// healthyProcess returns the ID of a healthy kubelet on this root.
func healthyProcess(ctx context.Context, root string, probes []probe) (int, error) {
	found, err := kubelet.Detect(ctx)
	if err != nil {
		return 0, err
	}
	if found.Root != root {
		return 0, fmt.Errorf("the kubelet runs on %s", found.Root)
	}
	for _, p := range probes {
		if err := p.try(ctx, found.Layout); err != nil {
			return 0, fmt.Errorf("the kubelet does not answer: %w", err)
		}
	}
	return found.PID, nil
}

func (realMachine) healthy(ctx context.Context, root string, probes []probe) error {
	_, err := healthyProcess(ctx, root, probes)
	return err
}

func (r realMachine) awaitHealthy(ctx context.Context, service, root string, probes []probe, timeout time.Duration) error {
	var since time.Time
	var last int
	err := poll(ctx, timeout, func() error {
		pid, err := healthyProcess(ctx, root, probes)
		if err != nil || pid != last || since.IsZero() {
			since, last = time.Now(), pid
		}
		if err == nil && time.Since(since) < r.settle {
			return fmt.Errorf("it has not stayed up for %s", r.settle)
		}
		return err
	})
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("no healthy kubelet on %s after %s (see 'journalctl -u %s'): %w", root, timeout, service, err)
	}
	return err
}
