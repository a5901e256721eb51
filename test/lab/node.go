package lab

import (
	"fmt"
	"os/exec"
	"path"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// DefaultRoot is the kubelet's root unless it is told another.
const DefaultRoot = "/var/lib/kubelet"

// A Layout says where a node's kubelet keeps its files. These are written out
// here, not taken from reroot's presets, so that the tests judge those too.
type Layout struct {
	// Distro is what reroot's --distro flag calls this layout.
	Distro string
	// Root is the kubelet's --root-dir; the flag is left out for DefaultRoot.
	Root string
	// CertDir is the kubelet's --cert-dir, if it has one.
	CertDir string
	// Link makes DefaultRoot a symbolic link to Root.
	Link bool
}

const microK8sRoot = "/var/snap/microk8s/common/var/lib/kubelet"

// The layouts of some distributions. MicroK8s makes its link only on a host
// that had no DefaultRoot when it was installed.
var (
	Default        = Layout{Distro: "kubeadm", Root: DefaultRoot}
	K0s            = Layout{Distro: "k0s", Root: "/var/lib/k0s/kubelet", CertDir: "/var/lib/k0s/kubelet/pki"}
	MicroK8s       = Layout{Distro: "microk8s", Root: microK8sRoot, CertDir: "/var/snap/microk8s/current/certs", Link: true}
	MicroK8sNoLink = Layout{Distro: "microk8s", Root: microK8sRoot, CertDir: MicroK8s.CertDir}
)

// A Node is a host with its own root file system, systemd and containerd.
type Node struct {
	Lab  *Lab
	Name string
	// Layout is what Start was last given.
	Layout Layout
}

// Boot adds a node with no kubelet yet, so that links, binds and files can be
// laid first. A lab holds six nodes at a time.
func (l *Lab) Boot(t testing.TB, name string) *Node {
	t.Helper()
	l.hosts.RLock()
	defer l.hosts.RUnlock()
	Try(t, l.command("node", name)).OK(t)
	return &Node{Lab: l, Name: name}
}

// Node adds a node and waits until it is Ready.
func (l *Lab) Node(t testing.TB, name string, layout Layout, kubeletFlags ...string) *Node {
	t.Helper()
	n := l.Boot(t, name)
	n.Start(t, layout, kubeletFlags...)
	return n
}

// Nodes adds several nodes at once, and returns them by name.
func (l *Lab) Nodes(t *testing.T, layouts map[string]Layout) map[string]*Node {
	t.Helper()
	nodes := map[string]*Node{}
	var starts []func()
	for name, layout := range layouts {
		n := new(Node)
		nodes[name] = n
		starts = append(starts, func() { *n = *l.Node(t, name, layout) })
	}
	Together(t, starts...)
	return nodes
}

// Together runs the functions at once, whatever go test's -parallel says, and
// stops the test if any of them did. They may call t.Run.
func Together(t testing.TB, funcs ...func()) {
	t.Helper()
	var group sync.WaitGroup
	returned := make(chan struct{}, len(funcs))
	for _, f := range funcs {
		group.Go(func() {
			f()
			returned <- struct{}{}
		})
	}
	group.Wait()
	if len(returned) < len(funcs) {
		t.FailNow()
	}
}

// Start writes the layout's flags and these to /etc/default/kubelet, restarts
// the kubelet and waits until the node is Ready.
func (n *Node) Start(t testing.TB, layout Layout, kubeletFlags ...string) {
	t.Helper()
	n.Layout = layout
	args := []string{"start", n.Name}
	if layout.Root != DefaultRoot {
		args = append(args, "--root-dir="+layout.Root)
	}
	if layout.CertDir != "" {
		args = append(args, "--cert-dir="+layout.CertDir)
	}
	if layout.Link {
		n.Sh(t, `mkdir -p "$1"; ln -sfT "$1" "$2"`, layout.Root, DefaultRoot)
	}
	Try(t, n.Lab.command(append(args, kubeletFlags...)...)).OK(t)
}

// WaitReady waits until the kubelet answers and its Node is Ready.
func (n *Node) WaitReady(t testing.TB) {
	t.Helper()
	Until(t, "the kubelet on "+n.Name, func() error {
		return n.Try(t, "busybox", "wget", "-qO-", "http://127.0.0.1:10248/healthz").Err()
	})
	Until(t, n.Name+" to be Ready", func() error {
		var node corev1.Node
		if err := n.Lab.Get("/api/v1/nodes/"+n.Name, &node); err != nil {
			return err
		}
		for _, c := range node.Status.Conditions {
			if c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue {
				return nil
			}
		}
		return fmt.Errorf("its conditions are %v", node.Status.Conditions)
	})
}

// Reboot cuts the node's power and boots it from its disk. It does not wait for
// the kubelet, and pods' status is stale for some seconds afterwards.
func (n *Node) Reboot(t testing.TB) {
	t.Helper()
	n.Lab.hosts.RLock()
	defer n.Lab.hosts.RUnlock()
	Try(t, n.Lab.command("reboot", n.Name)).OK(t)
}

// Remove destroys the node, its Node object and its pods, to make room for another.
func (n *Node) Remove(t testing.TB) {
	t.Helper()
	n.Lab.hosts.RLock()
	defer n.Lab.hosts.RUnlock()
	Try(t, n.Lab.command("remove", n.Name)).OK(t)
}

// Command is a program on the node, not yet started. It runs as root, with only
// PATH and HOME set. Killing the Cmd does not reach the program: signal that on the node.
func (n *Node) Command(args ...string) *exec.Cmd {
	return n.Lab.command(append([]string{"on", n.Name}, args...)...)
}

// Try runs a [Node.Command].
func (n *Node) Try(t testing.TB, args ...string) Result {
	t.Helper()
	return Try(t, n.Command(args...))
}

// Run runs a [Node.Command] and returns its output, trimmed.
func (n *Node) Run(t testing.TB, args ...string) string {
	t.Helper()
	return n.Try(t, args...).OK(t)
}

// Sh runs a script on the node under sh -e, with args as $1 and on, and returns its output, trimmed.
func (n *Node) Sh(t testing.TB, script string, args ...string) string {
	t.Helper()
	return n.Run(t, append([]string{"sh", "-ec", script, "sh"}, args...)...)
}

// WriteFile writes a file on the node, and makes its parents.
func (n *Node) WriteFile(t testing.TB, file, content string) {
	t.Helper()
	Try(t, Stdin(content, n.Command("sh", "-ec", `mkdir -p "$1"; cat >"$2"`, "sh", path.Dir(file), file))).OK(t)
}

// Mounts lists the node's mount points at or below dir, with repeats.
func (n *Node) Mounts(t testing.TB, dir string) []string {
	t.Helper()
	var points []string
	for line := range strings.Lines(n.Run(t, "cat", "/proc/1/mountinfo")) {
		point := strings.Fields(line)[4]
		if strings.HasPrefix(point+"/", strings.TrimSuffix(dir, "/")+"/") {
			points = append(points, point)
		}
	}
	return points
}

// Disk mounts a new ext4 file system at dir, by a unit that mounts it at each
// boot too. It returns the unit's name and the disk's image, a file on the node.
func (n *Node) Disk(t testing.TB, dir string, megabytes int, mkfsFlags ...string) (unit, image string) {
	t.Helper()
	Need(t, "mkfs.ext4")
	unit = n.Run(t, "systemd-escape", "--path", "--suffix=mount", dir)
	// Loop devices are the machine's. When an image is missing, mount takes any device whose file has the same name.
	image = "/" + path.Base(n.Lab.Dir) + "-" + n.Name + strings.ReplaceAll(dir, "/", "-") + ".img"
	n.WriteFile(t, "/etc/systemd/system/"+unit,
		fmt.Sprintf("[Mount]\nWhat=%s\nWhere=%s\nType=ext4\nOptions=loop\n[Install]\nWantedBy=local-fs.target\n", image, dir))
	n.Sh(t, `size=$1 image=$2 unit=$3; shift 3; truncate -s "$size" "$image"; mkfs.ext4 -q "$@" "$image"; systemctl -q enable --now "$unit"`,
		append([]string{fmt.Sprint(megabytes, "M"), image, unit}, mkfsFlags...)...)
	return unit, image
}

// OwnImages gives a node with no kubelet yet a copy of its image files. Until then they are
// hard links that other nodes have too, so their attributes change whenever one of those lets go of its own.
func (n *Node) OwnImages(t testing.TB) {
	t.Helper()
	n.Sh(t, `systemctl stop containerd; cd /var/lib; cp -a containerd own; rm -r containerd; mv own containerd; systemctl start containerd`)
}

// Silence mounts a file system that never answers at dir, until the test ends.
func (n *Node) Silence(t testing.TB, dir string) {
	t.Helper()
	server := n.Lab.Install(t, "silentfs", Build(t, "test/lab/silentfs"))
	pid := n.Sh(t, `setsid "$1" "$2" </dev/null >/dev/null 2>&1 & echo $!`, server, dir)
	Until(t, "the silent mount", func() error { return n.Try(t, "grep", "-q", " "+dir+" .*fuse.silent", "/proc/1/mountinfo").Err() })
	t.Cleanup(func() { n.Sh(t, `kill "$1"; umount -cl "$2"`, pid, dir) })
}
