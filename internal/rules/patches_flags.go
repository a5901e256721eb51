package rules

import (
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// This file keeps the container's flags in the user's map of flags, which takes
// the place of the command that reroot's patch gives.

func (c *customization) userFlags(obj *object.Node) *object.Node {
	if flags := obj.Get(c.r.Flags...); c.r.Flags != nil && flags.Is(object.Map) && len(flags.Keys) > 0 {
		return flags
	}
	return nil
}

// needsVariable reports whether the map is in use and cannot spell the root: the
// operator lower-cases its values, and puts them into JSON unescaped.
func (c *customization) needsVariable(obj *object.Node) bool {
	root := c.Layout.Root
	return c.userFlags(obj) != nil && (root != strings.ToLower(root) || strings.ContainsAny(root, `"\$`))
}

// spelled returns a flag's value as the map must have it.
func (c *customization) spelled(f ownFlag) string {
	i := slices.IndexFunc(c.own, func(p ownPatch) bool { return p.Variable != "" })
	if i < 0 {
		return f.value
	}
	root := catalog.AsArg(c.Layout.Root)
	return strings.Replace(f.value, root, "$("+c.own[i].Variable+")", 1)
}

// withFlags returns the resource with the container's flags in the user's map, if
// there is one, and the fault if that is a change. The default root needs none.
func (c *customization) withFlags(obj *object.Node) (*object.Node, []Finding) {
	flags := c.userFlags(obj)
	if flags == nil {
		return obj, nil
	}
	var faults, steps []string
	for _, f := range c.flags {
		name, want := strings.TrimLeft(f.name, "-"), c.spelled(f)
		keys := slices.DeleteFunc(slices.Clone(flags.Keys), func(key string) bool { return !strings.EqualFold(key, name) })
		if len(keys) == 0 && c.moved {
			flags = flags.With(name, object.NewString(want))
			faults, steps = append(faults, "lacks "+name), append(steps, "add "+name+": "+want)
		}
		for _, key := range keys {
			old := flags.Str(key)
			if clean(old) == want {
				continue
			}
			faults = append(faults, "has "+old+" for "+key)
			if c.moved {
				flags, steps = flags.With(key, object.NewString(want)), append(steps, "set "+key+" to "+want)
			} else {
				flags, steps = withoutKey(flags, key), append(steps, "remove "+key)
			}
		}
	}
	if faults == nil {
		return obj, nil
	}
	at := object.Path(c.r.Flags)
	f := findingf(report.Error, report.RuleOperatorSetting, at, "%s replaces the container's command, and %s", strings.Join(at, "."), strings.Join(faults, " and "))
	f.Remedy = strings.Join(steps, "\n")
	return object.Put(obj, at, flags), []Finding{f.causes(effectOperator)}
}

func withoutKey(n *object.Node, key string) *object.Node {
	rest := object.NewMap()
	for i, k := range n.Keys {
		if k != key {
			rest = rest.With(k, n.Values[i])
		}
	}
	return rest
}
