package install_test

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/reroot-project/reroot/test/lab"
	"github.com/reroot-project/reroot/test/standin"
)

var (
	// A driver that makes parents strands data in silence unless it is fixed.
	csi    = standin.CSI{Name: "disk.lab.test", MakeParents: true}
	dra    = standin.DRA{Name: "dra.lab.test", CompiledIn: true}
	device = standin.DevicePlugin{Name: "widget", Watcher: true}
)

const (
	drivers = "app=disk.lab.test"
	// The specs of two stock pods: a CSI node plugin, and one that is not.
	driverSpec = `
containers: [{name: c, command: [sh, -c, sleep inf, --kubelet-registration-path=/var/lib/kubelet/plugins/x/csi.sock], volumeMounts: [{name: v, mountPath: /registration}]}]
volumes: [{name: v, hostPath: {path: /var/lib/kubelet/plugins_registry}}]
`
	readerSpec = `
containers: [{name: c, volumeMounts: [{name: v, mountPath: /sockets}]}]
volumes: [{name: v, hostPath: {path: /var/lib/kubelet/pod-resources}}]
`
)

// TestInstall follows one cluster with three layouts from install to uninstall.
// A step sets up what it needs unless an earlier one has, so -run can pick any:
//
//	go test -count=1 ./e2e/install -run TestInstall/every_replica_dies
//
// One that fails may leave the cluster in any state, and so ends the test.
func TestInstall(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.Default, lab.K0s, lab.MicroK8s)
	for _, step := range []struct {
		name      string
		need, run func(*testing.T)
	}{
		{"a bad image or stranded data changes nothing", c.needDriver, c.refusals},
		{"pods that predate it are reported and left running", c.needDriver, c.firstInstall},
		{"stock add-ons work on every node", c.needInstall, c.stockAddOns},
		{"the right pods reach the webhook", c.needInstall, c.matching},
		{"pods and namespaces can opt out", c.needInstall, c.optingOut},
		{"policies judge the fixed pod", c.needInstall, c.policiesApply},
		{"its accounts can write nothing else", c.needInstall, c.accounts},
		{"bad reviews are refused", c.needInstall, c.badReviews},
		{"a pod with no node yet is pinned", c.needInstall, c.pinning},
		{"an administrator can override a layout", c.needInstall, c.overriding},
		{"side by side", c.needVolume, func(t *testing.T) {
			lab.Together(t,
				func() { t.Run("driver restarts leak no mount", c.driverRestarts) },
				func() { t.Run("an upgrade and new certificates fail no request", c.upgrade) })
		}},
		{"a node joins", c.needUpgrade, c.lateNode},
		{"every replica dies", c.needUpgrade, c.outage},
		{"every node reboots", c.needInstall, c.reboot},
		{"a kubelet restarts, and then changes its root", c.needInstall, c.newRoot},
		{"uninstall leaves nothing", c.needPinnedPod, c.uninstall},
		{"helm installs and removes the same", c.needNoInstall, c.helm},
	} {
		if !t.Run(step.name, func(t *testing.T) {
			step.need(t)
			step.run(t)
		}) {
			return
		}
	}
}

func (c *cluster) k0s() *lab.Node      { return c.nodes[1] }
func (c *cluster) microK8s() *lab.Node { return c.nodes[2] }

func (c *cluster) refusals(t *testing.T) {
	got := c.reroot(t, "install", "--image", lab.Busybox, "--namespace", "first-try").Exits(t, 2)
	check(t, has(got.Stderr, "no node could be checked", "--skip-stranded-check"))

	// MicroK8s's link lets the stock driver register, and then it mounts inside its own container.
	n := c.microK8s()
	csi.WaitRegistered(t, n)
	volume := csi.Write(t, n, "stranded")
	target := volume.Target(n.Layout.Root, volume.WaitWritten(t))
	got = c.reroot(t, "install", "--image", image, "--namespace", "second-try").Exits(t, 1)
	check(t, has(got.Stdout, "node microk8s", "stranded-data", "Nothing was installed"))
	check(t, same(c.Kubectl(t, "get", "deployments,daemonsets,clusterroles,mutatingwebhookconfigurations", "-A", "-l", "app.kubernetes.io/name=reroot", "-o", "name"), ""))
	n.Run(t, "rm", target+"/proof")
	c.Delete(t, volume.Pod())
}

