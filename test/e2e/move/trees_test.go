package move

import (
	"slices"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
	"github.com/reroot-project/reroot/test/standin"
)

// TestTrees has the stories of images and logs that [threeTrees] leaves out.
func TestTrees(t *testing.T) {
	lab.NeedLong(t)
	runParts(t, append(treeSweepParts(), part{"alone", eachTreeAlone}, part{"unfit", unfitDisks}, part{"elsewhere", treesElsewhere},
		part{"linked", linkedTrees}, part{"others", othersInTheTrees}, part{"docker", anotherRuntime}))
}

func threeTrees(t *testing.T, n node) {
	s := storeOf(n, standard, runtimeRoot).start(t)
	unit, disk := n.Disk(t, bigDisk, 64)
	s.movesForGood(t)

	s.restarts(t, false, func() { s.bootWithoutDisk(t, unit, disk) })
	s.restarts(t, true, func() { s.move(t, 0, "unbound", "--unbind", "--stop-pods", "--apply") })
	s.hasMoved(t)
	want(t, "what is left of the binds", s.leftOfMoves(t), "")
}

// movesForGood moves all three trees, rolls back, moves them again, finishes and reboots.
func (s *store) movesForGood(t *testing.T) {
	s.plansSizes(t)

	arrived := s.changeBetweenPasses(t, s.all()...)
	s.restarts(t, true, func() { s.apply(t, flagsFor(s.all()...)...) })
	s.hasMoved(t, s.all()...)
	arrived()
	s.rollbackKeepsWhatCameSince(t)

	s.restarts(t, true, func() { s.apply(t, flagsFor(s.all()...)...) })
	s.finishFreesTheDisk(t)
	s.restarts(t, false, func() { s.Reboot(t) })
	s.hasMoved(t, s.all()...)
}

// plansSizes wants a move of the kubelet alone to say that it frees next to nothing.
func (s *store) plansSizes(t *testing.T) {
	s.Sh(t, `head -c 300K /dev/urandom >"$1"; head -c 700K /dev/urandom >"$2"`, s.kubelet.name+"/"+s.probe(s.kubelet)+".bulk", s.logs.name+"/"+s.probe(s.logs)+".bulk")
	plan := s.move(t, 0, "planned", flagsFor(s.kubelet)...)
	if len(plan.Trees) != len(s.all()) {
		t.Fatalf("the plan has the trees %+v", plan.Trees)
	}
	text := s.try(t, flagsFor(s.kubelet)...).OK(t)
	for i, tr := range s.all() {
		to, disk, says := tr.name, "/", "stays on /"
		if tr == s.kubelet {
			to, disk, says = tr.data, bigDisk, tr.data
		}
		got, size := plan.Trees[i], s.bytesIn(t, tr.name)
		if got.Holds != tr.holds || got.Name != tr.name || got.From != tr.name || got.To != to || got.Disk != disk || got.Bytes < size*9/10 || got.Bytes > size*11/10 {
			t.Errorf("du gives %s %d bytes, and the plan has %+v", tr.name, size, got)
		}
		if !slices.ContainsFunc(strings.Split(text, "\n"), func(line string) bool {
			return strings.Contains(line, tr.name) && strings.Contains(line, "iB") && strings.Contains(line, says)
		}) {
			t.Errorf("no line has %s, a size and %q:\n%s", tr.name, says, text)
		}
	}
	want(t, "what the plans have left", s.leftOfMoves(t)+s.Run(t, "ls", "-A", bigDisk), "lost+found")
}

// rollbackKeepsWhatCameSince has an image, a pod and a log that only the new disk knows.
func (s *store) rollbackKeepsWhatCameSince(t *testing.T) {
	const later = "lab.test/later:1"
	s.load(t, later)
	pod := standin.RunCounter(t, s.Node, s.Name+"-later", later)
	s.restarts(t, true, func() { s.move(t, 0, "rolled-back", "--rollback", "--stop-pods") }, pod)
	s.hasMoved(t)
	want(t, "what the rollback has left", s.leftOfMoves(t)+s.Run(t, "ls", "-A", bigDisk), "lost+found")
	s.Lab.Kubectl(t, "delete", "pod", pod.Name)
}

