# Facts about add-ons that cannot be seen in their manifests.
# docs/catalog.md describes the format.
version: 1
addons:
  - name: alibaba-cloud-csi-driver
    source: kubernetes-sigs/alibaba-cloud-csi-driver 8aacf90, deploy/charts (deploy.kubeletRootDir)
    containers:
      - image: csi-plugin
        names: [csi-plugin, init]
        settings:
          - env: KUBELET_ROOT_DIR

  - name: mountpoint-s3-csi-driver
    source: awslabs/mountpoint-s3-csi-driver 57c6bed, charts (node.kubeletPath)
    containers:
      - image: aws-mountpoint-s3-csi-driver
        hostRootEnv: HOST_KUBELET_PATH

  - name: dcgm-exporter
    source: NVIDIA/dcgm-exporter d5e5f51, deployment (kubeletPath moves the host side only)
    containers:
      - image: dcgm-exporter
        reads: [pod-resources]

  - name: multus
    source: k8snetworkplumbingwg/multus-cni 95a0932, pkg/kubeletclient
    containers:
      - image: multus-cni
        reads: [pod-resources]

  - name: node-feature-discovery
    source: kubernetes-sigs/node-feature-discovery 76e6cc8, pkg/nfd-topology-updater/kubeletnotifier
    containers:
      - image: node-feature-discovery
        names: [topology-updater]
        reads: [device-plugins]

  - name: kube-bench
    source: aquasecurity/kube-bench a73ce37, cfg/config.yaml
    containers:
      - image: kube-bench
        reads: [config.yaml]

  - name: kubevirt
    source: >-
      kubevirt/kubevirt v1.4.0, v1.5.0, v1.8.0 and v1.9.0: cmd/virt-handler/virt-handler.go,
      pkg/virt-operator/resource/generate/components/daemonsets.go and .../apply/patches.go
    versionFrom:
      fields: [spec.imageTag, status.targetKubeVirtVersion, status.observedKubeVirtVersion]
      image: virt-operator
    containers:
      - image: virt-handler
        names: [virt-handler]
        reads: [device-plugins]
        settings:
          - {flag: --kubelet-pods-dir, entry: pods, since: "0.30"}
          - {flag: --kubelet-root, since: "0.59"}
    resources:
      # virt-operator applies patches shortest first, so these hold in any order.
      # The flags are appended to args: customizeComponents.flags would lower-case the root.
      - group: kubevirt.io
        kind: KubeVirt
        field: spec.customizeComponents.patches
        patches:
          - before: "1.5"
            with: &strategic {resourceType: DaemonSet, resourceName: virt-handler, type: strategic}
            json: |
              {"metadata": {"annotations": {"reroot/kubelet-root": "${ROOT}"}},
               "spec": {"template": {"spec": {
                 "volumes": [
                   {"name": "kubelet-pods-shortened", "hostPath": {"path": "${ROOT}/pods"}},
                   {"name": "kubelet-pods", "hostPath": {"path": "${ROOT}/pods"}}],
                 "containers": [{"name": "virt-handler", "volumeMounts": [
                   {"mountPath": "/var/lib/kubelet/pods", "$patch": "delete"},
                   {"name": "kubelet-pods", "mountPath": "${ROOT}/pods", "mountPropagation": "Bidirectional"}]}]}}}}
          # From 1.5 the volume "kubelet" is all of the default root. It stays, for the
          # device-plugin socket, and the real root goes beside it, never under it.
          - since: "1.5"
            before: "1.9"
            with: *strategic
            json: |
              {"metadata": {"annotations": {"reroot/kubelet-root": "${ROOT}"}},
               "spec": {"template": {"spec": {
                 "volumes": [
                   {"name": "kubelet-pods", "hostPath": {"path": "${ROOT}/pods"}},
                   {"name": "kubelet-root", "hostPath": {"path": "${ROOT}"}}],
                 "containers": [{"name": "virt-handler", "volumeMounts": [
                   {"name": "kubelet-root", "mountPath": "${ROOT}", "mountPropagation": "Bidirectional"}]}]}}}}
          - since: "1.9"
            with: *strategic
            json: |
              {"metadata": {"annotations": {"reroot/kubelet-root": "${ROOT}"}},
               "spec": {"template": {"spec": {
                 "volumes": [
                   {"name": "kubelet-pods", "hostPath": {"path": "${ROOT}/pods"}},
                   {"name": "kubelet-root", "hostPath": {"path": "${ROOT}"}}],
                 "containers": [{"name": "virt-handler", "volumeMounts": [
                   {"name": "kubelet-root", "mountPath": "${ROOT}", "mountPropagation": "HostToContainer"}]}]}}}}
          # JSON Patch ignores members that it does not know, so the mark can be one.
          - before: "0.59"
            with: &json {resourceType: DaemonSet, resourceName: virt-handler, type: json}
            json: |
              [{"op": "test", "path": "/spec/template/spec/containers/0/name", "value": "virt-handler", "reroot/kubelet-root": "${ROOT}"},
               {"op": "add", "path": "/spec/template/spec/containers/0/command/-", "value": "--kubelet-pods-dir=${ROOT}/pods"}]
          - since: "0.59"
            with: *json
            json: |
              [{"op": "test", "path": "/spec/template/spec/containers/0/name", "value": "virt-handler", "reroot/kubelet-root": "${ROOT}"},
               {"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--kubelet-pods-dir=${ROOT}/pods"},
               {"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--kubelet-root=${ROOT}"}]

  - name: nvidia-gpu-operator
    source: NVIDIA/gpu-operator a22dbf6, api/nvidia (the field is first read by v26.7.0)
    resources:
      - {group: nvidia.com, kind: ClusterPolicy, field: spec.hostPaths.kubeletRootDir}
      - {group: nvidia.com, kind: GPUCluster, field: spec.hostPaths.kubeletRootDir}
    charts:
      - name: gpu-operator
        values: [{key: hostPaths.kubeletRootDir, value: /var/lib/kubelet}]

  - name: ceph-csi-operator
    source: ceph/ceph-csi-operator, api/v1
    resources:
      - {group: csi.ceph.io, kind: OperatorConfig, field: spec.driverSpecDefaults.nodePlugin.kubeletDirPath}
      - {group: csi.ceph.io, kind: Driver, field: spec.nodePlugin.kubeletDirPath, inherited: true}

  - name: rook
    source: rook/rook v1.16.0, deploy/charts/rook-ceph (csi.kubeletDirPath)
    resources:
      # Releases that leave CSI to ceph-csi-operator have no CSI settings here.
      - {kind: ConfigMap, name: rook-ceph-operator-config, field: data.ROOK_CSI_KUBELET_DIR_PATH, beside: CSI_}
    charts:
      - name: rook-ceph
        values: [{key: csi.kubeletDirPath, value: /var/lib/kubelet}]

  - name: longhorn
    source: longhorn/longhorn bb2f222, chart (csi.kubeletRootDir)
    containers:
      - image: longhorn-manager
        names: [longhorn-driver-deployer]
        operator: true
        settings:
          - env: KUBELET_ROOT_DIR
    charts:
      - name: longhorn
        values: [{key: csi.kubeletRootDir, value: /var/lib/kubelet}]

  - name: trident
    source: NetApp/trident 71dd716, operator/crd/apis/netapp/v1/types.go
    resources:
      - {group: trident.netapp.io, kind: TridentOrchestrator, field: spec.kubeletDir}
    charts:
      - name: trident-operator
        values: [{key: kubeletDir, value: /var/lib/kubelet}]

  - name: tigera
    source: tigera/operator, api/v1/installation_types.go (None turns the CSI driver off)
    resources:
      - {group: operator.tigera.io, kind: Installation, field: spec.kubeletVolumePluginPath, keep: [None]}

  - name: security-profiles-operator
    source: kubernetes-sigs/security-profiles-operator a2e4c4b, deploy/operator.yaml
    containers:
      - image: security-profiles-operator
        names: [security-profiles-operator]
        operator: true
        settings:
          - env: KUBELET_DIR

  - name: portworx
    source: libopenstorage/operator, drivers/storage/portworx/util/util.go
    resources:
      - {group: core.libopenstorage.org, kind: StorageCluster, field: spec.env, env: KUBELET_DIR}
