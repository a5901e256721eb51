package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reroot-project/reroot/internal/files/chart"
	"github.com/reroot-project/reroot/internal/files/pipeline"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/rules"
	"github.com/reroot-project/reroot/kubelet"
)

type checkCommand struct {
	streams
	target targetFlags
	chart  chartFlags
	output *string
}

// checkReport is what "check -o json" prints.
type checkReport struct {
	Version   int              `json:"version"`
	Layouts   []checkedLayout  `json:"layouts"`
	Manifests int              `json:"manifests"`
	Findings  []report.Finding `json:"findings"`
}

type checkedLayout struct {
	kubelet.Layout
	// Nodes are the nodes that have it, with --cluster.
	Nodes []string `json:"nodes,omitempty"`
}

func newCheck(s streams) *cobra.Command {
	c := &checkCommand{streams: s}
	cmd := &cobra.Command{
		Use:   "check (--root DIR | --distro NAME | --cluster) [PATH...]",
		Short: "Say what will break in manifests or charts, where and why",
		Long: `Check judges manifests for a kubelet root, and changes nothing. A PATH is a
file, a folder, a Helm chart, or - for standard input, which is the default.

The exit status is 0 if nothing will break (there may be warnings), 1 if
something will, and 2 if some input could not be read.`,
		Example: `  reroot check --distro k0s csi-driver.yaml
  reroot check --root /data/kubelet -o sarif manifests/
  reroot check --distro microk8s ./chart -f values.yaml
  kubectl get daemonsets -A -o yaml | reroot check --cluster`,
		RunE: func(cmd *cobra.Command, paths []string) error { return c.run(cmd.Context(), paths) },
	}
	c.target.register(cmd)
	c.chart.register(cmd)
	c.output = outputFlag(cmd, "text", "json", "sarif")
	return cmd
}

func (c *checkCommand) run(ctx context.Context, paths []string) error {
	targets, groups, err := c.target.all(ctx, c.streams)
	if err != nil {
		return err
	}
	in, err := readInputs(c.streams, paths, false)
	if err != nil {
		return err
	}
	defer in.close()
	if c.chart.given() && in.charts == nil && !in.failed {
		return report.WithHint(errors.New("-f and --set give values to a Helm chart, and no chart was named"),
			"name manifests with no flag before them")
	}

	r := checkReport{Version: report.Version, Findings: []report.Finding{}}
	for _, g := range groups {
		r.Layouts = append(r.Layouts, checkedLayout{g.Layout, g.Nodes})
	}
	checker := pipeline.NewChecker(targets...)
	in.each(checker.Learn, func(text input) error { return r.add(checker.Check(text.Source)) })
	for _, path := range in.charts {
		if err := r.add(c.checkChart(ctx, path, targets)); err != nil {
			in.fail(path, err)
		}
	}
	switch {
	case r.Manifests == 0 && in.failed:
		return errReported
	case r.Manifests == 0:
		return errNoManifest
	}
	if err := c.write(r); err != nil {
		return err
	}
	return verdict(in, r.Findings)
}

func (r *checkReport) add(o pipeline.Outcome, err error) error {
	if err == nil {
		r.Manifests, r.Findings = r.Manifests+o.Manifests, append(r.Findings, o.Findings...)
	}
	return err
}

func (c *checkCommand) checkChart(ctx context.Context, path string, targets []rules.Target) (pipeline.Outcome, error) {
	rendered, err := c.chart.render(ctx, path)
	if err != nil {
		return pipeline.Outcome{}, err
	}
	return chart.Check(path, rendered, targets...)
}

func (c *checkCommand) write(r checkReport) error {
	switch *c.output {
	case "json":
		return report.JSON(c.out, r)
	case "sarif":
		return report.SARIF(c.out, r.Findings, version())
	}
	if err := report.Text(c.out, r.Findings); err != nil {
		return err
	}
	var roots []string
	for _, layout := range r.Layouts {
		root := report.Printable(layout.Root)
		if len(r.Layouts) > 1 {
			root += " (on " + report.Some(layout.Nodes) + ")"
		}
		roots = append(roots, root)
	}
	gap := ""
	if len(r.Findings) > 0 {
		gap = "\n"
	}
	_, err := fmt.Fprintf(c.out, "%s%s in %s, for %s\n", gap, report.Tally(r.Findings), report.Count(r.Manifests, "manifest"), strings.Join(roots, " and "))
	return err
}

// verdict is the end of a command that has reported its findings.
func verdict(in *inputs, findings []report.Finding) error {
	switch {
	case in.failed:
		return errReported
	case report.Broken(findings):
		return errBroken
	}
	return nil
}
