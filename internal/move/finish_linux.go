package move

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/report"
)

// finish deletes the old copy, and then the journal.
func (m *mover) finish(ctx context.Context) error {
	j := m.j
	if j.State != Applied && j.State != Finishing {
		return errors.New("the move is not complete, so the old copy is still needed\nhint: run 'reroot move --resume' or 'reroot move --rollback'")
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
	if j.copies() && j.From.Data != j.To.Path {
		if err := m.removeOldEntries(ctx); err != nil {
			return err
		}
	}
	if j.Aside != "" {
		m.sayf("Delete %s", j.Aside)
		if err := m.RemoveAll(ctx, j.Aside); err != nil {
			return err
		}
	}
	if err := m.Remove(path.Join(j.To.Data, markName)); err != nil {
		return err
	}
	return m.close(Finished)
}

// checkReplaced fails unless the new copy is there and in use.
func (m *mover) checkReplaced(ctx context.Context) error {
	j := m.j
	if err := m.checkInPlace(j.To); err != nil {
		return fmt.Errorf("the old copy stays, because %w\nhint: mend that, or run 'reroot move --rollback'", err)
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
		return fmt.Errorf("the old copy stays, because %w\nhint: start the kubelet, or run 'reroot move --rollback'", err)
	}
	return nil
}

// removeOldEntries clears a directory that kept its own name. Files in it may
// still be read by that name, so only those surely superseded go.
func (m *mover) removeOldEntries(ctx context.Context) error {
	j := m.j
	main := j.Copies[0]
	names, err := m.covered(main, main.From)
	if err != nil {
		return err
	}
	var keep []string
	for _, name := range names {
		paths := []string{path.Join(j.From.Data, name)}
		if j.renames() {
			paths = append(paths, path.Join(j.From.Root, name))
		}
		mentioned, err := m.machine.mentions(paths)
		if err != nil {
			return err
		}
		movedCerts := j.From.CertDir != j.To.CertDir && slices.Contains(paths, j.From.CertDir)
		if mentioned || j.renames() && !kubeletsOwn(name) && !movedCerts {
			keep = append(keep, name)
		}
	}
	if len(keep) > 0 {
		m.tell(report.Note, "kept-files", fmt.Sprintf("%s still holds %s, which may be read there", j.From.Data, strings.Join(keep, ", ")),
			"They were copied too. Delete them by hand if nothing names them by their old path.")
	}
	m.sayf("Delete the old copy in %s", j.From.Data)
	return m.removeCovered(ctx, main, main.From, keep)
}

// kubeletsOwn reports whether the kubelet finds an entry through its root alone.
func kubeletsOwn(name string) bool {
	return strings.HasSuffix(name, "_state") ||
		slices.Contains([]string{"pods", "plugins", "plugins_registry", "pod-resources", "pods-api", "checkpoints", "image_manager"}, name)
}
