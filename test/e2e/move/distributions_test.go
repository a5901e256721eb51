package move

import (
	"strings"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
)

func distributionParts() []part {
	return []part{
		{"k0s", func(t *testing.T, n node) { k0s(t, n, true) }},
		{"k0s-old", func(t *testing.T, n node) { k0s(t, n, false) }},
		{"k3s", k3s}, {"rke2", rke2}, {"microk8s", microK8s}, {"controller", controller},
	}
}

// The stand-ins below are scripts that read each distribution's real files by its
// rules, and start the real kubelet. They share no code with reroot's readers.

// k0sProgram takes extra arguments last, and keeps certificates in its own idea of the root.
const k0sProgram = `
for arg; do case $arg in
  worker | controller | --enable-worker=true) ;;
  --data-dir=*) data=${arg#*=} ;;
  --kubelet-root-dir=*) root=${arg#*=} ;;
  --kubelet-extra-args=*) extra=${arg#*=} ;;
  *) echo "unknown flag $arg"; exit 1 ;;
esac; done
: "${root:=${data:-/var/lib/k0s}/kubelet}"
mkdir -p "$root"
$KUBELET --root-dir="$root" --cert-dir="$root/pki" $extra &
trap 'kill $!' TERM
wait; wait
`

// rancherProgram reads block lists of kubelet-arg, in which a later key replaces an earlier one unless it ends in +.
const rancherProgram = `
config=/etc/rancher/${0##*/}/config.yaml
for file in "$config" "$config".d/*.yaml; do
  [ -e "$file" ] || continue
  while read -r word value; do case $word in
    kubelet-arg:) args= inside=1 ;;
    kubelet-arg+:) inside=1 ;;
    -) [ -z "$inside" ] || args="$args --$(echo "$value" | tr -d \")" ;;
    *) inside= ;;
  esac; done <"$file"
done
while [ $# -gt 0 ]; do [ "$1" != --kubelet-arg ] || args="$args --$2"; shift; done
`

const snapProgram = `
SNAP_DATA=$(realpath /var/snap/microk8s/current) SNAP_COMMON=/var/snap/microk8s/common
eval "exec \$KUBELET $(grep -v '^#' "$SNAP_DATA/args/kubelet" | tr '\n' ' ')"
`

// install leaves kubelet.service disabled, as a package might have.
func (n node) install(t *testing.T, service, program, script, args, more string) {
	t.Helper()
	n.writeService(t, service, program, script, args, more)
	n.Run(t, "systemctl", "start", service)
}

func (n node) writeService(t *testing.T, service, program, script, args, more string) {
	t.Helper()
	kubelet := n.Sh(t, "command -v kubelet") + " --config /etc/kubernetes/kubelet.yaml --kubeconfig " + n.Lab.Dir + "/kubeconfig"
	n.Run(t, "rm", "-f", program) // it may be running
	n.WriteFile(t, program, "#!/bin/sh\nKUBELET='"+kubelet+"'"+script)
	n.WriteFile(t, "/etc/systemd/system/"+service+".service", "[Unit]\nAfter=containerd.service\n[Install]\nWantedBy=multi-user.target\n"+
		"[Service]\nKillMode=process\nRestart=always\nStandardOutput=append:"+n.Lab.Dir+"/"+n.Name+"/kubelet.log\n"+more+"ExecStart="+program+" "+args+"\n")
	n.Sh(t, `chmod +x "$1"; systemctl -q enable "$2"`, program, service)
}

// survives moves, and wants the new layout before and after a reboot.
func (n node) survives(t *testing.T, installer, root, data string) result {
	t.Helper()
	r := n.apply(t, "--root", root, "--data", data)
	want(t, "the installer", r.Installer, installer)
	n.runsOn(t, root, data)
	n.move(t, 0, "finished", "--finish")
	n.Reboot(t)
	n.runsOn(t, root, data)
	return r
}

func k0s(t *testing.T, n node, recent bool) {
	script, wanted := k0sProgram, ` --kubelet-root-dir=`+standard
	if !recent {
		script = strings.Replace(script, "  --kubelet-root-dir=*) root=${arg#*=} ;;\n", "", 1)
		wanted = `\x20--root-dir=` + standard + `\x20--cert-dir=` + standard + "/pki"
	}
	const args = `controller --enable-worker=true --kubelet-extra-args=--v=1\x20--max-pods=20`
	n.install(t, "k0scontroller", "/opt/bin/k0s", script, args, "")
	n.runsOn(t, k0sRoot, k0sRoot)
	certificate := n.Run(t, "cksum", k0sRoot+"/pki/kubelet.crt")
	r := n.survives(t, "k0s", standard, k0sRoot)
	r.says(t, "control plane")
	r.says(t, "container runtime")
	want(t, "the command", n.Sh(t, "tail -n1 /etc/systemd/system/k0scontroller.service"), "ExecStart=/opt/bin/k0s "+args+wanted)
	want(t, "the certificate", n.Run(t, "cksum", k0sRoot+"/pki/kubelet.crt"), certificate)
}

