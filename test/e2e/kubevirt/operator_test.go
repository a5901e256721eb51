package kubevirt

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/yaml"

	"github.com/reroot-project/reroot/test/lab"
)

// This file plays virt-operator. Its facts are from KubeVirt's
// pkg/virt-operator/resource, at the tags that the releases below name:
// generate/components/daemonsets.go for the pod, apply/patches.go for the patching.

const (
	handler = "virt-handler"
	image   = "lab.test/kubevirt/virt-handler"
	port    = "8443"
)

type mount struct {
	name, host, container string
	propagation           corev1.MountPropagationMode
}

// A release is a version of KubeVirt and what its virt-handler mounts of the kubelet's.
type release struct {
	version string
	mounts  []mount
}

const (
	stockRoot = lab.DefaultRoot
	stockPods = stockRoot + "/pods"
)

var (
	devicePlugins = mount{"device-plugin", stockRoot + "/device-plugins", stockRoot + "/device-plugins", ""}

	v14 = release{"1.4.0", []mount{
		devicePlugins,
		{"kubelet-pods-shortened", stockPods, "/pods", ""},
		{"kubelet-pods", stockPods, stockPods, corev1.MountPropagationBidirectional},
	}}
	v15 = release{"1.5.0", []mount{
		{"kubelet-pods", stockPods, "/pods", ""},
		{"kubelet", stockRoot, stockRoot, corev1.MountPropagationBidirectional},
	}}
	v19 = release{"1.9.0", []mount{
		{"kubelet-pods", stockPods, "/pods", ""},
		{"kubelet", stockRoot, stockRoot, corev1.MountPropagationHostToContainer},
	}}
)

// jobs lists what the release's virt-handler does with the kubelet's files, in order.
func (r release) jobs() []string {
	jobs := []string{"container-disk", "dedicated-cpus", "gpu-metrics", "hotplug", "launcher-socket", "seccomp"}
	return slices.DeleteFunc(jobs, func(job string) bool { return job == "gpu-metrics" && r.version != v19.version })
}

func (r release) image() string { return image + ":v" + r.version }

// daemonSet is the stock virt-handler, kept to one node in a namespace of that node's name.
func (r release) daemonSet(node string) appsv1.DaemonSet {
	container := corev1.Container{
		Name:    handler,
		Image:   r.image(),
		Command: []string{handler},
		Args:    []string{"--port", port, "--hostname-override", "$(NODE_NAME)", "-v", "2"},
		Env: []corev1.EnvVar{{Name: "NODE_NAME", ValueFrom: &corev1.EnvVarSource{
			FieldRef: &corev1.ObjectFieldSelector{FieldPath: "spec.nodeName"},
		}}},
		SecurityContext: &corev1.SecurityContext{Privileged: new(true)},
	}
	if r.version == v14.version {
		container.Env = append(container.Env, corev1.EnvVar{Name: "STANDIN_BEFORE_1_5", Value: "true"})
	}
	pod := corev1.PodSpec{HostPID: true, NodeSelector: map[string]string{corev1.LabelHostname: node}}
	inPlace := func(name, path string, propagation corev1.MountPropagationMode) mount {
		return mount{name, path, path, propagation}
	}
	for _, m := range slices.Concat([]mount{
		inPlace("libvirt-runtimes", "/var/run/kubevirt-libvirt-runtimes", ""),
		inPlace("virt-share-dir", "/var/run/kubevirt", corev1.MountPropagationBidirectional),
		inPlace("virt-private-dir", "/var/run/kubevirt-private", ""),
	}, r.mounts, []mount{inPlace("node-labeller", "/var/lib/kubevirt-node-labeller", "")}) {
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: m.name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: m.host}}})
		volumeMount := corev1.VolumeMount{Name: m.name, MountPath: m.container}
		if m.propagation != "" {
			volumeMount.MountPropagation = &m.propagation
		}
		container.VolumeMounts = append(container.VolumeMounts, volumeMount)
	}
	pod.Containers = []corev1.Container{container}
	labels := map[string]string{"kubevirt.io": handler}
	return appsv1.DaemonSet{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "DaemonSet"},
		ObjectMeta: metav1.ObjectMeta{Name: handler, Namespace: node, Labels: labels},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: pod},
		},
	}
}

type patch struct{ ResourceType, ResourceName, Type, Patch string }

// reconcileThrice returns the DaemonSet after three reconciles, which must all agree. The
// operator keeps the object that it has patched, and patches it again each time.
func reconcileThrice(t *testing.T, stock appsv1.DaemonSet, resource string) appsv1.DaemonSet {
	t.Helper()
	first := customize(t, stock, resource)
	third := customize(t, customize(t, first, resource), resource)
	if before, after := toYAML(t, first), toYAML(t, third); before != after {
		t.Errorf("two more reconciles turn\n%s\ninto\n%s", before, after)
	}
	return third
}

// customize applies a KubeVirt resource's customizeComponents: the patches, shortest first, and then the flags.
func customize(t *testing.T, stock appsv1.DaemonSet, resource string) (customized appsv1.DaemonSet) {
	t.Helper()
	var kubeVirt struct {
		Spec struct {
			CustomizeComponents struct {
				Patches []patch
				Flags   struct{ Handler map[string]string }
			}
		}
	}
	check(t, yaml.Unmarshal([]byte(resource), &kubeVirt))
	components := kubeVirt.Spec.CustomizeComponents
	slices.SortStableFunc(components.Patches, func(a, b patch) int { return cmp.Compare(len(a.Patch), len(b.Patch)) })
	text, err := json.Marshal(stock)
	check(t, err)
	matches := func(pattern, name string) bool { return pattern == "*" || strings.EqualFold(pattern, name) }
	for _, p := range components.Patches {
		if matches(p.ResourceType, stock.Kind) && matches(p.ResourceName, stock.Name) {
			text = p.apply(t, text)
		}
	}
	check(t, yaml.UnmarshalStrict(text, &customized))
	if flags := components.Flags.Handler; len(flags) > 0 {
		command := []string{handler}
		for _, name := range slices.Sorted(maps.Keys(flags)) {
			command = append(command, "--"+strings.ToLower(name), strings.ToLower(flags[name]))
		}
		customized.Spec.Template.Spec.Containers[0].Command = command
	}
	return customized
}

func (p patch) apply(t *testing.T, object []byte) (patched []byte) {
	t.Helper()
	var err error
	switch p.Type {
	case "json":
		var operations jsonpatch.Patch
		if operations, err = jsonpatch.DecodePatch([]byte(p.Patch)); err == nil {
			patched, err = operations.Apply(object)
		}
	case "merge":
		patched, err = jsonpatch.MergePatch(object, []byte(p.Patch))
	case "strategic":
		patched, err = strategicpatch.StrategicMergePatch(object, []byte(p.Patch), appsv1.DaemonSet{})
	default:
		t.Fatalf("virt-operator knows no patch type %q", p.Type)
	}
	if err != nil {
		t.Fatalf("applying %s: %v", p.Patch, err)
	}
	return patched
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
