package distro

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	k0sProgram = "/usr/local/bin/k0s"
	newRoot    = "/data/kübelet"
)

// reroot returns the files that giving a tree the new root changes, and the tree afterwards.
func reroot(t *testing.T, files tree) (changed tree, after *Install) {
	t.Helper()
	in, err := Read(files.write(t))
	if err != nil {
		t.Fatal(err)
	}
	next, changes, err := in.WithRoot(newRoot)
	if err != nil {
		t.Fatal(err)
	}
	changed = tree{}
	for _, c := range changes {
		resolved, err := in.files.resolve(c.Path)
		if before, existed := files[resolved]; err != nil || before != string(c.Before) || existed != (c.Before != nil) {
			t.Errorf("%s is said to have held %q (%v)", c.Path, c.Before, err)
		}
		changed[resolved] = string(c.After)
	}
	if after, err = Read(files.with(changed).write(t)); err != nil {
		t.Fatal(err)
	}
	if after.Root.Value != newRoot || after.Layout() != next.Layout() {
		t.Errorf("after the changes the layout is %v, and %v was promised", after.Layout(), next.Layout())
	}
	return changed, after
}

func TestEveryInstallTakesAnotherRoot(t *testing.T) {
	for name, c := range readCases() {
		t.Run(name, func(t *testing.T) {
			_, after := reroot(t, c.files.with(tree{k0sProgram: "--kubelet-root-dir"}))
			if _, changes, err := after.WithRoot(newRoot); len(changes) > 0 || err != nil {
				t.Errorf("a second time gives %v and %v", changes, err)
			}
		})
	}
}

func TestEdits(t *testing.T) {
	const flag = "--root-dir=" + newRoot
	oldK0s, kubeconfig := tree{k0sProgram: "--kubelet-extra-args"}, "/var/lib/k0s/kubelet.conf"
	for name, c := range map[string]struct{ files, want tree }{
		"no defaults file": {kubeadmHost(nil), tree{defaultsEnv: "KUBELET_EXTRA_ARGS=" + flag + "\n"}},
		"packaged defaults file": {kubeadmHost(tree{defaultsEnv: "KUBELET_EXTRA_ARGS=\r\n# end\r\n"}),
			tree{defaultsEnv: "KUBELET_EXTRA_ARGS=" + flag + "\r\n# end\r\n"}},
		"other extra arguments": {kubeadmHost(tree{defaultsEnv: `KUBELET_EXTRA_ARGS="--node-labels=a=\$b"`}),
			tree{defaultsEnv: `KUBELET_EXTRA_ARGS="--node-labels=a=\$b ` + flag + `"`}},
		"the winner alone": {kubeadmHost(tree{flagsEnv: `KUBELET_KUBEADM_ARGS="--root-dir=/a"`, defaultsEnv: "KUBELET_EXTRA_ARGS=--root-dir '/b c' --v=2\n"}),
			tree{defaultsEnv: "KUBELET_EXTRA_ARGS=--root-dir '" + newRoot + "' --v=2\n"}},
		"certificates follow": {
			kubeadmHost(tree{flagsEnv: `KUBELET_KUBEADM_ARGS="--cert-dir=/a/pki --root-dir=/a"`, "/etc/kubernetes/kubelet.conf": "user: {client-key: /a/pki/k.pem, other: /a/pkix} # kept\n"}),
			tree{flagsEnv: `KUBELET_KUBEADM_ARGS="--cert-dir=` + newRoot + `/pki ` + flag + `"`, "/etc/kubernetes/kubelet.conf": "user: {client-key: " + newRoot + "/pki/k.pem, other: /a/pkix} # kept\n"}},
		"a packaged unit stays": {tree{"/usr/lib/systemd/system/kubelet.service": service("ExecStart=/bin/kubelet \\\n--root-dir=/a --v=%%")},
			tree{kubeletUnit + ".d/zz-reroot-root.conf": service("ExecStart=", "ExecStart=/bin/kubelet  --root-dir=/a --v=%% "+flag)}},
		"a shared variable stays": {plain("Environment=D=/a", "ExecStart=/bin/kubelet --root-dir=${D} --lock-file=${D}.lock"),
			plain("Environment=D=/a", "ExecStart=/bin/kubelet --root-dir=${D} --lock-file=${D}.lock "+flag)},

		"k0s": {k0sHost("worker").with(tree{k0sProgram: strings.Repeat("x", maxFileSize-3) + "kubelet-root-dir", kubeconfig: "client-key: /var/lib/k0s/kubelet/pki/k.pem"}),
			k0sHost("worker --kubelet-root-dir=" + newRoot).with(tree{kubeconfig: "client-key: " + newRoot + "/pki/k.pem"})},
		"old k0s": {k0sHost("worker --data-dir=/k").with(oldK0s),
			k0sHost("worker --data-dir=/k --kubelet-extra-args=" + flag + `\x20--cert-dir=` + newRoot + "/pki")},
		"old k0s with arguments": {k0sHost(`worker --kubelet-extra-args="--v=2" --debug`).with(oldK0s),
			k0sHost(`worker --kubelet-extra-args="--v=2 ` + flag + " --cert-dir=" + newRoot + `/pki" --debug`)},

		"k3s": {k3sHost("server", tree{k3sConfig: "kubelet-arg: [v=2]"}), tree{k3sConfig + ".d/zz-reroot.yaml": "kubelet-arg+:\n  - root-dir=" + newRoot + "\n"}},
		"k3s config": {k3sHost("server", tree{k3sConfig: "kubelet-arg:\n- '--root-dir=/a' # disk\n- cert-dir=/a/pki\n"}),
			tree{k3sConfig: "kubelet-arg:\n- '" + flag + "' # disk\n- cert-dir=" + newRoot + "/pki\n"}},
		"k3s unit": {k3sHost("agent '--kubelet-arg' 'root-dir=/a'", nil), k3sHost("agent '--kubelet-arg' 'root-dir="+newRoot+"'", nil)},
		"microk8s": {microK8sHost("--root-dir=${SNAP_COMMON}/var/lib/kubelet\n--v=2\n"), tree{"/var/snap/microk8s/7/args/kubelet": flag + "\n--v=2\n"}},
	} {
		t.Run(name, func(t *testing.T) {
			if got, _ := reroot(t, c.files); !cmp.Equal(got, c.want) {
				t.Error(cmp.Diff(c.want, got))
			}
		})
	}
}

