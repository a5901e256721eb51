package pipeline

import (
	"bytes"
	"testing"

	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// noSetting is the answer for an operator that only the webhook or a move can help.
func noSetting(severity, effect string) hardAnswer {
	return hardAnswer{left: []string{severity + " fixed-root"}, says: []string{effect, "'reroot install'", "'reroot move'"}}
}

// hardOperators has the answer for each row of the kind "operator".
var hardOperators = map[string]hardAnswer{
	"amd-gpu-operator":              {},
	"ceph-csi-drivers":              {},
	"intel-device-plugins-operator": {},
	"kadalu":                        {},
	"trivy-operator":                {left: []string{"warning fixed-root"}, says: []string{"config.yaml"}},

	"cluster-network-addons-operator": noSetting("warning", "device resource"),
	"ibm-block-csi-operator":          noSetting("error", "CSI driver never registers"),
	"nvidia-network-operator":         noSetting("error", "device plugin never registers"),
	"sriov-network-operator":          noSetting("error", "device plugin never registers"),

	"datadog-operator": {edits: []string{
		`datadog spec.global.kubelet = {"podResourcesSocketPath":"@R/pod-resources"}`,
		`datadog spec.override = {"nodeAgent":{"volumes":[{"name":"seccomp-root","hostPath":{"path":"@R/seccomp"}}]}}`,
	}},
	// The warning is for an argument of a module that is switched off.
	"dell-csm-operator": {
		edits: []string{`powerstore spec.driver.common.envs[KUBELET_CONFIG_DIR].value = "@R"`},
		left:  []string{"warning container-path"}, says: []string{"spec.modules."},
	},
	"dell-csm-operator-minimal":       {edits: []string{`powerstore spec.driver.common = {"envs":[{"name":"KUBELET_CONFIG_DIR","value":"@R"}]}`}},
	"hpe-csi-operator":                {edits: []string{`hpecsidriver-sample spec.kubeletRootDir = "@R"`}},
	"ibm-spectrum-scale-csi-operator": {edits: []string{`ibm-spectrum-scale-csi spec.kubeletRootDirPath = "@R"`}},
	"oadp-operator": {edits: []string{
		`controller-manager containers[manager].env[FS_PV_HOSTPATH].value = "@R/pods"`,
		`controller-manager containers[manager].env[PLUGINS_HOSTPATH].value = "@R/plugins"`,
	}},
	"piraeus-operator": {edits: []string{`linstorcluster spec.csiNode = {"podTemplate":{"spec":{"containers":[` +
		`{"name":"linstor-csi","volumeMounts":[{"name":"publish-dir","mountPath":"@R","mountPropagation":"Bidirectional"}]},` +
		`{"name":"csi-node-driver-registrar","args":["--v=5","--csi-address=/csi/csi.sock",` +
		`"--kubelet-registration-path=@R/plugins/linstor.csi.linbit.com/csi.sock","--health-port=9809"]}],` +
		`"volumes":[{"name":"publish-dir","hostPath":{"path":"@R"}},{"name":"registration-dir","hostPath":{"path":"@R/plugins_registry"}},` +
		`{"name":"plugin-dir","hostPath":{"path":"@R/plugins/linstor.csi.linbit.com"}}]}}}`,
	}},
}

func TestHardOperatorsGoFromRootToRoot(t *testing.T) {
	k0s, disk := distro("k0s"), root("/data/kubelet")
	for _, e := range readHardCorpus(t) {
		if e.kind != "operator" {
			continue
		}
		t.Run(e.name, func(t *testing.T) {
			if _, ok := hardOperators[e.name]; !ok {
				t.Fatal("the row has no answer")
			}
			first, _ := fix(t, e.read(t, "default.yaml"), k0s)
			text := first
			for _, dir := range []string{disk.Layout.Root, kubelet.DefaultRoot} {
				text, _ = fix(t, text, root(dir))
				if want := bytes.ReplaceAll(first, []byte(k0s.Layout.Root), []byte(dir)); !bytes.Equal(text, want) {
					t.Errorf("on to %s:\n%s", dir, diff(want, text))
				}
			}
			for _, f := range check(t, text, root(kubelet.DefaultRoot)) {
				if f.Severity != report.Note {
					t.Errorf("back on the default root: %+v", f)
				}
			}
		})
	}
}
