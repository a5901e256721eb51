package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/node/detect"
	"github.com/reroot-project/reroot/internal/report"
)

func newDetect(s streams) *cobra.Command {
	var (
		hostDir   string
		inCluster bool
		api       kubeFlags
	)
	cmd := &cobra.Command{
		Use:   "detect",
		Short: "Show where the kubelet keeps its files, on this node or on all",
		Long: `Show where the kubelet keeps its files, and how that is known.

On a node, detect reads the kubelet's sockets, then its process, then the
installer's files, so it works while the kubelet is stopped too. It also shows
which disks hold the kubelet's files, the container runtime's data and the pods'
logs. With --cluster it asks the API server about every node, and installs nothing.

A root that cannot be established is reported as unknown, never guessed.`,
		Example: `  reroot detect
  reroot detect --host /host -o json
  reroot detect --cluster --context staging
  ls "$(reroot detect -o path)/plugins_registry"`,
		Args: cobra.NoArgs,
	}
	output := outputFlag(cmd, "text", "json", "path")
	cmd.Flags().StringVar(&hostDir, "host", "", "`directory` where a container has the node's / mounted")
	cmd.Flags().BoolVar(&inCluster, "cluster", false, "show every node of the current cluster")
	cmd.MarkFlagsMutuallyExclusive("host", "cluster")
	api.register(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if !inCluster {
			if err := api.unused(); err != nil {
				return err
			}
			if hostDir == "" && cmd.Flags().Changed("host") {
				return report.WithHint(errors.New("--host is empty"), "leave it out to look at this machine")
			}
			node, err := detect.Describe(cmd.Context(), hostDir, *output == "path")
			return writeDetected(s, *output, node, err)
		}
		client, err := api.client()
		if err != nil {
			return err
		}
		nodes, err := layouts.Survey(cmd.Context(), client)
		if err != nil {
			return err
		}
		all, err := layouts.Summarize(nodes)
		return writeDetected(s, *output, all, err)
	}
	return cmd
}

// writeDetected writes what is known even if the root is not, and then returns unknown.
func writeDetected(s streams, output string, detected detect.Report, unknown error) error {
	if output != "path" {
		return errors.Join(writeResult(s, output, detected), unknown)
	} else if unknown != nil {
		return unknown
	}
	root, warnings, err := detected.Path()
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(s.out, root)
	return errors.Join(err, report.Text(s.err, warnings))
}
