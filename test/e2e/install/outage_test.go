package install_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/reroot-project/reroot/test/lab"
)

const shortTimes = `
webhook: {certificateLifetime: 40s, gateTimeout: 10s}
from: [/srv/written-for/]
`

const ownCatalog = `
version: 1
addons:
  - {name: own, source: this test, containers: [{image: own/driver, csiNode: true}]}
`

func (c *cluster) installUpgrade(t *testing.T) {
	c.reroot(t, "install", "--image", image, "--skip-stranded-check",
		"--values", c.WriteFile(t, "values.yaml", shortTimes), "--catalog", c.WriteFile(t, "catalog.yaml", ownCatalog)).OK(t)
}

func (c *cluster) upgrade(t *testing.T) {
	driver, old := podOf(t, "driver", driverSpec+"nodeName: k0s"), c.replicas(t)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	calls, failure := 0, make(chan error, 1)
	go func() {
		var err error
		for ; err == nil && ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			calls, err = calls+1, c.fixes(driver)
		}
		failure <- err
	}()

	check(t, has(c.reroot(t, "install", "--image", image, "--namespace", "elsewhere").Exits(t, 2).Stderr, "already installed in the namespace "+namespace))
	c.installUpgrade(t)
	for _, replica := range c.replicas(t) {
		check(t, same(replica.UID != old[0].UID && replica.UID != old[1].UID, true))
		lab.Until(t, "two new certificates", func() error {
			return same(strings.Count(c.Logs(replica, "webhook"), "serving a new certificate") >= 2, true)
		})
	}
	stop()
	check(t, <-failure)
	t.Logf("none of %d calls failed", calls)
	check(t, c.fixes(podOf(t, "from", strings.ReplaceAll(readerSpec, lab.DefaultRoot, "/srv/written-for")+"nodeName: k0s")))

	// A GitOps tool that replaces the configuration wipes its caBundle.
	c.Kubectl(t, "patch", "mutatingwebhookconfiguration", "reroot", "--type", "json", "-p",
		`[{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}, {"op": "remove", "path": "/webhooks/1/clientConfig/caBundle"}]`)
	lab.Until(t, "the caBundle to return", func() (err error) {
		for range 10 {
			err = errors.Join(err, c.fixes(driver), c.fixes(podOf(t, "reader", readerSpec+"nodeName: k0s")))
		}
		return err
	})
}

// whileDown checks who gets in while no replica answers.
func (c *cluster) whileDown(t *testing.T, name string) {
	t.Helper()
	own := sample{"csi", podOf(t, "own", strings.Replace(readerSpec, "name: c,", "name: c, image: 'registry.example:5000/own/driver:1',", 1))}
	for _, sample := range append(samples(t), own) {
		sample.Pod.Spec.NodeName = "k0s"
		stored, err := c.dryRun(sample.Pod)
		if sample.Class == "csi" {
			err = has(err, "csi.reroot.invalid")
		} else if err == nil {
			err = same(isFixed(stored), false)
		}
		if err != nil {
			t.Errorf("%s: %v", sample.Pod.Name, err)
		}
	}
	for kind, spec := range map[string]string{"ordinary": "containers: [{name: c}]\n", "network": readerSpec + "hostNetwork: true\n"} {
		pod := podOf(t, name+"-"+kind, spec+"nodeSelector: {kubernetes.io/hostname: k0s}")
		pod.Labels = map[string]string{"app": pod.Name, "during": name}
		_, err := c.create(pod, "")
		check(t, err)
		c.k0s().WaitPod(t, "app="+pod.Name)
	}
}

// blockReplicas kills both, and keeps them from serving by giving their nodes a wrong image under reroot's name.
func (c *cluster) blockReplicas(t *testing.T) {
	c.onEachNode(t, func(n *lab.Node) { n.Run(t, "ctr", "-n", "k8s.io", "images", "tag", "--force", lab.Busybox, image) })
	c.Kubectl(t, "delete", "pods", "-n", namespace, "-l", webhooks, "--grace-period=1")
}

func (c *cluster) outage(t *testing.T) {
	c.blockReplicas(t)
	n := c.k0s()
	c.Kubectl(t, "delete", "pod", c.podOn(t, n.Name, drivers).Name)
	// Each label makes the controller try again and double its wait, as a long outage would: to over ten minutes.
	for i := range 18 {
		c.Kubectl(t, "label", "--overwrite", "node", n.Name, fmt.Sprint("try=", i))
	}
	c.whileDown(t, "outage")
	c.waitEvent(t, csi.Name, "csi.reroot.invalid")
	for _, pod := range c.Pods(t, drivers) {
		check(t, same(pod.Spec.NodeName != n.Name, true))
	}

	c.onEachNode(t, func(n *lab.Node) { c.importImage(t, n) })
	csi.WaitStores(t, n)
	c.waitEvent(t, "outage-network", "The pod was not fixed")
	check(t, has(c.reroot(t, "doctor", "--cluster").Exits(t, 1).Stdout, "slipped past", "outage-network"))
	c.Kubectl(t, "delete", "pods", "-l", "during")
}

// reboot cuts the power of all nodes, while one lacks its driver and no replica runs to let that in.
func (c *cluster) reboot(t *testing.T) {
	c.onEachNode(t, func(n *lab.Node) { n.Run(t, "systemctl", "disable", "--quiet", "kubelet") })
	restarts := map[string]int32{}
	for _, replica := range c.replicas(t) {
		restarts[replica.Name] = replica.Status.ContainerStatuses[0].RestartCount
	}
	c.onEachNode(t, func(n *lab.Node) { n.Reboot(t) })
	c.Kubectl(t, "delete", "pod", c.podOn(t, "microk8s", drivers).Name, "--force")
	ordinary := podOf(t, "reboot-ordinary", "containers: [{name: c}]\nnodeName: k0s")
	network := podOf(t, "reboot-network", readerSpec+"hostNetwork: true\nnodeName: k0s")
	for _, pod := range []*corev1.Pod{ordinary, network} {
		pod.Labels = map[string]string{"app": pod.Name, "during": "reboot"}
		_, err := c.create(pod, "")
		check(t, err)
	}
	_, err := c.dryRun(podOf(t, "driver", driverSpec+"nodeName: k0s"))
	check(t, has(err, "csi.reroot.invalid"))

	c.onEachNode(t, func(n *lab.Node) { n.Run(t, "systemctl", "enable", "--quiet", "--now", "kubelet") })
	lab.Until(t, "the replicas to restart", func() error {
		for _, replica := range c.replicas(t) {
			if count, old := restarts[replica.Name]; old && replica.Status.ContainerStatuses[0].RestartCount == count {
				return fmt.Errorf("%s has not", replica.Name)
			}
		}
		return nil
	})
	c.onEachNode(t, func(n *lab.Node) { csi.WaitStores(t, n) })
	c.k0s().WaitPod(t, "app="+ordinary.Name)
	c.k0s().WaitPod(t, "app="+network.Name)
	c.Kubectl(t, "delete", "pods", "-l", "during")
}
