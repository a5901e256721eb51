package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// A resource is an object that an operator reads, while it is being judged.
type resource struct {
	*engine
	obj *object.Node
	// schema is what its CRD shows, if that is in the input.
	schema schema
	judged []object.Path
	found  []Finding
	// after is obj with every change so far, and changes are the findings that made them.
	after   *object.Node
	changes []Finding
}

// A field is a place in a resource that must name one of the kubelet's paths.
type field struct {
	at object.Path
	// name is for messages. env is set if a variable of that name must be appended at at.
	name, env string
	entry     string
	// assumed is the path that the operator takes if the field is empty.
	assumed string
	// evidence says what shows this, if not the catalog. effect may be empty.
	evidence, effect string
}

func (r *resource) add(findings ...Finding) { r.found = append(r.found, findings...) }

// set makes a field name its entry.
func (r *resource) set(f field) {
	r.judged = append(r.judged, f.at)
	want, old := r.Layout.Path(f.entry), r.obj.Str(f.at...)
	var message string
	switch n := r.obj.Get(f.at...); {
	case clean(cmp.Or(old, f.assumed)) == want:
		return
	case n != nil && n.Kind >= object.List, strings.Contains(old, "$") && !r.bases.locate(clean(old)).ok:
		r.fromOutside(f.at, f)
		return
	case old == "":
		message = fmt.Sprintf("%s is not set, so the operator assumes %s", f.name, f.assumed)
	case f.entry == "":
		message = fmt.Sprintf("%s is %s, but this node's root is %s", f.name, old, want)
	default:
		message = fmt.Sprintf("%s is %s, but this node keeps that at %s", f.name, old, want)
	}
	if f.evidence != "" {
		message += " (" + f.evidence + ")"
	}
	value := object.NewString(want)
	if f.env != "" {
		value = envVar(f.env, want)
	} else if old != "" {
		value = object.NewString(respell(old, want))
	}
	r.change(f.at, value, findingf(report.Error, report.RuleOperatorSetting, f.at, "%s", message).causes(cmp.Or(f.effect, effectOperator)),
		fmt.Sprintf("set %s to %s", f.name, want))
}

// fromOutside warns of a field whose value the manifest does not spell out.
func (r *resource) fromOutside(at object.Path, f field) {
	r.add(findingf(report.Warning, report.RuleOperatorSetting, at, "%s comes from outside the manifest", f.name).
		causes("it may name another root").byHand("see that it is %s", r.Layout.Path(f.entry)))
}

// change puts a value in the resource, as the remedy for a fault.
func (r *resource) change(at object.Path, value *object.Node, fault Finding, remedy string) {
	after := object.Put(r.after, at, value)
	if fault.Remedy, fault.Edits = remedy, object.Diff(r.after, after); fault.Edits == nil {
		r.add(fault.byHand("%s by hand, as something else is in its way", remedy))
		return
	}
	r.after, r.changes = after, append(r.changes, fault)
}

// finish returns the findings, with edits of which none depends on another. Two
// fields may share a new parent: the first one's edit then makes both.
func (r *resource) finish() []Finding {
	if r.changes == nil {
		return r.found
	}
	left := object.Diff(r.obj, r.after)
	for i, f := range r.changes {
		own := []object.Op{}
		left = slices.DeleteFunc(left, func(op object.Op) bool {
			mine := slices.ContainsFunc(f.Edits, func(made object.Op) bool { return made.Path.Within(op.Path) || op.Path.Within(made.Path) })
			if mine {
				own = append(own, op)
			}
			return mine
		})
		r.changes[i].Edits = own
	}
	return append(r.changes, r.found...)
}