func (c *cluster) firstInstall(t *testing.T) {
	before := []corev1.Pod{c.k0s().WaitPod(t, drivers), c.microK8s().WaitPod(t, drivers)}
	// This pod has a bare folder for its volume, and has written nothing.
	csi.WaitRegistered(t, c.microK8s())
	idle := csi.Write(t, c.microK8s(), "idle")
	c.microK8s().Run(t, "rm", idle.Target(lab.MicroK8s.Root, idle.WaitWritten(t))+"/proof")
	// This one has stranded data, which its owner can do without.
	spare := csi.Write(t, c.microK8s(), "spare")
	proof := spare.Target(lab.MicroK8s.Root, spare.WaitWritten(t)) + "/proof"
	out := c.reroot(t, "install", "--image", image, "--accept", "stranded-data:PersistentVolume/spare").OK(t)
	t.Log(out)
	c.microK8s().Run(t, "rm", proof)
	c.Delete(t, spare.Pod())
	check(t, has(out, "[false-mount]", "kubectl delete pod -n default idle"))
	// It returns only once admission works.
	check(t, c.fixes(podOf(t, "at-once", driverSpec+"nodeName: k0s")))
	check(t, has(out, lab.K0s.Root+" on k0s", lab.MicroK8s.Root+" on microk8s", lab.DefaultRoot+" on kubeadm"))
	doctor := c.reroot(t, "doctor", "--cluster").Exits(t, 1).Stdout
	c.waitMetric(t, `reroot_unmended_pods{cause="never-mended"}`, 2)
	for _, pod := range before {
		command := "kubectl delete pod -n default " + pod.Name
		c.waitEvent(t, pod.Name, command)
		check(t, errors.Join(has(out, command), has(doctor, "predates", command), same(c.podOn(t, pod.Spec.NodeName, drivers).UID, pod.UID)))
	}
	for _, command := range regexp.MustCompile("kubectl delete .*").FindAllString(out, -1) {
		c.Run(t, "sh", "-c", command)
	}
	c.waitMetric(t, "reroot_unmended_pods", 0)
}

func (c *cluster) stockAddOns(t *testing.T) {
	c.Apply(t, dra.Manifest()+"---\n"+device.Manifest())
	c.onEachNode(t, func(n *lab.Node) {
		csi.WaitStores(t, n)
		dra.WaitPrepares(t, n)
		device.WaitAllocatable(t, n)
		pod := n.WaitPod(t, drivers)
		if n.Layout.Root == lab.DefaultRoot {
			check(t, same(isFixed(&pod), false))
		} else {
			check(t, has(pod.Annotations["reroot/mended"], `"root":"`+n.Layout.Root+`"`, `"to":"`+n.Layout.Root+`/pods"`))
		}
	})
	var sets appsv1.DaemonSetList
	check(t, c.Get("/apis/apps/v1/namespaces/default/daemonsets", &sets))
	check(t, same(len(sets.Items), 3))
	for _, set := range sets.Items {
		check(t, same(set.Generation, 1))
	}
	check(t, has(c.reroot(t, "doctor", "--cluster").OK(t), "nothing is wrong"))
	// Only the driver is needed from here on, and the others would slow every step.
	c.Kubectl(t, "delete", "pods", "-l", "claimant")
	c.Kubectl(t, "delete", "daemonset", dra.Name, device.Name)
}

// runPinned runs a pod that may go to either of two layouts.
func (c *cluster) runPinned(t *testing.T) {
	pod := podOf(t, "pinned", readerSpec+`affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
  {matchExpressions: [{key: kubernetes.io/hostname, operator: NotIn, values: [kubeadm]}]}]}}}`)
	pod.Labels = map[string]string{"app": "pinned"}
	stored, err := c.create(pod, "")
	check(t, err)
	check(t, same(len(stored.Spec.NodeSelector), 1))
	c.k0s().WaitPod(t, "app=pinned")
}

func (c *cluster) pinning(t *testing.T) {
	c.runPinned(t)
	c.Kubectl(t, "exec", "pinned", "--", "test", "-S", "/sockets/kubelet.sock")

	stored, err := c.dryRun(podOf(t, "free", readerSpec+"nodeSelector: {kubernetes.io/hostname: microk8s}"))
	check(t, err)
	check(t, errors.Join(same(len(stored.Spec.NodeSelector), 1), same(stored.Spec.Volumes[0].HostPath.Path, lab.MicroK8s.Root+"/pod-resources")))
}

func (c *cluster) overriding(t *testing.T) {
	// The one on k0s is pinned to the label that its node has now.
	const node = "microk8s"
	label := func() string {
		return c.Kubectl(t, "get", "node", node, "-o", "jsonpath={.metadata.labels.reroot/layout-hash}")
	}
	original := label()
	override := func(argument string, labelled func(string) bool, want string) {
		t.Helper()
		c.Kubectl(t, "annotate", "--overwrite", "node", node, argument)
		lab.Until(t, argument+" to count", func() error {
			stored, err := c.dryRun(podOf(t, "driver", driverSpec+"nodeName: "+node))
			if err != nil {
				return errors.Join(has(err, want), same(labelled(label()), true))
			}
			return errors.Join(same(stored.Spec.Volumes[0].HostPath.Path, want), same(labelled(label()), true))
		})
	}
	override("reroot/layout-override=/mnt/kubelet", func(l string) bool { return l != "" && l != original }, "/mnt/kubelet/plugins_registry")
	override("reroot/layout-override=/var/../etc", func(l string) bool { return l == "" }, "is not a clean absolute path")
	override("reroot/layout-override-", func(l string) bool { return l == original }, lab.MicroK8s.Root+"/plugins_registry")
}

