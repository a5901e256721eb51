# Errors that users have reported from nodes with a moved kubelet root. None is
# proof alone, so each names the fault that must be found before it is blamed.
#
#   pattern       matches an event, a termination message or a line of a log. The
#                 group "path" narrows the search for the fault.
#   in            where the fault must be: in the same "pod", in the volume's CSI
#                 "driver", in the claim's "dra" driver, or anywhere on the "node"
#   image         only in pods whose image has this in its name
#   unregistered  the node's CSINode must lack the driver too
#   namesRoot     the message must hold the node's root too
#   rules         the findings that are that fault
#   cause         what is said when one is found
#   otherwise     what is said when none is; with nothing here, nothing is said
#   urgent        makes that a warning, where it would be a note
#
# For docs/troubleshooting.md, which 'make generate' makes from this file:
#
#   messages      as users paste them. The first is the heading
#   seen          where they find them
#   remedy        what to do, in Markdown

- pattern: 'hostPath type check failed: (?P<path>\S*(plugins_registry|/pods|/plugins|pod-resources|device-plugins|kubelet)\S*) is not'
  in: pod
  rules: [registry, endpoint, same-path, host-path]
  cause: the pod names a directory of another kubelet root. Creating it would only hide the fault
  otherwise: the path is not one of another kubelet root
  messages:
    - "hostPath type check failed: /var/lib/kubelet/plugins_registry is not a directory"
    - "hostPath type check failed: /var/lib/kubelet/pods is not a directory"
  seen: the events of a pod that stays in ContainerCreating
  remedy: fix the add-on

- pattern: 'driver name \S+ not found in the list of registered CSI drivers'
  in: driver
  unregistered: true
  rules: &registration [registry, endpoint, container-path, socket-length]
  cause: &unregistered the driver cannot register with this node's kubelet
  otherwise: &starting the driver may be starting, or have no node plugin on this node
  messages:
    - "driver name NAME not found in the list of registered CSI drivers"
  seen: the FailedMount events of a pod that uses a volume
  remedy: fix the add-on. The message is normal while a driver starts

- pattern: 'does not contain driver [\w.-]*\w|has no NodeID annotation'
  in: driver
  unregistered: true
  rules: *registration
  cause: *unregistered
  otherwise: *starting
  messages:
    - "CSINode NODE does not contain driver NAME"
    - "node NODE has no NodeID annotation"
  seen: a pod's FailedAttachVolume events
  remedy: fix the add-on. If only some nodes are affected, their roots probably differ

- pattern: "registration hasn't succeeded yet|registration doesn't exist|driver failed to start: context deadline exceeded"
  in: pod
  rules: *registration
  cause: the kubelet does not find the plugin's socket
  otherwise: the pod's paths fit this node
  messages:
    - "Kubelet plugin registration hasn't succeeded yet"
    - "registration doesn't exist"
    - "driver failed to start: context deadline exceeded"
  seen: node-driver-registrar's liveness probe, or a DRA driver's log
  remedy: fix the add-on

- pattern: 'DRA driver \S+ is not registered|plugin (name )?\S+ not found in the list of registered DRA plugins'
  in: dra
  rules: *registration
  cause: the DRA driver cannot register with this node's kubelet, though it may publish devices
  otherwise: *starting
  messages:
    - "DRA driver NAME is not registered"
    - "plugin name NAME not found in the list of registered DRA plugins"
  seen: the FailedPrepareDynamicResources events of a pod that has a ResourceClaim
  remedy: fix the add-on. The message is normal while a driver starts

- pattern: 'NodePrepareResources.*(dial unix .*(no such file|connection refused)|timed out waiting for gRPC connection)'
  in: dra
  rules: *registration
  cause: the DRA driver advertises a path where nothing listens on the host
  otherwise: the driver may be restarting; the node checks tell what it advertises
  messages:
    - "NodePrepareResources: … dial unix …/dra.sock: connect: no such file or directory"
    - "NodePrepareResources: timed out waiting for gRPC connection to be ready"
  seen: the FailedPrepareDynamicResources events of a pod that has a ResourceClaim
  remedy: fix the add-on

- pattern: 'start (registrar|DRA service|gRPC server): .*(bind: no such file|read-only file system)'
  in: pod
  rules: *registration
  cause: the DRA driver's container lacks the directory in which it makes its socket
  otherwise: the pod's paths fit this node, so the directory may be compiled in
  messages:
    - "start registrar: start gRPC server: listen on …: bind: no such file or directory"
    - "start DRA service: listen on …: bind: no such file or directory"
  seen: the log of a DRA driver that keeps crashing, often after every `/var/lib/kubelet` in its manifest was replaced
  remedy: fix the add-on, starting from the manifest as it was published

- pattern: >-
    staging path .* does not exist on node|unable to create target path|mount point .*does not exist|special device .*globalmount does not exist|(mkdir|applyFSGroup failed.*lstat) .*kubernetes\.io[~/]csi.*no such file
  in: driver
  namesRoot: true
  rules: [same-path]
  cause: the driver's container does not have the kubelet's root at the path that the kubelet sends it
  otherwise: the driver's mounts were not found at fault
  messages:
    - "staging path … does not exist on node"
    - "unable to create target path …: no such file or directory"
    - "mount point … does not exist"
    - "special device …/globalmount does not exist"
    - "applyFSGroup failed for vol …: lstat …/kubernetes.io~csi/…: no such file or directory"
  seen: a pod's FailedMount events. The path in it shows the node's real root
  remedy: fix the add-on. The driver's `mountPath` must change as well as its `hostPath`, so no symlink on the host helps

