package move

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
	"github.com/reroot-project/reroot/test/standin"
)

func jobParts() []part {
	return []part{{"name", standardName}, {"adapted", adaptedDriver}, {"disk", otherDisk}, {"root", otherRoot}, {"drain", drain}, {"order", driverGoesLast}}
}

var toStandardName = []string{"--root", standard, "--data", k0sRoot}

func standardName(t *testing.T, n node) {
	n.Start(t, lab.K0s)
	device := standin.DevicePlugin{Name: "name", Node: n.Name}
	// A stock driver waits in vain, until the move restarts it.
	driver := standin.CSI{Name: "name.lab.test", Node: n.Name, MakeParents: true}
	n.Lab.Apply(t, device.Manifest()+"---\n"+driver.Manifest())
	n.WaitPod(t, "app="+driver.Name)
	pod := n.keeper(t)
	device.WaitAllocatable(t, n.Node)
	n.Run(t, n.Lab.Reroot(t), "link", "--apply")
	n.WriteFile(t, standard+"/plugins/dra.lab.test/checkpoint", "state")
	n.inKeeper(t, "echo memory >/memory/file; echo sub >/sub/file")
	inode := n.Run(t, "stat", "-c%i", emptyDir(k0sRoot, pod, "disk"))

	plan := n.try(t, toStandardName...).OK(t)
	for _, text := range []string{"Checks passed:", "Stop kubelet.service", "edit /etc/default/kubelet", "Options=rbind", "Add --apply"} {
		if !strings.Contains(plan, text) {
			t.Errorf("the plan lacks %q", text)
		}
	}
	n.Sh(t, "test ! -e /var/lib/reroot")

	undisturbed := func() {
		t.Helper()
		want(t, "the pod", n.inKeeper(t, "cat /disk/starts /memory/file /sub/file"), "start\nmemory\nsub")
		want(t, "its volume on the node", n.Run(t, "cat", emptyDir(k0sRoot, pod, "memory")+"/file"), "memory")
		want(t, "the inode of its emptyDir", n.Run(t, "stat", "-c%i", emptyDir(k0sRoot, pod, "disk")), inode)
		want(t, "a driver's state", n.Run(t, "cat", standard+"/plugins/dra.lab.test/checkpoint"), "state")
		lab.Until(t, "the device plugin to be heard again", func() error {
			return n.Try(t, "sh", "-c", "ls "+standard+"/device-plugins/*.sock | grep -v /kubelet.sock").Err()
		})
	}
	n.apply(t, toStandardName...)
	n.runsOn(t, standard, k0sRoot)
	driver.WaitRegistered(t, n.Node)
	undisturbed()
	// A rollback checks drivers as a move does.
	n.move(t, 1, "refused", "--rollback").says(t, "does not have "+k0sRoot+"/pods")
	n.Lab.Delete(t, driver.Manifest())
	n.move(t, 0, "rolled-back", "--rollback")
	n.runsOn(t, k0sRoot, k0sRoot)
	undisturbed()
	n.Sh(t, `! findmnt "$1"; test ! -e "$2/device-plugins"; test ! -e "$3"`, standard, k0sRoot, journal)

	n.apply(t, toStandardName...)
	want(t, "the volume under its new name", n.Run(t, "cat", emptyDir(standard, pod, "memory")+"/file"), "memory")
	n.Lab.Apply(t, driver.Manifest())
	driver.WaitStores(t, n.Node)
	undisturbed()
	if n.move(t, 1, "refused", "--rollback").says(t, "live-csi-volume"); n.move(t, 0, "applied", append(toStandardName, "--apply")...).Changed {
		t.Error("a rerun changed the node")
	}
	n.move(t, 0, "finished", "--finish")
	if n.move(t, 0, "unchanged", append(toStandardName, "--apply")...).Changed {
		t.Error("a rerun changed the node")
	}

	n.Reboot(t)
	n.runsOn(t, standard, k0sRoot)
	want(t, "the pod after a reboot", n.inKeeper(t, "cat /disk/starts /sub/file"), "start\nstart\nsub")
	// A pod whose mounts cannot be taken down under both names would never end.
	n.Lab.Kubectl(t, "delete", "pod", n.Name)
}

