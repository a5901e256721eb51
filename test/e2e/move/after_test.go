package move

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
	"github.com/reroot-project/reroot/test/standin"
)

func afterParts() []part {
	return []part{{"reset", imitatedK0s(joinsAgain)}, {"unbind", unbind}, {"gone", dataIsGone}, {"link", linkedRoot}, {"pods-link", linkedPods}}
}

func unbind(t *testing.T, n node) {
	n.Start(t, lab.K0s)
	device := standin.DevicePlugin{Name: "unbind", Node: n.Name}
	n.Lab.Apply(t, device.Manifest())
	n.keeper(t)
	n.inKeeper(t, "echo kept >/sub/file")
	n.move(t, 0, "unchanged", "--unbind", "--apply")
	n.apply(t, toStandardName...)
	n.try(t, "--unbind", "--apply").Exits(t, 2) // the move is not finished
	n.move(t, 0, "finished", "--finish")

	// A bind that the kubelet has left holds only its device plugins' sockets.
	n.Start(t, lab.K0s)
	n.Sh(t, n.Lab.Dir+"/bin/"+n.doctor(t).finds(t, "lost-setting").advised(t, "reroot move --", 1))
	n.unbound(t)
	n.runsOn(t, k0sRoot, k0sRoot)
	want(t, "the pod's starts", n.inKeeper(t, "cat /disk/starts"), "start")
	lab.Until(t, "the device plugin to be heard again", func() error {
		return n.Try(t, "sh", "-c", "ls "+standard+"/device-plugins/*.sock | grep -v /kubelet.sock").Err()
	})
	n.sound(t)

	// The same goes for one that a later move has left.
	n.apply(t, toStandardName...)
	n.move(t, 0, "finished", "--finish")
	left := n.apply(t, "--root", "/srv/kubelet", "--stop-pods").finds(t, "old-bind")
	if r := n.move(t, 0, "finished", "--finish"); strings.Contains(fmt.Sprint(r.Findings), "unsafe-alias") {
		t.Errorf("a bind that is no root is taken for one: %+v", r.Findings)
	}
	n.follow(t, left)
	n.unbound(t)
	n.runsOn(t, "/srv/kubelet", "/srv/kubelet")

	// One that is the root gives the bytes back to its name.
	n.apply(t, "--root", standard, "--data", bigRoot, "--stop-pods")
	n.move(t, 0, "finished", "--finish")
	n.inKeeper(t, "true")
	n.refuses(t, "running-pods", "default/"+n.Name, "--unbind")
	n.move(t, 0, "planned", "--unbind", "--stop-pods")
	// What lies beneath the bind is somebody's, and shows only once that is gone.
	const beneath = `mkdir -p /view; mount --bind /var/lib /view; cd /view/kubelet; `
	n.Sh(t, beneath+"echo hidden >mine; cd /; umount /view")
	n.move(t, 2, "rolled-back", "--unbind", "--stop-pods", "--apply")
	n.parted(t, standard, bigRoot)
	n.Sh(t, beneath+"grep -q hidden mine; rm mine; cd /; umount /view")
	n.move(t, 0, "unbound", "--unbind", "--stop-pods", "--apply").says(t, bigRoot+" still holds")
	n.Reboot(t)
	n.runsOn(t, standard, standard)
	n.unbound(t)
	want(t, "the pod's file", n.inKeeper(t, "cat /sub/file"), "kept")
}

// dataIsGone has the first release's units, which no reset switches off.
func dataIsGone(t *testing.T, n node) {
	for _, reboot := range []bool{false, true} {
		n.Start(t, lab.K0s)
		n.movedByFirstRelease(t, "name", "health")
		n.Sh(t, "systemctl stop kubelet; rm -r /var/lib/k0s")
		if reboot {
			n.Reboot(t)
			n.settled(t)
		}
		n.follow(t, n.doctor(t).finds(t, "leftover-bind"))
		n.unbound(t)
		n.Run(t, "rm", "-r", aside)
	}
	n.Start(t, lab.Default)

	// A disk that will not come back.
	n.Sh(t, `mkdir -p "$1"; mount --bind /tmp "$1"; mount --make-private "$1"; rm -r "$2"/pki/*`, bigDisk, standard)
	n.apply(t, "--data", bigRoot)
	n.move(t, 0, "finished", "--finish")
	if n.Reboot(t); n.settled(t) {
		t.Fatal("the kubelet started without its disk")
	}
	n.move(t, 0, "unbound", "--unbind", "--apply")
	n.unbound(t)
	n.Start(t, lab.Default)
}

