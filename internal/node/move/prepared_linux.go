package move

import (
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/reroot-project/reroot/internal/report"
)

// This file is for an early copy that is made by itself. The node lives on meanwhile,
// so the move that takes it up is planned afresh, and inherits only the copy.

// prepare writes a new journal, and makes its early copy.
func (m *mover) prepare(ctx context.Context) error {
	if err := m.makeDir(path.Dir(m.journalPath), 0o700); err != nil {
		return err
	}
	if err := m.enter(Prepared); err != nil {
		return err
	}
	return m.turnBackAtDeadEnd(ctx, m.runSteps(ctx, m.earlySteps(), &m.j.Done))
}

// begunIn returns the entries of a target that are the early copy's.
func (p *planner) begunIn(dir string) []string {
	if p.prepared == nil {
		return nil
	}
	for _, l := range p.prepared.legs(isEarly, p.marked) {
		if i := slices.IndexFunc(l.Copies, func(t transfer) bool { return t.To == dir }); i >= 0 {
			names := l.Copies[i].Begun
			for _, inner := range l.Copies {
				if path.Dir(inner.To) == dir && inner.Disk != "" {
					names = append(slices.Clone(names), path.Base(inner.To))
				}
			}
			return names
		}
	}
	return nil
}

// notOurs returns a transfer's entries in its target that no early copy has made.
func (p *planner) notOurs(t transfer) ([]string, error) {
	names, err := p.covered(t, t.To)
	return without(names, p.begunIn(t.To)), err
}

// checkPrepared fails unless the move has the places that the early copy was made for.
func (p *planner) checkPrepared() error {
	if p.prepared == nil {
		return nil
	}
	return each(p.prepared.legs(isEarly), func(old *leg) error {
		if !p.j.some(old.sameWay) {
			return p.otherCopy("is for other directories")
		}
		return nil
	})
}

func (l *leg) sameWay(other *leg) bool {
	return l.Holds == other.Holds && l.From.Data == other.From.Data && l.To.Place == other.To.Place
}

func (p *planner) otherCopy(fault string) error {
	return report.WithHint(fmt.Errorf("the early copy in %s %s", join(p.prepared.legs(isEarly), func(l *leg) string { return l.To.Data }), fault),
		"delete it with 'reroot move --rollback', and run this again")
}

// inherit gives the new journal all that the early copy owns.
func (p *planner) inherit() error {
	if p.prepared == nil {
		return nil
	}
	return each(p.prepared.legs(isEarly), func(old *leg) error {
		l := p.j.legs(old.sameWay)[0]
		if l.Created = l.Created || old.Created; !p.marked(old) {
			return nil
		}
		for i, t := range old.Copies {
			if len(t.Only) > 0 {
				continue
			}
			// Its place among the others names its ledger.
			if !l.Early || i >= len(l.Copies) || l.Copies[i].From != t.From || l.Copies[i].To != t.To ||
				slices.ContainsFunc(t.Begun, func(name string) bool { return !l.Copies[i].covers(name) }) {
				return p.otherCopy("holds what would no longer be copied")
			}
			l.Copies[i].Begun = t.Begun
		}
		return nil
	})
}
