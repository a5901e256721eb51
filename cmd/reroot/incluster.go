package main

import (
	"errors"
	"log/slog"
	"net"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/cluster/agent"
	"github.com/reroot-project/reroot/internal/cluster/webhook"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// inCluster returns what the chart's pods need: a client, and a logger that writes
// JSON lines for client-go too. People do not run their commands, so help leaves them out.
func inCluster(s streams, flags *kubeFlags) (*slog.Logger, *kube.Client, error) {
	log := slog.New(slog.NewJSONHandler(s.err, nil))
	klog.SetSlogLogger(log)
	client, err := flags.client()
	if err != nil {
		return nil, nil, err
	}
	return log, client.Throttled(), nil
}

func newAgent(s streams) *cobra.Command {
	var flags kubeFlags
	var node string
	cmd := &cobra.Command{
		Use:     "agent --node NAME",
		Hidden:  true,
		Short:   "Publish this node's kubelet layout on its Node",
		Long:    "The node agent of 'reroot install'. It needs hostNetwork, and ends when the layout changes so that a fresh start confirms it.",
		Example: "  reroot agent --node worker-1",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if node == "" {
				return report.WithHint(errors.New("the agent needs --node"), "'reroot install' runs it for you")
			}
			log, client, err := inCluster(s, &flags)
			if err != nil {
				return err
			}
			ctx, stop := interruptible(cmd)
			defer stop()
			agent.Run(ctx, log, client, node)
			return nil
		},
	}
	cmd.Flags().StringVar(&node, "node", "", "`name` of this Node")
	flags.register(cmd)
	return cmd
}

func newWebhook(s streams) *cobra.Command {
	var (
		api             kubeFlags
		o               webhook.Options
		from, catalogs  []string
		reviews, status string
	)
	cmd := &cobra.Command{
		Use:     "webhook --namespace NAME --pod NAME",
		Hidden:  true,
		Short:   "Fix pods for their node's kubelet root as they are created",
		Long:    "One replica of the admission webhook of 'reroot install'.",
		Example: "  reroot webhook --namespace reroot-system --pod reroot-webhook-0",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if o.Namespace == "" || o.Pod == "" {
				return report.WithHint(errors.New("the webhook needs --namespace and --pod"), "'reroot install' runs it for you")
			}
			for _, root := range from {
				layout, err := kubelet.ForRoot(root)
				if err != nil {
					return err
				}
				o.Target.From = append(o.Target.From, layout.Root)
			}
			if o.Target.Catalog, err = catalog.Load(catalogs...); err != nil {
				return err
			}
			log, client, err := inCluster(s, &api)
			if err != nil {
				return err
			}
			if o.Reviews, err = net.Listen("tcp", reviews); err != nil {
				return err
			}
			defer o.Reviews.Close()
			if o.Status, err = net.Listen("tcp", status); err != nil {
				return err
			}
			defer o.Status.Close()
			ctx, stop := interruptible(cmd)
			defer stop()
			return webhook.Serve(ctx, log, client, o)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.Namespace, "namespace", "", "`name` of this pod's namespace")
	flags.StringVar(&o.Pod, "pod", "", "`name` of this pod")
	flags.StringVar(&reviews, "listen", ":9443", "`address` for admission reviews")
	flags.StringVar(&status, "metrics-listen", ":8080", "`address` for metrics and probes")
	flags.DurationVar(&o.GateTimeout, "gate-timeout", 5*time.Minute, "how long a pod that is no CSI node plugin waits for its node's root")
	flags.DurationVar(&o.CertificateLifetime, "certificate-lifetime", 30*24*time.Hour, "how long each certificate lasts")
	flags.DurationVar(&o.Drain, "drain", 5*time.Second, "how long to go on answering after SIGTERM")
	flags.StringArrayVar(&from, "from", nil, "another `root` that pods may be written for (repeatable)")
	flags.StringArrayVar(&catalogs, "catalog", nil, "`file` of further catalog entries (repeatable)")
	api.register(cmd)
	return cmd
}
