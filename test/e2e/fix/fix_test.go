// Package fix holds check and fix to the verdict of real kubelets.
package fix

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
	"github.com/reroot-project/reroot/test/standin"
)

// A host is a node and what is tried on it.
type host struct {
	name   string
	layout lab.Layout
	// prepare runs on the node before its kubelet starts.
	prepare      string
	arrangements []arrangement
	// fixOnly are stock add-ons that a link on the host lets work. check judges
	// by the layout alone and so calls them broken; fix must leave them working.
	fixOnly []arrangement
	// last, if set, has the node to itself once the arrangements are done.
	last func(*testing.T, *lab.Node)
}

func hosts() []host {
	k0s, microK8s := lab.K0s.Root, lab.MicroK8s.Root
	return []host{
		{name: "default", layout: lab.Default, last: nestedMountLeaks,
			arrangements: slices.Concat(stockWorks(), foreign(k0s), longEndpoints(stockRoot))},
		{name: "default-linked", layout: lab.Default, prepare: "mkdir -p /data/kubelet; ln -s /data/kubelet " + stockRoot,
			arrangements: stockWorks()},
		{name: "k0s", layout: lab.K0s,
			arrangements: slices.Concat(stockFails(), byHand(k0s), spellings(), unshared(k0s), throughHost(k0s), handedOn(k0s), longEndpoints(k0s), longNames(k0s))},
		{name: "k0s-bound", layout: lab.K0s, prepare: fmt.Sprintf("mkdir -p %[1]s %[2]s; mount --rbind %[1]s %[2]s", k0s, stockRoot),
			arrangements: aliased()},
		{name: "microk8s", layout: lab.MicroK8sNoLink,
			arrangements: slices.Concat(stockFails(), byHand(microK8s), longEndpoints(microK8s), longNames(microK8s), rollingUpdates(microK8s))},
		{name: "microk8s-linked", layout: lab.MicroK8s,
			arrangements: aliased(), fixOnly: stockFails()[1:]},
	}
}

func TestArrangements(t *testing.T) {
	l := lab.Up(t)
	standin.Load(t, l)
	var runs []func()
	for _, h := range hosts() {
		runs = append(runs, func() { t.Run(h.name, func(t *testing.T) { h.run(t, l) }) })
	}
	lab.Together(t, runs...)
}

func (h host) run(t *testing.T, l *lab.Lab) {
	n := l.Boot(t, h.name)
	n.Sh(t, h.prepare)
	n.Start(t, h.layout)
	// A node has addresses for 29 pods, and a deleted pod is slow to give up its own.
	slots := make(chan struct{}, 6)
	var runs []func()
	add := func(title string, test func(*testing.T)) {
		runs = append(runs, func() {
			slots <- struct{}{}
			defer func() { <-slots }()
			t.Run(title, test)
		})
	}
	tried := new(sync.Map)
	for _, a := range h.arrangements {
		add(a.title, func(t *testing.T) { a.judge(t, n) })
		if a.rule != "" && !a.unfixable {
			add(a.title+" after fix", func(t *testing.T) { a.fixAndRun(t, n, tried) })
		}
	}
	for _, a := range h.fixOnly {
		add(a.title+" after fix", func(t *testing.T) { a.fixAndRun(t, n, tried) })
	}
	lab.Together(t, runs...)
	if h.last != nil {
		t.Run("alone", func(t *testing.T) { h.last(t, n) })
	}
}

var names atomic.Int32

// name returns one that no other add-on in the lab has.
func (a arrangement) name() string {
	name := fmt.Sprintf("addon%03d", names.Add(1))
	return name + strings.Repeat("x", max(0, a.nameLength-len(name)))
}

// judge gives the arrangement to the kubelet and to check.
func (a arrangement) judge(t *testing.T, n *lab.Node) {
	name := a.name()
	manifest, observe := a.addon(name, n)
	if got := deploy(t, n, name, manifest, observe); got != a.want {
		t.Fatalf("the kubelet's verdict is %q, want %q", got, a.want)
	}
	checked, findings := check(t, n, manifest)
	switch {
	case a.want == works:
		checked.Exits(t, 0)
		if fixed := reroot(t, n, manifest, "fix").Exits(t, 0); fixed.Stdout != manifest {
			t.Errorf("fix changed a manifest that works: %v", fixed)
		}
	case a.rule == "":
		if !slices.ContainsFunc(findings, func(f finding) bool { return f.Severity != "note" }) {
			t.Errorf("%s, and check does not even warn: %v", a.want, checked)
		}
	case checked.Code != 1 || !slices.Contains(findings, finding{a.rule, "error"}):
		t.Errorf("%s, and check does not report %s broken: %v", a.want, a.rule, checked)
	case a.unfixable:
		reroot(t, n, manifest, "fix").Exits(t, 1)
	}
}

type finding struct{ Rule, Severity string }

func check(t *testing.T, n *lab.Node, manifest string) (lab.Result, []finding) {
	t.Helper()
	checked := reroot(t, n, manifest, "check", "-o", "json")
	var report struct{ Findings []finding }
	if err := json.Unmarshal([]byte(checked.Stdout), &report); err != nil {
		t.Fatalf("%v in the output of %v", err, checked)
	}
	return checked, report.Findings
}

// fixAndRun gives the kubelet what fix makes of the arrangement. Many are fixed to
// the same text but for the name; tried holds those that this node has been given.
func (a arrangement) fixAndRun(t *testing.T, n *lab.Node, tried *sync.Map) {
	name := a.name()
	manifest, observe := a.addon(name, n)
	fixed := reroot(t, n, manifest, "fix").Exits(t, 0).Stdout
	reroot(t, n, fixed, "check").Exits(t, 0)
	if again := reroot(t, n, fixed, "fix").Exits(t, 0); again.Stdout != fixed {
		t.Errorf("a second fix changed more: %v", again)
	}
	if other, same := tried.LoadOrStore(strings.ReplaceAll(fixed, name, ""), t.Name()); same {
		t.Logf("the kubelet judges this same output in %s", other)
	} else if got := deploy(t, n, name, fixed, observe); got != works {
		t.Errorf("the kubelet's verdict is %q", got)
	}
}

func deploy(t *testing.T, n *lab.Node, name, manifest string, observe func(*testing.T) outcome) outcome {
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the manifest:\n%s", manifest)
		}
	})
	n.Lab.Apply(t, manifest)
	got := observe(t)
	n.Lab.Kubectl(t, "delete", "--wait=false", "daemonset", name)
	return got
}

func reroot(t *testing.T, n *lab.Node, manifest string, args ...string) lab.Result {
	t.Helper()
	return lab.Try(t, lab.Stdin(manifest, exec.Command(lab.Reroot(t), append(args, "--distro", n.Layout.Distro)...)))
}
