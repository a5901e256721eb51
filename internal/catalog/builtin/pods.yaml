# What add-ons' own pods do that their manifests cannot show.
# docs/catalog.md describes the format.
version: 2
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
