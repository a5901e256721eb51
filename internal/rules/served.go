package rules

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/object"
)

// An add-on is served if its node pods, or a setting for them, are in the input.
// This file learns which are, so that their operators' rights earn no warning.

// serve notes that the add-on with these names has its node pods or its setting in the input.
func (o *others) serve(names ...string) {
	o.served[""] = true // even if no word is its own
	for _, word := range ownWords(names...) {
		o.served[word] = true
	}
}

// learnServed notes whether an object, which holds these pods, is one that [engine.rights] looks for.
func (e *engine) learnServed(o *others, obj *object.Node, pods []*pod) {
	name, t := obj.Str("metadata", "name"), typeOf(obj)
	for _, p := range pods {
		told := false
		for _, c := range p.containers {
			if c.known.Operator && c.known.Addon != "" {
				o.operators[c.known.Addon] = true
				o.serve(c.known.Addon)
			}
			told = told || c.known.Operator || slices.ContainsFunc(c.args, func(a *arg) bool {
				flag, _, _ := strings.Cut(a.value, "=")
				return a.refs != nil && namingOf(cmp.Or(a.env, flag)) >= namesRootMaybe
			})
		}
		if told || p.csi || p.mountsEntry(entryRegistry) {
			o.serve(name, obj.Str("metadata", "namespace"), p.spec.Str("serviceAccountName"))
			for _, c := range p.registrars() {
				_, driver, _ := strings.Cut(c.endpoint.socketDir(), "/plugins/")
				o.serve(driver)
			}
		}
	}
	if entries := e.Catalog.Resources(t.apiVersion, t.kind, name); entries != nil && entries[0].Name != "" && entries[0].Sets() {
		o.serve(entries[0].Addon.Name)
	}
	if data := obj.Get("data"); t.kind == "ConfigMap" && data != nil && slices.ContainsFunc(data.Keys, func(key string) bool {
		return namingOf(key) >= namesRootMaybe && e.bases.locate(clean(data.Str(key))).isRoot()
	}) {
		o.serve(name) // a wrong root in it has a warning of its own
	}
	if kind := t.groupKind(); isCustomGroup(kind.group) {
		e.learnKind(o, kind)
		e.eachPlainField(obj, func(f field, _ bool) {
			if f.entry == "" {
				o.serve(kind.group)
			}
		})
	}
}

// learnKind notes that the input has a resource of this kind.
func (e *engine) learnKind(o *others, kind groupKind) {
	o.kinds[kind] = true
	e.serveKind(o, kind)
}

// serveKind serves the add-on of a kind that the catalog does not take for harmless.
func (e *engine) serveKind(o *others, kind groupKind) {
	for _, c := range e.needs(kind.group) {
		if c.Kind == kind.kind {
			o.serve(c.Group, c.Addon.Name)
		}
	}
}

// learnDefinition notes what a CRD shows.
func (e *engine) learnDefinition(o *others, crd *object.Node) {
	for t, s := range e.readSchemas(crd) {
		if s.settings != nil || len(s.lacks) > 0 {
			o.schemas[t] = s
		}
		if showsRoot(s.settings) {
			o.serve(t.groupKind().group)
		}
	}
	if kind := (groupKind{crd.Str("spec", "group"), crd.Str("spec", "names", "kind")}); isCustomGroup(kind.group) {
		o.defined[kind] = true
		e.serveKind(o, kind)
	}
}

func splitWords(name string) []string {
	return strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return r < 'a' || r > 'z' })
}

// ownWords returns the words in some names that tell one add-on from another.
// They tie an operator's rights to its pods and settings, so that one driver of
// a large input does not vouch for all.
func ownWords(names ...string) []string {
	words := map[string]bool{}
	for _, name := range names {
		for _, word := range splitWords(name) {
			if len(word) > 2 && !commonWords[word] {
				words[word] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(words))
}

var commonWords = func() map[string]bool {
	words := map[string]bool{}
	for _, word := range strings.Fields(`account admin agent api app apps binding block cert cloud cluster clusterrole clusterrolebinding com config
		controller core coreos csi daemon daemonset default dev disk dra driver drivers external file helm kube kubelet kubernetes manager
		monitoring name net node nodeplugin openshift operator operators org plugin plugins provisioner rbac release role rolebinding runner
		security server service sigs snapshot storage system volume`) {
		words[word] = true
	}
	return words
}()
