// Package distro holds all that reroot knows of each Kubernetes distribution.
// No other package tells one from another by its name.
//
// [Read] says which installer runs a node's kubelet and on which directories, and
// [Install.WithRoot] works out the edits that give it another root. [Configure]
// sets the root in the file that new nodes are made from. A [Node] is what the
// API server shows.
//
// To add a distribution, give it a line in the list below. If it is more than a
// preset, also give it a file with a type that embeds [defaults]. Then run
// 'make generate'.
package distro

import (
	"cmp"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// A distribution is one way to install Kubernetes.
type distribution interface {
	// preset is its name, and its layout unless the owner changed it.
	preset() kubelet.Preset

	// shownBy reports whether a Node has a sign of it.
	shownBy(Node) bool
	// layoutOf returns the layout that it publishes on a Node, or [ErrNotPublished].
	layoutOf(Node) (kubelet.Layout, error)

	// embeds reports whether a program of this name is its own, with the kubelet inside.
	embeds(program string) bool
	// services names the systemd services that it installs to start a kubelet.
	services() []string
	// starts reports whether a service of any name is its own.
	starts(*unit) bool
	// read fills in an Install from such a service's arguments and the files that
	// they name, and reports whether the service runs a kubelet.
	read(in *Install, argv []text) (bool, error)
	// kubeconfigs says where it keeps them for a data directory, or "" for the usual one.
	kubeconfigs(dataDir string) (admin, kubelet string)

	// format is the kind of file that it makes nodes from, or nil.
	format() *format

	// warnings says what its own tools will do to a node after a move.
	warnings(*Install, Move) []report.Finding
	// erases returns an error for a directory that its uninstall would delete with volumes mounted in it.
	erases(dir, dataDir string) error
}

// distributions has the most used first. Where two would fit, the first is taken.
var distributions = []distribution{
	kubeadm{},
	k0s{},
	k3s,
	rke2,
	microK8s{},
	row{name: "ibm", title: "IBM Cloud IKS and ROKS", layout: upstream("/var/data/kubelet"), sign: inVersion("+IKS")},
	row{name: "tkgi", title: "Tanzu TKGI and PKS", layout: upstream("/var/vcap/data/kubelet")},
	row{name: "k3s-pre-1.17.3", title: "k3s from 0.10.0 to 1.17.2", layout: oldK3sLayout(kubelet.DefaultRoot)},
	row{name: "k3s-pre-0.10", title: "k3s before 0.10.0", layout: oldK3sLayout(oldK3sRoot)},
	row{name: "embedded-cluster", title: "Replicated Embedded Cluster", layout: k0sLayout("/var/lib/embedded-cluster/k0s")},
	row{name: "huawei-cce", title: "Huawei CCE", layout: upstream("/mnt/paas/kubernetes/kubelet")},
	row{name: "karbon", title: "Nutanix Karbon", layout: upstream("/var/nutanix/var/lib/kubelet")},
	row{name: "kubeedge-pre-1.20", title: "KubeEdge before 1.20", layout: upstream("/var/lib/edged")},
	row{name: "openshift3", title: "OpenShift 3", layout: upstream("/var/lib/origin/openshift.local.volumes")},
	row{name: "rke1-opt", title: "RKE1 on RancherOS, CoreOS and Flatcar", layout: upstream("/opt/rke/var/lib/kubelet")},
	row{name: "ack", title: "Alibaba ACK"},
	row{name: "aks", title: "Azure AKS", sign: labelled("kubernetes.azure.com/agentpool")},
	row{name: "bottlerocket", title: "Bottlerocket", sign: onOS("Bottlerocket")},
	row{name: "canonical-k8s", title: "Canonical Kubernetes"},
	row{name: "eks", title: "Amazon EKS", sign: inVersion("-eks-")},
	kind{},
	row{name: "kubeedge", title: "KubeEdge", sign: inVersion("-kubeedge-"), program: "edgecore"},
	row{name: "kubespray", title: "Kubespray"},
	row{name: "microshift", title: "MicroShift", program: "microshift"},
	row{name: "minikube", title: "minikube", sign: labelled("minikube.k8s.io/name")},
	row{name: "openshift", title: "OpenShift 4", sign: labelled("node.openshift.io/os_id")},
	row{name: "platform9", title: "Platform9"},
	row{name: "rke1", title: "RKE1", sign: annotated("rke.cattle.io/internal-ip", "rke.cattle.io/external-ip")},
	row{name: "sealos", title: "sealos"},
	row{name: "talos", title: "Talos", sign: onOS("Talos (")},
}

// defaults answers for whatever a distribution does not have.
type defaults struct{}

func (defaults) shownBy(Node) bool                        { return false }
func (defaults) layoutOf(Node) (kubelet.Layout, error)    { return kubelet.Layout{}, ErrNotPublished }
func (defaults) embeds(string) bool                       { return false }
func (defaults) services() []string                       { return nil }
func (defaults) starts(*unit) bool                        { return false }
func (defaults) read(*Install, []text) (bool, error)      { return false, nil }
func (defaults) kubeconfigs(string) (string, string)      { return "", "" }
func (defaults) format() *format                          { return nil }
func (defaults) warnings(*Install, Move) []report.Finding { return nil }
func (defaults) erases(string, string) error              { return nil }

// A row is a distribution of which only the layout is known, and perhaps how to tell it.
type row struct {
	defaults
	name, title string
	// layout is zero for the default one.
	layout kubelet.Layout
	sign   func(Node) bool
	// program starts the name of the one that has the kubelet inside.
	program string
}

func (r row) preset() kubelet.Preset {
	return kubelet.Preset{Name: r.name, Title: r.title, Layout: cmp.Or(r.layout, upstream(kubelet.DefaultRoot))}
}

func (r row) shownBy(n Node) bool { return r.sign != nil && r.sign(n) }

func (r row) embeds(program string) bool {
	return r.program != "" && strings.HasPrefix(program, r.program)
}

// upstream returns the layout of a kubelet that is given this root and no other directory.
func upstream(root string) kubelet.Layout {
	layout, _ := kubelet.ForRoot(root) // the roots in this package are valid
	return layout
}

// find returns the first distribution that matches, or nil.
func find(match func(distribution) bool) distribution {
	if i := slices.IndexFunc(distributions, match); i >= 0 {
		return distributions[i]
	}
	return nil
}

// Identify names a node's distribution by the strongest sign of one, or returns "".
// The install may be nil, and program, which runs the kubelet, may be "".
func Identify(root string, in *Install, program string) (name, evidence string) {
	if d := find(func(d distribution) bool { return d.embeds(program) }); d != nil {
		return d.preset().Name, "the kubelet runs inside " + program
	}
	known := in != nil && in.distribution != nil
	if known && in.weakSign == "" {
		return string(in.Name), in.Service + " starts the kubelet"
	}
	if d := find(func(d distribution) bool { return d.preset().Layout.Root == root }); d != nil && root != kubelet.DefaultRoot {
		return d.preset().Name, "by its root alone"
	}
	if known {
		return string(in.Name), in.weakSign
	}
	return "", ""
}