func k3s(t *testing.T, n node) {
	// The command line beats the file.
	n.WriteFile(t, "/etc/rancher/k3s/config.yaml", "token: secret\nkubelet-arg:\n  - \"root-dir=/unused\"\n")
	n.install(t, "k3s", "/opt/bin/k3s", rancherProgram+"exec $KUBELET $args\n",
		"\\\n    server \\\n\t'--token' \\\n\t'secret' \\\n\t'--kubelet-arg' \\\n\t'root-dir=/srv/kubelet' \\\n", "EnvironmentFile=-/etc/default/%N\n")
	n.runsOn(t, "/srv/kubelet", "/srv/kubelet")
	if plan := n.try(t, "--root", standard).OK(t); strings.Contains(plan, "secret") {
		t.Errorf("the plan shows a token:\n%s", plan)
	}
	n.refuses(t, "uninstall", "emptying it", "--root", "/var/lib/rancher/k3s/agent/kubelet")
	n.WriteFile(t, "/etc/rancher/k3s/config.yaml.d/10-disk.yaml", "data-dir: /data/k3s\n")
	n.refuses(t, "uninstall", "lies in /data/k3s", "--root", "/data/k3s/kubelet")
	n.Sh(t, `cp "$1/kubeconfig" /etc/rancher/k3s/k3s.yaml; "$2" detect --cluster | grep -w k3s`, n.Lab.Dir, n.Lab.Reroot(t))
	n.survives(t, "k3s", standard, standard).says(t, "control plane")
}

func rke2(t *testing.T, n node) {
	n.WriteFile(t, "/etc/rancher/rke2/config.yaml.d/50-rancher.yaml", "kubelet-arg:\n  - max-pods=21\n")
	// Its kubelet is a child that goes only some time after the service has stopped.
	n.install(t, "rke2-agent", "/opt/bin/rke2", rancherProgram+"$KUBELET $args &\ntrap '(sleep 1; kill $!) & exit' TERM\nwait\n", "agent", "")
	n.runsOn(t, standard, standard)
	n.survives(t, "rke2", bigRoot, bigRoot)
	n.Sh(t, "grep -qa max-pods=2[1] /proc/[0-9]*/cmdline")
}

func microK8s(t *testing.T, n node) {
	root := lab.MicroK8s.Root
	n.WriteFile(t, "/var/snap/microk8s/7/args/kubelet", "--cert-dir=${SNAP_DATA}/certs\n--root-dir=${SNAP_COMMON}/var/lib/kubelet\n--node-labels=\"microk8s.io/cluster=true\"\n")
	n.Sh(t, `ln -s 7 /var/snap/microk8s/current; mkdir -p "$1"; ln -s "$1" "$2"`, root, standard)
	n.install(t, "snap.microk8s.daemon-kubelite", "/opt/bin/snap", snapProgram, "run microk8s.daemon-kubelite", "")
	n.runsOn(t, root, root)
	n.apply(t, "--root", standard)
	n.move(t, 0, "rolled-back", "--rollback")
	want(t, "MicroK8s's link", n.Run(t, "readlink", standard), root)
	n.Sh(t, "cp /var/snap/microk8s/7/args/kubelet /default-args")
	r := n.survives(t, "microk8s", standard, root)
	r.says(t, "control plane")
	r.says(t, "'microk8s join' and 'microk8s leave'")

	// With the data in place, the kubelet works on its own name, where no stock driver is heard.
	const leave = "cp /default-args /var/snap/microk8s/7/args/kubelet; systemctl restart snap.microk8s.daemon-kubelite"
	n.Sh(t, leave)
	n.parted(t, root, standard)
	n.follow(t, r.finds(t, "reinstall"))
	n.parted(t, standard, root)
	n.move(t, 0, "finished", "--finish")

	// With the data elsewhere, it does not start on what is left there.
	n.apply(t, "--data", bigRoot)
	n.Sh(t, leave)
	n.stopsAtSignpost(t, root)
	n.follow(t, n.doctor(t).finds(t, "lost-setting"))
	n.parted(t, standard, bigRoot)
	n.move(t, 0, "rolled-back", "--rollback")
	n.parted(t, standard, root)

	// A bind that is left behind gives up its cover for the signpost.
	n.apply(t, "--root", bigRoot)
	n.Sh(t, `test -f "$1/plugins_registry"`, root)
	n.move(t, 0, "rolled-back", "--rollback")
	n.parted(t, standard, root)
}

func (n node) stopsAtSignpost(t *testing.T, oldRoot string) {
	t.Helper()
	lab.Until(t, "the kubelet to stop at the signpost", func() error {
		return n.Try(t, "grep", "-q", oldRoot+"/plugins_registry: not a directory", n.Lab.Dir+"/"+n.Name+"/kubelet.log").Err()
	})
}

// controller has a disabled kubelet.service too, as a package might leave.
func controller(t *testing.T, n node) {
	n.install(t, "k0scontroller", "/opt/bin/k0s", "\nexec sleep inf\n", "controller", "")
	n.Sh(t, `install -D "$1/kubeconfig" /var/lib/k0s/pki/admin.conf`, n.Lab.Dir)
	hasNoKubelet(t, n)
}

func hasNoKubelet(t *testing.T, n node) {
	r := n.move(t, 0, "unchanged", append(toStandardName, "--apply")...)
	if r.says(t, "controller with no kubelet"); r.Changed {
		t.Error("a controller was changed")
	}
	if ran := n.Try(t, n.Lab.Reroot(t), "detect").Exits(t, 2); !strings.Contains(ran.Stderr, "k0s controller with no kubelet") {
		t.Error(ran)
	}
	if ran := n.Try(t, n.Lab.Reroot(t), "detect", "--cluster", "-o", "json"); !strings.Contains(ran.Stdout, `"nodes"`) && !strings.Contains(ran.Stderr, "no Linux node") {
		t.Error(ran)
	}
}
