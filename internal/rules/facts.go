package rules

import (
	"maps"
	"slices"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/object"
)

// Facts are what some objects of an input say about others. The zero value
// knows nothing.
type Facts struct {
	// drivers are the names of CSIDriver objects, and socketDirs the
	// directories that registrars advertise.
	drivers    []string
	socketDirs map[string]bool
	// roots are those that pods are plainly written for.
	roots []string
	// moves are the kubelet paths that pods mount, before and after fixing.
	moves []move
	// releases are the versions that operators' images show, by add-on.
	releases map[string]catalog.Release
}

type move struct{ from, to string }

// Learn returns the facts in an object, or in every object of a List.
func Learn(doc *object.Node, t Target) *Facts {
	facts := &Facts{socketDirs: map[string]bool{}, releases: map[string]catalog.Release{}}
	e := newEngine(t)
	eachObject(doc, nil, func(obj *object.Node, _ object.Path) {
		if obj.Str("kind") == "CSIDriver" {
			facts.drivers = append(facts.drivers, obj.Str("metadata", "name"))
		}
		for _, at := range podSpecs(obj) {
			if p := e.readPod(obj.Get(at...)); !p.forWindows() && p.excess == "" {
				facts.learnPod(p)
			}
		}
	})
	return facts
}

func (f *Facts) learnPod(p *pod) {
	f.roots = append(f.roots, p.rootsShown()...)
	for _, v := range p.volumes {
		if v.place.ok {
			f.moves = append(f.moves, move{v.host, p.volumeGoal(v)})
		}
	}
	for _, c := range p.registrars() {
		f.socketDirs[c.endpoint.socketDir()] = true
	}
	for _, addon := range p.Catalog.Versioned() {
		for _, c := range p.containers {
			image := c.node.Str("image")
			if r := catalog.ReleaseOf(image); catalog.ImageIs(image, addon.VersionFrom.Image) && r != catalog.Newest() {
				f.releases[addon.Name] = r
			}
		}
	}
}

// Add makes f hold the facts of more too.
func (f *Facts) Add(more *Facts) {
	if f.socketDirs == nil {
		f.socketDirs, f.releases = map[string]bool{}, map[string]catalog.Release{}
	}
	f.drivers, f.roots, f.moves = union(f.drivers, more.drivers), union(f.roots, more.roots), union(f.moves, more.moves)
	f.roots = f.roots[:min(len(f.roots), maxRoots)]
	maps.Copy(f.socketDirs, more.socketDirs)
	maps.Copy(f.releases, more.releases)
}

// Every pod is compared with the facts, so their number is bounded. An input
// with more is no one cluster's add-ons.
const (
	maxRoots = 16
	maxFacts = 1000
)

func union[T comparable](have, more []T) []T {
	for _, item := range more {
		if len(have) < maxFacts && !slices.Contains(have, item) {
			have = append(have, item)
		}
	}
	return have
}
