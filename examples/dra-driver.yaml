# A DRA driver with the kubelet's paths compiled in: no argument names them.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gpu-dra
spec:
  selector:
    matchLabels: {app: gpu-dra}
  template:
    metadata:
      labels: {app: gpu-dra}
    spec:
      containers:
        - name: driver
          image: example.com/gpu-dra:v1.0.0
          volumeMounts:
            - {name: registry, mountPath: /var/lib/kubelet/plugins_registry}
            - {name: plugins, mountPath: /var/lib/kubelet/plugins}
      volumes:
        - name: registry
          hostPath:
            path: /var/lib/kubelet/plugins_registry
        - name: plugins
          hostPath:
            path: /var/lib/kubelet/plugins
