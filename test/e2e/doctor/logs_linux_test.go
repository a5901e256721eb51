package doctor_test

import (
	"regexp"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
)

// TestLogDisk parts the kubelet's files and the logs in both directions, and follows the advice.
func TestLogDisk(t *testing.T) {
	l := lab.Up(t)
	var stories []func()
	for name, story := range map[string]func(*testing.T, *lab.Node){"root": rootAloneMoved, "logs": logsAloneMoved} {
		stories = append(stories, func() {
			t.Run(name, func(t *testing.T) {
				n := l.Boot(t, name)
				n.Disk(t, "/mnt/big", 256)
				// The lab's kubelets evict only for memory. With their admin's kubeconfig in its usual place, --drain needs no flag.
				n.Sh(t, `sed -i 's/^evictionHard: {/&nodefs.available: 1Ki, /' /etc/kubernetes/kubelet.yaml; install -D "$1/kubeconfig" /root/.kube/config`, l.Dir)
				n.Start(t, lab.Default)
				finds(t, n)
				story(t, n)
			})
		})
	}
	lab.Together(t, stories...)
}

func rootAloneMoved(t *testing.T, n *lab.Node) {
	moveAndFinish(t, n, "reroot move --data /mnt/big/kubelet")
	moveAndFinish(t, n, advisedMove(t, n))
	finds(t, n)

	// The logs' bind goes, and the kubelet with it.
	n.Run(t, "systemctl", "stop", "var-log-pods.mount")
	n.Sh(t, finds(t, n, "error missing-mount")[0].Mend)
	lab.Until(t, "a sound node", func() error {
		_, err := diagnose(t, n, nil)
		return err
	})
}

func logsAloneMoved(t *testing.T, n *lab.Node) {
	moveAndFinish(t, n, "reroot move --log-data /mnt/big/pod-logs")
	moveAndFinish(t, n, advisedMove(t, n))
	finds(t, n)
}

func advisedMove(t *testing.T, n *lab.Node) string {
	t.Helper()
	return regexp.MustCompile(`reroot move .*`).FindString(finds(t, n, "warning log-disk")[0].Mend)
}

// moveAndFinish runs a command as a plan, and then with the flags that the advice adds.
func moveAndFinish(t *testing.T, n *lab.Node, command string) {
	t.Helper()
	n.Sh(t, `export HOME=/root; program=$1; reroot() { "$program" "$@"; }; `+command+"; "+command+" --drain --apply; reroot move --finish", n.Lab.Reroot(t))
}
