package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/node/distro"
	"github.com/reroot-project/reroot/internal/report"
)

// kubeFlags are kubectl's flags for choosing a cluster and a user, less
// --cluster and --namespace, which commands give meanings of their own.
type kubeFlags struct {
	kubeconfig string
	overrides  clientcmd.ConfigOverrides
	flags      *pflag.FlagSet
}

func (k *kubeFlags) register(cmd *cobra.Command) {
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ContextOverrideFlags.ClusterName.LongName = ""
	names.ContextOverrideFlags.Namespace.LongName = ""
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	names.CurrentContext.Description = "kubeconfig context to use; kubectl's --as, --server, --token and so on work too"
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	clientcmd.BindOverrideFlags(&k.overrides, flags, names)
	// Some twenty rarely used flags would bury the command's own in its help.
	flags.VisitAll(func(f *pflag.Flag) { f.Hidden = f.Name != clientcmd.FlagContext })
	flags.StringVar(&k.kubeconfig, "kubeconfig", "", "kubeconfig `file` (default $KUBECONFIG, then ~/.kube/config, then k0s's, k3s's or RKE2's own)")
	cmd.Flags().AddFlagSet(flags)
	k.flags = flags
}

// unused fails if one of the flags was given to a command that will ask no
// cluster, so that an answer about this machine is not taken for the cluster's.
func (k *kubeFlags) unused() (err error) {
	k.flags.VisitAll(func(f *pflag.Flag) {
		if f.Changed {
			err = report.WithHint(fmt.Errorf("--%s has no use here", f.Name), "add --cluster to ask a cluster")
		}
	})
	return err
}

// client connects as kubectl would. If nothing names a cluster, it takes the one
// that this host's k0s, k3s or RKE2 belongs to.
func (k *kubeFlags) client() (*kube.Client, error) {
	client, err := kube.Connect(k.kubeconfig, &k.overrides)
	if err != nil {
		files := clientcmd.NewDefaultClientConfigLoadingRules()
		files.ExplicitPath = k.kubeconfig
		err = cmp.Or(manifest.Fenced(files.GetLoadingPrecedence()...), err)
	}
	// A name that leads nowhere must not be taken for another cluster's.
	if !errors.Is(err, kube.ErrNoCluster) || k.kubeconfig != "" || os.Getenv(clientcmd.RecommendedConfigPathEnvVar) != "" {
		return client, err
	}
	own := distro.Kubeconfigs("")
	if len(own) == 0 {
		return nil, err
	}
	if client, err = kube.Connect(own[0], &k.overrides); err != nil {
		return nil, report.WithHint(fmt.Errorf("no kubeconfig is set, and this host's own is of no use: %w", err),
			"run this with sudo, or give --kubeconfig FILE")
	}
	return client, nil
}

// layouts returns the cluster's Linux nodes, known or not. There is at least one.
func (k *kubeFlags) layouts(ctx context.Context) ([]layouts.NodeLayout, error) {
	client, err := k.client()
	if err != nil {
		return nil, err
	}
	nodes, err := layouts.Survey(ctx, client)
	if err != nil {
		return nil, err
	}
	if nodes = slices.DeleteFunc(nodes, func(n layouts.NodeLayout) bool { return n.Windows }); len(nodes) == 0 {
		return nil, report.WithHint(errors.New("the cluster has no Linux node"), "give --root or --distro")
	}
	return nodes, nil
}
