package link

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/kubelet"
)

const (
	stock = "/var/lib/kubelet/pod-resources"
	own   = "/var/lib/k0s/kubelet/pod-resources"
)

// fakeNode returns a k0s node with these files: "-> TARGET" is a link, "socket" a dead socket, and "directory" an empty one.
func fakeNode(t *testing.T, files map[string]string) host.Host {
	h := host.Host{Dir: t.TempDir()}
	files["/proc/1/mountinfo"] = "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n" + files["/proc/1/mountinfo"]
	for name, text := range files {
		err := os.MkdirAll(filepath.Dir(h.Local(name)), 0o755)
		switch target, isLink := strings.CutPrefix(text, "-> "); {
		case isLink:
			err = errors.Join(err, os.Symlink(target, h.Local(name)))
		case text == "directory":
			err = errors.Join(err, os.MkdirAll(h.Local(name), 0o755))
		case text == "socket":
			err = errors.Join(err, syscall.Mknod(h.Local(name), syscall.S_IFSOCK|0o600, 0))
		default:
			err = errors.Join(err, os.WriteFile(h.Local(name), []byte(text), 0o644))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return h
}

func TestRun(t *testing.T) {
	type files = map[string]string
	for name, c := range map[string]struct {
		files   files
		remove  bool
		changed bool
		link    string // at the stock path afterwards
		refusal string
	}{
		"nothing there":        {files: files{}, changed: true, link: own},
		"a plugin's leavings":  {files: files{stock + "/plugin.sock": "socket"}, changed: true, link: own},
		"a runtime's leavings": {files: files{stock + "/kubelet.sock": "directory", stock + "/a/b/c": "directory", stock + "/a/d.sock": "socket"}, changed: true, link: own},
		"data further down":    {files: files{stock + "/a": "directory", stock + "/b/c/notes": ""}, refusal: `b/c is a directory that holds "notes"`},
		"a link further down":  {files: files{stock + "/a/b": "-> /var/lib"}, refusal: `holds "b"`},
		"an empty mount":       {files: files{stock + "/a/b": "directory", "/proc/1/mountinfo": "21 20 0:9 / " + stock + "/a/b rw - tmpfs tmpfs rw\n"}, refusal: "mounted at " + stock + "/a/b"},
		"a mounted socket":     {files: files{stock + "/a.sock": "socket", "/proc/1/mountinfo": "21 20 0:9 /s " + stock + "/a.sock rw - tmpfs tmpfs rw\n"}, refusal: "mounted at " + stock + "/a.sock"},
		"a stale link":         {files: files{stock: "-> /old/pod-resources"}, changed: true, link: own},
		"linked already":       {files: files{stock: "-> " + own}, link: own},
		"the root is linked":   {files: files{"/var/lib/kubelet": "-> k0s/kubelet", own + "/kubelet.sock": "socket"}},
		"bound already":        {files: files{stock + "/a": "", "/proc/1/mountinfo": "21 20 8:1 " + own + " " + stock + " rw - ext4 /dev/sda1 rw\n"}},
		"something mounted":    {files: files{stock + "/a": "", "/proc/1/mountinfo": "21 20 0:9 / " + stock + " rw - tmpfs tmpfs rw\n"}, refusal: "something else is mounted"},
		"data in the way":      {files: files{stock + "/a.sock": "socket", stock + "/notes": ""}, refusal: `holds "notes"`},
		"a file in the way":    {files: files{stock: ""}, refusal: "is a file"},
		"removal":              {files: files{stock: "-> " + own}, remove: true, changed: true},
		"another's link":       {files: files{stock: "-> /mine"}, remove: true, link: "/mine"},
		"no link to remove":    {files: files{stock + "/kubelet.sock": "socket"}, remove: true},
	} {
		t.Run(name, func(t *testing.T) {
			h, changes := fakeNode(t, c.files), 0
			h.Before = func(host.Op) error { changes++; return nil }
			o := Options{Remove: c.remove}
			o.Layout, _ = kubelet.ForDistro("k0s")
			if r, _ := Run(t.Context(), h, o); changes > 0 || r.Changed || r.Pending != c.changed {
				t.Errorf("the plan made %d changes, and is %+v", changes, r)
			}
			o.Apply = true
			r, err := Run(t.Context(), h, o)
			if (err != nil) != (c.refusal != "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
				t.Errorf("got the error %v, want %q", err, c.refusal)
			}
			if link, _ := os.Readlink(h.Local(stock)); link != c.link || r.Changed != c.changed || changes > 0 != c.changed {
				t.Errorf("after %d changes the link is %q, and the result %+v", changes, link, r)
			}
			if _, err := os.Lstat(h.Local("/var/lib/kubelet/device-plugins")); !errors.Is(err, fs.ErrNotExist) {
				t.Error("device-plugins was touched, which k0s does not move")
			}
		})
	}
}

func TestText(t *testing.T) {
	h := fakeNode(t, map[string]string{})
	for _, step := range []struct {
		Options
		want string
	}{
		{Options{}, "would link " + stock + " -> " + own + "\nNothing was changed. Add --apply to do this.\n"},
		{Options{Apply: true}, "linked " + stock + " -> " + own + "\n"},
		{Options{Apply: true}, stock + ": leads to " + own + " already\n"},
		{Options{Apply: true, Remove: true}, "removed " + stock + " -> " + own + "\n"},
	} {
		step.Dirs = []string{stock}
		step.Layout, _ = kubelet.ForDistro("k0s")
		var text strings.Builder
		r, err := Run(t.Context(), h, step.Options)
		if err = errors.Join(err, r.Text(&text)); err != nil || !strings.HasPrefix(text.String(), step.want) {
			t.Errorf("got %v and\n%s\nwant\n%s", err, &text, step.want)
		}
	}
}
