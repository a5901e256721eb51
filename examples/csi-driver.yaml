# A CSI driver as vendors publish one: written for /var/lib/kubelet.
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: disk.csi.example.com
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: disk-csi-node
  namespace: kube-system
spec:
  selector:
    matchLabels: {app: disk-csi-node}
  template:
    metadata:
      labels: {app: disk-csi-node}
    spec:
      containers:
        - name: registrar
          image: example.com/csi-node-driver-registrar:v2.15.0
          args:
            - --csi-address=/csi/csi.sock
            - --kubelet-registration-path=/var/lib/kubelet/plugins/disk.csi.example.com/csi.sock
          volumeMounts:
            - {name: socket, mountPath: /csi}
            - {name: registry, mountPath: /registration}
        - name: driver
          image: example.com/disk-csi:v1.0.0
          args: [--endpoint=unix:///csi/csi.sock]
          securityContext: {privileged: true}
          volumeMounts:
            - {name: socket, mountPath: /csi}
            - name: kubelet
              mountPath: /var/lib/kubelet  # the kubelet hands the driver paths in here
              mountPropagation: Bidirectional
      volumes:
        - name: kubelet
          hostPath: {path: /var/lib/kubelet, type: Directory}
        - name: registry
          hostPath: {path: /var/lib/kubelet/plugins_registry/, type: Directory}
        - name: socket
          hostPath: {path: /var/lib/kubelet/plugins/disk.csi.example.com/, type: DirectoryOrCreate}