- pattern: 'mount: directory not empty|Unmount skipped because path does not exist'
  in: node
  rules: [stranded-data]
  cause: the volume's data is stranded on the node's disk. Copy it out before deleting anything
  otherwise: data may be stranded on the node's disk. Delete nothing there until the node checks have run
  urgent: true
  messages:
    - "mount: directory not empty"
    - "Unmount skipped because path does not exist"
  seen: the kubelet's log and the driver's, while a pod stays Terminating
  remedy: "[rescue the files](stranded-data.md#recovery), and only then fix the add-on"

- pattern: 'is not equal csi mounted kubelet root-dir'
  in: driver
  rules: [same-path]
  cause: the driver compares the root's spelling with its own, so no link can help
  otherwise: the driver's mounts were not found at fault; look at its own setting for the root
  messages:
    - "is not equal csi mounted kubelet root-dir"
  seen: the log of JuiceFS's CSI driver
  remedy: fix the add-on

- pattern: 'failed to dial device plugin'
  in: pod
  rules: [registry, endpoint, host-path]
  cause: the plugin advertises a path that exists only in its container
  messages:
    - "failed to dial device plugin: context deadline exceeded"
  seen: the kubelet's log, or a device plugin's
  remedy: fix the add-on

- pattern: 'failed to watch.*device-plugins'
  in: pod
  rules: [host-path, container-path]
  cause: device-plugins does not move with the kubelet's root
  otherwise: the pod's paths fit this node
  messages:
    - "failed to watch … device-plugins"
  seen: an add-on's log, often after every `/var/lib/kubelet` in its manifest was replaced
  remedy: fix the add-on, starting from the manifest as it was published

- pattern: 'pod-resources/kubelet\.sock|No Kubelet socket, ignoring'
  in: pod
  rules: [host-path, container-path]
  cause: pod-resources moves with the kubelet's root
  otherwise: the pod's paths fit this node
  messages:
    - "pod-resources/kubelet.sock: no such file or directory"
    - "No Kubelet socket, ignoring"
  seen: the log of a GPU exporter or a topology updater. Its metrics lack pod names
  remedy: fix the add-on, or run [`reroot link`](link.md) on each node

- pattern: '\.sock.*(bind|connect): invalid argument'
  in: node
  rules: [socket-length]
  cause: a socket's path is longer than 107 bytes
  otherwise: no socket path was found to be over 107 bytes
  messages:
    - "….sock: bind: invalid argument"
    - "….sock: connect: invalid argument"
  seen: a driver's log or the kubelet's, most often on MicroK8s
  remedy: shorten the socket's path by hand, or give the kubelet a shorter root with [`reroot move`](move.md)

- pattern: 'failed to bindmount containerDisk|failed opening pods for path|no cpumanager policy file found'
  in: node
  image: virt-handler
  rules: [same-path, host-path, container-path]
  cause: the pods directory must have one path, with no link in it, in the container and on the host
  messages:
    - "failed to bindmount containerDisk"
    - "failed opening pods for path"
    - "no cpumanager policy file found"
  seen: the events of a KubeVirt VirtualMachineInstance, or virt-handler's log
  remedy: see [KubeVirt](kubevirt.md)

- pattern: 'unexpected directory structure for host-pods volume|expected one matching path, got 0'
  in: node
  image: velero
  rules: [host-path]
  cause: the backup agent mounts the pods directory of another root
  messages:
    - "unexpected directory structure for host-pods volume"
    - "expected one matching path, got 0"
  seen: the log of Velero's node agent, or a failed restore
  remedy: fix the add-on. Only its `hostPath` changes

- pattern: 'is still mounted by other references|unlinkat .*kubernetes\.io.*device or resource busy|couldn.t find loopback device'
  in: node
  rules: [multiplying-mounts, unsafe-alias]
  cause: the kubelet's volumes are mounted under two names, or several times over
  messages:
    - "is still mounted by other references"
    - "unlinkat …/kubernetes.io~csi/…: device or resource busy"
    - "couldn't find loopback device"
  seen: the kubelet's log, while a pod stays Terminating
  remedy: follow the finding. Never delete a pod's directory while anything is mounted in it

- pattern: 'is not a shared( or slave)? mount'
  in: node
  rules: [unshared-root]
  cause: mounts under the kubelet's root do not propagate
  otherwise: the node checks tell whether the kubelet's root is on a shared mount
  messages:
    - "is not a shared mount"
    - "is not a shared or slave mount"
  seen: the events of a pod whose container cannot be created
  remedy: make that mount shared, with the command in the finding

- pattern: 'mount.*no space left on device'
  in: node
  rules: [multiplying-mounts]
  cause: the node has reached its limit of mounts
  messages:
    - "mount …: no space left on device"
  seen: the events of a pod whose container cannot be created, though no disk is full
  remedy: find the pod that nests a mount in a Bidirectional one, and drop the inner mount. Restarting it adds more