func adaptedDriver(t *testing.T, n node) {
	n.Start(t, lab.K0s)
	driver := standin.CSI{Name: "adapted.lab.test", Node: n.Name, MakeParents: true}.Adapted(k0sRoot)
	n.Lab.Apply(t, driver.Manifest())
	volume := driver.WaitStores(t, n.Node)
	n.refuses(t, "live-csi-volume", volume.Name, toStandardName...)
	n.Lab.Delete(t, volume.Pod())
	lab.Until(t, "the volume to be unstaged", func() error { return n.Try(t, "sh", "-c", "! grep globalmount /proc/1/mountinfo").Err() })
	n.refuses(t, "csi-plugin", standard+"/pods", toStandardName...)

	// The remedy that the refusal gives.
	n.Lab.Delete(t, driver.Manifest())
	driver.SecondMountRoot = standard
	n.Lab.Apply(t, driver.Manifest())
	n.WaitPod(t, "app="+driver.Name)
	gap := n.apply(t, toStandardName...).finds(t, "unsafe-alias")
	volume = driver.WaitStores(t, n.Node)
	n.doctor(t).finds(t, "unsafe-alias")
	if n.move(t, 0, "applied", "--apply").Changed {
		t.Error("the gap was closed on a driver that needs it")
	}

	// The gap closes once the driver has moved on, with its volume in use.
	driver = driver.Adapted(standard)
	driver.SecondMountRoot = ""
	n.Lab.Apply(t, driver.Manifest())
	n.Lab.Kubectl(t, "rollout", "status", "daemonset/"+driver.Name)
	pod := n.WaitPod(t, "app="+driver.Name)
	n.follow(t, gap)
	n.parted(t, standard, k0sRoot)
	n.Lab.Delete(t, volume.Pod())
	driver.WaitStores(t, n.Node)
	for _, c := range n.WaitPod(t, "app="+driver.Name).Status.ContainerStatuses {
		if c.RestartCount > 0 {
			t.Errorf("%s of %s was restarted", c.Name, pod.Name)
		}
	}
	n.sound(t)
}

const (
	oddFiles = `cd "$1"; echo data >file; chown 12:34 file; chmod 4751 file; ln file twin; ln -s file link; mkfifo fifo; truncate -s 1G holes; echo end >>holes`
	listing  = `cd "$1"; stat -c '%n %F %u:%g %a %h %s %Y' file twin link fifo holes; cksum file; test "$(stat -c%b holes)" -lt 100; test file -ef twin`
)

// unplug takes away the disk whose image is $2.
const unplug = `mv "$2" /unplugged`

