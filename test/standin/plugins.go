package standin

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/reroot-project/reroot/test/lab"
)

// DevicePlugin offers one lab.test/<Name>. Its paths are compiled in.
type DevicePlugin struct {
	Name, Node string
	// Watcher makes it act as the SR-IOV device plugin does: if its container has
	// the default root's plugins_registry it listens there and advertises that
	// path, and otherwise it calls the kubelet as any device plugin does.
	Watcher bool
}

// Manifest returns the plugin's stock DaemonSet.
func (d DevicePlugin) Manifest() string { return render("device", d) }

// Allocatable is nil if the node offers the plugin's device.
func (d DevicePlugin) Allocatable(n *lab.Node) error {
	var node corev1.Node
	if err := n.Lab.Get("/api/v1/nodes/"+n.Name, &node); err != nil {
		return err
	}
	if count := node.Status.Allocatable[corev1.ResourceName("lab.test/"+d.Name)]; count.IsZero() {
		return fmt.Errorf("%s offers no lab.test/%s", n.Name, d.Name)
	}
	return nil
}

// WaitAllocatable waits until the node offers the plugin's device.
func (d DevicePlugin) WaitAllocatable(t testing.TB, n *lab.Node) {
	t.Helper()
	lab.Until(t, d.Name+"'s device", func() error { return d.Allocatable(n) })
}

// DRA is a DRA driver with one device on each node, and a DeviceClass of its name.
type DRA struct {
	Name, Node string
	// CompiledIn leaves out the variables that tell the driver its two directories.
	CompiledIn bool
	// RollingUpdate tells the driver its pod's UID, which goes into its sockets' names.
	RollingUpdate bool
}

// Manifest returns the driver's stock objects.
func (d DRA) Manifest() string { return render("dra", d) }

// Claim waits for the driver to publish its device on a node, and then creates a
// claim for it and a pod that uses the claim. It returns the name of both, which
// is also the pod's label claimant.
func (d DRA) Claim(t testing.TB, n *lab.Node) string {
	t.Helper()
	lab.Until(t, d.Name+" to publish its device", func() error {
		var list resourcev1.ResourceSliceList
		if err := n.Lab.Get("/apis/resource.k8s.io/v1/resourceslices?fieldSelector=spec.nodeName="+n.Name, &list); err != nil {
			return err
		}
		if !slices.ContainsFunc(list.Items, func(s resourcev1.ResourceSlice) bool { return s.Spec.Driver == d.Name }) {
			return fmt.Errorf("%s has no ResourceSlice of it", n.Name)
		}
		return nil
	})
	name := unique("claim")
	n.Lab.Apply(t, render("claim", struct{ Name, Driver, Node string }{name, d.Name, n.Name}))
	return name
}

// WaitPrepares proves that the driver works on a node: a new claim is prepared
// and its pod runs. The pod keeps the node's one device.
func (d DRA) WaitPrepares(t testing.TB, n *lab.Node) {
	t.Helper()
	// After a failed try the kubelet waits over a minute, so the first must succeed.
	WaitLog(t, n, d.Name, "registered by the watcher")
	claim := d.Claim(t, n)
	n.WaitPod(t, "claimant="+claim)
	WaitLog(t, n, d.Name, "prepared claim "+claim)
}

// PodResources reads the kubelet's pod-resources socket, as a metrics exporter does.
type PodResources struct {
	Name, Node string
	// CompiledIn leaves out the flag that names the socket.
	CompiledIn bool
}

// Manifest returns the reader's stock DaemonSet.
func (p PodResources) Manifest() string { return render("podresources", p) }

// WaitAnswered waits until the kubelet has answered the reader.
func (p PodResources) WaitAnswered(t testing.TB, n *lab.Node) {
	t.Helper()
	WaitLog(t, n, p.Name, "pod-resources answers")
}

func unique(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:6]) }
