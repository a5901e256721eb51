package move

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
	"github.com/reroot-project/reroot/test/standin"
)

const (
	runtimeRoot = "/var/lib/containerd"
	logRoot     = "/var/log/pods"
	bigRuntime  = bigDisk + "/containerd"
	bigLogs     = bigDisk + "/pod-logs"
	snapshots   = "io.containerd.snapshotter.v1.overlayfs/snapshots"
)

// A tree is one of the three directories that fill a node's disk.
type tree struct{ holds, flag, name, data string }

// A store is a node with a pod of the image [standin.Layered].
type store struct {
	node
	// service runs the kubelet, and runtime containerd, which listens on socket.
	service, runtime, socket string
	kubelet, images, logs    tree
	pod                      standin.Counter
}

func (s *store) all() []tree { return []tree{s.kubelet, s.images, s.logs} }

// flagsFor returns those of a move of these trees.
func flagsFor(trees ...tree) (flags []string) {
	for _, tr := range trees {
		flags = append(flags, tr.flag, tr.data)
	}
	return append(flags, "--stop-pods")
}

func storeOf(n node, root, images string) *store {
	return &store{
		node: n, service: "kubelet", runtime: "containerd", socket: "/run/containerd/containerd.sock",
		kubelet: tree{"kubelet", "--data", root, bigRoot}, images: tree{"runtime", "--runtime-data", images, bigRuntime}, logs: tree{"logs", "--log-data", logRoot, bigLogs},
	}
}

// start gives a fresh node a kubelet, and no image but [standin.Layered]. The files that
// the lab gave it are other nodes' too, and change whenever one of those comes or goes.
func (s *store) start(t *testing.T) *store {
	t.Helper()
	s.Sh(t, `systemctl stop containerd; rm -r "$1"; sed -i "s,$2,$3," /etc/containerd/config.toml; systemctl start containerd`, runtimeRoot, lab.Busybox, standin.Layered)
	s.load(t, standin.Layered)
	s.Start(t, lab.Default)
	s.addPod(t)
	return s
}

func (s *store) load(t *testing.T, name string) {
	t.Helper()
	standin.LoadLayered(t, s.Node, s.socket, name)
}

func (s *store) addPod(t *testing.T) {
	t.Helper()
	s.pod = standin.RunCounter(t, s.Node, s.Name, standin.Layered)
}

func (s *store) restarts(t *testing.T, gently bool, do func(), others ...standin.Counter) {
	t.Helper()
	// A runtime that stops with the kubelet is not there to write the last lines.
	standin.Restart(t, gently && s.runtime != s.service, do, append(others, s.pod)...)
}

// hasMoved wants these trees bound to their new places, and the others plain directories.
func (s *store) hasMoved(t *testing.T, moved ...tree) {
	t.Helper()
	for _, tr := range s.all() {
		if slices.Contains(moved, tr) {
			s.Sh(t, `set -x; test ! -L "$1"; mountpoint "$1"; test "$1" -ef "$2"`, tr.name, tr.data)
		} else {
			s.Sh(t, `set -x; test ! -L "$1"; test "$(findmnt -no TARGET -T "$1")" = /; test ! -e "$1.reroot-old"`, tr.name)
		}
	}
}

// probe is a directory in a tree that its owner leaves alone, relative to the tree.
func (s *store) probe(tr tree) string {
	return map[tree]string{
		s.kubelet: emptyDir(".", s.pod.Pod, "disk"),
		s.images:  "io.containerd.content.v1.content",
		s.logs:    fmt.Sprintf("default_%s_%s", s.pod.Name, s.pod.UID),
	}[tr] + "/probe"
}

// changeBetweenPasses has files change when the kubelet stops, which is after the early copy and before
// the last. One keeps its size and its time. The function that is returned wants the changes in the new places.
func (s *store) changeBetweenPasses(t *testing.T, trees ...tree) (arrived func()) {
	t.Helper()
	script := "rm /run/between.sh\n"
	for _, tr := range trees {
		s.Sh(t, `mkdir -p "$1"; cd "$1"; rm -f ./*; echo early >changed; echo early >deleted`, tr.name+"/"+s.probe(tr))
		script += fmt.Sprintf(`cd %s/%s; cat %s/%[2]s/changed >added; touch -r changed added; echo later >changed; touch -r added changed; rm deleted`+"\n",
			tr.name, s.probe(tr), tr.data)
	}
	s.WriteFile(t, "/run/between.sh", script)
	s.WriteFile(t, "/run/systemd/system/"+s.service+".service.d/between.conf", "[Service]\nExecStopPost=-/bin/sh /run/between.sh\n")
	s.Run(t, "systemctl", "daemon-reload")
	return func() {
		t.Helper()
		for _, tr := range trees {
			// What was added is what the new place held between the passes.
			want(t, "the changes in "+tr.data, s.Sh(t, `cd "$1"; grep -H ^ *`, tr.data+"/"+s.probe(tr)), "added:early\nchanged:later")
		}
	}
}

// bytesIn counts what is on the file system of the first directory.
func (n node) bytesIn(t *testing.T, dirs ...string) int64 {
	t.Helper()
	size, err := strconv.ParseInt(n.Sh(t, `du -xscB1 "$@" | tail -n1 | cut -f1`, dirs...), 10, 64)
	if err != nil {
		t.Fatal(err)
	}
	return size
}

// services changes whenever the kubelet or the runtime is restarted.
func (s *store) services(t *testing.T) string {
	t.Helper()
	return s.Run(t, "systemctl", "show", "-p", "InvocationID", s.service, s.runtime)
}

// leftOfMoves lists the units, mounts, journal and old copies that moves have left.
func (s *store) leftOfMoves(t *testing.T) string {
	t.Helper()
	return s.Sh(t, `find /etc/systemd /var/lib /var/log -maxdepth 3 -name '*reroot-*' -o -name 'var-*.mount' -o -name move.json
		for name; do findmnt -no TARGET "$name" || true; done`, s.kubelet.name, s.images.name, s.logs.name)
}
