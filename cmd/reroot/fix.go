package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reroot-project/reroot/internal/files/chart"
	"github.com/reroot-project/reroot/internal/files/kustomize"
	"github.com/reroot-project/reroot/internal/files/pipeline"
	"github.com/reroot-project/reroot/internal/files/repo"
	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

type fixCommand struct {
	streams
	target      targetFlags
	helm        helmProgram
	repo        repoFlags
	write, diff bool
	emit        choice
	output      *string

	// What the run has gathered so far.
	report   fixReport
	tally    tally
	csiNodes []string
	changes  []kustomize.Change
	joiner   *pipeline.Joiner
	// edits are the texts that fixing releases and overlays has changed, and unprinted those that the output lacks.
	edits     map[string]repo.Edit
	unprinted []string
}

// fixReport is what "fix -o json" prints.
type fixReport struct {
	Version int            `json:"version"`
	Layout  kubelet.Layout `json:"layout"`
	Changed bool           `json:"changed"`
	Files   []fixedFile    `json:"files"`
	report.Verdict
}

type fixedFile struct {
	File    string `json:"file"`
	Changed bool   `json:"changed"`
	// Diff and Output hold what would be printed without -o json.
	Diff   string `json:"diff,omitempty"`
	Output string `json:"output,omitempty"`
}

func newFix(s streams) *cobra.Command {
	c := &fixCommand{streams: s, emit: choice{"manifests", []string{"manifests", "kustomize"}}}
	cmd := &cobra.Command{
		Use:   "fix (--root DIR | --distro NAME | --cluster) [PATH...]",
		Short: "Fix manifests for a kubelet root",
		Long: `Fix prints manifests fixed for a kubelet root. Bytes that need no change stay
as they are. A PATH is a file, a folder, or - for standard input, which is the
default. Warnings, and what was not fixed or checked, go to standard error.

In a repository it fixes overlays as built, and gives the releases of Flux,
Argo CD, k0s, k3s, kustomize and helmfile their charts' own values, or patches.
Only --pull fetches charts.

The exit status is 0 if all is fixed, 1 if something could not be, and 2 if
some input could not be read.`,
		Example: `  reroot fix --distro k0s csi-driver.yaml | kubectl apply -f -
  reroot fix --distro k0s --diff csi-driver.yaml
  reroot fix --distro k0s --pull -w .
  reroot fix --root /data/kubelet -w manifests/
  helm template ./chart | reroot fix --cluster --emit kustomize`,
		RunE: func(cmd *cobra.Command, paths []string) error { return c.run(cmd, paths) },
	}
	c.target.register(cmd)
	c.helm.register(cmd)
	c.repo.register(cmd)
	c.tally.register(cmd)
	cmd.Flags().BoolVarP(&c.write, "write", "w", false, "edit the files in place")
	cmd.Flags().BoolVar(&c.diff, "diff", false, "print a diff in place of the manifests")
	cmd.Flags().Var(&c.emit, "emit", "what to print: manifests, or kustomize for patches")
	completeFlag(cmd, "emit", c.emit.allowed)
	c.output = outputFlag(cmd, "text", "json")
	return cmd
}

func (c *fixCommand) patches() bool { return c.emit.value == "kustomize" }
func (c *fixCommand) json() bool    { return *c.output == "json" }

