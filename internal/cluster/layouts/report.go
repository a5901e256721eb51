package layouts

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/node/detect"
	"github.com/reroot-project/reroot/internal/report"
)

type clusterReport struct {
	Version  int              `json:"version"`
	Nodes    []NodeLayout     `json:"nodes"`
	Layouts  []Group          `json:"layouts"`
	Findings []report.Finding `json:"findings"`
}

// Summarize returns the report on a cluster's nodes, and with it an error if
// no node's root is known.
func Summarize(nodes []NodeLayout) (detect.Report, error) {
	r := clusterReport{report.Version, nodes, append([]Group{}, Groups(nodes)...), []report.Finding{}}
	if len(r.Layouts) > 1 {
		var parts []string
		for _, g := range r.Layouts {
			name := g.Layout.Root
			if slices.ContainsFunc(r.Layouts, func(o Group) bool { return o.Layout.Root == name && o.Layout != g.Layout }) {
				name += " with device plugins in " + g.Layout.DevicePluginDir
			}
			parts = append(parts, name+" on "+report.Some(g.Nodes))
		}
		r.Findings = append(r.Findings, report.Finding{
			Rule: report.RuleMixedRoots, Severity: report.Warning,
			Message: "the nodes have mixed roots: " + strings.Join(parts, "; "),
			Effect:  "a DaemonSet or Helm value that fits some nodes breaks on the others",
			Remedy:  "'reroot install' fixes each pod for its own node; 'reroot move' gives a node another root",
		})
	}
	var unknown []string
	for _, n := range nodes {
		if n.Unknown != "" {
			unknown = append(unknown, n.Name)
		}
	}
	if unknown != nil {
		r.Findings = append(r.Findings, report.Finding{
			Rule: report.RuleUnknownRoot, Severity: report.Warning,
			Message: "the root is unknown on " + report.Some(unknown), Remedy: UnknownRootRemedy,
		})
	}
	switch {
	case len(r.Layouts) > 0:
		return r, nil
	case unknown == nil:
		return r, errors.New("the cluster has no Linux node")
	}
	return r, errors.New("no node's root is known")
}

func (r clusterReport) Path() (string, []report.Finding, error) {
	root := r.Layouts[0].Layout.Root
	for _, n := range r.Nodes {
		const hint = "'reroot detect --cluster' lists every node"
		if n.Unknown != "" {
			return "", nil, report.WithHint(fmt.Errorf("the root of node %s is unknown: %s", n.Name, report.Printable(n.Unknown)), hint)
		} else if n.Known() && n.Layout.Root != root {
			return "", nil, report.WithHint(fmt.Errorf("the nodes have mixed roots: %s on %s, but %s on %s", root, r.Layouts[0].Nodes[0], n.Layout.Root, n.Name), hint)
		}
	}
	return root, r.Findings, nil
}

func (r clusterReport) Text(w io.Writer) error {
	rows := [][]string{{"NODE", "ROOT", "DISTRIBUTION", "EVIDENCE"}}
	for _, n := range r.Nodes {
		root, evidence := n.Layout.Root, string(n.Source)
		switch {
		case n.Windows:
			root, evidence = "-", "a Windows node"
		case !n.Known():
			root, evidence = "unknown", n.Unknown
		case n.Down:
			evidence += " (the node is down)"
		}
		rows = append(rows, []string{n.Name, root, cmp.Or(n.Distro, "-"), evidence})
	}
	return report.Table(w, rows, r.Findings)
}
