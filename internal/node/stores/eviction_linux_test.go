package stores

import (
	"cmp"
	"strings"
	"testing"
)

func TestEviction(t *testing.T) {
	const root, logs = "/var/lib/kubelet", "/var/log/pods"
	bind := func(source, point string) string {
		return "30 20 8:16 " + source + " " + point + " rw - xfs /dev/sdb rw\n"
	}
	disk := func(point string) string { return "40 20 8:32 / " + point + " rw - ext4 /dev/sdc rw\n" }
	for name, c := range map[string]struct {
		mounts, logs, runtime string
		files                 files
		want                  []string
	}{
		"one disk":                 {},
		"the runtime apart":        {mounts: bind("/c", stockRoot)},
		"a root bound on itself":   {mounts: "30 20 8:1 " + root + " " + root + " rw - ext4 /dev/sda1 rw\n"},
		"both moved":               {mounts: bind("/kubelet", root), files: files{logs: "->/mnt/big/logs"}},
		"logs that are yet to be":  {mounts: bind("/kubelet", root), logs: "/mnt/big/new/logs"},
		"the kubelet alone moved":  {mounts: bind("/kubelet", root), want: []string{"at /, and the kubelet's root (" + root + ") on that at /mnt/big", "deletes images", "reroot move --log-data /mnt/big/pod-logs\n"}},
		"that name taken":          {files: files{root: "->/mnt/big/k", "/mnt/big/pod-logs/": ""}, want: []string{"--log-data /mnt/big/pod-logs-2\n"}},
		"the runtime moved too":    {mounts: bind("/kubelet", root), runtime: "/mnt/big/c", want: []string{"if logs fill /, the kubelet does not notice"}},
		"the runtime unknown":      {mounts: bind("/kubelet", root), runtime: "unknown", want: []string{"does not evict the pods that wrote them"}},
		"the logs alone moved":     {mounts: bind("/logs", logs), want: []string{"reroot move --data /mnt/big/kubelet\n"}},
		"a partition for /var/log": {mounts: disk("/var/log"), want: []string{"reroot move --log-data /var/lib/pod-logs\n"}},
		"a disk for the root":      {mounts: disk(root), want: []string{"--data DIR/kubelet --log-data DIR/pod-logs\n"}},
		"a loop of links":          {files: files{logs: "->pods"}, want: []string{"not-checked", "too many levels"}},
	} {
		t.Run(name, func(t *testing.T) {
			v, _ := lay(t, with(mounts(bigDisk+c.mounts), c.files))
			findings := Eviction(v, root, cmp.Or(c.logs, logs), strings.TrimPrefix(cmp.Or(c.runtime, stockRoot), "unknown"))
			if len(findings) != min(len(c.want), 1) {
				t.Fatalf("got %+v", findings)
			}
			for _, want := range c.want {
				if f := findings[0]; !strings.Contains(f.Rule.String()+f.Message+f.Effect+f.Remedy, want) {
					t.Errorf("%q is missing from %+v", want, f)
				}
			}
		})
	}
}

func TestEvictsForDisk(t *testing.T) {
	const memory = "evictionHard: {memory.available: 1Mi}\n"
	for _, c := range []struct {
		flags, config, dropIn string
		want                  bool
	}{
		{want: true},
		{config: memory},
		{config: "evictionHard: {nodefs.available: 0%, imagefs.available: 100%}"},
		{config: "evictionHard: {nodefs.inodesFree: 1000}", want: true},
		{config: memory + "mergeDefaultEvictionSettings: true", want: true},
		{config: memory + "evictionSoft: {nodefs.available: 9%}", want: true},
		{config: memory, dropIn: "evictionHard: {nodefs.available: 9%}", want: true},
		{dropIn: memory, want: true},
		{config: memory, flags: "--eviction-hard=memory.available<1Mi,nodefs.available<1Gi", want: true},
		{flags: "--eviction-hard=memory.available<1Mi"},
		{flags: "--eviction-hard="},
		{config: "{", want: true},
	} {
		if got := EvictsForDisk(lay(t, stock(kubeletWith("--config-dir=/d "+c.flags), files{kubeletConfig: c.config, "/d/1.conf": c.dropIn}))); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestWhere(t *testing.T) {
	v, _ := lay(t, with(files{"/linked": "->/bound"}, mounts(bigDisk+
		"22 20 8:16 /c /bound rw - xfs /dev/sdb rw\n23 20 8:1 /self /self rw - ext4 /dev/sda1 rw\n24 20 8:32 /@var /var rw - btrfs /dev/sdc rw\n")))
	for dir, want := range map[string]Site{
		"/srv/a":    {"/srv/a", "/", "ext4", "/dev/sda1", "8:1"},
		"/self":     {"/self", "/", "ext4", "/dev/sda1", "8:1"},
		"/linked/a": {"/mnt/big/c/a", "/mnt/big", "xfs", "/dev/sdb", "8:16"},
		"/mnt/big":  {"/mnt/big", "/mnt/big", "xfs", "/dev/sdb", "8:16"},
		"/var/log":  {"/var/log", "/var", "btrfs", "/dev/sdc", "8:32"},
	} {
		if got, err := Where(v, dir); err != nil || got != want {
			t.Errorf("%s: got %+v, %v", dir, got, err)
		}
	}
}
