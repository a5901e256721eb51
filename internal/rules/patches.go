package rules

import (
	"maps"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// A customization is what the catalog's patches make of an operator's workload on
// this node. The user's patches and flags are judged against it.
type customization struct {
	*engine
	r catalog.Resource
	// moved is set unless the root is the default, which needs none of the patches.
	moved bool
	own   []ownPatch
	// container is the one that they change, and flags what they give it.
	container object.Path
	flags     []ownFlag
}

type ownPatch struct {
	catalog.Patch
	*patch
	text string
}

// An ownFlag is a flag that the container needs, and the list that a patch puts it in.
type ownFlag struct {
	name, value string
	list        object.Path
}

// operatorPatches keeps the catalog's patches, and no stale ones of ours, in a
// resource's list of patches, and keeps the user's own from undoing them.
func (e *engine) operatorPatches(obj *object.Node, r catalog.Resource) []Finding {
	at := object.Path(r.Field)
	release, known := e.release(obj, r.Addon)
	c := e.customization(obj, r, release)

	fixable, found := []Finding{}, c.gatedLimitations(obj, release)
	if !known && c.moved {
		found = append(found, findingf(report.Warning, report.RuleOperatorSetting, at, "the version of %s is not in the input, so the newest is assumed", r.Addon.Name).
			causes("patches for another version do not fit its pods").byHand("name it with --addon-version %s=VERSION", r.Addon.Name))
	}
	fixed, fault := c.withFlags(obj)
	fixable = append(fixable, fault...)
	wanted := slices.Clone(c.own)
	for i, item := range obj.Items(at...) {
		if isOwn(item) {
			continue
		}
		theirs := c.judgePatch(item, at.Item(i).Key("patch"))
		fixable, found = append(fixable, theirs.corrected...), append(found, theirs.left...)
		if theirs.corrected != nil {
			fixed = object.Put(fixed, at.Item(i).Key("patch"), object.NewString(theirs.text))
		}
		if theirs.givesFlags {
			wanted = slices.DeleteFunc(wanted, func(p ownPatch) bool { return p.clears(c.flags[0].list) })
		}
	}
	if !c.moved {
		wanted = nil
	}
	fixed, fault = c.withPatches(fixed, wanted)
	return append(shareEdits(append(fixable, fault...), object.Diff(obj, fixed)), found...)
}

func isOwn(item *object.Node) bool { return strings.Contains(item.Str("patch"), catalog.PatchMark) }

func (e *engine) customization(obj *object.Node, r catalog.Resource, release catalog.Release) *customization {
	c := &customization{engine: e, r: r, moved: e.Layout.Root != kubelet.DefaultRoot}
	for _, p := range r.Patches {
		if !p.Include(release) || p.Variable != "" && !c.needsVariable(obj) {
			continue
		}
		text := p.Text(e.Layout.Layout)
		doc, _ := object.ParseJSON([]byte(text)) // the catalog has checked that it is JSON
		own := ownPatch{p, readPatch(doc, p.With["type"], ""), text}
		for _, w := range own.writes {
			if c.container == nil && len(w.to) > 2 && w.to[len(w.to)-3] == "containers" {
				c.container = w.to[:len(w.to)-1]
			}
			if name, value, ok := strings.Cut(w.text, "="); ok && w.isWord() {
				c.flags = append(c.flags, ownFlag{name, value, w.to[:len(w.to)-1]})
			}
		}
		c.own = append(c.own, own)
	}
	return c
}

// withPatches returns the resource with these patches in the places of reroot's
// earlier ones, and the fault if that is a change.
func (c *customization) withPatches(obj *object.Node, wanted []ownPatch) (*object.Node, []Finding) {
	at := object.Path(c.r.Field)
	var items []*object.Node
	stale := false
	for _, item := range obj.Items(at...) {
		if !isOwn(item) {
			items = append(items, item)
		} else if stale = true; len(wanted) > 0 {
			items, wanted = append(items, wanted[0].item()), wanted[1:]
		}
	}
	for _, p := range wanted {
		items = append(items, p.item())
	}
	list := object.NewList(items...)
	if len(items) == 0 && !stale || object.Equal(list, obj.Get(at...)) {
		return obj, nil
	}
	name := strings.Join(at, ".")
	f := findingf(report.Error, report.RuleOperatorSetting, at, "%s has no setting for the root, and %s does not patch its pods for %s", c.r.Addon.Name, name, c.Layout.Root)
	f.Remedy = "add reroot's patches to " + name
	if stale {
		f.Message, f.Remedy = name+" holds reroot's patches for another root or version, or from an earlier reroot", "replace reroot's patches in "+name
	}
	return object.Put(obj, at, list), []Finding{f.causes(effectOperator)}
}

func (p ownPatch) item() *object.Node {
	item := object.NewMap()
	for _, key := range slices.Sorted(maps.Keys(p.With)) {
		item = item.With(key, object.NewString(p.With[key]))
	}
	return item.With("patch", object.NewString(p.text))
}

// shareEdits gives each edit to the first fault whose place holds it, or else to
// the last. A fault whose edit is part of another's is told along with that one.
func shareEdits(faults []Finding, edits []object.Op) []Finding {
	for _, op := range edits {
		i := slices.IndexFunc(faults, func(f Finding) bool { return op.Path.Within(f.Path) })
		if i < 0 {
			i = len(faults) - 1
		}
		faults[i].Edits = append(faults[i].Edits, op)
	}
	for i, f := range faults {
		if j := slices.IndexFunc(faults, func(other Finding) bool { return other.Edits != nil && f.Path.Within(other.Path) }); f.Edits == nil && j >= 0 {
			faults[j].Message, faults[j].Remedy = faults[j].Message+"; "+f.Message, faults[j].Remedy+"\n"+f.Remedy
			faults[i].Path = nil
		}
	}
	return slices.DeleteFunc(faults, func(f Finding) bool { return f.Path == nil })
}

// gatedLimitations warns of the add-on's limits whose features the resource switches on.
func (c *customization) gatedLimitations(obj *object.Node, release catalog.Release) []Finding {
	var found []Finding
	for _, known := range c.r.Addon.Containers {
		for _, l := range known.Limits {
			at := object.Path(l.Gate.Field)
			if i := slices.IndexFunc(obj.Items(at...), func(n *object.Node) bool { return n.Str() == l.Gate.Name }); i >= 0 {
				at = at.Item(i)
			} else if l.Gate.Name != "" {
				continue
			}
			found = append(found, c.limitations([]catalog.Limit{l}, release, at)...)
		}
	}
	return found
}
