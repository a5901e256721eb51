package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reroot-project/reroot/internal/files/chart"
	"github.com/reroot-project/reroot/internal/files/pipeline"
	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

type checkCommand struct {
	streams
	target targetFlags
	chart  chartFlags
	repo   repoFlags
	tally  tally
	strict bool
	output *string
}

// checkReport is what "check -o json" prints.
type checkReport struct {
	Version   int             `json:"version"`
	Layouts   []checkedLayout `json:"layouts"`
	Manifests int             `json:"manifests"`
	report.Verdict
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

Overlays are judged as built, and the releases of Flux, Argo CD, k0s, k3s,
kustomize and helmfile as rendered. Only --pull fetches their charts.

What it sees and cannot judge, it names as not checked.
To accept a finding, give --accept, or list its rule in the object's annotation
reroot/accept.

The exit status is 0 if nothing is known to break (there may be warnings), 1 if
something will, and 2 if some input could not be read.`,
		Example: `  reroot check --distro k0s csi-driver.yaml
  reroot check --distro k0s --pull --strict .
  reroot check --root /data/kubelet -o sarif manifests/
  reroot check --distro k0s --strict --accept not-checked:HelmRelease/web/shop .
  reroot check --distro microk8s ./chart -f values.yaml
  kubectl get daemonsets -A -o yaml | reroot check --cluster`,
		RunE: func(cmd *cobra.Command, paths []string) error { return c.run(cmd, paths) },
	}
	c.target.register(cmd)
	c.chart.register(cmd)
	c.repo.register(cmd)
	c.tally.register(cmd)
	cmd.Flags().BoolVar(&c.strict, "strict", false, "exit with status 1 on any warning that is not accepted")
	c.output = outputFlag(cmd, "text", "json", "sarif")
	return cmd
}

func (c *checkCommand) run(cmd *cobra.Command, paths []string) error {
	ctx := cmd.Context()
	if err := c.tally.start(&c.target); err != nil {
		return err
	}
	targets, groups, err := c.target.all(ctx, c.streams)
	if err != nil {
		return err
	}
	in, err := readInputs(c.streams, paths, false, targets...)
	if err != nil {
		return err
	}
	defer in.close()
	if c.chart.given() && in.charts == nil && !in.failed() {
		return report.WithHint(errors.New("-f and --set give values to a Helm chart, and no chart was named"),
			"name manifests with no flag before them")
	}

	ctx, stop := interruptible(cmd)
	defer stop()
	defer c.repo.close()
	charts := slices.Clone(in.charts)
	repository, err := c.repo.open(ctx, in, c.chart.program.helm(), func(path string, about chart.About) bool {
		// Any other chart is rendered as helm would install it, with its findings in its templates.
		return about.Umbrella && !c.chart.given() && (!about.Vendored || !in.named(path))
	})
	if err != nil {
		return err
	}
	if c.chart.given() { // those values are for every chart, whoever else uses it
		in.charts = charts
	}
	checker := pipeline.NewChecker(targets...)
	if err := in.each(func(src pipeline.Source) { checker.Learn(repository.Source(src)) }, func() error {
		checker.Share(func(shared pipeline.Context) { c.tally.add(repository.Check(shared)) })
		return context.Cause(ctx)
	}, func(text input) error { return c.add(checker.Check(repository.Source(text.Source))) }); err != nil {
		return err
	}
	for _, path := range in.charts {
		if err := c.add(c.checkChart(ctx, path, in)); err != nil {
			in.fail(path, err)
		}
	}
	if c.tally.manifests == 0 {
		in.failEmpty()
	}
	r := checkReport{Version: report.Version, Manifests: c.tally.manifests, Verdict: c.tally.verdict(in)}
	for _, g := range groups {
		r.Layouts = append(r.Layouts, checkedLayout{g.Layout, g.Nodes})
	}
	if err := c.write(r); err != nil {
		return err
	}
	return exitFor(r.Verdict, c.strict)
}

func (c *checkCommand) add(o pipeline.Outcome, err error) error {
	if err == nil {
		c.tally.add(o)
	}
	return err
}

func (c *checkCommand) checkChart(ctx context.Context, path string, in *inputs) (pipeline.Outcome, error) {
	from := path
	if real, err := tree.RealPath(path); err == nil && !in.named(path) { // one that is only found is not trusted
		sealed, err := c.repo.store.Open(ctx, c.repo.tree, chart.Ref{Path: real})
		if err != nil {
			return pipeline.Outcome{}, err
		}
		from = sealed.Path()
	}
	rendered, err := c.chart.helm().Render(ctx, from)
	if err != nil {
		return pipeline.Outcome{}, err
	}
	outcome, err := chart.Check(path, rendered, in.targets...)
	outcome.Unknown.Line = 0 // it is a line of what was rendered
	return outcome, err
}

func (c *checkCommand) write(r checkReport) error {
	switch *c.output {
	case "json":
		return report.JSON(c.out, r)
	case "sarif":
		return report.SARIF(c.out, r.Verdict, version())
	}
	if r.Manifests == 0 && len(r.Findings) == 0 {
		return nil // there are only failures, which have been said
	}
	if err := report.Text(c.out, r.Findings); err != nil {
		return err
	}
	gap := ""
	if slices.ContainsFunc(r.Findings, report.Finding.Shown) {
		gap = "\n"
	}
	_, err := fmt.Fprintf(c.out, "%s%s\n", gap, c.lastLine(r))
	return err
}

func (c *checkCommand) lastLine(r checkReport) string {
	if !r.Complete {
		return incomplete(r.Verdict)
	}
	var roots []string
	for _, layout := range r.Layouts {
		root := report.Printable(layout.Root)
		if len(r.Layouts) > 1 {
			root += " (on " + report.Some(layout.Nodes) + ")"
		}
		roots = append(roots, root)
	}
	line := fmt.Sprintf("%s in %s, for %s", r.Summary, report.Count(r.Manifests, "manifest"), strings.Join(roots, " and "))
	switch passes := exitFor(r.Verdict, c.strict) == nil; {
	case !passes && r.Summary.Errors == 0:
		line += "; that fails --strict"
	case passes && c.strict && r.Summary.NotChecked > 0:
		line += "; notes pass --strict"
	}
	return line
}
