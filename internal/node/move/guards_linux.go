package move

import (
	"fmt"
	"os"
	"path"
	"slices"

	"github.com/reroot-project/reroot/internal/report"
)

// Days may pass between the runs of one move. These checks find what people and
// reboots have done to the node meanwhile.

// holdBroken reports whether someone took the hold away in the middle of the move.
func (m *mover) holdBroken() bool {
	return m.j.State == Applying && m.j.done(stepHold) && !m.j.used() && !exists(m.j.Hold)
}

// disksPresent refuses to take the directory under an absent disk for the disk.
func (m *mover) disksPresent(sides ...side) error {
	for _, t := range m.j.Copies {
		if t.Disk != "" {
			sides = append(sides, side{Place: Place{Data: t.From}, Disk: t.Disk})
		}
	}
	for _, s := range sides {
		if mounted, err := m.machine.mounted(s.Disk); err != nil {
			return err
		} else if !mounted {
			return report.WithHint(fmt.Errorf("nothing is mounted at %s, which holds %s", s.Disk, s.Data), "mount that disk and run this again")
		}
	}
	return nil
}

// marked reports whether the target is the one that this move claimed. An
// unreadable mark proves nothing.
func (m *mover) marked() bool {
	id, _ := os.ReadFile(path.Join(m.j.To.Data, markName))
	return string(id) == m.j.ID
}

func (m *mover) unmarked(hint string) error {
	return report.WithHint(fmt.Errorf("%s lacks this move's mark, %s, so it may not hold the copy", m.j.To.Data, markName), "%s", hint)
}

// checkApart fails if the old directory has been linked or bound to the new one.
// Deleting either copy would then delete both.
func (m *mover) checkApart() error {
	j := m.j
	if !j.copies() || j.From.Data == j.To.Path || j.Drops != nil && !j.unbound() {
		return nil
	}
	same, err := m.machine.same(j.From.Data, j.To.Data)
	if same {
		return report.WithHint(fmt.Errorf("%s now shows %s, and not the old copy", j.From.Data, j.To.Data),
			"remove that link or mount, and run this again")
	}
	return err
}

// unbound reports whether the bind that is dropped is away, so that its name shows the target.
func (j *journal) unbound() bool { return j.done(stepMount) && !slices.Contains(j.Undone, stepDiscard) }

// checkTwo fails if a transfer's two sides are one directory.
func (m *mover) checkTwo(t transfer) error {
	same, err := m.machine.same(t.From, t.To)
	if same {
		return report.WithHint(fmt.Errorf("%s and %s are one directory", t.From, t.To),
			"remove the link or mount that joins them, and run this again")
	}
	return err
}

// checkAnswering fails if a place of the journal's is on a dead mount, where any other check would hang.
func (m *mover) checkAnswering() error {
	j, guard := m.j, m.Guard()
	places := []string{defaultRoot, j.From.Root, j.From.Data, j.To.Root, j.To.Data}
	for _, t := range j.Copies {
		places = append(places, t.From)
	}
	for _, place := range places {
		if err := guard(place); err != nil {
			return err
		}
	}
	return nil
}

// checkOldCopy fails if the old copy was deleted by hand.
func (m *mover) checkOldCopy(hint string) error {
	j := m.j
	old := j.From.Data
	if old == j.To.Path && (j.done(stepSetAside) || exists(j.Aside)) {
		old = j.Aside
	}
	if j.Populated && j.copies() && !exists(path.Join(old, "pods")) {
		return report.WithHint(fmt.Errorf("the old copy is gone from %s", old), "%s", hint)
	}
	return nil
}
