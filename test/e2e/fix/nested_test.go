package fix

import (
	"fmt"
	"slices"
	"testing"

	"github.com/reroot-project/reroot/test/lab"
)

const nestingPod = `apiVersion: v1
kind: Pod
metadata: {name: nesting, labels: {app: nesting}}
spec:
  nodeName: %[1]s
  containers:
    - name: agent
      image: ` + lab.Busybox + `
      command: [sh, -c, "trap exit TERM; sleep inf & wait"]
      securityContext: {privileged: true}
      volumeMounts:
        - {name: root, mountPath: %[2]s, mountPropagation: Bidirectional}
        - {name: pods, mountPath: %[2]s/pods, mountPropagation: Bidirectional}
  volumes:
    - {name: root, hostPath: {path: %[2]s}}
    - {name: pods, hostPath: {path: %[2]s/pods}}
`

// nestedMountLeaks mounts the root, and its own pods inside that. Every path is right.
// https://github.com/kubernetes/cloud-provider-openstack/issues/772
func nestedMountLeaks(t *testing.T, n *lab.Node) {
	manifest := fmt.Sprintf(nestingPod, n.Name, n.Layout.Root)
	if checked, findings := check(t, n, manifest); !slices.Contains(findings, finding{"nested-mount", "warning"}) {
		t.Errorf("check does not warn: %v", checked)
	}
	pods := n.Layout.Root + "/pods"
	var counts []int
	for range 3 {
		n.Lab.Apply(t, manifest)
		n.WaitPod(t, "app=nesting")
		counts = append(counts, len(slices.DeleteFunc(n.Mounts(t, pods), func(point string) bool { return point != pods })))
		n.Lab.Kubectl(t, "delete", "pod", "nesting", "--force")
	}
	if want := []int{1, 3, 7}; !slices.Equal(counts, want) {
		t.Errorf("the host's mounts at %s numbered %v, want %v", pods, counts, want)
	}
}
