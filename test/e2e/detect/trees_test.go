package detect

import (
	"strings"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
)

type tree struct{ Holds, Name, Data, Disk, Unknown string }

// trees fails the test unless detect finds the runtime's data and the logs like this. Of Unknown a part is enough.
func trees(t *testing.T, n *lab.Node, service string, runtime, logs tree, prefix ...string) {
	t.Helper()
	text := n.Run(t, append(prefix, n.Lab.Reroot(t), "detect", "-o", "json")...)
	got := decode[struct {
		Runtime struct{ Service string }
		Trees   []tree
	}](t, text)
	if got.Runtime.Service != service || len(got.Trees) != 3 {
		t.Fatalf("want three trees and the service %q; got:\n%s", service, text)
	}
	runtime.Holds, logs.Holds = "runtime", "logs"
	for i, want := range []tree{runtime, logs} {
		found := got.Trees[i+1]
		if want.Unknown != "" && strings.Contains(found.Unknown, want.Unknown) {
			found.Unknown = want.Unknown
		}
		if found != want {
			t.Errorf("got %+v, want %+v", found, want)
		}
	}
}

func onSystemDisk(dir string) tree { return tree{Name: dir, Data: dir, Disk: "/"} }

func TestTrees(t *testing.T) {
	const service, data = "containerd.service", "/var/lib/containerd"
	l := lab.Up(t)
	n := l.Node(t, "a", lab.Default)
	l.Kubectl(t, "run", "talker", "--image", lab.Busybox)
	n.WaitPod(t, "run=talker")
	logs := onSystemDisk("/var/log/pods")
	trees(t, n, service, onSystemDisk(data), logs)
	trees(t, n, "", tree{Unknown: "only root can see"}, logs, "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")

	// Settings that are edited and not yet in force mislead nothing.
	n.Sh(t, `sed -i '1i root = "/srv/containerd"' /etc/containerd/config.toml; echo 'podLogsDir: /srv/logs' >>/etc/kubernetes/kubelet.yaml`)
	trees(t, n, service, onSystemDisk(data), tree{Unknown: "its containers log in /var/log/pods"})
	l.Kubectl(t, "delete", "pod", "talker", "--now")

	// Once they are, the real programs agree.
	n.Disk(t, "/mnt/big", 256)
	n.Sh(t, `systemctl stop kubelet containerd; cp -a "$1" /mnt/big/; mkdir -p /srv/containerd /mnt/big/logs
		mount --bind /mnt/big/containerd /srv/containerd; ln -s /mnt/big/logs /srv/logs; systemctl start containerd kubelet`, data)
	l.Kubectl(t, "run", "later", "--image", lab.Busybox)
	n.WaitPod(t, "run=later")
	n.Sh(t, `ls /mnt/big/logs/default_later_*`)
	logs = tree{Name: "/srv/logs", Data: "/mnt/big/logs", Disk: "/mnt/big"}
	trees(t, n, service, tree{Name: "/srv/containerd", Data: "/mnt/big/containerd", Disk: "/mnt/big"}, logs)

	n.Run(t, "mount", "-t", "tmpfs", "later", "/srv/containerd")
	trees(t, n, "", tree{Unknown: "a mount hides"}, logs)
	n.Run(t, "systemctl", "stop", "containerd")
	trees(t, n, "", tree{Unknown: "nothing listens"}, logs)
}

func TestRealK0s(t *testing.T) {
	l, controller := lab.UpK0s(t)
	n := l.BootK0s(t, "a")
	n.InstallK0sWorker(t, controller)
	n.Run(t, "systemctl", "start", "k0sworker")
	n.WaitReady(t)
	trees(t, n, "k0sworker.service", onSystemDisk("/var/lib/k0s/containerd"), onSystemDisk("/var/log/pods"))
}
