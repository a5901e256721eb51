package move

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// finish deletes the old copy, and then the journal.
func (m *mover) finish(ctx context.Context) error {
	j := m.j
	if j.State == Prepared {
		return report.WithHint(errors.New("only an early copy has been made, so the old copy is still in use"), "%s", preparedHint)
	} else if j.State != Applied && j.State != Finishing {
		return report.WithHint(errors.New("the move is not complete, so the old copy is still needed"),
			"run 'reroot move --resume' or 'reroot move --rollback'")
	}
	if err := m.checkApart(); err != nil {
		return err
	}
	if err := m.checkReplaced(ctx); err != nil {
		return err
	}
	if err := m.enter(Finishing); err != nil {
		return err
	}
	remove, end := m.removeOldCopy, Finished
	if j.unbinds() {
		remove, end = m.tidyDropped, Unbound
	}
	if err := each(j.legs(), func(l *leg) error { return remove(ctx, l) }); err != nil {
		return err
	}
	if err := each(j.legs(), func(l *leg) error { return m.Remove(path.Join(l.To.Data, markName)) }); err != nil {
		return err
	}
	return m.close(end)
}

// checkReplaced fails unless the new copy is there and in use.
func (m *mover) checkReplaced(ctx context.Context) error {
	j := m.j
	const ifReset = "; if you have reset the node, run 'reroot move --unbind --apply'"
	if err := m.checkInPlace(toOf); err != nil {
		return report.WithHint(fmt.Errorf("the old copy stays, because %w", err), "see 'reroot doctor', or run 'reroot move --rollback'%s", ifReset)
	}
	if j.State == Finishing {
		return nil
	}
	if err := m.checkMarks("mount the disk that was there; if you reset the node, follow docs/move-recovery.md"); err != nil || len(j.Probes) == 0 {
		return err
	}
	if err := m.machine.healthy(ctx, j.To.Root, j.Probes); err != nil {
		return report.WithHint(fmt.Errorf("the old copy stays, because %w", err), "start the kubelet, or run 'reroot move --rollback'")
	}
	return nil
}

func (m *mover) removeOldCopy(ctx context.Context, l *leg) error {
	for _, t := range l.Copies {
		// What was taken over from the new name goes with the aside, or lies where a link led.
		if len(t.Only) > 0 || l.Aside != "" && host.Within(t.From, l.To.Path) {
			continue
		}
		old, err := m.treeOf(l, t, t.From)
		if err == nil && t.Disk == "" && l.isRoot() {
			err = m.narrowToSuperseded(ctx, &old)
		}
		if err != nil {
			return err
		}
		m.sayf("Delete the old copy in %s", t.From)
		kept, err := m.retire(ctx, old, m.j.Old)
		if m.tellKept(kept); err != nil {
			return err
		}
	}
	if l.Aside == "" {
		return nil
	}
	m.sayf("Delete %s", l.Aside)
	if !isDir(l.Aside) {
		return m.Remove(l.Aside)
	}
	for _, link := range l.Links {
		m.tell(report.Note, report.RuleKeptFiles, fmt.Sprintf("%s is still in use, through the link %s", link.After, path.Join(l.To.Root, path.Base(link.Path))))
	}
	aside, err := m.asideTree(l)
	if err != nil {
		return err
	}
	kept, err := m.retire(ctx, aside, m.j.Old)
	if m.tellKept(kept); err != nil {
		return err
	}
	kept, err = m.removeIfFree(l.Aside)
	m.tellKept(kept)
	return err
}

// narrowToSuperseded is for an old root that kept its own name. Files in it may
// still be read by that name, so only those surely superseded go.
func (m *mover) narrowToSuperseded(ctx context.Context, old *tree) error {
	j := m.j
	var keep []string
	for _, name := range old.names {
		paths := []string{path.Join(j.From.Data, name)}
		if j.renames() {
			paths = append(paths, path.Join(j.From.Root, name))
		}
		mentioned, err := m.machine.mentions(paths)
		if err != nil {
			return err
		}
		movedCerts := j.From.CertDir != j.To.CertDir && slices.Contains(paths, j.From.CertDir)
		if mentioned || j.foreign(name) || j.renames() && !kubeletsOwn(name) && !movedCerts {
			keep = append(keep, name)
		}
	}
	if len(keep) > 0 {
		m.tell(report.Note, report.RuleKeptFiles, fmt.Sprintf("%s still holds %s, which may be used there", j.From.Data, strings.Join(keep, ", ")),
			"Delete them by hand if nothing names them by their old path.")
	}
	old.names = without(old.names, keep)
	old.addRegistry()
	return m.RemoveAll(ctx, path.Join(old.dir, binds.Private))
}
