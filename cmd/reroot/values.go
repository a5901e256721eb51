package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reroot-project/reroot/internal/files/chart"
	"github.com/reroot-project/reroot/internal/report"
)

type valuesCommand struct {
	streams
	target targetFlags
	chart  chartFlags
	source chart.Source
	// accepts only reads --accept.
	accepts tally
}

func newValues(s streams) *cobra.Command {
	c := &valuesCommand{streams: s}
	cmd := &cobra.Command{
		Use:   "values (--root DIR | --distro NAME | --cluster) CHART",
		Short: "Print the Helm values that fit a chart to a kubelet root",
		Long: `Values prints the smallest values file that fits a Helm chart to a kubelet root.
It finds the keys by rendering the chart with your helm, and checks the result.
CHART is a folder, an archive, or anything else that 'helm install' takes. Give
the values that you install it with, and put the new file after them.

The exit status is 0 if the file is enough, 1 if the chart has no value for
some path or its operator may break, and 2 if the chart could not be rendered.`,
		Example: `  reroot values --distro k0s ./chart > kubelet-values.yaml
  reroot values --root /data/kubelet -f values.yaml chart-1.2.0.tgz
  reroot values --cluster --version 1.2.0 example/csi-driver`,
		RunE: c.run,
	}
	c.target.register(cmd)
	c.chart.register(cmd)
	c.accepts.register(cmd)
	cmd.Flags().StringVar(&c.source.Repo, "repo", "", "`URL` of the repository to pull the chart from")
	cmd.Flags().StringVar(&c.source.Version, "version", "", "`version` of the chart to pull (default the latest)")
	return cmd
}

func (c *valuesCommand) run(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return report.WithHint(errors.New("give one chart"), "name a folder, an archive or REPO/NAME; a values file goes after -f")
	}
	c.source.Name = args[0]
	if err := c.accepts.start(&c.target); err != nil {
		return err
	}
	c.target.gap = nil // no verdict would report it
	ctx, stop := interruptible(cmd)
	defer stop()
	target, err := c.target.one(ctx, c.streams)
	if err != nil {
		return err
	}
	fit, err := c.chart.helm().Fit(ctx, c.source, target)
	if err != nil {
		return fmt.Errorf("%s: %w", report.Printable(c.source.Name), err)
	}

	broken := report.Broken(fit.Findings)
	quoted := strconv.Quote(target.Layout.Root) // YAML ends a comment at more than \n
	header := fmt.Sprintf("# For the kubelet root %s.\n", quoted[1:len(quoted)-1])
	if broken || fit.Overruled {
		// The file outlives the exit status, and a driver that is half moved can lose data.
		header += "# NOT ENOUGH ALONE: the chart has paths that these values do not fix.\n"
	} else if fit.Unsettled {
		header += "# NOT ENOUGH ALONE: the chart's operator makes pods that these values may not fix.\n"
	}
	if _, err := fmt.Fprintf(c.out, "%s%s", header, fit.Values); err != nil {
		return err
	}
	if err := report.Text(c.err, fit.Findings); err != nil {
		return err
	}
	switch {
	case broken:
		c.adviseOnPatches(fit)
	case fit.Overruled:
		c.sayf("\nChange that flag and run 'reroot values' again.")
	case fit.Unsettled:
		c.sayf("\nThe chart's values cannot settle what its operator does. Follow the warnings above.")
	default:
		return nil
	}
	return errBroken
}

func (c *valuesCommand) adviseOnPatches(fit chart.Fit) {
	switch {
	case !fit.Patchable && fit.Overruled:
		c.sayf("\nChange that flag and run 'reroot values' again.")
		return
	case !fit.Patchable:
		c.sayf("\nNeither values nor patches can fix this.")
		return
	case fit.Overruled:
		c.sayf("\nChange that flag and run 'reroot values' again, or patch what the chart renders:")
	case len(fit.Keys) == 0:
		c.sayf("\nNo value of the chart fixes this. Patch what it renders:")
	default:
		c.sayf("\nThe chart's values (%s) go only part of the way. Patch the rest:", report.Printable(strings.Join(fit.Keys, ", ")))
	}
	flags := c.targetArgs()
	if fit.NeedsCRDs {
		c.sayf("  helm template ... --include-crds | reroot fix %s", strings.Join(flags, " "))
		c.sayf("A post-renderer is not given the chart's crds folder, and this fix rests on a CRD.")
		return
	}
	forHelm := "--post-renderer-args " + strings.Join(flags, " --post-renderer-args ")
	c.sayf("  Helm 3:             helm install ... --post-renderer reroot --post-renderer-args fix %s", forHelm)
	c.sayf("  Helm 4, by plugin:  helm install ... --post-renderer reroot %s", forHelm)
	c.sayf("  kustomize or Flux:  helm template ... | reroot fix %s --emit kustomize", strings.Join(flags, " "))
}

// targetArgs returns, as shell words, the flags that give another command the same target.
func (c *valuesCommand) targetArgs() []string {
	var args []string
	add := func(flag string, values ...string) {
		for _, value := range values {
			if value != "" {
				args = append(args, "--"+flag+"="+report.ShellWord(value))
			}
		}
	}
	if c.target.cluster {
		args = append(args, "--cluster")
	}
	add("distro", c.target.distro)
	add("root", c.target.root)
	add("from", c.target.from...)
	add("catalog", c.target.catalogs...)
	add("addon-version", c.target.versions...)
	add("accept", c.accepts.acceptFlags...)
	return args
}
