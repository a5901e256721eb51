package rules

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

const effectOperator = "the pods that the operator makes look under the wrong root"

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

// operatorPatches keeps the catalog's patches, and no stale ones of ours, in a
// resource's list of patches. The user's own stay as they are.
func (e *engine) operatorPatches(obj *object.Node, r catalog.Resource) []Finding {
	at := object.Path(r.Field)
	release, known := e.release(obj, r.Addon)
	var wanted []*object.Node
	for _, p := range r.Patches {
		if e.Layout.Root != kubelet.DefaultRoot && p.Include(release) {
			wanted = append(wanted, patchItem(p, e.Layout.Root))
		}
	}

	var found []Finding
	if !known && wanted != nil {
		found = append(found, findingf(report.Warning, report.RuleOperatorSetting, at, "the version of %s is not in the input, so the newest is assumed", r.Addon.Name).
			causes("patches for another version do not fit its pods").byHand("name it with --addon-version %s=VERSION", r.Addon.Name))
	}
	var items []*object.Node
	stale := false
	for i, item := range obj.Items(at...) {
		switch patch := item.Str("patch"); {
		case !strings.Contains(patch, catalog.PatchMark):
			items = append(items, item)
			if e.Layout.Root != kubelet.DefaultRoot && strings.Contains(patch, "kubelet") {
				found = append(found, findingf(report.Warning, report.RuleOperatorSetting, at.Item(i), "this patch is the user's, and speaks of the kubelet too").
					causes("it may undo reroot's patches").byHand("remove it if it was written for the kubelet's root"))
			}
		case len(wanted) > 0:
			items, wanted, stale = append(items, wanted[0]), wanted[1:], true
		default:
			stale = true
		}
	}
	list := object.NewList(append(items, wanted...)...)
	if len(list.Values) == 0 && !stale || object.Equal(list, obj.Get(at...)) {
		return found
	}
	name := strings.Join(r.Field, ".")
	f := findingf(report.Error, report.RuleOperatorSetting, at, "%s has no setting for the root, and %s does not patch its pods for %s", r.Addon.Name, name, e.Layout.Root)
	f.Remedy = "add reroot's patches to " + name
	if stale {
		f.Message, f.Remedy = name+" holds reroot's patches for another root or version", "replace reroot's patches in "+name
	}
	f.Edits = object.Diff(obj, object.Put(obj, at, list))
	return append([]Finding{f.causes(effectOperator)}, found...)
}

func patchItem(p catalog.Patch, root string) *object.Node {
	item := object.NewMap()
	for _, key := range slices.Sorted(maps.Keys(p.With)) {
		item = item.With(key, object.NewString(p.With[key]))
	}
	var compact bytes.Buffer
	_ = json.Compact(&compact, []byte(p.JSON)) // the catalog has checked that it is JSON
	quoted := object.Quote(root)
	return item.With("patch", object.NewString(strings.ReplaceAll(compact.String(), "${ROOT}", quoted[1:len(quoted)-1])))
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