func (s *store) finishFreesTheDisk(t *testing.T) {
	images, before, services := s.bytesIn(t, s.images.data), s.bytesIn(t, "/var"), s.services(t)
	if r := s.move(t, 0, "finished", "--finish"); slices.ContainsFunc(r.Findings, func(f finding) bool { return f.Rule == "kept-files" }) {
		t.Errorf("%+v", r.Findings)
	}
	if after := s.bytesIn(t, "/var"); before-after < images*3/4 {
		t.Errorf("the old disk held %d bytes and holds %d, and the images take %d", before, after, images)
	}
	want(t, "the old copies", s.Sh(t, "find /var -xdev -name '*.reroot-old'"), "")
	want(t, "the services after --finish", s.services(t), services)
}

// bootWithoutDisk ends with the disk back.
func (s *store) bootWithoutDisk(t *testing.T, unit, disk string) {
	s.Sh(t, unplug, unit, disk)
	s.Reboot(t)
	s.settled(t)
	if s.Try(t, "systemctl", "start", s.runtime).Code == 0 || s.Try(t, "test", "-e", s.socket).Code == 0 {
		t.Fatal("the runtime started without its disk")
	}
	want(t, "the bare directories", s.Sh(t, `find "$@" -mindepth 1`, s.images.name, s.logs.name, bigDisk), "")
	s.Run(t, "mv", "/unplugged", disk)
	s.Reboot(t)
}

// eachTreeAlone adds one tree after another, so that later moves meet the binds of earlier ones.
func eachTreeAlone(t *testing.T, n node) {
	s := storeOf(n, standard, runtimeRoot).start(t)
	unit, disk := n.Disk(t, bigDisk, 64)
	for _, tr := range s.all() {
		s.refuses(t, "running-pods", "default/"+n.Name, tr.flag, tr.data)
		arrived := s.changeBetweenPasses(t, tr)
		s.restarts(t, true, func() { s.apply(t, flagsFor(tr)...) })
		s.hasMoved(t, tr)
		arrived()
		if s.move(t, 0, "applied", append(flagsFor(tr), "--apply")...).Changed {
			t.Error("a rerun changed the node")
		}
		s.restarts(t, true, func() { s.move(t, 0, "rolled-back", "--rollback", "--stop-pods") })
		s.hasMoved(t)
		want(t, "what the rollback has left", s.leftOfMoves(t)+s.Run(t, "ls", "-A", bigDisk), "lost+found")
	}

	var moved []tree
	for _, tr := range []tree{s.logs, s.images, s.kubelet} {
		s.restarts(t, true, func() { s.apply(t, flagsFor(tr)...) })
		s.move(t, 0, "finished", "--finish")
		if s.move(t, 0, "unchanged", append(flagsFor(tr), "--apply")...).Changed {
			t.Error("a rerun changed the node")
		}
		moved = append(moved, tr)
		if tr == s.images {
			s.restarts(t, false, func() { s.bootWithoutDisk(t, unit, disk) })
		} else {
			s.restarts(t, false, func() { s.Reboot(t) })
		}
		s.hasMoved(t, moved...)
		s.sound(t)
	}

	// A second move replaces a bind.
	s.images.data = "/srv/images"
	s.restarts(t, true, func() { s.apply(t, flagsFor(s.all()...)...) })
	s.move(t, 0, "finished", "--finish")
	s.hasMoved(t, s.all()...)
	want(t, "the first copy", s.Run(t, "ls", "-A", bigRuntime), "")
	s.restarts(t, true, func() { s.move(t, 0, "unbound", "--unbind", "--stop-pods", "--apply") })
	s.restarts(t, false, func() { s.Reboot(t) })
	s.hasMoved(t)
	want(t, "what is left of the binds", s.leftOfMoves(t), "")
}

