package layouts

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"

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
	if err := checkDir("root", root); err != nil {
		return kubelet.Layout{}, err
	}
	return kubelet.ForRoot(root)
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

func checkLayout(l kubelet.Layout) error {
	for _, field := range [][2]string{{"root", l.Root}, {"devicePluginDir", l.DevicePluginDir}, {"certDir", l.CertDir}} {
		if err := checkDir(field[0], field[1]); err != nil {
			return err
		}
	}
	return nil
}

// checkDir is strict because a node writes this text, and it ends up in the
// hostPaths, flags and shell commands of privileged pods.
func checkDir(field, dir string) error {
	const (
		longest = 255
		plain   = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-"
	)
	switch {
	case len(dir) > longest:
		return fmt.Errorf("%s is longer than %d bytes", field, longest)
	case !path.IsAbs(dir) || path.Clean(dir) != dir || dir == "/":
		return fmt.Errorf("%s %q is not a clean absolute path below /", field, dir)
	case strings.Trim(dir, plain) != "":
		return fmt.Errorf("%s %q holds more than letters, digits and / . _ -", field, dir)
	}
	return nil
}
