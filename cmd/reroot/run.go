package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/reroot-project/reroot/internal/report"
)

// streams are a command's standard streams. Results go to out, all else to err.
type streams struct {
	in       io.Reader
	out, err io.Writer
}

// sayf writes one line to standard error. There is nowhere to report a failure to.
func (s streams) sayf(format string, args ...any) {
	_, _ = fmt.Fprintf(s.err, format+"\n", args...)
}

var (
	// errBroken ends a command that did its job and has reported something broken.
	errBroken = errors.New("something is broken")
	// errReported ends a command that could not do its job and has said why.
	errReported = errors.New("the command failed")
)

// newRoot returns the program's commands, for the name that it was run under.
func newRoot(s streams, program string) *cobra.Command {
	root := &cobra.Command{
		Use:   "reroot",
		Short: "Make Kubernetes add-ons work wherever the kubelet keeps its files",
		Long: `reroot makes Kubernetes add-ons work wherever the kubelet keeps its files.

k0s, MicroK8s and others run the kubelet with a --root-dir other than
/var/lib/kubelet, while the hostPath volumes of CSI drivers, DRA drivers and
KubeVirt assume that one. If you see "hostPath type check failed" or
"not found in the list of registered CSI drivers", or a volume stays empty,
start with 'reroot doctor --cluster'. docs/troubleshooting.md has more messages.

Exit status: 0 nothing is wrong, 1 something is broken or could not be fixed,
2 the command could not do its job.`,
		Example: `  reroot detect --cluster                  # which root do my nodes have?
  reroot fix --distro k0s csi-driver.yaml  # fix a manifest for it
  sudo reroot doctor                       # on a node: is any data stranded?`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Manifests and charts:", []*cobra.Command{newCheck(s), newFix(s), newValues(s)}},
		{"What is broken now:", []*cobra.Command{newDetect(s), newDoctor(s), newRescue(s)}},
		{"Fixing pods in a cluster:", []*cobra.Command{newInstall(s), newUninstall(s)}},
		{"Changing a node:", []*cobra.Command{newMove(s), newLink(s), newConfig(s)}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	root.AddCommand(newVersion(s), newAgent(s), newWebhook(s), newProbeVolume(s), newSearchProgram(s), newErrand(s))
	if strings.HasPrefix(filepath.Base(program), "kubectl-") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl reroot"}
		invocation := regexp.MustCompile(`(?m)(^\s*|\| |sudo |\$\()reroot `)
		for _, cmd := range append([]*cobra.Command{root}, root.Commands()...) {
			cmd.Example = invocation.ReplaceAllString(cmd.Example, "${1}kubectl reroot ")
		}
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return report.WithHint(err, "see '%s --help'", cmd.CommandPath())
	})
	root.SetIn(s.in)
	root.SetOut(s.out)
	root.SetErr(s.err)
	return root
}

// run runs the command line argv and returns its exit status.
func run(ctx context.Context, s streams, argv []string) int {
	root := newRoot(s, argv[0])
	root.SetArgs(argv[1:])
	switch err := root.ExecuteContext(ctx); {
	case err == nil:
		return 0
	case errors.Is(err, errBroken):
		return 1
	case errors.Is(err, errReported):
		return 2
	default:
		s.sayf("reroot: %s", report.Explain(err))
		return 2
	}
}

// interruptible returns a context that ends at the first SIGINT or SIGTERM, for
// commands with something to clean up. A second signal ends the process.
func interruptible(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// A choice is a flag that takes one of a few words.
type choice struct {
	value   string
	allowed []string
}

// outputFlag adds -o to cmd. The first format is the default.
func outputFlag(cmd *cobra.Command, formats ...string) *string {
	c := &choice{formats[0], formats}
	cmd.Flags().VarP(c, "output", "o", "output format: "+strings.Join(formats, ", "))
	completeFlag(cmd, "output", formats)
	return &c.value
}

func completeFlag(cmd *cobra.Command, flag string, words []string) {
	// This fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return "format" }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("use one of %s", strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}
