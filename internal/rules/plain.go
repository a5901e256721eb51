package rules

import (
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// This file finds the settings of an operator of which nothing is known, where a
// name and a value together leave no doubt.

// byOwnFields judges the fields and variables that plainly name a kubelet path,
// and reports whether one is the root.
func (r *resource) byOwnFields() (root bool) {
	r.eachPlainField(r.obj, func(f field, sure bool) {
		if slices.ContainsFunc(r.judged, f.at.Within) {
			return
		}
		root = root || f.entry == "" && sure
		if old := r.obj.Str(f.at...); sure {
			r.set(f)
		} else if clean(old) != r.Layout.Root && (old != "" || r.moves("")) {
			r.judged = append(r.judged, f.at)
			r.add(findingf(report.Warning, report.RuleOperatorSetting, f.at, "%s is %q, and by its name it may be the kubelet's root", f.name, old).
				causes("the pods that the operator makes may look under the wrong root").byHand("if it is, set it to %s", r.Layout.Root))
		}
	})
	return root
}

// eachPlainField visits the fields of a custom resource that are named for a kubelet path.
func (e *engine) eachPlainField(obj *object.Node, visit func(f field, sure bool)) {
	pods := podSpecs(obj)
	walk(obj, func(n *object.Node, at object.Path) bool {
		if len(at) == 0 {
			return true
		}
		last := at[len(at)-1]
		inPod := slices.Contains([]string{"containers", "initContainers", "volumes"}, last) &&
			slices.ContainsFunc(pods, func(pod object.Path) bool { return slices.Equal(pod, at[:len(at)-1]) })
		// Safety: a chart may apply a value by halves, which only rendering it shows.
		forOthers := hasAnyPart(squeeze(last), "values", "helm", "chart", "substitute", "windows") || last == "set"
		if inPod || forOthers || n.Is(object.Map) && configuresKubelet(n) {
			return false
		}
		if !n.Is(object.String) {
			return true
		}
		f := field{at: slices.Clone(at), name: strings.Join(at, "."), assumed: onDefaultNode(""), evidence: "by its name and value"}
		name := fullName(at)
		if variable := obj.Str(f.at[: len(at)-1 : len(at)-1].Key("name")...); last == "value" && variable != "" {
			name, f.name = variable, variable+" in "+strings.Join(at[:max(len(at)-2, 1)], ".")
		}
		value := clean(n.Text)
		switch named, pl := namingOf(name), e.bases.locate(value); {
		case named == namesNothing:
		case pl.isRoot() && named >= namesRootMaybe, named == namesRoot && (value == "" || !pl.ok && mayBeRoot(value) && path.Base(value) == "kubelet"):
			visit(f, true)
		case pl.in(entryPodResources) || pl.in(entryDevicePlugins):
			f.entry = pl.entry
			visit(f, true)
		case !pl.ok && (named == namesRoot && path.IsAbs(value) || named == namesRootMaybe && (value == "" || mayBeRoot(value))):
			visit(f, false)
		}
		return true
	})
}

// mayBeRoot reports whether a clean path is not plainly the kubelet's program or settings.
func mayBeRoot(p string) bool {
	return path.IsAbs(p) && !strings.HasSuffix(path.Dir(p), "bin") && !within(p, "/etc") && !strings.Contains(p, "$")
}

// withOperatorSettings returns what is known of a container. One that the catalog
// lacks, in a pod with no hostPath, can only be handing the root on if it has a
// variable or a flag for it. The rules for args and env see to a value that is a
// known root; this adds the ones that are empty, or another root, or not shown.
func (p *pod) withOperatorSettings(known catalog.Container, n *object.Node) catalog.Container {
	if known.Image != "" || p.Admission || slices.ContainsFunc(p.volumes, func(v *volume) bool { return v.host != "" }) {
		return known
	}
	if c := p.operatorByVariables(n); c.Operator {
		return c
	}
	add := func(s catalog.Setting, value string) {
		unknown := value == "" || path.IsAbs(value) && !strings.Contains(value, "$") && !p.bases.locate(clean(value)).ok
		if unknown && namingOf(s.Env+s.Flag) == namesRoot {
			known.Operator, known.Settings = true, append(known.Settings, s)
		}
	}
	for _, v := range n.Items("env") {
		add(catalog.Setting{Env: v.Str("name")}, v.Str("value"))
	}
	for _, word := range slices.Concat(n.Items("command"), n.Items("args")) {
		if flag, value, _ := strings.Cut(word.Text, "="); strings.HasPrefix(flag, "-") && value != "" {
			add(catalog.Setting{Flag: flag}, value)
		}
	}
	return known
}

// operatorByVariables finds an operator under any image:
// by having all of the two or more variables that the catalog lists for it.
func (e *engine) operatorByVariables(n *object.Node) catalog.Container {
	env := n.Items("env")
	lacked := func(s catalog.Setting) bool {
		return !slices.ContainsFunc(env, func(v *object.Node) bool { return s.Env != "" && v.Str("name") == s.Env })
	}
	for _, addon := range e.Catalog.Addons() {
		for _, c := range addon.Containers {
			if c.Operator && len(c.Settings) > 1 && !slices.ContainsFunc(c.Settings, lacked) {
				c.Addon = addon.Name
				return c
			}
		}
	}
	return catalog.Container{}
}
