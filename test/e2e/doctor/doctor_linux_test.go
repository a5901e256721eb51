// Package doctor_test runs reroot doctor and reroot rescue on real nodes.
package doctor_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
	"github.com/reroot-project/reroot/test/standin"
)

// TestNodes gives each story a node of its own in one lab.
func TestNodes(t *testing.T) {
	l := lab.Up(t, lab.KubeadmFlags...)
	standin.Load(t, l)
	var stories []func()
	for name, story := range map[string]func(*testing.T, *lab.Node){
		"moved": onMovedRoot, "linked": onLinkedRoot, "bound": onBoundRoot, "lossy": onLossyNode, "reset": afterReset,
	} {
		stories = append(stories, func() { t.Run(name, func(t *testing.T) { story(t, l.Boot(t, name)) }) })
	}
	lab.Together(t, stories...)
}

type finding struct {
	Rule, Severity, Message, Mend, Subject string
	Path, Pod, PodUID, Volume, Driver      string
	Bytes                                  int
	Hidden                                 bool
}

// diagnose returns doctor's findings, or an error unless they are of just these
// rules, in this order, each given as "severity rule".
func diagnose(t *testing.T, n *lab.Node, want []string) ([]finding, error) {
	t.Helper()
	got := n.Try(t, n.Lab.Reroot(t), "doctor", "-o", "json")
	var report struct{ Findings []finding }
	if err := json.Unmarshal([]byte(got.Stdout), &report); err != nil {
		return nil, fmt.Errorf("%w: %v", err, got)
	}
	var rules []string
	status := 0
	for _, f := range report.Findings {
		if rules = append(rules, f.Severity+" "+f.Rule); f.Severity == "error" {
			status = 1
		}
	}
	if !slices.Equal(rules, want) || got.Code != status {
		return nil, fmt.Errorf("want %q and status %d from %v", want, status, got)
	}
	return report.Findings, nil
}

// finds is diagnose for a node that has settled.
func finds(t *testing.T, n *lab.Node, want ...string) []finding {
	t.Helper()
	findings, err := diagnose(t, n, want)
	if err != nil {
		t.Fatal(err)
	}
	if testing.Verbose() {
		t.Log(n.Try(t, n.Lab.Reroot(t), "doctor").Stdout)
	}
	return findings
}

func soonFinds(t *testing.T, n *lab.Node, want ...string) []finding {
	t.Helper()
	lab.Until(t, "doctor's findings", func() error { _, err := diagnose(t, n, want); return err })
	return finds(t, n, want...)
}

func says(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from: %s", part, text)
		}
	}
}

// command returns the shell command in a finding's advice that starts with this word.
func command(t *testing.T, f finding, first string) string {
	t.Helper()
	_, rest, ok := strings.Cut(f.Mend, first+" ")
	if !ok {
		t.Fatalf("no %s in: %s", first, f.Mend)
	}
	rest, _, _ = strings.Cut(rest, "\n")
	return first + " " + rest
}

