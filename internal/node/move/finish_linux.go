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
	if j.State != Applied && j.State != Finishing {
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
	if j.Drops != nil {
		remove, end = m.tidyDropped, Unbound
	}
	if err := remove(ctx); err != nil {
		return err
	}
	if err := m.Remove(path.Join(j.To.Data, markName)); err != nil {
		return err
	}
	return m.close(end)
}

// checkReplaced fails unless the new copy is there and in use.
func (m *mover) checkReplaced(ctx context.Context) error {
	j := m.j
	const ifReset = "; if you have reset the node, run 'reroot move --unbind --apply'"
	if err := m.checkInPlace(j.To); err != nil {
		return report.WithHint(fmt.Errorf("the old copy stays, because %w", err), "see 'reroot doctor', or run 'reroot move --rollback'%s", ifReset)
	}
	if j.State == Finishing {
		return nil
	}
	if j.copies() && !m.marked() {
		return m.unmarked("mount the disk that was there; if you reset the node, follow docs/move-recovery.md")
	}
	if len(j.Probes) == 0 {
		return nil
	}
	if err := m.machine.healthy(ctx, j.To.Root, j.Probes); err != nil {
		return report.WithHint(fmt.Errorf("the old copy stays, because %w", err), "start the kubelet, or run 'reroot move --rollback'")
	}
	return nil
}

func (m *mover) removeOldCopy(ctx context.Context) error {
	j := m.j
	for _, t := range j.Copies {
		// What was taken over from the new name goes with the aside, or lies where a link led.
		if len(t.Only) > 0 || j.Aside != "" && host.Within(t.From, j.To.Path) {
			continue
		}
		old, err := m.treeOf(t, t.From)
		if err == nil && t.Disk == "" {
			err = m.narrowToSuperseded(ctx, &old)
		}
		if err != nil {
			return err
		}
		m.sayf("Delete the old copy in %s", t.From)
		kept, err := m.retire(ctx, old, j.Old)
		if m.tellKept(kept); err != nil {
			return err
		}
	}
	if j.Aside == "" {
		return nil
	}
	m.sayf("Delete %s", j.Aside)
	if !isDir(j.Aside) {
		return m.Remove(j.Aside)
	}
	for _, link := range j.Links {
		m.tell(report.Note, report.RuleKeptFiles, fmt.Sprintf("%s is still in use, through the link %s", link.After, path.Join(j.To.Root, path.Base(link.Path))))
	}
	aside, err := m.asideTree()
	if err != nil {
		return err
	}
	kept, err := m.retire(ctx, aside, j.Old)
	if m.tellKept(kept); err != nil {
		return err
	}
	kept, err = m.removeIfFree(j.Aside)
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
