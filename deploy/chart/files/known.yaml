# Made from the presets and the catalog by: make generate
csiNodeImages: []
outsideRoots:
- /var/snap/microk8s/current
roots:
- /var/lib/kubelet
- /var/lib/k0s/kubelet
- /var/snap/microk8s/common/var/lib/kubelet
- /var/data/kubelet
- /var/vcap/data/kubelet
- /var/lib/rancher/k3s/agent/kubelet
- /var/lib/embedded-cluster/k0s/kubelet
- /mnt/paas/kubernetes/kubelet
- /var/nutanix/var/lib/kubelet
- /var/lib/edged
- /var/lib/origin/openshift.local.volumes
- /opt/rke/var/lib/kubelet
settingImages:
- virt-handler
- csi-plugin
- longhorn-manager
- csi-s3-driver
- csi-s3
- container-image-csi-driver
- huawei-csi
