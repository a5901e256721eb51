package kubelet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// A fakeHost is a directory with just enough of a /proc.
type fakeHost struct {
	*testing.T
	dir   string
	table string
}

func newFakeHost(t *testing.T) *fakeHost {
	h := &fakeHost{T: t, dir: t.TempDir()}
	h.listen(0, "/run/containerd/containerd.sock")
	return h
}

func (h *fakeHost) check(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

// at returns where a path of the host is, and makes its parents.
func (h *fakeHost) at(format string, args ...any) string {
	name := h.dir + fmt.Sprintf(format, args...)
	h.check(os.MkdirAll(filepath.Dir(name), 0o755))
	return name
}

func (h *fakeHost) process(pid int, status string, argv ...string) {
	for file, text := range map[string]string{"cmdline": strings.Join(argv, "\x00") + "\x00", "comm": filepath.Base(argv[0]) + "\n", "status": "Name:\tx\n" + status} {
		h.check(os.WriteFile(h.at("/proc/%d/%s", pid, file), []byte(text), 0o644))
	}
}

const daemon = "Uid:\t0\t0\t0\t0\nNSpid:\t50\n"

// listen adds a listener, whose holder cannot be seen if pid is 0.
func (h *fakeHost) listen(pid int, name string) {
	inode := len(h.table) + 1
	h.table += fmt.Sprintf("0000000000000000: 00000002 00000000 00010000 0001 01 %5d %s\n", inode, name)
	h.check(os.WriteFile(h.at("/proc/1/net/unix"), []byte("Num       RefCount Protocol Flags    Type St Inode Path\n"+h.table), 0o644))
	if pid != 0 {
		h.check(os.Symlink(fmt.Sprintf("socket:[%d]", inode), h.at("/proc/%d/fd/%d", pid, inode)))
	}
}

func (h *fakeHost) socketFile(root string) {
	h.check(syscall.Mknod(h.at("%s/pod-resources/kubelet.sock", root), syscall.S_IFSOCK|0o600, 0))
}

// sockets gives a process both of a kubelet's listeners.
func (h *fakeHost) sockets(pid int, root string) {
	h.listen(pid, root+"/pod-resources/4104713238")
	h.listen(pid, DefaultRoot+"/device-plugins/kubelet.sock")
}

func (h *fakeHost) kubelet(pid int, root string, argv ...string) {
	h.sockets(pid, root)
	h.socketFile(root)
	if pid != 0 {
		h.process(pid, daemon, argv...)
	}
}

func TestDetectHost(t *testing.T) {
	const stopped, twoRoots = "no running kubelet", "more than one is claimed"
	microK8s, _ := ForDistro("microk8s")
	oldK3s, _ := ForDistro("k3s-pre-1.17.3")
	for name, c := range map[string]struct {
		set   func(*fakeHost)
		want  Layout
		fails string
	}{
		"a kubelet": {want: Layout{"/my data", stock("").DevicePluginDir, "/certs"}, set: func(h *fakeHost) {
			h.kubelet(50, "/my data", "kubelet", "--token=SECRET", "--cert-dir=/certs")
		}},
		"an embedded kubelet": {want: microK8s, set: func(h *fakeHost) { h.kubelet(50, microK8s.Root, "kubelite", "--token=SECRET") }},
		"a hidden process":    {want: stock("/a"), set: func(h *fakeHost) { h.kubelet(0, "/a") }},
		"moved device plugins": {want: oldK3s, set: func(h *fakeHost) {
			h.listen(50, DefaultRoot+"/pod-resources/1")
			h.listen(50, oldK3s.DevicePluginSocket())
			h.socketFile(DefaultRoot)
		}},
		"a root behind absolute and relative links": {want: stock("/a"), set: func(h *fakeHost) {
			h.sockets(50, "/a")
			h.socketFile("/disk/real")
			h.check(os.Symlink("/x/b", h.at("/a")))
			h.check(os.Symlink("../../../disk/real", h.at("/x/b")))
		}},
		"a root that links to itself": {fails: stopped, set: func(h *fakeHost) {
			h.sockets(50, "/a")
			h.check(os.Symlink("/a", h.at("/a")))
		}},
		"a kubelet with no socket yet": {want: stock("/a"), set: func(h *fakeHost) { h.process(50, daemon, "/bin/kubelet", "--root-dir", "/a") }},
		"the same with no flag":        {want: stock(DefaultRoot), set: func(h *fakeHost) { h.process(50, daemon, "/bin/kubelet", "--v=2") }},
		"an embedded one with none":    {fails: stopped, set: func(h *fakeHost) { h.process(50, daemon, "k3s", "agent") }},
		"a relative root":              {fails: "not an absolute path", set: func(h *fakeHost) { h.process(50, daemon, "kubelet", "--root-dir=a") }},
		"nothing":                      {fails: stopped, set: func(*fakeHost) {}},
		"no /proc":                     {fails: stopped, set: func(h *fakeHost) { h.check(os.RemoveAll(h.at("/proc"))) }},
		"processes that are not the node's kubelet": {fails: stopped, set: func(h *fakeHost) {
			h.process(50, daemon, "kubelet", "--version")
			h.process(51, "Uid:\t1000\t1000\n", "kubelet", "--root-dir=/users")
			h.process(52, "Uid:\t0\t0\nNSpid:\t52\t7\n", "kubelet", "--root-dir=/nested")
			h.process(53, daemon, "kubelet", "--root-dir=/contained")
			h.check(os.Symlink("mnt:[1]", h.at("/proc/1/ns/mnt")))
			h.check(os.Symlink("mnt:[2]", h.at("/proc/53/ns/mnt")))
		}},
		"a connection is no listener": {fails: stopped, set: func(h *fakeHost) {
			h.kubelet(0, "/a")
			h.table = strings.ReplaceAll(h.table, "00010000", "00000000")
			h.listen(0, "/other")
		}},
		"a decoy beside the kubelet": {want: stock("/a"), set: func(h *fakeHost) {
			h.listen(40, "/decoy/pod-resources/1")
			h.socketFile("/decoy")
			h.kubelet(50, "/a", "kubelet")
		}},
		"a decoy alone": {fails: "does not also listen for device plugins", set: func(h *fakeHost) {
			h.listen(40, "/decoy/pod-resources/1")
			h.listen(40, "/decoy/device-plugins/kubelet.sock")
			h.socketFile("/decoy")
		}},
		"a decoy in a container": {fails: "the host has no socket", set: func(h *fakeHost) { h.sockets(40, "/decoy") }},
		"the same where the host has a stale socket": {fails: "another socket", set: func(h *fakeHost) {
			h.sockets(40, "/old")
			h.socketFile("/old")
			h.socketFile("/proc/40/root/old")
		}},
		"two kubelets": {fails: twoRoots, set: func(h *fakeHost) {
			h.kubelet(40, "/a", "kubelet", "--token=SECRET")
			h.kubelet(50, "/b", "kubelet")
		}},
		"two hidden ones": {fails: twoRoots, set: func(h *fakeHost) { h.kubelet(0, "/a"); h.kubelet(0, "/b") }},
		"two hidden ones and a command line": {want: stock("/b"), set: func(h *fakeHost) {
			h.kubelet(0, "/a")
			h.kubelet(0, "/b")
			h.process(50, daemon, "kubelet", "--root-dir=/b")
		}},
		"a hidden decoy while the kubelet starts": {fails: twoRoots, set: func(h *fakeHost) {
			h.kubelet(0, "/a")
			h.process(50, daemon, "kubelet", "--root-dir=/b")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newFakeHost(t)
			c.set(h)
			got, err := DetectHost(t.Context(), h.dir)
			if got.Layout != c.want || (err == nil) != (c.fails == "") || err != nil && !strings.Contains(err.Error(), c.fails) {
				t.Errorf("got %v, %v; want %v, %q", got, err, c.want, c.fails)
			}
			if c.fails == stopped && !errors.Is(err, ErrNotRunning) || c.fails == twoRoots && errors.Is(err, ErrNotRunning) {
				t.Errorf("%v is the wrong kind of error", err)
			}
			if said := fmt.Sprint(got, err); strings.Contains(said, "SECRET") {
				t.Errorf("another flag is shown: %s", said)
			}
		})
	}
}

func TestDetectGivesUpWithItsContext(t *testing.T) {
	h := newFakeHost(t)
	table := h.at("/proc/1/net/unix")
	h.check(os.Remove(table))
	h.check(syscall.Mkfifo(table, 0o600))
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		// This open returns once the detection is reading, which it then does for ever.
		if writer, err := os.OpenFile(table, os.O_WRONLY, 0); err == nil {
			context.AfterFunc(t.Context(), func() { _ = writer.Close() })
		}
		cancel()
	}()
	if _, err := DetectHost(ctx, h.dir); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestTheKernelAndTheTableAgree(t *testing.T) {
	t.Chdir(t.TempDir()) // a socket's path must be short
	name := fmt.Sprintf("with a space %d", os.Getpid())
	socket, err := net.Listen("unix", name)
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	mine := func(l listener) bool { return l.name == name }
	// The kernel gives both lists in pieces, and skips or repeats an entry if
	// another program's socket comes or goes between two.
	var told, listed []listener
	for try := 0; try < 10 && (len(told) != 1 || len(listed) != 1); try++ {
		asked, err := askKernelForListeners()
		if err != nil {
			t.Skipf("this kernel has no unix_diag: %v", err)
		}
		table, err := os.ReadFile("/proc/net/unix")
		if err != nil {
			t.Fatal(err)
		}
		told, listed = keep(asked, mine), keep(parseListeners(string(table)), mine)
	}
	both := slices.Concat(told, listed)
	node{}.findHolders(both)
	if len(both) != 2 || both[0].inode != both[1].inode || !slices.Contains(both[0].pids, os.Getpid()) {
		t.Errorf("got %+v", both)
	}
}

func FuzzListeners(f *testing.F) {
	f.Add("00: 00000002 00000000 00010000 0001 01 15200 /a/pod-resources/41\n")
	f.Add("\x01\x01\x0a\x00\x07\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x07\x00\x00\x00/a\x00\x00\x08\x00\x07\x00\x01\x00\x00\x00")
	f.Fuzz(func(t *testing.T, data string) {
		for _, l := range append(parseListeners(data), parseDiagnosis([]byte(data))) {
			if root, ok := claimedRoot(l.name); !strings.Contains(data, l.name) || ok && !strings.Contains(data, root+"/pod-resources/") {
				t.Errorf("made up %+v", l)
			}
		}
	})
}