func (c *fixCommand) run(cmd *cobra.Command, paths []string) error {
	ctx := cmd.Context()
	if c.patches() && (c.write || c.diff || c.json()) {
		return report.WithHint(errors.New("--emit kustomize prints patches and nothing else"), "leave out -w, --diff and -o json")
	}
	if c.write && (len(paths) == 0 || slices.Contains(paths, "-")) {
		return report.WithHint(errors.New("-w edits files, and standard input is none"), "name files or folders, or leave out -w")
	}
	if err := c.tally.start(&c.target); err != nil {
		return err
	}
	target, err := c.target.one(ctx, c.streams)
	if err != nil {
		return err
	}
	in, err := readInputs(c.streams, paths, c.write, target)
	if err != nil {
		return err
	}
	defer in.close()
	ctx, stop := interruptible(cmd)
	defer stop()
	defer c.repo.close()
	followed := in
	if c.patches() { // which are for the objects as they are given
		followed = &inputs{streams: in.streams, targets: in.targets}
	}
	repository, err := c.repo.open(ctx, followed, c.helm.helm(), func(path string, about chart.About) bool { return about.Umbrella || !in.named(path) })
	if err != nil {
		return err
	}
	for _, path := range in.charts {
		in.fail(path, report.WithHint(errors.New("this is a Helm chart, whose templates are not rendered"),
			"'reroot values' prints its values for a root; or pipe 'helm template' into 'reroot fix'"))
	}

	c.report = fixReport{Version: report.Version, Layout: target.Layout, Files: []fixedFile{}}
	if len(in.texts) > 1 {
		c.joiner = pipeline.NewJoiner(c.out)
	}
	fixer := pipeline.NewFixer(target, c.patches())
	// After this a first interrupt is not heeded, as files that are fixed together must all be written.
	if err := in.each(func(src pipeline.Source) { fixer.Learn(repository.Source(src)) }, func() error {
		fixer.Share(func(shared pipeline.Context) { c.fixRepository(ctx, repository, shared, in) })
		return cmp.Or(context.Cause(ctx), c.canWriteAll())
	}, func(text input) error { return c.fix(fixer, text, repository.Source(text.Source)) }); err != nil {
		return err
	}
	if c.tally.manifests == 0 {
		if in.failed() || len(in.texts) != 1 || in.texts[0].Name != report.Stdin {
			in.failEmpty()
		} else { // a filter passes on what it is given: a chart may render nothing
			c.sayf("note: found no Kubernetes manifest on standard input")
		}
	}
	c.report.Verdict = c.tally.verdict(in)
	if err := c.conclude(); err != nil {
		return err
	}
	if err = exitFor(c.report.Verdict, false); err == nil && c.unprinted != nil {
		return errBroken
	}
	return err
}

// fixRepository fixes releases and overlays in memory. A file that this changes joins the texts, as a chart's values.yaml must.
func (c *fixCommand) fixRepository(ctx context.Context, repository *repo.Repo, shared pipeline.Context, in *inputs) {
	outcome := repository.Fix(ctx, shared)
	c.tally.add(outcome)
	c.csiNodes, c.edits = outcome.CSINodes, map[string]repo.Edit{}
	listed := map[string]bool{}
	for _, text := range in.texts {
		listed[text.Name] = true
	}
	for _, e := range repository.Edits() {
		if c.edits[e.Name] = e; !listed[e.Name] {
			in.texts = append(in.texts, input{Source: pipeline.File(e.Name), found: true, verbatim: true})
		}
	}
}

// canWriteAll looks ahead for what would stop -w halfway, since a base and its patches only work together.
func (c *fixCommand) canWriteAll() error {
	for _, name := range slices.Sorted(maps.Keys(c.edits)) {
		if info, err := os.Stat(name); !c.write || err == nil && !info.Mode().IsRegular() { // a pipe is refused in its turn
			continue
		}
		if now, err := os.ReadFile(name); err != nil || !bytes.Equal(now, c.edits[name].Before) {
			return report.WithHint(fmt.Errorf("%s has changed since it was read, so nothing was written", report.Printable(name)), "run this again")
		}
		if err := manifest.CanReplace(name); err != nil {
			return fmt.Errorf("%s cannot be written, so nothing was: %w", report.Printable(name), err)
		}
	}
	return nil
}

