// Package chart renders Helm charts and finds their values, through the user's
// own helm, version 3 or 4.
//
// Call [Helm.Render] and [Check] to judge a chart, or [Helm.Fit] for the values that
// fit it to a kubelet root. A [Store] finds the charts that a repository names.
package chart

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/report"
)

// Is reports whether path is a chart: a folder with a Chart.yaml, or an archive.
func Is(path string) bool {
	if !isArchive(path) || isFolder(path) {
		path = filepath.Join(path, "Chart.yaml")
	}
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

func isArchive(name string) bool {
	return strings.HasSuffix(name, ".tgz") || strings.HasSuffix(name, ".tar.gz")
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// Helm is the user's helm and what they would install a chart with.
type Helm struct {
	// Program is a name on PATH, or a path.
	Program string
	// Release is the release's name. Empty leaves it to helm.
	Release string
	// ValuesFiles are given with --values, in order.
	ValuesFiles []string
	// Stdin is read for the values file "-".
	Stdin io.Reader
	// Flags are any other flags of "helm template".
	Flags []string
	// Timeout, if it is set, bounds each run.
	Timeout time.Duration

	// dir is the folder to run in, if not the current one.
	dir string
}

// MaxRendered is the most that a chart may render.
const MaxRendered = 64 << 20

var errTooMuch = fmt.Errorf("helm printed more than %d MiB, which is the limit", MaxRendered>>20)

// A capped buffer stops the program that writes too much to it.
type capped struct {
	text []byte
	stop context.CancelCauseFunc
}

func (c *capped) Write(p []byte) (int, error) {
	if len(c.text)+len(p) > MaxRendered {
		c.stop(errTooMuch)
		return 0, errTooMuch
	}
	c.text = append(c.text, p...)
	return len(p), nil
}

// Render returns the manifests of the chart at path, with its hooks, and the CRDs
// that may show an operator's settings. It asks no cluster.
func (h Helm) Render(ctx context.Context, path string) ([]byte, error) {
	args := append([]string{"template", "--include-crds"}, h.Flags...)
	for _, file := range h.ValuesFiles {
		// helm reads this flag as a line of CSV.
		args = append(args, `--values="`+strings.ReplaceAll(file, `"`, `""`)+`"`)
	}
	args = append(args, "--")
	if h.Release != "" {
		args = append(args, h.Release)
	}
	out, err := h.run(ctx, append(args, path)...)
	if err != nil {
		return nil, cmp.Or(manifest.Fenced(h.ValuesFiles...), explain(err))
	}
	return out, nil
}

// explain adds a hint to helm's refusal of a chart.
func explain(err error) error {
	if refused, ok := errors.AsType[refusal](err); ok {
		return report.WithHint(fmt.Errorf("helm cannot render the chart: %w", err), "%s", refused.hint())
	}
	return err
}

func (h Helm) run(ctx context.Context, args ...string) ([]byte, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if h.Timeout > 0 {
		defer time.AfterFunc(h.Timeout, func() {
			stop(report.WithHint(fmt.Errorf("helm %s took more than %s, which is the limit", args[0], h.Timeout), "give it longer with --helm-timeout"))
		}).Stop()
	}
	program := h.Program
	if filepath.Base(program) != program { // it must be found from dir too
		program, _ = filepath.Abs(program)
	}
	cmd := exec.CommandContext(ctx, program, args...)
	stdout, stderr := &capped{stop: stop}, &capped{stop: stop}
	cmd.Stdout, cmd.Stderr, cmd.Dir, cmd.WaitDelay = stdout, stderr, h.dir, time.Minute
	if slices.Contains(h.ValuesFiles, "-") {
		cmd.Stdin = h.Stdin
	}
	err := cmd.Run()
	_, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		return stdout.text, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return nil, report.WithHint(fmt.Errorf("a chart needs helm, and %q was not found", h.Program), "install Helm 3 or 4, or name it with --helm")
	case exited && len(stderr.text) > 0:
		return nil, newRefusal(string(stderr.text))
	}
	return nil, fmt.Errorf("running %s: %w", h.Program, err)
}

// A refusal is what helm said when it failed.
type refusal string

func newRefusal(stderr string) refusal {
	// Warnings come before the error, and advice about a flag that reroot lacks after it.
	if _, rest, ok := strings.Cut("\n"+stderr, "\nError: "); ok {
		stderr = rest
	}
	stderr, _, _ = strings.Cut(stderr, "Use --debug flag")
	var lines []string
	for line := range strings.Lines(stderr) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, report.Printable(line))
		}
	}
	return refusal(strings.Join(lines, "\n  "))
}

func (r refusal) Error() string { return string(r) }

func (r refusal) hint() string {
	switch {
	case strings.Contains(string(r), "missing in charts/"):
		return "run 'helm dependency build' on the chart first"
	case strings.Contains(string(r), "requires kubeVersion"):
		return "give your cluster's version with --kube-version"
	}
	return "give the values that you install it with (-f, --set), and --kube-version or --api-versions if it asks about the cluster"
}
