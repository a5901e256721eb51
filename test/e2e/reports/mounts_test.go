package reports

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
	"github.com/reroot-project/reroot/test/standin"
)

// TestMounts has the reports in which a mount comes too late or stays too long.
func TestMounts(t *testing.T) {
	l := lab.Up(t)
	standin.Load(t, l)
	var runs []func()
	for name, story := range map[string]func(*testing.T, *lab.Node){
		"stuck-terminating": stuckTerminating,
		"orphaned-pod":      orphanedPod,
		"late-disk":         lateDisk,
	} {
		runs = append(runs, func() { t.Run(name, func(t *testing.T) { story(t, l.Boot(t, name)) }) })
	}
	lab.Together(t, runs...)
}

type finding struct{ Severity, Rule, Message, Mend string }

// finds waits until doctor has just these findings, each given as "severity rule", and returns them.
func finds(t *testing.T, n *lab.Node, want ...string) []finding {
	t.Helper()
	var report struct{ Findings []finding }
	lab.Until(t, fmt.Sprintf("doctor to find %q", want), func() error {
		got := reroot(t, n, "doctor", "-o", "json")
		err := json.Unmarshal([]byte(got.Stdout), &report)
		if err != nil || !slices.EqualFunc(report.Findings, want, func(f finding, w string) bool { return f.Severity+" "+f.Rule == w }) {
			return fmt.Errorf("%v", got)
		}
		return nil
	})
	if testing.Verbose() {
		t.Log(reroot(t, n, "doctor").Stdout)
	}
	return report.Findings
}

// follow runs the command in a finding's advice that starts with these words.
func follow(t *testing.T, n *lab.Node, f finding, start string) {
	t.Helper()
	_, rest, ok := strings.Cut(f.Mend, start)
	if !ok {
		t.Fatalf("%q is missing from: %s", start, f.Mend)
	}
	rest, _, _ = strings.Cut(rest, "\n")
	n.Sh(t, start+rest)
}

// A second mount of the root keeps a pod from ending.
// https://github.com/k3s-io/k3s/issues/11806
func stuckTerminating(t *testing.T, n *lab.Node) {
	l := n.Lab
	n.Sh(t, `mkdir -p /data/kubelet /mnt/copy /mnt/peer; ln -s /data/kubelet "$1"`, stockRoot)
	n.Start(t, lab.Default)
	l.Apply(t, fmt.Sprintf(subPathPod, n.Name))
	n.WaitPod(t, "app=stuck")
	n.Sh(t, "mount --rbind /data/kubelet /mnt/peer")
	finds(t, n)
	const copyRoot = "mount --rbind /data/kubelet /mnt/copy; mount --make-rprivate /mnt/copy"
	own := n.Mounts(t, "/data/kubelet")
	n.Sh(t, copyRoot)
	follow(t, n, finds(t, n, "warning stray-mounts")[0], "mount --make-rprivate")
	if now := n.Mounts(t, "/data/kubelet"); len(own) == 0 || !slices.Equal(now, own) {
		t.Errorf("the kubelet had the mounts %q, and the advice left it %q", own, now)
	}

	n.Sh(t, "umount /mnt/copy; "+copyRoot)
	l.Kubectl(t, "delete", "pod", "stuck", "--wait=false")
	waitText(t, "device or resource busy", func() string { return n.KubeletLog(t) })
	follow(t, n, finds(t, n, "error stray-mounts")[0], "mount --make-rprivate")
	l.Kubectl(t, "wait", "--for=delete", "pod/stuck", "--timeout=5m")
	finds(t, n)
}

// A pod and its driver went while the kubelet was down. The popular cure for the
// folder that is left, rm -rf, would empty the volume.
// https://github.com/kubernetes/kubernetes/issues/60987
func orphanedPod(t *testing.T, n *lab.Node) {
	v := withVolume(t, n, lab.K0s)
	target := v.Target(n.Layout.Root, v.WaitWritten(t))
	finds(t, n)
	n.Lab.Delete(t, v.Driver.Manifest())
	finds(t, n, "warning absent-driver")

	n.Run(t, "systemctl", "stop", "kubelet")
	n.Lab.Kubectl(t, "delete", "pod", v.Name, "--force")
	n.Start(t, n.Layout)
	waitText(t, "UnmountVolume.TearDown failed", func() string { return n.KubeletLog(t) })
	// The kubelet removes the pod's logs within a minute.
	follow(t, n, finds(t, n, "warning absent-driver", "warning orphaned-pod")[1], "umount "+target)
	finds(t, n, "warning absent-driver") // the volume is still staged
	if !v.Stored(t) {
		t.Error("the volume lost its data")
	}
}

// Nothing orders the kubelet after the disk that holds its root, and one day it starts first.
// https://github.com/kubernetes/kubeadm/issues/1176
func lateDisk(t *testing.T, n *lab.Node) {
	unit, _ := n.Disk(t, stockRoot, 16)
	n.Start(t, lab.Default)
	advice := finds(t, n, "warning boot-order")[0]

	n.Sh(t, `systemctl stop kubelet; systemctl stop "$1"`, unit)
	n.Start(t, lab.Default)
	finds(t, n, "error missing-mount")
	n.Run(t, "systemctl", "start", unit)
	finds(t, n, "error swapped-root", "warning boot-order")

	follow(t, n, advice, "printf")
	n.Sh(t, `systemctl stop kubelet; systemctl stop "$1"; systemctl start kubelet; mountpoint "$2"`, unit, stockRoot)
	n.WaitReady(t)
	finds(t, n)

	t.Run("as another user", func(t *testing.T) {
		for _, args := range [][]string{{"doctor"}, {"rescue", "--to", "/tmp/rescued"}, {"link"}} {
			says(t, n.Try(t, append([]string{"setpriv", "--reuid=1000", n.Lab.Reroot(t)}, args...)...), 2, "hint: run this as root")
		}
	})
}
