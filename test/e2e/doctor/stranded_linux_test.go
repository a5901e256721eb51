package doctor_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
	"github.com/reroot-project/reroot/test/standin"
)

// onLossyNode links the default root to the real one, as people are often advised to.
func onLossyNode(t *testing.T, n *lab.Node) {
	l, layout := n.Lab, lab.K0s
	layout.Link = true
	n.Start(t, layout)
	finds(t, n, "warning unsafe-alias")

	driver := standin.CSI{Name: "lossy.lab.test", Node: n.Name}
	l.Apply(t, driver.Manifest())
	driver.WaitRegistered(t, n)
	says(t, finds(t, n, "error same-path", "warning unsafe-alias")[0].Message, "sends it paths under "+layout.Root+"/pods")

	l.Delete(t, driver.Manifest())
	driver.MakeParents = true
	l.Apply(t, driver.Manifest())
	standin.WaitLog(t, n, driver.Name, "registered")
	saved, buried := driver.Write(t, n, "saved"), driver.Write(t, n, "buried")
	savedPod, buriedPod := saved.WaitWritten(t), buried.WaitWritten(t)
	savedAt, buriedAt := saved.Target(layout.Root, savedPod), buried.Target(layout.Root, buriedPod)
	if saved.Stored(t) {
		t.Fatal("the write reached the volume")
	}
	both := []string{"error stranded-data", "error stranded-data", "error same-path", "warning unsafe-alias"}
	f := about(t, finds(t, n, both...), "saved")
	if f.Pod != "default/saved" || f.PodUID != string(savedPod.UID) || f.Driver != driver.Name || f.Bytes != len("saved\n") || f.Path != savedAt || f.Hidden {
		t.Errorf("the finding is %+v", f)
	}
	t.Run("from a container", func(t *testing.T) {
		n.Sh(t, `mkdir /host; unshare -m --propagation slave sh -c 'mount --rbind / /host; "$0" doctor --host /host -o json >/inside || :' "$1"
			"$1" doctor -o json >/outside || :; cmp /inside /outside`, l.Reroot(t))
	})
	t.Run("below a bind", func(t *testing.T) {
		n.Run(t, "mount", "--bind", filepath.Dir(savedAt), filepath.Dir(savedAt))
		about(t, finds(t, n, both...), "saved")
		n.Run(t, "umount", filepath.Dir(savedAt))
	})
	t.Run("before the first write", func(t *testing.T) {
		n.Run(t, "mv", savedAt+"/proof", "/proof")
		finds(t, n, "error stranded-data", "error false-mount", "error same-path", "warning unsafe-alias")
		n.Run(t, "mv", "/proof", savedAt)
	})

	// One workload follows the advice, and the other stays while the driver is fixed.
	furnish(t, n, savedAt)
	furnish(t, n, buriedAt)
	t.Run("rescue refuses", func(t *testing.T) { refusals(t, n, savedAt) })
	advice := f
	advice.Mend = strings.ReplaceAll(f.Mend, " DIR", " /rescued")
	remove, restore := command(t, advice, "reroot rescue --remove-originals"), command(t, advice, "reroot rescue --restore")
	rescue(t, n, "/rescued", "saved", savedAt)
	says(t, run(t, n, remove).Exits(t, 1).Stdout, "pod default/saved still runs on them")
	says(t, run(t, n, restore).Exits(t, 1).Stdout, savedAt+" is not really mounted")
	l.Kubectl(t, "exec", "saved", "--", "sh", "-c", "echo last >>/data/proof")
	l.Kubectl(t, "delete", "pod", "saved", "--wait=false")
	lab.Until(t, "the kubelet to give up on the directory", func() error {
		if !strings.Contains(n.KubeletLog(t), savedAt+": directory not empty") {
			return errors.New("it has not logged that")
		}
		return nil
	})
	says(t, run(t, n, remove).Exits(t, 1).Stdout, savedAt+"/proof differs from it in content")
	copied := rescue(t, n, "/rescued", "saved", savedAt)
	// The other pod runs on, and keeps its files.
	says(t, run(t, n, strings.TrimSuffix(remove, " --apply")).Exits(t, 1).Stdout, "to remove", "Nothing was changed")
	n.Run(t, "test", "-e", savedAt+"/proof")
	says(t, run(t, n, remove).Exits(t, 1).Stdout, ") removed", "pod default/buried still runs on them", restore)
	l.Kubectl(t, "wait", "--for=delete", "pod/saved", "--timeout=5m")

	// This pod has written nothing yet.
	idle := driver.Write(t, n, "idle")
	n.Run(t, "rm", idle.Target(layout.Root, idle.WaitWritten(t))+"/proof")

	fixed := lab.Try(t, lab.Stdin(driver.Manifest(), l.Command(l.Reroot(t), "fix", "--root", layout.Root))).OK(t)
	l.Delete(t, driver.Manifest())
	l.Apply(t, fixed)
	driver.WaitStores(t, n)
	bare := []string{"error stranded-data", "error false-mount", "warning unsafe-alias"}
	says(t, about(t, finds(t, n, bare...), "idle").Message, "in place of its volume")
	l.Apply(t, fmt.Sprintf(restorePod, n.Name))
	restores(t, n, restore, copied, saved.Dir(), saved.Target(layout.Root, n.WaitPod(t, "app=restore")))
	l.Kubectl(t, "delete", "pod", "restore")
	l.Apply(t, saved.Pod())
	saved.WaitWritten(t)
	if got := n.Run(t, "cat", saved.Dir()+"/proof"); got != "saved\nlast\nsaved" {
		t.Errorf("the volume holds %q, want the rescued write and then the new pod's", got)
	}

	n.Run(t, "systemctl", "restart", "kubelet")
	lab.Until(t, "a mount over the stranded files", func() error { return n.Try(t, "mountpoint", buriedAt).Err() })
	lab.Until(t, "a mount over the idle pod's folder", func() error {
		return n.Try(t, "mountpoint", idle.Target(layout.Root, idle.WaitWritten(t))).Err()
	})
	f = about(t, soonFinds(t, n, bare...), "idle")
	says(t, f.Message, "the pod started before")
	l.Run(t, "sh", "-c", command(t, f, "kubectl"))
	l.Apply(t, idle.Pod())
	if idle.WaitWritten(t); !idle.Stored(t) {
		t.Error("the restarted pod does not write to its volume")
	}
	if f := finds(t, n, "error stranded-data", "warning unsafe-alias")[0]; !f.Hidden || f.Path != buriedAt {
		t.Errorf("the finding is %+v", f)
	}
	t.Run("without the right to mount", func(t *testing.T) {
		says(t, n.Try(t, "setpriv", "--bounding-set=-sys_admin", l.Reroot(t), "doctor").Exits(t, 1).Stdout,
			"hidden beneath mounted volumes were not looked for", "do not delete the pod yet")
		blind := n.Try(t, "setpriv", "--bounding-set=-sys_admin", l.Reroot(t), "rescue", "--to", "/blind")
		says(t, blind.Exits(t, 2).Stdout, "not every place could be searched")
	})
	t.Run("rescue from a container", func(t *testing.T) {
		n.Sh(t, `unshare -m --propagation slave sh -c 'mount --rbind / /host; "$0" rescue --host /host --to /outer' "$1"
			grep -x buried /outer/default_buried_*/buried/proof`, l.Reroot(t))
	})
	mounts := len(n.Mounts(t, "/"))
	rescue(t, n, "/rescued", "buried", buriedAt)
	if now := len(n.Mounts(t, "/")); now != mounts || buried.Stored(t) {
		t.Errorf("the node had %d mounts and has %d, or the volume was not empty", mounts, now)
	}
	// That copy was made from a container. Without its record it is one of the first release's.
	n.Sh(t, "rm /outer/*/.*.json")
	hidden := about(t, finds(t, n, "error stranded-data", "warning unsafe-alias"), "buried")
	hidden.Mend = strings.ReplaceAll(hidden.Mend, " DIR", " /outer")
	if follow(t, n, hidden, "reroot rescue --restore"); !buried.Stored(t) {
		t.Error("the hidden files did not reach the volume")
	}
	t.Run("hidden files are removed from beneath the volume", func(t *testing.T) {
		container := strings.TrimPrefix(buried.WaitWritten(t).Status.ContainerStatuses[0].ContainerID, "containerd://")
		n.Sh(t, `systemctl stop kubelet; ctr -n k8s.io tasks kill -s KILL "$1"`, container)
		defer n.Run(t, "systemctl", "start", "kubelet")
		lab.Until(t, "the removal", func() error { return run(t, n, command(t, hidden, "reroot rescue --remove-originals")).Err() })
		if finds(t, n, "error kubelet-down", "warning unsafe-alias"); !buried.Stored(t) {
			t.Error("the volume's files went too")
		}
	})
	l.Kubectl(t, "delete", "pod", "buried", "--timeout=5m")
	finds(t, n, "warning unsafe-alias")
}

