package doctor

import (
	"testing"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/host"
)

const (
	mountTable = "/proc/1/mountinfo"
	bigDisk    = oneMount + "40 20 8:16 / /mnt/big rw shared:2 - xfs /dev/sdb rw\n"
)

// withKubelet returns a node on which a kubelet's process runs.
func withKubelet(t *testing.T, more files) Options {
	o := fakeNode(t, with(files{
		service:            "[Service]\nExecStart=/bin/kubelet --root-dir=" + root + "\n",
		"/proc/1/net/unix": "", "/k.yaml": "",
		"/proc/7/comm": "kubelet\n", "/proc/7/cmdline": "kubelet\x00--config=/k.yaml\x00--root-dir=" + root, "/proc/7/status": "Name:\tkubelet\nUid:\t0\t0\n",
	}, more))
	o.Root = ""
	return o
}

func TestLogDisk(t *testing.T) {
	const apart = "podLogsDir: /mnt/big/logs\n"
	for name, c := range map[string]struct {
		files files
		want  []string
		says  string
	}{
		"on one disk":             {},
		"apart":                   {files{"/k.yaml": apart}, []string{"warning log-disk"}, "reroot move --data /mnt/big/kubelet"},
		"with no threshold":       {files{"/k.yaml": apart + "evictionHard: {memory.available: 1Mi}"}, nil, ""},
		"while a disk is missing": {files{"/k.yaml": apart, "/etc/fstab": "/dev/sdc /data xfs\n"}, []string{"error missing-mount"}, ""},
		"with a broken file":      {files{"/k.yaml": "{"}, []string{"warning not-checked"}, "/k.yaml"},
	} {
		t.Run(name, func(t *testing.T) {
			says(t, examine(t, withKubelet(t, with(files{mountTable: bigDisk}, c.files)), c.want), c.says)
		})
	}
}

func TestBindsOfTheRuntimeAndTheLogs(t *testing.T) {
	for _, b := range []binds.Bind{
		{Holds: binds.Runtime, Path: "/var/lib/containerd", Service: "containerd.service"},
		{Holds: binds.Logs, Path: "/var/log/pods", Service: "kubelet.service"},
	} {
		b.Data, b.Disk = "/mnt/big/data", "/mnt/big"
		units, err := b.Render(host.UnitDir)
		if err != nil {
			t.Fatal(err)
		}
		missing, data := []string{"error missing-mount"}, b.Data+"/"
		for name, c := range map[string]struct {
			files files
			open  bool
			want  []string
			says  string
		}{
			"bound":        {files: files{mountTable: bigDisk + "41 20 8:16 /data " + b.Path + " rw - xfs /dev/sdb rw\n", data: ""}},
			"not bound":    {files: files{mountTable: bigDisk, data: ""}, want: missing, says: "systemctl start " + host.MountUnitName(b.Path) + " " + b.Service},
			"used beneath": {files: files{mountTable: bigDisk, data: ""}, open: true, want: missing, says: "drain the node and reboot it"},
			"no disk":      {want: missing, says: b.Holds.Words() + " in /mnt/big/data, and nothing is mounted at /mnt/big"},
			"deleted":      {files: files{mountTable: bigDisk}, want: []string{"error leftover-bind"}, says: "/mnt/big/data has been deleted"},
		} {
			t.Run(string(b.Holds)+" "+name, func(t *testing.T) {
				o := withKubelet(t, with(files{"/k.yaml": "evictionHard: {}", b.Path + "/": ""}, c.files))
				for _, f := range units {
					if f.Link {
						link(t, o, string(f.Content), f.Path)
					} else if f.Content != nil {
						write(t, o, files{f.Path: string(f.Content)})
					}
				}
				if c.open {
					link(t, o, b.Path+"/file", "/proc/9/fd/3")
				}
				says(t, examine(t, o, c.want), c.says)
			})
		}
	}
}
