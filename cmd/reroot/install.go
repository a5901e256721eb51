package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/reroot-project/reroot/internal/cluster/install"
	"github.com/reroot-project/reroot/internal/report"
)

func newInstall(s streams) *cobra.Command {
	var (
		api      kubeFlags
		settings install.Settings
		dryRun   bool
		onHost   bool
		allowed  allowedFlags
	)
	o := install.Options{Say: s.sayf}
	cmd := &cobra.Command{
		Use:   "install --image REF",
		Short: "Have the cluster fix each new pod for its own node's root",
		Long: `Install a webhook and a node agent, after which stock manifests, charts and
operators work unchanged, even where nodes have different kubelet roots.

It first looks for stranded data on every node, and changes nothing if there is
any (exit status 1). It then applies the objects of reroot's Helm chart, waits
until pods are being fixed, and lists those that were there before and need
replacing. It restarts none of them.

If the API server cannot call the webhook, a first install registers nothing.
A rerun upgrades. Give it the same --values and --catalog: none is remembered.
It needs Kubernetes 1.30 or later and a cluster administrator's rights.`,
		Example: `  reroot install --image registry.example/reroot:1
  reroot install --image registry.example/reroot:1 --dry-run > reroot.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if cmd.Flags().Changed("host-network") {
				settings.HostNetwork = &onHost
			}
			if o.Release, err = settings.Read(); err != nil {
				return err
			}
			if o.Accept, err = parseAccept(allowed.rules, allowed.accept); err != nil {
				return err
			}
			if dryRun {
				return install.Print(s.out, o)
			}
			client, err := api.client()
			if err != nil {
				return err
			}
			ctx, stop := interruptible(cmd)
			defer stop()
			result, err := install.Install(ctx, client, o)
			if err != nil {
				return err
			}
			if err := result.Text(s.out); err != nil || result.Installed {
				return err
			}
			return errBroken
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&settings.Image, "image", "", "reroot's container image, as a `reference` that the nodes can pull or have")
	flags.StringVarP(&o.Namespace, "namespace", "n", "", "`name` of the namespace to run in (default: the one it is in, or "+install.DefaultNamespace+")")
	flags.StringVarP(&settings.ValuesFile, "values", "f", "", "`file` of values for the chart")
	flags.StringArrayVar(&settings.CatalogFiles, "catalog", nil, "`file` of catalog entries of your own (repeatable)")
	flags.BoolVar(&onHost, "host-network", false, "run the webhook on the nodes' own network, for an API server that cannot reach pods (default: as it runs now)")
	flags.BoolVar(&dryRun, "dry-run", false, "print the objects, and contact no cluster")
	flags.BoolVar(&o.SkipStrandedCheck, "skip-stranded-check", false, "do not run the privileged pods that look for stranded data")
	flags.DurationVar(&o.Timeout, "timeout", 3*time.Minute, "how long to wait at each step")
	allowed.registerAccept(cmd, report.RuleStrandedData, report.RuleFalseMount)
	cmd.MarkFlagsMutuallyExclusive("accept", "skip-stranded-check")
	api.register(cmd)
	return cmd
}
