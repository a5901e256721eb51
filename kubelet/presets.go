package kubelet

// A Preset is the layout that a distribution has unless its owner changed it.
type Preset struct {
	// Name is what reroot's --distro flag takes.
	Name string
	// Title names the distribution for people.
	Title  string
	Layout Layout
}

// Presets returns the known distributions, the most used first.
func Presets() []Preset {
	const oldK3s = "/var/lib/rancher/k3s/agent/kubelet"
	standard := stock(DefaultRoot)
	k0s := func(root string) Layout { return Layout{root, standard.DevicePluginDir, root + "/pki"} }
	return []Preset{
		{"kubeadm", "kubeadm", standard},
		{"k0s", "k0s", k0s("/var/lib/k0s/kubelet")},
		{"k3s", "k3s", standard},
		{"rke2", "RKE2", standard},
		{"microk8s", "MicroK8s", Layout{"/var/snap/microk8s/common/var/lib/kubelet", standard.DevicePluginDir, "/var/snap/microk8s/current/certs"}},
		{"ibm", "IBM Cloud IKS and ROKS", stock("/var/data/kubelet")},
		{"tkgi", "Tanzu TKGI and PKS", stock("/var/vcap/data/kubelet")},
		{"k3s-pre-1.17.3", "k3s from 0.10.0 to 1.17.2", Layout{DefaultRoot, oldK3s + "/device-plugins", standard.CertDir}},
		{"k3s-pre-0.10", "k3s before 0.10.0", Layout{oldK3s, oldK3s + "/device-plugins", standard.CertDir}},
		{"embedded-cluster", "Replicated Embedded Cluster", k0s("/var/lib/embedded-cluster/k0s/kubelet")},
		{"huawei-cce", "Huawei CCE", stock("/mnt/paas/kubernetes/kubelet")},
		{"karbon", "Nutanix Karbon", stock("/var/nutanix/var/lib/kubelet")},
		{"kubeedge-pre-1.20", "KubeEdge before 1.20", stock("/var/lib/edged")},
		{"openshift3", "OpenShift 3", stock("/var/lib/origin/openshift.local.volumes")},
		{"rke1-opt", "RKE1 on RancherOS, CoreOS and Flatcar", stock("/opt/rke/var/lib/kubelet")},
		{"ack", "Alibaba ACK", standard},
		{"aks", "Azure AKS", standard},
		{"bottlerocket", "Bottlerocket", standard},
		{"canonical-k8s", "Canonical Kubernetes", standard},
		{"eks", "Amazon EKS", standard},
		{"kind", "kind", standard},
		{"kubeedge", "KubeEdge", standard},
		{"kubespray", "Kubespray", standard},
		{"microshift", "MicroShift", standard},
		{"minikube", "minikube", standard},
		{"openshift", "OpenShift 4", standard},
		{"platform9", "Platform9", standard},
		{"rke1", "RKE1", standard},
		{"sealos", "sealos", standard},
		{"talos", "Talos", standard},
	}
}

// ForDistro returns the layout of the preset with this name.
func ForDistro(name string) (Layout, bool) {
	for _, p := range Presets() {
		if p.Name == name {
			return p.Layout, true
		}
	}
	return Layout{}, false
}
