package move

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/reroot-project/reroot/test/lab"
)

const faultyDir = "internal/node/move/testdata/faulty"

// A sweep fails one job on one node, with the program in faultyDir.
type sweep struct {
	node
	program    string
	from       lab.Layout
	root, data string
	// store is set if all three trees move.
	store *store
}

func sweepParts() []part {
	var parts []part
	for _, job := range []struct {
		name string
		sweep
	}{
		{"name", sweep{from: lab.K0s, root: standard, data: k0sRoot}},
		{"disk", sweep{from: lab.Default, root: standard, data: bigRoot}},
		{"root", sweep{from: lab.Default, root: bigRoot, data: bigRoot}},
	} {
		start := func(t *testing.T, n node) sweep { return job.start(t, n, faultyProgram(t, n)) }
		parts = append(parts,
			part{"sweep-" + job.name, func(t *testing.T, n node) { start(t, n).everyChange(t) }},
			part{"undo-" + job.name, func(t *testing.T, n node) { start(t, n).rollbackFromEveryStep(t) }})
	}
	other := sweep{from: lab.Default, root: standard, data: bigRoot}
	return append(parts,
		part{"sweep-first", func(t *testing.T, n node) { other.start(t, n, faultyProgram(t, n)).ofTheFirstRelease(t) }},
		part{"sweep-unbind", func(t *testing.T, n node) { other.start(t, n, faultyProgram(t, n)).unbinding(t) }},
		part{"planted", plantedBug})
}

// treeSweepParts move all three trees. A file in each changes before every run and between its passes, if its owner runs.
func treeSweepParts() []part {
	start := func(t *testing.T, n node) sweep {
		st := storeOf(n, standard, runtimeRoot).start(t)
		s := sweep{node: n, program: faultyProgram(t, n), from: lab.Default, root: standard, data: bigRoot, store: st}
		s.lay(t, st.pod.Pod)
		for _, tr := range st.all() {
			line := []string{tr.holds, tr.name, tr.data, st.probe(tr)}
			if tr == st.images { // the image's layers, packed and unpacked
				line = append(line, "io.containerd.content.v1.content/blobs", snapshots+"/1/fs", snapshots+"/2/fs")
			}
			n.Sh(t, `echo "$@" >>/sweep/trees`, line...)
		}
		return s
	}
	return []part{
		{"sweep-trees", func(t *testing.T, n node) { start(t, n).everyChange(t) }},
		{"undo-trees", func(t *testing.T, n node) { start(t, n).rollbackFromEveryStep(t) }},
		{"unbind-trees", func(t *testing.T, n node) { start(t, n).unbinding(t) }},
	}
}

func faultyProgram(t *testing.T, n node) string {
	return n.Lab.Install(t, "faulty", lab.Build(t, faultyDir))
}

// start gives the node a kubelet, a pod and data, and keeps a copy of the data.
func (s sweep) start(t *testing.T, n node, program string) sweep {
	s.node, s.program = n, program
	n.Start(t, s.from)
	s.lay(t, n.keeper(t))
	return s
}

func (s sweep) lay(t *testing.T, pod corev1.Pod) {
	// All labs share a few loop devices, so only the jobs that are about a disk get one.
	if s.Run(t, "mkdir", "-p", bigDisk); s.Name == "sweep-disk" || s.Name == "sweep-trees" {
		s.Disk(t, bigDisk, 64)
	}
	s.Sh(t, `mkdir /sweep; cd "$1"; mkdir -p "$2/sub"; head -c 1100K /dev/urandom >"$2/data"; ln "$2/data" "$2/sub/twin"
		cp "$2/data" /sweep/expected; ls "$2/data" "$2/sub/twin" >/sweep/names`, s.from.Root, emptyDir(".", pod, "disk"))
}

// works waits for the pod.
func (s sweep) works(t *testing.T) {
	t.Helper()
	if s.store != nil {
		s.store.pod.Starts(t)
	} else {
		s.inKeeper(t, "true")
	}
}

