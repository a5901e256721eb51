// Package rollout tests reroot move --cluster on real nodes, under workloads that notice what it does to them.
package rollout

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"text/template"

	corev1 "k8s.io/api/core/v1"

	"github.com/reroot-project/reroot/test/lab"
	"github.com/reroot-project/reroot/test/standin"
)

const (
	standard = lab.DefaultRoot
	k0sRoot  = "/var/lib/k0s/kubelet"
	// acks is the folder on each node that lists the acknowledged writes of each volume.
	acks = "/srv/acks"
)

var (
	// csi is the kind of driver that loses writes in silence if it registers under the wrong root.
	csi    = standin.CSI{Name: "disk.lab.test", MakeParents: true}
	dra    = standin.DRA{Name: "dra.lab.test"}
	device = standin.DevicePlugin{Name: "widget"}
)

// A cluster has add-ons written for k0s's root, and testdata/workloads.tmpl.
type cluster struct {
	*lab.Lab
	nodes []*lab.Node
	// addOns is the file that a GitOps tool would apply.
	addOns string
	budget *budget
	// bystanders has the container of each node's.
	bystanders map[string]string
	// next is what the last move said is left to do.
	next []next
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func stockAddOns() string {
	return strings.Join([]string{csi.Manifest(), dra.Manifest(), device.Manifest()}, "\n---\n")
}

// newCluster has a node of k0s's layout for each name.
func newCluster(t testing.TB, names ...string) *cluster {
	return preparedCluster(t, func(*lab.Node) {}, names...)
}

// preparedCluster calls prepare for each node before its kubelet starts.
func preparedCluster(t testing.TB, prepare func(*lab.Node), names ...string) *cluster {
	c := &cluster{Lab: lab.Up(t), nodes: make([]*lab.Node, len(names))}
	c.loadImages(t)
	var starts []func()
	for i, name := range names {
		starts = append(starts, func() {
			c.nodes[i] = c.Boot(t, name)
			prepare(c.nodes[i])
			c.nodes[i].Start(t, lab.K0s)
		})
	}
	lab.Together(t, starts...)
	c.deploy(t)
	return c
}

func (c *cluster) loadImages(t testing.TB) {
	lab.Together(t, func() { standin.Load(t, c.Lab) }, func() { c.LoadReroot(t) })
}

func (c *cluster) deploy(t testing.TB) {
	c.addOns = c.WriteFile(t, "repository/add-ons.yaml", c.reroot(t, "fix", "--distro", "k0s", c.WriteFile(t, "stock.yaml", stockAddOns())).OK(t)+"\n")
	c.Kubectl(t, "apply", "-f", c.addOns)
	c.eachNode(t, func(n *lab.Node) {
		csi.WaitRegistered(t, n)
		device.WaitAllocatable(t, n)
		standin.WaitLog(t, n, dra.Name, "registered by the watcher")
	})
	var workloads strings.Builder
	check(t, template.Must(template.ParseFiles("testdata/workloads.tmpl")).Execute(&workloads, struct {
		Nodes                         []*lab.Node
		Image, Acks, CSI, DRA, Device string
	}{c.nodes, lab.Busybox, acks, csi.Name, dra.Name, device.Name}))
	c.Apply(t, workloads.String())
	c.bystanders = map[string]string{}
	for _, n := range c.nodes {
		c.bystanders[n.Name] = c.bystander(t, n)
	}
	c.works(t)
	c.budget = c.watchBudget(t)
}

func (c *cluster) eachNode(t testing.TB, do func(*lab.Node)) {
	t.Helper()
	var all []func()
	for _, n := range c.nodes {
		all = append(all, func() { do(n) })
	}
	lab.Together(t, all...)
}

// bystander asks the runtime, since a pod's status may be stale.
func (c *cluster) bystander(t testing.TB, n *lab.Node) (process string) {
	t.Helper()
	n.WaitPod(t, "app=bystander")
	lab.Until(t, "the bystander on "+n.Name, func() error {
		ran := n.Try(t, "sh", "-c", `for p in $(grep -l ' /scratch ' /proc/[0-9]*/mountinfo); do p=${p%/*}
			! grep -qx sleep $p/comm || cut -d' ' -f1,22 $p/stat; done 2>/dev/null | grep .`)
		process = ran.Stdout
		return ran.Err()
	})
	return process
}

// runsOn waits for a kubelet that listens under root, and whose bytes are in data.
func runsOn(t testing.TB, n *lab.Node, root, data string) {
	t.Helper()
	lab.Until(t, n.Name+"'s kubelet on "+root, func() error {
		return n.Try(t, "sh", "-ec", `grep -qF " $1/pod-resources/" /proc/net/unix; test "$1" -ef "$2"; test -S "$2/pod-resources/kubelet.sock"`, "sh", root, data).Err()
	})
	n.Layout.Root = root
}

// isOn is isWellOn after evictions, which must have kept to the budget.
func (c *cluster) isOn(t testing.TB, root, data string) {
	t.Helper()
	c.isWellOn(t, root, data)
	c.budget.held(t, 1)
}

// isWellOn wants every node on a root and all to be well, with nothing of a rollout's in the way.
func (c *cluster) isWellOn(t testing.TB, root, data string) {
	t.Helper()
	c.eachNode(t, func(n *lab.Node) {
		runsOn(t, n, root, data)
		if left := n.Sh(t, `find /etc/systemd /var/lib/reroot -name 'reroot-errand*' -o -name reroot-hold.conf -o -name reroot -type f 2>/dev/null || true`); left != "" {
			t.Errorf("%s still has %s", n.Name, left)
		}
	})
	c.isFree(t)
	c.works(t)
	for _, n := range c.nodes {
		if now := c.bystander(t, n); now != c.bystanders[n.Name] {
			t.Errorf("the bystander on %s was process %s, and is now %s", n.Name, c.bystanders[n.Name], now)
		}
	}
}

// isFree wants no node cordoned or fenced.
func (c *cluster) isFree(t testing.TB) {
	t.Helper()
	var nodes corev1.NodeList
	check(t, c.Get("/api/v1/nodes", &nodes))
	for _, n := range nodes.Items {
		if n.Spec.Unschedulable || slices.ContainsFunc(n.Spec.Taints, func(taint corev1.Taint) bool { return strings.Contains(taint.Key, "reroot") }) {
			t.Errorf("%s is cordoned, or has the taints %v", n.Name, n.Spec.Taints)
		}
	}
	if fences := c.Kubectl(t, "get", "validatingadmissionpolicies,validatingadmissionpolicybindings", "-l", "reroot/move", "-o", "name"); fences != "" {
		t.Errorf("these are left: %s", fences)
	}
}

// works waits until every add-on serves and every writer has written afresh, and then wants no write lost.
func (c *cluster) works(t testing.TB) {
	t.Helper()
	c.eachNode(t, func(n *lab.Node) {
		csi.WaitRegistered(t, n)
		device.WaitAllocatable(t, n)
		standin.WaitLog(t, n, dra.Name, "registered by the watcher")
		for _, volume := range c.volumesOf(n) {
			count := func() string { return n.Sh(t, `cat "$1" 2>/dev/null | wc -l`, acks+"/"+volume) }
			before := count()
			lab.Until(t, fmt.Sprintf("a write to %s on %s", volume, n.Name), func() error {
				if count() == before {
					return fmt.Errorf("it has stayed at %s lines", before)
				}
				return nil
			})
			// The acknowledgements are read first, since both files grow.
			lost := n.Sh(t, `sort "$1" >/tmp/acked; sort "$2" 2>/dev/null | comm -23 /tmp/acked -`, acks+"/"+volume, csi.Store()+"/"+volume+"/lines")
			if lost != "" {
				t.Errorf("%s on %s lacks %d acknowledged writes", volume, n.Name, len(strings.Fields(lost)))
			}
		}
		n.WaitPod(t, "app=ledger")
	})
	c.nodes[0].WaitPod(t, "app=claimant")
}

func (c *cluster) volumesOf(n *lab.Node) []string {
	return []string{fmt.Sprint("ledger-", slices.Index(c.nodes, n)), "everywhere"}
}

// reboot cuts a node's power, which ends its bystander too.
func (c *cluster) reboot(t testing.TB, n *lab.Node) {
	t.Helper()
	n.Reboot(t)
	n.WaitReady(t)
	c.bystanders[n.Name] = c.bystander(t, n)
}
