package main

import (
	"errors"
	"fmt"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/reroot-project/reroot/internal/node/move"
	"github.com/reroot-project/reroot/internal/report"
)

func newMove(s streams) *cobra.Command {
	var (
		api     kubeFlags
		allowed allowedFlags
		cluster clusterMoveFlags
	)
	opts := move.Options{Log: s.err, Connect: api.client, Settle: 2 * time.Second}
	cmd := &cobra.Command{
		Use:   "move [--root DIR] [--data DIR] [--runtime-data DIR] [--log-data DIR]",
		Short: "Change the kubelet root's name, or the disk behind it",
		Long: `Change the kubelet's root on this node. --root is the name that the kubelet
uses, and --data is where the bytes live. --runtime-data and --log-data put
containerd's images and the pods' logs on another disk too, under the names
that they have. The bulk is copied while pods still run.

Without --apply it prints the sizes, the checks, the steps and the files.
A move keeps a journal: after any failure, --resume continues it and --rollback
undoes it. If the kubelet does not come up healthy, it rolls back by itself.
The old copy is deleted only by --finish. With no flags it tells the state of
the last move.

On a node that is there already, --apply brings an earlier move's units up to
date, and puts back a root setting that a reinstall has dropped.

With --cluster it does all this for every node of a running cluster, through
Jobs, and takes drivers and their volumes' users off each node for its turn.
The progress is kept in the cluster, so any machine can go on with it.`,
		Example: `  # Give every node of a k0s cluster the standard name
  reroot move --cluster --root /var/lib/kubelet --keep-data --image registry.example/reroot:1 --apply

  # Give a k0s node the standard name, and leave its data and pods in place
  reroot move --root /var/lib/kubelet --keep-data --apply

  # Keep the name, and put the data on another disk
  reroot move --data /mnt/big/kubelet --drain --apply
  reroot move --finish

  # Free a full disk of images and logs as well
  reroot move --data /mnt/big/kubelet --runtime-data /mnt/big/containerd --log-data /mnt/big/pod-logs --drain --apply

  # Really change the root
  reroot move --root /data/kubelet --stop-pods --apply

  # Remove a move's bind and units, as after k0s reset
  reroot move --unbind --apply`,
		Args: cobra.NoArgs,
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.Root, "root", "", "the `directory` that the kubelet is to use as its root (default: the present one)")
	flags.StringVar(&opts.Data, "data", "", "the `directory` that is to hold the bytes (default: the root itself)")
	flags.StringVar(&opts.RuntimeData, "runtime-data", "", "the `directory` that is to hold containerd's images and containers (default: where they are)")
	flags.StringVar(&opts.LogData, "log-data", "", "the `directory` that is to hold the pods' logs (default: where they are)")
	flags.BoolVar(&opts.KeepData, "keep-data", false, "leave the bytes where they are, and bind them onto --root")
	actions := map[move.Action]*bool{
		move.Apply:    flags.Bool("apply", false, "make the move"),
		move.Resume:   flags.Bool("resume", false, "continue a move, a rollback or a finish that was cut short"),
		move.Rollback: flags.Bool("rollback", false, "undo a move that is not finished"),
		move.Finish:   flags.Bool("finish", false, "delete the old copy, and with it the way back"),
	}
	flags.BoolVar(&opts.Unbind, "unbind", false, "plan to remove a finished move's binds and units, also after a reset; add --apply to do it")
	flags.BoolVar(&opts.StopPods, "stop-pods", false, "let a copy stop the pods that still run, as a reboot would")
	flags.BoolVar(&opts.Drain, "drain", false, "cordon the node and evict its pods first, and uncordon it afterwards; implies --stop-pods")
	flags.StringVar(&opts.Node, "node", "", "this node's `name` for --drain (default: the one that the kubelet would choose)")
	flags.DurationVar(&opts.Timeout, "timeout", move.DefaultTimeout, "how long to wait for the drain, and for a healthy kubelet")
	allowed.registerAccept(cmd, report.RuleStrandedData, report.RuleCannotFollow)
	allowed.registerCatalog(cmd)
	cluster.register(cmd)
	api.register(cmd)
	format := outputFlag(cmd, "text", "json")

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if opts.Allowed, err = allowed.read(); err != nil {
			return err
		}
		for action, chosen := range actions {
			if *chosen && opts.Action != move.Plan {
				return report.WithHint(errors.New("--apply, --resume, --rollback and --finish exclude each other"), "give one of them")
			} else if *chosen {
				opts.Action = action
			}
		}
		for _, name := range []string{"root", "data", "runtime-data", "log-data"} {
			// An unset shell variable must not turn one job into another.
			if flags.Changed(name) && flags.Lookup(name).Value.String() == "" {
				return report.WithHint(fmt.Errorf("--%s is empty", name), "give a directory, or leave the flag out")
			}
		}
		if err := cluster.check(cmd, opts); err != nil {
			return err
		} else if cluster.cluster {
			return cluster.run(cmd, s, opts, allowed.catalogs, *format)
		}
		// A dropped SSH session must not leave the kubelet held. systemctl inherits this.
		signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE)
		ctx, stop := interruptible(cmd)
		defer stop()
		result, err := move.Run(ctx, opts)
		if result == nil {
			return err
		}
		if *format == "json" {
			err = errors.Join(err, report.JSON(s.out, result))
		} else {
			err = errors.Join(err, result.Text(s.out))
		}
		if err == nil && report.Broken(result.Findings) {
			return errBroken
		}
		return err
	}
	return cmd
}