func (s sweep) faulty(t *testing.T, command string, flags ...string) lab.Result {
	t.Helper()
	copies := strings.Join([]string{s.from.Root, s.data, aside}, ",")
	// A sweep starts the program a thousand times, and much of that would go to the runtime's threads.
	return s.Try(t, slices.Concat([]string{"env", "GOMAXPROCS=1", "GOGC=300", s.program, command, "-root", s.root, "-data", s.data, "-copies", copies}, flags)...)
}

// crawl fails every change of an action in turn, each time resuming from the
// last failure. The program checks the data and any running kubelet's root
// after each. The node reboots whenever its disk is in a state that it has not
// booted from, and is checked again. The result is that of the first bad check.
func (s sweep) crawl(t *testing.T, flags ...string) lab.Result {
	t.Helper()
	s.Run(t, "rm", "-f", "/sweep/failed")
	for reboots := 0; ; reboots++ {
		ran := s.faulty(t, "crawl", flags...)
		if ran.Code != 0 || strings.TrimSpace(ran.Stdout) == "done" {
			t.Logf("%q: %s failures and %d reboots", flags, s.Sh(t, "grep -c . /sweep/failed"), reboots)
			ran.Stderr += "after the " + s.Sh(t, "tail -n1 /sweep/failed")
			return ran
		}
		if s.Reboot(t); s.settled(t) {
			lab.Until(t, "the kubelet on "+s.Name, func() error { return s.Try(t, "grep", "-q", "/pod-resources/", "/proc/net/unix").Err() })
		} else {
			s.Sh(t, "ls /etc/systemd/system/kubelet.service.d/reroot-hold.conf")
		}
		if ran = s.faulty(t, "check"); ran.Code != 0 {
			ran.Stderr += "after a reboot and the " + s.Sh(t, "tail -n1 /sweep/failed")
			return ran
		}
	}
}

func (s sweep) everyChange(t *testing.T) {
	// Kills come first and take the reboots, so that the errors meet a node with a running pod.
	for _, faults := range []string{"kill", "EIO,ENOSPC"} {
		s.works(t)
		s.crawl(t, "-action", "apply", "-faults", faults).OK(t)
		s.runsOn(t, s.root, s.data)
		// From here on the old copy is not whole.
		s.Sh(t, `echo "$2" | tee -a /sweep/expected >>"$1/$(head -n1 /sweep/names)"`, s.root, faults)
		s.works(t)
		clear := s.writeToOldCopy(t)
		s.crawl(t, "-action", "rollback", "-faults", faults).OK(t)
		s.runsOn(t, s.from.Root, s.from.Root)
		clear()
	}
	s.faulty(t, "once", "-faults", "").OK(t)
	if s.finishing(t); s.store != nil {
		s.store.hasMoved(t, s.store.all()...)
		s.works(t)
	}
}

// finishing wants nothing left of the old copy but what was written to it.
func (s sweep) finishing(t *testing.T) {
	clear := s.writeToOldCopy(t)
	s.crawl(t, "-action", "finish", "-faults", "kill,EIO,ENOSPC").OK(t)
	s.runsOn(t, s.root, s.data)
	clear()
	s.Sh(t, `test ! -e "$1"; test ! -e "$2" || rmdir "$2"`, journal, aside)
}

// writeToOldCopy writes a file that every check then looks for. It goes in an
// entry that a rollback replaces. The function that is returned deletes it.
func (s sweep) writeToOldCopy(t *testing.T) (clear func()) {
	dir := aside + "/device-plugins"
	if s.root != standard {
		dir = standard + "/pod-resources"
	}
	s.Sh(t, `echo late >"$1/late-write"; echo late-write >/sweep/late`, dir)
	return func() {
		s.Sh(t, `rm /sweep/late; f=$(find "$1" "$1.reroot-old" -name late-write 2>/dev/null | head -n1); rm -r "${f%/*}"; rmdir "$1"/reroot-kept-* 2>/dev/null || true`, standard)
	}
}

