package main

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	nodedoctor "github.com/reroot-project/reroot/internal/node/doctor"
	"github.com/reroot-project/reroot/internal/report"
)

func newDoctor(s streams) *cobra.Command {
	var (
		node    nodedoctor.Options
		cluster clusterDoctorFlags
		allowed allowedFlags
	)
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what is broken now on this node or in the cluster, stranded data first",
		Long: `Find what is broken now, and say what to do about it.

On a node, run it as root; it needs no API access and changes nothing. It looks
first for stranded data: files that a pod wrote to the node's own disk because
its CSI volume was not really mounted. Then it checks that the kubelet runs, the
plugins' sockets, what each driver and pod sees, aliases of the kubelet's root,
and the mounts under it.

With --cluster it checks every pod against its own node's layout. Add --image to
run the node's checks on every node too. --probe writes through a new volume
and reads it back from another pod.`,
		Example: `  sudo reroot doctor
  reroot doctor --host /host -o json
  reroot doctor --cluster
  reroot doctor --cluster --image registry.example/reroot:1 --probe standard`,
		Args: cobra.NoArgs,
	}
	output := outputFlag(cmd, "text", "json")
	nodeFlags(cmd, &node)
	cluster.register(cmd)
	allowed.registerAccept(cmd, report.AcceptableIn(report.Doctor)...)
	allowed.registerOwnFiles(cmd)
	for _, ofCluster := range []string{"cluster", "image", "probe"} {
		cmd.MarkFlagsMutuallyExclusive("host", ofCluster)
		cmd.MarkFlagsMutuallyExclusive("root", ofCluster)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		allowed.catalogs = cluster.catalogs
		if node.Allowed, err = allowed.read(); err != nil {
			return err
		}
		if cluster.request.Allowed = node.Allowed; cluster.wanted() {
			if node.Accept != nil && cluster.request.Image == "" {
				return report.WithHint(errors.New("--accept is for the node checks"), "add --image, or accept a pod's finding by its annotation")
			}
			return cluster.run(cmd, s, *output)
		}
		r, err := nodedoctor.Examine(cmd.Context(), node)
		if err == nil {
			err = writeResult(s, *output, r)
		}
		if err == nil && r.Broken() {
			return errBroken
		}
		return err
	}
	return cmd
}

// nodeFlags adds the flags that say which node to examine.
func nodeFlags(cmd *cobra.Command, node *nodedoctor.Options) {
	cmd.Flags().StringVar(&node.HostDir, "host", "", "`directory` where a container has the node's / mounted")
	nodeRootFlag(cmd, &node.Root)
}

// nodeRootFlag adds --root to a command that detects the root by itself.
func nodeRootFlag(cmd *cobra.Command, root *string) {
	cmd.Flags().StringVar(root, "root", "", "the kubelet's root `directory`, if it cannot be detected")
}

// writeResult writes a command's result in the format that -o chose.
func writeResult(s streams, output string, result interface{ Text(io.Writer) error }) error {
	if output == "json" {
		return report.JSON(s.out, result)
	}
	return result.Text(s.out)
}
