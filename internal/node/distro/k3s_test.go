package distro

import (
	"encoding/json"
	"maps"
	"testing"

	"github.com/reroot-project/reroot/kubelet"
)

func k3sNode(version string, args ...string) Node {
	list, _ := json.Marshal(append([]string{"agent"}, args...))
	return Node{KubeletVersion: version, Annotations: map[string]string{"k3s.io/node-args": string(list)}}
}

func TestOldK3sKeepsDevicePluginsElsewhere(t *testing.T) {
	old, _ := kubelet.ForDistro("k3s-pre-1.17.3")
	for version, moved := range map[string]bool{"v1.17.2+k3s1": true, "v1.17.3+k3s1": false} {
		if got, err := k3sNode(version).Layout(); (got == old) != moved || err != nil {
			t.Errorf("%s: got %v, %v", version, got, err)
		}
	}
}

func TestEveryUserReadsKubeletArgAlike(t *testing.T) {
	for _, name := range []string{"root-dir", "--root-dir", "-root_dir", "root-dir+", "--root_dir-"} {
		config := func(root string) string { return "kubelet-arg:\n- v=2\n- " + name + "=" + root + "\n" }
		files := k3sHost("agent", tree{k3sConfig: config("/a+b")})
		if in, err := Read(files.write(t)); err != nil || in.Root.Value != "/a+b" {
			t.Errorf("%s on the disk: got %+v, %v", name, in, err)
		}
		if layout, err := k3sNode("", "--kubelet-arg", name+"=/a+b").Layout(); err != nil || layout.Root != "/a+b" {
			t.Errorf("%s on the Node: got %v, %v", name, layout, err)
		}
		if got, err := Configure("config.yaml", []byte(config("/a+b")), newRoot); err != nil || string(got.Text) != config(newRoot) {
			t.Errorf("%s configured: got %s, %v", name, got.Text, err)
		}
		if got, _ := reroot(t, files); !maps.Equal(got, tree{k3sConfig: config(newRoot)}) {
			t.Errorf("%s moved: got %q", name, got)
		}
	}
}

func TestOtherProgramsKeepTheirArguments(t *testing.T) {
	const others = "kube-controller-manager-arg: [cert-dir=/certs]\n"
	got, _ := reroot(t, k3sHost("server", tree{k3sConfig: others + "kubelet-arg: [root-dir=/a, cert-dir=/a/pki]\n"}))
	if want := others + "kubelet-arg: [root-dir=" + newRoot + ", cert-dir=" + newRoot + "/pki]\n"; got[k3sConfig] != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
