package rollout

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/reroot-project/reroot/test/lab"
)

var apply = append([]string{"--apply"}, keepData...)

// TestRollout is one story, since a lab is dear: forward with mishaps, back, and forward again.
func TestRollout(t *testing.T) {
	c := newCluster(t, "a", "b", "c")
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"plan", c.plans},
		{"killed at each phase", c.killedAtEachPhase},
		{"reboot in mid-move", c.rebootsInMidMove},
		{"rollback", c.rollsBack},
		{"driver put back", c.driverIsPutBack},
		{"what is left", c.doesWhatIsLeft},
		{"stock manifests and a reboot", c.runsStockManifests},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

// plans is refused until it has followed the advice, and changes no node.
func (c *cluster) plans(t *testing.T) {
	snapshot := func() (files string) {
		for _, n := range c.nodes {
			files += n.Sh(t, "find /etc -type f -exec cksum {} +; ls /var/lib; systemctl show -p InvocationID kubelet")
		}
		return files
	}
	before := snapshot()
	refusal := c.move(t, 1, "refused", apply...).finds(t, "cannot-follow")
	c.shell(t, advised(t, refusal.Mend, "reroot install")).OK(t)

	plan := c.move(t, 0, "planned", keepData...)
	plan.has(t, "a:planned b:planned c:planned")
	for i, n := range plan.Nodes {
		pods := strings.Join(n.Replaces, " ")
		if n.From.Root != k0sRoot || n.To.Root != standard || n.To.Data != k0sRoot || strings.Contains(pods, "bystander") ||
			slices.ContainsFunc([]string{fmt.Sprint("ledger-", i), "everywhere", csi.Name, dra.Name}, func(pod string) bool { return !strings.Contains(pods, pod) }) {
			t.Errorf("the plan has %+v", n)
		}
	}
	if after := snapshot(); plan.Changed || !plan.Pending || after != before {
		t.Errorf("a plan reports %+v, and changes the nodes from\n%s\nto\n%s", plan, before, after)
	}
}

func (c *cluster) killedAtEachPhase(t *testing.T) {
	for i, phase := range phases {
		// On a busy machine the last kill may have come so late that this phase is over.
		c.startUntil(t, "^(a: ("+strings.Join(phases[i:], "|")+")|b: check): ", apply...).dies(t)
		if c.lapse(t); phase == "evict" {
			c.freeByHand(t, "a")
			c.startUntil(t, "^a: (evict|drivers-off): ", apply...).dies(t)
			c.lapse(t)
		}
	}
}

// freeByHand follows doctor's advice for a node that a dead run has left fenced.
func (c *cluster) freeByHand(t *testing.T, node string) {
	if refused := c.reroot(t, "uninstall").Exits(t, 2); !strings.Contains(refused.Stderr, "in the middle of a move") {
		t.Error(refused)
	}
	f := c.fenced(t, node)
	_, commands, found := strings.Cut(f.Mend, "free it by hand:\n")
	if !found || f.Severity != "error" {
		t.Fatalf("doctor says %+v", f)
	}
	c.shell(t, commands).OK(t)
	c.isFree(t)
	c.works(t)
	if ran := c.reroot(t, "doctor", "--cluster", "-o", "json"); strings.Contains(ran.Stdout, "fenced-node") {
		t.Error(ran)
	}
}

// fenced returns what doctor --cluster says of a node that is.
func (c *cluster) fenced(t *testing.T, node string) finding {
	t.Helper()
	f := parse(t, c.reroot(t, "doctor", "--cluster", "-o", "json")).finds(t, "fenced-node")
	if f.Subject != "node "+node {
		t.Errorf("%+v is not about %s", f, node)
	}
	return f
}

// rebootsInMidMove leaves a moved, b moved, and c fenced with its volumes' users gone.
func (c *cluster) rebootsInMidMove(t *testing.T) {
	b := c.nodes[1]
	pause := pauseMove(t, b, "kubelet")
	r := c.startUntil(t, "^c: drivers-off: ", "--resume")
	pause.await(t, r)
	if second := c.reroot(t, "move", "--cluster", "--rollback").Exits(t, 2); !strings.Contains(second.Stderr, "another run") {
		t.Error(second)
	}
	c.reboot(t, b)
	r.dies(t)
	c.move(t, 1, "applying").has(t, "a:moved b:moved c:moving")
	for _, n := range c.nodes[:2] {
		runsOn(t, n, standard, k0sRoot)
	}
}

