package binds

import (
	"encoding/json"
	"errors"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/reroot-project/reroot/internal/node/host"
)

// lay writes files below a new directory.
func lay(t *testing.T, files []File) string {
	t.Helper()
	top := t.TempDir()
	for _, f := range files {
		if f.Content == nil {
			continue
		}
		err := os.MkdirAll(path.Dir(top+f.Path), 0o755)
		if f.Link {
			err = errors.Join(err, os.Symlink(string(f.Content), top+f.Path))
		} else {
			err = errors.Join(err, os.WriteFile(top+f.Path, f.Content, 0o644))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return top
}

func readBack(t *testing.T, files []File) []Found {
	t.Helper()
	found, err := read(lay(t, files)+host.UnitDir, host.UnitDir)
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestUnitsAreReadAsWritten(t *testing.T) {
	const odd = `/mnt/it's 100% "big"/$HOME`
	for _, b := range []Bind{
		{Path: "/var/lib/kubelet", Data: "/srv/kubelet", Disk: "/", Peer: true},
		{Path: "/var/lib/kubelet", Data: odd + "/kubelet", Disk: odd, Cover: odd + "/kubelet"},
		{Path: "/reroot/my-kubelet", Data: "/mnt/big", Disk: "/mnt/big", Cover: "/reroot/my-kubelet", Anchor: "/var/lib/k0s/reroot-a", AnchorDisk: "/var"},
		{Path: "/mnt/big/kubelet", Data: "/mnt/big/kubelet", Disk: "/mnt/big", Anchor: "/var/lib/k0s/reroot-a", AnchorDisk: "/"},
	} {
		b.Service = "k0sworker.service"
		files, err := b.Render(host.UnitDir)
		found := readBack(t, append(files, File{Path: host.UnitDir + "/other.mount", Content: []byte("[Mount]\n")}))
		if err != nil || len(found) != 1 {
			t.Fatalf("%+v is read as %+v (%v)", b, found, err)
		}
		if diff := cmp.Diff(b, found[0].Bind); diff != "" {
			t.Error(diff)
		}
		// Whatever a removal has left, it is found again.
		for i := range found[0].Files {
			if left := readBack(t, found[0].Files[i:]); len(left) != 1 || len(left[0].Files) != len(found[0].Files)-i {
				t.Errorf("%+v: without %d files it is read as %+v", b, i, left)
			}
		}
	}
}

func TestUnitsOfVersion1(t *testing.T) {
	var journal struct {
		Units []struct {
			Path  string
			Link  bool
			After []byte
		}
	}
	text, err := os.ReadFile("../move/testdata/journal-v1.json")
	if err := errors.Join(err, json.Unmarshal(text, &journal)); err != nil {
		t.Fatal(err)
	}
	var files []File
	for _, u := range journal.Units {
		files = append(files, File{u.Path, u.Link, u.After})
	}
	want := Bind{Path: "/var/lib/kubelet", Data: "/mnt/big/kubelet", Disk: "/", Service: "kubelet.service"}
	if found := readBack(t, files); len(found) != 1 || found[0].Bind != want || len(found[0].Files) != len(files) {
		t.Errorf("got %+v", found)
	}
}

func TestLeftovers(t *testing.T) {
	plain := func(name, content string) File { return File{Path: name, Content: []byte(content)} }
	const data, anchor = "/mnt/big/kubelet", "/var/lib/k0s/reroot-a"
	service := plain(host.UnitDir+"/k0sworker.service", "[Service]\nExecStart=/bin/k0s worker\n")
	keys, kubeconfig := File{data + "/pki/kubelet-client-current.pem", true, []byte("/gone")}, plain("/var/lib/k0s/kubelet.conf", "-")
	for name, c := range map[string]struct {
		anchor, anchorDisk string
		files              []File
		want               string
	}{
		"in order":                      {anchor, "/", []File{service, keys, plain(anchor, heading)}, ""},
		"reset":                         {anchor, "/", []File{service, keys}, "has been reset"},
		"the anchor's disk is missing":  {anchor, "/var/lib/k0s", []File{service, keys}, ""},
		"version 1, in order":           {"", "", []File{service, keys, kubeconfig}, ""},
		"version 1, reset and prepared": {"", "", []File{service, keys}, "has been reset"},
		"version 1, uninstalled":        {"", "", []File{keys}, "no longer starts a kubelet"},
		"version 1, no data":            {"", "", []File{service, kubeconfig}, "has been deleted"},
	} {
		units, err := Bind{Path: "/var/lib/kubelet", Data: data, Disk: "/", Service: "k0sworker.service", Anchor: c.anchor, AnchorDisk: c.anchorDisk}.Render(host.UnitDir)
		units = slices.DeleteFunc(units, func(f File) bool { return f.Path == anchor })
		v, errView := host.Host{Dir: lay(t, slices.Concat(units, c.files, []File{plain("/proc/1/mountinfo", "1 0 8:1 / / rw - ext4 /dev/a rw\n")}))}.View()
		if err := errors.Join(err, errView); err != nil {
			t.Fatal(err)
		}
		if found, err := List(v); err != nil || len(found) != 1 || !strings.HasSuffix(found[0].Leftover, c.want) || c.want == "" && found[0].Leftover != "" {
			t.Errorf("%s: got %+v (%v)", name, found, err)
		}
	}
}

func TestSignpost(t *testing.T) {
	name := SignpostIn(t.TempDir())
	for _, root := range []string{"/var/lib/kubelet", "/mnt/nvme+1/kubelet"} {
		if err := os.WriteFile(name, Signpost(root), 0o644); err != nil || ReadSignpost(name) != root {
			t.Errorf("%s is read as %q (%v)", root, ReadSignpost(name), err)
		}
	}
	if err := os.WriteFile(name, []byte(strings.TrimPrefix(string(Signpost("/a")), heading)), 0o644); err != nil || ReadSignpost(name) != "" {
		t.Errorf("somebody else's file is taken for one (%v)", err)
	}
}
