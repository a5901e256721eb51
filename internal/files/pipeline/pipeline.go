// Package pipeline runs the engine over manifest files, a document at a time and
// on every core, so that memory follows the largest document and not the file.
//
// Make a [Checker] or a [Fixer], let it Learn every source, and then
// [Checker.Check] or [Fixer.Fix] each.
package pipeline

import (
	"bytes"
	"io"
	"slices"
	"sync"

	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/rules"
)

// A Checker judges one input, which may be many files, for one or more targets.
type Checker struct{ *job }

// NewChecker returns a Checker for these targets.
func NewChecker(targets ...rules.Target) Checker { return Checker{newJob(targets...)} }

// Check judges a source. A fault in the text is an [*object.SyntaxError].
func (c Checker) Check(src Source) (Outcome, error) {
	return c.run(src, func(manifest.Encoding, []byte) error { return nil })
}

// A Fixer fixes one input, which may be many files, for one target.
type Fixer struct{ *job }

// NewFixer returns a Fixer for this target. If keepEdits is set, its outcomes
// hold every edited document, and so its memory grows with the input.
func NewFixer(target rules.Target, keepEdits bool) Fixer {
	j := newJob(target)
	j.fix, j.keepEdits = true, keepEdits
	return Fixer{j}
}

// An Output takes a fixed text: in the source's encoding or, if UTF8 is set, in
// UTF-8 with no byte order mark.
type Output struct {
	Text io.Writer
	UTF8 bool
}

// Fix judges and fixes a source. A fault in the text is an [*object.SyntaxError].
// After an error the output holds only a part, and must be thrown away.
func (f Fixer) Fix(src Source, out Output) (Outcome, error) {
	first := true
	return f.run(src, func(encoding manifest.Encoding, text []byte) error {
		if out.UTF8 {
			encoding = manifest.Encoding{}
		}
		if text = encoding.Encode(text); first {
			text, first = append(encoding.Mark(), text...), false
		}
		_, err := out.Text.Write(text)
		return err
	})
}

// An Outcome is what was found in one source.
type Outcome struct {
	// Manifests counts the documents that are Kubernetes objects or Lists.
	Manifests int
	Findings  []report.Finding
	// Unknown is for one note at the end of the whole run.
	Unknown Unknown
	// Changed is set if the fixed text differs from the source's.
	Changed bool
	// CSINodes names the CSI node plugins that the edits change.
	CSINodes []string
	// Edited is filled only by a Fixer that keeps edits.
	Edited []Edited
}

// Edited is a document as it was, and the edits that fix it.
type Edited struct {
	Object *object.Node
	Edits  []object.Op
}

type job struct {
	targets  []rules.Target
	sieve    rules.Sieve
	holdings holdings
	// fix is set only in a job with one target.
	fix, keepEdits bool

	// mu guards the drafts, and the targets' facts while they are learnt.
	mu     sync.Mutex
	drafts map[draftKey]*draft
}

func newJob(targets ...rules.Target) *job {
	j := &job{targets: slices.Clone(targets), sieve: rules.NewSieve(targets...), drafts: map[draftKey]*draft{}}
	for i := range j.targets {
		j.targets[i].Facts = new(rules.Facts)
	}
	return j
}

// run gives write the text of each part, fixed if the job fixes, in the source's order.
func (j *job) run(src Source, write func(manifest.Encoding, []byte) error) (Outcome, error) {
	type done struct {
		Outcome
		text []byte
	}
	var all Outcome
	err := eachPart(src, func(part manifest.Part) (done, error) {
		v, err := j.verdict(src, part)
		text := v.patch.Apply(part.Text)
		v.Changed = !bytes.Equal(text, part.Text)
		return done{v.Outcome, text}, err
	}, func(encoding manifest.Encoding, d done) error {
		all.Manifests, all.Changed = all.Manifests+d.Manifests, all.Changed || d.Changed
		all.Findings = append(all.Findings, d.Findings...)
		all.Unknown.Add(d.Unknown)
		all.CSINodes = append(all.CSINodes, d.CSINodes...)
		all.Edited = append(all.Edited, d.Edited...)
		return write(encoding, d.text)
	})
	return all, err
}

// verdict judges a part by all the facts, and parses it only if it must.
func (j *job) verdict(src Source, part manifest.Part) (verdict, error) {
	file := src.Name
	if src.Judged {
		return count(part)
	}
	if d := j.takeDraft(file, part); d != nil {
		return d.verdict, nil
	}
	if apiVersion, kind := part.Skim(); kind != "" {
		if result, ok := j.sieve.Settle(apiVersion, kind, part.Text); ok {
			return verdict{Outcome: Outcome{Manifests: 1, Unknown: unknownIn(file, part, result.Unknown)}}, nil
		}
	}
	parsed, err := part.Parse()
	if err != nil {
		return verdict{}, err
	}
	return j.judge(j.holdings.input(file), part, parsed, j.targets)
}

func count(part manifest.Part) (v verdict, _ error) {
	if _, kind := part.Skim(); kind != "" {
		return verdict{Outcome: Outcome{Manifests: 1}}, nil
	}
	parsed, err := part.Parse()
	if err != nil {
		return v, err
	}
	v.Manifests = len(slices.DeleteFunc(parsed.Objects, func(obj *object.Node) bool { return !rules.IsManifest(obj) }))
	return v, nil
}

// A Context is what a job has learnt, for a caller that judges some documents itself.
type Context struct {
	// Targets have the facts of the input. What is added to them counts when the sources are judged.
	Targets []rules.Target
	Input   func(file string) rules.Input
}

// Share calls judge with what has been learnt. It comes after the last Learn.
func (j *job) Share(judge func(Context)) {
	judge(Context{j.targets, j.holdings.input})
	j.sieve = rules.NewSieve(j.targets...)
}
