// Package reports sets up faults that people have reported in public, and runs reroot on them as they would have.
package reports

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
	"github.com/reroot-project/reroot/test/standin"
)

const stockRoot = lab.DefaultRoot

func TestReports(t *testing.T) {
	l := lab.Up(t)
	standin.Load(t, l)
	var runs []func()
	for name, story := range map[string]func(*testing.T, *lab.Node){
		"one-node-moved":      oneNodeMoved,
		"renamed-and-private": func(t *testing.T, n *lab.Node) { noKubeletProcess(t, n); privateRoot(t, n) },
		"linked-root":         linkedRoot,
		"half-uninstalled":    halfUninstalled,
	} {
		runs = append(runs, func() { t.Run(name, func(t *testing.T) { story(t, l.Boot(t, name)) }) })
	}
	lab.Together(t, runs...)
}

// says fails the test unless reroot ended with this status, having said all these things.
func says(t *testing.T, got lab.Result, status int, parts ...string) {
	t.Helper()
	got.Exits(t, status)
	for _, part := range parts {
		if !strings.Contains(got.Stdout+got.Stderr, part) {
			t.Errorf("%q is missing from %v", part, got)
		}
	}
}

func reroot(t *testing.T, n *lab.Node, args ...string) lab.Result {
	t.Helper()
	return n.Try(t, append([]string{n.Lab.Reroot(t)}, args...)...)
}

func waitText(t *testing.T, want string, read func() string) {
	t.Helper()
	lab.Until(t, fmt.Sprintf("%q", want), func() error {
		if text := read(); !strings.Contains(text, want) {
			return errors.New(text)
		}
		return nil
	})
}

// withVolume starts a kubelet and a driver that suits it, and has a pod write to a volume.
func withVolume(t *testing.T, n *lab.Node, layout lab.Layout) standin.Volume {
	n.Start(t, layout)
	driver := standin.CSI{Name: n.Name, Node: n.Name}.Adapted(layout.Root)
	n.Lab.Apply(t, driver.Manifest())
	return driver.WaitStores(t, n)
}

// One node's root went to a new disk, and a link was left behind. Volumes fail there alone.
// https://github.com/rook/rook/issues/12556
func oneNodeMoved(t *testing.T, n *lab.Node) {
	const root = "/mnt/new/kubelet"
	l := n.Lab
	n.Start(t, lab.Layout{Root: root, Link: true})
	driver := standin.CSI{Name: "stock", Node: n.Name}
	l.Apply(t, driver.Manifest())
	driver.WaitRegistered(t, n)
	v := driver.Write(t, n, "unlucky")
	waitText(t, "mkdir "+root+"/plugins/kubernetes.io/csi", func() string { return l.Events(t, v.Name) })

	manifest := l.WriteFile(t, "stock.yaml", standin.CSI{Name: "stock"}.Manifest())
	says(t, l.Try(t, l.Reroot(t), "check", "--cluster", manifest), 1, root, "same-path")
	says(t, l.Try(t, l.Reroot(t), "fix", "--cluster", manifest), 2, root+" on "+n.Name, "reroot install")
	says(t, l.Try(t, l.Reroot(t), "doctor", "--cluster"), 1, "DaemonSet default/stock", n.Name, v.Name)
}

// Tools that look for a process named kubelet find none on MicroK8s.
// https://github.com/longhorn/longhorn/issues/1861
func noKubeletProcess(t *testing.T, n *lab.Node) {
	n.Sh(t, `mkdir -p /opt; cp "$(command -v kubelet)" /opt/kubelite
		sed -i 's|^ExecStart=[^ ]*|ExecStart=/opt/kubelite|' /etc/systemd/system/kubelet.service; systemctl daemon-reload`)
	n.Start(t, lab.MicroK8sNoLink)
	n.Try(t, "busybox", "pidof", "kubelet").Exits(t, 1)
	says(t, reroot(t, n, "detect"), 0, n.Layout.Root, "(kubelite)", "microk8s")
}

// The root is a private bind, so no CSI driver's container can start.
// https://github.com/canonical/k8s-snap/pull/3
func privateRoot(t *testing.T, n *lab.Node) {
	n.Sh(t, `mount --rbind "$1" "$1"; mount --make-rprivate "$1"`, n.Layout.Root)
	driver := standin.CSI{Name: "private", Node: n.Name}.Adapted(n.Layout.Root)
	n.Lab.Apply(t, driver.Manifest())
	waitText(t, "not a shared mount", func() (events string) {
		for _, pod := range n.Lab.Pods(t, "app="+driver.Name) {
			events += n.Lab.Events(t, pod.Name)
		}
		return events
	})
	says(t, reroot(t, n, "doctor"), 1, "unshared-root", "--make-rshared")
}

const subPathPod = `apiVersion: v1
kind: Pod
metadata: {name: stuck, labels: {app: stuck}}
spec:
  nodeName: %s
  containers:
    - name: app
      image: ` + lab.Busybox + `
      command: [sh, -c, "trap exit TERM; sleep inf & wait"]
      volumeMounts: [{name: scratch, mountPath: /scratch, subPath: part}]
  volumes: [{name: scratch, emptyDir: {}}]
`

// The root is a link, which by itself no longer keeps a pod with a subPath from ending.
// https://github.com/kubernetes/kubernetes/issues/68740
func linkedRoot(t *testing.T, n *lab.Node) {
	l, pod := n.Lab, fmt.Sprintf(subPathPod, n.Name)
	n.Sh(t, `mkdir -p /data/kubelet; ln -s /data/kubelet "$1"`, stockRoot)
	n.Start(t, lab.Default)
	l.Apply(t, pod)
	n.WaitPod(t, "app=stuck")
	says(t, reroot(t, n, "detect"), 0, stockRoot, "link to /data/kubelet")
	says(t, reroot(t, n, "doctor"), 0, "nothing is wrong")
	l.Kubectl(t, "delete", "pod", "stuck")
}

// An uninstaller unmounted what is under pods but not under plugins, and is about to delete the root.
// https://github.com/k3s-io/k3s/issues/3264
func halfUninstalled(t *testing.T, n *lab.Node) {
	withVolume(t, n, lab.Default)
	n.Sh(t, `systemctl -q disable --now kubelet; rm /etc/systemd/system/kubelet.service /etc/default/kubelet; systemctl daemon-reload
		for task in $(ctr -n k8s.io tasks ls -q); do ctr -n k8s.io tasks kill -s KILL "$task"; done`)
	n.Run(t, append([]string{"umount"}, n.Mounts(t, stockRoot+"/pods")...)...)
	says(t, reroot(t, n, "doctor"), 1, "left-mounts", stockRoot+"/plugins/kubernetes.io/csi")
}
