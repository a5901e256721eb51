package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reroot-project/reroot/internal/files/pipeline"
	"github.com/reroot-project/reroot/internal/report"
)

// A tally gathers what a run of check or fix has found.
type tally struct {
	acceptFlags []string
	accept      []report.Acceptance

	manifests int
	findings  []report.Finding
	unknown   pipeline.Unknown
}

func (t *tally) register(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&t.acceptFlags, "accept", nil, "accept one rule's findings for one object, as `RULE:KIND/[NAMESPACE/]NAME` or RULE:FILE (repeatable)")
}

// start reads --accept, and has the target's flags heed it and report to t.
func (t *tally) start(target *targetFlags) (err error) {
	if t.accept, err = parseAccept(report.AcceptableIn(report.Check), t.acceptFlags); err != nil {
		return err
	}
	target.accept, target.gap = t.accept, func(f report.Finding) { t.findings = append(t.findings, f) }
	return nil
}

func (t *tally) add(o pipeline.Outcome) {
	t.manifests, t.findings = t.manifests+o.Manifests, append(t.findings, o.Findings...)
	t.unknown.Add(o.Unknown)
}

// verdict sums up the run, once every input is done.
func (t *tally) verdict(in *inputs) report.Verdict {
	t.findings = append(t.findings, in.gaps...)
	for i, f := range t.findings {
		switch a := report.AcceptanceOf(f); {
		case f.Severity != report.Warning || f.Accepted != "" || a.Object == "":
		// The engine has applied the flags to documents, and knows nothing of whole files.
		case slices.ContainsFunc(t.accept, func(a report.Acceptance) bool { return a.Covers(f) }):
			t.findings[i].Accepted = report.ByFlag
		case f.Rule == report.RuleNotChecked:
			t.findings[i].Remedy = strings.TrimSpace(f.Remedy + "\nif you know it to be sound, add --accept " + report.ShellWord(a.String()))
		}
	}
	return report.NewVerdict(slices.Concat(t.findings, t.unknown.Findings(), t.idleFlags(in)), in.failures)
}

// idleFlags warns of each --accept that accepts nothing: it is mistyped, or would hide a later finding.
func (t *tally) idleFlags(in *inputs) (found []report.Finding) {
	for _, a := range t.accept {
		used := slices.ContainsFunc(t.findings, func(f report.Finding) bool { return f.Accepted != "" && a.Covers(f) })
		if used || in.failed() { // its object may be in what could not be read
			continue
		}
		var open []string
		for _, f := range t.findings {
			if of := report.AcceptanceOf(f); f.Accepted == "" && f.Severity != report.Note && f.Rule != report.RuleAcceptance && of.Object != "" {
				open = append(open, of.String())
			}
		}
		remedy := "leave it out"
		if open != nil {
			remedy += ", or did you mean --accept " + report.ShellWord(report.Nearest(a.String(), open))
		}
		found = append(found, report.Finding{Rule: report.RuleAcceptance, Severity: report.Warning, Remedy: remedy,
			Message: "--accept " + a.String() + " matches no error or warning"})
	}
	return found
}

// incomplete is the last line of a run that exits with status 2. It has no counts, which would read as a verdict.
func incomplete(v report.Verdict) string {
	var files []string
	for _, f := range v.Failures {
		if f.File != "" {
			files = append(files, report.Printable(f.File))
		}
	}
	if files == nil {
		return "incomplete: there was no manifest to judge"
	}
	return "incomplete: " + report.Some(files) + " could not be judged"
}

// exitFor is the end of a command that has reported its verdict.
func exitFor(v report.Verdict, strict bool) error {
	switch {
	case !v.Complete:
		return errReported
	case report.Broken(v.Findings), strict && slices.ContainsFunc(v.Findings, isOpenWarning):
		return errBroken
	}
	return nil
}

func isOpenWarning(f report.Finding) bool { return f.Severity == report.Warning && f.Accepted == "" }
