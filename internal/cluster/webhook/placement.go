package webhook

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/kubelet"
)

// A placement is what a pod's spec says of the nodes that it may run on.
type placement struct {
	nodeName    string
	selector    selector
	terms       []term // a node must match one, if there are any
	tolerations []corev1.Toleration
}

type term struct {
	labels selector
	names  []corev1.NodeSelectorRequirement
}

func placementOf(spec *corev1.PodSpec) placement {
	p := placement{nodeName: spec.NodeName, tolerations: spec.Tolerations}
	for key, value := range spec.NodeSelector {
		p.selector = append(p.selector, requirementOf(corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}))
	}
	if a := spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		for _, t := range a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
			p.terms = append(p.terms, term{selectorOf(t), t.MatchFields})
		}
	}
	return p
}

// readPlacement decodes only the fields that matter, a small part of a pod.
func readPlacement(pod *object.Node) (placement, error) {
	fields := object.NewMap()
	for _, key := range []string{"nodeName", "nodeSelector", "affinity", "tolerations"} {
		fields = fields.With(key, pod.Get("spec", key))
	}
	var spec corev1.PodSpec
	if err := json.Unmarshal(fields.AppendJSON(nil), &spec); err != nil {
		return placement{}, fmt.Errorf("the pod is malformed: %w", err)
	}
	return placementOf(&spec), nil
}

// OnlyNode returns the one node that a pod can have, or "".
func OnlyNode(spec *corev1.PodSpec) string { return placementOf(spec).onlyNode() }

// onlyNode returns the one node that the pod can have, or "". A DaemonSet's pod names it in matchFields.
func (p placement) onlyNode() string {
	if p.nodeName != "" {
		return p.nodeName
	}
	name := ""
	for _, t := range p.terms {
		i := slices.IndexFunc(t.names, func(r corev1.NodeSelectorRequirement) bool {
			return r.Key == metav1.ObjectNameField && r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1
		})
		if i < 0 || name != "" && name != t.names[i].Values[0] {
			return ""
		}
		name = t.names[i].Values[0]
	}
	return name
}

func (p placement) allows(n *node) bool {
	return p.selector.matches(n.labels) && (len(p.terms) == 0 || slices.ContainsFunc(p.terms, func(t term) bool {
		return t.labels.matches(n.labels) && !slices.ContainsFunc(t.names, func(r corev1.NodeSelectorRequirement) bool {
			return slices.Contains(r.Values, n.name) != (r.Operator == corev1.NodeSelectorOpIn)
		})
	}))
}

func (p placement) tolerates(n *node) bool {
	return !slices.ContainsFunc(n.taints, func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule &&
			!slices.ContainsFunc(p.tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(klog.Background(), &taint, true) })
	})
}

// A site is the layout to fix a pod for.
type site struct {
	// layout is valid if unknown is nil.
	layout  kubelet.Layout
	unknown error
	// pin is set if the pod must be kept to the nodes of this layout.
	pin bool
}

// A tally counts the nodes of one layout that a pod may run on.
type tally struct{ pinnable, tolerated int }

var errNoNode = errors.New("no node matches its selector and affinity")

// choose finds the site of a pod that has no node yet. Taints come and go, so
// they only rank the layouts and never spare a pod its pin.
func (c *nodeCache) choose(p placement) site {
	tallies, unknown := map[unique.Handle[kubelet.Layout]]*tally{}, 0
	c.each(func(n *node) {
		switch {
		case !p.allows(n):
		case n.unknown == nil:
			t := tallies[n.layout]
			if t == nil {
				t = new(tally)
				tallies[n.layout] = t
			}
			if n.pinnable {
				t.pinnable++
				if p.tolerates(n) {
					t.tolerated++
				}
			}
		case !n.windows:
			unknown++
		}
	})
	if len(tallies)+unknown == 0 {
		return site{unknown: errNoNode}
	}
	best, most := site{unknown: errors.New("no node that it can run on has published its root")}, tally{}
	for handle, t := range tallies {
		layout := handle.Value()
		if len(tallies) == 1 && unknown == 0 && c.live.Load() {
			return site{layout: layout}
		}
		better := cmp.Or(cmp.Compare(t.tolerated, most.tolerated), cmp.Compare(t.pinnable, most.pinnable), compareLayouts(best.layout, layout))
		if t.pinnable > 0 && better > 0 {
			best, most = site{layout: layout, pin: true}, *t
		}
	}
	return best
}

func compareLayouts(a, b kubelet.Layout) int {
	return cmp.Or(cmp.Compare(a.Root, b.Root), cmp.Compare(a.DevicePluginDir, b.DevicePluginDir), cmp.Compare(a.CertDir, b.CertDir))
}