// fix fixes one text, which is src once the repository is fixed. Nothing of it is printed or written unless all of it can be.
func (c *fixCommand) fix(fixer pipeline.Fixer, text input, src pipeline.Source) (err error) {
	if c.write && text.stream {
		return errors.New("-w edits files, and this is a pipe or a device")
	}
	var fixed pipeline.Spool
	defer fixed.Close()
	var outcome pipeline.Outcome
	edit, edited := c.edits[text.Name]
	if text.verbatim {
		_, err = fixed.Write(edit.After)
	} else {
		outcome, err = fixer.Fix(src, pipeline.Output{Text: &fixed, UTF8: !c.write && (c.joiner != nil || c.json())})
	}
	if err != nil {
		return err
	}
	if outcome.Manifests == 0 && text.found && (!edited || !c.write && !c.diff && !c.json()) {
		if c.tally.add(outcome); edited {
			c.unprinted = append(c.unprinted, report.Printable(text.Name))
		}
		return nil
	}
	file := fixedFile{File: text.Name, Changed: outcome.Changed || edited}
	if err := c.deliver(text, &fixed, &file); err != nil {
		return err
	}
	for _, doc := range outcome.Edited {
		c.changes = append(c.changes, kustomize.Change{Object: doc.Object, Edits: doc.Edits})
	}
	c.tally.add(outcome)
	c.report.Files, c.csiNodes = append(c.report.Files, file), append(c.csiNodes, outcome.CSINodes...)
	c.report.Changed = c.report.Changed || file.Changed
	return nil
}

// deliver prints or writes one fixed text, as the flags ask.
func (c *fixCommand) deliver(text input, fixed *pipeline.Spool, file *fixedFile) (err error) {
	out := c.out
	var kept strings.Builder
	if c.json() {
		out = &kept
	}
	switch {
	case c.diff && file.Changed:
		err = writeDiff(out, text.Source, fixed.Source(text.Name))
		file.Diff = kept.String()
	case c.diff || c.write || c.patches():
	case c.joiner != nil && !c.json():
		err = c.joiner.Add(fixed.Reader())
	default:
		_, err = io.Copy(out, fixed.Reader())
		file.Output = kept.String()
	}
	if err == nil && c.write && file.Changed {
		err = manifest.ReplaceFile(text.Name, fixed.Reader())
	}
	return err
}

func writeDiff(w io.Writer, before, after pipeline.Source) error {
	old, err := before.Text()
	if err != nil {
		return err
	}
	updated, err := after.Text()
	if err != nil {
		return err
	}
	return report.Diff(w, before.Name, old, updated)
}

// conclude prints what is left once every text is done.
func (c *fixCommand) conclude() error {
	var err error
	switch {
	case c.json():
		err = report.JSON(c.out, c.report)
	case c.patches() && (c.report.Complete || c.tally.manifests > 0):
		err = kustomize.Patches(c.out, c.changes)
	}
	if !c.json() {
		left := slices.DeleteFunc(slices.Clone(c.report.Findings), func(f report.Finding) bool { return f.Fixed })
		err = errors.Join(err, report.Text(c.err, left))
		for _, file := range c.report.Files {
			if c.write && file.Changed {
				c.sayf("fixed %s", report.Printable(file.File))
			}
		}
	}
	if c.unprinted != nil {
		c.sayf("error: the output lacks the changes to %s, as only manifests are printed: use -w or --diff", report.Some(c.unprinted))
	}
	if len(c.csiNodes) > 0 {
		what := c.csiNodes[0] + " is a CSI node plugin"
		if len(c.csiNodes) > 1 {
			what = fmt.Sprintf("%d CSI node plugins change", len(c.csiNodes))
		}
		c.sayf("warning: %s: a cluster that already ran the unfixed one may hold stranded data; run 'reroot doctor' on its nodes before you apply this", report.Printable(what))
	}
	if !c.json() {
		c.sayLastLine()
	}
	return err
}

// sayLastLine keeps a run that has passed something over from looking like a clean one.
func (c *fixCommand) sayLastLine() {
	manifests := report.Count(c.tally.manifests, "manifest")
	switch r := c.report; {
	case !r.Complete && (c.tally.manifests > 0 || len(r.Findings) > 0):
		c.sayf("%s", incomplete(r.Verdict))
	case !r.Complete: // there are only failures, which have been said
	case r.Summary.NotChecked > 0 || r.Summary.Accepted > 0:
		c.sayf("left: %s in %s", r.Summary, manifests)
	case c.write && !r.Changed && r.Summary == report.Summary{}:
		c.sayf("nothing to fix in %s", manifests)
	}
}
