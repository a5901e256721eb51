package lab_test

import (
	"slices"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
)

func TestNodes(t *testing.T) {
	l := lab.Up(t, lab.KubeadmFlags...)
	nodes := l.Nodes(t, map[string]lab.Layout{"a": lab.K0s, "b": lab.MicroK8s})
	a := nodes["a"]

	t.Run("keep the machine out of reach", func(t *testing.T) {
		for _, dir := range []string{"/usr", "/sys", "/proc/sys"} {
			a.Sh(t, `findmnt -no OPTIONS "$1" | tail -1 | grep -q ^ro,`, dir)
		}
		if routes := l.Run(t, "ip", "route", "show", "default"); routes != "" {
			t.Errorf("the lab has a route out: %s", routes)
		}
	})
	t.Run("give a command's output and status", func(t *testing.T) {
		got := a.Try(t, "sh", "-c", "hostname; echo oops >&2; exit 3")
		if got.Stdout != "a\n" || got.Stderr != "oops\n" || got.Code != 3 {
			t.Errorf("got %v", got)
		}
	})
	t.Run("run pods under their root", func(t *testing.T) {
		l.Kubectl(t, "run", "hello", "--image", lab.Busybox, "--overrides", `{"spec": {"nodeName": "b"}}`)
		b := nodes["b"]
		pod := b.WaitPod(t, "run=hello")
		b.Run(t, "ls", b.Layout.Root+"/pods/"+string(pod.UID), lab.DefaultRoot+"/pods/"+string(pod.UID))
	})
	t.Run("keep a second disk over a reboot", func(t *testing.T) {
		a.Disk(t, "/data", 16)
		a.WriteFile(t, "/data/file", "kept")
		a.Reboot(t)
		a.WaitReady(t)
		if got := a.Run(t, "cat", "/data/file"); got != "kept" || !slices.Equal(a.Mounts(t, "/data"), []string{"/data"}) {
			t.Errorf("the file holds %q; mounts: %q", got, a.Mounts(t, "/data"))
		}
	})
	t.Run("are replaced by one that kubeadm joins", func(t *testing.T) {
		a.Remove(t)
		n := l.Boot(t, "a")
		n.InstallKubeadm(t)
		n.Join(t, lab.JoinConfig)
		n.Run(t, "ls", lab.DefaultRoot+"/pki/kubelet-client-current.pem")
	})
}
