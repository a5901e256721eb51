package distro

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
)

const dataRoot = "/data/kubelet"

type example struct{ name, before, after string }

// examples reads testdata/*.diff. A line that starts with "-" is only in the
// file before, one with "+" only in it after, and any other in both.
func examples(t testing.TB) []example {
	names, err := filepath.Glob("testdata/*.diff")
	if err != nil || len(names) == 0 {
		t.Fatal("no examples", err)
	}
	var all []example
	for _, name := range names {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		e := example{name: filepath.Base(name)}
		for line := range strings.Lines(strings.ReplaceAll(string(text), "\r", "")) {
			if line[0] != '+' {
				e.before += line[1:]
			}
			if line[0] != '-' {
				e.after += line[1:]
			}
		}
		all = append(all, e)
	}
	return all
}

func TestConfigure(t *testing.T) {
	savedAs := map[string]func(string) []byte{
		"plain": func(s string) []byte { return []byte(s) },
		"CRLF":  func(s string) []byte { return []byte(strings.ReplaceAll(s, "\n", "\r\n")) },
		"BOM":   func(s string) []byte { return []byte("\ufeff" + s) },
		"UTF-16": func(s string) []byte {
			text, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+s)))
			return text
		},
	}
	for _, e := range examples(t) {
		for way, save := range savedAs {
			t.Run(e.name+"/"+way, func(t *testing.T) {
				for _, src := range []string{e.before, e.after} {
					got, err := Configure(e.name, save(src), dataRoot)
					if err != nil {
						t.Fatal(err)
					}
					if diff := cmp.Diff(string(save(e.after)), string(got.Text)); diff != "" || got.Changed != (src != e.after) {
						t.Errorf("changed is %t, and the text differs so:\n%s", got.Changed, diff)
					}
				}
			})
		}
		t.Run(e.name+"/no final newline", func(t *testing.T) {
			got, err := Configure(e.name, []byte(strings.TrimSuffix(e.before, "\n")), dataRoot)
			if err != nil || strings.Count(string(got.Text), dataRoot) != strings.Count(e.after, dataRoot) {
				t.Errorf("got %v and\n%s", err, got.Text)
			}
		})
	}
}

func TestConfigureRefuses(t *testing.T) {
	const kind = "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\n"
	const k0sctl = "apiVersion: k0sctl.k0sproject.io/v1beta1\nspec:\n  hosts:\n"
	for src, want := range map[string]string{
		kind + "kubeadmConfigPatches:\n- kind: InitConfiguration\n":                                                                     "line 4: a patch must be a string",
		kind + "kubeadmConfigPatches:\n- 'kind: ['\n":                                                                                   "line 4: in this patch",
		kind + "kubeadmConfigPatchesJSON6902:\n- kind: JoinConfiguration\n  patch: '[{op: add, path: /nodeRegistration, value: {}}]'\n": "line 4: this JSON patch",
		k0sctl + "  - role: controller\n":                                                                                               "no host here runs a kubelet",
		k0sctl + "  - {role: worker, installFlags: --debug}\n":                                                                          "line 4: installFlags must be a list",
		"kubelet-arg: {v: 2}\n":                                                                                                         "line 1: kubelet-arg must be a list",
		"node-name: a\n---\nnode-name: b\n":                                                                                             "line 3: k3s and RKE2 read only",
		"apiVersion: kubeadm.k8s.io/v1beta4\nkind: ResetConfiguration\n":                                                                "no InitConfiguration",
		"apiVersion: kubeadm.k8s.io/v1beta3\nkind: JoinConfiguration\nnodeRegistration: a\n":                                            "line 3: nodeRegistration must be a map",
		"": "no configuration",
	} {
		if _, err := Configure("file", []byte(src), dataRoot); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q for\n%s", err, want, src)
		}
	}
}

func TestConfigureRefusesALookalike(t *testing.T) {
	const (
		kubeadm = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n"
		other   = "apiVersion: tool.example/v1\nkind: Cluster\n"
	)
	for _, c := range []struct{ file, src, want string }{
		{"Clusterfile", other + "---\n" + kubeadm, "line 1: the Cluster of tool.example/v1 is nothing that kubeadm reads"},
		{"file", "apiVersion: kubeadm.k8s.io/v1beta4\nkind: InitConfiguration\n---\nhosts: [a]\n", "line 4: this document is nothing that kubeadm reads"},
		{"file", other + "---\nkind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\n", "nothing that kind reads"},
		{"file", "apiVersion: k0sctl.k0sproject.io/v1beta1\nkind: Plan\nspec: {hosts: [{role: worker}]}\n", "nothing that k0sctl reads"},
		{"k3s/registries.yaml", "mirrors: {registry.example: {}}\n", `"mirrors"`},
		{"k3s-ansible/inventory.yml", "cluster_name: a\ntoken: b\napi_endpoint: c\n", `"cluster_name"`},
		{"config.yaml", "title: A blog\n", `"title"`},
		{"config.yaml", "token: a\nserver: {port: 80}\n", `"server"`},
		{"config.yaml", "debug: true\ntoken: a\npools: [{name: a}]\n", `"pools"`},
		{"etcd.yaml", "name: a\ndata-dir: /var/lib/etcd\nlisten-peer-urls: b\n", `"name"`},
		{"netplan.yaml.d/1.yaml", "network: {version: 2}\n", `"network"`},
	} {
		if _, err := Configure(c.file, []byte(c.src), dataRoot); err == nil || !strings.Contains(err.Error(), "only looks like") || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q for %s:\n%s", err, c.want, c.file, c.src)
		}
	}
	for _, src := range []string{
		kubeadm + "---\napiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n---\napiVersion: kubeproxy.config.k8s.io/v1alpha1\nkind: KubeProxyConfiguration\n",
		"apiVersion: k0sctl.k0sproject.io/v1beta1\nkind: cluster\nspec: {hosts: [{role: worker}]}\n---\n" + other,
		"cni: cilium\nprofile: cis\na-later-flag: true\n",
		"a-later-flag: true\nkubelet-arg: [v=2]\n",
	} {
		if got, err := Configure("config.yaml", []byte(src), dataRoot); err != nil || !got.Changed {
			t.Errorf("got %v for an installer's own:\n%s", err, src)
		}
	}
}

func FuzzConfigure(f *testing.F) {
	for _, e := range examples(f) {
		f.Add([]byte(e.before))
	}
	f.Fuzz(func(t *testing.T, src []byte) {
		once, err := Configure("k3s.yaml", src, dataRoot)
		if err != nil {
			return
		}
		if !bytes.Contains(bytes.ReplaceAll(once.Text, []byte{0}, nil), []byte("kubelet")) {
			t.Fatalf("the root is not in\n%s", once.Text)
		}
		if twice, err := Configure("k3s.yaml", once.Text, dataRoot); err != nil || twice.Changed {
			t.Fatalf("a second run gives %v, and turns\n%s\ninto\n%s", err, once.Text, twice.Text)
		}
	})
}
