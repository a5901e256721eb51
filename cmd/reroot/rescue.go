package main

import (
	"errors"
	"path/filepath"

	"github.com/spf13/cobra"

	nodedoctor "github.com/reroot-project/reroot/internal/node/doctor"
	"github.com/reroot-project/reroot/internal/report"
)

func newRescue(s streams) *cobra.Command {
	var (
		node nodedoctor.Options
		to   string
	)
	cmd := &cobra.Command{
		Use:   "rescue --to DIR",
		Short: "Copy stranded data off this node's volume directories",
		Long: `Copy the stranded data that 'reroot doctor' reports, hidden files too, to DIR.

Run it as root on the node. It checks for space first, keeps owners, modes,
times, links, holes and extended attributes, and reads the copy back to verify
it. It never changes or deletes the original, and never overwrites a copy.`,
		Example: `  sudo reroot rescue --to /srv/rescued
  reroot rescue --host /host --to /var/rescued -o json`,
		Args: cobra.NoArgs,
	}
	output := outputFlag(cmd, "text", "json")
	cmd.Flags().StringVar(&to, "to", "", "the `directory` to copy into; it is made if need be")
	nodeFlags(cmd, &node)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if to == "" {
			return report.WithHint(errors.New("rescue needs a place for the copies"), "give --to DIR, on a disk with room for them")
		}
		if node.HostDir != "" && !filepath.IsAbs(to) {
			return report.WithHint(errors.New("with --host, --to is a directory of the node's"),
				"give its absolute path there, such as /srv/rescued")
		}
		dir, err := filepath.Abs(to)
		if err != nil {
			return err
		}
		ctx, stop := interruptible(cmd)
		defer stop()
		r, err := nodedoctor.Rescue(ctx, node, dir, s.err)
		if err == nil {
			err = writeResult(s, *output, r)
		}
		switch {
		case err != nil:
			return err
		case r.Incomplete():
			return errReported
		case report.Broken(r.Findings):
			return errBroken
		}
		return nil
	}
	return cmd
}
