package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	storagev1 "k8s.io/api/storage/v1"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/report"
)

// readDrivers learns the CSI drivers' names, and where each has registered.
func (s *survey) readDrivers(ctx context.Context) {
	const api = "/apis/storage.k8s.io/v1/"
	s.gap("CSINodes", kube.List(ctx, s.client, api+"csinodes", nil, func(csiNode storagev1.CSINode) error {
		if n := s.nodes[csiNode.Name]; n != nil {
			n.registered = []string{}
			for _, driver := range csiNode.Spec.Drivers {
				n.registered = append(n.registered, driver.Name)
			}
			s.drivers = append(s.drivers, n.registered...)
		}
		return nil
	}))
	s.gap("CSIDrivers", kube.List(ctx, s.client, api+"csidrivers", nil, func(driver storagev1.CSIDriver) error {
		s.drivers = append(s.drivers, driver.Name)
		return nil
	}))
	slices.Sort(s.drivers)
	s.drivers = slices.Compact(s.drivers)
}

// NamedIn returns the drivers whose names are words of a pod's spec. No field
// holds that name, but a flag or the socket's directory nearly always does.
func NamedIn(texts, drivers []string) []string {
	var named []string
	for _, text := range texts {
		for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '.' && r != '-' }) {
			if _, known := slices.BinarySearch(drivers, word); known && !slices.Contains(named, word) {
				named = append(named, word)
			}
		}
	}
	return named
}

// pluginsOf returns the node plugins that may be a driver's: those that name
// it, or else those that name none.
func (n *node) pluginsOf(driver string) []*pod {
	var named, nameless []*pod
	for _, p := range n.pods {
		if slices.Contains(p.drivers, driver) {
			named = append(named, p)
		} else if p.csi && p.drivers == nil {
			nameless = append(nameless, p)
		}
	}
	if named != nil {
		return named
	}
	return nameless
}

// nodesWith returns the nodes that are meant to have a CSI driver, whether it
// works there or not. If there are none, it may be no CSI driver, and all will do.
func (s *survey) nodesWith(driver string) []layouts.NodeLayout {
	var all, with []layouts.NodeLayout
	for _, n := range s.order {
		all = append(all, n.NodeLayout)
		if slices.Contains(n.registered, driver) || slices.ContainsFunc(n.pods, func(p *pod) bool { return slices.Contains(p.drivers, driver) }) {
			with = append(with, n.NodeLayout)
		}
	}
	if with == nil {
		return all
	}
	return with
}

// registered reports whether p may be the plugin of a driver in its node's CSINode.
func (p *pod) registered() bool {
	return slices.ContainsFunc(p.node.registered, func(driver string) bool { return slices.Contains(p.node.pluginsOf(driver), p) })
}

// registrationTime is ample for a running plugin to show in CSINode.
const registrationTime = time.Minute

// unregistered returns a finding if a CSI node plugin is surely missing from its CSINode.
func (s *survey) unregistered(p *pod) []report.Finding {
	if !p.csi || p.node.registered == nil || p.node.Down || p.registered() {
		return nil
	}
	name := strings.Join(p.drivers, " or ")
	if name == "" {
		name = "of this pod"
	}
	f := report.Finding{
		Rule: report.RuleUnregistered, Severity: report.Error, Root: p.node.Layout.Root,
		Message: fmt.Sprintf("the CSI driver %s is missing from its node's CSINode", name),
		Effect:  "none of its volumes can be mounted there",
	}
	if slices.ContainsFunc(p.faults, fault.isError) {
		return []report.Finding{f}
	}
	if time.Since(p.Metadata.CreationTimestamp.Time) <= registrationTime {
		return nil
	}
	f.Severity, f.Message = report.Warning, f.Message+", though no path of its pod was found wrong"
	f.Remedy = "read the logs of the pod's registrar and of the kubelet"
	return []report.Finding{f}
}
