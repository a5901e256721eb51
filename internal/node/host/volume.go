package host

// A Volume is a directory, or for a block volume a file, at which the kubelet
// has asked a CSI driver to mount.
type Volume struct {
	// Path is spelled with the root that was asked about.
	Path string `json:"path"`
	// PodUID is empty for a staging directory that no pod uses.
	PodUID string `json:"podUID,omitempty"`
	// Pod is "namespace/name", or as much of that as the node still knows.
	Pod string `json:"pod,omitempty"`
	// Name is the PersistentVolume's, or the pod's own name for an inline volume.
	Name   string `json:"volume,omitempty"`
	Driver string `json:"driver,omitempty"`
	Handle string `json:"volumeHandle,omitempty"`
	// Inline says that the volume lives and dies with its pod.
	Inline bool `json:"inline,omitempty"`
	// Staging says that this is the node's one mount of the volume, not a pod's.
	Staging bool `json:"staging,omitempty"`
	Block   bool `json:"-"`
	// Mounted says that something is mounted at Path or below it.
	Mounted bool `json:"-"`
}

// Stranded is data that lies on the node's own disk where a volume should be.
type Stranded struct {
	Volume
	Usage
	// Hidden says that a later mount covers the files.
	Hidden bool `json:"hidden"`
	// Doubtful says that the driver may have put the files there on purpose.
	Doubtful bool `json:"doubtful,omitempty"`

	base, rel string // Path is base/rel, and only base may hold links
}

// A StrandedScan is the result of a search for stranded data.
type StrandedScan struct {
	Found []Stranded
	// Blind says why the search could not look beneath mounted volumes. It is
	// nil if it could, or if there were none.
	Blind error
}

// Merged says what a restore adds to a volume.
type Merged struct {
	Added Usage
	// Present counts the files that the volume has already, with the same content.
	Present int64
	// Clashes are the paths, below the volume's top, that it has with other content.
	Clashes []string
	// Stripped counts the new entries of which the volume did not take every attribute.
	Stripped int64
}
