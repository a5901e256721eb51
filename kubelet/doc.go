// Package kubelet says where a node's kubelet keeps its files.
package kubelet