// unfitDisks has one that shows by its type that it cannot hold snapshots, and one that shows it only when it is tried.
func unfitDisks(t *testing.T, n node) {
	s := storeOf(n, standard, runtimeRoot).start(t)
	services := s.services(t)
	s.Sh(t, `mkdir -p /layers/lower /layers/upper /layers/work "$1"; mount -t overlay -o lowerdir=/layers/lower,upperdir=/layers/upper,workdir=/layers/work overlay "$1"`, bigDisk)
	s.refuses(t, "runtime", "overlay", flagsFor(s.all()...)...)
	want(t, "the overlay", s.Sh(t, `ls -A "$1"; umount "$1"`, bigDisk), "")

	n.Disk(t, bigDisk, 64, "-O", "^filetype")
	if ran := s.try(t, append(flagsFor(s.all()...), "--apply")...); ran.Code == 0 || !strings.Contains(ran.Stdout+ran.Stderr, "d_type") {
		t.Error(ran)
	}
	want(t, "what the refusals have left", s.leftOfMoves(t)+s.Run(t, "ls", "-A", bigDisk), "lost+found")
	want(t, "the services", s.services(t), services)
	if s.pod.Starts(t) != 1 {
		t.Error("the pod was restarted")
	}

	// The other two trees need no such file system.
	s.restarts(t, true, func() { s.apply(t, flagsFor(s.kubelet, s.logs)...) })
	s.hasMoved(t, s.kubelet, s.logs)
}

// treesElsewhere has both directories where only the runtime's and the kubelet's settings tell.
func treesElsewhere(t *testing.T, n node) {
	s := storeOf(n, standard, "/srv/images")
	s.logs.name = "/srv/logs"
	s.Sh(t, `sed -i "1a root = '$1'" /etc/containerd/config.toml; echo "podLogsDir: $2" >>/etc/kubernetes/kubelet.yaml`, s.images.name, s.logs.name)
	s.start(t)
	s.Run(t, "mkdir", "-p", bigDisk)
	s.restarts(t, true, func() { s.apply(t, flagsFor(s.images, s.logs)...) })
	s.move(t, 0, "finished", "--finish")
	s.restarts(t, false, func() { s.Reboot(t) })
	s.hasMoved(t, s.images, s.logs)
}

// linkedTrees has the images and the logs as people move them by hand.
func linkedTrees(t *testing.T, n node) {
	s := storeOf(n, standard, runtimeRoot).start(t)
	s.Sh(t, `mkdir -p "$4" /srv; systemctl stop kubelet containerd; mv "$1" "$2"; ln -s "$2" "$1"; mv "$3" /srv/logs; ln -s /srv/logs "$3"; systemctl start containerd kubelet`,
		runtimeRoot, bigRuntime, logRoot, bigDisk)
	s.runsOn(t, standard, standard)
	const inode = "stat -c %i " + bigRuntime + "/" + snapshots
	before := s.Sh(t, inode)

	s.restarts(t, true, func() { s.apply(t, flagsFor(s.images, s.logs)...) })
	s.hasMoved(t, s.images, s.logs)
	s.restarts(t, true, func() { s.move(t, 0, "rolled-back", "--rollback", "--stop-pods") })
	want(t, "the links", s.Run(t, "readlink", runtimeRoot, logRoot), bigRuntime+"\n/srv/logs")

	s.restarts(t, true, func() { s.apply(t, flagsFor(s.images, s.logs)...) })
	s.move(t, 0, "finished", "--finish")
	s.restarts(t, false, func() { s.Reboot(t) })
	s.hasMoved(t, s.images, s.logs)
	want(t, "the snapshots' inode", s.Sh(t, inode), before)
	want(t, "the first copy of the logs", s.Run(t, "ls", "-A", "/srv/logs"), "")
}

