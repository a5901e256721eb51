// Package doctor finds what a kubelet root has broken in a live cluster.
//
// [Cluster] runs every check of the list in checks.go. [Nodes] runs only the node checks, in pods.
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
	// CatalogFiles are what Catalog was read from, for the commands that findings advise.
	CatalogFiles []string
	// SkipLogs is for a caller that wants only the findings about paths.
	SkipLogs bool
}

// A Report is the result of [Cluster].
type Report struct {
	Version int                  `json:"version"`
	Nodes   []layouts.NodeLayout `json:"nodes"`
	Checked struct {
		// Pods counts those judged against their node's layout.
		Pods int `json:"pods"`
		// Starting counts those that use kubelet paths, and are too new for it to be told whether they work.
		Starting int `json:"starting,omitempty"`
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
	r := Report{Version: report.Version, Nodes: nodes, Findings: []Finding{}}
	s := &survey{client: client, req: req, report: &r, probing: req.Options, owners: owners{client: client, read: map[string]reading{}}}
	if req.Probe != "" {
		if s.provisioner, err = provisionerOf(ctx, client, req.Probe); err == nil && req.Image == "" {
			s.probing, err = req.withInstalledImage(ctx, client)
		}
		if err != nil {
			return Report{}, err
		}
	}
	if req.Image != "" {
		s.fail(s.askNodes(ctx))
	}
	s.fail(s.read(ctx))
	for _, c := range checks {
		r.Findings = append(r.Findings, c.run(s, ctx)...)
	}
	if err := context.Cause(ctx); err != nil {
		return Report{}, err
	}
	if len(layouts.Groups(r.Nodes)) == 0 {
		s.fail(errors.New("no node's root is known, so no pod was checked"))
	}
	r.Findings, r.undone = inOrder(r.Findings), s.undone != nil
	return r, s.undone
}

// inOrder sorts findings by rank, and brings each workload's to where its first is.
func inOrder(findings []Finding) []Finding {
	var groups [][]Finding
	groupOf := map[Workload]int{}
	for _, f := range findings {
		if f.Workload != nil {
			if i, ok := groupOf[*f.Workload]; ok {
				groups[i] = append(groups[i], f)
				continue
			}
			groupOf[*f.Workload] = len(groups)
		}
		groups = append(groups, []Finding{f})
	}
	slices.SortStableFunc(groups, func(a, b []Finding) int { return a[0].rank() - b[0].rank() })
	return append(findings[:0], slices.Concat(groups...)...)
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

// Broken reports whether any finding is an error.
func (r Report) Broken() bool { return report.Broken(Plain(r.Findings)) }

// Text writes the report for people.
func (r Report) Text(w io.Writer) error {
	var head, tail strings.Builder
	for _, g := range layouts.Groups(r.Nodes) {
		fmt.Fprintf(&head, "Kubelet root: %s on %s\n", report.Printable(g.Layout.Root), OnNodes(g.Nodes))
	}
	for _, p := range r.Probes {
		if p.Failure == "" {
			fmt.Fprintf(&head, "Probe: a write to a new %s volume on node %s was read back by another pod\n", p.StorageClass, p.Node)
		}
	}
	verdict := "nothing is wrong"
	if slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Severity != report.Note }) {
		verdict = report.Tally(Plain(r.Findings))
		head.WriteByte('\n')
		tail.WriteByte('\n')
		if r.undone {
			verdict += ", and not all could be checked"
		}
	} else if r.undone {
		verdict = "not all could be checked"
	}
	if r.Checked.Starting > 0 {
		verdict += "; " + report.Count(r.Checked.Starting, "pod") + " with kubelet paths had yet to get ready"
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
