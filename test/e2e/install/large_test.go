package install_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// largePods see the host and have no kubelet path. Each is costly for the API server's CEL in its own way.
func largePods(t *testing.T) (pods []*corev1.Pod) {
	add := func(name string, count int, grow func(spec *corev1.PodSpec, c *corev1.Container, item string)) {
		pod := podOf(t, name, "nodeName: k0s\nhostPID: true\ncontainers: [{name: c, securityContext: {privileged: true}}]")
		for i := range count {
			grow(&pod.Spec, &pod.Spec.Containers[0], fmt.Sprint("v", i))
		}
		pods = append(pods, pod)
	}
	mount := func(spec *corev1.PodSpec, c *corev1.Container, item string) {
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: item, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/mnt/disks/" + item}}})
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: item, MountPath: "/mnt/disks/" + item, MountPropagation: new(corev1.MountPropagationBidirectional)})
	}
	add("shared-mounts", 150, mount)
	add("more-shared-mounts", 900, mount)
	add("arguments", 200_000, func(_ *corev1.PodSpec, c *corev1.Container, _ string) { c.Args = append(c.Args, "x") })
	add("long-variables", 11, func(_ *corev1.PodSpec, c *corev1.Container, item string) {
		c.Env = append(c.Env, corev1.EnvVar{Name: item, Value: strings.Repeat("x", 120_000)})
	})
	// This is the costliest that is read closely.
	add("look-alikes", 499, func(_ *corev1.PodSpec, c *corev1.Container, item string) {
		c.Args = append(c.Args, "/var/log/kubelet/current/edged/"+item)
	})
	return pods
}

func (c *cluster) largePods(t *testing.T) {
	c.needWebhook(t)
	for _, pod := range largePods(t) {
		if err := has(c.fixes(pod), "is not fixed"); err != nil {
			t.Errorf("%s: %.200v ... %v", pod.Name, err, err.Error()[max(0, len(err.Error())-100):])
		}
		// With a kubelet path after all else, it is fixed, unless it is past the webhook's own limit.
		if args := &pod.Spec.Containers[0].Args; len(*args) < 100_000 {
			*args = slices.Concat(*args, []string{"/proc/1/root/var/lib/kubelet/pods"})
			if err := c.fixes(pod); err != nil {
				t.Errorf("%s with a kubelet path: %.200v", pod.Name, err)
			}
		}
	}
}
