package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime"
	"slices"

	"golang.org/x/term"

	"github.com/reroot-project/reroot/internal/files/chart"
	"github.com/reroot-project/reroot/internal/files/pipeline"
	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/rules"
)

// An input is one text that check or fix was given.
type input struct {
	pipeline.Source
	// found is set for a file that was not named, but found in a folder.
	found bool
	// stream is set for what cannot be written back: standard input or a pipe.
	stream bool
	// verbatim is set for a file that is only there because a release or an overlay reads it.
	verbatim bool
}

// inputs are what the PATH arguments stand for.
type inputs struct {
	streams
	// paths are the arguments themselves.
	paths []string
	texts []input
	// packed are the archives that were found in a folder, and charts all other charts.
	charts, packed []string
	spools         []*pipeline.Spool
	// targets tell which kubelet paths matter in a file that cannot be parsed.
	targets []rules.Target
	// gaps name the files and folders that were passed over, and may matter.
	gaps []report.Finding
	// failures are why something could not be read. Each has been said.
	failures []report.Failure
}

func (in *inputs) failed() bool { return in.failures != nil }

// readInputs finds the texts. If the command is to write them, it leaves out
// links that lead out of a folder. The caller must close the result.
func readInputs(s streams, paths []string, write bool, targets ...rules.Target) (*inputs, error) {
	in := &inputs{streams: s, paths: paths, targets: targets}
	if len(paths) == 0 {
		if f, ok := s.in.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
			return nil, report.WithHint(errors.New("no input"), "name files or folders, or pipe manifests in")
		}
		paths = []string{"-"}
	}
	for _, path := range paths {
		if err := in.add(path, write); err != nil {
			in.fail(path, err)
		}
	}
	seen := map[string]bool{}
	in.texts = slices.DeleteFunc(in.texts, func(t input) bool {
		repeated := seen[t.Name]
		seen[t.Name] = true
		return repeated
	})
	// What was passed over in a folder may have been named too.
	in.gaps = slices.DeleteFunc(in.gaps, func(f report.Finding) bool { return in.named(f.File) })
	in.packed = slices.DeleteFunc(in.packed, in.named)
	return in, nil
}

// named reports whether a file or a folder is one of the arguments.
func (in *inputs) named(name string) bool {
	return slices.ContainsFunc(in.paths, func(path string) bool { return sameFile(path, name) })
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func (in *inputs) add(path string, write bool) error {
	if path == "-" {
		return in.addStream(report.Stdin, in.in)
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return in.addFolder(path, write)
	case !info.Mode().IsRegular():
		pipe, err := os.Open(path)
		if err != nil {
			return err
		}
		defer pipe.Close()
		return in.addStream(path, pipe)
	case chart.Is(path):
		in.charts = append(in.charts, path)
	default:
		in.texts = append(in.texts, input{Source: pipeline.File(path)})
	}
	return nil
}

func (in *inputs) addStream(name string, r io.Reader) error {
	spool := new(pipeline.Spool)
	in.spools = append(in.spools, spool)
	if _, err := io.Copy(spool, r); err != nil {
		return err
	}
	in.texts = append(in.texts, input{Source: spool.Source(name), stream: true})
	return nil
}

func (in *inputs) addFolder(folder string, write bool) error {
	listing, err := pipeline.List(folder)
	if err != nil {
		return err
	}
	for _, link := range listing.Outside {
		if info, err := os.Stat(link); err == nil && !info.IsDir() && !write {
			listing.Files = append(listing.Files, link)
		} else {
			in.gaps = append(in.gaps, pipeline.Gap(report.Warning, link, "this link leads out of the folder, and was passed over", "name it on the command line"))
		}
	}
	for _, name := range listing.Templates {
		in.gaps = append(in.gaps, pipeline.Unparsed(pipeline.File(name), in.targets...)...)
	}
	in.gaps = append(in.gaps, listing.Gaps...)
	for _, name := range listing.Files {
		in.texts = append(in.texts, input{Source: pipeline.File(name), found: true})
	}
	in.charts, in.packed = append(in.charts, listing.Charts...), append(in.packed, listing.Packed...)
	return nil
}

func (in *inputs) close() {
	for _, spool := range in.spools {
		spool.Close()
	}
}

// each calls learn for every text, then learnt, and then run for every text. It says which cannot be read, and goes on.
func (in *inputs) each(learn func(pipeline.Source), learnt func() error, run func(input) error) error {
	// Little stays alive between documents, so the collector would run all the
	// time. This block is never touched and takes no memory, but counts as heap.
	ballast := make([]byte, 16<<20)
	defer runtime.KeepAlive(ballast)
	for _, text := range in.texts {
		learn(text.Source)
	}
	if err := learnt(); err != nil {
		return err
	}
	for _, name := range in.packed {
		in.gaps = append(in.gaps, pipeline.Gap(report.Warning, name, "this packed chart was not rendered", "give it to 'reroot check' by its name"))
	}
	for _, text := range in.texts {
		if err := run(text); text.found && pipeline.Forgivable(text.Source, err) {
			in.sayf("note: %s is no manifest, and was passed over (%s)", report.Printable(text.Name), report.Printable(err.Error()))
			in.gaps = append(in.gaps, pipeline.Unparsed(text.Source, in.targets...)...)
		} else if err != nil {
			in.fail(text.Name, err)
		}
	}
	return nil
}

// fail says why a text could not be read, and where.
func (in *inputs) fail(name string, err error) {
	failure := report.Failure{File: name}
	place, cause := name, err.Error()
	if syntax, ok := errors.AsType[*object.SyntaxError](err); ok {
		place, cause = fmt.Sprintf("%s:%d", name, syntax.Line), report.Printable(syntax.Cause)
		failure.Line, failure.Column = syntax.Line, syntax.Column
		if syntax.Column > 0 {
			place += fmt.Sprintf(":%d", syntax.Column)
		}
	} else if onPath, ok := err.(*fs.PathError); ok && onPath.Path == name { //nolint:errorlint // a wrapped one has more to say
		cause = onPath.Err.Error()
	}
	failure.Message = cause
	in.failures = append(in.failures, failure)
	if manifest.IsTemplate(err) {
		err = report.WithHint(err, "pipe in the output of 'helm template', or give the chart's folder to 'reroot check' or 'reroot values'")
	}
	in.sayf("reroot: %s: %s%s", report.Printable(place), cause, report.HintLines(err))
}

// failEmpty fails a run whose input held nothing to judge, since passing for
// that would hide a wrong path or a failed pipe.
func (in *inputs) failEmpty() {
	if in.failed() {
		return // that is why
	}
	err := report.WithHint(errors.New("found no Kubernetes manifest in the input"),
		"a manifest has an apiVersion and a kind; in a folder, its name ends in .yaml, .yml or .json")
	in.failures = append(in.failures, report.Failure{Message: err.Error()})
	in.sayf("reroot: %s", report.Explain(err))
}
