package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// KubeletLog returns all that the node's kubelet has logged.
func (n *Node) KubeletLog(t testing.TB) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(n.Lab.Dir, n.Name, "kubelet.log"))
	check(t, err)
	return string(text)
}

// reportOnFailure shows the lab's state if the test fails, before the lab is deleted.
func (l *Lab) reportOnFailure(t testing.TB) {
	t.Cleanup(func() {
		if !t.Failed() {
			return
		}
		pattern := "kubelet.log"
		if l.client == nil || !l.reportPods(t) {
			pattern = "*.log"
		}
		logs, _ := filepath.Glob(filepath.Join(l.Dir, "*", pattern)) // The pattern is well formed.
		for _, log := range logs {
			if text, err := os.ReadFile(log); err == nil {
				t.Logf("the end of %s:\n%s", log, tail(string(text), 15))
			}
		}
	})
}

// reportPods describes the pods that are not Ready. It returns false if the API server does not answer.
func (l *Lab) reportPods(t testing.TB) bool {
	var pods corev1.PodList
	if l.Get("/api/v1/pods", &pods) != nil {
		return false
	}
	for _, pod := range pods.Items {
		if Ready(pod) || pod.Status.Phase == corev1.PodSucceeded {
			continue
		}
		text := tail(l.Events(t, pod.Name), 3)
		for _, c := range pod.Spec.Containers {
			text += tail(l.Logs(pod, c.Name), 5)
		}
		t.Logf("%s\n%s", describe(pod), text)
	}
	return true
}

func describe(pod corev1.Pod) string {
	text := fmt.Sprintf("pod %s/%s on %q is %s", pod.Namespace, pod.Name, pod.Spec.NodeName, pod.Status.Phase)
	for _, c := range pod.Status.ContainerStatuses {
		if waiting := c.State.Waiting; waiting != nil {
			text += fmt.Sprintf("; %s: %s %s", c.Name, waiting.Reason, waiting.Message)
		}
	}
	return text
}

func tail(text string, count int) string {
	lines := strings.SplitAfter(text, "\n")
	return strings.Join(lines[max(0, len(lines)-count-1):], "")
}
