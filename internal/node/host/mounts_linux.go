package host

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// A Mount is one line of a mount table.
type Mount struct {
	ID, Parent int
	// Device is "major:minor". It names a file system, not a mount: binds share it.
	Device string
	// Root is the directory of that file system which appears at Point.
	Root, Point  string
	Type, Source string
	// Options are the mount's own, and SuperOptions its file system's, with commas between them.
	Options, SuperOptions string
	// Shared says that mounts made below this one reach its peers, as CSI needs.
	Shared bool
	// Slave says that mounts made below another reach this one.
	Slave bool
}

// A Table is a node's mounts at one instant. Its methods do no I/O, and take
// paths whose links have been resolved.
type Table struct {
	// All includes mounts that later ones cover.
	All []Mount

	top      Mount
	byID     map[int]Mount
	children map[attachment]Mount // the topmost of what is mounted there
}

type attachment struct {
	parent int
	point  string
}

// Mounts reads the node's mount table.
func (h Host) Mounts() (*Table, error) {
	file := "/proc/self/mountinfo"
	if h.Dir != "" {
		// A container's own table has other paths and other propagation.
		file = h.Local("/proc/1/mountinfo")
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("cannot read the node's mounts: %w", err)
	}
	t, err := ParseMounts(text)
	return t, pathError("read", file, err)
}

// ParseMounts reads the text of a mountinfo file.
func ParseMounts(text []byte) (*Table, error) {
	infos, err := mountinfo.GetMountsFromReader(bytes.NewReader(text), nil)
	if err != nil {
		return nil, err
	}
	t := &Table{byID: map[int]Mount{}, children: map[attachment]Mount{}}
	for _, i := range infos {
		t.byID[i.ID] = Mount{
			ID: i.ID, Parent: i.Parent, Device: fmt.Sprintf("%d:%d", i.Major, i.Minor), Root: i.Root, Point: i.Mountpoint,
			Type: i.FSType, Source: i.Source, Shared: strings.Contains(i.Optional, "shared:"), Slave: strings.Contains(i.Optional, "master:"),
			Options: i.Options, SuperOptions: i.VFSOptions,
		}
		t.All = append(t.All, t.byID[i.ID])
	}
	// In a chroot no mount may be at /, and top stands for the one out of sight.
	t.top = Mount{ID: -1, Root: "/", Point: "/"}
	for _, m := range t.All {
		parent := m.Parent
		if _, listed := t.byID[parent]; !listed || parent == m.ID {
			parent = t.top.ID
		}
		t.children[attachment{parent, m.Point}] = m
	}
	// A leak stacks tens of thousands of mounts on one point, so each stack is climbed only once.
	for at, m := range t.children {
		if under, ok := t.byID[at.parent]; !ok || under.Point != at.point {
			t.children[at] = t.climb(m)
		}
	}
	return t, nil
}

// Holding returns the mount in which a lookup of real ends.
func (t *Table) Holding(real string) Mount {
	m := t.topmost(t.top, "/")
	for end := 2; end <= len(real); end++ {
		if end == len(real) || real[end] == '/' {
			m = t.topmost(m, real[:end])
		}
	}
	return m
}

func (t *Table) topmost(m Mount, point string) Mount {
	if over, ok := t.children[attachment{m.ID, point}]; ok {
		return over
	}
	return m
}

func (t *Table) climb(m Mount) Mount {
	// The bound is for a table read while IDs were being reused.
	for range t.All {
		over := t.topmost(m, m.Point)
		if over.ID == m.ID {
			break
		}
		m = over
	}
	return m
}

// At returns the topmost mount at real, if that is a mount point.
func (t *Table) At(real string) (Mount, bool) {
	m := t.Holding(real)
	return m, m.Point == real
}

// Covered reports whether a later mount, at m's point or above it, hides m.
func (t *Table) Covered(m Mount) bool { return t.Holding(m.Point).ID != m.ID }

// Below returns the mounts strictly below real, covered ones too.
func (t *Table) Below(real string) []Mount {
	var below []Mount
	for _, m := range t.All {
		if m.Point != real && Within(m.Point, real) {
			below = append(below, m)
		}
	}
	return below
}

// A Location is a place in a file system. Paths with equal locations name one
// directory, whatever binds lead to it.
type Location struct{ Device, Path string }

// Join returns the place of an entry below l.
func (l Location) Join(entry string) Location { return Location{l.Device, path.Join(l.Path, entry)} }

// Within reports whether l is the place dir or lies below it.
func (l Location) Within(dir Location) bool {
	return l.Device == dir.Device && Within(l.Path, dir.Path)
}

// Shows returns the place that appears at m's point.
func (m Mount) Shows() Location { return Location{m.Device, m.Root} }

// Locate returns the location of real.
func (t *Table) Locate(real string) Location {
	m := t.Holding(real)
	return Location{m.Device, path.Join(m.Root, strings.TrimPrefix(real, m.Point))}
}

// Names returns every path that shows what real shows, real among them. The
// first is the original: the shortest that lies in a wider mount, or else the
// first to be mounted.
func (t *Table) Names(real string) []string {
	if names := t.NamesOf(t.Locate(real)); len(names) > 0 {
		return names
	}
	return []string{real}
}

// NamesOf is [Table.Names] for a location, which may come from another table.
func (t *Table) NamesOf(at Location) []string {
	var wider []Mount
	for _, m := range t.All {
		if m.Device == at.Device && Within(at.Path, m.Root) {
			wider = append(wider, m)
		}
	}
	rank := func(m Mount) int {
		if m.Root == at.Path {
			return math.MaxInt
		}
		return len(path.Join(m.Point, strings.TrimPrefix(at.Path, m.Root)))
	}
	slices.SortStableFunc(wider, func(a, b Mount) int { return cmp.Compare(rank(a), rank(b)) })
	var names []string
	for _, m := range wider {
		name := path.Join(m.Point, strings.TrimPrefix(at.Path, m.Root))
		if !slices.Contains(names, name) && t.Locate(name) == at {
			names = append(names, name)
		}
	}
	return names
}
