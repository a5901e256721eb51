package move

import (
	"fmt"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
)

func writerParts() []part { return []part{{"neighbour", neighbour}, {"writers", writers}} }

// holdOpen starts a process that has a file open for appending, and returns a function that has it write a line.
func (n node) holdOpen(t *testing.T, file string) (write func(line string)) {
	t.Helper()
	pipe := n.Sh(t, `p=$(mktemp -u); mkfifo "$p"; mkdir -p "${1%/*}"; exec 3>>"$1" 4<>"$p"; setsid cat <&4 >&3 2>/dev/null & echo "$p"`, file)
	return func(line string) { n.Sh(t, `echo "$1" >"$2"`, line, pipe) }
}

func (n node) reads(t *testing.T, file, content string) {
	t.Helper()
	lab.Until(t, file+" to hold "+content, func() error {
		return n.Try(t, "sh", "-xc", `test "$(cat "$1")" = "$2"`, "sh", file, content).Err()
	})
}

// neighbour has a database beside the kubelet's entries, in a root of /data.
func neighbour(t *testing.T, n node) {
	const root, db = "/data", "/data/postgres"
	n.Start(t, lab.Layout{Root: root})
	n.Sh(t, `mkdir -p "$1/wal" /data/idle; echo table >"$1/table"; echo idle >/data/idle/file; mount -t tmpfs wal "$1/wal"; echo wal >"$1/wal/file"`, db)
	log := n.holdOpen(t, db+"/log")

	// The kubelet cannot start on the new root, and the database writes meanwhile.
	const fussy = "/etc/systemd/system/kubelet.service.d/fussy.conf"
	n.WriteFile(t, fussy, "[Service]\nExecStartPre=/bin/sh -c '! grep -q big /etc/default/kubelet || { echo auto >"+db+"/auto; exit 1; }'\n")
	n.move(t, 2, "rolled-back", "--root", bigRoot, "--timeout", "5s", "--apply")
	n.Run(t, "rm", fussy)
	for _, end := range [][2]string{{"--rollback", "rolled-back"}, {"--finish", "finished"}} {
		n.apply(t, "--root", bigRoot).says(t, "idle, postgres")
		n.Sh(t, `test ! -e "$1/postgres"; echo "$2" >>"$3/table"`, bigRoot, end[1], db)
		n.move(t, 0, end[1], end[0])
	}
	log("one")
	n.reads(t, db+"/log", "one")
	want(t, "the database", n.Sh(t, `cd "$1"; cat table auto wal/file; ls /data`, db), "table\nrolled-back\nfinished\nauto\nwal\nidle\npostgres")

	// Now the name stays, and shows another disk.
	n.Sh(t, `umount "$1/wal"; systemctl stop kubelet; rm -r "$2"`, db, bigRoot)
	n.Start(t, lab.Layout{Root: root})
	lines := "one"
	for _, end := range [][2]string{{"--rollback", "rolled-back"}, {"--finish", "finished"}} {
		n.apply(t, "--data", bigRoot).says(t, db+" is not the kubelet's")
		n.move(t, 0, end[1], end[0])
		log(end[1])
		lines += "\n" + end[1]
		n.reads(t, db+"/log", lines)
		n.reads(t, "/data/idle/file", "idle")
	}

	// One that was copied, and has started since, must stop for a rollback.
	n.apply(t, "--data", "/srv/kubelet")
	n.holdOpen(t, "/data/idle/file")
	n.move(t, 1, "refused", "--rollback").says(t, "/data/idle is not the kubelet's")
}

const intruder = `
apiVersion: v1
kind: Pod
metadata: {name: intruder, labels: {app: intruder}}
spec:
  nodeName: %s
  terminationGracePeriodSeconds: 0
  containers:
    - {name: main, image: %s, volumeMounts: [{name: state, mountPath: /state}, {name: idle, mountPath: /idle}]}
  volumes:
    - {name: state, hostPath: {path: %[3]s/plugins/state, type: DirectoryOrCreate}}
    - {name: idle, hostPath: {path: %[3]s/plugins/idle, type: DirectoryOrCreate}}
`

// writers go on using an old root that keeps its name.
func writers(t *testing.T, n node) {
	const state = k0sRoot + "/plugins/state"
	n.Start(t, lab.K0s)
	n.Lab.Apply(t, fmt.Sprintf(intruder, n.Name, lab.Busybox, k0sRoot))
	write := func(line string) {
		lab.Until(t, "the pod to write", func() error {
			return n.Lab.TryKubectl(t, "exec", "intruder", "--", "sh", "-c", "echo "+line+" >/state/file").Err()
		})
	}
	write("before")

	// An agent's log in the directory that the standard name takes over.
	agent := n.holdOpen(t, standard+"/agent/log")
	n.Run(t, "systemctl", "stop", "kubelet")
	n.apply(t, toStandardName...)
	agent("moved")
	n.reads(t, standard+"/agent/log", "moved")
	n.move(t, 0, "rolled-back", "--rollback")
	n.Sh(t, `test ! -L "$1/agent"; systemctl start kubelet`, k0sRoot)
	n.runsOn(t, k0sRoot, k0sRoot)

	n.apply(t, "--root", bigRoot, "--stop-pods")
	write("after")
	r := n.move(t, 0, "rolled-back", "--rollback", "--stop-pods")
	sheltered := n.Sh(t, `ls -d "$1"/reroot-kept-*/plugins`, k0sRoot)
	r.says(t, sheltered+" was kept")
	n.reads(t, sheltered+"/state/file", "after")

	log := n.holdOpen(t, k0sRoot+"/plugins/agent/log")
	n.apply(t, "--root", bigRoot, "--stop-pods")
	write("again")
	r = n.move(t, 0, "finished", "--finish")
	for _, kept := range []string{"state", "idle", "agent"} {
		r.says(t, k0sRoot+"/plugins/"+kept+" was kept")
	}
	log("open")
	n.reads(t, k0sRoot+"/plugins/agent/log", "open")
	n.reads(t, state+"/file", "again")
	n.Sh(t, `test ! -e "$1/pods"`, k0sRoot)
}
