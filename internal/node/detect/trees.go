package detect

import (
	"fmt"

	"github.com/reroot-project/reroot/internal/node/binds"
)

// An engine is the container runtime that the kubelet talks to.
type engine struct {
	Name    string `json:"name"`
	PID     int    `json:"pid,omitempty"`
	Service string `json:"service,omitempty"`
	Socket  string `json:"socket"`
}

func (e engine) String() string {
	if e.Service == "" {
		return e.Name + " at " + e.Socket
	}
	return fmt.Sprintf("%s at %s (%s)", e.Name, e.Socket, e.Service)
}

// A tree is one of the directories that fill a node's disk.
type tree struct {
	Holds binds.Holds `json:"holds"`
	// Name is the path by which its owner knows it, and Data the directory behind all links and binds.
	Name string `json:"name,omitempty"`
	Data string `json:"data,omitempty"`
	// Disk is the mount point of the file system that holds Data.
	Disk   string `json:"disk,omitempty"`
	Type   string `json:"fsType,omitempty"`
	Device string `json:"device,omitempty"`
	// Unknown is why there is no Data.
	Unknown string `json:"unknown,omitempty"`
}

func (t tree) String() string {
	text := t.Name
	switch {
	case t.Name == "":
		return "unknown: " + t.Unknown
	case t.Data == "":
		return text + ", on an unknown disk: " + t.Unknown
	case t.Data != t.Name:
		text += ", really in " + t.Data
	}
	return fmt.Sprintf("%s, on %s (%s, %s)", text, t.Disk, t.Type, t.Device)
}
