# Pod specs by class. A "csi" pod is refused while the webhook is down, an
# "other" is fixed if it is up, and a "none" never reaches it.
csi:
  flag-in-args: |
    containers: [{name: c, args: [--kubelet-registration-path=/var/lib/kubelet/plugins/x/csi.sock], volumeMounts: [{name: v, mountPath: /r}]}]
    volumes: [{name: v, hostPath: {path: /var/lib/kubelet/plugins_registry}}]
  one-dash-in-command: |
    containers: [{name: c, command: [registrar, -kubelet-registration-path, /var/lib/kubelet/plugins/x/csi.sock], volumeMounts: [{name: v, mountPath: /r}]}]
    volumes: [{name: v, hostPath: {path: /var/lib/kubelet/plugins_registry/}}]
  sidecar-with-a-script: |
    initContainers:
      - name: i
        restartPolicy: Always
        command: [sh, -c, 'exec registrar --kubelet-registration-path "/var/lib/kubelet/plugins/x/csi.sock"']
        volumeMounts: [{name: v, mountPath: /r}]
    containers: [{name: c}]
    volumes: [{name: v, hostPath: {path: /var/lib/kubelet/plugins_registry}}]
  flag-in-a-variable: |
    containers:
      - name: c
        args: [$(FLAG)]
        env: [{name: FLAG, value: --kubelet-registration-path=/var/lib/kubelet/plugins/x/csi.sock}, {name: EMPTY}]
        volumeMounts: [{name: v, mountPath: /r}]
    volumes: [{name: v, hostPath: {path: /var/lib/kubelet/plugins_registry}}]
  written-for-an-unknown-root: |
    containers: [{name: c, args: [--kubelet-registration-path=/srv/k8s/plugins/x/csi.sock], volumeMounts: [{name: v, mountPath: /r}]}]
    volumes: [{name: v, hostPath: {path: /srv/k8s/plugins_registry}}]
  through-a-parent: |
    containers: [{name: c, args: [--kubelet-registration-path=/var/lib/kubelet/plugins/x/csi.sock], volumeMounts: [{name: v, mountPath: /r, subPath: kubelet/plugins_registry}]}]
    volumes: [{name: v, hostPath: {path: /var/lib}}]
  registers-itself: |
    containers:
      - name: c
        securityContext: {privileged: true}
        volumeMounts: [{name: r, mountPath: /r}, {name: p, mountPath: /var/lib/kubelet/pods/, mountPropagation: Bidirectional}]
    volumes: [{name: r, hostPath: {path: /var/lib/kubelet/plugins_registry}}, {name: e, emptyDir: {}}, {name: p, hostPath: {path: /var/lib/kubelet/pods}}]
  registers-itself-under-an-unknown-root: |
    containers:
      - name: c
        securityContext: {privileged: true}
        volumeMounts: [{name: r, mountPath: /r}, {name: p, mountPath: /srv/k8s, mountPropagation: Bidirectional}]
    volumes: [{name: r, hostPath: {path: /srv/k8s/plugins_registry}}, {name: p, hostPath: {path: /srv/k8s}}]
  registers-itself-through-a-variable: |
    containers:
      - name: c
        securityContext: {privileged: true}
        env: [{name: DIR, value: k8s/plugins_registry}]
        volumeMounts: [{name: r, mountPath: /r, subPathExpr: $(DIR)}, {name: p, mountPath: /srv//k8s/, mountPropagation: Bidirectional}]
    volumes: [{name: r, hostPath: {path: /srv}}, {name: p, hostPath: {path: /srv/k8s}}]

other:
  root-in-a-variable: |
    hostPID: true
    containers: [{name: c, env: [{name: LIB, value: /proc/1/root/var/lib}], args: [$(LIB)/kubelet/pods]}]
  setting-left-at-its-default: |
    hostPID: true
    containers: [{name: csi-plugin, image: registry.example/alibabacloud/csi-plugin:1}]
  network-driver-with-a-registry: |
    containers:
      - name: c
        securityContext: {privileged: true}
        volumeMounts: [{name: r, mountPath: /r}, {name: ns, mountPath: /var/run/netns, mountPropagation: Bidirectional}]
    volumes: [{name: r, hostPath: {path: /var/lib/kubelet/plugins_registry}}, {name: ns, hostPath: {path: /var/run/netns}}]
  shares-mounts-but-has-no-registry: |
    containers: [{name: c, securityContext: {privileged: true}, volumeMounts: [{name: p, mountPath: /var/lib/kubelet/pods, mountPropagation: Bidirectional}]}]
    volumes: [{name: p, hostPath: {path: /var/lib/kubelet/pods}}]
  odd-slashes: |
    containers: [{name: c, volumeMounts: [{name: v, mountPath: /p}]}]
    volumes: [{name: e, emptyDir: {}}, {name: v, hostPath: {path: //var/./lib//kubelet/pods/}}]
  written-for-a-preset: |
    containers: [{name: c, volumeMounts: [{name: v, mountPath: /p}]}]
    volumes: [{name: v, hostPath: {path: /var/lib/edged/pods}}]
  registry-of-an-unknown-root: |
    containers: [{name: c, volumeMounts: [{name: v, mountPath: /r}]}]
    volumes: [{name: v, hostPath: {path: /srv/k8s/plugins_registry}}]
  wrongly-moved-device-plugins: |
    containers: [{name: c, volumeMounts: [{name: v, mountPath: /var/lib/kubelet/device-plugins}]}]
    volumes: [{name: v, hostPath: {path: /var/lib/k0s/kubelet/device-plugins}}]
  certificates-of-a-preset: |
    containers: [{name: c, volumeMounts: [{name: v, mountPath: /c}]}]
    volumes: [{name: v, hostPath: {path: /var/snap/microk8s/current/certs}}]
  parent-and-argument: |
    containers: [{name: c, args: [--pods=/hostlib/kubelet/pods], volumeMounts: [{name: v, mountPath: /hostlib}]}]
    volumes: [{name: v, hostPath: {path: /var/lib}}]
  host-and-probe: |
    containers: [{name: c, livenessProbe: {exec: {command: [ls, /host/var/lib/kubelet/pods]}}, volumeMounts: [{name: v, mountPath: /host}]}]
    volumes: [{name: v, hostPath: {path: /}}]
  host-and-hook-of-an-init-container: |
    initContainers: [{name: i, restartPolicy: Always, lifecycle: {preStop: {exec: {command: [ls, /host/var/lib/kubelet/pods]}}}, volumeMounts: [{name: v, mountPath: /host}]}]
    containers: [{name: c}]
    volumes: [{name: v, hostPath: {path: /}}]
  parent-and-subpath: |
    containers: [{name: c, volumeMounts: [{name: v, mountPath: /p, subPath: kubelet/pods}]}]
    volumes: [{name: v, hostPath: {path: /var/lib}}]
  parent-and-variable: |
    containers: [{name: c, env: [{name: DIR, value: kubelet}], volumeMounts: [{name: v, mountPath: /p, subPathExpr: $(DIR)/pods}]}]
    volumes: [{name: v, hostPath: {path: /var/lib}}]
  through-the-hosts-processes: |
    hostPID: true
    containers: [{name: c, args: [/proc/1/root/var/lib/kubelet/pods]}]

none:
  ordinary: |
    containers: [{name: c}]
  names-the-root-but-cannot-see-it: |
    containers: [{name: c, args: [--kubelet-registration-path=/var/lib/kubelet/plugins/x/csi.sock]}]
    volumes: [{name: e, emptyDir: {}}]
  look-alikes: |
    containers: [{name: c}]
    volumes: [{name: a, hostPath: {path: /var/lib/kubelet-podresources}}, {name: b, hostPath: {path: /var/lib/kubevirt}}, {name: c, hostPath: {path: /usr/bin/kubelet}}]
  log-shipper: |
    containers: [{name: c, args: [/var/log/kubelet/x.log], env: [{name: UNIT, value: kubelet}], volumeMounts: [{name: v, mountPath: /var/log}]}]
    volumes: [{name: v, hostPath: {path: /var/log}}]
  host-with-no-kubelet-path: |
    containers: [{name: c, args: [--root=/host, /etc/ssl/certs], volumeMounts: [{name: v, mountPath: /host}]}]
    volumes: [{name: v, hostPath: {path: /}}]
  windows: |
    nodeSelector: {kubernetes.io/os: windows}
    containers: [{name: c, args: [--kubelet-registration-path=/var/lib/kubelet/plugins/x/csi.sock]}]
    volumes: [{name: v, hostPath: {path: /var/lib/kubelet/plugins_registry}}]
