package move

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
)

func halfwayParts() []part {
	return []part{{"hangup", hangUp}, {"reboot", likeAReboot}, {"hung", hungRoot}}
}

func hangUp(t *testing.T, n node) {
	n.Start(t, lab.K0s)
	move := n.Lab.Reroot(t) + " move " + strings.Join(toStandardName, " ") + " --apply"
	// A terminal's end reaches the whole process group, systemctl too.
	const slow = "/etc/systemd/system/kubelet.service.d/slow.conf"
	n.WriteFile(t, slow, "[Service]\nExecStop=-/bin/sh -c '/bin/bash -c \"kill -HUP -- -$(cat /group)\"'\n")
	n.Sh(t, `systemctl daemon-reload; setsid -w sh -c "echo \$\$ >/group; exec $1"; rm "$2"`, move, slow)
	n.move(t, 0, "applied")
	n.move(t, 0, "rolled-back", "--rollback")
	n.Sh(t, move+" 2>&1 | head -n1")
	n.move(t, 0, "applied")
	n.runsOn(t, standard, k0sRoot)

	// A rollback that could not put a file back is refused before it stops anything.
	const freeze = "mount --bind -o ro /etc/default /etc/default"
	n.Sh(t, freeze)
	n.move(t, 1, "refused", "--rollback").says(t, "/etc/default/kubelet cannot be changed")
	n.Sh(t, "umount /etc/default")
	n.move(t, 0, "rolled-back", "--rollback")

	// The file turns read-only after the plan. What was never written needs no undoing.
	n.WriteFile(t, slow, "[Service]\nExecStop=/bin/sh -c 'mountpoint -q /etc/default || "+freeze+"'\n")
	n.move(t, 2, "applying", append(toStandardName, "--apply")...)
	n.move(t, 0, "rolled-back", "--rollback")
	n.runsOn(t, k0sRoot, k0sRoot)
}

const prepared = `
apiVersion: v1
kind: Pod
metadata: {name: %[1]s, labels: {app: prepared}}
spec:
  nodeName: %[1]s
  initContainers:
    - {name: fill, image: %[2]s, command: [sh, -c, "echo filled >/memory/file"], volumeMounts: [{name: memory, mountPath: /memory}]}
  containers:
    - {name: main, image: %[2]s, command: [sh, -ec, "cat /memory/file; exec sleep inf"], volumeMounts: [{name: memory, mountPath: /memory}]}
  volumes:
    - {name: memory, emptyDir: {medium: Memory}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: nightly-backup}
spec:
  template:
    metadata: {labels: {app: nightly}}
    spec:
      nodeName: %[1]s
      restartPolicy: Never
      containers:
        - {name: main, image: %[2]s, command: [sh, -c, "trap 'exit 0' TERM; sleep inf & wait"]}
`

func likeAReboot(t *testing.T, n node) {
	n.Start(t, lab.Default)
	n.Lab.Apply(t, fmt.Sprintf(prepared, n.Name, lab.Busybox))
	n.WaitPod(t, "app=prepared")
	n.WaitPod(t, "app=nightly")
	args := []string{"--data", bigRoot, "--stop-pods"}

	// With no cluster to ask, it does not say that there is no Job.
	n.Run(t, "ip", "route", "add", "unreachable", strings.TrimSuffix(lab.APIServer, ":443"))
	n.move(t, 0, "planned", args...).says(t, "the cluster could not say which")
	n.Run(t, "ip", "route", "del", "unreachable", strings.TrimSuffix(lab.APIServer, ":443"))

	ran := n.try(t, append(args, "--apply")...).Exits(t, 0)
	if warned, _, _ := strings.Cut(ran.Stderr, "[1/"); !strings.Contains(warned, "default/nightly-backup") || strings.Contains(ran.Stdout, "sandboxes") {
		t.Errorf("the Job is not named before the first step, or a sandbox was not found: %s", ran)
	}
	want(t, "what the init container leaves", n.inKeeper(t, "cat /memory/file"), "filled")
	n.move(t, 0, "rolled-back", "--rollback", "--stop-pods")
	want(t, "the same after a rollback", n.inKeeper(t, "cat /memory/file"), "filled")
}

func hungRoot(t *testing.T, n node) {
	for _, layout := range []lab.Layout{lab.Default, lab.K0s} {
		n.Start(t, layout)
		t.Run(layout.Distro, func(t *testing.T) {
			n.Silence(t, standard)
			for _, args := range [][]string{{"detect"}, {"link"}, {"move", "--data", bigRoot}, {"move", "--unbind"}} {
				// A program that waits there cannot be killed, and so is left in the background.
				n.Sh(t, `rm -f /status; (set +e; "$@" >/output 2>&1; echo $? >/status) </dev/null >/dev/null 2>&1 &`, append([]string{n.Lab.Reroot(t)}, args...)...)
				lab.Until(t, args[0]+" to end", func() error { return n.Try(t, "test", "-s", "/status").Err() })
				// The kubelet's own root is still known if that is elsewhere.
				status := map[bool]string{true: "0", false: "2"}[layout == lab.K0s && args[0] == "detect"]
				if output := n.Run(t, "cat", "/output"); !strings.Contains(output, "does not answer") || n.Run(t, "cat", "/status") != status {
					t.Errorf("%q says\n%s", args, output)
				}
			}
		})
	}
}
