package rules

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// A resourceType is an apiVersion and a kind.
type resourceType struct{ apiVersion, kind string }

func typeOf(obj *object.Node) resourceType {
	return resourceType{obj.Str("apiVersion"), obj.Str("kind")}
}

// A groupKind is a kind in any of its versions.
type groupKind struct{ group, kind string }

func (t resourceType) groupKind() groupKind { return groupKind{groupOf(t.apiVersion), t.kind} }

// bySchema judges the fields that the resource's CRD shows to be settings, and
// reports whether they are for the root.
func (r *resource) bySchema() bool {
	for _, s := range r.schema.settings {
		r.follow(s, r.obj, nil, false)
	}
	return showsRoot(r.schema.settings)
}

// follow goes on from n, which is at at, to each place of a setting.
func (r *resource) follow(s setting, n *object.Node, at object.Path, off bool) {
	depth := len(at)
	if depth == len(s.field) {
		r.judgeSetting(s, at, off, "")
		return
	}
	switched := cmp.Or(n.Str("enable"), n.Str("enabled"))
	off = off || switched == "false" || switched == "" && slices.Contains(s.off, depth)
	switch absent := !n.Is(object.Map) && !n.Is(object.List); {
	case s.field[depth] == anyItem && !absent:
		for i, item := range n.Values {
			r.follow(s, item, at.Key(n.Step(i)), off)
		}
	case absent && slices.Contains(s.field[depth:], anyItem):
	case absent && depth <= s.present:
		off = off || slices.ContainsFunc(s.off, func(at int) bool { return at > depth })
		r.judgeSetting(s, at.Key(s.field[depth:]...), off, "to add "+strings.Join(at, ".")+" may switch something on")
	default:
		r.follow(s, n.Get(s.field[depth]), at.Key(s.field[depth]), off)
	}
}

// judgeSetting judges one place of a setting. It is in a part that is switched
// off if off is set, and cannot be added if there is an obstacle.
func (r *resource) judgeSetting(s setting, at object.Path, off bool, obstacle string) {
	f := field{at: at, name: strings.Join(at, "."), entry: s.entry, assumed: s.assumed, evidence: "its CRD shows the setting by " + s.by}
	old, want := r.obj.Str(at...), r.Layout.Path(s.entry)
	pl := r.bases.locate(clean(old))
	switch doubt := cmp.Or(s.doubt, obstacle); {
	case old == "" && (off || s.deprecated || clean(s.assumed) == want):
	case old == "" && doubt != "":
		r.add(findingf(report.Warning, report.RuleOperatorSetting, at, "%s is not set, and by %s in the CRD it names a path of the kubelet's; it is left, as %s", f.name, s.by, doubt).
			causes("the pods that the operator makes may look under the wrong root").
			byHand("if that part is in use, set it for %s as the operator's manual says, or %s", r.Layout.Root, adviceInstall))
	case doubt != "": // what it holds is judged as any other text
	case pl.ok && (s.entry != "" || pl.entry == ""):
		f.entry = pl.entry
		r.set(f)
	case old == "", old[0] == '/' && !pl.ok && (s.entry == "" || strings.HasSuffix(clean(old), "/"+s.entry)):
		r.set(f)
	case old[0] == '/' && !pl.ok:
		r.add(findingf(report.Warning, report.RuleOperatorSetting, at, "%s is %s, and by %s in the CRD it should name the kubelet's %s", f.name, old, s.by, s.entry).
			causes("the pods that the operator makes may look in the wrong place").byHand("see that it leads to %s", want))
	}
}

// definition warns of a CRD whose operator needs the root, if the input has no
// resource by which to tell whether it gets it.
func (e *engine) definition(crd *object.Node) []Finding {
	kind := groupKind{crd.Str("spec", "group"), crd.Str("spec", "names", "kind")}
	if e.Admission || !isCustomGroup(kind.group) || e.Facts.consult().kinds[kind] {
		return nil
	}
	at := object.Path{"spec", "names", "kind"}
	var settings []setting
	schemas := e.readSchemas(crd)
	for _, t := range slices.SortedFunc(maps.Keys(schemas), func(a, b resourceType) int { return strings.Compare(a.apiVersion, b.apiVersion) }) {
		settings = append(settings, schemas[t].settings...)
	}
	entries := slices.DeleteFunc(e.entriesOf(kind.group), func(c catalog.Resource) bool { return c.Kind != kind.kind })
	if len(entries) > 0 && (!showsRoot(settings) || slices.ContainsFunc(entries, func(c catalog.Resource) bool { return c.Fixed == "" })) {
		// One word is enough for an add-on, and none is needed once one of its resources is judged.
		facts := e.Facts.consult()
		own := slices.DeleteFunc(e.needs(kind.group), func(c catalog.Resource) bool { return c.Addon != entries[0].Addon })
		first := slices.IndexFunc(own, func(c catalog.Resource) bool { return facts.defined[groupKind{c.Group, c.Kind}] })
		if first < 0 || own[first].Kind != kind.kind || slices.ContainsFunc(own, func(c catalog.Resource) bool { return facts.kinds[groupKind{c.Group, c.Kind}] }) {
			return nil
		}
		return []Finding{e.absent(own[first], at)}
	}
	var wanted []string
	for _, s := range settings {
		text := strings.Join(s.field, ".")
		if s.doubt == "" {
			text += " set to " + e.Layout.Path(s.entry)
		}
		if !s.deprecated && clean(s.assumed) != e.Layout.Path(s.entry) {
			wanted = union(wanted, []string{text})
		}
	}
	if wanted == nil {
		return nil
	}
	return []Finding{findingf(report.Warning, report.RuleOperatorSetting, at, "a %s has a setting for the kubelet's paths, and none is in the input", kind.kind).
		causes("unless it is set, "+effectOperator).byHand("check your %s along with this CRD; it may need %s", kind.kind, strings.Join(wanted, ", and "))}
}

// entriesOf returns what the catalog says of the kinds in a group.
func (e *engine) entriesOf(group string) []catalog.Resource {
	var entries []catalog.Resource
	for _, addon := range e.Catalog.Addons() {
		for _, c := range addon.Resources {
			if c.Group == group {
				entries = append(entries, c)
			}
		}
	}
	return entries
}

// needs returns those of a group's entries that call for something on this node.
func (e *engine) needs(group string) []catalog.Resource {
	return slices.DeleteFunc(e.entriesOf(group), func(c catalog.Resource) bool { return c.Harmless || c.Inherited || !e.moves(c.Entry) })
}

// absent is the warning that an operator is in the input without the resource that decides its fate.
func (e *engine) absent(c catalog.Resource, at object.Path) Finding {
	if c.Fixed == "" {
		return findingf(report.Warning, report.RuleOperatorSetting, at, "what %s needs for this root depends on its %s, and none is in the input", c.Addon.Name, c.Kind).
			causes(cmp.Or(c.Effect, effectOperator)).byHand("put your %s through 'reroot fix' too", c.Kind)
	}
	return findingf(report.Warning, report.RuleFixedRoot, at, "%s has no setting for the root, and no %s is in the input to show whether it needs one", c.Addon.Name, c.Kind).
		causes(c.Effect).byHand("%s", adviceFor(c))
}
