// Package pipeline runs the engine over manifest files, a document at a time and
// on every core, so that memory follows the largest document and not the file.
//
// Make a [Job], let it [Job.Learn] every source, and then [Job.Run] each.
package pipeline

import (
	"bytes"
	"cmp"
	"io"
	"slices"

	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/rules"
)

// A Job judges one input, which may be many files, for one or more targets.
type Job struct {
	targets []rules.Target
	sieve   rules.Sieve
}

// NewJob returns a job for these targets. Only the first one's edits are made.
func NewJob(targets ...rules.Target) *Job {
	j := &Job{slices.Clone(targets), rules.NewSieve(targets...)}
	for i := range j.targets {
		j.targets[i].Facts = new(rules.Facts)
	}
	return j
}

// Learn reads what a source says about other objects, such as a driver's name.
// It passes over faults, which Run reports.
func (j *Job) Learn(src Source) {
	_ = eachPart(src, func(part manifest.Part) ([]*rules.Facts, error) {
		if !j.sieve.MayTeach(part.Text) {
			return nil, nil
		}
		parsed, err := part.Parse()
		if err != nil {
			return nil, err
		}
		var learnt []*rules.Facts
		for _, t := range j.targets {
			t.Facts = nil // they are being added to
			learnt = append(learnt, rules.Learn(object.NewList(parsed.Objects...), t))
		}
		return learnt, nil
	}, func(_ manifest.Encoding, learnt []*rules.Facts) error {
		for i, facts := range learnt {
			j.targets[i].Facts.Add(facts)
		}
		return nil
	})
	j.sieve = rules.NewSieve(j.targets...) // it may have shown another root
}

// An Outcome is what a job found in one source.
type Outcome struct {
	// Manifests counts the documents that are Kubernetes objects or Lists.
	Manifests int
	Findings  []report.Finding
	// Changed is set if the fixed text differs from the source's.
	Changed bool
	// CSINodes names the CSI node plugins that the edits change.
	CSINodes []string
}

// An Output takes what fixing a source gives. After an error it holds only a
// part of that, and must be thrown away.
type Output struct {
	// Text takes the fixed text: in the source's encoding or, if UTF8 is set, in
	// UTF-8 with no byte order mark.
	Text io.Writer
	UTF8 bool
	// Edited, if set, is given each document that has edits.
	Edited func(doc *object.Node, edits []object.Op)
}

// Run judges a source and, if out is not nil, fixes it. A fault in the text is
// an [*object.SyntaxError].
func (j *Job) Run(src Source, out *Output) (Outcome, error) {
	var all Outcome
	first := true
	err := eachPart(src, func(part manifest.Part) (partOutcome, error) {
		return j.part(src.Name, part, out != nil)
	}, func(encoding manifest.Encoding, o partOutcome) error {
		all.Manifests, all.Changed = all.Manifests+o.Manifests, all.Changed || o.Changed
		all.Findings, all.CSINodes = append(all.Findings, o.Findings...), append(all.CSINodes, o.CSINodes...)
		if out == nil {
			return nil
		}
		for i, edits := range o.edits {
			if edits != nil && out.Edited != nil {
				out.Edited(o.objects[i], edits)
			}
		}
		if out.UTF8 {
			encoding = manifest.Encoding{}
		}
		text := encoding.Encode(o.text)
		if first {
			text, first = append(encoding.Mark(), text...), false
		}
		_, err := out.Text.Write(text)
		return err
	})
	return all, err
}

type partOutcome struct {
	Outcome
	text []byte
	// objects and their edits are kept only if there is an edit.
	objects []*object.Node
	edits   [][]object.Op
}

func (j *Job) part(file string, part manifest.Part, fix bool) (partOutcome, error) {
	o := partOutcome{text: part.Text}
	if kind := part.Skim(); kind != "" && !j.sieve.MayConcern(kind, part.Text) {
		o.Manifests = 1
		return o, nil
	}
	parsed, err := part.Parse()
	if err != nil {
		return o, err
	}
	edits := make([][]object.Op, len(parsed.Objects))
	for i, obj := range parsed.Objects {
		if !rules.IsManifest(obj) {
			continue
		}
		o.Manifests++
		for _, t := range j.targets {
			result := rules.Review(obj, t)
			o.Findings = append(o.Findings, placed(file, parsed, i, result.Findings, fix)...)
			if fix && edits[i] == nil {
				edits[i], o.CSINodes = result.Edits(), append(o.CSINodes, result.CSINodes...)
			}
		}
	}
	if slices.ContainsFunc(edits, func(ops []object.Op) bool { return ops != nil }) {
		o.text, err = parsed.Apply(edits)
		o.Changed, o.objects, o.edits = !bytes.Equal(o.text, part.Text), parsed.Objects, edits
	}
	return o, err
}

// placed gives findings their places in the file, and puts them in its order.
func placed(file string, parsed *manifest.Parsed, doc int, findings []rules.Finding, fix bool) []report.Finding {
	if findings == nil {
		return nil
	}
	paths := make([]object.Path, len(findings))
	for i, f := range findings {
		paths[i] = f.Path
	}
	out := make([]report.Finding, len(findings))
	for i, r := range parsed.Regions(doc, paths) {
		f := findings[i].Finding
		f.File, f.Line, f.Column, f.EndLine, f.EndColumn = file, r.Line, r.Column, r.EndLine, r.EndColumn
		f.Fixed = fix && findings[i].Edits != nil
		out[i] = f
	}
	slices.SortStableFunc(out, func(a, b report.Finding) int { return cmp.Or(a.Line-b.Line, a.Column-b.Column) })
	return out
}