func onMovedRoot(t *testing.T, n *lab.Node) {
	l, root := n.Lab, lab.K0s.Root
	n.Start(t, lab.K0s)
	adapted := standin.CSI{Name: "adapted.lab.test", Node: n.Name}.Adapted(root)
	twice := standin.CSI{Name: "twice.lab.test", Node: n.Name, HostRoot: root, RegistrationRoot: root, SecondMountRoot: root}
	device := standin.DevicePlugin{Name: "device", Node: n.Name}
	l.Apply(t, adapted.Manifest()+"---\n"+twice.Manifest()+"---\n"+device.Manifest())
	adapted.WaitStores(t, n)
	twice.WaitStores(t, n)
	device.WaitAllocatable(t, n)
	finds(t, n)
	if quiet := n.Run(t, l.Reroot(t), "doctor"); strings.Count(quiet, "\n") != 1 || !strings.Contains(quiet, "4 CSI volumes, 3 plugin sockets") {
		t.Errorf("a healthy node gives:\n%s", quiet)
	}

	t.Run("in a pod that was not told of the host", func(t *testing.T) { fromPods(t, n) })

	t.Run("a stock driver listens where nobody looks", func(t *testing.T) {
		stock := standin.CSI{Name: "stock.lab.test", Node: n.Name}
		l.Apply(t, stock.Manifest())
		f := soonFinds(t, n, "error unwatched-socket", "error same-path")[0]
		says(t, f.Subject+f.Message, "pod default/stock.lab.test-", lab.DefaultRoot+"/plugins_registry/stock.lab.test", root+"/plugins_registry")
		if stock.Registered(n) == nil {
			t.Error("the driver registered")
		}
		// Its hostPaths alone are moved, and the old socket's file is no finding.
		l.Delete(t, stock.Manifest())
		stock.HostRoot = root
		l.Apply(t, stock.Manifest())
		soonFinds(t, n, "error endpoint", "error same-path")
		l.Delete(t, stock.Manifest())
	})

	t.Run("a socket's path is too long", func(t *testing.T) {
		long := standin.CSI{Name: "long.lab.test", Node: n.Name, SocketDir: strings.Repeat("x", 108-len(root+"/plugins//csi.sock"))}.Adapted(root)
		l.Apply(t, long.Manifest())
		says(t, soonFinds(t, n, "error socket-length")[0].Message, "108 bytes")
		lab.Until(t, "the kubelet to fail", func() error {
			if !strings.Contains(n.KubeletLog(t)+standin.Logs(t, n, long.Name), "invalid argument") {
				return errors.New("it has not logged the error")
			}
			return nil
		})
		l.Delete(t, long.Manifest())
	})

	t.Run("a DRA driver advertises an empty place", func(t *testing.T) { draDialsNothing(t, n) })

	t.Run("mounts multiply", func(t *testing.T) {
		for i := range 3 {
			l.Apply(t, fmt.Sprintf(nestingPod, i, n.Name, root))
			n.WaitPod(t, fmt.Sprintf("nesting=%d", i))
		}
		says(t, finds(t, n, "error multiplying-mounts")[0].Message, root+"/device-plugins is mounted 4 times", "7 such mounts")
	})
}

// debugPod is like the one that 'kubectl debug node' makes.
const debugPod = `apiVersion: v1
kind: Pod
metadata: {name: %s, labels: {app: %[1]s}}
spec:
  nodeName: %s
  hostNetwork: true
  hostPID: %t
  terminationGracePeriodSeconds: 1
  containers:
    - name: debugger
      image: ` + lab.Busybox + `
      securityContext: {privileged: true}
      volumeMounts: [{name: host, mountPath: /host}]
  volumes: [{name: host, hostPath: {path: /}}]
`

func fromPods(t *testing.T, n *lab.Node) {
	l := n.Lab
	n.Run(t, "cp", l.Reroot(t), "/reroot")
	for name, hostPID := range map[string]bool{"with-processes": true, "network-only": false} {
		l.Apply(t, fmt.Sprintf(debugPod, name, n.Name, hostPID))
		n.WaitPod(t, "app="+name)
		says(t, l.TryKubectl(t, "exec", name, "--", "/host/reroot", "doctor").Exits(t, 2).Stderr, "this is a container", "--host DIR")
		says(t, l.Kubectl(t, "exec", name, "--", "chroot", "/host", "/reroot", "doctor"), "4 CSI volumes, 3 plugin sockets", "nothing is wrong")
		l.Kubectl(t, "delete", "pod", name)
	}
}

const nestingPod = `apiVersion: v1
kind: Pod
metadata: {name: nesting-%d, labels: {nesting: "%[1]d"}}
spec:
  nodeName: %s
  containers:
    - name: agent
      image: ` + lab.Busybox + `
      securityContext: {privileged: true}
      volumeMounts:
        - {name: root, mountPath: /var/lib/kubelet, mountPropagation: Bidirectional}
        - {name: devices, mountPath: /var/lib/kubelet/device-plugins}
  volumes:
    - {name: root, hostPath: {path: %s}}
    - {name: devices, hostPath: {path: /var/lib/kubelet/device-plugins}}
`

