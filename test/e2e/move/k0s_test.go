package move

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
	"github.com/reroot-project/reroot/test/standin"
)

// A k0sWorker is a node with k0s's commands, real or imitated. The stories in this file run on both.
type k0sWorker struct {
	node
	// write is 'k0s install worker --force' with these flags, and erase 'k0s reset'.
	write, erase func(t *testing.T, flags ...string)
}

const (
	k0sService = "k0sworker"
	rootFlag   = "--kubelet-root-dir=" + standard
)

// k0sReset does what the real one was seen to do: it ends the pods, removes the
// service, unmounts all in and below the two directories, and fails if one will not go.
const k0sReset = `
root=${1#*=}; : "${root:=/var/lib/k0s/kubelet}"
for task in $(ctr -n k8s.io tasks ls -q); do ctr -n k8s.io tasks rm -f "$task" || true; done # containerd may be quicker
systemctl -q disable k0sworker; rm /etc/systemd/system/k0sworker.service; systemctl daemon-reload
for point in $(cut -d' ' -f2 /proc/mounts | tac); do case $point/ in
  "$root"/* | /var/lib/k0s/?*) ! mountpoint -q "$point" || umount "$point" || umount -l "$point" ;;
esac; done
rm -rf "$root" /var/lib/k0s
`

func imitatedK0s(story func(*testing.T, k0sWorker)) func(*testing.T, node) {
	return func(t *testing.T, n node) {
		n.Run(t, "rm", "/etc/systemd/system/kubelet.service")
		story(t, k0sWorker{n,
			func(t *testing.T, flags ...string) {
				n.writeService(t, k0sService, "/opt/bin/k0s", k0sProgram, strings.Join(append([]string{"worker"}, flags...), " "), "")
			},
			func(t *testing.T, flags ...string) { n.Sh(t, k0sReset, flags...) },
		})
	}
}

// TestRealK0s is skipped unless REROOT_K0S is set.
func TestRealK0s(t *testing.T) {
	l, controller := lab.UpK0s(t)
	standin.Load(t, l)
	var runs []func()
	for name, story := range map[string]func(*testing.T, k0sWorker){"trap": oldNameIsNoTrap, "reset": joinsAgain, "copy": stoppedAndDrained, "trees": treesOfK0s} {
		runs = append(runs, func() {
			t.Run(name, func(t *testing.T) {
				n := l.BootK0s(t, name)
				story(t, k0sWorker{node{n},
					func(t *testing.T, flags ...string) { n.InstallK0sWorker(t, controller, flags...) },
					func(t *testing.T, flags ...string) { n.K0s(t, append([]string{"reset"}, flags...)...) },
				})
			})
		})
	}
	lab.Together(t, runs...)
	t.Run("controller", func(t *testing.T) { hasNoKubelet(t, node{controller}) })
}

// start installs the service afresh, and wants the kubelet on this root.
func (w k0sWorker) start(t *testing.T, root, data string, flags ...string) {
	t.Helper()
	w.write(t, flags...)
	w.Run(t, "systemctl", "restart", k0sService)
	w.runsOn(t, root, data)
}

func (w k0sWorker) reset(t *testing.T, flags ...string) {
	t.Helper()
	w.Run(t, "systemctl", "stop", k0sService)
	w.erase(t, flags...)
	w.Sh(t, "test ! -e /var/lib/k0s")
}

// unheard wants a driver that listens and is not registered, though the kubelet watches this root.
func (n node) unheard(t *testing.T, driver standin.CSI, root string) {
	t.Helper()
	lab.Until(t, driver.Name+" to listen in vain", func() error {
		return n.Try(t, "sh", "-c", `"$1" doctor | grep -q "listens on .*/$2-reg.sock, but the kubelet watches $3/"`, "sh", n.Lab.Reroot(t), driver.Name, root).Err()
	})
	n.Layout.Root = root
	standin.WaitWatcher(t, n.Node)
	n.Sh(t, `test ! -e "$1/plugins_registry/$2-reg.sock"`, root, driver.Name)
}

