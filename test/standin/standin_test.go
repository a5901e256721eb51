package standin_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/reroot-project/reroot/test/lab"
	"github.com/reroot-project/reroot/test/standin"
)

const claimAndPod = `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: dynamic}
spec: {accessModes: [ReadWriteOnce], storageClassName: disk.lab.test, resources: {requests: {storage: 1Mi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: dynamic}
spec:
  restartPolicy: Never
  containers:
    - {name: writer, image: "` + lab.Busybox + `", command: [touch, /data/proof], volumeMounts: [{name: data, mountPath: /data}]}
  volumes:
    - {name: data, persistentVolumeClaim: {claimName: dynamic}}
`

// On the default root every stock manifest must work, or its failing elsewhere would prove nothing.
func TestStock(t *testing.T) {
	l := lab.Up(t)
	standin.Load(t, l)
	n := l.Node(t, "a", lab.Default)
	csi := standin.CSI{Name: "disk.lab.test", Provision: true}
	device := standin.DevicePlugin{Name: "classic"}
	watcher := standin.DevicePlugin{Name: "watcher", Watcher: true}
	dra := standin.DRA{Name: "dra.lab.test", CompiledIn: true}
	reader := standin.PodResources{Name: "reader"}
	l.Apply(t, strings.Join([]string{csi.Manifest(), device.Manifest(), watcher.Manifest(), dra.Manifest(), reader.Manifest()}, "---\n"))

	csi.WaitStores(t, n)
	dra.WaitPrepares(t, n)
	reader.WaitAnswered(t, n)
	device.WaitAllocatable(t, n)
	watcher.WaitAllocatable(t, n)
	standin.WaitLog(t, n, watcher.Name, "registered by the watcher")

	l.Apply(t, claimAndPod)
	lab.Until(t, "a write to a provisioned volume", func() error {
		return n.Try(t, "sh", "-c", "ls "+csi.Store()+"/pvc-*/proof").Err()
	})
	var claim corev1.PersistentVolumeClaim
	if err := l.Get("/api/v1/namespaces/default/persistentvolumeclaims/dynamic", &claim); err != nil {
		t.Fatal(err)
	}
	l.Delete(t, claimAndPod)
	lab.Until(t, "the provisioned volume to go", func() error {
		if err := l.Get("/api/v1/persistentvolumes/"+claim.Spec.VolumeName, new(string)); !errors.Is(err, lab.ErrNotFound) {
			return errors.Join(err, fmt.Errorf("%s is still there", claim.Spec.VolumeName))
		}
		return nil
	})
}
