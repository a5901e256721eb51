package install_test

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
)

// cutOffPods lets the API server answer pods, but not call them. It still reaches nodes.
func (c *cluster) cutOffPods(t *testing.T) {
	const rules = `ip rule $1 priority 1 to 203.0.113.0/24 ipproto tcp sport 443 lookup main; ip rule $1 priority 2 to 203.0.113.0/24 prohibit`
	c.Run(t, "sh", "-ec", rules, "sh", "add")
	t.Cleanup(func() { c.Run(t, "sh", "-ec", rules, "sh", "del") })
}

func (c *cluster) outOfReach(t *testing.T) {
	c.needNoInstall(t)
	c.cutOffPods(t)
	driver := podOf(t, "driver", driverSpec+"nodeName: k0s")
	command := []string{"install", "--skip-stranded-check", "--image", image}
	registrations := func() string { return c.Kubectl(t, "get", "mutatingwebhookconfigurations", "-o", "name") }
	// failing repeats a short install until the replicas run, and so it gets as far as calling them.
	failing := func(args ...string) (said string) {
		lab.Until(t, "install to call the webhook", func() error {
			said = c.reroot(t, slices.Concat(command, args, []string{"--timeout", "3s"})...).Exits(t, 2).Stderr
			return has(said, "failed calling webhook")
		})
		t.Log(said)
		return said
	}
	// stopped sends a signal to an install that waits for the API server's call.
	stopped := func(signal syscall.Signal) (got lab.Result) {
		pidFile := filepath.Join(t.TempDir(), "pid")
		var running sync.WaitGroup
		running.Go(func() {
			got = c.Try(t, slices.Concat([]string{"sh", "-c", `echo $$ >"$0"; exec "$@"`, pidFile, c.Reroot(t)}, command)...)
		})
		trial := driver.DeepCopy()
		trial.Labels = map[string]string{"reroot/trial": "true"}
		lab.Until(t, "the trial to begin", func() error {
			return errors.Join(same(c.exists(t, configuration), true), has(c.fixes(trial), "failed calling webhook"))
		})
		text, err := os.ReadFile(pidFile)
		check(t, err)
		pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
		check(t, err)
		check(t, syscall.Kill(pid, signal))
		running.Wait()
		return got
	}

	said := failing()
	check(t, errors.Join(same(registrations(), ""), has(c.fixes(driver), "is not fixed"), has(said, "taken away again", "add --host-network")))
	check(t, has(stopped(syscall.SIGINT).Stderr, "taken away again"))
	check(t, same(registrations(), ""))
	// What a killed install leaves refuses no pod, and the next does not take it for a working one.
	stopped(syscall.SIGKILL)
	check(t, errors.Join(has(registrations(), "reroot"), has(c.fixes(driver), "is not fixed")))
	check(t, has(failing(), "taken away again"))
	check(t, same(registrations(), ""))

	c.reroot(t, append(command, "--host-network")...).OK(t)
	check(t, c.fixes(driver))
	// An upgrade keeps the flag, and finds room for its replica on the only node.
	values := c.WriteFile(t, "values.yaml", "webhook: {gateTimeout: 6m}")
	check(t, has(c.reroot(t, append(command, "--values", values)...).Exits(t, 0).Stderr, "stays on the host's network"))
	check(t, c.fixes(driver))

	// A failed upgrade goes on refusing what it cannot fix, and nothing else.
	said = failing("--host-network=false")
	check(t, errors.Join(has(said, "still registered"), has(c.fixes(driver), "csi.reroot.invalid")))
	for _, pod := range largePods(t) {
		check(t, has(c.fixes(pod), "is not fixed"))
	}
	c.Run(t, "sh", "-c", regexp.MustCompile("kubectl delete .*").FindString(said))
	lab.Until(t, "the driver to be let in", func() error { return has(c.fixes(driver), "is not fixed") })
}
