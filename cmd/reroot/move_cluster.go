package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/cluster/rollout"
	"github.com/reroot-project/reroot/internal/node/move"
	"github.com/reroot-project/reroot/internal/report"
)

// clusterMoveFlags are move's flags for moving every node of a cluster.
type clusterMoveFlags struct {
	cluster bool
	opts    rollout.Options
}

func (f *clusterMoveFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&f.cluster, "cluster", false, "move the nodes of the current cluster one after another, from wherever kubectl works")
	flags.StringVar(&f.opts.Image, "image", "", "with --cluster: reroot's container `image`, for the pods that ask and move the nodes")
	flags.StringArrayVar(&f.opts.PullSecrets, "image-pull-secret", nil, "with --cluster: `name` of a Secret with which to pull that image (repeatable)")
	flags.StringVarP(&f.opts.Namespace, "namespace", "n", "", "with --cluster: `namespace` for those pods (default "+rollout.DefaultNamespace+")")
	flags.StringVarP(&f.opts.Selector, "selector", "l", "", "with --cluster: only the nodes whose labels match this `selector`")
	flags.IntVar(&f.opts.Parallel, "parallel", 1, "with --cluster: how many nodes move at once; controllers go alone")
	flags.BoolVar(&f.opts.Force, "force", false, "with --cluster: also evict pods that no controller would replace")
}

// check refuses the flags of the other kind of move, so that none is ignored in silence.
func (f *clusterMoveFlags) check(cmd *cobra.Command, one move.Options) error {
	others, problem, hint := []string{"image", "image-pull-secret", "namespace", "selector", "parallel", "force"}, "is only for moving a cluster", "add --cluster"
	if f.cluster {
		others, problem, hint = []string{"drain", "stop-pods", "node", "unbind"}, "is only for moving the node that reroot runs on", "leave it out; --selector picks a cluster's nodes"
	}
	if i := slices.IndexFunc(others, cmd.Flags().Changed); i >= 0 {
		return report.WithHint(fmt.Errorf("--%s %s", others[i], problem), "%s", hint)
	}
	for _, name := range []string{"image", "namespace", "selector"} {
		// An unset shell variable must not turn some nodes into all of them.
		if cmd.Flags().Changed(name) && cmd.Flag(name).Value.String() == "" {
			return report.WithHint(fmt.Errorf("--%s is empty", name), "give a value, or leave the flag out")
		}
	}
	for _, a := range one.Allowed.Accept {
		if !f.cluster && a.Rule != report.RuleStrandedData {
			return report.WithHint(fmt.Errorf("--accept %s is only for moving a cluster", a), "add --cluster")
		}
	}
	return nil
}

// run takes from one the flags that the two kinds of move share.
func (f *clusterMoveFlags) run(cmd *cobra.Command, s streams, one move.Options, catalogs []string, output string) (err error) {
	o := f.opts
	o.Action, o.Root, o.Data, o.KeepData, o.Allowed, o.Timeout, o.Log = one.Action, one.Root, one.Data, one.KeepData, one.Allowed, one.Timeout, s.err
	o.RuntimeData, o.LogData = one.RuntimeData, one.LogData
	if err := o.Validate(); err != nil {
		return err
	}
	if len(catalogs) > 0 {
		if o.Catalog, err = catalog.Load(catalogs...); err != nil {
			return err
		}
	}
	if file, ok := s.err.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		o.Terminal = func() (int, int) {
			if width, height, err := term.GetSize(int(file.Fd())); err == nil && width > 0 && height > 0 {
				return width, height
			}
			return 80, 24
		}
	}
	client, err := one.Connect()
	if err != nil {
		return err
	}
	// A dropped SSH session or a closed pipe must not leave a node fenced.
	signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE)
	ctx, stop := interruptible(cmd)
	defer stop()
	result, err := rollout.Run(ctx, client, o)
	if result == nil {
		return err
	}
	if err = errors.Join(err, writeResult(s, output, result)); err == nil && result.Broken() {
		return errBroken
	}
	return err
}
