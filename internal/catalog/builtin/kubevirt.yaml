# KubeVirt, which has no setting and takes patches.
# docs/catalog.md describes the format.
version: 2
addons:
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
        reads: [device-plugins, cpu_manager_state, pod-resources]
        settings:
          - {flag: --kubelet-pods-dir, entry: pods, since: "0.30"}
          - {flag: --kubelet-root, since: "0.59"}
        limits:
          - before: "1.5"
            gate: {field: &gates spec.configuration.developerConfiguration.featureGates, name: CPUManager}
            cause: before 1.5, virt-handler reads /var/lib/kubelet/cpu_manager_state on the host, which no mount changes
            effect: unless a link is there, no VM with dedicated CPUs is scheduled
            remedy: run 'reroot link cpu_manager_state --apply' on each node, or upgrade KubeVirt
          - before: "1.2"
            gate: {field: *gates, name: HotplugVolumes}
            cause: before 1.2, virt-handler looks for hotplugged volumes in /var/lib/kubelet/pods on the host
            effect: no volume can be hotplugged
            remedy: upgrade KubeVirt, or give the kubelet the standard name with 'reroot move'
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