func otherDisk(t *testing.T, n node) {
	const data = bigDisk + `/it's 100% "kubelet" $HOME`
	n.Start(t, lab.Default)
	unit, image := n.Disk(t, bigDisk, 32)
	pod := n.keeper(t)
	volume := emptyDir(standard, pod, "disk")
	n.Sh(t, oddFiles, volume)
	before := n.Sh(t, listing, volume)

	n.refuses(t, "running-pods", "default/"+n.Name, "--data", data)
	n.apply(t, "--data", data, "--stop-pods")
	n.runsOn(t, standard, data)
	want(t, "the copy", n.Sh(t, listing, emptyDir(data, pod, "disk")), before)
	want(t, "the old copy", n.Sh(t, listing, emptyDir(aside, pod, "disk")), before)
	want(t, "the pod's starts", n.inKeeper(t, "echo newer >/sub/file; cat /disk/starts"), "start\nterm\nstart")
	if mounts := n.Mounts(t, bigDisk); len(mounts) != 1 {
		t.Errorf("the pod's mounts are doubled: %q", mounts)
	}

	n.move(t, 1, "refused", "--rollback").says(t, "running-pods")
	n.move(t, 0, "rolled-back", "--rollback", "--stop-pods")
	want(t, "what was written after the move", n.Run(t, "cat", volume+"/sub/file"), "newer")
	want(t, "the data disk", n.Run(t, "ls", "-A", bigDisk), "lost+found")

	n.apply(t, "--data", data, "--stop-pods")
	n.move(t, 0, "finished", "--finish")
	n.Sh(t, `test ! -e "$1.reroot-old"`, standard)
	n.Reboot(t)
	n.runsOn(t, standard, data)
	want(t, "the copy after a reboot", n.Sh(t, listing, volume), before)

	// First the disk fails to mount, and then nothing even tries.
	for _, script := range []string{unplug, `systemctl -q disable "$1"; mv "/etc/systemd/system/$1" /unit`} {
		n.Sh(t, script, unit, image)
		if n.Reboot(t); n.settled(t) || n.Try(t, "systemctl", "start", "kubelet").Code == 0 {
			t.Fatal("the kubelet started without its disk")
		}
		want(t, "the bare directories", n.Run(t, "find", standard, bigDisk, "-mindepth", "1"), "")
	}
	n.refuses(t, "mounts", "should be mounted", "--data", "/srv/kubelet")
	n.Sh(t, `mv /unplugged "$2"; mv /unit "/etc/systemd/system/$1"; systemctl daemon-reload; systemctl start kubelet`, unit, image)
	n.runsOn(t, standard, data)

	n.parted(t, standard, data)

	// A second move replaces the bind.
	n.apply(t, "--data", "/srv/kubelet", "--stop-pods")
	n.move(t, 0, "finished", "--finish")
	n.runsOn(t, standard, "/srv/kubelet")
	want(t, "the second copy", n.Sh(t, listing, volume), before)
	want(t, "the first copy", n.Run(t, "ls", "-A", data), "")
}

func otherRoot(t *testing.T, n node) {
	n.Start(t, lab.Default)
	_, image := n.Disk(t, bigDisk, 32)
	n.keeper(t)
	n.inKeeper(t, "echo kept >/sub/file")

	// A kubelet that cannot start on the new root, for a reason that no check knows.
	const fussy = "/etc/systemd/system/kubelet.service.d/fussy.conf"
	n.WriteFile(t, fussy, "[Service]\nExecStartPre=/bin/sh -c '! grep -q big /etc/default/kubelet'\n")
	n.move(t, 2, "rolled-back", "--root", bigRoot, "--stop-pods", "--timeout", "2s", "--apply")
	n.runsOn(t, standard, standard)
	n.Sh(t, `rm "$1"; test ! -e "$2"`, fussy, bigRoot)

	n.apply(t, "--root", bigRoot, "--stop-pods").says(t, "reroot fix --root "+bigRoot)
	n.move(t, 0, "finished", "--finish")
	want(t, "the old root", n.Run(t, "ls", standard), "device-plugins\npki")
	n.Sh(t, `test ! -e "$1/pki"; `+unplug, bigRoot, image)
	if n.Reboot(t); n.settled(t) {
		t.Fatal("the kubelet started without its disk")
	}
	n.Run(t, "mv", "/unplugged", image)
	n.Reboot(t)
	n.runsOn(t, bigRoot, bigRoot)
	want(t, "the pod's file", n.inKeeper(t, "cat /sub/file"), "kept")

	n.apply(t, "--root", standard, "--stop-pods")
	n.runsOn(t, standard, standard)
	n.Sh(t, `grep -q kept "$1"/pods/*/volumes/*/disk/sub/file; ! ls /etc/systemd/system/kubelet.service.d/reroot*`, standard)
}