// oldNameIsNoTrap has a driver for each name, either of which would strand data if it registered under the other.
func oldNameIsNoTrap(t *testing.T, w k0sWorker) {
	w.start(t, k0sRoot, k0sRoot)
	w.WaitReady(t)
	stock := standin.CSI{Name: "stock." + w.Name + ".test", Node: w.Name, MakeParents: true}
	old := standin.CSI{Name: "old." + w.Name + ".test", Node: w.Name, MakeParents: true}.Adapted(k0sRoot)
	// This one's pod is made for the old root while the kubelet is stopped, as by the webhook.
	w.Run(t, "systemctl", "stop", k0sService)
	w.Lab.Apply(t, stock.Manifest()+"---\n"+old.Manifest())
	w.apply(t, "--root", standard, "--keep-data")
	w.Run(t, "systemctl", "start", k0sService)
	w.unheard(t, old, standard)
	w.Reboot(t)
	w.parted(t, standard, k0sRoot)
	w.unheard(t, old, standard)
	w.Lab.Delete(t, old.Manifest())
	volume := stock.WaitStores(t, w.Node)

	// A reinstall drops the flag. First the kubelet has not been restarted yet, and then it has.
	w.write(t)
	w.follow(t, w.doctor(t).finds(t, "next-start"))
	w.sound(t)
	w.start(t, k0sRoot, k0sRoot)
	w.unheard(t, stock, k0sRoot)
	w.follow(t, w.doctor(t).finds(t, "lost-setting"))
	w.parted(t, standard, k0sRoot)
	w.Lab.Delete(t, volume.Pod())
	stock.WaitStores(t, w.Node)
	w.sound(t)
	w.move(t, 0, "finished", "--finish")
	w.Sh(t, `test ! -e "$1"; test ! -e "$2"`, aside, journal)
}

// joinsAgain resets a moved node in each way, and never takes a step by hand before it joins.
func joinsAgain(t *testing.T, w k0sWorker) {
	// The imitation's kubelet has no client certificate, and signs its own for serving.
	keys := func(dir string) string {
		return w.Sh(t, `cd "$1/pki"; cksum kubelet.key 2>/dev/null || cksum kubelet-client-2*.pem`, dir)
	}
	w.start(t, k0sRoot, k0sRoot)
	w.addKeeper(t)
	for _, c := range []struct {
		root, data      string
		resetFlag, ends bool
	}{
		{standard, k0sRoot, false, false},
		{standard, k0sRoot, true, true},
		{k0sRoot, bigRoot, false, true},
		{standard, bigRoot, false, true},
	} {
		t.Logf("%+v", c)
		var installFlags, resetFlags []string
		if c.root == standard {
			installFlags = []string{rootFlag}
		}
		if c.resetFlag {
			resetFlags = installFlags
		}
		move := []string{"--root", c.root, "--data", c.data, "--stop-pods"}
		w.apply(t, move...)
		if c.ends {
			w.move(t, 0, "finished", "--finish")
		}
		lab.Until(t, "a pod with mounts", func() error {
			return w.Try(t, "sh", "-c", `test -s "$1"/pods/*/volumes/*/memory/file`, "sh", c.root).Err()
		})
		before := keys(c.data)
		w.reset(t, resetFlags...)
		if ran := w.Try(t, w.Lab.Reroot(t), "doctor"); ran.Code == 0 || !strings.Contains(ran.Stdout+ran.Stderr, "--unbind") {
			t.Error(ran)
		}
		if w.start(t, c.root, c.root, installFlags...); keys(c.root) == before {
			t.Fatal("the new cluster has the old one's keys")
		}
		w.heardFrom(t, k0sService)
		w.refuses(t, "leftover-bind", "has been reset", move...)
		w.follow(t, w.doctor(t).finds(t, "leftover-bind"))
		if c.data == bigRoot {
			want(t, "the old keys", keys(c.data), before)
		}
		w.Run(t, "rm", "-rf", aside, bigRoot)
		w.unbound(t)
		w.sound(t)
		if c.root != k0sRoot {
			w.reset(t, installFlags...)
			w.start(t, k0sRoot, k0sRoot)
		}
	}
}

// stoppedAndDrained copies a root whose runtime stops with the service, and asks the cluster as the kubelet.
func stoppedAndDrained(t *testing.T, w k0sWorker) {
	w.start(t, k0sRoot, k0sRoot)
	w.WaitReady(t)
	w.Lab.Apply(t, fmt.Sprintf(prepared, w.Name, lab.Busybox))
	w.WaitPod(t, "app=prepared")
	w.WaitPod(t, "app=nightly")
	w.apply(t, "--root", standard, "--data", bigRoot, "--stop-pods").says(t, "default/nightly-backup")
	want(t, "what the init container leaves", w.inKeeper(t, "cat /memory/file"), "filled")

	w.write(t)
	w.Run(t, "systemctl", "restart", k0sService)
	w.stopsAtSignpost(t, k0sRoot)
	w.follow(t, w.doctor(t).finds(t, "lost-setting"))
	w.parted(t, standard, bigRoot)
	w.move(t, 0, "rolled-back", "--rollback", "--drain")
	w.heardFrom(t, k0sService)

	// Taking a bind away must leave the kubelet its certificate, under whichever name.
	w.apply(t, toStandardName...)
	w.move(t, 0, "finished", "--finish")
	w.start(t, k0sRoot, k0sRoot)
	w.move(t, 0, "unbound", "--unbind", "--apply")
	w.Reboot(t)
	w.runsOn(t, k0sRoot, k0sRoot)
	w.heardFrom(t, k0sService)
	w.sound(t)
}
