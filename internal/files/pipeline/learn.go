package pipeline

import (
	"hash/maphash"
	"slices"

	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/rules"
)

// A draft is a verdict that was reached while a part was parsed for its facts,
// with the rest of the input unread. Few verdicts rest on other objects, so most
// drafts stand and spare a second parse. They are far smaller than parsed parts.
type draft struct {
	verdict
	// assumed has an entry for each target.
	assumed []*rules.Assumption
	// sum tells whether the text is still the same, for a file may change
	// between two readings: "fix -w" may be given it under two names.
	sum uint64
}

type draftKey struct {
	file string
	line int
}

// maxDrafts bounds the memory for drafts. Further parts are parsed twice.
const maxDrafts = 50_000

var sumSeed = maphash.MakeSeed()

// Learn reads what a source says about other objects, such as a driver's name.
// It passes over faults, which are reported when the source is judged.
func (j *job) Learn(src Source) {
	j.holdings.names = append(j.holdings.names, src.Name)
	if src.Judged {
		return
	}
	_ = eachPart(src, func(part manifest.Part) ([]*rules.Facts, error) {
		if !j.sieve.MayTeach(part.Text) {
			return rules.Glance(part.Text, j.targets...), nil
		}
		parsed, err := part.Parse()
		if err != nil {
			return nil, err
		}
		j.keepDraft(src.Name, part, parsed)
		var learnt []*rules.Facts
		for _, t := range j.targets {
			t.Facts = nil // they are being added to
			learnt = append(learnt, rules.Learn(object.NewList(parsed.Objects...), t))
		}
		return learnt, nil
	}, func(_ manifest.Encoding, learnt []*rules.Facts) error {
		j.mu.Lock()
		defer j.mu.Unlock()
		for i, facts := range learnt {
			j.targets[i].Facts.Add(facts)
		}
		return nil
	})
	j.sieve = rules.NewSieve(j.targets...) // it may have shown another root
}

func (j *job) keepDraft(file string, part manifest.Part, parsed *manifest.Parsed) {
	targets := slices.Clone(j.targets)
	assumed := make([]*rules.Assumption, len(targets))
	j.mu.Lock()
	full := len(j.drafts) >= maxDrafts
	for i, t := range targets {
		targets[i].Facts, assumed[i] = t.Facts.Assume()
	}
	j.mu.Unlock()
	if full {
		return
	}
	// Which files the input holds is not known yet, so a verdict that asks is no draft.
	asked := false
	ask := func(string) bool { asked = true; return false }
	// An error comes again when the source is judged, if it holds with all the facts.
	if v, err := j.judge(rules.Input{File: file, Has: ask, HasFolder: ask}, part, parsed, targets); err == nil && !asked {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.drafts[draftKey{file, part.Line()}] = &draft{v, assumed, maphash.Bytes(sumSeed, part.Text)}
	}
}

// takeDraft returns the part's draft if it has one that stands, and forgets it.
func (j *job) takeDraft(file string, part manifest.Part) *draft {
	key := draftKey{file, part.Line()}
	j.mu.Lock()
	d := j.drafts[key]
	delete(j.drafts, key)
	j.mu.Unlock()
	if d == nil || d.sum != maphash.Bytes(sumSeed, part.Text) {
		return nil
	}
	for i, t := range j.targets {
		if !d.assumed[i].Holds(t) {
			return nil
		}
	}
	return d
}