const replicated = `
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: on-%[3]s}
spec:
  selector: {matchLabels: {app: on-%[3]s}}
  template:
    metadata: {labels: {app: on-%[3]s}}
    spec:
      nodeSelector: {kubernetes.io/hostname: %[3]s}
      terminationGracePeriodSeconds: 1
      containers:
        - {name: main, image: %[1]s, volumeMounts: [{name: data, mountPath: /data}]}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: %[2]s}}
`

const budget = `
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: drained}
spec: {minAvailable: 1, selector: {matchLabels: {app: on-drain}}}
`

func drain(t *testing.T, n node) {
	n.Start(t, lab.Default)
	driver := standin.CSI{Name: "drain.lab.test", Node: n.Name}
	n.Lab.Apply(t, driver.Manifest())
	volume := driver.WaitStores(t, n.Node)
	args := []string{"--data", "/srv/kubelet", "--drain", "--kubeconfig", n.Lab.Dir + "/kubeconfig"}
	n.refuses(t, "live-csi-volume", "a pod that a drain leaves", args...)

	n.Lab.Apply(t, fmt.Sprintf(replicated, lab.Busybox, volume.Name, n.Name)+"---"+budget)
	n.Lab.Delete(t, volume.Pod())
	first := n.WaitPod(t, "app=on-drain")
	cordoned := func() string { return n.Lab.Kubectl(t, "get", "node", n.Name, "-o", "jsonpath={.spec.unschedulable}") }
	n.move(t, 2, "rolled-back", append(args, "--timeout", "3s", "--apply")...)
	want(t, "the cordon after a drain that a budget stopped", cordoned(), "")
	want(t, "the protected pod", string(n.WaitPod(t, "app=on-drain").UID), string(first.UID))

	n.Lab.Delete(t, budget)
	n.apply(t, args...).says(t, first.Name)
	want(t, "the cordon", cordoned(), "")
	if second := n.WaitPod(t, "app=on-drain"); second.UID == first.UID || !volume.Stored(t) {
		t.Error("the pod was not replaced, or its volume was emptied")
	}
}

// driverGoesLast takes a driver off too early, and then follows the advice.
func driverGoesLast(t *testing.T, n node) {
	n.Start(t, lab.K0s)
	driver := standin.CSI{Name: "order.lab.test", Node: n.Name}.Adapted(k0sRoot)
	n.Lab.Apply(t, driver.Manifest())
	volume := driver.WaitStores(t, n.Node)
	n.Lab.Apply(t, fmt.Sprintf(replicated, lab.Busybox, volume.Name, n.Name))
	n.Lab.Delete(t, volume.Pod())
	user := n.WaitPod(t, "app=on-order")
	// With no kubeconfig given, the distribution's own is found.
	n.Sh(t, `install -D "$1/kubeconfig" /var/lib/k0s/kubelet.conf`, n.Lab.Dir)
	args := append([]string{"--drain", "--timeout", "1m"}, toStandardName...)
	advice := n.refuses(t, "csi-plugin", standard+"/pods", args...).finds(t, "csi-plugin")

	n.Lab.Delete(t, driver.Manifest())
	n.refuses(t, "live-csi-volume", "nothing could unmount it", args...)
	want(t, "the volume's user", string(n.WaitPod(t, "app=on-order").UID), string(user.UID))

	n.Lab.Apply(t, driver.Manifest())
	n.Lab.Run(t, strings.Fields(advice.advised(t, "kubectl ", 0))...)
	lab.Until(t, "no mounted volume", func() error {
		if plan := n.try(t, toStandardName...); strings.Contains(plan.Stdout, "live-csi-volume") {
			return plan.Err()
		}
		return nil
	})
	n.Lab.Delete(t, driver.Manifest())
	n.apply(t, args...)
	n.Lab.Apply(t, driver.Adapted(standard).Manifest())
	n.Lab.Run(t, strings.Fields(advice.advised(t, "kubectl ", 1))...)
	n.Lab.Kubectl(t, "exec", n.WaitPod(t, "app=on-order").Name, "--", "grep", "-q", volume.Name, "/data/proof")
}