// rollsBack waits out the killed run's Lease by itself.
func (c *cluster) rollsBack(t *testing.T) {
	c.shell(t, advised(t, c.fenced(t, "c").Mend, "reroot move --cluster --rollback")).OK(t)
	c.isOn(t, k0sRoot, k0sRoot)
}

// driverIsPutBack moves all nodes at once, so that only the budget keeps the StatefulSet up.
func (c *cluster) driverIsPutBack(t *testing.T) {
	n := c.nodes[1]
	pause := pauseMove(t, n, "kubelet")
	r := c.start(t, append(apply, "--parallel", "3")...)
	pause.await(t, r)
	c.putBack(t, n)
	pause.end(t)
	done := r.ends(t, 0, "applied")
	if done.has(t, "a:moved b:moved c:moved"); !done.Changed {
		t.Errorf("the move reports %+v", done)
	}
	c.next = done.Next
	c.isOn(t, standard, k0sRoot)
}

// putBack does as a GitOps tool would, while the Node still shows the old root: it applies the
// add-ons as the repository has them, and the node gets a new pod of the driver, for that root.
func (c *cluster) putBack(t *testing.T, n *lab.Node) {
	c.Kubectl(t, "apply", "-f", c.addOns)
	waiting := func() (pod corev1.Pod) {
		lab.Until(t, "a pod of the driver for "+n.Name, func() error {
			for _, pod = range c.Pods(t, "app="+csi.Name) {
				terms := pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
				if terms[0].MatchFields[0].Values[0] == n.Name && pod.DeletionTimestamp == nil {
					return nil
				}
			}
			return lab.ErrNotFound
		})
		return pod
	}
	c.Kubectl(t, "delete", "pod", waiting().Name, "--wait=false")
	if pod := waiting(); pod.Spec.NodeName != "" || !strings.HasPrefix(pod.Spec.Volumes[0].HostPath.Path, k0sRoot) {
		t.Errorf("the driver's new pod should be for the old root, and be kept off the node: %+v", pod.Spec)
	}
}

const k0sctl = `apiVersion: k0sctl.k0sproject.io/v1beta1
kind: Cluster
spec:
  hosts:
    - role: worker
      ssh: {address: 192.0.2.2}
`

// doesWhatIsLeft runs the commands that the move ended with, in their order.
func (c *cluster) doesWhatIsLeft(t *testing.T) {
	if again := c.move(t, 0, "applied", apply...); again.Changed || again.Pending {
		t.Errorf("a second run reports %+v", again)
	}
	installer := c.WriteFile(t, "repository/k0sctl.yaml", k0sctl)
	starts := []string{"reroot config ", "reroot fix ", "reroot uninstall", "reroot move --cluster --finish"}
	if len(c.next) != len(starts) {
		t.Fatalf("what is left is %q", c.next)
	}
	for i, start := range starts {
		c.shell(t, strings.NewReplacer("FILE", "k0sctl.yaml", "DIR", ".").Replace(advised(t, c.next[i].Command, start))).OK(t)
		if start == "reroot fix " {
			c.Kubectl(t, "apply", "-f", c.addOns)
		}
	}
	for file, want := range map[string]string{installer: "kubeletRootDir: " + standard, c.addOns: strings.TrimSpace(stockAddOns())} {
		if text, err := os.ReadFile(file); err != nil || !strings.Contains(string(text), want) {
			t.Errorf("%s lacks %q: %s %v", file, want, text, err)
		}
	}
	c.eachNode(t, func(n *lab.Node) {
		n.Sh(t, `test ! -e /var/lib/reroot/move.json; test ! -e "$1.reroot-old"`, standard)
	})
}

// runsStockManifests has no webhook any more, and the add-ons' files are as published.
func (c *cluster) runsStockManifests(t *testing.T) {
	if left := c.Kubectl(t, "get", "mutatingwebhookconfigurations", "-o", "name"); left != "" {
		t.Fatal("this is left: ", left)
	}
	for _, name := range []string{csi.Name, dra.Name} {
		c.Kubectl(t, "rollout", "status", "daemonset/"+name)
	}
	c.isOn(t, standard, k0sRoot)
	n := c.nodes[2]
	c.reboot(t, n)
	c.isOn(t, standard, k0sRoot)
	lab.Together(t, func() { c.Kubectl(t, "delete", "pod", "--now", csi.WaitStores(t, n).Name) }, func() { dra.WaitPrepares(t, n) })
}
