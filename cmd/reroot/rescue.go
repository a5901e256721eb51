package main

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/spf13/cobra"

	nodedoctor "github.com/reroot-project/reroot/internal/node/doctor"
	"github.com/reroot-project/reroot/internal/report"
)

func newRescue(s streams) *cobra.Command {
	var (
		node    nodedoctor.Options
		allowed allowedFlags
		how     = nodedoctor.Recovery{Log: s.err}
	)
	cmd := &cobra.Command{
		Use:   "rescue --to DIR | --remove-originals DIR | --restore DIR",
		Short: "Copy stranded data off this node's disk, and into its volumes",
		Long: `Bring the stranded data that 'reroot doctor' reports, hidden files too, to its
volumes. Run it as root on the node. Each step can be repeated.

--to copies the files to DIR, with owners, modes, times, links, holes and
extended attributes, and verifies them. It changes no original and no copy.

--remove-originals deletes the stranded files that a verified copy in DIR holds,
once no pod runs on them. That lets their pod end.

--restore copies each verified copy in DIR into its volume, once the driver is
fixed and a pod on this node really has that mounted. It overwrites nothing,
lists the names that clash, and verifies what it writes.

The last two only say what they would do, unless you add --apply.`,
		Example: `  sudo reroot rescue --to /srv/rescued
  sudo reroot rescue --remove-originals /srv/rescued --apply
  sudo reroot rescue --restore /srv/rescued --apply
  reroot rescue --host /host --to /var/rescued -o json`,
		Args: cobra.NoArgs,
	}
	output, flags := outputFlag(cmd, "text", "json"), cmd.Flags()
	const to, remove, restore = "to", "remove-originals", "restore"
	flags.StringVar(&how.Dir, to, "", "the `directory` to copy into; it is made if need be")
	flags.StringVar(&how.Dir, remove, "", "plan to delete the originals of the copies in this `directory`")
	flags.StringVar(&how.Dir, restore, "", "plan to copy from this `directory` into the volumes")
	flags.BoolVar(&how.Apply, "apply", false, "carry out --remove-originals or --restore")
	cmd.MarkFlagsMutuallyExclusive(to, remove, restore)
	nodeFlags(cmd, &node)
	allowed.registerCatalog(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		step := to
		for _, name := range []string{remove, restore} {
			if flags.Changed(name) {
				step = name
			}
		}
		switch {
		case how.Dir == "" && step == to:
			return report.WithHint(errors.New("rescue needs a place for the copies"), "give --to DIR, on a disk with room for them")
		case how.Dir == "":
			return report.WithHint(fmt.Errorf("--%s is empty", step), "give the directory that --to was given")
		case how.Apply && step == to:
			return report.WithHint(errors.New("--to copies at once, and takes no --apply"), "leave it out")
		case node.HostDir != "" && !filepath.IsAbs(how.Dir):
			return report.WithHint(fmt.Errorf("with --host, --%s is a directory of the node's", step),
				"give its absolute path there, such as /srv/rescued")
		}
		if how.Dir, err = filepath.Abs(how.Dir); err != nil {
			return err
		}
		if node.Allowed, err = allowed.read(); err != nil {
			return err
		}
		ctx, stop := interruptible(cmd)
		defer stop()
		if step == to {
			r, err := nodedoctor.Rescue(ctx, node, how.Dir, s.err)
			return endRescue(s, *output, r, r.Findings, err)
		}
		do := nodedoctor.Restore
		if step == remove {
			do = nodedoctor.RemoveOriginals
		}
		r, err := do(ctx, node, how)
		return endRescue(s, *output, r, r.Findings, err)
	}
	return cmd
}

type rescueResult interface {
	Text(io.Writer) error
	Incomplete() bool
}

// endRescue writes the result of any step, and chooses the exit status.
func endRescue(s streams, output string, r rescueResult, findings []report.Finding, err error) error {
	if err == nil {
		err = writeResult(s, output, r)
	}
	switch {
	case err != nil:
		return err
	case r.Incomplete():
		return errReported
	case report.Broken(findings):
		return errBroken
	}
	return nil
}
