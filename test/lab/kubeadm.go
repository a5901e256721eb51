package lab

import (
	"fmt"
	"path/filepath"
	"regexp"
	"testing"
)

// KubeadmFlags are the API server flags that a lab needs before kubeadm can join a node to it.
var KubeadmFlags = []string{"--enable-bootstrap-token-auth", "--authorization-mode=Node", "--enable-admission-plugins=NodeRestriction"}

const bootstrapToken = "abcdef.0123456789abcdef"

// JoinConfig is a kubeadm configuration that joins a node to the lab.
const JoinConfig = `apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
discovery:
  bootstrapToken:
    apiServerEndpoint: ` + APIServer + `
    token: ` + bootstrapToken + `
    unsafeSkipCAVerification: true
`

const initConfig = `apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
bootstrapTokens:
  - token: ` + bootstrapToken + `
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: %s
controlPlaneEndpoint: ` + APIServer + `
---
%s
cgroupDriver: cgroupfs
`

// The unit that this goes with already reads kubeadm-flags.env and /etc/default/kubelet.
const kubeadmDropIn = `[Service]
Environment="KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf"
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
ExecStart=
ExecStart=%s $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
`

// InstallKubeadm leaves a freshly booted node as kubeadm's packages would: the
// kubelet is enabled, has kubeadm's drop-in and has never run. The lab must
// have been given [KubeadmFlags].
func (n *Node) InstallKubeadm(t testing.TB) {
	t.Helper()
	Need(t, "kubeadm")
	n.Lab.doOnce("kubeadm", func() {
		// kubeadm points the kubelet at its own copy of the cluster's CA.
		kubelet := regexp.MustCompile(`(?m)^authentication:.*\n`).ReplaceAllString(n.Run(t, "cat", "/etc/kubernetes/kubelet.yaml"), "")
		config := n.Lab.WriteFile(t, "kubeadm-init.yaml", fmt.Sprintf(initConfig, n.Run(t, "kubeadm", "version", "-o", "short"), kubelet))
		n.Sh(t, `kubeadm init phase upload-config all "$@"
			kubeadm init phase bootstrap-token "$@"`, "--config", config, "--kubeconfig", filepath.Join(n.Lab.Dir, "kubeconfig"))
	})
	n.WriteFile(t, "/etc/systemd/system/kubelet.service.d/10-kubeadm.conf", fmt.Sprintf(kubeadmDropIn, n.Sh(t, "command -v kubelet")))
	n.Run(t, "systemctl", "-q", "enable", "kubelet")
}

// Join runs kubeadm join, after [Node.InstallKubeadm], with [JoinConfig] or an
// edit of it, and waits until the node is Ready.
func (n *Node) Join(t testing.TB, config string) {
	t.Helper()
	n.WriteFile(t, "/root/join.yaml", config)
	n.Run(t, "kubeadm", "join", "--config", "/root/join.yaml", "--skip-phases", "preflight")
	n.WaitReady(t)
}
