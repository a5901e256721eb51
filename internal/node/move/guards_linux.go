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
	return m.j.State == Applying && m.j.done(stepHold) && !m.j.used() && m.j.lostHold() != ""
}

// disksPresent refuses to take the directory under an absent disk for the disk.
func (m *mover) disksPresent(on ...func(*leg) side) error {
	var sides []side
	for _, l := range m.j.everyLeg() {
		for _, sideOf := range on {
			sides = append(sides, sideOf(l))
		}
		for _, t := range l.Copies {
			if t.Disk != "" {
				sides = append(sides, side{Place: Place{Data: t.From}, Disk: t.Disk})
			}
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
func (m *mover) marked(l *leg) bool {
	id, _ := os.ReadFile(path.Join(l.To.Data, markName))
	return string(id) == m.j.ID || l.Identity != "" && m.j.used() && l.Identity == identity(l.To.Data)
}

// checkMarks fails if a target that was claimed may no longer be the same.
func (m *mover) checkMarks(hint string) error {
	return each(m.j.legs((*leg).copies, m.j.claimed), func(l *leg) error {
		if m.marked(l) {
			return nil
		}
		return report.WithHint(fmt.Errorf("%s lacks this move's mark, %s, so it may not hold the copy", l.To.Data, markName), "%s", hint)
	})
}

// checkApart fails if the old directory has been linked or bound to the new one.
// Deleting either copy would then delete both.
func (m *mover) checkApart() error {
	return each(m.j.legs((*leg).copies), func(l *leg) error {
		if l.From.Data == l.To.Path || l.Drops != nil && !m.j.unbound() {
			return nil
		}
		same, err := m.machine.same(l.From.Data, l.To.Data)
		if same {
			return report.WithHint(fmt.Errorf("%s now shows %s, and not the old copy", l.From.Data, l.To.Data),
				"remove that link or mount, and run this again")
		}
		return err
	})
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
	places := []string{defaultRoot}
	for _, l := range j.everyLeg() {
		places = append(places, l.From.Root, l.From.Data, l.To.Root, l.To.Data)
		for _, t := range l.Copies {
			places = append(places, t.From)
		}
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
	return each(m.j.legs((*leg).copies), func(l *leg) error {
		old, witness := l.From.Data, l.Witness
		if old == l.To.Path && (m.j.done(stepSetAside) || exists(l.Aside)) {
			old = l.Aside
		}
		if l.isRoot() {
			witness = "pods"
		}
		if l.Populated && !exists(path.Join(old, witness)) {
			return report.WithHint(fmt.Errorf("the old copy is gone from %s", old), "%s", hint)
		}
		return nil
	})
}
