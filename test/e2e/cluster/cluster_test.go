// Package cluster tests the commands that look at a whole cluster, against
// real kubelets with three different roots.
package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/reroot-project/reroot/test/lab"
	"github.com/reroot-project/reroot/test/standin"
)

const (
	image = "lab.test/reroot:1"
	// fixed names a working driver on the k0s node, and its storage class.
	fixed = "fixed.lab.test"
)

type finding struct {
	Rule, Severity, Message, Mend, Subject, Driver string
	Nodes                                          []string
	Bytes                                          int
	Hidden                                         bool
}

type report struct {
	Checked  struct{ Pods, Nodes int }
	Probes   []struct{ Node, Failure string }
	Findings []finding
}

// find returns the finding of this rule whose subject or message holds text.
func (r report) find(rule, text string) (finding, error) {
	i := slices.IndexFunc(r.Findings, func(f finding) bool { return f.Rule == rule && strings.Contains(f.Subject+f.Message, text) })
	if i < 0 {
		return finding{}, fmt.Errorf("no %s finding has %q among %+v", rule, text, r.Findings)
	}
	return r.Findings[i], nil
}

func (r report) must(t *testing.T, rule, text string) finding {
	t.Helper()
	f, err := r.find(rule, text)
	if err != nil {
		t.Error(err)
	}
	return f
}

type fixture struct {
	*lab.Lab
	plain, k0s, microK8s *lab.Node
}

func (c fixture) reroot(t *testing.T, args ...string) lab.Result {
	t.Helper()
	return c.Try(t, append([]string{c.Reroot(t)}, args...)...)
}

func (c fixture) doctor(t *testing.T, status int, flags ...string) (r report) {
	t.Helper()
	result := c.reroot(t, append([]string{"doctor", "--cluster", "-o", "json"}, flags...)...).Exits(t, status)
	if err := json.Unmarshal([]byte(result.Stdout), &r); err != nil {
		t.Fatalf("%v: %v", err, result)
	}
	return r
}

