package move

import (
	"strings"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
)

func refusalParts() []part { return []part{{"refusals", refusals}, {"unknown", unknownInstaller}} }

func refusals(t *testing.T, n node) {
	n.Start(t, lab.K0s)
	n.Disk(t, bigDisk, 8)
	const stranded = k0sRoot + "/pods/1/volumes/kubernetes.io~csi/pv/mount"
	// Stopped, so that the kubelet clears away nothing that is laid for it.
	n.Run(t, "systemctl", "stop", "kubelet")
	for _, c := range []struct {
		lay, clear, rule, text string
		args                   []string
	}{
		{"mkdir -p " + stranded + "; echo x >" + stranded + "/db", "rm -r " + k0sRoot + "/pods/1", "stranded-data", stranded, toStandardName},
		{"head -c 9M /dev/zero >" + k0sRoot + "/big", "rm " + k0sRoot + "/big", "space", bigRoot, []string{"--data", bigRoot}},
		{"mkdir " + bigRoot + "; touch " + bigRoot + "/x", "rm -r " + bigRoot, "target", "not empty", []string{"--data", bigRoot}},
		{"", "", "target", "lies inside " + k0sRoot, []string{"--data", k0sRoot + "/inner"}},
		{"ln -s " + k0sRoot + " /via", "", "target", "lies inside " + k0sRoot, []string{"--root", "/via/inner"}},
		{"mkdir /view; mount --bind /var/lib /view", "umount /view", "target", "lies inside", []string{"--data", "/view/k0s/kubelet/inner"}},
		{"", "", "target", "lies inside", []string{"--data", "/var/lib/k0s"}},
		{"", "", "target", "lies inside", []string{"--root", "/srv/k", "--data", "/srv/k/data"}},
		{"", "", "target", "not a directory", []string{"--data", "/etc/hosts/kubelet"}},
		{"", "", "target", "in memory", []string{"--data", "/run/kubelet"}},
		{"", "", "socket-length", "pod-resources", []string{"--root", "/" + strings.Repeat("x", 80)}},
		{"mkdir -p " + standard + "/pki; touch " + standard + "/pki/old.crt", "rm -r " + standard + "/pki", "clash", standard + "/pki", toStandardName},
		{"cd " + k0sRoot + "; mkdir plugins/d; touch plugins_registry/d-reg.sock", "rm " + k0sRoot + "/plugins_registry/*", "csi-plugin", "d is not running", toStandardName},
		{"mount --bind " + k0sRoot + " " + standard, "umount " + standard, "target", "did not make", toStandardName},
		{"mount --bind " + k0sRoot + " /view", "umount /view", "mounts", "another view", []string{"--data", bigRoot}},
		// Told by its ID: a bind has the device of the directory around it.
		{"mount --bind /etc " + k0sRoot + "/pki", "umount " + k0sRoot + "/pki", "mounts", "inside the root", []string{"--data", bigRoot}},
		{"mount --bind -o ro /etc/default /etc/default", "umount /etc/default", "read-only", "/etc/default/kubelet", toStandardName},
		{"mount --bind /etc/default/kubelet /etc/default/kubelet", "umount /etc/default/kubelet", "read-only", "/etc/default/kubelet", toStandardName},
		{"systemctl stop mnt-big.mount", "", "mounts", "should be mounted", []string{"--data", bigRoot}},
	} {
		n.Sh(t, c.lay)
		n.refuses(t, c.rule, c.text, c.args...)
		n.Sh(t, c.clear)
	}

	// systemd has not read this line of fstab.
	const unlisted = "nothing mounts /srv at boot"
	n.Sh(t, "mkdir /srv; mount --bind /tmp /srv")
	n.move(t, 0, "planned", "--data", "/srv/kubelet").says(t, unlisted)
	n.Sh(t, "umount /srv; echo '/tmp /srv none bind' >/etc/fstab")
	n.Sh(t, n.refuses(t, "mounts", "/srv should be mounted", "--data", "/srv/kubelet").finds(t, "mounts").advised(t, "mount /", 0))
	if plan := n.try(t, "--data", "/srv/kubelet").OK(t); strings.Contains(plan, unlisted) {
		t.Error(plan)
	}

	fails := func(text string, ran lab.Result) {
		t.Helper()
		if !strings.Contains(ran.Exits(t, 2).Stderr, text) {
			t.Errorf("want %q: %s", text, ran)
		}
	}
	fails("another reroot move", n.Try(t, "flock", "/run/reroot-move.lock", n.Lab.Reroot(t), "move", "--resume"))
	fails("node's own mounts", n.Try(t, "unshare", "-m", n.Lab.Reroot(t), "move", "--resume"))
	for _, action := range []string{"--resume", "--rollback", "--finish"} {
		n.move(t, 0, "unchanged", action)
	}
	n.Start(t, lab.K0s)
	n.Sh(t, "sed -i s,k0s,other, /etc/default/kubelet")
	lost := n.try(t, toStandardName...)
	fails("next start would use", lost)
	n.follow(t, finding{Mend: lost.Stderr})
	n.move(t, 0, "planned", toStandardName...)
}

// unknownInstaller follows the manual steps to the letter.
func unknownInstaller(t *testing.T, n node) {
	n.install(t, "agent", "/opt/bin/agent", "\nexec $KUBELET\n", "", "")
	n.Run(t, "rm", "/etc/systemd/system/kubelet.service")
	n.runsOn(t, standard, standard)
	n.WriteFile(t, standard+"/mine", "kept")
	const data = "/srv/my kubelet"
	steps := n.refuses(t, "installer", "cannot change", "--data", data).Findings[0].Mend
	n.Run(t, "systemctl", "stop", "agent")
	for line := range strings.Lines(steps) {
		if _, command, _ := strings.Cut(line, ". "); strings.HasPrefix(command, "mkdir ") || strings.HasPrefix(command, "mv ") {
			n.Sh(t, command)
		}
	}
	n.Run(t, "systemctl", "start", "agent")
	n.runsOn(t, standard, data)
	want(t, "the copy", n.Run(t, "cat", data+"/mine"), "kept")
	n.move(t, 0, "unchanged", "--data", data, "--apply")
}
