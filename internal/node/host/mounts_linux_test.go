package host

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

// The kubelet's directory is a bind of part of a second disk, and covers an earlier mount.
const boundRoot = `20 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw
19 20 8:17 / /sysroot/mnt/deployed rw - xfs /dev/sdb1 rw
21 20 8:17 / /mnt/big\040disk rw shared:2 - xfs /dev/sdb1 rw
22 20 0:40 / /var/lib/kubelet/old rw - tmpfs tmpfs rw
23 20 8:17 /kubelet /var/lib/kubelet rw shared:3 - xfs /dev/sdb1 rw
24 23 0:41 / /var/lib/kubelet/pods/a rw - tmpfs first rw
25 24 0:42 / /var/lib/kubelet/pods/a rw master:9 - tmpfs second rw
26 20 8:1 /opt/self /opt/self rw shared:4 - ext4 /dev/sda1 rw
`

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// fakeNode returns a node in a temporary directory that has these mounts, and
// files with this content. A name that ends in / is a directory.
func fakeNode(t *testing.T, mounts string, files map[string]string) Host {
	h := Host{Dir: t.TempDir()}
	put(h.Local("/proc/1/mountinfo"), mounts)
	for name, text := range files {
		put(h.Dir+name, text)
	}
	return h
}

func put(name, text string) {
	check(os.MkdirAll(filepath.Dir(name), 0o755))
	if name[len(name)-1] != '/' {
		check(os.WriteFile(name, []byte(text), 0o644))
	}
}

func TestHolding(t *testing.T) {
	table := must(ParseMounts([]byte(boundRoot)))
	for path, want := range map[string]int{
		"/": 20, "/var/lib/kubelet2": 20, "/mnt/big disk/x": 21, "/var/lib/kubelet": 23,
		"/var/lib/kubelet/old":      23, // covered
		"/var/lib/kubelet/pods/a/b": 25, // stacked
	} {
		if got := table.Holding(path).ID; got != want {
			t.Errorf("Holding(%q) is mount %d, want %d", path, got, want)
		}
	}
	if got := len(table.Below("/var/lib/kubelet")); got != 3 {
		t.Errorf("%d mounts below the root, want 3", got)
	}
	if !table.Holding("/var/lib/kubelet").Shared || table.Holding("/var/lib/kubelet/pods/a").Shared {
		t.Error("only a mount with a shared: tag is shared")
	}
	want := []string{"/mnt/big disk/kubelet", "/sysroot/mnt/deployed/kubelet", "/var/lib/kubelet"}
	if got := table.Names("/var/lib/kubelet"); !slices.Equal(got, want) {
		t.Errorf("Names = %q, want %q", got, want)
	}
}

func TestDescribe(t *testing.T) {
	h := fakeNode(t, boundRoot, map[string]string{"/var/lib/kubelet/": "", "/sysroot/mnt/deployed/": "", "/opt/self/": "", "/opt/file": ""})
	for name, target := range map[string]string{"/opt/abs": "/var/lib", "/opt/rel": "../../../opt/abs/kubelet", "/opt/loop": "loop", "/opt/gone": "/nowhere"} {
		check(os.Symlink(target, h.Local(name)))
	}
	for path, want := range map[string]Place{
		"/var/lib/kubelet":      {Bind, "/var/lib/kubelet", "/mnt/big disk/kubelet"},
		"/opt/abs/kubelet/":     {Bind, "/var/lib/kubelet", "/mnt/big disk/kubelet"},
		"/sysroot/mnt/deployed": {Disk, "/sysroot/mnt/deployed", "/dev/sdb1"},
		"/opt/self":             {Directory, "/opt/self", ""},
		"/opt/rel":              {Link, "/var/lib/kubelet", "/var/lib/kubelet"},
		"/opt/gone":             {Link, "/nowhere", "/nowhere"},
		"/opt/file":             {File, "/opt/file", ""},
		"/opt/abs/no/such":      {Absent, "/var/lib/no/such", ""},
	} {
		if got, err := h.Describe(path); got != want || err != nil {
			t.Errorf("Describe(%q) = %v, %v; want %v", path, got, err, want)
		}
	}
	if _, err := h.Resolve("/opt/loop"); !errors.Is(err, unix.ELOOP) {
		t.Errorf("a loop of links gives %v", err)
	}
}

func TestLookupsStayOutOfDeadMounts(t *testing.T) {
	h := fakeNode(t, boundRoot+"30 20 0:50 / /nfs rw - nfs4 server:/ rw\n", map[string]string{"/nfs/kubelet/": ""})
	v := must(h.View())
	if dead := must(v.Unanswering(v.All)); len(dead) > 0 {
		t.Fatalf("a directory that answers is called dead: %v", dead)
	}
	must(v.Resolve("/nfs/kubelet"))
	v.health["0:50"] = ErrHung
	if _, err := v.Resolve("/nfs/kubelet"); !errors.Is(err, ErrHung) {
		t.Errorf("a lookup in a hung mount gives %v", err)
	}
}

func FuzzParseMounts(f *testing.F) {
	f.Add(boundRoot, "/var/lib/kubelet")
	f.Add("1 2 0:1 / / rw - a b c\n2 1 0:1 / / rw - a b c\n", "/")
	f.Fuzz(func(t *testing.T, text, path string) {
		table, err := ParseMounts([]byte(text))
		if path = filepath.Clean("/" + path); err != nil {
			return
		}
		if m := table.Holding(path); !Within(path, m.Point) {
			t.Errorf("%q is said to lie in the mount at %q", path, m.Point)
		}
		table.Names(path)
	})
}
