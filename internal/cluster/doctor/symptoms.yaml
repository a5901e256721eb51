# Errors that users have reported from nodes with a moved kubelet root. None is
# proof alone, so each names the fault that must be found before it is blamed.
#
#   pattern       matches an event, or a container's last words. The groups
#                 "driver" and "path" narrow the search for the fault.
#   in            where the fault must be: in the same "pod", in the volume's CSI
#                 "driver", or anywhere on the "node"
#   image         only in pods whose image has this in its name
#   unregistered  the node's CSINode must lack the driver too
#   namesRoot     the message must hold the node's root too
#   rules         the findings that are that fault
#   cause         what is said when one is found
#   otherwise     what is said when none is; with nothing here, nothing is said
#   urgent        makes that a warning, where it would be a note

- pattern: 'hostPath type check failed: (?P<path>\S*(plugins_registry|/pods|/plugins|pod-resources|device-plugins|kubelet)\S*) is not'
  in: pod
  rules: [registry, endpoint, same-path, host-path]
  cause: the pod names a directory of another kubelet root. Creating it would only hide the fault
  otherwise: the path is not one of another kubelet root

- pattern: 'driver name (?P<driver>\S+) not found in the list of registered CSI drivers'
  in: driver
  unregistered: true
  rules: &registration [registry, endpoint, container-path, socket-length]
  cause: &unregistered the driver cannot register with this node's kubelet
  otherwise: &starting the driver may be starting, or have no node plugin on this node

- pattern: 'does not contain driver (?P<driver>[\w.-]*\w)|has no NodeID annotation'
  in: driver
  unregistered: true
  rules: *registration
  cause: *unregistered
  otherwise: *starting

- pattern: "registration hasn't succeeded yet|registration doesn't exist|driver failed to start: context deadline exceeded"
  in: pod
  rules: *registration
  cause: the kubelet does not find the plugin's socket
  otherwise: the pod's paths fit this node

- pattern: >-
    staging path .* does not exist on node|unable to create target path|mount point .*does not exist|special device .*globalmount does not exist|(mkdir|applyFSGroup failed.*lstat) .*kubernetes\.io[~/]csi.*no such file
  in: driver
  namesRoot: true
  rules: [same-path]
  cause: the driver's container does not have the kubelet's root at the path that the kubelet sends it
  otherwise: the driver's mounts were not found at fault

- pattern: 'mount: directory not empty|Unmount skipped because path does not exist'
  in: node
  rules: [stranded-data]
  cause: the volume's data is stranded on the node's disk. Copy it out before deleting anything
  otherwise: data may be stranded on the node's disk. Delete nothing there until the node checks have run
  urgent: true

- pattern: 'is not equal csi mounted kubelet root-dir'
  in: driver
  rules: [same-path]
  cause: the driver compares the root's spelling with its own, so no link can help
  otherwise: the driver's mounts were not found at fault; look at its own setting for the root

- pattern: 'failed to dial device plugin'
  in: pod
  rules: [registry, endpoint, host-path]
  cause: the plugin advertises a path that exists only in its container

- pattern: 'failed to watch.*device-plugins'
  in: pod
  rules: [host-path, container-path]
  cause: device-plugins does not move with the kubelet's root
  otherwise: the pod's paths fit this node

- pattern: 'pod-resources/kubelet\.sock|No Kubelet socket, ignoring'
  in: pod
  rules: [host-path, container-path]
  cause: pod-resources moves with the kubelet's root
  otherwise: the pod's paths fit this node

- pattern: '\.sock.*(bind|connect): invalid argument'
  in: node
  rules: [socket-length]
  cause: a socket's path is longer than 107 bytes
  otherwise: no socket path was found to be over 107 bytes

- pattern: 'failed to bindmount containerDisk|failed opening pods for path|no cpumanager policy file found'
  in: node
  image: virt-handler
  rules: [same-path, host-path, container-path]
  cause: the pods directory must have one path, with no link in it, in the container and on the host

- pattern: 'unexpected directory structure for host-pods volume|expected one matching path, got 0'
  in: node
  image: velero
  rules: [host-path]
  cause: the backup agent mounts the pods directory of another root

- pattern: 'is still mounted by other references|unlinkat .*kubernetes\.io.*device or resource busy|couldn.t find loopback device'
  in: node
  rules: [multiplying-mounts, unsafe-alias]
  cause: the kubelet's volumes are mounted under two names, or several times over

- pattern: 'is not a shared( or slave)? mount'
  in: node
  rules: [unshared-root]
  cause: mounts under the kubelet's root do not propagate
  otherwise: the node checks tell whether the kubelet's root is on a shared mount

- pattern: 'mount.*no space left on device'
  in: node
  rules: [multiplying-mounts]
  cause: the node has reached its limit of mounts
