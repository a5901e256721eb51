package distro

import (
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/reroot-project/reroot/kubelet"
)

// A Node is what a Node object shows of its distribution.
type Node struct {
	Labels, Annotations                 map[string]string
	KubeletVersion, OSImage, ProviderID string
}

// ErrNotPublished says that a Node does not show its kubelet's arguments.
var ErrNotPublished = errors.New("the node does not publish its arguments")

// Distro returns the name of the preset that the Node has a sign of, or "".
func (n Node) Distro() string {
	if d := find(func(d distribution) bool { return d.shownBy(n) }); d != nil {
		return d.preset().Name
	}
	return ""
}

// Layout returns the layout that follows from the arguments on the Node, or [ErrNotPublished].
func (n Node) Layout() (kubelet.Layout, error) {
	for _, d := range distributions {
		if layout, err := d.layoutOf(n); !errors.Is(err, ErrNotPublished) {
			return layout, err
		}
	}
	return kubelet.Layout{}, ErrNotPublished
}

// Before reports whether the kubelet's version is known to be below release.
func (n Node) Before(release string) bool {
	v, err := version.ParseGeneric(n.KubeletVersion)
	return err == nil && v.LessThan(version.MustParseGeneric(release))
}

func inVersion(part string) func(Node) bool {
	return func(n Node) bool { return strings.Contains(n.KubeletVersion, part) }
}

func onOS(prefix string) func(Node) bool {
	return func(n Node) bool { return strings.HasPrefix(n.OSImage, prefix) }
}

func labelled(key string) func(Node) bool {
	return func(n Node) bool { return n.Labels[key] != "" }
}

func annotated(anyOf ...string) func(Node) bool {
	return func(n Node) bool {
		return slices.ContainsFunc(anyOf, func(key string) bool { return n.Annotations[key] != "" })
	}
}
