package rollout

import (
	"slices"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
	"github.com/reroot-project/reroot/test/standin"
)

// A tree is one of the three directories that fill a node's disk.
type tree struct{ flag, name, data string }

func treesWith(root, images string) []tree {
	return []tree{{"--data", root, bigRoot}, {"--runtime-data", images, bigDisk + "/containerd"}, {"--log-data", "/var/log/pods", bigDisk + "/pod-logs"}}
}

func flagsFor(trees []tree, more ...string) []string {
	for _, tr := range trees {
		more = append(more, tr.flag, tr.data)
	}
	return append(more, "--image", lab.RerootImage)
}

// TestThreeTrees stops each node's runtime under the Job that moves it. The nodes have no way to get an image again.
func TestThreeTrees(t *testing.T) {
	lab.NeedLong(t)
	var disk string // of b
	c := preparedCluster(t, func(n *lab.Node) {
		n.OwnImages(t)
		if _, image := n.Disk(t, bigDisk, 1024); n.Name == "b" {
			disk = image
		}
	}, "a", "b")
	b, counters := c.nodes[1], c.counters(t, "/run/containerd/containerd.sock")
	trees := treesWith(k0sRoot, "/var/lib/containerd")
	for _, n := range c.move(t, 0, "planned", flagsFor(trees)...).Nodes {
		for i, tr := range trees {
			if len(n.Trees) != len(trees) || n.Trees[i].Name != tr.name || n.Trees[i].To != tr.data || n.Trees[i].Bytes == 0 {
				t.Fatalf("the plan has %+v", n)
			}
		}
	}
	_ = t.Run("an early copy is discarded", func(t *testing.T) {
		c.startUntil(t, "^a: (check|fence): ", flagsFor(trees, "--apply")...).dies(t)
		c.nodes[0].Sh(t, `for dir; do ls "$dir" | grep -q .; done`, trees[0].data, trees[1].data, trees[2].data)
		c.lapse(t)
		c.shell(t, advised(t, c.fenced(t, "a").Mend, "reroot move --cluster --rollback")).OK(t)
		c.isWellOn(t, k0sRoot, k0sRoot)
		c.budget.held(t, 0)
		c.hasNoCopy(t)
	}) && t.Run("a reboot in mid-move", func(t *testing.T) {
		pause := pauseMove(t, b, "containerd")
		standin.Restart(t, true, func() {
			r := c.start(t, flagsFor(trees, "--apply")...)
			pause.await(t, r)
			b.Reboot(t)
			r.ends(t, 0, "applied").has(t, "a:moved b:moved")
		}, counters...)
		c.hasTrees(t, trees)
	}) && t.Run("and back", func(t *testing.T) {
		standin.Restart(t, true, func() { c.move(t, 0, "rolled-back", "--rollback") }, counters...)
		c.restartedOn(t, k0sRoot, k0sRoot)
		c.hasNoCopy(t)
	}) && t.Run("for good", func(t *testing.T) {
		c.movesTrees(t, trees, true, counters)
	}) && t.Run("without the disk", func(t *testing.T) {
		b.Run(t, "mv", disk, "/unplugged")
		b.Reboot(t)
		b.Sh(t, `if systemctl start containerd; then exit 1; fi; test -z "$(find "$@" -mindepth 1)"`, trees[1].name, trees[2].name, bigDisk)
		b.Run(t, "mv", "/unplugged", disk)
		c.reboot(t, b)
		c.hasTrees(t, trees)
		counters[1].Starts(t)
	})
}

// counters gives each node an image whose upper layer deletes a file, and a pod of it that no move evicts.
func (c *cluster) counters(t *testing.T, socket string) []standin.Counter {
	all := make([]standin.Counter, len(c.nodes))
	c.eachNode(t, func(n *lab.Node) {
		standin.LoadLayered(t, n, socket, standin.Layered)
		all[slices.Index(c.nodes, n)] = standin.RunCounter(t, n, "counter-"+n.Name, standin.Layered)
	})
	return all
}

// movesTrees moves them, finishes, and reboots a node. The pods' last lines are logged only by a runtime that outlives the kubelet.
func (c *cluster) movesTrees(t *testing.T, trees []tree, lastLines bool, counters []standin.Counter) {
	var done result
	standin.Restart(t, lastLines, func() { done = c.move(t, 0, "applied", flagsFor(trees, "--apply")...) }, counters...)
	c.hasTrees(t, trees)
	if !slices.Equal(done.Next, []next{{"reroot move --cluster --finish"}}) {
		t.Fatalf("what is left is %q", done.Next)
	}
	if ran := c.shell(t, done.Next[0].Command).Exits(t, 0); strings.Contains(ran.Stdout, "kept-files") {
		t.Error(ran)
	}
	c.eachNode(t, func(n *lab.Node) {
		if left := n.Sh(t, "find /var -xdev -name '*.reroot-old'"); left != "" {
			t.Errorf("%s still has %s", n.Name, left)
		}
	})
	last := len(c.nodes) - 1
	standin.Restart(t, false, func() { c.reboot(t, c.nodes[last]) }, counters[last])
	c.hasTrees(t, trees)
}

func (c *cluster) hasTrees(t *testing.T, trees []tree) {
	t.Helper()
	c.restartedOn(t, trees[0].name, trees[0].data)
	c.eachNode(t, func(n *lab.Node) {
		for _, tr := range trees {
			n.Sh(t, `test ! -L "$1"; test "$1" -ef "$2"`, tr.name, tr.data)
		}
	})
}

func (c *cluster) hasNoCopy(t *testing.T) {
	t.Helper()
	c.eachNode(t, func(n *lab.Node) {
		if left := n.Sh(t, `ls -A "$1"; find /var -xdev -name '*.reroot-old' -o -name move.json`, bigDisk); left != "lost+found" {
			t.Errorf("%s has\n%s", n.Name, left)
		}
	})
}

// restartedOn is isOn after a copy, which restarts the bystanders too.
func (c *cluster) restartedOn(t *testing.T, root, data string) {
	t.Helper()
	for _, n := range c.nodes {
		c.bystanders[n.Name] = c.bystander(t, n)
	}
	c.isOn(t, root, data)
}
