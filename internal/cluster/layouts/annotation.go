package layouts

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/reroot-project/reroot/internal/node/distro"
	"github.com/reroot-project/reroot/kubelet"
)

// What reroot keeps on a Node.
const (
	// LayoutAnnotation holds [EncodeLayout] of what the node's agent detected.
	LayoutAnnotation = "reroot/layout"
	// OverrideAnnotation is an administrator's, and beats LayoutAnnotation. It
	// holds a root, or a whole layout in the same form.
	OverrideAnnotation = "reroot/layout-override"
	// HashLabel holds [HashLayout] of [AnnotatedLayout], to select nodes by.
	HashLabel = "reroot/layout-hash"
)

// ErrNotAnnotated says that a Node has neither annotation.
var ErrNotAnnotated = errors.New("the node has no " + LayoutAnnotation + " annotation")

const annotationVersion = 1

type storedLayout struct {
	Version int `json:"version"`
	kubelet.Layout
}

// EncodeLayout returns the value of [LayoutAnnotation]. It refuses a layout
// that [AnnotatedLayout] would.
func EncodeLayout(l kubelet.Layout) (string, error) {
	if err := checkLayout(l); err != nil {
		return "", err
	}
	text, err := json.Marshal(storedLayout{annotationVersion, l})
	return string(text), err
}

// HashLayout returns the value of [HashLabel]. Pods are pinned by it, so it
// must not change between releases.
func HashLayout(l kubelet.Layout) string {
	sum := sha256.Sum256([]byte(l.Root + "\n" + l.DevicePluginDir + "\n" + l.CertDir))
	return hex.EncodeToString(sum[:16])
}

// AnnotatedLayout returns the layout that a Node's annotations give. A faulty
// override is an error even beside a good LayoutAnnotation, since it says that
// the administrator does not trust that one.
func AnnotatedLayout(annotations map[string]string) (kubelet.Layout, error) {
	key := annotationInForce(annotations)
	text, ok := annotations[key]
	if !ok {
		return kubelet.Layout{}, ErrNotAnnotated
	}
	decode := decodeLayout
	if key == OverrideAnnotation && !strings.HasPrefix(strings.TrimSpace(text), "{") {
		decode = layoutOfRoot
	}
	layout, err := decode(text)
	if err != nil {
		return kubelet.Layout{}, fmt.Errorf("the annotation %s is not usable: %w", key, err)
	}
	return layout, nil
}

func annotationInForce(annotations map[string]string) string {
	if _, ok := annotations[OverrideAnnotation]; ok {
		return OverrideAnnotation
	}
	return LayoutAnnotation
}

func layoutOfRoot(root string) (kubelet.Layout, error) {
	if err := distro.CheckDir("root", root); err != nil {
		return kubelet.Layout{}, err
	}
	return kubelet.Usual(root)
}

func decodeLayout(text string) (kubelet.Layout, error) {
	var stored storedLayout
	// A later version may have changed any field's type, so the version is judged first.
	switch err := json.Unmarshal([]byte(text), &stored); {
	case stored.Version > annotationVersion:
		return kubelet.Layout{}, fmt.Errorf("it has version %d, and this reroot reads version %d", stored.Version, annotationVersion)
	case err != nil:
		return kubelet.Layout{}, err
	case stored.Version != annotationVersion:
		return kubelet.Layout{}, fmt.Errorf(`it needs "version": %d`, annotationVersion)
	}
	return stored.Layout, checkLayout(stored.Layout)
}

// checkLayout is strict because a node writes this text, and it ends up in privileged pods.
func checkLayout(l kubelet.Layout) error {
	return cmp.Or(distro.CheckDir("root", l.Root), distro.CheckDir("devicePluginDir", l.DevicePluginDir), distro.CheckDir("certDir", l.CertDir))
}