func (c *cluster) driverRestarts(t *testing.T) {
	n := c.k0s()
	// The upgrade moves reroot's own pods about, and their tokens with them.
	mounts := func() []string {
		return slices.DeleteFunc(n.Mounts(t, "/var"), func(dir string) bool {
			return strings.Contains(dir, "~projected/") || strings.Contains(dir, "~configmap/")
		})
	}
	before := mounts()
	check(t, has(before, "globalmount", "kubernetes.io~csi"))
	for range 20 {
		c.replace(t, n, drivers)
	}
	if after := mounts(); len(after) != len(before) {
		t.Errorf("the mounts were %q\nand are %q", before, after)
	}
	csi.WaitStores(t, n)
}

// lateNode joins a node that lacks reroot's image, so that its root stays unknown until it is given it.
func (c *cluster) lateNode(t *testing.T) {
	n := c.Node(t, "late", lab.Layout{Root: "/data/k8s"})
	defer n.Remove(t)
	gated := c.podOn(t, n.Name, drivers)
	check(t, same(len(gated.Spec.SchedulingGates), 1))
	c.waitEvent(t, gated.Name, "the kubelet root of node late is unknown")
	c.waitMetric(t, "reroot_gated_pods", 1)
	c.waitMetric(t, `reroot_nodes{root="unknown"}`, 1)
	c.replace(t, c.k0s(), drivers)

	// The upgrade has shortened the wait of pods that are no CSI node plugin.
	const onLate = "nodeSelector: {kubernetes.io/hostname: late}"
	impatient := podOf(t, "impatient", readerSpec+onLate)
	impatient.Labels = map[string]string{"app": "impatient"}
	stored, err := c.create(impatient, "")
	check(t, err)
	check(t, same(len(stored.Spec.SchedulingGates), 1))
	_, err = c.create(podOf(t, "ownerless", driverSpec+onLate), "")
	check(t, err)
	n.WaitPod(t, "app=impatient")
	check(t, same(len(c.podOn(t, n.Name, drivers).Spec.SchedulingGates), 1))

	c.importImage(t, n)
	agent := c.replace(t, n, agents)
	csi.WaitStores(t, n)
	t.Logf("data was stored %.0f s after the agent started", time.Since(agent.Status.ContainerStatuses[0].State.Running.StartedAt.Time).Seconds())
	c.waitEvent(t, "impatient", "The pod was not fixed")
	c.waitEvent(t, "ownerless", "Create it again")
	c.Kubectl(t, "delete", "pod", "ownerless")
}

func (c *cluster) newRoot(t *testing.T) {
	n := c.nodes[0]
	published := func() string {
		return c.Kubectl(t, "get", "node", n.Name, "-o", "jsonpath={.metadata.annotations.reroot/layout}")
	}
	move := func(root string) {
		// Without its state the kubelet would resize the agent, which it cannot do in a lab with no pod cgroups.
		n.Sh(t, `systemctl stop kubelet; mkdir -p "$2"; cp "$1"/*_state "$2"`, n.Layout.Root, root)
		n.Start(t, lab.Layout{Root: root})
		lab.Until(t, "the agent to publish "+root, func() error { return has(published(), `"root":"`+root+`"`) })
	}
	before, agent := published(), n.WaitPod(t, agents)
	complaints := strings.Count(c.Logs(agent, "agent"), "the root is unknown")
	n.Run(t, "systemctl", "stop", "kubelet")
	lab.Until(t, "the agent to miss the kubelet", func() error {
		log := n.Sh(t, `cat /var/log/pods/*_"$1"_*/agent/"$2".log`, agent.Name, fmt.Sprint(agent.Status.ContainerStatuses[0].RestartCount))
		return same(strings.Count(log, "the root is unknown") > complaints, true)
	})
	check(t, same(published(), before))

	c.Kubectl(t, "delete", "pods", "-l", "writer", "--field-selector", "spec.nodeName="+n.Name, "--force")
	move("/srv/first")
	fixed := c.replace(t, n, drivers)
	check(t, same(isFixed(&fixed), true))
	move("/srv/second")
	c.waitEvent(t, fixed.Name, "The pod was fixed for /srv/first")
	c.waitMetric(t, `reroot_unmended_pods{cause="earlier-root"}`, 1)
	check(t, has(c.reroot(t, "doctor", "--cluster").Exits(t, 1).Stdout, "fixed for an earlier root, /srv/first", fixed.Name))
	c.replace(t, n, drivers)
	csi.WaitStores(t, n)
}

