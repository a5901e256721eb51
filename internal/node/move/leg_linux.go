package move

import (
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/report"
)

// A leg is one tree's part in a move. The kubelet's root may change its name. The
// runtime's data and the logs keep theirs, and are bound to their new places.
type leg struct {
	// Holds is "" for the kubelet's root.
	Holds binds.Holds `json:"holds,omitempty"`
	From  side        `json:"from"`
	To    side        `json:"to"`
	// Bytes and Files are the size of what is copied, when it was planned.
	Bytes int64 `json:"bytes,omitempty"`
	Files int64 `json:"files,omitempty"`
	// Populated says that From.Data had been used, so that it must never be found without
	// Witness. That is "pods" in a root, and the directory itself if it is "".
	Populated bool   `json:"populated,omitempty"`
	Witness   string `json:"witness,omitempty"`
	// Created says that To.Data did not exist.
	Created bool `json:"created,omitempty"`
	// Identity stands for the mark in the logs, where the kubelet deletes all that is no pod's.
	Identity string `json:"identity,omitempty"`
	// Early says that the bulk is copied while pods run.
	Early bool `json:"early,omitempty"`
	// Overlay says that To.Data must be able to hold overlay snapshots.
	Overlay bool       `json:"overlay,omitempty"`
	Copies  []transfer `json:"copies,omitempty"`
	// Aside is the new name of what stood at To.Path.
	Aside string `json:"aside,omitempty"`
	// Links lead from the new copy to neighbours' entries that were in use, and so stayed.
	Links []file `json:"links,omitempty"`
	// Drops is the bind that --unbind takes away.
	Drops *side `json:"drops,omitempty"`
	// Kept says why a rollback neither carries the new copy back nor deletes it.
	Kept string `json:"kept,omitempty"`
}

// A side is a tree before or after the move.
type side struct {
	Place
	// Path is Root with the links among its parents resolved.
	Path string `json:"path"`
	// Bound says that reroot's mount unit shows Data at Path.
	Bound bool `json:"bound"`
	// Disk is the mount point of the file system that holds Data.
	Disk    string `json:"disk"`
	CertDir string `json:"certDir"`
	// Cover is the name whose registry is covered, or "" if Path and Data share one.
	Cover string `json:"cover,omitempty"`
}

func (s side) bind() binds.Bind {
	return binds.Bind{Path: s.Path, Data: s.Data, Disk: s.Disk, Cover: s.Cover}
}

// names returns the paths by which a program may know the side.
func (s side) names() []string { return []string{s.Root, s.Path, s.Data} }

// A transfer copies entries of one directory into another: Only those named, or
// if there are none, all but Except.
type transfer struct {
	From   string   `json:"from"`
	To     string   `json:"to"`
	Only   []string `json:"only,omitempty"`
	Except []string `json:"except,omitempty"`
	// Disk is set if From is where a link in the root leads. It is the mount point that holds From.
	Disk string `json:"disk,omitempty"`
	// Begun are the entries that an early copy has taken up. Any other in To is somebody else's.
	Begun []string `json:"begun,omitempty"`
	// Carried are the entries that a rollback found in To.
	Carried []string `json:"carried,omitempty"`
}

// covers reports whether an entry, on either side, is this transfer's. A
// registry is not: it holds only sockets, which no copy keeps alive.
func (t transfer) covers(name string) bool {
	if slices.Contains(t.Except, name) || name == binds.Registry {
		return false
	}
	if len(t.Only) > 0 {
		return slices.Contains(t.Only, name)
	}
	return !slices.Contains([]string{"lost+found", backName, trashName, binds.Private}, name) && !strings.Contains(name, markName)
}

func (l *leg) isRoot() bool  { return l.Holds.OfRoot() }
func (l *leg) copies() bool  { return l.From.Data != l.To.Data }
func (l *leg) renames() bool { return l.From.Root != l.To.Root }

// stays reports whether nothing becomes of the tree, as of a root when only the others move.
func (l *leg) stays() bool { return l.From == l.To && l.Drops == nil }

// leaves returns the side whose bind the move takes away, unless its units stay.
func (l *leg) leaves() side {
	if l.Drops != nil {
		return *l.Drops
	}
	return l.From
}

// transfers reports whether anything is put in the target.
func (l *leg) transfers() bool { return len(l.Copies)+len(l.Links) > 0 }

// valid guards the fields that decide what is deleted.
func (l *leg) valid() bool {
	paths := slices.Concat(l.From.names(), l.To.names())
	for _, t := range l.Copies {
		paths = append(paths, t.From, t.To)
		if t.From == t.To || len(t.Only) == 0 && !l.copies() || slices.ContainsFunc(t.Begun, func(name string) bool { return !isEntry(name) }) {
			return false
		}
	}
	for _, f := range l.Links {
		paths = append(paths, f.Path)
	}
	if l.Drops != nil {
		paths = append(paths, l.Drops.Path, l.Drops.Data)
	}
	return (l.Aside == "" || l.Aside == l.To.Path+asideSuffix) && (!l.copies() || len(l.Copies) > 0) && (l.copies() || !l.Early) && arePaths(paths)
}

func isEntry(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.Contains(name, "/")
}

func arePaths(paths []string) bool {
	return !slices.ContainsFunc(paths, func(p string) bool { return !path.IsAbs(p) || p != path.Clean(p) || p == "/" })
}

// everyLeg includes a root that stays as it is.
func (j *journal) everyLeg() []*leg { return append([]*leg{&j.leg}, j.Others...) }

// legs returns the trees that the move changes, the root first, or those of them that pass a test.
func (j *journal) legs(tests ...func(*leg) bool) (all []*leg) {
	for _, l := range j.everyLeg() {
		if !l.stays() && !slices.ContainsFunc(tests, func(test func(*leg) bool) bool { return !test(l) }) {
			all = append(all, l)
		}
	}
	return all
}

// some reports whether a tree that the move changes passes the test.
func (j *journal) some(test func(*leg) bool) bool { return len(j.legs(test)) > 0 }

// other returns the leg of the runtime's data or of the logs, or nil.
func (j *journal) other(holds binds.Holds) *leg {
	if i := slices.IndexFunc(j.Others, func(l *leg) bool { return l.Holds == holds }); i >= 0 {
		return j.Others[i]
	}
	return nil
}

// unbinds reports whether the move takes binds away. Then all its legs do.
func (j *journal) unbinds() bool { return j.some(func(l *leg) bool { return l.Drops != nil }) }

// each calls do for one leg after another, up to the first failure.
func each(legs []*leg, do func(*leg) error) error {
	for _, l := range legs {
		if err := do(l); err != nil {
			return err
		}
	}
	return nil
}

// join lists what say gives for each leg.
func join(legs []*leg, say func(*leg) string) string {
	var parts []string
	for _, l := range legs {
		parts = append(parts, say(l))
	}
	return report.And(parts)
}

// goal names where the move leads.
func (j *journal) goal() string {
	if len(j.Others) == 0 {
		return j.To.String()
	}
	return join(j.legs(), func(l *leg) string {
		if l.isRoot() {
			return l.To.String()
		}
		return l.To.Data
	})
}
