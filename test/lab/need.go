package lab

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// Need skips the test unless the programs are installed. When $CI is set it
// fails the test instead, so that a broken set-up cannot pass for a green run.
func Need(t testing.TB, programs ...string) {
	t.Helper()
	var missing []string
	for _, p := range programs {
		if _, err := exec.LookPath(p); err != nil {
			missing = append(missing, p)
		}
	}
	if missing != nil {
		skip(t, "needs "+strings.Join(missing, ", ")+": run test/tools and put the folder it prints on PATH")
	}
}

// NeedLab is [Need] for all that a lab takes, root included. [Up] calls it.
func NeedLab(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		skip(t, "the lab needs root")
	}
	Need(t, "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kubectl",
		"containerd", "ctr", "runc", "busybox", "ip", "openssl", "curl", "flock", "nsenter", "unshare", "findmnt", "dpkg",
		"/lib/systemd/systemd", "/usr/lib/cni/bridge")
	if exec.Command("findmnt", "-t", "cgroup2").Run() != nil {
		skip(t, "the lab needs a cgroup2 mount")
	}
}

// NeedLong skips the test unless $REROOT_LONG is set, even with $CI.
func NeedLong(t testing.TB) {
	t.Helper()
	if os.Getenv("REROOT_LONG") == "" {
		t.Skip("REROOT_LONG is not set")
	}
}

func skip(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(why)
	}
	t.Skip(why)
}