// restores runs the advice to fill the volume that is mounted at target, and really is dir. The
// rescue also has the other pod's files, whose volume is not mounted, so the status is never 0.
func restores(t *testing.T, n *lab.Node, restore, copied, dir, target string) {
	empty := func() { t.Helper(); n.Sh(t, `test -z "$(ls -A "$1")"`, dir) }
	says(t, run(t, n, strings.TrimSuffix(restore, " --apply")).Exits(t, 1).Stdout, "to restore", "from "+copied+"\n", "to   "+target)
	empty()

	n.Sh(t, `mount -t tmpfs -o size=1m tmpfs "$1"`, target)
	says(t, run(t, n, restore).Exits(t, 2).Stdout, "too little space", "[recovery-failed]")
	n.Sh(t, `test -z "$(ls -A "$1")"; mount -o remount,ro,size=9m "$1"`, target)
	says(t, run(t, n, restore).Exits(t, 2).Stdout, "have it mounted for writing")
	n.Run(t, "umount", target)

	// The node's table has the mount, and this container only the folder beneath.
	says(t, n.Try(t, "unshare", "-m", "sh", "-c", `mount --rbind / /host; umount "/host$1"; "$0" rescue --host /host --restore /rescued --apply`,
		n.Lab.Reroot(t), target).Exits(t, 1).Stdout, "the node's mounts do not reach it")

	// A pod has planted a link where the copy has a directory.
	n.Sh(t, `mkdir /elsewhere; ln -s /elsewhere "$1/sub"; echo newer >"$1/proof"`, dir)
	says(t, run(t, n, restore).Exits(t, 1).Stdout, "keeps them: proof, sub [restore-clash]")
	n.Sh(t, `rmdir /elsewhere; grep -x newer "$1/proof"; mv "$1/proof" "$1/sub" /tmp`, dir)
	says(t, run(t, n, restore).Exits(t, 1).Stdout, "restored and verified")

	// The volume's top stays its own, and so does the SELinux label.
	alike := func(dir string) string {
		kept, _ := describe(t, onDisk(n, dir))
		return regexp.MustCompile(`^.*\n|security.selinux.*\n`).ReplaceAllString(kept, "")
	}
	if want, got := alike(copied), alike(dir); got != want {
		t.Errorf("the copy is\n%s\nand the volume\n%s", want, got)
	}
	n.Run(t, "cmp", copied+"/sub/blob", dir+"/sub/blob")

	n.Run(t, "rm", dir+"/fifo")
	says(t, run(t, n, restore).Exits(t, 1).Stdout, copied+" was restored before")
	n.Run(t, "test", "!", "-e", dir+"/fifo")
}

