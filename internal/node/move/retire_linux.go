package move

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// This file holds invariant 7: all deleting of data goes through retire.

// stamps are the sums of a copy's parts, by the paths that they had.
type stamps map[string]string

// A spared is a part that was not deleted.
type spared struct {
	Path string `json:"path"`
	Why  string `json:"why"`
}

// A tree is some entries of a directory. Home is the path that the directory had when it was stamped.
type tree struct {
	dir, home string
	names     []string
}

// addRegistry adds the entry that no transfer covers, unless a signpost has taken its place.
func (t *tree) addRegistry() {
	if isDir(registry(t.dir)) {
		t.names = append(t.names, binds.Registry)
	}
}

// treeOf returns a transfer's entries on one side, wherever that has been set aside to.
func (m *mover) treeOf(l *leg, t transfer, home string) (tree, error) {
	dir := home
	if rest, below := strings.CutPrefix(home+"/", l.To.Path+"/"); below && home == t.From && isDir(l.Aside) {
		dir = path.Join(l.Aside, rest)
	}
	names, err := m.covered(t, dir)
	return tree{dir, home, names}, err
}

// asideTree returns all that stood where the bind goes, but for what the new copy links to.
func (m *mover) asideTree(l *leg) (tree, error) {
	t := tree{dir: l.To.Path, home: l.To.Path}
	if exists(l.Aside) {
		t.dir = l.Aside
	}
	if l.Aside == "" || !isDir(t.dir) {
		return t, nil
	}
	names, err := m.Entries(t.dir)
	t.names = slices.DeleteFunc(names, func(name string) bool {
		return name == trashName || slices.ContainsFunc(l.Links, func(link file) bool { return path.Base(link.Path) == name })
	})
	return t, err
}

func isDir(name string) bool {
	info, err := os.Lstat(name)
	return err == nil && info.IsDir()
}

// hasParts reports whether each child of such an entry is a part by itself.
func hasParts(name string) bool { return slices.Contains(volumeDirs(), name) }

// parts returns the pieces of an entry that are kept or deleted each as a whole.
func (m *mover) parts(dir, name string) ([]string, error) {
	if !hasParts(name) || !isDir(path.Join(dir, name)) {
		return []string{name}, nil
	}
	children, err := m.Entries(path.Join(dir, name))
	for i, child := range children {
		children[i] = path.Join(name, child)
	}
	return children, err
}

// stamp adds a tree's parts. If until is set, it leaves out those that have changed since then.
func (m *mover) stamp(ctx context.Context, into stamps, t tree, until *time.Time) error {
	v, err := m.View()
	if err != nil {
		return err
	}
	for _, name := range t.names {
		parts, err := m.parts(t.dir, name)
		if err != nil {
			return err
		}
		for _, part := range parts {
			s, err := v.Stamp(ctx, path.Join(t.dir, part), new(host.Users))
			if err != nil {
				return err
			}
			if s.Sum != "" && (until == nil || !s.Newest.After(*until)) {
				into[path.Join(t.home, part)] = s.Sum
			}
		}
	}
	return nil
}

func (m *mover) stampOld(ctx context.Context, until *time.Time) error {
	old := stamps{}
	err := each(m.j.legs(), func(l *leg) error {
		aside, err := m.asideTree(l)
		trees := []tree{aside}
		for _, t := range l.Copies {
			from, errFrom := m.treeOf(l, t, t.From)
			trees, err = append(trees, from), cmp.Or(err, errFrom)
		}
		for _, t := range trees {
			if err == nil {
				err = m.stamp(ctx, old, t, until)
			}
		}
		return err
	})
	if err == nil {
		m.j.Old = old
	}
	return err
}

// stampNew stamps the new copies that a rollback carries back.
func (m *mover) stampNew(ctx context.Context) error {
	fresh := stamps{}
	for _, l := range m.j.legs(func(l *leg) bool { return l.Kept == "" }) {
		for _, t := range l.Copies {
			to, err := m.treeOf(l, t, t.To)
			if err == nil {
				err = m.stamp(ctx, fresh, to, nil)
			}
			if err != nil {
				return err
			}
		}
	}
	m.j.New = fresh
	return nil
}

// stampLate makes up for the stamps that a journal of version 1 lacks. The mark
// was written just before the copy, and the units just after it. If neither tells
// the time, everything counts as changed.
func (m *mover) stampLate(ctx context.Context) error {
	j := m.j
	if j.Old != nil || !j.done(stepCopy) && !j.done(stepSetAside) {
		return nil
	}
	witness := path.Join(j.To.Data, markName)
	if !j.copies() {
		witness = j.mountUnit(j.To)
	}
	var copied time.Time
	if info, err := os.Stat(witness); err == nil {
		copied = info.ModTime()
	}
	return m.stampOld(ctx, &copied)
}

