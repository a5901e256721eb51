package install_test

import (
	"testing"

	"github.com/reroot-project/reroot/test/lab"
)

// TestOneNode covers what TestInstall does not. Each step sets up what it needs.
func TestOneNode(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.K0s)
	t.Run("other ways in and out", c.waysInAndOut)
	t.Run("webhook out of reach", c.outOfReach)
	t.Run("webhook and Jobs", c.gatedJobs)
	t.Run("webhook and large pods", c.largePods)
	t.Run("webhook before others", c.laterWebhooks)
}

// needWebhook leaves reroot installed, with no add-on.
func (c *cluster) needWebhook(t *testing.T) {
	if !c.exists(t, configuration) || c.fixes(podOf(t, "driver", driverSpec+"nodeName: k0s")) != nil {
		c.reroot(t, "install", "--image", image, "--skip-stranded-check").OK(t)
	}
}

func (c *cluster) waysInAndOut(t *testing.T) {
	driver := podOf(t, "driver", driverSpec+"nodeName: k0s")
	list := func(kinds string) string {
		return c.Kubectl(t, "get", kinds, "-A", "-l", "app.kubernetes.io/name=reroot", "-o", "name")
	}
	install := func(args ...string) lab.Result {
		return c.reroot(t, append([]string{"install", "--skip-stranded-check", "--image"}, args...)...)
	}

	// An install that cannot finish refuses no pod, and a rerun finishes it.
	failed := install("lab.test/missing:1", "--namespace", "mine", "--timeout", "8s").Exits(t, 2).Stderr
	check(t, has(failed, "waiting for the webhook", "reroot uninstall"))
	check(t, has(c.fixes(driver), "is not fixed"))
	check(t, has(install(image, "--catalog", c.WriteFile(t, "catalog.yaml", ownCatalog)).OK(t), "namespace mine", "Nothing is left to do"))
	check(t, same(list("configmaps,poddisruptionbudgets"), "configmap/reroot-catalog"))

	// An upgrade removes what the chart no longer has.
	install(image).OK(t)
	check(t, same(list("configmaps"), ""))

	// A namespace that holds another's object stays.
	c.Kubectl(t, "create", "secret", "generic", "precious", "--namespace", "mine")
	check(t, has(c.reroot(t, "uninstall", "--namespace", "other").Exits(t, 2).Stderr, "installed in the namespace mine"))
	check(t, has(c.reroot(t, "uninstall").Exits(t, 0).Stderr, "keeping the namespace mine"))
	c.Kubectl(t, "get", "secret", "precious", "--namespace", "mine")
	c.nothingLeft(t)

	// What a dry run prints is a whole install.
	c.Apply(t, c.reroot(t, "install", "--image", image, "--dry-run").OK(t))
	lab.Until(t, "admission", func() error { return c.fixes(driver) })
	c.reroot(t, "uninstall").OK(t)
	c.nothingLeft(t)
}
