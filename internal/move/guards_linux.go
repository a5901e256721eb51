package move

import (
	"fmt"
	"os"
	"path"
)

// Days may pass between the runs of one move. These checks find what people and
// reboots have done to the node meanwhile.

// holdBroken reports whether someone took the hold away in the middle of the move.
func (m *mover) holdBroken() bool {
	return m.j.State == Applying && m.j.done(stepHold) && !m.j.used() && !exists(m.j.Hold)
}

// disksPresent refuses to take the directory under an absent disk for the disk.
func (m *mover) disksPresent(sides ...side) error {
	for _, s := range sides {
		if mounted, err := m.machine.mounted(s.Disk); err != nil {
			return err
		} else if !mounted {
			return fmt.Errorf("nothing is mounted at %s, which holds %s\nhint: mount that disk and run this again", s.Disk, s.Data)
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
	return fmt.Errorf("%s lacks this move's mark, %s, so it may not hold the copy\nhint: %s", m.j.To.Data, markName, hint)
}

// checkApart fails if the old directory has been linked or bound to the new one.
// Deleting either copy would then delete both.
func (m *mover) checkApart() error {
	j := m.j
	if !j.copies() || j.From.Data == j.To.Path {
		return nil
	}
	same, err := m.machine.same(j.From.Data, j.To.Data)
	if same {
		return fmt.Errorf("%s now shows %s, and not the old copy\nhint: remove that link or mount, and run this again", j.From.Data, j.To.Data)
	}
	return err
}

// checkOldCopy fails if the old copy was deleted by hand.
func (m *mover) checkOldCopy(hint string) error {
	j := m.j
	old := j.From.Data
	if old == j.To.Path && (j.done(stepSetAside) || exists(j.Aside)) {
		old = j.Aside
	}
	if j.Populated && j.copies() && !exists(path.Join(old, "pods")) {
		return fmt.Errorf("the old copy is gone from %s\nhint: %s", old, hint)
	}
	return nil
}