// A judge says which parts must not be deleted.
type judge struct {
	*mover
	v     *host.View
	users *host.Users
	// stamps are nil for a copy that the move has not completed, and so has to itself.
	stamps stamps
}

func (m *mover) judge(by stamps) (judge, error) {
	v, err := m.View()
	if err != nil {
		return judge{}, err
	}
	users, err := m.machine.users()
	if err == nil && users.Hidden > 0 {
		m.tell(report.Warning, report.RuleNotChecked, fmt.Sprintf("root may not look into %s, so files that are only open there were not spared", report.Count(users.Hidden, "running program")))
	}
	return judge{m, v, users, by}, err
}

// spare returns the parts of an entry that must stay, and those that may go. If all may, that is the entry itself.
func (g judge) spare(ctx context.Context, t tree, name string) (kept []spared, free []string, err error) {
	parts, err := g.parts(t.dir, name)
	if err != nil {
		return nil, nil, err
	}
	// The move itself edits settings in the root, and a registry holds nothing of worth.
	expected := g.stamps == nil || name == binds.Registry || strings.HasSuffix(name, ".reroot-new") ||
		slices.ContainsFunc(g.j.Settings, func(f file) bool { return f.Path == path.Join(g.j.To.Root, name) && t.home == g.j.To.Data })
	for _, part := range parts {
		s, err := g.v.Stamp(ctx, path.Join(t.dir, part), g.users)
		switch {
		case err != nil:
			return nil, nil, err
		case s.User != "":
			kept = append(kept, spared{path.Join(t.dir, part), s.User})
		case s.Sum != "" && !expected && s.Sum != g.stamps[path.Join(t.home, part)]:
			kept = append(kept, spared{path.Join(t.dir, part), "it has changed since it was copied"})
		default:
			free = append(free, part)
		}
	}
	if len(kept) > 0 {
		return kept, free, nil
	}
	user, err := g.v.UserOf(path.Join(t.dir, name), g.users)
	if user != "" {
		return []spared{{path.Join(t.dir, name), user}}, free, err
	}
	return nil, []string{name}, err
}

// retire deletes a tree, and returns the parts that it must spare. Deleting
// changes stamps, so all that may go is first moved to the trash.
func (m *mover) retire(ctx context.Context, t tree, by stamps) (kept []spared, err error) {
	if !exists(t.dir) {
		return nil, nil
	}
	g, err := m.judge(by)
	if err != nil {
		return nil, err
	}
	trash := path.Join(t.dir, trashName)
	if err := m.RemoveAll(ctx, trash); err != nil {
		return nil, err
	}
	for _, name := range t.names {
		if !exists(path.Join(t.dir, name)) {
			continue
		}
		more, free, err := g.spare(ctx, t, name)
		if err != nil {
			return nil, err
		}
		kept = append(kept, more...)
		for _, part := range free {
			if err := m.moveInto(trash, t.dir, part); err != nil {
				return nil, err
			}
		}
	}
	return kept, m.RemoveAll(ctx, trash)
}

// moveInto renames a part of dir to the same place below another directory.
func (m *mover) moveInto(other, dir, part string) error {
	if err := m.MkdirAll(other, 0o700); err != nil {
		return err
	}
	if err := m.MkdirAll(path.Dir(path.Join(other, part)), 0o700); err != nil {
		return err
	}
	return m.Rename(path.Join(dir, part), path.Join(other, part))
}

// removeIfFree removes a directory that is empty and that nobody has open or mounted.
func (m *mover) removeIfFree(dir string) ([]spared, error) {
	if names, err := m.Entries(dir); err != nil || len(names) > 0 {
		return nil, err
	}
	g, err := m.judge(nil)
	if err != nil {
		return nil, err
	}
	if user, err := g.v.UserOf(dir, g.users); err != nil || user != "" {
		return []spared{{dir, user}}, err
	}
	return nil, m.Remove(dir)
}

func (m *mover) tellKept(kept []spared) {
	for _, k := range kept {
		m.tell(report.Warning, report.RuleKeptFiles, k.Path+" was kept, because "+k.Why,
			"The node does not use it. Restart whatever does, take what you need, and delete it by hand once nothing is mounted in it.")
	}
}
