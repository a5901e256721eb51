package standin

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/reroot-project/reroot/test/lab"
)

// CSI is a CSI driver with its registrar. It keeps each volume in a folder on
// the node, stages that with a bind mount and publishes it with another.
type CSI struct {
	Name, Node string
	// MakeParents has the driver create the missing parents of a mount point.
	// One that cannot see the kubelet's root then mounts inside its own container
	// and reports success, while the pod writes to the node's disk.
	MakeParents bool
	// SkipStage makes a driver that has no staging step.
	SkipStage bool
	// ThroughHost makes a driver like BeeGFS's. It only watches pods and plugins in
	// place, and mounts by way of a Bidirectional mount of the host's / at /host.
	ThroughHost bool
	// Chroot makes a driver like Oracle's. It mounts from inside the host's / at /host,
	// which only receives mounts. Second mounts of pods and plugins in there send them on.
	Chroot bool
	// Provider, if set, is the name of a [Provider] that the driver hands each volume's path to.
	Provider string
	// Provision adds a provisioner, and a StorageClass named as the driver.
	Provision bool

	// These put another root in the hostPaths, in the driver's mountPaths and in
	// the registration path. With none set the manifest is the stock one.
	HostRoot, MountRoot, RegistrationRoot string
	// SecondMountRoot mounts pods and plugins once more, under this root.
	SecondMountRoot string
	// SocketDir is the driver's folder in plugins, if not its Name.
	SocketDir string
}

// Adapted returns the driver with all its paths moved to a root, as its vendor would do it.
func (c CSI) Adapted(root string) CSI {
	c.HostRoot, c.MountRoot, c.RegistrationRoot = root, root, root
	return c
}

// Manifest returns the driver's objects.
func (c CSI) Manifest() string { return render("csi", c) }

// Store is the folder on each node that holds the driver's volumes, by name.
func (c CSI) Store() string { return "/srv/standin/" + c.Name }

// Registered is nil if the node's CSINode lists the driver.
func (c CSI) Registered(n *lab.Node) error {
	var node storagev1.CSINode
	if err := n.Lab.Get("/apis/storage.k8s.io/v1/csinodes/"+n.Name, &node); err != nil {
		return err
	}
	if !slices.ContainsFunc(node.Spec.Drivers, func(d storagev1.CSINodeDriver) bool { return d.Name == c.Name }) {
		return fmt.Errorf("CSINode %s does not list %s", n.Name, c.Name)
	}
	return nil
}

// WaitRegistered waits until the kubelet has registered the driver.
func (c CSI) WaitRegistered(t testing.TB, n *lab.Node) {
	t.Helper()
	lab.Until(t, c.Name+" to register", func() error { return c.Registered(n) })
}

// WaitStores proves that the driver works on a node: it registers, and a new
// pod's write reaches a new volume. The pod is left running.
func (c CSI) WaitStores(t testing.TB, n *lab.Node) Volume {
	t.Helper()
	c.WaitRegistered(t, n)
	v := c.Write(t, n, unique("volume"))
	v.WaitWritten(t)
	if !v.Stored(t) {
		t.Fatalf("%s on %s: the pod's write did not reach %s", c.Name, n.Name, v.Dir())
	}
	return v
}

// A Provider writes the file "secret" into each volume whose path a driver hands it,
// as the secrets store's provider for AWS does.
type Provider struct{ Name, Node string }

// Manifest returns the provider's stock DaemonSet.
func (p Provider) Manifest() string { return render("provider", p) }

// A Volume is a PersistentVolume, its claim and a pod that writes to it, all of one name.
// Each time the pod starts it appends that name to /data/proof.
type Volume struct {
	Name   string
	Driver CSI
	Node   *lab.Node
}

// Write creates a [Volume] on a node, and does not wait for its pod.
func (c CSI) Write(t testing.TB, n *lab.Node, name string) Volume {
	t.Helper()
	v := Volume{name, c, n}
	n.Lab.Apply(t, render("volume", v))
	// A kubelet that is given the pod first waits over ten seconds to look again.
	lab.Until(t, "the claim "+name+" to be bound", func() error {
		var claim corev1.PersistentVolumeClaim
		err := n.Lab.Get("/api/v1/namespaces/default/persistentvolumeclaims/"+name, &claim)
		if err == nil && claim.Status.Phase != corev1.ClaimBound {
			return fmt.Errorf("it is %s", claim.Status.Phase)
		}
		return err
	})
	n.Lab.Apply(t, v.Pod())
	return v
}

// Pod returns the writer's manifest, to delete the pod or make it again.
func (v Volume) Pod() string { return render("writer", v) }

// WaitWritten waits until the pod has written, wherever that went, and returns the pod.
func (v Volume) WaitWritten(t testing.TB) corev1.Pod {
	t.Helper()
	pod := v.Node.WaitPod(t, "writer="+v.Name)
	lab.Until(t, v.Name+" to write", func() error {
		if logs := v.Node.Lab.Logs(pod, "writer"); logs != "written\n" {
			return fmt.Errorf("it has logged %q", logs)
		}
		return nil
	})
	return pod
}

// Dir is the folder on the node that really is the volume.
func (v Volume) Dir() string { return v.Driver.Store() + "/" + v.Name }

// Stored reports whether the pod's write is in [Volume.Dir].
func (v Volume) Stored(t testing.TB) bool {
	t.Helper()
	return v.Node.Try(t, "grep", "-qxF", v.Name, v.Dir()+"/proof").Code == 0
}

// Target is where a kubelet with this root has the volume published for a pod.
func (v Volume) Target(root string, pod corev1.Pod) string {
	return root + "/pods/" + string(pod.UID) + "/volumes/kubernetes.io~csi/" + v.Name + "/mount"
}
