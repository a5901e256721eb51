package host

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

// A process is one in a fake /proc.
type process struct {
	parent                     int
	namespace, mounts, command string // "" for what cannot be read
}

func withProcesses(t *testing.T, all map[int]process) Host {
	h := Host{Dir: t.TempDir()}
	for pid, p := range all {
		dir := h.Local(fmt.Sprint("/proc/", pid))
		put(dir+"/status", fmt.Sprintf("Name:\t%s\nPPid:\t%d\n", p.command, p.parent))
		put(dir+"/cmdline", p.command)
		put(dir+"/ns/pid", "")
		if p.mounts != "" {
			put(dir+"/mountinfo", p.mounts)
		}
		if p.namespace != "" {
			check(os.Symlink(p.namespace, dir+"/ns/mnt"))
		}
	}
	return h
}

func TestContainers(t *testing.T) {
	const (
		a, b, c = "aaaaaaaa-0000-4000-8000-000000000000", "bbbbbbbb-0000-4000-8000-000000000000", "cccccccc-0000-4000-8000-000000000000"
		image   = "1 0 0:70 / / rw - overlay overlay rw\n"
		// onNode has a pod's file mounted, as a subPath may cause.
		onNode = "1 0 8:1 / / rw - ext4 d rw\n2 1 8:1 /k/pods/" + a + "/etc-hosts /srv/hosts rw - ext4 d rw\n"
	)
	showing := func(file string) string { return image + "2 1 8:1 " + file + " /etc/hosts rw - ext4 d rw\n" }
	h := withProcesses(t, map[int]process{
		1:  {0, "node", onNode, "init"},
		2:  {1, "node", onNode, "containerd-shim"},
		3:  {1, "a sandboxed service", onNode, ""},
		4:  {2, "sandbox", image, "pause"},
		5:  {2, "registrar", showing("/k/pods/" + a + "/etc-hosts"), "sh\x00-c\x00r --kubelet-registration-path=$P"},
		6:  {5, "registrar", showing("/k/pods/" + a + "/etc-hosts"), "r\x00--kubelet-registration-path\x00/k/csi.sock"},
		7:  {2, "ending", "", ""},
		8:  {7, "ending", showing("/k/pods/" + b + "/containers/x/0f//deleted"), ""},
		9:  {2, "", showing("/k/pods/by-hand/etc-hosts"), ""},
		10: {2, "another kubelet's", showing("/old/pods/" + c + "/etc-hosts"), ""},
		11: {1, "docker's", showing("/var/lib/docker/containers/0f/hosts"), ""},
	})
	write := func(name, text string) { put(h.Local(name), text) }
	write("/k/pods/"+a+"/etc-hosts", "")
	write("/proc/2/cwd/init.pid", "4")
	write("/proc/2/cwd/config.json", `{"annotations": {"io.kubernetes.cri.container-type": "sandbox", "io.kubernetes.cri.sandbox-log-directory": "/l/ns_pod_`+a+`"}}`)
	v, err := h.View()
	if err != nil {
		t.Fatal(err)
	}
	describe := func(found []Container, err error) string {
		var all []string
		for _, c := range found {
			endpoint, _ := v.Endpoint(c)
			all = append(all, strings.TrimSpace(fmt.Sprintln(c.PodUID[:2], c.Leaders, c.PIDs, c.Sandbox, endpoint)))
		}
		return fmt.Sprintf("%s; failed: %t", strings.Join(all, ", "), err != nil)
	}
	const both = "aa [5] [5 6] false /k/csi.sock, bb [7] [7 8] false, "
	for _, failed := range []string{"; failed: false", "; failed: true"} {
		if got, want := describe(v.ContainersOf("/k")), "aa [4] [4] true, "+both+"by [9] [9] false"+failed; got != want {
			t.Errorf("of one kubelet: got %s, want %s", got, want)
		}
		if got, want := describe(v.Containers()), both+"cc [10] [10] false"+failed; got != want {
			t.Errorf("of any: got %s, want %s", got, want)
		}
		write("/proc/12/mountinfo/unreadable", "")
	}
}

func TestStrangers(t *testing.T) {
	const (
		uid   = "aaaaaaaa-0000-4000-8000-000000000000"
		node  = "1 0 8:1 / / rw - ext4 d rw\n"
		image = "1 0 0:70 / / rw - overlay overlay rw,lowerdir=1/fs,upperdir=/images/2/fs\n"
		pod   = image + "2 1 8:1 /k/pods/" + uid + "/etc-hosts /etc/hosts rw - ext4 d rw\n"
	)
	h := withProcesses(t, map[int]process{
		1: {0, "node", node, "init"},
		2: {1, "node", node, "containerd-shim"},
		3: {2, "a pod's", pod, "app"},
		4: {2, "ctr's", image, "sh"},
		5: {4, "ctr's", image, "sleep"},
		6: {2, "node", node, "runc"},
		7: {6, "a sandbox to be", image, "runc:[2:INIT]"},
		8: {2, "of another runtime", strings.Replace(image, "/images", "/images2", 1), "app"},
		9: {1, "of the native snapshotter", "1 0 8:1 /images/3 / rw - ext4 d rw\n", "app"},
	})
	put(h.Local("/k/pods/"+uid+"/etc-hosts"), "")
	got := must(must(h.View()).Strangers("/k", "/images"))
	if slices.Sort(got); !slices.Equal(got, []int{4, 9}) {
		t.Errorf("got the processes %v", got)
	}
}