// leftovers fails if anything that doctor made has not been deleted. How soon
// a deleted pod or claim goes is up to the kubelet.
func (c fixture) leftovers(t *testing.T) error {
	const undeleted = `go-template={{range .items}}{{if not .metadata.deletionTimestamp}}{{.kind}} {{.metadata.name}} {{end}}{{end}}`
	if left := c.Kubectl(t, "get", "pods,jobs,pvc", "-A", "-l", "reroot/doctor", "-o", undeleted); left != "" {
		return errors.New("left behind: " + left)
	}
	return nil
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func TestCluster(t *testing.T) {
	lab.NeedLab(t)
	var l *lab.Lab
	lab.Together(t, func() { l = lab.Up(t) }, func() { lab.Reroot(t) })
	standin.Load(t, l)
	l.Image(t, image, lab.Reroot(t))
	c := fixture{Lab: l}
	lab.Together(t,
		func() { c.k0s = l.Node(t, "k0s", lab.K0s) },
		func() { c.microK8s = l.Boot(t, "microk8s") },
		func() { c.plain = l.Boot(t, "plain") },
	)
	t.Run("one root", c.oneRoot)
	t.Run("advice on one root", c.keepsCertificates)
	t.Run("owners", c.owned)
	t.Run("advice for a chart", c.valued)

	c.plain.Sh(t, `mkdir -p /data/kubelet; ln -s /data/kubelet "$1"`, lab.DefaultRoot)
	lab.Together(t, func() { c.microK8s.Start(t, lab.MicroK8s) }, func() { c.plain.Start(t, lab.Default) })
	t.Run("mixed roots", c.mixedRoots)
	t.Run("healthy", c.healthy)
	lab.Together(t, func() { t.Run("broken", c.broken) }, func() { t.Run("refused", c.refused) })
	if err := c.leftovers(t); err != nil {
		t.Error(err)
	}
	t.Run("outcomes", c.outcomes)
	t.Run("stopped", c.stopped)
}

// oneRoot leaves behind a working driver, fixed for the cluster that it ran on.
func (c fixture) oneRoot(t *testing.T) {
	c.Apply(t, `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "windows", "labels": {"kubernetes.io/os": "windows"}}}`)
	defer c.Kubectl(t, "delete", "node", "windows")
	if got := c.reroot(t, "detect", "--cluster", "-o", "path").OK(t); got != lab.K0s.Root {
		t.Errorf("the root is %s", got)
	}
	stock := c.WriteFile(t, "stock.yaml", standin.CSI{Name: fixed, Node: "k0s", Provision: true}.Manifest())
	contains(t, c.reroot(t, "check", "--cluster", stock).Exits(t, 1).Stdout, lab.K0s.Root+"/plugins_registry")
	manifest := c.reroot(t, "fix", "--cluster", stock).OK(t)
	c.reroot(t, "check", "--cluster", c.WriteFile(t, "fixed.yaml", manifest)).Exits(t, 0)
	c.Apply(t, manifest)
}

func (c fixture) mixedRoots(t *testing.T) {
	stock := c.WriteFile(t, "stock.yaml", standin.CSI{Name: "stock.lab.test"}.Manifest())
	contains(t, c.reroot(t, "check", "--cluster", stock).Exits(t, 1).Stdout, lab.K0s.Root+"/plugins_registry", lab.MicroK8s.Root+"/plugins_registry")
	refusal := c.reroot(t, "fix", "--cluster", stock).Exits(t, 2)
	if contains(t, refusal.Stderr, lab.K0s.Root, lab.MicroK8s.Root, "reroot install"); refusal.Stdout != "" {
		t.Errorf("printed %s", refusal.Stdout)
	}
}

// healthy has a driver moved whole, one with both roots mounted, and a stock one on a linked root.
func (c fixture) healthy(t *testing.T) {
	both := standin.CSI{Name: "both.lab.test", Node: "k0s", HostRoot: lab.K0s.Root, RegistrationRoot: lab.K0s.Root, SecondMountRoot: lab.K0s.Root}
	stock := standin.CSI{Name: "stock.lab.test", Node: "plain"}
	c.Apply(t, both.Manifest()+"---\n"+stock.Manifest())
	standin.CSI{Name: fixed}.WaitRegistered(t, c.k0s)
	lab.Together(t, func() { both.WaitStores(t, c.k0s) }, func() { stock.WaitStores(t, c.plain) })

	quiet := c.reroot(t, "doctor", "--cluster").OK(t)
	if contains(t, quiet, "stranded data was not checked", "Checked 5 pods: nothing is wrong"); strings.Count(quiet, "\n") > 5 {
		t.Errorf("not quiet:\n%s", quiet)
	}
	r := c.doctor(t, 0, "--image", image, "--probe", fixed)
	// The only thing to say is that MicroK8s's own link is a hazard.
	if r.Checked.Nodes != 3 || len(r.Findings) != 1 || r.must(t, "unsafe-alias", "microk8s").Severity != "warning" {
		t.Errorf("got %+v", r)
	}
	if len(r.Probes) != 1 || r.Probes[0].Node != "k0s" || r.Probes[0].Failure != "" {
		t.Errorf("probes: %+v", r.Probes)
	}
	if err := c.leftovers(t); err != nil {
		t.Error(err)
	}
}

// broken has stock drivers: one never registers, one cannot mount, and one loses writes.
func (c fixture) broken(t *testing.T) {
	unwatched := standin.CSI{Name: "unwatched.lab.test", Node: "k0s"}
	blind := standin.CSI{Name: "blind.lab.test", Node: "microk8s"}
	silent := standin.CSI{Name: "silent.lab.test", Node: "microk8s", MakeParents: true, Provision: true}
	c.Apply(t, strings.Join([]string{unwatched.Manifest(), blind.Manifest(), silent.Manifest()}, "---\n"))
	c.Apply(t, `{"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver", "metadata": {"name": "absent.lab.test"}, "spec": {"attachRequired": false}}`)
	c.Kubectl(t, "annotate", "daemonset", unwatched.Name, "meta.helm.sh/release-name=disks", "meta.helm.sh/release-namespace=storage")
	blind.WaitRegistered(t, c.microK8s)
	silent.WaitRegistered(t, c.microK8s)
	unwatched.Write(t, c.k0s, "waits")
	blind.Write(t, c.microK8s, "fails")
	standin.CSI{Name: "absent.lab.test"}.Write(t, c.plain, "innocent")
	lost := silent.Write(t, c.microK8s, "lost")
	writer := lost.WaitWritten(t)
	if lost.Stored(t) {
		t.Fatal("the write was meant to be lost")
	}

	var r report
	lab.Until(t, "the kubelets' events", func() error {
		r = c.doctor(t, 1)
		_, waits := r.find("event", "Pod default/waits")
		_, fails := r.find("event", "Pod default/fails")
		_, innocent := r.find("unconfirmed-event", "Pod default/innocent")
		return errors.Join(waits, fails, innocent)
	})
	r.must(t, "registry", "DaemonSet default/unwatched.lab.test, Helm release storage/disks, on node k0s")
	r.must(t, "unregistered", unwatched.Name)
	r.must(t, "same-path", blind.Name)
	r.must(t, "same-path", silent.Name)
	contains(t, r.must(t, "event", "waits").Mend, unwatched.Name)
	contains(t, r.must(t, "event", "fails").Mend, blind.Name)
	for _, f := range r.Findings {
		if f.Severity != "note" && slices.Contains(f.Nodes, "plain") || f.Rule == "unregistered" && f.Nodes[0] != "k0s" {
			t.Errorf("wrongly blamed: %+v", f)
		}
	}

	r = c.doctor(t, 1, "--image", image, "--probe", silent.Name)
	if first := r.Findings[0]; first.Rule != "stranded-data" || first.Driver != silent.Name || first.Bytes == 0 || first.Nodes[0] != "microk8s" {
		t.Errorf("the first finding is %+v", first)
	}
	r.must(t, "probe", "only a folder on the node's disk")

	// A fixed driver would mount the real volume over the files, as here.
	c.microK8s.Run(t, "mount", "--bind", lost.Dir(), lost.Target(lab.MicroK8s.Root, writer))
	if first := c.doctor(t, 1, "--image", image).Findings[0]; first.Rule != "stranded-data" || !first.Hidden {
		t.Errorf("the first finding is %+v", first)
	}
}

// refused holds whatever else is broken, so it need not wait its turn.
func (c fixture) refused(t *testing.T) {
	t.Run("by Pod Security", func(t *testing.T) {
		c.Apply(t, `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "strict", "labels": {"pod-security.kubernetes.io/enforce": "baseline"}}}`)
		lab.Until(t, "a service account", func() error { return c.Get("/api/v1/namespaces/strict/serviceaccounts/default", new(string)) })
		contains(t, c.reroot(t, "doctor", "--image", image, "-n", "strict").Exits(t, 2).Stderr, "PodSecurity", "--namespace")
	})
	t.Run("for want of an image", func(t *testing.T) {
		contains(t, c.reroot(t, "doctor", "--probe", fixed).Exits(t, 2).Stderr, "not installed", "--image")
	})
	t.Run("for an image that is not reroot's", func(t *testing.T) {
		r := c.doctor(t, 2, "--image", lab.Busybox, "--probe", fixed)
		r.must(t, "not-checked", "entrypoint must be reroot")
		if f, err := r.find("probe", ""); err == nil {
			t.Errorf("the storage class is blamed: %+v", f)
		}
	})
	t.Run("by the scheduler", func(t *testing.T) {
		c.Kubectl(t, "cordon", "k0s")
		c.doctor(t, 1, "--image", image, "--probe", fixed).must(t, "probe", "unschedulable")
	})
}

func (c fixture) stopped(t *testing.T) {
	// No kubelet runs this node's pod, so doctor waits until it is stopped.
	c.Apply(t, `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "silent"}}`)
	stop := func(t *testing.T, signal string) {
		pidFile := c.WriteFile(t, "doctor.pid", "")
		cmd := c.Command("sh", "-c", `echo $$ >"$0"; exec "$@"`, pidFile, c.Reroot(t), "doctor", "--image", image, "--timeout", "1h")
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		lab.Until(t, "a pod on the silent node", func() error {
			if !slices.ContainsFunc(c.Pods(t, "reroot/doctor"), func(p corev1.Pod) bool { return p.Spec.NodeName == "silent" }) {
				return errors.New("there is none")
			}
			return nil
		})
		c.Run(t, "sh", "-c", `kill -s "$0" "$(cat "$1")"`, signal, pidFile)
		if cmd.Wait() == nil {
			t.Error("doctor ended well")
		}
	}
	t.Run("by an interrupt", func(t *testing.T) {
		stop(t, "INT")
		if err := c.leftovers(t); err != nil {
			t.Error(err)
		}
	})
	t.Run("by a kill", func(t *testing.T) {
		if stop(t, "KILL"); c.leftovers(t) == nil {
			t.Error("nothing is left for the cluster to delete")
		}
		job := c.Kubectl(t, "get", "jobs", "-l", "reroot/doctor", "-o", "name")
		// Its deadline is two timeouts away, and is brought forward.
		c.Kubectl(t, "patch", job, "--type", "json", "-p", `[{"op": "test", "path": "/spec/activeDeadlineSeconds", "value": 7201},
			{"op": "replace", "path": "/spec/activeDeadlineSeconds", "value": 1}]`)
		lab.Until(t, "the cluster to delete the pods", func() error { return c.leftovers(t) })
	})
}
