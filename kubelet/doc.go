// Package kubelet says where a node's kubelet keeps its files, so that an
// add-on need not assume /var/lib/kubelet. It needs only the standard library.
//
// Call [ForRoot] with a root that the user gave you, or [Detect] to ask the
// node. Either gives a [Layout], whose methods name the plugin registry, a
// driver's directory, and the pod-resources and device-plugin sockets. Joining
// names onto the root goes wrong: device-plugins does not follow it.
package kubelet