// ofTheFirstRelease takes up that release's journal and units in each way that there is.
func (s sweep) ofTheFirstRelease(t *testing.T) {
	const faults = "kill,EIO"
	s.movedByFirstRelease(t, "disk", "health")
	clear := s.writeToOldCopy(t)
	s.crawl(t, "-action", "rollback", "-faults", faults).OK(t)
	s.runsOn(t, standard, standard)
	clear()

	s.movedByFirstRelease(t, "disk", "set-aside")
	s.crawl(t, "-action", "apply", "-faults", "EIO").OK(t)
	s.runsOn(t, standard, bigRoot)
	s.crawl(t, "-action", "upkeep", "-faults", faults).OK(t)
	s.parted(t, standard, bigRoot)
	s.finishing(t)
}

func (s sweep) unbinding(t *testing.T) {
	s.faulty(t, "once", "-faults", "").OK(t)
	s.faulty(t, "once", "-action", "finish", "-faults", "").OK(t)
	s.works(t)
	s.crawl(t, "-action", "unbind", "-faults", "kill,EIO").OK(t)
	s.runsOn(t, standard, standard)
	if s.store != nil {
		s.store.hasMoved(t)
		s.works(t)
	}
	s.unbound(t)
}

// rollbackFromEveryStep kills the move when a step is done but not yet recorded,
// a step later each time, and rolls back.
func (s sweep) rollbackFromEveryStep(t *testing.T) {
	const snapshot = "find /etc/systemd /etc/default " + bigDisk + " ! -type d -exec cksum {} +; ls -d /var/lib/kubelet* " + runtimeRoot + "* " + logRoot + "*; " +
		"for name in " + standard + " " + runtimeRoot + " " + logRoot + "; do findmnt $name || true; done"
	before := s.Sh(t, snapshot)
	steps := 0
	for ; ; steps++ {
		ran := s.faulty(t, "once", "-only", `rename to "`+journal)
		if ran.Code == 0 {
			break
		} else if ran.Stderr != "" && !strings.Contains(ran.Stderr, "Killed") {
			t.Fatal(ran)
		}
		s.faulty(t, "check").OK(t)
		s.faulty(t, "once", "-action", "rollback", "-faults", "").OK(t)
		s.runsOn(t, s.from.Root, s.from.Root)
		s.faulty(t, "check").OK(t)
		want(t, "the node after a rollback from "+s.Sh(t, "tail -n1 /sweep/failed"), s.Sh(t, snapshot), before)
	}
	if steps < 12 {
		t.Errorf("the move was killed only %d times", steps)
	}
}

// plantedBug takes the hold out of the program. An undisturbed move would never show that.
func plantedBug(t *testing.T, n node) {
	const right, wrong = "l.add(stop, stepHold,", "l.add(false, stepHold,"
	source := filepath.Join(lab.Repo(t), "internal/node/move/steps_linux.go")
	text, err := os.ReadFile(source)
	if err != nil || !strings.Contains(string(text), right) {
		t.Fatalf("%s has no %q to spoil (%v)", source, right, err)
	}
	overlay, err := json.Marshal(struct{ Replace map[string]string }{
		map[string]string{source: n.Lab.WriteFile(t, "planted.go", strings.Replace(string(text), right, wrong, 1))},
	})
	if err != nil {
		t.Fatal(err)
	}
	program := filepath.Join(n.Lab.Dir, "planted-faulty")
	build := exec.Command("go", "build", "-ldflags=-s -w", "-overlay", n.Lab.WriteFile(t, "planted.json", string(overlay)), "-o", program, "./"+faultyDir)
	build.Dir, build.Env = lab.Repo(t), append(os.Environ(), "CGO_ENABLED=0")
	lab.Try(t, build).OK(t)

	s := sweep{from: lab.Default, root: standard, data: bigRoot}.start(t, n, program)
	// The steps before this one would only cost reboots.
	if ran := s.crawl(t, "-only", "Write the units"); !strings.Contains(ran.Stderr, "runs on a root that is not whole") {
		t.Errorf("the sweep missed the bug: %s", ran)
	}
}
