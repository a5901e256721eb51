package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

const effectOperator = "the pods that the operator makes look under the wrong root"

// operator judges an object by what is known of the operator that reads it. It
// returns the fields that it has judged, and whether the object's kind is known.
func (e *engine) operator(obj *object.Node) (findings []Finding, judged []object.Path, known bool) {
	resources := e.Catalog.Resources(obj.Str("apiVersion"), obj.Str("kind"), obj.Str("metadata", "name"))
	for _, r := range resources {
		findings = append(findings, e.operatorResource(obj, r)...)
		judged = append(judged, object.Path(r.Field))
	}
	return findings, judged, resources != nil
}

// operatorResource checks that an operator's resource tells it the root.
func (e *engine) operatorResource(obj *object.Node, r catalog.Resource) []Finding {
	if r.Patches != nil {
		return e.operatorPatches(obj, r)
	}
	root := e.Layout.Root
	at, name := object.Path(r.Field), strings.Join(r.Field, ".")
	value := object.NewString(root)
	if r.Env != "" {
		name = r.Env + " in " + name
		i := slices.IndexFunc(obj.Items(at...), func(n *object.Node) bool { return n.Str("name") == r.Env })
		if i < 0 {
			at, value = at.Key(object.End), envVar(r.Env, root)
		} else if at = at.Item(i).Key("value"); obj.Get(at[:len(at)-1].Key("valueFrom")...) != nil {
			return []Finding{findingf(report.Warning, report.RuleOperatorSetting, at, "%s comes from outside the manifest", name).
				causes("it may name another root").byHand("see that it is %s", root)}
		}
	}

	var f Finding
	switch old := obj.Str(at...); {
	case clean(old) == root || slices.Contains(r.Keep, old):
		return nil
	case old != "":
		value = object.NewString(respell(old, root))
		f = findingf(report.Error, report.RuleOperatorSetting, at, "%s is %s, but this node's root is %s", name, old, root)
	case root == kubelet.DefaultRoot || r.Inherited || !hasKeyWith(obj.Get(at[:len(at)-1]...), r.Beside):
		return nil
	default:
		f = findingf(report.Error, report.RuleOperatorSetting, at, "%s is not set, so the operator assumes %s", name, kubelet.DefaultRoot)
	}
	f.Remedy = fmt.Sprintf("set %s to %s", name, root)
	f.Edits = object.Diff(obj, object.Put(obj, at, value))
	return []Finding{f.causes(effectOperator)}
}

func hasKeyWith(n *object.Node, part string) bool {
	return part == "" || n != nil && slices.ContainsFunc(n.Keys, func(key string) bool { return strings.Contains(key, part) })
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
