package rollout

import (
	"testing"

	"github.com/reroot-project/reroot/test/lab"
)

// TestRealK0s is skipped unless REROOT_K0S is set. Its only controller is a worker too, so the API goes away in mid-move.
func TestRealK0s(t *testing.T) {
	l, controller := lab.UpK0s(t)
	c := &cluster{Lab: l}
	c.loadImages(t)
	controller.EnableK0sWorker(t)
	c.nodes = []*lab.Node{controller, l.BootK0s(t, "a"), l.BootK0s(t, "b")}
	for _, n := range c.nodes[1:] {
		n.InstallK0sWorker(t, controller)
		n.Run(t, "systemctl", "start", "k0sworker")
	}
	c.eachNode(t, func(n *lab.Node) { n.WaitReady(t) })
	c.deploy(t)
	c.install(t)

	done := c.move(t, 0, "applied", apply...)
	done.has(t, "a:moved b:moved controller:moved")
	for _, n := range done.Nodes {
		if n.Controller != (n.Name == controller.Name) {
			t.Errorf("the result has %+v", n)
		}
	}
	c.isOn(t, standard, k0sRoot)
	c.next = done.Next
	c.doesWhatIsLeft(t)
	c.runsStockManifests(t)
	c.reboot(t, controller)
	c.isOn(t, standard, k0sRoot)

	c.eachNode(t, func(n *lab.Node) { n.Disk(t, bigDisk, 1024) })
	c.movesTrees(t, treesWith(standard, "/var/lib/k0s/containerd"), false, c.counters(t, "/run/k0s/containerd.sock"))
}
