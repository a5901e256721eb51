package main

import (
	"github.com/spf13/cobra"

	"github.com/reroot-project/reroot/internal/cluster/install"
)

func newUninstall(s streams) *cobra.Command {
	var (
		api       kubeFlags
		namespace string
		sweepOnly bool
	)
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove the webhook, the agents and their labels and annotations",
		Long: `Remove what 'reroot install' applied, the webhook's registration first, and then
reroot's labels, annotations and scheduling gates from all nodes and pods.

Fixed pods run on, but their replacements will not be fixed: put the add-ons
right with 'reroot fix' or 'reroot values' beforehand.

After 'helm uninstall', this removes the labels and annotations that are left.`,
		Example: `  reroot uninstall`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := api.client()
			if err != nil {
				return err
			}
			var removal install.Removal
			if sweepOnly {
				removal, err = install.Sweep(cmd.Context(), client)
			} else {
				removal, err = install.Uninstall(cmd.Context(), client, namespace, s.sayf)
			}
			if err != nil {
				return err
			}
			return removal.Text(s.out)
		},
	}
	cmd.Flags().StringVarP(&namespace, "namespace", "n", "", "refuse unless reroot runs in the namespace of this `name` (default: wherever it is)")
	cmd.Flags().BoolVar(&sweepOnly, "marks-only", false, "remove only the labels, annotations and gates, as the chart's Helm hook does")
	api.register(cmd)
	return cmd
}