// traces lists every label, annotation and gate of reroot's on nodes and pods, but for the pins, which are for ever.
func (c *cluster) traces(t *testing.T) []string {
	var found []string
	for _, resource := range []string{"nodes", "pods"} {
		var list corev1.PodList // a Node's metadata reads the same
		check(t, c.Get("/api/v1/"+resource, &list))
		for _, o := range list.Items {
			for _, key := range regexp.MustCompile(`reroot/[\w-]+`).FindAllString(fmt.Sprint(slices.Collect(maps.Keys(o.Labels)), slices.Collect(maps.Keys(o.Annotations)), o.Spec.SchedulingGates), -1) {
				found = append(found, o.Name+" "+key)
			}
		}
	}
	return found
}

func (c *cluster) nothingLeft(t *testing.T) {
	t.Helper()
	const kinds = "namespaces,deployments,daemonsets,services,configmaps,serviceaccounts,poddisruptionbudgets,clusterroles,clusterrolebindings," +
		"mutatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings"
	check(t, same(fmt.Sprint(c.traces(t)), "[]"))
	lab.Until(t, "the objects to go", func() error {
		return same(c.Kubectl(t, "get", kinds, "-A", "-l", "app.kubernetes.io/name=reroot", "-o", "name"), "")
	})
}

func (c *cluster) createGated(t *testing.T, name string) {
	stored, err := c.create(podOf(t, name, driverSpec+"nodeSelector: {pool: none}"), "")
	check(t, err)
	check(t, same(len(stored.Spec.SchedulingGates), 1))
}

func (c *cluster) uninstall(t *testing.T) {
	c.createGated(t, "gated")
	// This one is pinned and has no node yet, so with the label gone it would wait for ever.
	c.Apply(t, `{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: pending}, spec: {selector: {matchLabels: {app: pending}}, template: {metadata: {labels: {app: pending}},
  spec: {schedulerName: none, containers: [{name: c, image: none}], volumes: [{name: v, hostPath: {path: /var/lib/kubelet/pods}}]}}}}`)
	waitPins := func(want int) {
		lab.Until(t, "the ReplicaSet's pod", func() error {
			pods := c.Pods(t, "app=pending")
			return same(len(pods) == 1 && len(pods[0].Spec.NodeSelector) == want, true)
		})
	}
	waitPins(1)
	c.Kubectl(t, "annotate", "node", "microk8s", "reroot/layout-override="+lab.MicroK8s.Root)
	driver := c.k0s().WaitPod(t, drivers)
	check(t, has(c.traces(t), "gated reroot/root-unknown", "k0s reroot/layout-hash", driver.Name+" reroot/mended"))
	check(t, has(c.reroot(t, "uninstall", "--marks-only").Exits(t, 2).Stderr, "still registered"))

	out := c.reroot(t, "uninstall").OK(t)
	t.Log(out)
	check(t, has(out, "microk8s="+lab.MicroK8s.Root, "default/gated", "default/"+driver.Name, "pinned to a label"))
	c.nothingLeft(t)
	waitPins(0)
	check(t, same(c.k0s().WaitPod(t, drivers).UID, driver.UID))
	check(t, has(c.reroot(t, "uninstall").OK(t), "not installed"))
}

func (c *cluster) helm(t *testing.T) {
	lab.Need(t, "helm")
	release := func(verb string, args ...string) {
		c.Run(t, slices.Concat([]string{"helm", verb, "mine", lab.Repo(t) + "/deploy/chart", "--namespace", "kube-system", "--wait",
			"--set", "image=" + image, "--set", "uninstallHook=true"}, args)...)
		lab.Until(t, "admission", func() error { return c.fixes(podOf(t, "driver", driverSpec+"nodeName: k0s")) })
	}
	release("install")
	release("upgrade", "--set", "agent.resources.requests.cpu=2m", "--set", "webhook.hostNetwork=true")
	for _, replica := range c.replicas(t) {
		check(t, same(replica.Status.PodIP, replica.Status.HostIP))
	}
	check(t, has(c.reroot(t, "install", "--image", image).Exits(t, 2).Stderr, `Helm release "mine"`, "helm upgrade"))
	check(t, has(c.reroot(t, "uninstall").Exits(t, 2).Stderr, "helm uninstall"))
	c.createGated(t, "gated-by-helm")
	c.Run(t, "helm", "uninstall", "mine", "--namespace", "kube-system", "--wait")
	c.nothingLeft(t)
}
