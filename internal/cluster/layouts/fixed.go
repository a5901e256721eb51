package layouts

import (
	"encoding/json"
	"fmt"

	"github.com/reroot-project/reroot/kubelet"
)

// What the webhook leaves on pods, and the namespace label that keeps it away.
const (
	// FixedAnnotation holds a [Fixed] as JSON.
	FixedAnnotation = "reroot/mended"
	// SchedulingGate holds a pod back while its node's root is unknown.
	SchedulingGate = "reroot/root-unknown"
	// IgnoreLabel, set to "true" on a namespace, exempts its pods.
	IgnoreLabel = "reroot/ignore"
)

const fixedVersion = 1

// Fixed says what the webhook changed in a pod, and for which layout. Whoever
// creates a pod can write one too, so it explains a fault and never excuses one.
type Fixed struct {
	Layout  kubelet.Layout `json:"layout"`
	Changes []Change       `json:"changes"`
}

// A Change is one edit to a pod. Long values are cut short.
type Change struct {
	// Path is a JSON Pointer into the pod.
	Path string `json:"path"`
	// From is empty for a value that was added.
	From string `json:"from,omitempty"`
	To   string `json:"to"`
}

type storedFixed struct {
	Version int `json:"version"`
	Fixed
}

// Encode returns the value of [FixedAnnotation].
func (f Fixed) Encode() string {
	text, _ := json.Marshal(storedFixed{fixedVersion, f}) // strings always encode
	return string(text)
}

// FixedOf reads a pod's annotations. It returns nil for a pod that was not fixed.
func FixedOf(annotations map[string]string) (*Fixed, error) {
	text, ok := annotations[FixedAnnotation]
	if !ok {
		return nil, nil
	}
	var stored storedFixed
	err := json.Unmarshal([]byte(text), &stored)
	switch {
	case stored.Version > fixedVersion: // before err: a later version may change a field's type
		return nil, fmt.Errorf("the annotation %s has version %d, and this reroot reads version %d", FixedAnnotation, stored.Version, fixedVersion)
	case err == nil && stored.Version < 1:
		return nil, fmt.Errorf("the annotation %s has no version", FixedAnnotation)
	case err == nil:
		_, err = kubelet.ForRoot(stored.Layout.Root)
	}
	if err != nil {
		return nil, fmt.Errorf("the annotation %s is malformed: %w", FixedAnnotation, err)
	}
	return &stored.Fixed, nil
}
