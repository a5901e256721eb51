# KubeVirt, which has no setting and takes patches.
# docs/catalog.md describes the format.
version: 2
addons:
  - name: kubevirt
    source: >-
      kubevirt/kubevirt v1.4.0, v1.5.0, v1.8.4 and v1.9.0: cmd/virt-handler/virt-handler.go,
      pkg/virt-handler/heartbeat/heartbeat.go, pkg/monitoring/metrics/virt-handler/gpuinfo/collector.go,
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
      # virt-operator applies the patches to their own result at every reconcile, so none may append.
      # Volumes and mounts are in KubeVirt's order, with new ones last, which keeps their positions.
      - group: kubevirt.io
        kind: KubeVirt
        field: spec.customizeComponents.patches
        selectors: [resourceType, resourceName]
        flags: spec.customizeComponents.flags.handler
        patches:
          - before: "1.5"
            with: &strategic {resourceType: DaemonSet, resourceName: virt-handler, type: strategic}
            json: |
              {"metadata": {"annotations": {"reroot/kubelet-root": "${ROOT}"}},
               "spec": {"template": {"spec": {
                 "volumes": [
                   {"name": "device-plugin", "hostPath": {"path": "${DEVICE_PLUGINS}"}},
                   {"name": "kubelet-pods-shortened", "hostPath": {"path": "${ROOT}/pods"}},
                   {"name": "kubelet-pods", "hostPath": {"path": "${ROOT}/pods"}}],
                 "containers": [{"name": "virt-handler", "volumeMounts": [
                   {"name": "device-plugin", "mountPath": "/var/lib/kubelet/device-plugins"},
                   {"name": "kubelet-pods-shortened", "mountPath": "/pods"},
                   {"mountPath": "/var/lib/kubelet/pods", "$patch": "delete"},
                   {"name": "kubelet-pods", "mountPath": "${ROOT}/pods", "mountPropagation": "Bidirectional"}]}]}}}}
          # From 1.5 the root is mounted twice: at the default name for the compiled-in paths, and at
          # its own for the flags. The first holds device-plugins, and would leak mounts if Bidirectional.
          - since: "1.5"
            before: "1.9"
            with: *strategic
            json: |
              {"metadata": {"annotations": {"reroot/kubelet-root": "${ROOT}"}},
               "spec": {"template": {"spec": {
                 "volumes": [
                   {"name": "kubelet-pods", "hostPath": {"path": "${ROOT}/pods"}},
                   {"name": "kubelet", "hostPath": {"path": "${ROOT}"}},
                   {"name": "kubelet-device-plugins", "hostPath": {"path": "${DEVICE_PLUGINS}"}}],
                 "containers": [{"name": "virt-handler", "volumeMounts": [
                   {"name": "kubelet-pods", "mountPath": "/pods"},
                   {"name": "kubelet", "mountPath": "/var/lib/kubelet", "mountPropagation": "HostToContainer"},
                   {"name": "kubelet-device-plugins", "mountPath": "/var/lib/kubelet/device-plugins"},
                   {"name": "kubelet", "mountPath": "${ROOT}", "mountPropagation": "Bidirectional"}]}]}}}}
          - since: "1.9"
            with: *strategic
            json: |
              {"metadata": {"annotations": {"reroot/kubelet-root": "${ROOT}"}},
               "spec": {"template": {"spec": {
                 "volumes": [
                   {"name": "kubelet-pods", "hostPath": {"path": "${ROOT}/pods"}},
                   {"name": "kubelet", "hostPath": {"path": "${ROOT}"}},
                   {"name": "kubelet-device-plugins", "hostPath": {"path": "${DEVICE_PLUGINS}"}}],
                 "containers": [{"name": "virt-handler", "volumeMounts": [
                   {"name": "kubelet-pods", "mountPath": "/pods"},
                   {"name": "kubelet", "mountPath": "/var/lib/kubelet", "mountPropagation": "HostToContainer"},
                   {"name": "kubelet-device-plugins", "mountPath": "/var/lib/kubelet/device-plugins"},
                   {"name": "kubelet", "mountPath": "${ROOT}", "mountPropagation": "HostToContainer"}]}]}}}}
          # The flags replace whichever list holds none of KubeVirt's own.
          - before: "0.54"
            with: *strategic
            json: |
              {"metadata": {"annotations": {"reroot/kubelet-root": "${ROOT}"}},
               "spec": {"template": {"spec": {"containers": [{"name": "virt-handler",
                 "args": ["--kubelet-pods-dir=${ROOT_ARG}/pods"]}]}}}}
          - since: "0.54"
            before: "0.59"
            with: *strategic
            json: |
              {"metadata": {"annotations": {"reroot/kubelet-root": "${ROOT}"}},
               "spec": {"template": {"spec": {"containers": [{"name": "virt-handler",
                 "command": ["virt-handler", "--kubelet-pods-dir=${ROOT_ARG}/pods"]}]}}}}
          - since: "0.59"
            with: *strategic
            json: |
              {"metadata": {"annotations": {"reroot/kubelet-root": "${ROOT}"}},
               "spec": {"template": {"spec": {"containers": [{"name": "virt-handler",
                 "command": ["virt-handler", "--kubelet-pods-dir=${ROOT_ARG}/pods", "--kubelet-root=${ROOT_ARG}"]}]}}}}
          - variable: reroot_kubelet_root
            with: *strategic
            json: |
              {"metadata": {"annotations": {"reroot/kubelet-root": "${ROOT}"}},
               "spec": {"template": {"spec": {"containers": [{"name": "virt-handler",
                 "env": [{"name": "reroot_kubelet_root", "value": "${ROOT_ARG}"}]}]}}}}
