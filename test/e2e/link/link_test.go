// Package link_test runs reroot link on real nodes.
package link_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
	"github.com/reroot-project/reroot/test/standin"
)

// No k3s that old can be installed here, so a real kubelet is given a mount
// namespace in which its default root is k3s's. To the node and its pods, both
// of its sockets are then where k3s kept them.
const (
	oldK3s = "/var/lib/rancher/k3s/agent/kubelet"
	dropIn = "[Service]\nBindPaths=" + oldK3s + ":" + lab.DefaultRoot + "\n"
)

func TestLink(t *testing.T) {
	l := lab.Up(t)
	standin.Load(t, l)
	n := l.Boot(t, "a")
	n.WriteFile(t, "/etc/systemd/system/kubelet.service.d/k3s.conf", dropIn)
	n.Sh(t, `mkdir -p "$1" "$2"; systemctl daemon-reload`, oldK3s, lab.DefaultRoot)
	n.Start(t, lab.Layout{Root: oldK3s})

	link := func(wantChanged bool, args ...string) {
		t.Helper()
		var result struct{ Changed bool }
		out := n.Run(t, append([]string{l.Reroot(t), "link", "-o", "json"}, args...)...)
		if err := json.Unmarshal([]byte(out), &result); err != nil || result.Changed != wantChanged {
			t.Fatalf("link %q: want changed to be %t in %s (%v)", args, wantChanged, out, err)
		}
	}
	wantLinks := func(want string) {
		t.Helper()
		if got := n.Sh(t, `find "$1" -type l -printf '%f\n' | sort | xargs`, lab.DefaultRoot); got != want {
			t.Fatalf("the links are %q, want %q", got, want)
		}
	}

	plugin, reader := standin.DevicePlugin{Name: "widget"}, standin.PodResources{Name: "reader"}
	// This reader mounts the socket itself, so the runtime makes a directory of that name.
	const socketDir = lab.DefaultRoot + "/pod-resources"
	bySocket := standin.PodResources{Name: "socket-reader"}
	stock := plugin.Manifest() + "---\n" + reader.Manifest() + "---\n" + strings.ReplaceAll(bySocket.Manifest(), socketDir+"\n", socketDir+"/kubelet.sock\n")
	l.Apply(t, stock)
	standin.WaitLog(t, n, plugin.Name, "kubelet.sock")
	standin.WaitLog(t, n, bySocket.Name, "kubelet.sock")
	n.Run(t, "test", "-d", socketDir+"/kubelet.sock")
	if plugin.Allocatable(n) == nil {
		t.Fatal("the plugin registered without a link")
	}

	for _, dir := range []string{"plugins_registry", "pods", lab.DefaultRoot} {
		refusal := n.Try(t, l.Reroot(t), "link", "pod-resources", dir, "--apply").Exits(t, 2).Stderr
		if !strings.Contains(refusal, "volumes stay empty") || !strings.Contains(refusal, "reroot move") {
			t.Errorf("the refusal of %s is: %s", dir, refusal)
		}
	}
	link(false)
	wantLinks("")

	link(true, "--apply")
	link(false, "--apply")
	wantLinks("device-plugins pod-resources")
	l.Delete(t, stock)
	l.Apply(t, stock)
	plugin.WaitAllocatable(t, n)
	reader.WaitAnswered(t, n)
	bySocket.WaitAnswered(t, n)
	if out := n.Run(t, l.Reroot(t), "doctor"); !strings.Contains(out, "nothing is wrong") {
		t.Errorf("doctor says:\n%s", out)
	}

	l.Delete(t, stock)
	n.Reboot(t)
	n.WaitReady(t)
	plugin.Name, reader.Name = "gadget", "second-reader"
	l.Apply(t, plugin.Manifest()+"---\n"+reader.Manifest())
	plugin.WaitAllocatable(t, n)
	reader.WaitAnswered(t, n)

	link(false, "--remove")
	link(true, "--remove", "--apply")
	link(false, "--remove", "--apply")
	wantLinks("")
	n.Sh(t, `cd "$1"; test -S device-plugins/kubelet.sock; test -S pod-resources/kubelet.sock`, oldK3s)
}
