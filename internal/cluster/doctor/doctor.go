// Package doctor finds what a kubelet root has broken in a live cluster.
//
// [Cluster] runs every check. [Nodes] runs only the node checks, in pods.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// A Request says which checks to run.
type Request struct {
	// Options with no Image run no node checks.
	Options
	// Probe is a storage class to write through, or "". With no Image, it runs
	// that of the reroot that is installed in the cluster.
	Probe string
	// Catalog is the built-in one if nil.
	Catalog *catalog.Catalog
	// From lists more roots that pods may be written for. The nodes' own count anyway.
	From []string
}

// A Report is the result of [Cluster].
type Report struct {
	Version int                  `json:"version"`
	Nodes   []layouts.NodeLayout `json:"nodes"`
	Checked struct {
		// Pods counts those judged against their node's layout.
		Pods int `json:"pods"`
		// Nodes counts those on which the node checks ran.
		Nodes int `json:"nodes"`
	} `json:"checked"`
	NodeChecks []NodeCheck   `json:"nodeChecks,omitempty"`
	Probes     []ProbeResult `json:"probes,omitempty"`
	Findings   []Finding     `json:"findings"`

	undone bool
}

// Cluster checks a cluster, and lists stranded data first. Beside an error, a
// report with a Version holds what could be checked all the same.
func Cluster(ctx context.Context, client *kube.Client, req Request) (Report, error) {
	nodes, err := layouts.Survey(ctx, client)
	if err != nil {
		return Report{}, err
	}
	if !slices.ContainsFunc(nodes, func(n layouts.NodeLayout) bool { return !n.Windows }) {
		return Report{}, errors.New("the cluster has no Linux node")
	}
	provisioner, probing := "", req.Options
	if req.Probe != "" {
		if provisioner, err = provisionerOf(ctx, client, req.Probe); err == nil && probing.Image == "" {
			probing, err = probing.withInstalledImage(ctx, client)
		}
		if err != nil {
			return Report{}, err
		}
	}
	r := Report{Version: report.Version, Nodes: nodes, Findings: []Finding{}}
	var undone []error
	if req.Image != "" {
		if err := r.checkNodes(ctx, client, req.Options); err != nil {
			undone = append(undone, err)
		}
	} else {
		r.Findings = append(r.Findings, Finding{Finding: report.Finding{
			Rule: report.RuleNotChecked, Severity: report.Note,
			Message: "stranded data was not checked, as it shows only on the nodes: add --image, or run 'reroot doctor' on each",
		}})
	}

	s := newSurvey(client, r.Nodes, r.NodeChecks, req)
	if err := s.read(ctx); err != nil {
		undone = append(undone, err)
	} else {
		r.Checked.Pods, r.Findings = s.judged, append(r.Findings, s.findings(ctx)...)
	}
	if req.Probe != "" && ctx.Err() == nil {
		if r.Probes, err = probe(ctx, client, s.nodesWith(provisioner), req.Probe, probing); err != nil {
			undone = append(undone, err)
		}
		r.Findings = append(r.Findings, probeFindings(r.Probes)...)
	}
	if err := context.Cause(ctx); err != nil {
		return Report{}, err
	}
	if len(layouts.Groups(r.Nodes)) == 0 {
		undone = append(undone, errors.New("no node's root is known, so no pod was checked"))
	}
	slices.SortStableFunc(r.Findings, func(a, b Finding) int { return a.rank() - b.rank() })
	r.undone = undone != nil
	return r, errors.Join(undone...)
}

// rank puts stranded data first, since fixing a driver buries it.
func (f Finding) rank() int {
	switch f.Rule {
	case report.RuleStrandedData:
		return 0
	case report.RuleNotChecked, report.RuleUnknownRoot:
		return 2
	}
	return 1
}

// checkNodes adds the node checks' findings, and believes each node's own word
// on its root over what the API server could tell.
func (r *Report) checkNodes(ctx context.Context, client *kube.Client, o Options) (err error) {
	if r.NodeChecks, err = Nodes(ctx, client, r.Nodes, o); err != nil {
		return err
	}
	r.Findings = append(r.Findings, NodeFindings(r.NodeChecks)...)
	for _, check := range r.NodeChecks {
		if check.Unchecked != "" {
			continue
		}
		r.Checked.Nodes++
		i, _ := slices.BinarySearchFunc(r.Nodes, check.Node, func(n layouts.NodeLayout, name string) int { return strings.Compare(n.Name, name) })
		n := &r.Nodes[i]
		shown, err := kubelet.Usual(check.Root)
		if err != nil || shown.Root == n.Layout.Root {
			continue
		}
		if key := n.Source.Annotation(); key != "" {
			r.Findings = append(r.Findings, Finding{Nodes: []string{n.Name}, Finding: report.Finding{
				Rule: report.RuleWrongAnnotation, Severity: report.Error, Subject: "node " + n.Name,
				Message: fmt.Sprintf("the annotation %s says %s, but the kubelet's root is %s", key, n.Layout.Root, shown.Root),
				Effect:  "pods are fixed for the wrong root",
				Remedy:  fmt.Sprintf("kubectl annotate node %s %s-", n.Name, key),
			}})
		}
		n.Layout, n.Source, n.Unknown = shown, layouts.FromNode, ""
	}
	if r.Checked.Nodes == 0 {
		return errors.New("the node checks ran on no node")
	}
	return nil
}

// Broken reports whether any finding is an error.
func (r Report) Broken() bool { return report.Broken(Plain(r.Findings)) }

// Text writes the report for people.
func (r Report) Text(w io.Writer) error {
	var head, tail strings.Builder
	for _, g := range layouts.Groups(r.Nodes) {
		fmt.Fprintf(&head, "Kubelet root: %s on %s\n", report.Printable(g.Layout.Root), onNodes(g.Nodes))
	}
	for _, p := range r.Probes {
		if p.Failure == "" {
			fmt.Fprintf(&head, "Probe: a write to a new %s volume on node %s was read back by another pod\n", p.StorageClass, p.Node)
		}
	}
	count := map[report.Severity]int{}
	for _, f := range r.Findings {
		count[f.Severity]++
	}
	verdict := "nothing is wrong"
	if count[report.Error]+count[report.Warning] > 0 {
		verdict = report.Count(count[report.Error], "error") + ", " + report.Count(count[report.Warning], "warning")
		head.WriteByte('\n')
		tail.WriteByte('\n')
		if r.undone {
			verdict += ", and not all could be checked"
		}
	} else if r.undone {
		verdict = "not all could be checked"
	}
	checked := report.Count(r.Checked.Pods, "pod")
	if r.Checked.Nodes > 0 {
		checked += " and " + report.Count(r.Checked.Nodes, "node")
	}
	fmt.Fprintf(&tail, "Checked %s: %s.\n", checked, verdict)

	if _, err := io.WriteString(w, head.String()); err != nil {
		return err
	}
	if err := report.Text(w, Plain(r.Findings)); err != nil {
		return err
	}
	_, err := io.WriteString(w, tail.String())
	return err
}
