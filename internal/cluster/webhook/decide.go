// Package webhook is the webhook that fixes each new pod for the kubelet
// root of its node, and the loops that tend the pods that it could not.
//
// Call [Serve]. Every edit comes from [rules.Admit]: this package decides only
// which layout a pod is for, and what happens while that is unknown.
package webhook

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/rules"
	"github.com/reroot-project/reroot/kubelet"
)

// An outcome is what becomes of a pod. It is also a metric's label.
type outcome string

const (
	unchanged outcome = "unchanged"
	// fixed includes a pod that only needed pinning.
	fixed  outcome = "mended"
	gated  outcome = "gated"
	denied outcome = "denied"
	// unchecked is a pod that is let in as written, since it cannot wait.
	unchecked outcome = "unchecked"
	// invalid is a request that is no review.
	invalid outcome = "invalid"
)

// A decision is the webhook's answer for one pod.
type decision struct {
	outcome outcome
	// node is empty if the scheduler has yet to choose.
	node, root string
	edits      []object.Op
	// why explains any outcome but unchanged and fixed.
	why      string
	warnings []string
}

// A fixer applies the engine to pods.
type fixer struct {
	// target lacks only its Layout.
	target rules.Target
	nodes  *nodeCache
}

// targetFor returns the target for one layout, with more roots that a pod may be written for.
func (x *fixer) targetFor(layout kubelet.Layout, from ...string) rules.Target {
	t := x.target
	t.Layout, t.From = layout, slices.Concat(t.From, from)
	return t
}

func (x *fixer) isCSI(pod *object.Node) bool { return rules.IsCSINodePod(pod, x.target.Catalog) }

// dependsOnRoot reports whether a root that no manifest is written for would break the pod.
func (x *fixer) dependsOnRoot(pod *object.Node) bool {
	elsewhere, _ := kubelet.ForRoot("/reroot/any") // it is a valid root
	elsewhere.CertDir = elsewhere.Root + "/pki"
	return slices.ContainsFunc(rules.Admit(pod, x.targetFor(elsewhere)).Findings, func(f rules.Finding) bool { return f.Severity == report.Error })
}

// decide has no side effect, so a dry run is safe. It goes by none of reroot's own
// annotations, so a second call finds nothing to do and a forged one gains nothing.
func (x *fixer) decide(ctx context.Context, pod *object.Node) (decision, error) {
	p, err := readPlacement(pod)
	if err != nil {
		return decision{}, err
	}
	d := decision{outcome: unchanged, node: p.onlyNode()}
	if pod.Get("metadata", "annotations", corev1.MirrorPodAnnotationKey) != nil {
		return d, nil
	}

	var s site
	if d.node == "" {
		s = x.nodes.choose(p)
		// An autoscaler adds no node for a gated or pinned pod. The new one is likely to be as the others.
		if errors.Is(s.unknown, errNoNode) && !x.isCSI(pod) {
			if everywhere := x.nodes.choose(placement{}); everywhere.unknown == nil && !everywhere.pin {
				s = everywhere
			}
		}
	} else if n := x.nodes.current(ctx, d.node); n.windows {
		return d, nil
	} else if n.unknown != nil {
		s.unknown = fmt.Errorf("the kubelet root of node %s is unknown: %w", d.node, n.unknown)
	} else {
		s.layout = n.layout.Value()
	}
	if s.unknown != nil {
		if !x.dependsOnRoot(pod) {
			return d, nil
		}
		return x.hold(pod, p, d, s.unknown.Error()), nil
	}

	d.root = s.layout.Root
	result := rules.Admit(pod, x.targetFor(s.layout))
	d.edits = result.Edits()
	for _, f := range result.Findings {
		if f.Severity != report.Error || len(f.Edits) > 0 {
			continue
		}
		why := fmt.Sprintf("cannot be fixed for %s: %s", d.root, f.Message)
		if mayStrand(pod, f) && x.isCSI(pod) {
			return x.hold(pod, p, d, "the driver "+why), nil
		}
		d.warnings = append(d.warnings, "the pod "+why)
	}
	pin := object.Path{"spec", "nodeSelector", layouts.HashLabel}
	if s.pin && pod.Get(pin...) == nil && (len(d.edits) > 0 || x.dependsOnRoot(pod)) {
		d.edits = append(d.edits, object.Set(pod, pin, object.NewString(layouts.HashLayout(s.layout))))
	}
	if len(d.edits) == 0 {
		return d, nil
	}
	d.outcome, d.edits = fixed, append(d.edits, recordOf(pod, s.layout, d.edits))
	return d, nil
}

// mayStrand reports whether a fault leaves a driver blind to the kubelet's paths,
// or unjudged. A mount that lacks propagation is no such fault: it is the same
// on any root, and a driver that only writes files needs none.
func mayStrand(pod *object.Node, f rules.Finding) bool {
	return f.Rule == report.RuleLimit || f.Rule == report.RuleSamePath && pod.Get(f.Path...).Is(object.String)
}

// hold keeps a pod from running as written, as far as that is possible and safe.
func (x *fixer) hold(pod *object.Node, p placement, d decision, why string) decision {
	d.why, d.edits, d.warnings = why, nil, nil
	// The API server refuses a gate on a pod that has a nodeName.
	switch csi := x.isCSI(pod); {
	case csi && p.nodeName != "":
		d.outcome = denied
	case !csi && (p.nodeName != "" || !x.nodes.live.Load()): // cut off, this replica could not release it
		d.outcome, d.warnings = unchecked, []string{"the pod runs as written, since " + why}
	default:
		d.outcome, d.warnings = gated, []string{"the pod waits, since " + why}
		if !slices.ContainsFunc(pod.Items("spec", "schedulingGates"), func(g *object.Node) bool { return g.Str("name") == layouts.SchedulingGate }) {
			gate := object.NewMap().With("name", object.NewString(layouts.SchedulingGate))
			d.edits = []object.Op{object.Set(pod, object.Path{"spec", "schedulingGates", object.End}, gate)}
		}
	}
	return d
}

// recordOf returns the edit that notes the others in an annotation.
func recordOf(pod *object.Node, layout kubelet.Layout, edits []object.Op) object.Op {
	// All of a pod's annotations must fit in 256 KiB.
	const mostChanges, longestValue = 64, 200
	path := object.Path{"metadata", "annotations", layouts.FixedAnnotation}
	record := layouts.Fixed{Layout: layout}
	// A second call, after another webhook added a container, extends the first one's list.
	if earlier, _ := layouts.FixedOf(map[string]string{layouts.FixedAnnotation: pod.Str(path...)}); earlier != nil && earlier.Layout == layout {
		record.Changes = earlier.Changes
	}
	text := func(n *object.Node) string {
		if n == nil || n.Is(object.String) {
			return shorten(n.Str(), longestValue)
		}
		return shorten(string(n.AppendJSON(nil)), longestValue)
	}
	for _, op := range edits {
		record.Changes = append(record.Changes, layouts.Change{Path: op.Path.String(), From: text(pod.Get(op.Path...)), To: text(op.Value)})
	}
	record.Changes = record.Changes[:min(len(record.Changes), mostChanges)]
	return object.Set(pod, path, object.NewString(record.Encode()))
}

func shorten(s string, most int) string {
	if len(s) <= most {
		return s
	}
	return strings.ToValidUTF8(s[:most-3], "") + "..."
}
