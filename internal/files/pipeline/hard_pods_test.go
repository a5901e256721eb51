package pipeline

// wholeRoot is what is left of an add-on that mounts the whole root for reasons of its own.
var wholeRoot = []string{"warning host-path"}

// hardPods has the answer for each row that is no operator's.
var hardPods = map[string]hardAnswer{
	"beegfs-csi-driver": {replace: true},
	"cubefs-csi":        {replace: true},
	"oci-csi":           {replace: true},
	"yandex-csi-s3": {replace: true, spare: "csi-s3-provisioner", edits: []string{
		`csi-s3 containers[csi-s3].env[-] = {"name":"PLUGIN_DIR","value":"@R/plugins/ru.yandex.s3.csi"}`,
	}},
	"container-image-csi-driver": {replace: true, edits: []string{
		`container-image-csi-driver-warm-metal-csi-driver-nodeplugin containers[csi-plugin].env[-] = {"name":"CSI_SOCKET_DIR","value":"@R/plugins/container-image.csi.k8s.io"}`,
	}},
	"gcs-fuse-csi-driver": {replace: true, left: []string{"error fixed-root"}, says: []string{"reroot move"}},
	"open-local": {replace: true, spare: "open-local-controller", edits: []string{
		`open-local-agent containers[csi-plugin].env[CSI_ENDPOINT].value = "unix:/@D/plugins/local.csi.aliyun.com/csi.sock"`,
		`open-local-agent containers[csi-plugin].volumeMounts[pods-mount-dir].mountPath = "@D"`,
		`open-local-agent containers[csi-plugin].volumeMounts[-] = {"mountPath":"@R","mountPropagation":"Bidirectional","name":"pods-mount-dir"}`,
	}},
	"huawei-esdk": {replace: true, edits: []string{
		`huawei-csi-node containers[huawei-csi-driver].args[-] = "--kubeletRootDir=/var/lib/k0s"`,
	}},

	"harvester-csi-driver":        {},
	"hpe-csi-driver":              {},
	"neuron-device-plugin":        {},
	"amd-device-metrics-exporter": {},
	"secrets-store-provider-aws":  {},

	"dra-driver-cpu": {edits: []string{
		`dra-driver-cpu volumes[device-plugin].hostPath.type = "DirectoryOrCreate"`,
		`dra-driver-cpu volumes[plugin-registry].hostPath.path = "@R/plugins_registry"`,
	}},
	"volcano-agent":      {edits: []string{`volcano-agent volumes[kubelet-cpu-manager-policy].hostPath.path = "@R/"`}, left: wholeRoot},
	"ovn-kubernetes":     {edits: []string{`ovnkube-node volumes[host-kubelet].hostPath.path = "@R"`}, left: wholeRoot},
	"nri-topology-aware": {edits: []string{`nri-resource-policy-topology-aware volumes[pod-resources-socket].hostPath.path = "@R/pod-resources"`}},
	"sriov-metrics-exporter": {edits: []string{
		`sriov-metrics-exporter volumes[kubeletsocket].hostPath.path = "@R/pod-resources/kubelet.sock"`,
		`sriov-metrics-exporter volumes[cpucheckpoint].hostPath.path = "@R/cpu_manager_state"`,
	}},
	"resource-topology-exporter": {left: wholeRoot, edits: []string{
		`resource-topology-exporter-ds containers[resource-topology-exporter-container].args[5] = "--kubelet-config-file=/run/k0s/kubelet/config.yaml"`,
		`resource-topology-exporter-ds containers[resource-topology-exporter-container].volumeMounts[-] = {"name":"kubelet-config-yaml","mountPath":"/run/k0s/kubelet/config.yaml"}`,
		`resource-topology-exporter-ds volumes[host-kubelet-state].hostPath.path = "@R"`,
		`resource-topology-exporter-ds volumes[-] = {"name":"kubelet-config-yaml","hostPath":{"path":"/run/k0s/kubelet/config.yaml","type":"File"}}`,
	}},
	"x509-certificate-exporter": {
		edits: []string{
			`x509-certificate-exporter-controlplane volumes[file-9dff78b77fe2f4b0f34f77796df3fea5983e5d4b].hostPath.path = "@R/pki"`,
			`x509-certificate-exporter-workers volumes[file-9dff78b77fe2f4b0f34f77796df3fea5983e5d4b].hostPath.path = "@R/pki"`,
		},
		left: []string{"warning container-path", "warning container-path"}, says: []string{"data.config.yaml"},
	},
}
