package distro

import (
	"slices"
	"testing"
)

func TestKubeconfigs(t *testing.T) {
	const k3sAdmin, k3sKubelet = "/etc/rancher/k3s/k3s.yaml", "/var/lib/rancher/k3s/agent/kubelet.kubeconfig"
	for name, c := range map[string]struct {
		files tree
		want  []string
	}{
		"k0s worker":     {k0sHost("worker --data-dir=/srv"), []string{"/srv/kubelet.conf"}},
		"k0s controller": {k0sHost("controller"), []string{"/var/lib/k0s/pki/admin.conf"}},
		"k0s, both":      {k0sHost("controller --single"), []string{"/var/lib/k0s/pki/admin.conf", "/var/lib/k0s/kubelet.conf"}},
		"k3s":            {k3sHost("server", nil), []string{k3sAdmin, k3sKubelet}},
		"k3s, elsewhere": {k3sHost("server", tree{k3sConfig: "write-kubeconfig: /srv/admin\ndata-dir: /srv\n"}), []string{"/srv/admin", "/srv/agent/kubelet.kubeconfig"}},
		"no service":     {tree{}, []string{"/etc/rancher/rke2/rke2.yaml"}},
	} {
		for _, file := range c.want {
			c.files[file] = "kind: Config\n"
		}
		if got := Kubeconfigs(c.files.write(t)); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	// What an uninstalled distribution has left is not this node's cluster.
	if got := Kubeconfigs(k0sHost("worker").with(tree{k3sAdmin: ""}).write(t)); len(got) > 0 {
		t.Errorf("got %q", got)
	}
}
