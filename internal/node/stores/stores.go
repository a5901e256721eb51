// Package stores finds the two directories that fill a node's disk beside the
// kubelet's root: the container runtime's data and the pods' logs. It changes
// nothing, and where it cannot know it says why.
//
// Call [FindRuntime] and [FindLogs]. [Eviction] judges where the three lie. The
// functions exist only on Linux.
package stores

import "slices"

// A Runtime is the container runtime that the kubelet talks to.
type Runtime struct {
	// Name is "containerd", "CRI-O", "Docker", or that of an unknown program.
	Name string
	// Root is the data directory, by the name that the runtime uses. Of a
	// runtime other than containerd it may be "".
	Root string
	// Service is the systemd unit that starts it, which is the kubelet's own
	// inside k0s, k3s and RKE2, and "" if none does.
	Service string
	PID     int
	// Socket is the kubelet's CRI endpoint, as a path.
	Socket string

	// snapshotters are those that the configuration chooses or that have data in Root.
	snapshotters []string
	obstacle     error
}

const (
	containerd = "containerd"
	database   = "io.containerd.metadata.v1.bolt/meta.db"
	overlayfs  = "overlayfs"
)

// Movable returns nil if a copy of Root, made while Service and the pods are stopped,
// is all that the runtime needs. Otherwise it says why not, with the way on as a hint.
func (r Runtime) Movable() error { return r.obstacle }

// NeedsOverlay reports whether Root holds, or will hold, the layers of overlay mounts.
func (r Runtime) NeedsOverlay() bool { return slices.Contains(r.snapshotters, overlayfs) }

// Database returns the file, relative to Root, that containerd has open for as long as it runs.
func (r Runtime) Database() string { return database }
