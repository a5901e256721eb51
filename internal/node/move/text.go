package move

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

func (p Place) String() string {
	if p.Root == p.Data {
		return p.Root
	}
	return p.Root + " (data in " + p.Data + ")"
}

// Text writes the result for people. Steps are listed unless this run has just logged them.
func (r *Result) Text(w io.Writer) error {
	var b strings.Builder
	line := func(format string, args ...any) { b.WriteString(report.Printable(fmt.Sprintf(format, args...)) + "\n") }
	if !r.Changed && r.State != Unchanged && r.State != Applied && r.To.Root != "" {
		r.writePlan(line)
	}
	if _, err := io.WriteString(w, b.String()); err != nil {
		return err
	}
	if err := report.Text(w, r.Findings); err != nil {
		return err
	}
	if b.Reset(); len(r.Findings) > 0 {
		line("")
	}
	for sentence := range strings.SplitSeq(r.summary(), "\n") {
		line("%s", sentence)
	}
	_, err := io.WriteString(w, b.String())
	return err
}

func (r *Result) writePlan(line func(string, ...any)) {
	line("From:    %s", r.From)
	line("To:      %s", r.To)
	if r.Service != "" {
		line("Service: %s (%s)", r.Service, r.Installer)
	}
	heading := func(title string, n int) {
		if n > 0 {
			line("")
			line("%s:", title)
		}
	}
	heading("Sizes", len(r.Trees))
	r.writeTrees(line)
	heading("Checks passed", len(r.Checks))
	for _, check := range r.Checks {
		line("  %s", check)
	}
	heading("Steps", len(r.Steps))
	for i, step := range r.Steps {
		if step.Done {
			step.Title += " (done)"
		}
		line("  %2d. %s", i+1, step.Title)
	}
	heading("Files", len(r.Files))
	for _, file := range r.Files {
		line("  %s %s", file.Action, file.Path)
		for content := range strings.Lines(file.Content) {
			line("%s", strings.TrimRight("      "+content, " \n"))
		}
	}
	line("")
}

func (r *Result) writeTrees(line func(string, ...any)) {
	var rows [][]string
	var flags []string
	for _, t := range r.Trees {
		size, fate := host.FormatBytes(t.Bytes), "stays on "+t.Disk
		if t.Moves() {
			fate = "goes to " + t.To
		} else if flag := flagOf[t.Holds]; t.Unknown == "" && slices.ContainsFunc(r.Trees, func(moved Tree) bool { return moved.Moves() && moved.Disk != t.Disk }) {
			flags = append(flags, flag)
		}
		if t.Unknown != "" {
			size, fate = "unknown", t.Unknown
		}
		rows = append(rows, []string{"  " + t.Holds.Words(), t.Name, size, fate})
	}
	var table strings.Builder
	_ = report.Table(&table, rows, nil) // a Builder takes all
	for row := range strings.Lines(table.String()) {
		line("%s", strings.TrimSuffix(row, "\n"))
	}
	if len(flags) > 0 && !r.undoing && !r.unbinding {
		line("  What stays is not freed. To move it too, add %s.", report.And(flags))
	}
}

var flagOf = map[binds.Holds]string{binds.Kubelet: "--data", binds.Runtime: "--runtime-data", binds.Logs: "--log-data"}

const preparedHint = "run the same move with --apply, or delete the early copy with 'reroot move --rollback'"

// places says where the root is before or after the move, and where the other trees are.
func (r *Result) places(after bool) string {
	text := r.From.String()
	if after {
		text = r.To.String()
	}
	trees := r.Trees
	if r.there != nil {
		trees = r.there
	}
	var others []string
	for _, t := range trees {
		at := t.From
		if after {
			at = t.To
		}
		if !t.Holds.OfRoot() && at != "" {
			others = append(others, t.Holds.Words()+" in "+at)
		}
	}
	if others != nil {
		text += ", with " + report.And(others)
	}
	return text
}

func (r *Result) summary() string {
	switch r.State {
	case Planned:
		return "Nothing was changed. Add --apply to take these steps."
	case Refused:
		if r.undoing {
			return "The rollback of this move was refused. Nothing was changed."
		}
		return "Refused. Nothing was changed."
	case Applied:
		next := ""
		if r.journalled {
			next = "\n'reroot move --finish' deletes what was kept for 'reroot move --rollback'."
		}
		if !r.Changed {
			return fmt.Sprintf("The root is already %s. Nothing was changed.%s", r.places(true), next)
		}
		return fmt.Sprintf("The root is %s.%s", r.places(true), next)
	case Prepared:
		return "An early copy is made, and nothing else has changed.\nTo go on, " + preparedHint + "."
	case Unbound:
		return "The bind and its units are gone."
	case RolledBack:
		return fmt.Sprintf("Rolled back. The root is %s.", r.places(false))
	case Finished:
		return fmt.Sprintf("Finished. The root is %s.", r.places(true))
	case Unchanged:
		if r.unbinding {
			return "There is no bind of reroot's to take away. Nothing was changed."
		} else if r.To.Root == "" {
			return "No move is under way. Nothing was changed."
		}
		return fmt.Sprintf("The root is already %s. Nothing was changed.", r.places(true))
	}
	return fmt.Sprintf("The move to %s stopped while %s.", r.places(true), strings.ReplaceAll(string(r.State), "-", " "))
}
