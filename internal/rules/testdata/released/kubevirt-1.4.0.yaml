apiVersion: kubevirt.io/v1
kind: KubeVirt
metadata:
  name: kubevirt
  namespace: kubevirt
spec:
  imagePullPolicy: IfNotPresent
  customizeComponents:
    patches:
      - resourceName: virt-handler
        resourceType: DaemonSet
        type: strategic
        patch: '{"metadata":{"annotations":{"reroot/kubelet-root":"/var/lib/k0s/kubelet"}},"spec":{"template":{"spec":{"volumes":[{"name":"kubelet-pods-shortened","hostPath":{"path":"/var/lib/k0s/kubelet/pods"}},{"name":"kubelet-pods","hostPath":{"path":"/var/lib/k0s/kubelet/pods"}}],"containers":[{"name":"virt-handler","volumeMounts":[{"mountPath":"/var/lib/kubelet/pods","$patch":"delete"},{"name":"kubelet-pods","mountPath":"/var/lib/k0s/kubelet/pods","mountPropagation":"Bidirectional"}]}]}}}}'
      - resourceName: virt-handler
        resourceType: DaemonSet
        type: json
        patch: '[{"op":"test","path":"/spec/template/spec/containers/0/name","value":"virt-handler","reroot/kubelet-root":"/var/lib/k0s/kubelet"},{"op":"add","path":"/spec/template/spec/containers/0/args/-","value":"--kubelet-pods-dir=/var/lib/k0s/kubelet/pods"},{"op":"add","path":"/spec/template/spec/containers/0/args/-","value":"--kubelet-root=/var/lib/k0s/kubelet"}]'
