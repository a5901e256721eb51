package rules

import (
	"cmp"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// An operator makes its pods at run time, so only what it is told can be judged.
// The catalog is asked first, then the resource's CRD (crd.go), and then the
// resource's own fields (plain.go). Access rules give away the rest (rights.go).

const (
	effectOperator = "the pods that the operator makes look under the wrong root"
	adviceInstall  = "run 'reroot install', which fixes the operator's pods as they are made, or give the nodes the default root with 'reroot move'"
	adviceMove     = "give the nodes the default root with 'reroot move'"
)

// operator judges an object by what is known of the operator that reads it. It
// returns the fields that it has judged, and whether the object's kind is known.
func (e *engine) operator(obj *object.Node) (findings []Finding, judged []object.Path, known bool) {
	entries := e.Catalog.Resources(obj.Str("apiVersion"), obj.Str("kind"), obj.Str("metadata", "name"))
	custom := isCustom(obj.Str("apiVersion"))
	if entries == nil && !custom {
		return e.rights(obj), nil, false
	}
	r := &resource{engine: e, obj: obj, after: obj}
	if custom {
		r.schema = e.Facts.consult().schemas[typeOf(obj)]
	}
	// A release that is newer than the catalog may have gained a setting.
	gained := showsRoot(r.schema.settings) && !slices.ContainsFunc(entries, func(c catalog.Resource) bool { return c.Fixed == "" })
	if entries == nil || gained {
		known = r.bySchema()
		known = r.byOwnFields() || known
	} else {
		for _, c := range entries {
			r.byCatalog(c)
		}
	}
	return append(r.finish(), e.rights(obj)...), r.judged, known || entries != nil
}

func (r *resource) byCatalog(c catalog.Resource) {
	at, needed := object.Path(c.Field), c.Needs(r.obj) && r.moves(c.Entry)
	if !c.Sets() && len(at) > 0 {
		r.judged = append(r.judged, at)
	}
	switch {
	case c.Harmless:
	case c.Fixed != "":
		if needed {
			r.add(r.fixedRoot(c, "%s has no setting for this, and always uses %s", c.Addon.Name, onDefaultNode(c.Entry)))
		}
	case c.OnOperator:
		if needed && !r.Facts.consult().operators[c.Addon.Name] {
			r.add(findingf(report.Warning, report.RuleOperatorSetting, nil, "%s is told the root on its own container, which is not in the input", c.Addon.Name).
				causes(cmp.Or(c.Effect, effectOperator)).byHand("%s", r.operatorAdvice(c.Addon)))
		}
	case c.Patches != nil:
		r.judged = append(r.judged, at)
		r.add(r.operatorPatches(r.obj, c)...)
	case !r.hasField(c, needed):
		r.judged = append(r.judged, at)
	case c.Merge.Node != nil:
		r.merge(c, needed)
	default:
		r.catalogField(c)
	}
}

// moves reports whether this node keeps an entry anywhere but where a default node does.
func (e *engine) moves(entry string) bool { return e.Layout.Path(entry) != onDefaultNode(entry) }

// fixedRoot is the finding that nothing in the resource can tell the operator the root.
func (r *resource) fixedRoot(c catalog.Resource, format string, args ...any) Finding {
	severity := report.Error
	if c.Partial {
		severity = report.Warning
	}
	at := object.Path(c.Field)
	if i := slices.IndexFunc(c.When, func(w catalog.Condition) bool { return r.obj.Get(w.Field...) != nil }); i >= 0 && at == nil {
		at = object.Path(c.When[i].Field)
	}
	return findingf(severity, report.RuleFixedRoot, at, format, args...).causes(cmp.Or(c.Effect, effectOperator)).byHand("%s", adviceFor(c))
}

// adviceFor says what helps an operator that has no setting.
func adviceFor(c catalog.Resource) string {
	if c.Entry == entryConfig {
		return "no other root brings that file there: do without it, and accept this by the annotation " + AcceptAnnotation + ": " + report.RuleFixedRoot.String()
	} else if c.Fixed == catalog.InProgram {
		return adviceMove
	}
	return adviceInstall + "\nwith the webhook installed, accept this by --accept or the annotation " + AcceptAnnotation + ": " + report.RuleFixedRoot.String()
}

// hasField reports whether the operator's release has an entry's field, and says
// what follows if it may not. Safety: kubectl refuses a field that the CRD lacks.
func (r *resource) hasField(c catalog.Resource, needed bool) bool {
	name := strings.Join(c.Field, ".")
	lacks, byCRD := r.schema.lacks[name]
	why := "its CRD in the input lacks " + name
	if !byCRD && c.Since != (catalog.Release{}) {
		release, known := r.release(r.obj, c.Addon)
		if !known && !r.Facts.consult().unreleased[c.Addon.Name] && r.obj.Str(c.Field...) == "" {
			if needed {
				r.add(findingf(report.Error, report.RuleOperatorSetting, object.Path(c.Field),
					"%s is not set; %s has it from %s, and the input does not show its version", name, c.Addon.Name, c.Since).causes(cmp.Or(c.Effect, effectOperator)).
					byHand("name the version with --addon-version %s=VERSION, or put the operator in the input; before %s, %s", c.Addon.Name, c.Since, adviceInstall))
			}
			return false
		}
		lacks, why = !catalog.Releases{Since: c.Since}.Include(release), name+" comes with "+c.Since.String()
	}
	if lacks && needed && !c.Inherited {
		r.add(r.fixedRoot(c, "this version of %s has no setting for the root: %s", c.Addon.Name, why))
	}
	return !lacks
}

// catalogField judges a field, or a variable in a list, that holds one path.
func (r *resource) catalogField(c catalog.Resource) {
	at := object.Path(c.Field)
	f := field{at: at, name: strings.Join(at, "."), entry: c.Entry, assumed: onDefaultNode(c.Entry), effect: c.Effect}
	if c.Env != "" {
		f.name = c.Env + " in " + f.name
		i := slices.IndexFunc(r.obj.Items(at...), func(n *object.Node) bool { return n.Str("name") == c.Env })
		switch {
		case i < 0:
			f.at, f.env = at.Key(object.End), c.Env
		case r.obj.Get(at.Item(i).Key("valueFrom")...).Is(object.Map):
			r.fromOutside(at.Item(i), f)
			return
		default:
			f.at = at.Item(i).Key("value")
		}
	}
	old := r.obj.Str(f.at...)
	optional := c.Inherited || !c.Needs(r.obj) || !hasKeyWith(r.obj.Get(f.at[:len(f.at)-1]...), c.Beside)
	if slices.Contains(c.Keep, old) {
		r.judged = append(r.judged, f.at)
	} else if old != "" || !optional {
		r.set(f)
	}
}

func hasKeyWith(n *object.Node, part string) bool {
	return part == "" || n != nil && slices.ContainsFunc(n.Keys, func(key string) bool { return strings.Contains(key, part) })
}

// operatorAdvice spells out what an add-on's operator must be given.
func (e *engine) operatorAdvice(addon *catalog.Addon) string {
	var all []string
	for _, c := range addon.Containers {
		if !c.Operator {
			continue
		}
		for _, s := range c.Settings {
			value, ok := e.Layout.Path(s.Entry), true
			if s.Parent {
				value, ok = e.rootParent()
			}
			if !ok {
				return adviceMove
			}
			// The flag wins over the variable.
			if text := cmp.Or(s.Flag, s.Env) + "=" + value; !slices.Contains(all, text) {
				all = append(all, text)
			}
		}
	}
	return "see that the operator has " + strings.Join(all, " and ")
}

// release returns an add-on's version: the one that the user named, or that
// the resource or the operator's image shows, or else the newest.
func (e *engine) release(obj *object.Node, addon *catalog.Addon) (catalog.Release, bool) {
	if r, ok := e.Versions[addon.Name]; ok {
		return r, true
	}
	// A status tells what runs now, and the input's operator what is about to.
	for _, inStatus := range []bool{false, true} {
		for _, field := range addon.VersionFrom.Fields {
			if r, ok := catalog.ParseRelease(obj.Str(field...)); ok && inStatus == (field[0] == "status") {
				return r, true
			}
		}
		if r, ok := e.Facts.consult().releases[addon.Name]; ok {
			return r, true
		}
	}
	return catalog.Newest(), false
}