// othersInTheTrees has targets that overlap, and users of the trees that are no pod's.
func othersInTheTrees(t *testing.T, n node) {
	s := storeOf(n, standard, runtimeRoot).start(t)
	s.Run(t, "mkdir", "-p", bigDisk)
	s.refuses(t, "target", "two uses", "--runtime-data", bigRoot, "--log-data", bigRoot, "--stop-pods")
	s.refuses(t, "target", "lies inside", "--data", bigRoot, "--runtime-data", bigRoot+"/images", "--stop-pods")
	s.refuses(t, "target", "lies inside", "--runtime-data", logRoot+"/images", "--stop-pods")
	s.refuses(t, "target", "lies inside", "--log-data", runtimeRoot+"/logs", "--stop-pods")

	s.Sh(t, `mkdir "$1/nested"; mount -t tmpfs nested "$1/nested"`, runtimeRoot)
	s.refuses(t, "mounts", "nested", flagsFor(s.images)...)
	s.Run(t, "umount", runtimeRoot+"/nested")

	s.Run(t, "ctr", "-n", "k8s.io", "run", "-d", "--null-io", "--cpu-shares", "0", standin.Layered, "stranger")
	s.refuses(t, "runtime", "no pod's", flagsFor(s.images)...)
	s.Run(t, "ctr", "-n", "k8s.io", "tasks", "rm", "-f", "stranger")

	// Each has a cgroup of its own, as a service would.
	s.WriteFile(t, "/run/systemd/system/writer.service", "[Service]\nExecStart=/bin/sleep inf\nStandardOutput=append:"+runtimeRoot+"/notes\nType=exec\n")
	s.WriteFile(t, "/run/systemd/system/agent.service", "[Service]\nExecStart=/bin/sleep inf\nType=exec\nStandardInput=file:"+s.Sh(t, `ls "$1"/*/main/0.log`, logRoot)+"\n")
	s.Run(t, "systemctl", "start", "writer", "agent")
	s.refuses(t, "runtime", "for writing", flagsFor(s.images)...)
	s.Run(t, "systemctl", "stop", "writer")

	s.restarts(t, true, func() { s.apply(t, flagsFor(s.images, s.logs)...).says(t, "may go on watching the old copy") })
	s.hasMoved(t, s.images, s.logs)
}

// anotherRuntime has containerd behind the socket by which Docker is known, and follows the steps by hand.
func anotherRuntime(t *testing.T, n node) {
	lab.Need(t, "rsync")
	s := storeOf(n, standard, runtimeRoot).start(t)
	s.Disk(t, bigDisk, 64)
	s.Sh(t, `mkdir -p /opt; ln -s "$1" /opt/cri-dockerd.sock`, s.socket)
	s.Start(t, lab.Default, "--container-runtime-endpoint=unix:///opt/cri-dockerd.sock")
	s.runsOn(t, standard, standard)
	refusal := s.refuses(t, "runtime", "Docker", flagsFor(s.all()...)...).finds(t, "runtime")
	s.restarts(t, true, func() { s.apply(t, flagsFor(s.kubelet, s.logs)...) })

	s.restarts(t, false, func() {
		s.Sh(t, `systemctl stop kubelet; while tasks=$(ctr -n k8s.io tasks ls -q); test "$tasks"; do ctr -n k8s.io tasks rm -f $tasks || true; done
			systemctl stop containerd
			`+refusal.advised(t, "rsync", 0)+` "$1/" "$2"; echo "$2 $1 none bind" >>/etc/fstab; mkdir -p /etc/systemd/system/containerd.service.d
			printf '[Unit]\nRequiresMountsFor=%s\n' "$1" >/etc/systemd/system/containerd.service.d/disk.conf`, runtimeRoot, bigRuntime)
		s.Reboot(t)
	})
	s.hasMoved(t, s.all()...)
}

// treesOfK0s has the runtime that k0s starts, whose data lies in the directory that a reset deletes.
func treesOfK0s(t *testing.T, w k0sWorker) {
	s := storeOf(w.node, k0sRoot, "/var/lib/k0s/containerd")
	s.service, s.runtime, s.socket = k0sService, k0sService, "/run/k0s/containerd.sock"
	unit, disk := w.Disk(t, bigDisk, 512)
	w.start(t, k0sRoot, k0sRoot)
	w.WaitReady(t)
	s.load(t, standin.Layered)
	s.addPod(t)
	s.movesForGood(t)
	s.sound(t)
	s.restarts(t, false, func() { s.bootWithoutDisk(t, unit, disk) })

	s.Lab.Kubectl(t, "delete", "pod", s.pod.Name)
	w.reset(t)
	w.start(t, k0sRoot, k0sRoot)
	w.heardFrom(t, k0sService)
	s.load(t, standin.Layered)
	s.addPod(t)
	w.follow(t, w.doctor(t).finds(t, "leftover-bind"))
	s.restarts(t, false, func() { s.Reboot(t) })
	w.sound(t)
}
