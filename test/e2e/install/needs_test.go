package install_test

import (
	"errors"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
)

// What the steps of TestInstall need. Each looks at the cluster, and does next
// to nothing if an earlier step has left it so.

func (c *cluster) exists(t *testing.T, path string) bool {
	t.Helper()
	err := c.Get(path, new(string))
	if !errors.Is(err, lab.ErrNotFound) {
		check(t, err)
	}
	return err == nil
}

const configuration = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/reroot"

// needDriver applies the stock CSI driver.
func (c *cluster) needDriver(t *testing.T) {
	if !c.exists(t, "/apis/apps/v1/namespaces/default/daemonsets/"+csi.Name) {
		c.Apply(t, csi.Manifest())
	}
}

// needInstall leaves reroot installed, and the driver fixed and running on every node.
func (c *cluster) needInstall(t *testing.T) {
	if c.exists(t, configuration) {
		return
	}
	c.reroot(t, "install", "--image", image, "--skip-stranded-check").OK(t)
	c.Kubectl(t, "delete", "pods", "-l", drivers) // any that predate it
	c.needDriver(t)
	c.onEachNode(t, func(n *lab.Node) { n.WaitPod(t, drivers) })
}

// needUpgrade is needInstall with shortTimes and ownCatalog.
func (c *cluster) needUpgrade(t *testing.T) {
	if c.needInstall(t); !c.exists(t, "/api/v1/namespaces/"+namespace+"/configmaps/reroot-catalog") {
		c.installUpgrade(t)
		c.replicas(t)
	}
}

// needVolume is needInstall with a volume of the driver's in use on k0s.
func (c *cluster) needVolume(t *testing.T) {
	if c.needInstall(t); has(c.k0s().Mounts(t, "/var"), "globalmount") != nil {
		csi.WaitStores(t, c.k0s())
	}
}

// needPinnedPod is needInstall with a pinned pod that runs.
func (c *cluster) needPinnedPod(t *testing.T) {
	if c.needInstall(t); len(c.Pods(t, "app=pinned")) == 0 {
		c.runPinned(t)
	}
}

func (c *cluster) needNoInstall(t *testing.T) {
	if c.exists(t, configuration) {
		c.reroot(t, "uninstall").OK(t)
	}
}