// healthy checks that a stock driver works on the node, and that doctor agrees.
func healthy(t *testing.T, n *lab.Node) standin.Volume {
	n.Start(t, lab.Default)
	stock := standin.CSI{Name: n.Name + ".lab.test", Node: n.Name}
	n.Lab.Apply(t, stock.Manifest())
	volume := stock.WaitStores(t, n)
	finds(t, n)
	return volume
}

func onLinkedRoot(t *testing.T, n *lab.Node) {
	n.Run(t, "ln", "-s", "/data/kubelet", lab.DefaultRoot)
	recovers(t, n, crashes(t, n, lab.DefaultRoot+" is a link to /data/kubelet, which does not exist"), "mkdir")
	volume := healthy(t, n)
	t.Run("volumes come and go", func(t *testing.T) { churn(t, n, volume.Driver) })

	t.Run("a volume hangs", func(t *testing.T) {
		target := volume.Target("/data/kubelet", volume.WaitWritten(t))
		n.Silence(t, target)
		// The server is still silent when doctor has exited and closed its output.
		says(t, finds(t, n, "error hung-mount")[0].Message, target, "did not answer")
		n.Run(t, n.Lab.Reroot(t), "rescue", "--to", "/rescued")
	})
	t.Run("a mount that is not the kubelet's hangs", func(t *testing.T) {
		n.Run(t, "mkdir", "-p", "/mnt") // where another distribution has its root
		n.Silence(t, "/mnt")
		finds(t, n, "warning hung-mount")
	})
	t.Run("the root hangs", func(t *testing.T) {
		n.Silence(t, "/data/kubelet")
		finds(t, n, "error hung-mount", "warning not-checked")
	})
}

func onBoundRoot(t *testing.T, n *lab.Node) {
	n.Sh(t, "mkdir -p /data/kubelet /var/lib/kubelet; mount --bind /data/kubelet /var/lib/kubelet; rmdir /data/kubelet")
	recovers(t, n, crashes(t, n, lab.DefaultRoot+" is a bind of /data/kubelet, which has been deleted"), "mkdir")
	healthy(t, n)

	n.Run(t, "mount", "--make-private", lab.DefaultRoot)
	n.Sh(t, command(t, finds(t, n, "error unshared-root")[0], "mount"))
	finds(t, n)

	n.Run(t, "systemctl", "stop", "kubelet")
	follow(t, n, finds(t, n, "error kubelet-down")[0], "systemctl restart")
	soonFinds(t, n)
	withUnknownFault(t, n)
}

func afterReset(t *testing.T, n *lab.Node) {
	const root = "/data/kubelet"
	n.InstallKubeadm(t)
	n.Join(t, lab.JoinConfig+"nodeRegistration:\n  kubeletExtraArgs: [{name: root-dir, value: "+root+"}]\n")
	driver := standin.CSI{Name: "reset.lab.test", Node: n.Name}.Adapted(root)
	n.Lab.Apply(t, driver.Manifest())
	volume := driver.WaitStores(t, n)
	finds(t, n)
	withoutCertificates(t, n, root)

	n.Run(t, "kubeadm", "reset", "--force")
	f := finds(t, n, "warning kubelet-down", "error left-mounts")[1]
	says(t, f.Message, "left under "+root)
	// The advice spares a path that merely ends in the root's.
	n.Sh(t, `mkdir -p "/snap$1/pods/a"; mount -t tmpfs tmpfs "/snap$1/pods/a"`, root)
	n.Sh(t, command(t, f, "findmnt")+"; mountpoint /snap"+root+"/pods/a")
	says(t, finds(t, n, "warning kubelet-down")[0].Message, "has been reset")
	if n.Run(t, "rm", "-rf", root); !volume.Stored(t) {
		t.Error("the volume's data went with the root")
	}

	n.Lab.Kubectl(t, "delete", "daemonset/"+driver.Name)
	n.Lab.Kubectl(t, "delete", "pods", "--force", "--field-selector=spec.nodeName="+n.Name)
	n.Sh(t, "rm /etc/systemd/system/kubelet.service.d/10-kubeadm.conf; systemctl daemon-reload")
	t.Run("its next kubelet has a linked pods directory", func(t *testing.T) { withLinkedPods(t, n) })
}
