package lab

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// k0sConfig turns off all that would pull an image or leave the lab, and has the lab's kubelet settings.
const k0sConfig = `apiVersion: k0s.k0sproject.io/v1beta1
kind: ClusterConfig
spec:
  telemetry: {enabled: false}
  api: {extraArgs: {enable-aggregator-routing: "true"}}
  network: {provider: custom, podCIDR: 203.0.113.0/24, serviceCIDR: 198.51.100.0/24, kubeProxy: {disabled: true}}
  controllerManager: {extraArgs: {node-cidr-mask-size: "28", pvclaimbinder-sync-period: 2s}}
  images: {pause: {image: lab.test/busybox, version: "1"}}
  workerProfiles:
    - name: default
      values:
        cgroupsPerQOS: false
        enforceNodeAllocatable: [none]
        kubeletCgroups: ""
        kubeReservedCgroup: ""
        oomScoreAdj: 0
        makeIPTablesUtilChains: false
        evictionHard: {memory.available: 1Mi}
        imageGCHighThresholdPercent: 100
        nodeStatusUpdateFrequency: 3s
        volumePluginDir: /var/lib/volumeplugins
`

var controllerFlags = []string{
	"--config=/etc/k0s/k0s.yaml",
	"--disable-components=autopilot,coredns,helm,konnectivity-server,kube-proxy,metrics-server,network-provider,update-prober,windows-node",
}

// oldEtcd drops the flags that the lab's etcd lacks.
const oldEtcd = `#!/bin/sh
for arg; do shift; case $arg in --tls-min-version=* | --cipher-suites=*) ;; *) set -- "$@" "$arg" ;; esac; done
exec %s --unsafe-no-fsync "$@"
`

// UpK0s starts a lab whose cluster is a real k0s, and returns its controller,
// which has no kubelet. The test is skipped unless $REROOT_K0S names a k0s
// program that has none of the others embedded, and so uses the lab's.
func UpK0s(t testing.TB) (*Lab, *Node) {
	t.Helper()
	program := os.Getenv("REROOT_K0S")
	if program == "" {
		t.Skip("REROOT_K0S names no k0s program")
	}
	l := prepareFor(t)
	l.reportOnFailure(t)
	Try(t, l.command("network")).OK(t)
	l.Install(t, "k0s", program)
	n := l.BootK0s(t, "controller")
	n.WriteFile(t, "/etc/k0s/k0s.yaml", k0sConfig)
	n.WriteFile(t, "/opt/bin/etcd", fmt.Sprintf(oldEtcd, n.Sh(t, "command -v etcd")))
	// With the lab's authority, the lab's administrator is this cluster's too.
	n.Sh(t, `chmod +x /opt/bin/etcd; mkdir -p /var/lib/k0s/pki; cp "$1"/ca.crt "$1"/ca.key /var/lib/k0s/pki`, l.Dir)
	n.installK0s(t, "controller", controllerFlags...)
	n.Run(t, "systemctl", "start", "k0scontroller")

	l.server = "192.0.2." + n.Run(t, "cat", filepath.Join(l.Dir, n.Name, "number")) + ":6443"
	l.Kubectl(t, "config", "set-cluster", "lab", "--server", "https://"+l.server)
	l.connect(t)
	l.forwardService(t)
	l.awaitK0s(t)
	return l, n
}

func (l *Lab) awaitK0s(t testing.TB) {
	t.Helper()
	Until(t, "k0s's control plane", func() error { return l.Get("/api/v1/namespaces/default/serviceaccounts/default", new(string)) })
}

// forwardService stands in for kube-proxy: it passes on what pods send to the address of the kubernetes Service.
func (l *Lab) forwardService(t testing.TB) {
	t.Helper()
	listener, err := inNetwork(l, func() (net.Listener, error) { return net.Listen("tcp", "198.51.100.1:443") })
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // however it ends, both ends see it closed
		to.Close()
	}
	go func() {
		for {
			pod, err := listener.Accept()
			if err != nil {
				return
			}
			if server, err := l.Dial(context.Background(), "tcp", l.server); err != nil {
				pod.Close()
			} else {
				go pass(server, pod)
				go pass(pod, server)
			}
		}
	}()
}

// EnableK0sWorker gives the controller of [UpK0s] a kubelet too, with no taint, and restarts it.
func (n *Node) EnableK0sWorker(t testing.TB) {
	t.Helper()
	n.copyImagesToK0s(t)
	n.installK0s(t, "controller", append([]string{"--enable-worker", "--no-taints"}, controllerFlags...)...)
	n.Run(t, "systemctl", "restart", "k0scontroller")
	n.Lab.awaitK0s(t)
}

func (n *Node) copyImagesToK0s(t testing.TB) {
	t.Helper()
	n.Sh(t, `mkdir -p /var/lib/k0s/images; cp -n "$1"/images/*.tar /var/lib/k0s/images`, n.Lab.Dir)
}

// BootK0s is [Lab.Boot] for a node of [UpK0s], which has no kubelet but k0s's. The lab's containerd stays idle.
func (l *Lab) BootK0s(t testing.TB, name string) *Node {
	t.Helper()
	n := l.Boot(t, name)
	n.Sh(t, `cd /etc/systemd/system; rm -r kubelet.service*
		echo '[Unit]' >network-online.target
		for role in worker controller; do
			mkdir k0s$role.service.d; printf '[Service]\nStandardOutput=append:%s\nRestartSec=1\n' "$1/kubelet.log" >k0s$role.service.d/lab.conf
		done
		mkdir -p /etc/k0s/containerd.d; cp /etc/containerd/config.toml /etc/k0s/containerd.d/lab.toml`, filepath.Join(l.Dir, name))
	return n
}

// K0s runs that program on the node, and returns its output.
func (n *Node) K0s(t testing.TB, args ...string) string {
	t.Helper()
	return n.Run(t, append([]string{filepath.Join(n.Lab.Dir, "bin", "k0s")}, args...)...)
}

func (n *Node) installK0s(t testing.TB, role string, flags ...string) {
	t.Helper()
	n.K0s(t, slices.Concat([]string{"install", role, "--force", "--env", "PATH=/opt/bin:" + os.Getenv("PATH")}, flags)...)
	// 'k0s install' does not pass this flag on. The programs may lie in root's home, which k0s's own users cannot enter.
	n.Sh(t, `sed -i '/^ExecStart=/s/$/ --ignore-pre-flight-checks/' "/etc/systemd/system/k0s$1.service"; sed -i '2,$d' /etc/passwd; systemctl daemon-reload`, role)
}

// InstallK0sWorker runs 'k0s install worker --force' with a token of this controller's, and does not start the service.
func (n *Node) InstallK0sWorker(t testing.TB, controller *Node, flags ...string) {
	t.Helper()
	n.WriteFile(t, "/etc/k0s/token", strings.TrimSpace(controller.K0s(t, "token", "create", "--role=worker")))
	n.copyImagesToK0s(t)
	n.installK0s(t, "worker", append(flags, "--token-file=/etc/k0s/token")...)
}
