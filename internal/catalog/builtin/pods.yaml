# What add-ons' own pods do that their manifests cannot show.
# docs/catalog.md describes the format.
version: 2
addons:
  - name: alibaba-cloud-csi-driver
    source: kubernetes-sigs/alibaba-cloud-csi-driver 8aacf90, deploy/charts (deploy.kubeletRootDir)
    containers:
      - image: csi-plugin
        names: [csi-plugin, init]
        args: [--run-node-service=true]
        podHas: [alibabacloud, aliyuncs]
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
        reads: [device-plugins]

  - name: kube-bench
    source: aquasecurity/kube-bench a73ce37, cfg/config.yaml
    containers:
      - image: kube-bench
        reads: [config.yaml]
        keeps: [config.yaml] # it is one of several places that it tries

  - name: longhorn
    source: longhorn/longhorn-manager 5ddaa36, app/driver.go and controller/monitor/cpu_policy_check_monitor.go
    versionFrom: {image: longhorn-manager}
    containers:
      - image: longhorn-manager
        names: [longhorn-driver-deployer]
        args: [deploy-driver]
        operator: true
        settings:
          - {env: KUBELET_ROOT_DIR, flag: --kubelet-root-dir}
      # The manager reads the host's cpu_manager_state.
      - image: longhorn-manager
        args: [daemon]
        settings:
          - {env: KUBELET_ROOT_DIR, since: "1.12.1", needsVersion: true}
    charts:
      - name: longhorn
        values: [{key: csi.kubeletRootDir, value: /var/lib/kubelet}]

  - name: yandex-csi-s3
    source: yandex-cloud/k8s-csi-s3 cd2d29f, pkg/mounter/geesefs.go (the host's systemd runs a helper from the socket's directory)
    containers:
      - &s3
        image: csi-s3-driver
        podHas: [ru.yandex.s3.csi/csi.sock]
        settings:
          - {env: PLUGIN_DIR, entry: plugins/ru.yandex.s3.csi}
      - {<<: *s3, image: csi-s3}

  - name: container-image-csi-driver
    source: warm-metal/container-image-csi-driver a781471, pkg/backend/containerd/nsenter_mount_linux.go
    containers:
      - image: container-image-csi-driver
        args: [--mode=node]
        podHas: [mount-helper]
        mountsOnHost: true
        settings:
          - {env: CSI_SOCKET_DIR, entry: plugins/container-image.csi.k8s.io}

  - name: gcs-fuse-csi-driver
    source: GoogleCloudPlatform/gcs-fuse-csi-driver 5fcdc04, pkg/util/util.go
    containers:
      - image: gcs-fuse-csi-driver
        podHas: [kubelet-registration-path]
        limits:
          - fatal: true
            cause: the driver takes no path of a volume that is not under /var/lib/kubelet, and has no setting for that
            effect: every mount fails with "does not contain Pod ID or volume information"
            remedy: give the nodes the default root with 'reroot move'

  - name: open-local
    source: alibaba/open-local c0fbee4, pkg/csi/type.go and pkg/om/orphaned.go
    containers:
      - image: open-local
        args: [csi]
        reads: [open-local-volumes.json]

  - name: huawei-csi
    source: Huawei/eSDK_K8S_Plugin 712170b, csi/app/options/service.go and csi/garbage_collector.go
    containers:
      - image: huawei-csi
        podHas: [kubelet-registration-path]
        settings:
          - {flag: --kubeletRootDir, parent: true, since: "3.0"}

  - name: secrets-store-provider-aws
    source: aws/secrets-store-csi-driver-provider-aws a74182c, server/server.go
    containers:
      - image: secrets-store-csi-driver-provider-aws
        handedPaths: true

  - name: blob-csi-driver
    source: kubernetes-sigs/blob-csi-driver 0744a60, pkg/blob/blob.go
    containers:
      - image: blob-csi
        names: [blob]
        podHas: [kubelet-registration-path]
        limits:
          - cause: the driver writes workload identity tokens to /var/lib/kubelet/plugins/blob.csi.azure.com, and has no setting for that
            effect: volumes with mountWithWorkloadIdentityToken fail to mount; others work
            remedy: if you use such volumes, give the nodes the default root with 'reroot move'