func TestRootsThatInstallersWouldMisread(t *testing.T) {
	in, err := Read(kubeadmHost(nil).write(t))
	if err != nil {
		t.Fatal(err)
	}
	for _, root := range []string{"/a b", "/a,b", "/$HOME", "/%h", `/a"`, `/a\`, "/a\n", "/a:b", "/a#", "/\xff"} {
		if _, changes, err := in.WithRoot(root); err == nil {
			t.Errorf("%q was written as %q", root, changes)
		}
	}
}

func TestMentions(t *testing.T) {
	in, err := Read(kubeadmHost(tree{defaultsEnv: "KUBELET_EXTRA_ARGS=--config /r/k.yaml", "/r/k.yaml": "tlsCertFile: /r/tls/a.crt"}).write(t))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]bool{"/r/k.yaml": true, "/r/tls": true, flagsEnv: true, "/r/k": false, "/r/pods": false} {
		if got, err := in.Mentions(name); got != want || err != nil {
			t.Errorf("%s: got %v and %v", name, got, err)
		}
	}
}

// Whatever the files hold, an edit is refused or gives the root asked for.
func FuzzWithRoot(f *testing.F) {
	f.Add("ExecStart=/bin/kubelet $A --v=${B}", "A='--root-dir=/a' \"--v=\\\n2\"\nB=\\", "")
	f.Add("ExecStart=@/bin/k3s k3s agent \\\n'--kubelet-arg' root-dir=/%N", "", "kubelet-arg+: [&a root-dir=/a, *a]")
	f.Add(`ExecStart=/bin/k0s worker --kubelet-extra-args=--root-dir=/a\x20${A}`, "A=b", "")
	f.Fuzz(func(t *testing.T, unit, env, config string) {
		files := plain("EnvironmentFile="+defaultsEnv, unit).with(tree{defaultsEnv: "\n" + env, k3sConfig: "\n" + config, "/bin/k0s": ""})
		if in, err := Read(files.write(t)); err == nil {
			if _, _, err := in.WithRoot(newRoot); err == nil {
				reroot(t, files)
			}
		}
	})
}
