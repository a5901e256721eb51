# How operators are told the kubelet's root.
# docs/catalog.md describes the format.
version: 2
addons:
  - name: nvidia-gpu-operator
    source: NVIDIA/gpu-operator a22dbf6, v26.3.3 and v26.7.0, api/nvidia and controllers/object_controls.go
    versionFrom:
      fields: [spec.validator.version]
      image: gpu-operator
    resources:
      - group: nvidia.com
        kind: ClusterPolicy
        field: spec.hostPaths.kubeletRootDir
        since: "26.7"
        effect: its GPU metrics name no pods
        partial: true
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

  - name: amd-gpu-operator
    source: ROCm/gpu-operator 6df13c1, internal/metricsexporter/metricsexporter.go and internal/plugin/plugin.go
    resources:
      - group: amd.com
        kind: DeviceConfig
        field: spec.metricsExporter.podResourceAPISocketPath
        entry: pod-resources
        when: [spec.metricsExporter.enable]
        effect: its metrics exporter does not start
      - {group: amd.com, kind: DeviceConfig, field: spec.devicePlugin.kubeletSocketPath, entry: device-plugins}
      - group: amd.com
        kind: DeviceConfig
        fixed: pods
        entry: plugins_registry
        when: [spec.draDriver.enable]
        effect: its DRA driver never registers

  - name: cluster-network-addons-operator
    source: kubevirt/cluster-network-addons-operator 28ecce3, data/multus and data/macvtap
    resources:
      - group: &cnao networkaddonsoperator.network.kubevirt.io
        kind: NetworkAddonsConfig
        fixed: pods
        entry: pod-resources
        when: [spec.multus]
        effect: its Multus cannot attach a network that has a device resource
        partial: true
      - {group: *cnao, kind: NetworkAddonsConfig, fixed: pods, entry: device-plugins, when: [spec.macvtap], effect: its macvtap plugin never registers}

  - name: datadog-operator
    source: DataDog/datadog-operator 55db531, internal/controller/datadogagent and datadogcsidriver
    resources:
      # system-probe, which service discovery runs by default, installs a seccomp profile.
      - group: datadoghq.com
        kind: DatadogAgent
        field: spec.override.nodeAgent.volumes
        entry: seccomp
        merge: [{name: seccomp-root, hostPath: {path: "${ROOT}/seccomp"}}]
        unless: [spec.override.nodeAgent.disabled, &seccomp spec.override.nodeAgent.containers.system-probe.seccompConfig.customRootPath]
        effect: system-probe cannot start, as the kubelet does not find its seccomp profile
      - {group: datadoghq.com, kind: DatadogAgent, field: *seccomp, entry: seccomp, inherited: true}
      - group: datadoghq.com
        kind: DatadogAgent
        field: spec.global.kubelet.podResourcesSocketPath
        entry: pod-resources
        when: [spec.features.gpu.enabled]
        effect: its GPU metrics name no pods
      - group: datadoghq.com
        kind: DatadogAgent
        fixed: pods
        when: [spec.global.csi.enabled]
        unless: [spec.global.csi.autoManage=false]
        effect: its CSI driver, if the operator installs it, never registers
        partial: true
      - {group: datadoghq.com, kind: DatadogCSIDriver, fixed: pods, effect: its CSI driver never registers}
      # The operator makes the one from a DatadogAgent, and lays the other over it.
      - {group: datadoghq.com, kind: DatadogAgentInternal, harmless: true}
      - {group: datadoghq.com, kind: DatadogAgentProfile, harmless: true}

  - name: dell-csm-operator
    source: dell/csm-operator 906b978, pkg/operatorutils/utils.go and operatorconfig
    resources:
      - group: storage.dell.com
        kind: ContainerStorageModule
        field: spec.driver.common.envs
        env: KUBELET_CONFIG_DIR
        when: [spec.driver.csiDriverType]
        unless: [spec.driver.csiDriverType=cosi, spec.driver.csiDriverType=unity]
      - group: storage.dell.com
        kind: ContainerStorageModule
        fixed: pods
        when: [spec.driver.csiDriverType=unity]
        effect: its Unity driver never registers
      - group: storage.dell.com
        kind: ContainerStorageModule
        fixed: pods
        when: [spec.modules.resiliency.enabled]
        effect: its resiliency module finds neither the driver's socket nor the pods' volumes
        partial: true

  - name: hpe-csi-operator
    source: hpe-storage/co-deployments, operators/hpe-csi-operator/sources
    resources:
      - {group: storage.hpe.com, kind: HPECSIDriver, field: spec.kubeletRootDir}

  - name: ibm-block-csi-operator
    source: IBM/ibm-block-csi-operator fe1afbd, controllers/syncer/csi_node.go
    resources:
      - {group: csi.ibm.com, kind: IBMBlockCSI, fixed: pods, effect: its CSI driver never registers}

  - name: ibm-spectrum-scale-csi-operator
    source: IBM/ibm-spectrum-scale-csi 06e0d0e, operator/controllers/internal/csiscaleoperator
    resources:
      - {group: csi.ibm.com, kind: CSIScaleOperator, field: spec.kubeletRootDirPath}

  - name: intel-device-plugins-operator
    source: intel/intel-device-plugins-for-kubernetes 94a91bc, deployments
    resources:
      - &intel {group: deviceplugin.intel.com, kind: GpuDevicePlugin, fixed: pods, entry: device-plugins, effect: its device plugin never registers}
      - {<<: *intel, kind: DlbDevicePlugin}
      - {<<: *intel, kind: DsaDevicePlugin}
      - {<<: *intel, kind: FpgaDevicePlugin}
      - {<<: *intel, kind: IaaDevicePlugin}
      - {<<: *intel, kind: NpuDevicePlugin}
      - {<<: *intel, kind: QatDevicePlugin}
      - {<<: *intel, kind: SgxDevicePlugin}

  - name: kadalu
    source: kadalu/kadalu, kadalu_operator/main.py and templates/csi.yaml.j2
    containers:
      - image: kadalu-operator
        operator: true
        settings:
          - env: KUBELET_DIR

  - name: nvidia-network-operator
    source: Mellanox/network-operator b06827e, manifests
    resources:
      - &nic
        group: mellanox.com
        kind: NicClusterPolicy
        fixed: pods
        entry: plugins_registry
        when: [spec.rdmaSharedDevicePlugin, spec.sriovDevicePlugin]
        effect: its device plugin never registers
      - {<<: *nic, kind: NicNodePolicy}
      - group: mellanox.com
        kind: NicClusterPolicy
        fixed: pods
        entry: pod-resources
        when: [spec.docaTelemetryService]
        effect: its telemetry names no pods
        partial: true

  - name: oadp-operator
    source: openshift/oadp-operator b3e7f02, internal/controller/nodeagent.go
    containers:
      - image: oadp-operator
        operator: true
        settings:
          - {env: FS_PV_HOSTPATH, entry: pods}
          - {env: PLUGINS_HOSTPATH, entry: plugins}
    resources:
      - group: oadp.openshift.io
        kind: DataProtectionApplication
        onOperator: true
        when: [spec.configuration.nodeAgent.enable]
        effect: its file backups see no volumes

  - name: piraeus-operator
    source: piraeusdatastore/piraeus-operator 0ef3228, pkg/resources/cluster/csi-node and docs/how-to/k0s.md
    resources:
      # The operator merges mounts by their paths and replaces args whole.
      - group: piraeus.io
        kind: LinstorCluster
        field: spec.csiNode.podTemplate
        unless: [spec.csiNode.enabled=false]
        effect: its CSI driver never registers
        merge:
          spec:
            containers:
              - name: linstor-csi
                volumeMounts: [{name: publish-dir, mountPath: "${ROOT}", mountPropagation: Bidirectional}]
              - name: csi-node-driver-registrar
                args:
                  - --v=5
                  - --csi-address=/csi/csi.sock
                  - --kubelet-registration-path=${ROOT}/plugins/linstor.csi.linbit.com/csi.sock
                  - --health-port=9809
            volumes:
              - {name: publish-dir, hostPath: {path: "${ROOT}"}}
              - {name: registration-dir, hostPath: {path: "${ROOT}/plugins_registry"}}
              - {name: plugin-dir, hostPath: {path: "${ROOT}/plugins/linstor.csi.linbit.com"}}
      - {group: piraeus.io, kind: LinstorSatelliteConfiguration, harmless: true}
      - {group: piraeus.io, kind: LinstorNodeConnection, harmless: true}

  - name: sriov-network-operator
    source: k8snetworkplumbingwg/sriov-network-operator 249e200, bindata/manifests
    resources:
      - &sriov {group: sriovnetwork.openshift.io, kind: SriovOperatorConfig, fixed: pods, entry: plugins_registry, effect: its device plugin never registers}
      - {<<: *sriov, kind: SriovNetworkNodePolicy}
      - {group: sriovnetwork.openshift.io, kind: SriovNetwork, harmless: true}
      - {group: sriovnetwork.openshift.io, kind: SriovIBNetwork, harmless: true}

  - name: trivy-operator
    source: aquasecurity/trivy-operator 1006872, deploy/helm; aquasecurity/trivy-checks f340381, commands/config/node.yaml
    resources:
      # Its node collector looks in the default root for the files that installers put there.
      - kind: ConfigMap
        name: trivy-operator
        field: [data, nodeCollector.volumes]
        fixed: program
        entry: config.yaml
        effect: its node collector does not find the kubelet's settings there
        partial: true
      - {kind: ConfigMap, name: trivy-operator, field: [data, nodeCollector.volumeMounts], harmless: true}
