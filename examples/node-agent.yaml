# An agent that mounts the whole root. Only its source says what it reads there.
apiVersion: v1
kind: Pod
metadata:
  name: node-agent
spec:
  containers:
    - name: agent
      image: example.com/node-agent:v1.0.0
      volumeMounts:
        - {name: kubelet, mountPath: /var/lib/kubelet, readOnly: true}
  volumes:
    - {name: kubelet, hostPath: {path: /var/lib/kubelet}}
