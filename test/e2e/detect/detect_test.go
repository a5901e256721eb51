// Package detect tests 'reroot detect' against real kubelets.
package detect

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/reroot-project/reroot/test/lab"
)

const (
	rerootImage = "lab.test/reroot:1"
	decoyImage  = "lab.test/decoy:1"
)

type layout struct{ Root, DevicePluginDir, CertDir string }

type place struct {
	Kind, Source string
	IsRoot       bool
}

type nodeReport struct {
	Layout    layout
	Running   bool
	PID       int
	Distro    string
	DefaultIs place
	NextStart struct {
		Layout  layout
		Differs bool
	}
	Findings []struct{ Rule string }
}

func decode[T any](t testing.TB, text string) (report T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &report); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return report
}

// detect fails the test unless the node reports this layout.
func detect(t *testing.T, n *lab.Node, l lab.Layout, running bool) nodeReport {
	t.Helper()
	text := n.Run(t, n.Lab.Reroot(t), "detect", "-o", "json")
	got := decode[nodeReport](t, text)
	want := layout{l.Root, lab.DefaultRoot + "/device-plugins", cmp.Or(l.CertDir, lab.DefaultRoot+"/pki")}
	if got.Layout != want || got.Running != running {
		t.Errorf("want %v, running %v; got:\n%s", want, running, text)
	}
	if running { // the kubelet's own files are the judge
		n.Run(t, "ls", got.Layout.Root+"/plugins_registry", got.Layout.DevicePluginDir+"/kubelet.sock", got.Layout.CertDir+"/kubelet.crt")
	}
	return got
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// pod starts a hostNetwork pod with no capability and no mount, as this user.
func pod(t *testing.T, n *lab.Node, name, image string, uid int, script string) corev1.Pod {
	t.Helper()
	n.Lab.Apply(t, fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": %q, "labels": {"app": %[1]q}}, "spec": {
		"nodeName": %q, "hostNetwork": true, "terminationGracePeriodSeconds": 0,
		"containers": [{"name": "main", "image": %q, "command": ["sh", "-c", %q],
			"securityContext": {"runAsUser": %d, "capabilities": {"drop": ["ALL"]}}}]}}`, name, n.Name, image, script, uid))
	return n.WaitPod(t, "app="+name)
}

// inPod runs a command in a pod with no help from the kubelet, which may be stopped.
func inPod(t *testing.T, n *lab.Node, p corev1.Pod, args ...string) lab.Result {
	t.Helper()
	id := strings.TrimPrefix(p.Status.ContainerStatuses[0].ContainerID, "containerd://")
	return n.Try(t, append([]string{"runc", "--root", "/run/containerd/runc/k8s.io", "--rootless=true", "exec", id}, args...)...)
}

func TestDetect(t *testing.T) {
	lab.NeedLab(t)
	var l *lab.Lab
	var decoy string
	lab.Together(t, func() { l = lab.Up(t) }, func() { lab.Reroot(t) }, func() { decoy = lab.Build(t, "test/e2e/detect/decoy") })
	l.Image(t, rerootImage, lab.Reroot(t))
	l.Image(t, decoyImage, decoy)
	nodes := l.Nodes(t, map[string]lab.Layout{"plain": lab.Default, "k0s": lab.K0s, "microk8s": lab.MicroK8s})

	t.Run("each distribution", func(t *testing.T) {
		for name, want := range map[string]place{
			"plain": {Kind: "directory"}, "k0s": {Kind: "directory"}, "microk8s": {"link", lab.MicroK8s.Root, true},
		} {
			n := nodes[name]
			got := detect(t, n, n.Layout, true)
			equal(t, "the distribution", got.Distro, n.Layout.Distro)
			equal(t, "the default root", got.DefaultIs, want)
			equal(t, "the next start", got.NextStart.Layout, got.Layout)
			equal(t, "the process", fmt.Sprint(got.PID), n.Run(t, "systemctl", "show", "-P", "MainPID", "kubelet"))
			equal(t, "-o path", n.Try(t, l.Reroot(t), "detect", "-o", "path").Stdout, n.Layout.Root+"\n")
		}
	})
	t.Run("cluster", func(t *testing.T) { testCluster(t, l, nodes) })
	lab.Together(t,
		func() { t.Run("decoys", func(t *testing.T) { testDecoys(t, nodes["k0s"]) }) },
		func() { t.Run("links and binds", func(t *testing.T) { testAliases(t, nodes["plain"]) }) },
		func() { t.Run("restarts", func(t *testing.T) { testRestarts(t, nodes["microk8s"]) }) },
	)
}

func testAliases(t *testing.T, n *lab.Node) {
	const d = lab.DefaultRoot
	n.Sh(t, `systemctl stop kubelet; mkdir /data; mv $1 /data/kubelet; ln -s /data/kubelet $1`, d)
	n.Start(t, lab.Default)
	equal(t, "a linked root", detect(t, n, lab.Default, true).DefaultIs, place{Kind: "link", Source: "/data/kubelet"})

	// The link is absolute, and must be followed inside the host's files.
	inContainer := `mkdir -p /host; mount --make-rprivate /; mount --rbind / /host; mount -t tmpfs none /data; exec "$1" detect --host /host -o json`
	got := decode[nodeReport](t, n.Run(t, "unshare", "-mn", "sh", "-ec", inContainer, "sh", n.Lab.Reroot(t)))
	if got.Layout.Root != d || !got.Running || got.DefaultIs.Source != "/data/kubelet" {
		t.Errorf("with --host: %+v", got)
	}

	n.Sh(t, `systemctl stop kubelet; rm $1; mkdir $1; mount --bind /data/kubelet $1`, d)
	n.Start(t, lab.Default)
	equal(t, "a bound root", detect(t, n, lab.Default, true).DefaultIs, place{Kind: "bind", Source: "/data/kubelet"})
}

func testRestarts(t *testing.T, n *lab.Node) {
	n.Sh(t, `mkdir -p /opt; ln -s "$(command -v kubelet)" /opt/engine
		sed -i 's|^ExecStart=[^ ]*|ExecStart=/opt/engine|' /etc/systemd/system/kubelet.service; systemctl daemon-reload`)
	n.Start(t, lab.MicroK8s, "--node-labels=token=SECRET")
	equal(t, "a renamed kubelet", n.Run(t, "cat", fmt.Sprintf("/proc/%d/comm", detect(t, n, lab.MicroK8s, true).PID)), "engine")
	for _, result := range []lab.Result{n.Try(t, n.Lab.Reroot(t), "detect"), n.Lab.Try(t, n.Lab.Reroot(t), "detect", "--cluster", "-o", "json")} {
		if contains(t, result.OK(t), lab.MicroK8s.Root); strings.Contains(result.String(), "SECRET") {
			t.Errorf("another flag is shown: %v", result)
		}
	}

	next := lab.Layout{Root: "/next/kubelet"}
	n.WriteFile(t, "/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--root-dir="+next.Root+"\n")
	if got := detect(t, n, lab.MicroK8s, true); !got.NextStart.Differs || got.NextStart.Layout.Root != next.Root || len(got.Findings) != 1 {
		t.Errorf("before a restart: %+v", got)
	}
	n.Run(t, "systemctl", "stop", "kubelet")
	detect(t, n, next, false)
	n.Run(t, "systemctl", "start", "kubelet")
	n.WaitReady(t)
	detect(t, n, next, true)

	n.Sh(t, `systemctl stop kubelet; systemctl -q disable kubelet; rm /etc/systemd/system/kubelet.service`)
	unknown := n.Try(t, n.Lab.Reroot(t), "detect", "-o", "path").Exits(t, 2)
	equal(t, "an unknown root", unknown.Stdout, "")
	contains(t, unknown.Stderr, "unknown")
}

func testDecoys(t *testing.T, n *lab.Node) {
	const devices = lab.DefaultRoot + "/device-plugins/kubelet.sock"
	agent := pod(t, n, "agent", rerootImage, 65532, "sleep inf")
	unprivileged := func() lab.Result { return inPod(t, n, agent, "/reroot", "detect", "-o", "path") }
	decoy := func(name string, uid int, sockets string) {
		p := pod(t, n, name, decoyImage, uid, "cd /dev/shm; exec /decoy "+sockets)
		lab.Until(t, "the decoy", func() error {
			if !strings.Contains(n.Lab.Logs(p, "main"), "listening") {
				return fmt.Errorf("%s does not listen", name)
			}
			return nil
		})
	}
	equal(t, "from an unprivileged pod", unprivileged().OK(t), lab.K0s.Root)

	decoy("user", 1000, "/dev/shm/user/pod-resources/1")
	equal(t, "beside another user's decoy", unprivileged().OK(t), lab.K0s.Root)

	decoy("root", 0, "/dev/shm/root/pod-resources/1")
	contains(t, unprivileged().Exits(t, 2).Stderr, "more than one", lab.K0s.Root, "/dev/shm/root")
	detect(t, n, lab.K0s, true)

	n.Run(t, "systemctl", "stop", "kubelet")
	unprivileged().Exits(t, 2)
	detect(t, n, lab.K0s, false)
	n.Run(t, "systemctl", "start", "kubelet")
	n.WaitReady(t)

	n.Lab.Kubectl(t, "delete", "pod", "root")
	lab.Until(t, "root's decoy to end", func() error { return unprivileged().Err() })

	// This one has both sockets, as a nested kubelet would, and names a root that the host has.
	decoy("nested", 0, lab.DefaultRoot+"/pod-resources/1 "+devices)
	detect(t, n, lab.K0s, true)
	n.Run(t, "systemctl", "stop", "kubelet")
	detect(t, n, lab.K0s, false)

	// A user on the node cannot see whose the sockets are, but can read the kubelet's service.
	n.Run(t, "install", "-D", n.Lab.Reroot(t), "/opt/reroot")
	asUser := n.Try(t, "setpriv", "--reuid=1000", "--regid=1000", "--clear-groups", "/opt/reroot", "detect", "-o", "path")
	contains(t, asUser.Exits(t, 2).Stderr, "its owner cannot be seen", lab.K0s.Root)
}