// ownFiles puts files beneath a healthy mount: one that the catalog knows, as VAST's driver does, and then another.
func ownFiles(t *testing.T, v standin.Volume) {
	n, beneath := v.Node, onDisk(v.Node, v.Target("/srv/kubelet", v.WaitWritten(t)))
	put := func(name string) {
		if err := os.WriteFile(beneath+"/"+name, []byte("{}"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	const move = "reroot move --data /srv/next --drain "
	// The plan is refused in any case, for the volume's pod has no controller.
	passes := func(flags string) {
		t.Helper()
		if plan := run(t, n, move+flags).Stdout; strings.Contains(plan, "[stranded-data]") || !strings.Contains(plan, "Checks passed") {
			t.Errorf("%s%s:\n%s", move, flags, plan)
		}
	}
	run(t, n, "reroot move --finish").OK(t)
	put(".vast-csi-meta")
	finds(t, n)
	passes("")

	put(".lease")
	accept := command(t, finds(t, n, "error stranded-data")[0], "--accept")
	says(t, run(t, n, "reroot doctor "+accept).OK(t), "1 accepted")
	says(t, run(t, n, move).Exits(t, 1).Stdout, accept)
	n.WriteFile(t, "/own.yaml", "version: 2\naddons: [{name: whole, source: its source, ownFiles: [{name: .lease, driver: "+v.Driver.Name+"}]}]\n")
	passes("--catalog /own.yaml")
	says(t, run(t, n, move+accept).Stdout, "accepted: ")
}

const restorePod = `apiVersion: v1
kind: Pod
metadata: {name: restore, labels: {app: restore}}
spec:
  nodeName: %s
  terminationGracePeriodSeconds: 1
  containers:
    - {name: idle, image: "` + lab.Busybox + `", volumeMounts: [{name: data, mountPath: /data}]}
  volumes:
    - {name: data, persistentVolumeClaim: {claimName: saved}}
`

func about(t *testing.T, findings []finding, volume string) finding {
	t.Helper()
	for _, f := range findings {
		if f.Volume == volume {
			return f
		}
	}
	t.Fatalf("nothing is said of %s in %+v", volume, findings)
	return finding{}
}

// onDisk returns where this machine sees a file of the node's, under none of the node's mounts.
func onDisk(n *lab.Node, file string) string { return filepath.Join(n.Lab.Dir, n.Name, "root", file) }

// The ACL lets user 7 read. The capability is CAP_NET_RAW, which a change of owner would clear.
const (
	acl        = "\x02\x00\x00\x00\x01\x00\x07\x00\xff\xff\xff\xff\x02\x00\x04\x00\x07\x00\x00\x00\x04\x00\x05\x00\xff\xff\xff\xff\x10\x00\x05\x00\xff\xff\xff\xff\x20\x00\x00\x00\xff\xff\xff\xff"
	capability = "\x01\x00\x00\x02\x00\x20\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
)

// furnish puts one of every kind of file in dir.
func furnish(t *testing.T, n *lab.Node, dir string) {
	n.Sh(t, `cd "$1"; mkdir -m 2750 sub; head -c 3M /dev/urandom >sub/blob; ln sub/blob twin; ln -s /etc link
		mkfifo fifo; mknod null c 1 3; truncate -s 1G sparse; echo end >>sparse; echo >program
		chown -hR 1000:2000 sub link program; chmod 4755 program`, dir)
	for _, attr := range [][3]string{
		{"sub", "system.posix_acl_access", acl}, {"sub", "system.posix_acl_default", acl},
		{"program", "security.capability", capability}, {"twin", "user.note", "kept"}, {"fifo", "trusted.note", ""},
		{"twin", "security.selinux", "system_u:object_r:container_file_t:s0\x00"},
	} {
		if err := syscall.Setxattr(onDisk(n, dir+"/"+attr[0]), attr[1], []byte(attr[2]), 0); err != nil {
			t.Fatal(attr[1], err)
		}
	}
}

// describe lists what a copy must keep of each file, and apart from that the
// times that only the original must. It reads no file, which would change them.
func describe(t *testing.T, dir string) (kept, times string) {
	t.Helper()
	err := filepath.Walk(dir, func(name string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		st := info.Sys().(*syscall.Stat_t)
		kept += fmt.Sprintln(name[len(dir):], info.Mode(), st.Uid, st.Gid, st.Nlink, st.Rdev, st.Mtim)
		if times += fmt.Sprintln(name, st.Ctim); !info.IsDir() {
			times += fmt.Sprintln(st.Atim)
			kept += fmt.Sprintln(st.Size, "bytes, of which MiB on disk:", st.Blocks>>11)
		}
		if info.Mode().Type() == fs.ModeSymlink {
			return nil
		}
		for _, attr := range []string{"system.posix_acl_access", "system.posix_acl_default", "security.capability", "security.selinux", "user.note", "trusted.note"} {
			value := make([]byte, 100)
			if size, err := syscall.Getxattr(name, attr, value); err == nil {
				kept += fmt.Sprintf("%s=%q\n", attr, value[:size])
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return kept, times
}

// rescue runs reroot rescue, checks the copy of one volume, and returns where that is.
func rescue(t *testing.T, n *lab.Node, to, volume, original string) string {
	t.Helper()
	want, times := describe(t, onDisk(n, original))
	got := n.Try(t, n.Lab.Reroot(t), "rescue", "--to", to, "-o", "json")
	says(t, got.Stderr, "(100%)")
	var result struct {
		Copies []struct {
			Volume, To string
			Verified   bool
		}
	}
	if err := json.Unmarshal([]byte(got.OK(t)), &result); err != nil {
		t.Fatal(err)
	}
	for _, c := range result.Copies {
		if c.Volume != volume || !c.Verified {
			continue
		}
		if kept, now := describe(t, onDisk(n, original)); kept != want || now != times {
			t.Errorf("the original was\n%s%s\nand is\n%s%s", want, times, kept, now)
		}
		if kept, _ := describe(t, onDisk(n, c.To)); kept != want {
			t.Errorf("the original is\n%s\nand the copy\n%s", want, kept)
		}
		n.Run(t, "cmp", onDisk(n, original+"/twin"), c.To+"/twin")
		return c.To
	}
	t.Fatalf("%s was not rescued: %v", volume, got)
	return ""
}

func refusals(t *testing.T, n *lab.Node, original string) {
	n.Disk(t, "/small", 4)
	for to, why := range map[string]string{"/small/rescued": "too little space", "/var/lib/kubelet/rescued": "may empty", original + "/rescued": "may empty"} {
		says(t, n.Try(t, n.Lab.Reroot(t), "rescue", "--to", to).Exits(t, 2).Stderr, why, "hint: ")
		n.Run(t, "test", "!", "-e", to)
	}

	// A bind of the same file system has the same device, and is a mount point all the same.
	n.Sh(t, `mkdir "$1/inner"; mount --bind /etc "$1/inner"; "$2" rescue --to /nested
		rmdir /nested/default_saved_*/saved/inner; umount "$1/inner"; rmdir "$1/inner"`, original, n.Lab.Reroot(t))

	// A busy file cannot be verified, and its copy is kept under a name that says so.
	log, err := os.Create(onDisk(n, original+"/log"))
	if err != nil {
		t.Fatal(err)
	}
	done := make(chan error)
	go func() {
		var err error
		for i := 0; err == nil; i++ {
			_, err = log.WriteAt(fmt.Append(nil, i), 0)
		}
		done <- err
	}()
	lab.Until(t, "a copy that cannot be verified", func() error {
		if got := n.Try(t, n.Lab.Reroot(t), "rescue", "--to", "/busy"); got.Code != 1 || !strings.Contains(got.Stdout, "[rescue-unverified]") {
			return errors.New(got.String())
		}
		return nil
	})
	n.Sh(t, "grep -x saved /busy/default_saved_*/saved*.unverified/proof")
	if err := errors.Join(log.Close(), os.Remove(log.Name())); err != nil || !errors.Is(<-done, os.ErrClosed) {
		t.Fatal("the writer did not end cleanly", err)
	}
}
