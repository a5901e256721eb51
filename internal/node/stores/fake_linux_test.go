package stores

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/internal/node/distro"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// files are a node's. A name that ends in a slash is a directory, a
// text that starts with "->" a link, and the text gone no file at all.
type files map[string]string

const (
	gone = "\x00gone"

	systemDisk = "20 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
	bigDisk    = systemDisk + "21 20 8:16 / /mnt/big rw shared:2 - xfs /dev/sdb rw\n"

	stockSocket, stockRoot = "/run/containerd/containerd.sock", "/var/lib/containerd"
	stockConfig            = "/etc/containerd/config.toml"
	kubeletConfig          = "/var/lib/kubelet/config.yaml"
	sockets                = "/proc/1/net/unix"
)

func with(all ...files) files {
	merged := files{}
	for _, f := range all {
		maps.Copy(merged, f)
	}
	return merged
}

// running is a process of root's in a unit, whose command has a blank between its words.
func running(pid int, unit, command string) files {
	proc, words := fmt.Sprintf("/proc/%d/", pid), strings.Fields(command)
	return files{
		proc + "comm": path.Base(words[0]) + "\n", proc + "cmdline": strings.Join(words, "\x00") + "\x00",
		proc + "status":    fmt.Sprintf("Name:\tx\nPPid:\t1\nUid:\t0\t0\t0\t0\nNSpid:\t%d\n", pid),
		proc + "cgroup":    "0::/system.slice/" + unit + "\n",
		proc + "mountinfo": systemDisk, proc + "ns/mnt": "->mnt:[1]", proc + "cwd": "->/", proc + "fd/": "",
	}
}

func listens(inode int, socket string) string {
	return fmt.Sprintf("0000000000000000: 00000002 00000000 00010000 0001 01 %5d %s\n", inode, socket)
}

// runtimeAt is process 50, which listens on a socket.
func runtimeAt(socket, unit, command string) files {
	accepted := "0000000000000000: 00000003 00000000 00000000 0001 03   999 " + socket + "\n"
	return with(running(50, unit, command), files{sockets: accepted + listens(700, socket), "/proc/50/fd/7": "->socket:[700]"})
}

// opened says that process 50 has its database open in a directory of a mount.
func opened(root string, mount int) files {
	return files{"/proc/50/fd/3": "->" + root + "/" + database, "/proc/50/fdinfo/3": fmt.Sprintf("pos:\t0\nflags:\t02100002\nmnt_id:\t%d\nino:\t5\n", mount)}
}

func unit(name, command string) files {
	return files{"/etc/systemd/system/" + name: "[Service]\nExecStart=" + command + "\n"}
}

func mounts(table string) files {
	return files{"/proc/1/mountinfo": table, "/proc/50/mountinfo": table}
}

// kubeletWith is process 60 and its service.
func kubeletWith(flags string) files {
	command := "/usr/bin/kubelet --config=" + kubeletConfig + " " + flags
	return with(unit("kubelet.service", command), running(60, "kubelet.service", command), files{kubeletConfig: "kind: KubeletConfiguration\n"})
}

// stock is a node with a kubelet and a containerd that are given no paths, and then these changes.
func stock(changes ...files) files {
	return with(kubeletWith(""), runtimeAt(stockSocket, "containerd.service", "/usr/bin/containerd"), opened(stockRoot, 20), with(changes...))
}

func lay(t *testing.T, all files) (*host.View, *distro.Install) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range with(running(1, "init.scope", "/sbin/systemd"), all) {
		err := os.MkdirAll(path.Dir(dir+name), 0o755)
		if target, link := strings.CutPrefix(text, "->"); link {
			err = errors.Join(err, os.Symlink(target, dir+name))
		} else if text != gone && !strings.HasSuffix(name, "/") {
			err = errors.Join(err, os.WriteFile(dir+name, []byte(text), 0o644))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	v, err := host.Host{Dir: dir}.View()
	if err != nil {
		t.Fatal(err)
	}
	in, err := distro.Read(dir)
	if err != nil && !errors.Is(err, distro.ErrNone) {
		t.Fatal(err)
	}
	return v, in
}

// fails wants an error with this text in it or in its hints, or for "" none.
func fails(t *testing.T, err error, want string) {
	t.Helper()
	switch {
	case err == nil && want != "":
		t.Errorf("no error, want %q", want)
	case err != nil && (want == "" || !strings.Contains(report.Explain(err), want)):
		t.Errorf("got %q, want %q", report.Explain(err), want)
	}
}
