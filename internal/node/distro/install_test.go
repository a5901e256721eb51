package distro

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A tree is a host's files by path. A value "-> TARGET" is a link.
type tree map[string]string

func (tr tree) with(more tree) tree {
	out := maps.Clone(tr)
	maps.Copy(out, more)
	return out
}

func (tr tree) write(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range tr {
		file := filepath.Join(dir, name)
		err := os.MkdirAll(filepath.Dir(file), 0o755)
		if target, link := strings.CutPrefix(content, "-> "); link {
			err = errors.Join(err, os.Symlink(target, file))
		} else {
			err = errors.Join(err, os.WriteFile(file, []byte(content), 0o644))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

const (
	flagsEnv    = "/var/lib/kubelet/kubeadm-flags.env"
	defaultsEnv = "/etc/default/kubelet"
	kubeletUnit = "/etc/systemd/system/kubelet.service"
	k0sUnit     = "/etc/systemd/system/k0sworker.service"
	k3sUnit     = "/etc/systemd/system/k3s.service"
	k3sConfig   = "/etc/rancher/k3s/config.yaml"
	snapKubelet = "/var/snap/microk8s/current/args/kubelet"
	wants       = "/etc/systemd/system/multi-user.target.wants/"
)

func service(lines ...string) string { return "[Service]\n" + strings.Join(lines, "\n") + "\n" }

func kubeadmHost(more tree) tree {
	return tree{
		"/usr/lib/systemd/system/kubelet.service": service("ExecStart=/usr/bin/kubelet"),
		"/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf": service(
			`Environment="KUBELET_KUBECONFIG_ARGS=--kubeconfig=/etc/kubernetes/kubelet.conf --v=2"`,
			"EnvironmentFile=-"+flagsEnv, "EnvironmentFile=-"+defaultsEnv, "ExecStart=",
			"ExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS"),
	}.with(more)
}

func plain(lines ...string) tree { return tree{kubeletUnit: service(lines...)} }

func k0sHost(args string) tree { return tree{k0sUnit: service("ExecStart=/usr/local/bin/k0s " + args)} }

func k3sHost(args string, more tree) tree {
	return tree{k3sUnit: service("EnvironmentFile=-/etc/default/%N", "ExecStart=/usr/local/bin/k3s \\\n    "+args+" \\\n")}.with(more)
}

func rke2Host(more tree) tree {
	return tree{
		"/usr/local/lib/systemd/system/rke2-agent.service":  service("ExecStart=/usr/local/bin/rke2 agent"),
		"/usr/local/lib/systemd/system/rke2-server.service": service("ExecStart=/usr/local/bin/rke2 server"),
	}.with(more)
}

func microK8sHost(args string) tree {
	return tree{
		"/etc/systemd/system/" + kubeliteService: service("ExecStart=/usr/bin/snap run microk8s.daemon-kubelite"),
		"/var/snap/microk8s/current":             "-> 7", "/var/snap/microk8s/7/args/kubelet": args,
		"/var/snap/microk8s/7/args/kubelite": "--kubelet-args-file=$SNAP_DATA/args/kubelet\n",
	}
}

type readCase struct {
	files      tree
	name       Name
	root, from string
	certs      string // "" for upstream's default
}

func readCases() map[string]readCase {
	const d = "/var/lib/kubelet"
	const extra = "KUBELET_EXTRA_ARGS=--root-dir="
	return map[string]readCase{
		"kubeadm default":  {kubeadmHost(nil), "kubeadm", d, "", ""},
		"kubeadm flags":    {kubeadmHost(tree{flagsEnv: `KUBELET_KUBEADM_ARGS="--root-dir=/a/ --cert-dir /c"`}), "kubeadm", "/a", flagsEnv, "/c"},
		"defaults win":     {kubeadmHost(tree{flagsEnv: `KUBELET_KUBEADM_ARGS="--root-dir=/a"`, defaultsEnv: extra + "/b\r\n"}), "kubeadm", "/b", defaultsEnv, ""},
		"empty defaults":   {kubeadmHost(tree{defaultsEnv: "# none\nKUBELET_EXTRA_ARGS="}), "kubeadm", d, "", ""},
		"other defaults":   {kubeadmHost(tree{defaultsEnv: "KUBELET_EXTRA_ARGS='--v=4'\r\n"}), "kubeadm", d, "", ""},
		"export is spoilt": {kubeadmHost(tree{defaultsEnv: "export " + extra + "/b\n#" + extra + "/c\n"}), "kubeadm", d, "", ""},
		"linked file":      {kubeadmHost(tree{defaultsEnv: "-> /srv/env", "/srv/env": extra + "/b"}), "kubeadm", "/b", defaultsEnv, ""},
		"file beats a later line": {kubeadmHost(tree{defaultsEnv: extra + "/b", kubeletUnit + ".d/99.conf": service("Environment=" + extra + "/c")}),
			"kubeadm", "/b", defaultsEnv, ""},
		"drop-ins go by name": {kubeadmHost(tree{
			kubeletUnit + ".d/20.conf": service("Environment=" + extra + "/a"), kubeletUnit + ".d/40.conf.bak": service("Environment=" + extra + "/c"),
			"/usr/lib/systemd/system/kubelet.service.d/30.conf": service("Environment=" + extra + "/b"),
		}), "kubeadm", "/b", "/usr/lib/systemd/system/kubelet.service.d/30.conf", ""},
		"masked drop-in": {kubeadmHost(tree{defaultsEnv: extra + "/b", kubeletUnit + ".d/10-kubeadm.conf": "-> /dev/null"}), "systemd", d, "", ""},
		"unset":          {plain("Environment=A=--root-dir=/a", "UnsetEnvironment=A", "ExecStart=/bin/kubelet $A"), "systemd", d, "", ""},
		"continued": {tree{kubeletUnit: "\ufeff[Service]\r\nExecStart=-/bin/kubelet \\\r\n# --root-dir=/no \\\r\n\t--root_dir '/a b'"},
			"systemd", "/a b", kubeletUnit, ""},
		"braces":        {plain("Environment=DISK=/mnt", "ExecStart=/bin/kubelet --root-dir=${DISK}/%N --cert-dir=${DISK}/c"), "systemd", "/mnt/kubelet", kubeletUnit, "/mnt/c"},
		"renamed":       {plain("ExecStart=/opt/node-agent --root-dir=/a"), "systemd", "/a", kubeletUnit, ""},
		"other service": {tree{"/etc/systemd/system/node.service": service("ExecStart=/bin/kubelet --v=2")}, "systemd", d, "", ""},
		"wildcard": {plain("EnvironmentFile=/etc/k/*.env", "ExecStart=/bin/kubelet $A").with(tree{"/etc/k/1.env": "A=--root-dir=/a", "/etc/k/2.env": "A=\"--v=1 \\\n--root-dir=/b\""}),
			"systemd", "/b", "/etc/k/2.env", ""},

		"k0s default":  {k0sHost("worker --token-file=/t"), "k0s", "/var/lib/k0s/kubelet", "", "/var/lib/k0s/kubelet/pki"},
		"k0s data dir": {k0sHost("controller --enable-worker=true --data-dir=/k"), "k0s", "/k/kubelet", k0sUnit, "/k/kubelet/pki"},
		"k0s flag":     {k0sHost("worker --data-dir=/k --kubelet-root-dir=/a"), "k0s", "/a", k0sUnit, "/a/pki"},
		"k0s extra":    {k0sHost(`worker --kubelet-extra-args=--v=2\x20--root-dir=/b --kubelet-root-dir=/a`), "k0s", "/b", k0sUnit, "/a/pki"},
		"k0s other":    {k0sHost(`worker --kubelet-extra-args="--v=2 --node-ip=192.0.2.4"`), "k0s", "/var/lib/k0s/kubelet", "", "/var/lib/k0s/kubelet/pki"},

		"k3s default": {k3sHost("server '--data-dir' '/k'", nil), "k3s", d, "", ""},
		"k3s config":  {k3sHost("server", tree{k3sConfig: "token: secret\nkubelet-arg:\n- v=2\n- \"root-dir=/a\" # disk\n"}), "k3s", "/a", k3sConfig, ""},
		"k3s replaced": {k3sHost("agent", tree{k3sConfig: "kubelet-arg: root-dir=/a", k3sConfig + ".d/1.yaml": "kubelet-arg: [v=2]"}),
			"k3s", d, "", ""},
		"k3s appended": {k3sHost("agent", tree{k3sConfig: "kubelet-arg: --root-dir=/a", k3sConfig + ".d/1.YML": "kubelet-arg+: [v=2]", k3sConfig + ".d/2.off": "kubelet-arg: []"}),
			"k3s", "/a", k3sConfig, ""},
		"k3s command line": {k3sHost("server \\\n\t'--kubelet-arg' \\\n\t'root-dir=/b'", tree{k3sConfig: "kubelet-arg: root-dir=/a"}), "k3s", "/b", k3sUnit, ""},
		"k3s other file": {k3sHost("server -c /no.yaml", tree{"/etc/default/k3s": "K3S_CONFIG_FILE=/etc/k.yaml", "/etc/k.yaml": "kubelet-arg: root-dir=/a"}),
			"k3s", "/a", "/etc/k.yaml", ""},
		"enabled beats left over": {k3sHost("server", kubeadmHost(tree{defaultsEnv: extra + "/b", wants + "k3s.service": "-> " + k3sUnit})), "k3s", d, "", ""},
		"rke2": {rke2Host(tree{wants + "rke2-agent.service": "-> x", "/etc/rancher/rke2/config.yaml.d/50-rancher.yaml": `{"kubelet-arg": ["root-dir=/a"]}`}),
			"rke2", "/a", "/etc/rancher/rke2/config.yaml.d/50-rancher.yaml", ""},
		"rke2 not enabled": {rke2Host(nil), "rke2", d, "", ""},

		"microk8s": {microK8sHost("--cert-dir=${SNAP_DATA}/certs\n--root-dir=${SNAP_COMMON}/var/lib/kubelet\n# --root-dir=/no\n"),
			"microk8s", "/var/snap/microk8s/common/var/lib/kubelet", snapKubelet, "/var/snap/microk8s/current/certs"},
		"microk8s quoted":  {microK8sHost("--root-dir \"/a\"\r\n"), "microk8s", "/a", snapKubelet, ""},
		"microk8s no flag": {microK8sHost("--v=2"), "microk8s", d, "", ""},
	}
}

func TestRead(t *testing.T) {
	for name, c := range readCases() {
		t.Run(name, func(t *testing.T) {
			in, err := Read(c.files.write(t))
			if err != nil {
				t.Fatal(err)
			}
			if c.certs == "" {
				c.certs = "/var/lib/kubelet/pki"
			}
			if in.Name != c.name || in.Root.Value != c.root || in.CertDir.Value != c.certs {
				t.Errorf("got %s with root %s and certificates in %s", in.Name, in.Root.Value, in.CertDir.Value)
			}
			if set := in.Root.Flag != ""; set != (c.from != "") || set && in.Root.File != c.from {
				t.Errorf("the evidence is %s, want it from %q", in.Root, c.from)
			}
		})
	}
}

func TestEvidenceIsOneFlag(t *testing.T) {
	in, err := Read(k3sHost("agent --token secret \\\n --kubelet-arg=root-dir=/a --node-name n", nil).write(t))
	if err != nil {
		t.Fatal(err)
	}
	if got, want := in.Root.String(), "--root-dir=/a at "+k3sUnit+":5"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestUnknownIsUnknown(t *testing.T) {
	for want, files := range map[string]tree{
		ErrNone.Error():                  kubeadmHost(tree{kubeletUnit: "-> /dev/null"}),
		"k0s controller with no kubelet": k0sHost("controller").with(kubeadmHost(tree{wants + "k0sworker.service": "-> " + k0sUnit})),
		"k3s controller with no kubelet": k3sHost("server --disable-agent", nil),
		"through /bin/sh":                plain(`ExecStart=/bin/sh -c "kubelet $ARGS"`),
		"through /opt/kubelet":           plain("ExecStart=/opt/kubelet --v=2").with(tree{"/opt/kubelet": "#!/bin/sh\n"}),
		"an absolute directory":          plain("ExecStart=/bin/kubelet --root-dir=data"),
		"kubelet.service:2: \"--":        plain("ExecStart=/bin/kubelet --root-dir=/data/%H"),
		"second ExecStart":               plain("ExecStart=/bin/kubelet", "ExecStart=/bin/kubelet --root-dir=/a"),
		"quote is not closed":            plain(`ExecStart=/bin/kubelet "--root-dir=/a`),
		"without /etc/gone":              plain("EnvironmentFile=/etc/gone", "ExecStart=/bin/kubelet"),
		"UTF-16":                         kubeadmHost(tree{defaultsEnv: "\xff\xfeK\x00"}),
		"which is in use":                kubeadmHost(k0sHost("worker")),
		"config.yaml: line 1":            k3sHost("server", tree{k3sConfig: "token: secret: c\n"}),
		"config.yaml: line 3":            k3sHost("server", tree{k3sConfig: "token: secret\nb: 1\n- c\n"}),
		"not a file":                     k3sHost("server --config https://user:secret@config.test/", nil),
		"rootless":                       k3sHost("server --rootless", nil),
	} {
		if in, err := Read(files.write(t)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %+v and error %v, want an error with %q", in, err, want)
		}
	}
}
