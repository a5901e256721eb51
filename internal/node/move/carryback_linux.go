package move

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/host"
)

// carryBack gathers the newer entries beside the older ones, which stay until
// that has worked: the new disk may be failing.
func (m *mover) carryBack(ctx context.Context) error {
	j := m.j
	for _, l := range j.legs() {
		if l.Kept = ""; l.copies() && !m.marked(l) {
			l.Kept = l.To.Data + " is missing or has been emptied"
		}
	}
	if err := errors.Join(m.spareNeighbours(ctx), m.stampNew(ctx)); err != nil {
		return err
	}
	// First, so that what an earlier try has left takes no other tree's room.
	if err := each(j.legs(), func(l *leg) error { return m.removeBack(ctx, l) }); err != nil {
		return err
	}
	return each(j.legs(), func(l *leg) error { return m.gather(ctx, l) })
}

func (m *mover) removeBack(ctx context.Context, l *leg) error {
	for _, t := range l.Copies {
		if err := m.RemoveAll(ctx, path.Join(t.From, backName)); err != nil {
			return err
		}
	}
	return nil
}

func (m *mover) gather(ctx context.Context, l *leg) error {
	for i, t := range l.Copies {
		if l.Kept != "" {
			break
		}
		names, err := m.covered(t, t.To)
		if err != nil {
			return err
		}
		size, err := m.SizeOfEntries(ctx, t.To, names)
		if err != nil {
			return err
		}
		if err := m.CheckSpace(t.From, size); errors.Is(err, host.ErrNoSpace) {
			l.Kept = "there is " + err.Error()
			break
		} else if err != nil {
			return err
		}
		back := path.Join(t.From, backName)
		if err := m.MkdirAll(back, 0o700); err != nil {
			return err
		}
		if _, err := m.Mirror(ctx, t.To, back, names, host.Pass{Log: m.opts.Log}); err != nil {
			return err
		}
		l.Copies[i].Carried = names
	}
	return nil
}

// spareNeighbours takes out of the rollback what is not the kubelet's, and is
// still used in an old root that kept its name. Its copy stays too.
func (m *mover) spareNeighbours(ctx context.Context) error {
	j := m.j
	if !j.copies() || j.Kept != "" || j.From.Data == j.To.Path {
		return nil
	}
	main := &j.Copies[0]
	old, err := m.treeOf(&j.leg, *main, main.From)
	if err != nil {
		return err
	}
	g, err := m.judge(j.Old)
	if err != nil {
		return err
	}
	for _, name := range j.neighbours(old.names) {
		if kept, _, err := g.spare(ctx, old, name); err != nil {
			return err
		} else if len(kept) == 0 {
			continue
		}
		if main.Except = append(main.Except, name); exists(path.Join(main.To, name)) {
			j.Left = append(j.Left, spared{path.Join(main.To, name), path.Join(main.From, name) + " is in use, and was not replaced by it"})
		}
	}
	return nil
}

func (m *mover) swap(ctx context.Context, l *leg) error {
	for _, t := range l.Copies {
		if l.Kept == "" {
			if err := m.swapIn(ctx, l, t); err != nil {
				return err
			}
		}
	}
	return m.removeBack(ctx, l)
}

// swapIn replaces a transfer's old entries by those that wait beside them. What
// must be spared stays in place, unless that is needed or the kubelet would clear it away.
func (m *mover) swapIn(ctx context.Context, l *leg, t transfer) error {
	j := m.j
	back, shelter := path.Join(t.From, backName), j.shelter(l, t)
	waiting, errBack := m.covered(t, back)
	old, errOld := m.treeOf(l, t, t.From)
	if err := errors.Join(errBack, errOld); err != nil {
		return err
	}
	// What is carried and no longer waits has been swapped in already.
	old.names = slices.DeleteFunc(old.names, func(name string) bool {
		return name == path.Base(shelter) || slices.Contains(t.Carried, name) && !slices.Contains(waiting, name)
	})
	kept, err := m.retire(ctx, old, j.Old)
	if err != nil {
		return err
	}
	for _, name := range old.names {
		if exists(path.Join(t.From, name)) && (!l.isRoot() || slices.Contains(waiting, name) || kubeletsOwn(name) || t.Disk != "" && isUID(name)) {
			if err := m.makeDir(shelter, 0o700); err != nil {
				return err
			}
			if err := m.moveInto(shelter, t.From, name); err != nil {
				return err
			}
		}
	}
	for _, name := range waiting {
		if err := m.Rename(path.Join(back, name), path.Join(t.From, name)); err != nil {
			return err
		}
	}
	// An earlier run may have sheltered some.
	sheltered, err := m.Entries(shelter)
	for _, k := range kept {
		if name, _, _ := strings.Cut(strings.TrimPrefix(k.Path, t.From+"/"), "/"); !slices.Contains(sheltered, name) {
			j.Left = append(j.Left, k)
		}
	}
	for _, name := range sheltered {
		j.Left = append(j.Left, spared{path.Join(shelter, name), "it was written to or in use after the move, and newer files have taken its place"})
	}
	return err
}

