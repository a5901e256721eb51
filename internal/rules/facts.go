package rules

import (
	"maps"
	"math"
	"slices"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/object"
)

// Facts are what some objects of an input say about others. The zero value
// knows nothing.
type Facts struct {
	// roots are those that pods are plainly written for.
	roots []string
	// others holds the rest. Rules read it only through consult, so that an
	// [Assumption] knows whether a verdict rests on it.
	others others
	// assumption is set in facts that stand in for ones not yet known.
	assumption *Assumption
}

type others struct {
	// drivers are the names of CSIDriver objects, and socketDirs the
	// directories that registrars advertise.
	drivers    []string
	socketDirs map[string]bool
	// moves are the kubelet paths that pods mount, before and after fixing.
	moves []move
	// releases are the versions that operators' images show, by add-on.
	releases map[string]catalog.Release
	// unreleased are the add-ons whose image has a tag, such as "latest", that is no version.
	unreleased map[string]bool
	// operators are the add-ons whose operator's own container is in the input.
	operators map[string]bool
	// kinds are those of custom resources, and defined those of the CRDs that were read.
	kinds, defined map[groupKind]bool
	schemas        map[resourceType]schema
	// served are words of the add-ons that have their node pods or a setting in the input.
	served map[string]bool
}

func newOthers() others {
	return others{
		socketDirs: map[string]bool{}, releases: map[string]catalog.Release{}, unreleased: map[string]bool{}, operators: map[string]bool{},
		kinds: map[groupKind]bool{}, defined: map[groupKind]bool{}, schemas: map[resourceType]schema{}, served: map[string]bool{},
	}
}

type move struct{ from, to string }

// Learn returns the facts in an object, or in every object of a List.
func Learn(doc *object.Node, t Target) *Facts {
	facts := &Facts{others: newOthers()}
	e := newEngine(t)
	eachObject(doc, nil, func(obj *object.Node, _ object.Path) {
		if obj.Str("kind") == "CSIDriver" {
			facts.others.drivers = append(facts.others.drivers, obj.Str("metadata", "name"))
		}
		if obj.Str("kind") == kindCRD {
			e.learnDefinition(&facts.others, obj)
			return
		}
		var pods []*pod
		for _, at := range podSpecs(obj) {
			if p := e.readPod(obj.Get(at...)); !p.forWindows() && p.excess == "" {
				facts.learnPod(p)
				pods = append(pods, p)
			}
		}
		e.learnServed(&facts.others, obj, pods)
	})
	return facts
}

func (f *Facts) learnPod(p *pod) {
	f.roots = append(f.roots, p.rootsShown()...)
	for _, v := range p.volumes {
		if v.place.ok {
			f.others.moves = append(f.others.moves, move{v.host, p.desiredVolume(v)})
		}
	}
	for _, c := range p.registrars() {
		f.others.socketDirs[c.endpoint.socketDir()] = true
	}
	for _, addon := range p.Catalog.Versioned() {
		for _, c := range p.containers {
			image := c.node.Str("image")
			if _, tag := catalog.SplitImage(image); tag == "" || !catalog.ImageIs(image, addon.VersionFrom.Image) {
				continue
			}
			if r := catalog.ReleaseOf(image); r != catalog.Newest() {
				f.others.releases[addon.Name] = r
			} else {
				f.others.unreleased[addon.Name] = true
			}
		}
	}
}

// Add makes f hold the facts of more too.
func (f *Facts) Add(more *Facts) {
	f.roots = union(f.roots, more.roots)
	f.roots = f.roots[:min(len(f.roots), maxRoots)]
	o := &f.others
	if o.socketDirs == nil {
		*o = newOthers()
	}
	o.drivers, o.moves = union(o.drivers, more.others.drivers), union(o.moves, more.others.moves)
	maps.Copy(o.socketDirs, more.others.socketDirs)
	maps.Copy(o.releases, more.others.releases)
	maps.Copy(o.unreleased, more.others.unreleased)
	maps.Copy(o.operators, more.others.operators)
	maps.Copy(o.kinds, more.others.kinds)
	maps.Copy(o.defined, more.others.defined)
	maps.Copy(o.schemas, more.others.schemas)
	maps.Copy(o.served, more.others.served)
}

// consult returns the facts for a rule to read.
func (f *Facts) consult() *others {
	if f.assumption != nil {
		f.assumption.consulted = true
	}
	return &f.others
}

// hasDriverLongerThan reports whether some CSIDriver's name has over n bytes.
// It spares a rule that would only measure a name from consulting the facts.
func (f *Facts) hasDriverLongerThan(n int) bool {
	if f.assumption != nil {
		f.assumption.longestDriver = min(f.assumption.longestDriver, n)
	}
	return slices.ContainsFunc(f.others.drivers, func(name string) bool { return len(name) > n })
}

// An Assumption is what verdicts have assumed of an input that was not yet read to
// its end. It lets a document be judged while it is parsed for its facts.
type Assumption struct {
	roots         []string
	consulted     bool
	longestDriver int
}

// Assume returns facts for one goroutine to judge by while f is still added to,
// and the record of what it assumes in doing so.
func (f *Facts) Assume() (*Facts, *Assumption) {
	a := &Assumption{roots: slices.Clip(f.roots), longestDriver: math.MaxInt}
	return &Facts{roots: a.roots, assumption: a}, a
}

// Holds reports whether the verdicts are surely those that t's facts would give.
func (a *Assumption) Holds(t Target) bool {
	assumed := t
	assumed.Facts = &Facts{roots: a.roots}
	return !a.consulted && !t.Facts.hasDriverLongerThan(a.longestDriver) && slices.Equal(newEngine(assumed).bases, newEngine(t).bases)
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
