package move

import (
	"testing"

	"github.com/reroot-project/reroot/test/lab"
	"github.com/reroot-project/reroot/test/standin"
)

func kubeadmParts() []part {
	return []part{{"joined-disk", joinAfterMove}, {"joined-root", joinFromConfig}}
}

// heardFrom waits for a heartbeat that is newer than now. Only a kubelet with a good certificate can send one.
func (n node) heardFrom(t *testing.T, service string) {
	t.Helper()
	lease := []string{"-n", "kube-node-lease", "lease", n.Name}
	n.Lab.TryKubectl(t, append([]string{"delete"}, lease...)...)
	n.Run(t, "systemctl", "restart", service)
	lab.Until(t, "a heartbeat from "+n.Name, func() error {
		return n.Lab.Get("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/"+n.Name, new(string))
	})
}

func (n node) upgrade(t *testing.T, root, data string) {
	t.Helper()
	n.Run(t, "kubeadm", "upgrade", "node", "phase", "kubelet-config")
	n.heardFrom(t, "kubelet")
	n.runsOn(t, root, data)
}

func joinAfterMove(t *testing.T, n node) {
	n.InstallKubeadm(t)
	n.Disk(t, bigDisk, 32)
	want(t, "the installer", n.apply(t, "--data", bigRoot).Installer, "kubeadm")
	n.move(t, 0, "finished", "--finish")
	n.Reboot(t)
	n.settled(t)
	n.Join(t, lab.JoinConfig)
	n.upgrade(t, standard, bigRoot)

	driver := standin.CSI{Name: "joined.lab.test", Node: n.Name}
	n.Lab.Apply(t, driver.Manifest())
	volume := driver.WaitStores(t, n.Node)
	n.Run(t, "kubeadm", "reset", "--force")
	if mounts := n.Mounts(t, standard); !volume.Stored(t) || len(mounts) != 1 {
		t.Errorf("reset emptied the volume, or left these mounted: %q", mounts)
	}
	want(t, "the data after reset", n.Run(t, "ls", "-A", bigRoot), "")
}

func joinFromConfig(t *testing.T, n node) {
	const root = "/data/kubelet"
	n.InstallKubeadm(t)
	n.WriteFile(t, "/root/stock.yaml", lab.JoinConfig+"nodeRegistration:\n  kubeletExtraArgs:\n    - {name: cert-dir, value: "+root+"/pki}\n")
	n.Join(t, n.Run(t, n.Lab.Reroot(t), "config", "--root", root, "/root/stock.yaml"))
	n.upgrade(t, root, root)
	n.Run(t, "grep", "-q", root+"/pki/kubelet-client-current.pem", "/etc/kubernetes/kubelet.conf")

	// The flags file that is edited lies in the directory that the bind takes over.
	flags := n.Run(t, "cat", standard+"/kubeadm-flags.env")
	n.apply(t, "--root", standard, "--data", bigRoot)
	n.move(t, 0, "rolled-back", "--rollback")
	want(t, "kubeadm's flags", n.Run(t, "cat", standard+"/kubeadm-flags.env"), flags)

	n.apply(t, "--root", standard, "--data", bigRoot)
	n.move(t, 0, "finished", "--finish")
	want(t, "the old root", n.Run(t, "ls", "-A", root), "")
	n.Reboot(t)
	n.settled(t)
	n.upgrade(t, standard, bigRoot)
}
