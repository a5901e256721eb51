package rollout

import (
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/reroot-project/reroot/test/lab"
)

const (
	bigDisk = "/mnt/big"
	bigRoot = bigDisk + "/kubelet"
)

func (c *cluster) install(t testing.TB) {
	t.Helper()
	c.reroot(t, "install", "--image", lab.RerootImage).OK(t)
}

// admits is nil if the API server takes a stock pod of a CSI driver, which it refuses unless the webhook answers.
func (c *cluster) admits(t testing.TB, n *lab.Node) error {
	pod := `{apiVersion: v1, kind: Pod, metadata: {name: probe}, spec: {nodeSelector: {kubernetes.io/hostname: ` + n.Name + `},
		containers: [{name: registrar, image: "` + lab.Busybox + `", args: [--kubelet-registration-path=/var/lib/kubelet/plugins/probe/csi.sock],
			volumeMounts: [{name: registry, mountPath: /registration}]}],
		volumes: [{name: registry, hostPath: {path: /var/lib/kubelet/plugins_registry}}]}}`
	return lab.Try(t, lab.Stdin(strings.ReplaceAll(pod, "\t", " "), c.Command("kubectl", "create", "--dry-run=server", "-f", "-"))).Err()
}

// TestOneNode has both of the webhook's replicas on the node that moves.
func TestOneNode(t *testing.T) {
	lab.NeedLong(t)
	c := newCluster(t, "a")
	c.install(t)
	var over atomic.Bool
	lab.Together(t, func() {
		defer over.Store(true)
		c.move(t, 0, "applied", apply...)
		c.isOn(t, standard, k0sRoot)
		c.move(t, 0, "rolled-back", "--rollback")
		c.isOn(t, k0sRoot, k0sRoot)
	}, func() {
		for ; !over.Load(); time.Sleep(250 * time.Millisecond) {
			if err := c.admits(t, c.nodes[0]); err != nil {
				t.Error(time.Now().Format(time.TimeOnly), err)
			}
		}
	})
	// Or else the probe proves nothing.
	c.Kubectl(t, "scale", "deployment", "-n", "reroot-system", "--all", "--replicas=0")
	lab.Until(t, "the probe to need the webhook", func() error {
		if c.admits(t, c.nodes[0]) == nil {
			return lab.ErrNotFound
		}
		return nil
	})
}

// TestKilledAnywhere kills the command again and again, in the middle of its phases, on the way there and back.
func TestKilledAnywhere(t *testing.T) {
	lab.NeedLong(t)
	c := newCluster(t, "a", "b", "c")
	c.install(t)
	random := rand.New(rand.NewPCG(1, 2))
	persevere := func(args ...string) {
		// Runs live longer and longer, so that the slowest machine gets through.
		for kills := 0; ; kills++ {
			r := c.start(t, append(args, "--parallel", "2")...)
			select {
			case <-r.ended:
				if t.Logf("it was killed %d times", kills); r.cmd.ProcessState.ExitCode() != 0 || kills == 0 {
					t.Fatalf("it has ended with %s\n%s", r.cmd.ProcessState, &r.stdout)
				}
				return
			case <-time.After(time.Duration(random.IntN(3000+200*kills)) * time.Millisecond):
				r.kill()
				c.lapse(t)
			}
		}
	}
	persevere(apply...)
	c.isOn(t, standard, k0sRoot)
	persevere("--rollback")
	c.isOn(t, k0sRoot, k0sRoot)
}

// TestCopies makes the moves that restart every container, the Job's own and the webhook's too.
func TestCopies(t *testing.T) {
	lab.NeedLong(t)
	c := newCluster(t, "a", "b")
	c.install(t)
	c.eachNode(t, func(n *lab.Node) { n.Disk(t, bigDisk, 256) })
	copies := func(t *testing.T, state, root, data string, args ...string) {
		c.move(t, 0, state, append(args, "--image", lab.RerootImage)...)
		c.restartedOn(t, root, data)
	}
	_ = t.Run("another disk", func(t *testing.T) {
		copies(t, "applied", k0sRoot, bigRoot, "--data", bigRoot, "--apply")
	}) && t.Run("and back", func(t *testing.T) {
		copies(t, "rolled-back", k0sRoot, k0sRoot, "--rollback")
	}) && t.Run("another root", func(t *testing.T) {
		copies(t, "applied", "/data/kubelet", "/data/kubelet", "--root", "/data/kubelet", "--apply")
		c.move(t, 0, "finished", "--finish")
		c.eachNode(t, func(n *lab.Node) { n.Sh(t, `test ! -e "$1/pods"`, k0sRoot) })
	})
}

// TestFailures has a node that is down, and one whose kubelet will not start on the new root.
func TestFailures(t *testing.T) {
	lab.NeedLong(t)
	c := newCluster(t, "a", "b", "c")
	c.install(t)
	b := c.nodes[1]
	const picky = "/etc/systemd/system/kubelet.service.d/picky.conf"
	b.WriteFile(t, picky, "[Service]\nExecStartPre=/bin/grep -q root-dir="+k0sRoot+" /etc/default/kubelet\n")
	b.Run(t, "systemctl", "daemon-reload")

	failed := c.move(t, 2, "failed", append(apply, "--timeout", "1m")...)
	failed.has(t, "a:moved b:failed c:waiting")
	failed.finds(t, "move-failed")
	runsOn(t, b, k0sRoot, k0sRoot)
	c.isFree(t)
	c.works(t)

	b.Sh(t, `rm "$1"; systemctl daemon-reload`, picky)
	down := c.nodes[2]
	down.Run(t, "systemctl", "stop", "kubelet")
	c.Kubectl(t, "wait", "--for", "condition=Ready=Unknown", "node/c", "--timeout", "5m")
	// The pod on the node that is down uses up the budget.
	c.Kubectl(t, "delete", "poddisruptionbudget", "ledger")
	partly := c.move(t, 1, "applied", apply...)
	partly.has(t, "a:moved b:moved c:skipped")
	partly.finds(t, "skipped-node")

	down.Run(t, "systemctl", "start", "kubelet")
	down.WaitReady(t)
	c.works(t)
	c.move(t, 0, "applied", apply...).has(t, "a:moved b:moved c:moved")
	c.isOn(t, standard, k0sRoot)
}
