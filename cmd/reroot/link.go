package main

import (
	"github.com/spf13/cobra"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/node/link"
)

func newLink(s streams) *cobra.Command {
	var o link.Options
	var distro, root string
	cmd := &cobra.Command{
		Use:   "link [pod-resources] [device-plugins] [cpu_manager_state]",
		Short: "Give this node's socket directories their standard names",
		Long: `Link /var/lib/kubelet/pod-resources, and device-plugins where a distribution
moved it, to the directories that this node's kubelet uses. Metrics exporters
and device plugins then work as published. The links outlive a reboot.
cpu_manager_state, which KubeVirt reads there before 1.5, is linked if named.

Nothing else is safe to alias: a CSI driver that registers through a link can
leave its volumes empty. For those, see 'reroot fix' and 'reroot move'.

Without --apply, link only prints its plan.`,
		Example: `  sudo reroot link
  sudo reroot link --apply
  sudo reroot link pod-resources --distro k0s --apply -o json
  sudo reroot link --remove --apply`,
		ValidArgs: link.Safe(),
	}
	output := outputFlag(cmd, "text", "json")
	cmd.Flags().BoolVar(&o.Apply, "apply", false, "carry out the plan")
	cmd.Flags().BoolVar(&o.Remove, "remove", false, "remove the links")
	distroFlag(cmd, &distro, "the distribution's `name`, if its layout cannot be detected")
	nodeRootFlag(cmd, &root)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		o.Dirs = args
		given := func(flag string) bool { return cmd.Flag(flag).Value.String() != "" }
		if o.Layout, err = namedLayout(distro, root, given); err != nil {
			return err
		}
		r, err := link.Run(cmd.Context(), host.Host{}, o)
		if err != nil {
			return err
		}
		return writeResult(s, *output, r)
	}
	return cmd
}
