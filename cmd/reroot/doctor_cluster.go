package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"github.com/reroot-project/reroot/internal/catalog"
	clusterdoctor "github.com/reroot-project/reroot/internal/cluster/doctor"
	"github.com/reroot-project/reroot/internal/node/program"
	"github.com/reroot-project/reroot/internal/report"
)

// clusterDoctorFlags are doctor's flags for checking a cluster.
type clusterDoctorFlags struct {
	cluster        bool
	request        clusterdoctor.Request
	from, catalogs []string
	api            kubeFlags
	cmd            *cobra.Command
}

func (f *clusterDoctorFlags) register(cmd *cobra.Command) {
	f.cmd = cmd
	flags := cmd.Flags()
	flags.BoolVar(&f.cluster, "cluster", false, "check every pod of the current cluster against its node")
	flags.StringVar(&f.request.Image, "image", "", "also run the node checks on every node, in pods of this reroot `image`")
	flags.StringArrayVar(&f.request.PullSecrets, "image-pull-secret", nil, "`name` of a Secret with which to pull that image (repeatable)")
	flags.StringVar(&f.request.Probe, "probe", "", "also write to a new volume of this storage `class` and read it back (needs --image, unless reroot is installed)")
	flags.StringVarP(&f.request.Namespace, "namespace", "n", "", "`namespace` for those pods (default: the context's)")
	flags.DurationVar(&f.request.Timeout, "timeout", clusterdoctor.DefaultTimeout, "how long to wait for each of those pods")
	flags.StringArrayVar(&f.catalogs, "catalog", nil, "`file` of add-on facts to add to the built-in ones (repeatable)")
	flags.StringArrayVar(&f.from, "from", nil, "another root `directory` that pods may be written for, with --cluster (repeatable)")
	f.api.register(cmd)
}

// wanted reports whether any of the flags was given, so that none is ignored in silence.
func (f *clusterDoctorFlags) wanted() bool {
	others := []string{"image-pull-secret", "namespace", "timeout", "from"}
	return f.asked() || slices.ContainsFunc(others, f.cmd.Flags().Changed) || f.api.unused() != nil
}

func (f *clusterDoctorFlags) asked() bool {
	return f.cluster || f.cmd.Flags().Changed("image") || f.cmd.Flags().Changed("probe")
}

func (f *clusterDoctorFlags) run(cmd *cobra.Command, s streams, output string) error {
	request := f.request
	switch flags := cmd.Flags(); {
	case !f.asked():
		return report.WithHint(errors.New("a flag was given that is only for checking a cluster"), "add --cluster")
	case flags.Changed("image") && request.Image == "" || flags.Changed("probe") && request.Probe == "":
		return errors.New("--image and --probe cannot be empty")
	case request.Timeout <= 0:
		return fmt.Errorf("--timeout must be above zero, not %s", request.Timeout)
	}
	for _, root := range f.from {
		layout, err := rootFlag("--from", root)
		if err != nil {
			return err
		}
		request.From = append(request.From, layout.Root)
	}
	var err error
	request.CatalogFiles = f.catalogs
	if request.Catalog, err = catalog.Load(f.catalogs...); err != nil {
		return err
	}
	client, err := f.api.client()
	if err != nil {
		return err
	}
	var saying sync.Mutex
	request.Say = func(format string, args ...any) {
		saying.Lock()
		defer saying.Unlock()
		s.sayf(format, args...)
	}
	ctx, stop := interruptible(cmd)
	defer stop()
	r, undone := clusterdoctor.Cluster(ctx, client, request)
	if r.Version != 0 {
		err = writeResult(s, output, r)
	}
	if err = errors.Join(err, undone); err == nil && r.Broken() {
		return errBroken
	}
	return err
}

// newProbeVolume is what the pods of 'doctor --probe' run: reroot's image has no shell.
func newProbeVolume(streams) *cobra.Command {
	return &cobra.Command{
		Use:     clusterdoctor.ProbeCommand + " write|read DIR TOKEN",
		Short:   "Write a token to a volume, or read it back",
		Long:    "Write a token to a volume, or read it back and remove it. 'doctor --probe' runs this in its pods.",
		Example: "  reroot " + clusterdoctor.ProbeCommand + " write /volume 4kx7",
		Hidden:  true,
		Args:    cobra.ExactArgs(3),
		RunE: func(_ *cobra.Command, args []string) error {
			switch args[0] {
			case "write":
				return clusterdoctor.WriteToken(args[1], args[2])
			case "read":
				return clusterdoctor.ReadToken(args[1], args[2])
			}
			return fmt.Errorf("%q is neither write nor read", args[0])
		},
	}
}

// newSearchProgram is what the pods run in which 'doctor --image' searches an image.
func newSearchProgram(s streams) *cobra.Command {
	return &cobra.Command{
		Use:     program.Command + " copy|search [PROGRAM]",
		Short:   "Search this container's programs for kubelet paths",
		Long:    "Copy reroot to " + program.Dir + ", or search this container's programs for kubelet paths. 'doctor --image' runs this in its pods.",
		Example: "  reroot " + program.Command + " search /driver",
		Hidden:  true,
		Args:    cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch args[0] {
			case "copy":
				return program.CopySelf()
			case "search":
				return report.JSON(s.out, program.Search(cmd.Context(), os.DirFS("/"), append(args, "")[1]))
			}
			return fmt.Errorf("%q is neither copy nor search", args[0])
		},
	}
}
