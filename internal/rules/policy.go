package rules

import (
	"slices"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// allowedHostPaths makes a PodSecurityPolicy allow the paths that fixed pods
// use. A prefix moves, unless some pod of the input still needs it.
func (e *engine) allowedHostPaths(policy *object.Node) []Finding {
	list := object.Path{"spec", "allowedHostPaths"}
	var prefixes []string
	for _, item := range policy.Items(list...) {
		prefixes = append(prefixes, clean(item.Str("pathPrefix")))
	}
	allowed := func(host string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return prefix != "" && within(host, prefix) })
	}

	var found []Finding
	for i, prefix := range slices.Clone(prefixes) {
		moves := slices.DeleteFunc(slices.Clone(e.Facts.consult().moves), func(m move) bool { return prefix == "" || !within(m.from, prefix) })
		pl := e.bases.locate(prefix)
		var wanted []string
		if pl.ok && (len(moves) == 0 || slices.ContainsFunc(moves, func(m move) bool { return m.from != m.to })) {
			wanted = append(wanted, e.Layout.Path(pl.entry))
		}
		for _, m := range moves {
			wanted = append(wanted, m.to)
		}
		needed := !pl.ok || slices.ContainsFunc(moves, func(m move) bool { return within(m.to, prefix) })
		for _, desired := range wanted {
			if allowed(desired) {
				continue
			}
			at := list.Item(i).Key("pathPrefix")
			f := findingf(report.Error, report.RuleHostPath, at, "the policy allows %s, but not %s", prefix, desired).causes("the fixed pod is refused")
			if needed {
				item := policy.Get(list.Item(i)...).With("pathPrefix", object.NewString(desired))
				f.Remedy, f.Edits = "allow "+desired+" too", []object.Op{object.Set(policy, list.Key(object.End), item)}
				prefixes = append(prefixes, desired)
			} else {
				f.Remedy, f.Edits = "set pathPrefix to "+desired, []object.Op{object.Set(policy, at, object.NewString(respell(policy.Str(at...), desired)))}
				prefixes[i], needed = desired, true
			}
			found = append(found, f)
		}
	}
	return found
}
