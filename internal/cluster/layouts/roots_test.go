package layouts

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/internal/node/distro"
	"github.com/reroot-project/reroot/kubelet"
)

// A root that config or move sets and the agent cannot publish keeps that node's drivers gated.
func TestAllAcceptTheSameRoots(t *testing.T) {
	users := map[string]func(root string) error{
		"the agent": func(root string) error {
			layout, _ := kubelet.ForRoot(root)
			text, err := EncodeLayout(layout)
			if read, _ := AnnotatedLayout(map[string]string{LayoutAnnotation: text}); err == nil && read.Root != root {
				t.Errorf("%q is published as %q", root, read.Root)
			}
			return err
		},
		"an override": func(root string) error {
			_, err := AnnotatedLayout(map[string]string{OverrideAnnotation: root})
			return err
		},
	}
	for _, src := range []string{
		"apiVersion: kubeadm.k8s.io/v1beta4\nkind: JoinConfiguration\n",
		"apiVersion: kind.x-k8s.io/v1alpha4\nkind: Cluster\n",
		"apiVersion: k0sctl.k0sproject.io/v1beta1\nspec: {hosts: [{role: worker}]}\n",
		"kubelet-arg: [v=2]\n",
	} {
		users["config of "+src] = func(root string) error {
			_, err := distro.Configure("file", []byte(src), root)
			return err
		}
	}
	for _, command := range []string{"/bin/kubelet", "/bin/k3s agent"} {
		host := t.TempDir()
		units := filepath.Join(host, "etc/systemd/system")
		if err := os.MkdirAll(units, 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(units, "node.service"), []byte("[Service]\nExecStart="+command+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
		in, err := distro.Read(host)
		if err != nil {
			t.Fatal(err)
		}
		users["a move of "+command] = func(root string) error {
			_, _, err := in.WithRoot(root)
			return err
		}
	}

	const good = "aZ09._-+@~ü字"
	safe := map[string]bool{"/mnt/nvme+1/kubelet": true, "/a\xff": false}
	for _, r := range " !\"#$%&'()*,:;<=>?[\\]^`{|}\t\n\x7f\u00a0\u202e\u2028" {
		safe["/mnt/a"+string(r)+"b"] = false
	}
	random, runes := rand.New(rand.NewPCG(1, 1)), []rune(good)
	for _, r := range runes {
		var name strings.Builder
		for range 1 + random.IntN(6) {
			name.WriteRune(runes[random.IntN(len(runes))])
		}
		safe["/"+string(r)+"a/"+name.String()+"b"+string(r)] = true
	}
	for root, want := range safe {
		for user, accepts := range users {
			if err := accepts(root); (err == nil) != want {
				t.Errorf("%s gives %v for %q", user, err, root)
			}
		}
	}
}
