package doctor

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

const (
	root     = "/data/kubelet"
	uid      = "0b7e3a52-6c1d-4f0a-9a53-5d2f6e8c1b44"
	target   = root + "/pods/" + uid + "/volumes/kubernetes.io~csi/pv/mount"
	oneMount = "20 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
	// inPod starts the mount table of a container that mounts the registry.
	inPod = "90 80 0:70 / / rw - overlay overlay rw\n" +
		"91 90 8:1 " + root + "/pods/" + uid + "/etc-hosts /etc/hosts rw - ext4 /dev/sda1 rw\n" +
		"92 90 8:1 " + root + "/plugins_registry /registration rw - ext4 /dev/sda1 rw\n"
	registrar = "registrar\x00--kubelet-registration-path\x00" + root + "/plugins/disk/csi.sock\x00"
)

// fakeNode returns a node with a stopped kubelet and these files.
func fakeNode(t testing.TB, more files) Options {
	// A copy syncs its whole file system, which takes long on a busy disk.
	if unix.Access("/dev/shm", unix.W_OK) == nil {
		t.Setenv("TMPDIR", "/dev/shm")
	}
	o := Options{HostDir: t.TempDir(), Root: root}
	write(t, o, with(files{"/proc/1/mountinfo": oneMount, root + "/pods/.keep": ""}, more))
	return o
}

// write makes files on the node. A name that ends in a slash is a directory.
func write(t testing.TB, o Options, all files) {
	for name, text := range all {
		err := os.MkdirAll(filepath.Dir(o.HostDir+name), 0o755)
		if !strings.HasSuffix(name, "/") {
			err = errors.Join(err, os.WriteFile(o.HostDir+name, []byte(text), 0o644))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func stacked(count int, source, point string) string {
	var b strings.Builder
	for i := range count {
		fmt.Fprintf(&b, "%d %d 8:1 %s %s rw shared:1 - ext4 /dev/sda1 rw\n", 21+i, 20+i, source, point)
	}
	return oneMount + b.String()
}

func TestExamine(t *testing.T) {
	driver := func(cmdline, source, point, sharing string) files {
		return files{
			"/proc/7/cmdline":   cmdline,
			"/proc/7/mountinfo": inPod + fmt.Sprintf("93 90 8:1 %s %s rw %s- ext4 /dev/sda1 rw\n", source, point, sharing),
		}
	}
	const pods, stockPods, both = root + "/pods", "/var/lib/kubelet/pods", "shared:1 "
	inline := func(mounts string) files {
		return files{
			target + "/file": "", filepath.Dir(target) + "/vol_data.json": `{"driverName":"d","volumeLifecycleMode":"Ephemeral"}`,
			"/proc/7/mountinfo": inPod + mounts,
		}
	}
	for name, c := range map[string]struct {
		files files
		want  []string
	}{
		"a driver in place":                 {driver(registrar, pods, pods, both), nil},
		"a driver with the whole root":      {driver(registrar, root, root, both), nil},
		"an agent with a path of its own":   {driver("", pods, "/host_pods", both), nil},
		"a driver at the stock path":        {driver(registrar, pods, stockPods, both), []string{"error same-path"}},
		"a driver that was told the root":   {driver(registrar+"--host-root="+root, pods, stockPods, both), []string{"warning same-path"}},
		"a plugin that may not be CSI":      {driver("", pods, stockPods, both), []string{"warning same-path"}},
		"a driver with no propagation":      {driver(registrar, pods, pods, ""), []string{"error same-path"}},
		"a driver with another directory":   {driver(registrar, stockPods, pods, both), []string{"error same-path"}},
		"a registrar whose path is hidden":  {driver("sh\x00-c\x00registrar --kubelet-registration-path=$P", pods, stockPods, both), []string{"error same-path"}},
		"a process that cannot be read":     {files{"/proc/7/mountinfo/is-a-directory": ""}, []string{"warning not-checked"}},
		"a mount table that makes no sense": {files{"/proc/7/mountinfo": inPod + "93 90\n"}, []string{"warning not-checked"}},
		"a driver that writes files":        {inline(""), []string{"note stranded-data"}},
		"an inline volume falsely mounted":  {inline("93 90 0:71 / " + target + " rw - tmpfs tmpfs rw\n"), []string{"error stranded-data"}},
		"data under a root of the past": {
			files{strings.Replace(target, root, "/var/lib/k0s/kubelet", 1) + "/file": ""}, []string{"error stranded-data"},
		},
		"only secrets left mounted": {
			files{"/proc/1/mountinfo": oneMount + "21 20 0:9 / /old/pods/" + uid + "/volumes/kubernetes.io~secret/s rw - tmpfs tmpfs rw\n"},
			[]string{"warning left-mounts"},
		},
		"a pod on a mount of its own": {files{"/proc/1/mountinfo": stacked(1, "/a", pods+"/"+uid), target: ""}, []string{"warning not-checked"}},
		"a pod bound on itself":       {files{"/proc/1/mountinfo": stacked(1, pods+"/"+uid, pods+"/"+uid), target: ""}, nil},
		"a mount twice":               {files{"/proc/1/mountinfo": stacked(2, "/a", root+"/b")}, nil},
		"a mount three times":         {files{"/proc/1/mountinfo": stacked(3, "/a", root+"/b")}, []string{"warning multiplying-mounts"}},
		"another program's leak":      {files{"/proc/1/mountinfo": stacked(9, "/a", "/opt/b")}, nil},
	} {
		t.Run(name, func(t *testing.T) { examine(t, fakeNode(t, c.files), c.want) })
	}
}

func TestRescueKeepsEarlierCopies(t *testing.T) {
	o := fakeNode(t, files{target + "/file": "data"})
	for _, want := range []string{"/saved/" + uid + "/pv", "/saved/" + uid + "/pv.2"} {
		r, err := Rescue(t.Context(), o, "/saved", io.Discard)
		if err != nil || len(r.Copies) != 1 || r.Copies[0].To != want || !r.Copies[0].Verified {
			t.Fatalf("got %v and %+v, want a copy at %s", err, r, want)
		}
		if text, err := os.ReadFile(o.HostDir + want + "/file"); string(text) != "data" {
			t.Errorf("the copy holds %q: %v", text, err)
		}
	}
}

// BenchmarkExamine examines a node with 250 volumes, on which a leak has stacked 50,000 mounts.
func BenchmarkExamine(b *testing.B) {
	leak := stacked(50_000, "/var/lib/kubelet/device-plugins", root+"/device-plugins")
	all := files{"/proc/1/mountinfo": leak, "/proc/7/mountinfo": inPod + leak}
	for i := range 250 {
		all[strings.Replace(target, "/pv/", fmt.Sprintf("/pv%d/", i), 1)+"/file"] = ""
	}
	o := fakeNode(b, all)
	for b.Loop() {
		if r, err := Examine(b.Context(), o); err != nil || len(r.Findings) < 251 {
			b.Fatal(err, len(r.Findings))
		}
	}
}
