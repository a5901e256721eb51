package rules

import (
	"strings"
	"testing"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/kubelet"
)

// The advice for an operator with no setting is the webhook. Each pod here has
// the paths of one that such an operator makes, and Admit must move those at @DR.
func TestAdmitFixesWhatOperatorsMake(t *testing.T) {
	for name, pod := range map[string]string{
		"a CSI driver that also mounts the host": `
containers:
  - name: driver
    volumeMounts:
      - {name: socket, mountPath: /csi}
      - {name: pods, mountPath: "@DR/pods", mountPropagation: Bidirectional}
      - {name: host, mountPath: /host, mountPropagation: Bidirectional}
  - name: registrar
    args: [--csi-address=$(ADDRESS), --kubelet-registration-path=$(SOCKET)]
    env: [{name: ADDRESS, value: /csi/csi.sock}, {name: SOCKET, value: "@DR/plugins/block.example/csi.sock"}]
    volumeMounts: [{name: socket, mountPath: /csi}, {name: registry, mountPath: /registration}]
volumes:
  - {name: pods, hostPath: {path: "@DR/pods", type: Directory}}
  - {name: socket, hostPath: {path: "@DR/plugins/block.example", type: DirectoryOrCreate}}
  - {name: registry, hostPath: {path: "@DR/plugins_registry", type: Directory}}
  - {name: host, hostPath: {path: /, type: Directory}}`,
		"a device plugin that looks for the registry": `
containers: [{name: plugin, volumeMounts: [{name: devices, mountPath: "@D/device-plugins"}, {name: registry, mountPath: "@DR/plugins_registry"}]}]
volumes: [{name: devices, hostPath: {path: "@D/device-plugins"}}, {name: registry, hostPath: {path: "@DR/plugins_registry"}}]`,
		"a DRA driver with variables": `
containers:
  - name: plugin
    env: [{name: KUBELET_REGISTRAR_DIRECTORY_PATH, value: "@DR/plugins_registry"}, {name: KUBELET_PLUGINS_DIRECTORY_PATH, value: "@DR/plugins"}]
    volumeMounts: [{name: registry, mountPath: "@DR/plugins_registry"}, {name: plugins, mountPath: "@DR/plugins"}]
volumes: [{name: registry, hostPath: {path: "@DR/plugins_registry"}}, {name: plugins, hostPath: {path: "@DR/plugins"}}]`,
		"an exporter of an older release": `
containers: [{name: exporter, image: dcgm-exporter, volumeMounts: [{name: resources, mountPath: "@D/pod-resources", readOnly: true}]}]
volumes: [{name: resources, hostPath: {path: "@DR/pod-resources"}}]`,
		"Multus": `
containers: [{name: multus, image: multus-cni, volumeMounts: [{name: root, mountPath: "@D", mountPropagation: HostToContainer}]}]
volumes: [{name: root, hostPath: {path: "@DR"}}]`,
	} {
		t.Run(name, func(t *testing.T) {
			layout, _ := kubelet.ForDistro("k0s")
			d, r := kubelet.DefaultRoot, layout.Root
			before := parse(t, strings.NewReplacer("@DR", d, "@D", d).Replace(pod)).Values[0]
			want := parse(t, strings.NewReplacer("@DR", r, "@D", d).Replace(pod)).Values[0]
			got, err := object.Apply(before, Admit(before, Target{Layout: layout}).Edits())
			if err != nil {
				t.Fatal(err)
			}
			for _, op := range object.Diff(got, want) {
				t.Errorf("%s is %s, want %s", op.Path, got.Get(op.Path...).AppendJSON(nil), op.Value.AppendJSON(nil))
			}
		})
	}
}
