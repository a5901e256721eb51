// Package layouts knows where each node of a cluster keeps its kubelet's files,
// and the labels and annotations in which reroot records that.
//
// [Survey] asks about every node, and [Groups] sorts the answers.
package layouts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/node/distro"
	"github.com/reroot-project/reroot/kubelet"
)

// A NodeLayout is what is known of one node.
type NodeLayout struct {
	Name string `json:"name"`
	// Layout is zero if it is Unknown, and on Windows.
	Layout kubelet.Layout `json:"layout,omitzero"`
	// Source is where Layout was read.
	Source Source `json:"source,omitempty"`
	// Unknown is why a Linux node has no Layout.
	Unknown string `json:"unknown,omitempty"`
	// Distro is the name of a [kubelet.Preset], if the Node shows one.
	Distro  string `json:"distro,omitempty"`
	Windows bool   `json:"windows,omitempty"`
	// Down is set when the kubelet has stopped reporting to the API server.
	Down bool `json:"down,omitempty"`
	// Since is a time from which an annotation has surely given Layout, or zero.
	Since time.Time `json:"-"`
	// Move is the text of [MoveMark], for [DecodeMove].
	Move string `json:"-"`
}

// Known reports whether n has a Layout.
func (n NodeLayout) Known() bool { return n.Layout.Root != "" }

// UnknownRootRemedy says what to do about a node whose root is unknown.
const UnknownRootRemedy = "run 'reroot detect' on the node, and record its answer:\n" +
	"kubectl annotate node NODE " + OverrideAnnotation + "=ROOT"

// A Source is a place that tells a node's layout.
type Source string

// The sources.
const (
	FromOverride   Source = "override"
	FromAnnotation Source = "annotation"
	FromNodeArgs   Source = "node-args"
	FromFlagz      Source = "flagz"
	FromCmdline    Source = "cmdline"
	// FromNode is the node itself, asked from a pod.
	FromNode Source = "node"
)

// Annotation returns the key of reroot's that a source reads, or "".
func (s Source) Annotation() string {
	return map[Source]string{FromOverride: OverrideAnnotation, FromAnnotation: LayoutAnnotation}[s]
}

// nodeObject is the little of a Node that is needed.
type nodeObject struct {
	Metadata struct {
		Name                string
		Labels, Annotations map[string]string
		ManagedFields       []managedFields
	}
	Spec   struct{ ProviderID string }
	Status struct {
		Conditions []struct{ Type, Status string }
		NodeInfo   struct{ KubeletVersion, OperatingSystem, OSImage string }
	}
}

// kubeletsAtOnce bounds the requests in flight. They wait on the network far
// more than they work the API server, and a node that hangs holds only one.
const kubeletsAtOnce = 100

// Survey returns every node, by name. It fails only if nodes cannot be listed.
func Survey(ctx context.Context, c *kube.Client) ([]NodeLayout, error) {
	var found []*NodeLayout
	var asking errgroup.Group
	asking.SetLimit(kubeletsAtOnce)
	err := kube.List(ctx, c, kube.Nodes, nil, func(object nodeObject) error {
		n := object.describe()
		found = append(found, &n)
		if !n.Windows && !n.Known() && n.Unknown == "" {
			hasFlagz := !object.signs().Before("1.36.0") // it is off by default until then
			asking.Go(func() error {
				n.set(askKubelet(ctx, c, n.Name, hasFlagz))
				return nil
			})
		}
		return nil
	})
	if err = cmp.Or(err, asking.Wait(), context.Cause(ctx)); err != nil {
		// Not Config.Host, which may hold a password.
		return nil, fmt.Errorf("listing the nodes of %s: %w", c.Host(), kube.Explain(err))
	}
	nodes := make([]NodeLayout, len(found))
	for i, n := range found {
		nodes[i] = *n
	}
	slices.SortFunc(nodes, func(a, b NodeLayout) int { return strings.Compare(a.Name, b.Name) })
	return nodes, nil
}

func (n *NodeLayout) set(layout kubelet.Layout, source Source, err error) {
	if err == nil {
		// Whatever its source, the text is a node's and is bound for privileged pods.
		err = checkLayout(layout)
	}
	if err != nil {
		n.Unknown = err.Error()
		return
	}
	n.Layout, n.Source = layout, source
}

// describe returns what the Node says by itself.
func (o nodeObject) describe() NodeLayout {
	n := NodeLayout{Name: o.Metadata.Name, Distro: o.signs().Distro(), Move: o.Metadata.Annotations[MoveMark]}
	for _, c := range o.Status.Conditions {
		n.Down = n.Down || c.Type == "Ready" && c.Status == "Unknown"
	}
	if n.Windows = cmp.Or(o.Status.NodeInfo.OperatingSystem, o.Metadata.Labels["kubernetes.io/os"]) == "windows"; n.Windows {
		return n
	}
	annotations := o.Metadata.Annotations
	source := FromAnnotation
	if annotationInForce(annotations) == OverrideAnnotation {
		source = FromOverride
	}
	layout, err := AnnotatedLayout(annotations)
	if err != nil && source == FromAnnotation {
		// A faulty annotation is passed over: the kubelet may still tell.
		source = FromNodeArgs
		layout, err = o.signs().Layout()
	}
	switch {
	case !errors.Is(err, distro.ErrNotPublished):
		n.set(layout, source, err)
		n.Since = writtenAt(o.Metadata.ManagedFields, source.Annotation())
	case n.Down:
		n.Unknown = "the node is down: its kubelet has stopped reporting"
	}
	return n
}

func (o nodeObject) signs() distro.Node {
	info := o.Status.NodeInfo
	return distro.Node{
		Labels: o.Metadata.Labels, Annotations: o.Metadata.Annotations,
		KubeletVersion: info.KubeletVersion, OSImage: info.OSImage, ProviderID: o.Spec.ProviderID,
	}
}

// A Group is the nodes that one manifest can serve.
type Group struct {
	Layout kubelet.Layout `json:"layout"`
	Nodes  []string       `json:"nodes"`
}

// Groups sorts the known nodes by root and device-plugin directory, the largest
// group first. Certificate directories split no group: not every source shows them.
func Groups(nodes []NodeLayout) []Group {
	var groups []Group
	index := map[[2]string]int{}
	for _, n := range nodes {
		if !n.Known() {
			continue
		}
		key := [2]string{n.Layout.Root, n.Layout.DevicePluginDir}
		i, seen := index[key]
		if !seen {
			i, index[key] = len(groups), len(groups)
			groups = append(groups, Group{Layout: n.Layout})
		}
		groups[i].Nodes = append(groups[i].Nodes, n.Name)
	}
	slices.SortStableFunc(groups, func(a, b Group) int { return len(b.Nodes) - len(a.Nodes) })
	return groups
}
