// Package checkup finds what a kubelet root has broken in a live cluster.
//
// [Nodes] runs the node checks in pods.
package checkup
