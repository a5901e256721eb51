# How operators are told the kubelet's root.
# docs/catalog.md describes the format.
version: 2
addons:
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
