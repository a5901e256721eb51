package rules

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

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
