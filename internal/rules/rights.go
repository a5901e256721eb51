package rules

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// rights warns of an operator whose access rules show that it runs a CSI or DRA
// driver, when the input has neither that driver's pods nor a setting for them.
func (e *engine) rights(obj *object.Node) []Finding {
	if !e.moves("") {
		return nil
	}
	var rules []*object.Node
	at, name := object.Path{"rules"}, obj.Str("metadata", "name")
	switch obj.Str("kind") {
	case "ClusterRole":
		rules = obj.Items("rules")
	case "ClusterServiceVersion":
		at = object.Path{"spec", "install", "spec", "clusterPermissions"}
		for _, granted := range slices.Concat(obj.Items(at...), obj.Items("spec", "install", "spec", "permissions")) {
			rules = append(rules, granted.Items("rules")...)
		}
	case "ClusterRoleBinding":
		if at = (object.Path{"roleRef"}); obj.Str("roleRef", "name") == "cluster-admin" {
			rules = []*object.Node{everyRight}
		}
	}
	may := e.driverRight(rules, name)
	if may == "" {
		return nil
	}
	var groups []string
	for _, rule := range rules {
		for _, group := range rule.Items("apiGroups") {
			if isCustomGroup(group.Text) {
				groups = union(groups, []string{group.Text})
			}
		}
	}
	facts := e.Facts.consult()
	words := ownWords(append([]string{name}, groups...)...)
	if slices.ContainsFunc(words, func(word string) bool { return facts.served[word] }) || words == nil && len(facts.served) > 0 {
		return nil
	}
	var missing []catalog.Resource
	for _, group := range groups {
		missing = append(missing, e.needs(group)...)
	}
	// An operator may also have rights to another's resources.
	missing = slices.DeleteFunc(missing, func(c catalog.Resource) bool {
		own := ownWords(name)
		return own != nil && !slices.ContainsFunc(ownWords(c.Addon.Name, c.Group), func(word string) bool { return slices.Contains(own, word) })
	})
	if len(missing) > 0 {
		return []Finding{e.absent(missing[0], at)}
	}
	return []Finding{findingf(report.Warning, report.RuleFixedRoot, at,
		"this lets an operator %s, but the input has neither the driver's node pods nor a known setting for their root", may).
		causes("the pods that it makes probably assume "+kubelet.DefaultRoot+", and never register").
		byHand("check the operator's resources and CRDs along with it, or look for a setting in its manual; if it has none, %s", adviceInstall)}
}

var everyRight = func() *object.Node {
	all := object.NewList(object.NewString("*"))
	return object.NewMap().With("apiGroups", all).With("resources", all).With("verbs", all)
}()

// driverRight says what in some access rules is the mark of a driver's operator, or "".
func (e *engine) driverRight(rules []*object.Node, name string) string {
	// creates reports whether a rule lets a resource be made. A wildcard counts in
	// as many of its group and its name as wild says: 0, 1 or 2.
	creates := func(group, resource string, wild int) bool {
		return slices.ContainsFunc(rules, func(rule *object.Node) bool {
			has := func(key, word string) bool {
				return slices.ContainsFunc(rule.Items(key), func(n *object.Node) bool { return n.Text == word })
			}
			return (has("verbs", "create") || has("verbs", "*")) &&
				(has("resources", resource) && (has("apiGroups", group) || has("apiGroups", "*")) ||
					has("resources", "*") && (wild > 0 && has("apiGroups", group) || wild > 1 && has("apiGroups", "*")))
		})
	}
	// Deployment and backup tools may do anything, so all rights count only beside a telling name.
	words := splitWords(name)
	daemons := creates("apps", "daemonsets", 1)
	switch {
	case creates("storage.k8s.io", "csidrivers", 0),
		daemons && creates("storage.k8s.io", "csidrivers", 1),
		slices.Contains(words, "csi") && creates("storage.k8s.io", "csidrivers", 2):
		return "create CSIDrivers"
	case daemons && creates("resource.k8s.io", "resourceslices", 0):
		return "run a DRA driver"
	case daemons && e.Facts.consult().hasLoneDriver(name):
		return "create the DaemonSet of a CSIDriver that is in the input"
	}
	return ""
}

// hasLoneDriver reports whether a CSIDriver of the input shares a word with a name.
func (o *others) hasLoneDriver(name string) bool {
	words := ownWords(name)
	return slices.ContainsFunc(ownWords(o.drivers...), func(word string) bool { return slices.Contains(words, word) })
}

// mayGrantDriver reports whether [engine.rights] may warn of a text.
// lone are words of the CSIDrivers for which nothing was found.
func mayGrantDriver(kind string, text []byte, lone [][]byte) bool {
	has := func(word string) bool { return bytes.Contains(text, []byte(word)) }
	if !strings.HasPrefix(kind, "Cluster") && !strings.HasSuffix(kind, "List") {
		return false
	}
	return has("csidrivers") || has("cluster-admin") && has("csi") || has("*") && (has("csi") || has("storage.k8s.io") && has("apps")) ||
		(has("daemonsets") || has("*")) && (has("resourceslices") || holdsAny(text, lone))
}

// loneWords returns the words of the CSIDrivers' names that nothing judged has.
func (o *others) loneWords() []string {
	return slices.DeleteFunc(ownWords(o.drivers...), func(word string) bool { return o.served[word] })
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
			_, addon := e.operatorByVariables(c.node)
			for _, a := range e.Catalog.Addons() {
				if c.known.Operator && slices.ContainsFunc(a.Containers, func(have catalog.Container) bool { return have.Image == c.known.Image }) {
					addon = cmp.Or(addon, a.Name)
				}
			}
			if addon != "" {
				o.operators[addon] = true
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
		if slices.ContainsFunc(s.settings, func(s setting) bool { return s.entry == "" || s.entry == entryRegistry }) {
			o.serve(t.groupKind().group)
		}
	}
	if kind := (groupKind{crd.Str("spec", "group"), crd.Str("spec", "names", "kind")}); isCustomGroup(kind.group) {
		o.defined[kind] = true
		e.serveKind(o, kind)
	}
}
