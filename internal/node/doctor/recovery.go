package doctor

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// A Recovery says which rescue [Restore] or [RemoveOriginals] works from.
type Recovery struct {
	// Dir is the absolute path that [Rescue] was given.
	Dir string
	// Apply, unless set, changes nothing.
	Apply bool
	// Log gets the progress of copies.
	Log io.Writer
}

// A State is what has become of one copy, or of its originals.
type State string

const (
	planned  State = "planned"
	restored State = "restored"
	removed  State = "removed"
	// done was restored by an earlier run, and superseded has a later copy of the same files.
	done       State = "done"
	superseded State = "superseded"
	// skipped and refused have a finding that says why. Only the second is a fault.
	skipped State = "skipped"
	refused State = "refused"
)

// An Outcome is the result for one copy, or for one folder of originals.
type Outcome struct {
	// Volume is the one that the copy goes into, or that the originals lie at.
	host.Volume
	Copy  string `json:"copy,omitempty"`
	State State  `json:"state"`
	// Usage is what is added or removed.
	host.Usage
	// Present counts the files that the volume had already, and Clashes names those that it has otherwise.
	Present int64    `json:"present,omitempty"`
	Clashes []string `json:"clashes,omitempty"`
}

// Recovered is the result of [Restore] and of [RemoveOriginals].
type Recovered struct {
	Version  int              `json:"version"`
	Applied  bool             `json:"applied"`
	Copies   []Outcome        `json:"copies"`
	Findings []report.Finding `json:"findings"`

	removing bool
	dir      string
}

// Incomplete reports whether something failed, or some place could not be searched.
func (r Recovered) Incomplete() bool {
	return slices.ContainsFunc(r.Findings, func(f report.Finding) bool {
		return f.Rule == report.RuleRecoveryFailed || f.Rule == report.RuleNotChecked
	})
}

func (r Recovered) has(state State) bool {
	return slices.ContainsFunc(r.Copies, func(c Outcome) bool { return c.State == state })
}

func removeCommand(dir string) string {
	return "reroot rescue --remove-originals " + report.ShellWord(dir) + " --apply"
}

func restoreCommand(dir string) string {
	return "reroot rescue --restore " + report.ShellWord(dir) + " --apply"
}

// Text writes the result for people.
func (r Recovered) Text(w io.Writer) error {
	var b strings.Builder
	line := func(format string, args ...any) { b.WriteString(report.Printable(fmt.Sprintf(format, args...)) + "\n") }
	for _, c := range r.Copies {
		switch what := amount(c.Usage); {
		case c.State == done:
			line("%s was restored before", c.Copy)
		case c.State == superseded:
			line("%s is left out, as a later copy has the same volume's files", c.Copy)
		case c.State == skipped || c.State == refused:
		case r.removing:
			line("%s: %s %s", subject(c.Volume), what, map[State]string{planned: "to remove", removed: "removed"}[c.State])
			line("  from %s", c.Path)
			line("  copy %s", c.Copy)
		default:
			line("%s: %s %s, %d there already", subject(c.Volume), what, map[State]string{planned: "to restore", restored: "restored and verified"}[c.State], c.Present)
			line("  from %s", c.Copy)
			line("  to   %s", c.Path)
		}
	}
	if err := report.Text(&b, r.Findings); err != nil {
		return err
	}
	switch whole := !report.Broken(r.Findings) && !r.Incomplete(); {
	case r.has(planned):
		line("Nothing was changed. Add --apply to do this.")
	case r.has(removed):
		line("The copies are now the only ones. Once the driver is fixed, and an idle pod on this node mounts the volume: %s", restoreCommand(r.dir))
	case r.has(restored) && whole:
		line("Start the workload. The copies are unchanged: delete them once it has proved its data.")
	case r.removing && len(r.Copies) == 0 && whole:
		line("No stranded data is left on this node.")
	}
	_, err := io.WriteString(w, b.String())
	return err
}
