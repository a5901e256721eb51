package doctor_test

import (
	"fmt"
	"path"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/reroot-project/reroot/test/lab"
	"github.com/reroot-project/reroot/test/standin"
)

// The stories in this file are of nodes whose paths are right, and where something does not run.

// follow runs on the node the command in a finding's advice that starts with these words.
func follow(t *testing.T, n *lab.Node, f finding, start string) {
	t.Helper()
	run(t, n, command(t, f, start)).OK(t)
}

// run runs a line of shell on a node that has reroot in its PATH.
func run(t *testing.T, n *lab.Node, line string) lab.Result {
	t.Helper()
	return n.Try(t, "sh", "-c", `PATH=$0:$PATH; `+line, path.Dir(n.Lab.Reroot(t)))
}

// crashes starts a kubelet that cannot run, and returns what doctor says of it.
func crashes(t *testing.T, n *lab.Node, cause ...string) finding {
	t.Helper()
	n.Sh(t, "systemctl -q enable kubelet; systemctl reset-failed; systemctl restart kubelet")
	lab.Until(t, "a crash loop", func() error {
		return n.Try(t, "sh", "-c", `test "$(systemctl show --value -p NRestarts kubelet)" -gt 0`).Err()
	})
	f := finds(t, n, "error kubelet-down")[0]
	says(t, f.Message, cause...)
	return f
}

// recovers follows the advice for a kubelet that crashes.
func recovers(t *testing.T, n *lab.Node, f finding, start string) {
	t.Helper()
	follow(t, n, f, start)
	follow(t, n, f, "systemctl reset-failed")
	n.WaitReady(t)
}

func withoutCertificates(t *testing.T, n *lab.Node, root string) {
	n.Run(t, "mv", lab.DefaultRoot+"/pki", root)
	says(t, finds(t, n, "warning kubelet-down")[0].Message, "could not start again")
	recovers(t, n, crashes(t, n, lab.DefaultRoot+"/pki/kubelet-client-current.pem", "went to "+root+"/pki"), "mkdir")
	finds(t, n)
}

func withUnknownFault(t *testing.T, n *lab.Node) {
	n.WriteFile(t, "/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--no-such-flag\n")
	f := crashes(t, n, "keeps failing", "kubelet.service")
	lab.Until(t, "the advice to show the failure", func() error {
		return n.Try(t, "sh", "-c", command(t, f, "systemctl status")+" | grep status=1/FAILURE").Err()
	})
}

func draDialsNothing(t *testing.T, n *lab.Node) {
	l, root := n.Lab, n.Layout.Root
	dra := standin.DRA{Name: "dra.lab.test", Node: n.Name, CompiledIn: true}
	moved := strings.ReplaceAll(dra.Manifest(), " path: "+lab.DefaultRoot, " path: "+root)
	l.Apply(t, moved)
	socket := "/plugins/" + dra.Name + "/dra.sock"
	f := soonFinds(t, n, "error endpoint")[0]
	says(t, f.Subject+f.Message, dra.Name, "advertises "+lab.DefaultRoot+socket, "listens on "+root+socket)

	l.Delete(t, moved)
	fixed := lab.Try(t, lab.Stdin(moved, l.Command(l.Reroot(t), "fix", "--root", root))).OK(t)
	n.Run(t, "mkdir", "-p", lab.DefaultRoot+"/plugins")
	l.Apply(t, fixed)
	standin.WaitLog(t, n, dra.Name, "registered by the watcher")
	finds(t, n)

	n.Run(t, "rm", lab.DefaultRoot+socket)
	says(t, finds(t, n, "error endpoint")[0].Message, "nothing on the node listens there")
	l.Kubectl(t, "delete", "pod", "-l", "app="+dra.Name)
	standin.WaitLog(t, n, dra.Name, "registered by the watcher")
	finds(t, n)
	l.Delete(t, fixed)
}

// churn has doctor look again and again while volumes and their pods come and go.
func churn(t *testing.T, n *lab.Node, driver standin.CSI) {
	done := make(chan struct{})
	lab.Together(t, func() {
		defer close(done)
		var pods []string
		for i := range 5 {
			pods = append(pods, driver.Write(t, n, fmt.Sprint("churn-", i)).Pod())
		}
		for i, pod := range pods {
			n.WaitPod(t, fmt.Sprint("writer=churn-", i))
			n.Lab.Delete(t, pod)
		}
	}, func() {
		for {
			if _, err := diagnose(t, n, nil); err != nil {
				t.Error(err)
				return
			}
			select {
			case <-done:
				return
			case <-time.After(100 * time.Millisecond):
			}
		}
	})
}

// stopsHalfway stands in for systemctl. It cuts a move short once the kubelet is held, having asked doctor.
const stopsHalfway = `#!/bin/sh
PATH=${PATH#*:}; systemctl "$@" || exit
if [ "$1" = stop ]; then reroot doctor >/during; kill -9 $PPID; fi
`

// withLinkedPods has a driver that mounts the whole root, and so the link itself.
// The move that cures that is cut short, and then resumed.
func withLinkedPods(t *testing.T, n *lab.Node) {
	l := n.Lab
	n.Sh(t, `mkdir -p /srv/pods "$1"; ln -s /srv/pods "$1/pods"`, lab.DefaultRoot)
	n.Start(t, lab.Default)
	says(t, finds(t, n, "warning linked-entry")[0].Message, lab.DefaultRoot+"/pods is a link to /srv/pods")
	driver := standin.CSI{Name: "whole.lab.test", Node: n.Name}
	whole := strings.ReplaceAll(driver.Manifest(), lab.DefaultRoot+"/pods\n", lab.DefaultRoot+"\n")
	l.Apply(t, regexp.MustCompile(`.*- name: plugins\n.*mountPath: .*\n.*\n`).ReplaceAllString(whole, ""))
	driver.WaitRegistered(t, n)
	f := finds(t, n, "error linked-entry")[0]
	says(t, f.Subject, driver.Name)

	n.WriteFile(t, "/halfway/systemctl", stopsHalfway)
	n.Sh(t, `chmod +x /halfway/systemctl; install -D "$1/kubeconfig" ~/.kube/config`, l.Dir)
	move := strings.Replace(command(t, f, "reroot move"), "DIR", "/srv/kubelet", 1)
	run(t, n, "PATH=/halfway:$PATH; "+move+"; exit").Exits(t, 137)
	says(t, n.Run(t, "cat", "/during"), "is running now")
	f = finds(t, n, "error unfinished-move", "error linked-entry")[0]
	says(t, f.Message, "/var/lib/reroot/move.json")
	follow(t, n, f, "reroot move")
	standin.WaitLog(t, n, driver.Name, "registered by the watcher")
	volume := driver.WaitStores(t, n)
	finds(t, n)
	t.Run("a driver keeps files beneath its mount", func(t *testing.T) { ownFiles(t, volume) })
}