// wholeRoot mounts the root as KubeVirt and many CSI drivers do.
const wholeRoot = `
apiVersion: v1
kind: Pod
metadata: {name: whole-%[1]s, labels: {whole: %[1]s}}
spec:
  nodeName: %[1]s
  terminationGracePeriodSeconds: 0
  containers:
    - name: main
      image: %[2]s
      securityContext: {privileged: true}
      volumeMounts:
        - {name: root, mountPath: /var/lib/kubelet, mountPropagation: Bidirectional}
        - {name: registry, mountPath: /registration, mountPropagation: Bidirectional}
  volumes:
    - {name: root, hostPath: {path: /var/lib/kubelet}}
    - {name: registry, hostPath: {path: /var/lib/kubelet/plugins_registry}}
`

// servesWholeRoot wants such a pod to see the pods and the kubelet's registry, and to leak no mount.
func (n node) servesWholeRoot(t *testing.T) {
	t.Helper()
	const count = "grep -c plugins_registry /proc/1/mountinfo"
	before, manifest := n.Sh(t, count), fmt.Sprintf(wholeRoot, n.Name, lab.Busybox)
	n.Lab.Apply(t, manifest)
	pod := n.WaitPod(t, "whole="+n.Name)
	n.Lab.Kubectl(t, "exec", pod.Name, "--", "sh", "-ec", `cd /var/lib/kubelet; test -d "pods/$0"; test plugins_registry -ef /registration`, string(pod.UID))
	n.Lab.Delete(t, manifest)
	want(t, "the registries' mounts", n.Sh(t, count), before)
}

func linkedRoot(t *testing.T, n node) {
	n.Sh(t, `mkdir -p "$1"; ln -s "$1" "$2"`, bigRoot, standard)
	n.Start(t, lab.Default)
	n.keeper(t)
	n.apply(t, "--data", bigRoot)
	n.move(t, 0, "rolled-back", "--rollback")
	want(t, "the link", n.Run(t, "readlink", standard), bigRoot)

	driver := standin.CSI{Name: "link.lab.test", Node: n.Name}
	n.Lab.Apply(t, driver.Manifest())
	volume := driver.WaitStores(t, n.Node)
	n.apply(t, "--data", bigRoot)
	n.move(t, 0, "finished", "--finish")
	n.Sh(t, `test ! -L "$1"; mountpoint "$1"; test ! -L "$1.reroot-old"`, standard)
	n.parted(t, standard, bigRoot)
	want(t, "the pod's starts", n.inKeeper(t, "cat /disk/starts"), "start")
	n.servesWholeRoot(t)
	n.Lab.Delete(t, volume.Pod())
	driver.WaitStores(t, n.Node)
	n.sound(t)
}

func linkedPods(t *testing.T, n node) {
	const pods = "/datadrive/k3s-pods"
	n.Sh(t, `mkdir -p "$1" "$2"; ln -s "$1/" "$2/pods"`, pods, standard)
	n.Start(t, lab.Default)
	pod := n.keeper(t)
	n.inKeeper(t, "echo first >/sub/file")
	n.refuses(t, "running-pods", "default/"+n.Name, "--data", bigRoot)
	n.refuses(t, "target", "lies inside", "--data", "/datadrive", "--stop-pods")

	n.apply(t, "--data", bigRoot, "--stop-pods")
	n.inKeeper(t, "grep -q first /sub/file; echo second >/sub/file")
	n.move(t, 0, "rolled-back", "--rollback", "--stop-pods")
	want(t, "the pod's file behind the link", n.Sh(t, `test -L "$1/pods"; test ! -e "$3"; cat "$2/sub/file"`, standard, emptyDir(standard, pod, "disk"), bigRoot), "second")

	n.apply(t, "--data", bigRoot, "--stop-pods")
	n.move(t, 0, "finished", "--finish")
	want(t, "the old pods", n.Sh(t, `test ! -L "$1/pods"; test ! -e "$1.reroot-old"; ls -A "$2"`, standard, pods), "")
	want(t, "the pod's file", n.inKeeper(t, "cat /sub/file"), "second")
	n.servesWholeRoot(t)

	// A link that leads into the target already is not copied.
	n.move(t, 0, "unbound", "--unbind", "--stop-pods", "--apply")
	n.Sh(t, `systemctl stop kubelet; systemctl -q disable kubelet`)
	n.Reboot(t)
	n.Sh(t, `mkdir /srv; mv "$1/pods" /srv; ln -s /srv/pods "$1/pods"`, standard)
	n.Start(t, lab.Default)
	inode := n.Run(t, "stat", "-c%i", "/srv/pods")
	n.apply(t, "--data", "/srv", "--stop-pods")
	n.move(t, 0, "finished", "--finish")
	want(t, "the inode of pods", n.Run(t, "stat", "-c%i", standard+"/pods"), inode)
	want(t, "the pod's file", n.inKeeper(t, "cat /sub/file"), "second")
}