// shelter returns the directory that gets a transfer's spared parts. The kubelet
// would take an entry of its pods directory, or of the logs, for a pod's.
func (j *journal) shelter(l *leg, t transfer) string {
	dir, name, disk := t.From, keptPrefix+strings.ToLower(j.ID[:min(8, len(j.ID))]), t.Disk
	if !l.isRoot() {
		name, disk = name+"-"+string(l.Holds), l.From.Disk
	}
	if disk != "" && disk != dir {
		dir = path.Dir(dir)
	}
	return path.Join(dir, name)
}

// discard removes the mark last, so that a crash leaves the rest still owned.
func (m *mover) discard(ctx context.Context, l *leg) error {
	j := m.j
	// The target of --unbind is known to be the move's only once it is claimed.
	if l.Kept != "" || l.Drops != nil && !j.done(stepClaim) && !m.marked(l) {
		return nil
	}
	if !l.copies() || m.marked(l) {
		if err := m.discardCopies(ctx, l); err != nil {
			return err
		}
		if l.Early {
			if err := m.removeScratch(ctx, l); err != nil {
				return err
			}
		}
		if err := m.Remove(path.Join(l.To.Data, markName)); err != nil {
			return err
		}
	}
	if l.Created {
		kept, err := m.removeIfFree(l.To.Data)
		if j.Left = append(j.Left, kept...); err != nil {
			return err
		}
	}
	if exists(l.To.Data) {
		return m.SyncDir(l.To.Data)
	}
	return nil
}

func (m *mover) discardCopies(ctx context.Context, l *leg) error {
	j := m.j
	for _, link := range l.Links {
		if link.pending() && exists(link.Path) {
			j.Left = append(j.Left, spared{link.Path, "it has replaced the link that the move made"})
		} else if err := m.Remove(link.Path); err != nil {
			return err
		}
	}
	for i, t := range slices.Backward(l.Copies) {
		fresh, err := m.treeOf(l, t, t.To)
		if err == nil && exists(t.To) {
			err = m.checkTwo(t)
		}
		if err != nil {
			return err
		}
		switch {
		case !j.done(stepCheck): // nothing has seen to it that the rest is not somebody else's
			fresh.names = slices.DeleteFunc(fresh.names, func(name string) bool { return !slices.Contains(t.Begun, name) })
		case i == 0 && l.isRoot() && l.copies():
			fresh.names = slices.DeleteFunc(fresh.names, m.newNeighbour)
			fresh.addRegistry()
		}
		kept, err := m.retire(ctx, fresh, j.New)
		if err == nil && t.Disk != "" && len(kept) == 0 {
			kept, err = m.removeIfFree(t.To)
		}
		if j.Left = append(j.Left, kept...); err != nil {
			return err
		}
	}
	if l.To.Cover == "" || l.From.Cover != "" && !l.copies() {
		return nil
	}
	return m.RemoveAll(ctx, path.Join(l.To.Data, binds.Private))
}

// newNeighbour reports, and notes, an entry of the target that somebody else has put there.
func (m *mover) newNeighbour(name string) bool {
	j := m.j
	there := path.Join(j.To.Data, name)
	if _, copied := j.Old[path.Join(j.From.Data, name)]; copied || !j.foreign(name) || j.New[there] == "" {
		return false
	}
	j.Left = append(j.Left, spared{there, "it is not the kubelet's, and came after the move"})
	return true
}
