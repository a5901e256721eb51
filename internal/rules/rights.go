package rules

import (
	"bytes"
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
	wild := hasWildResources(text)
	return has("csidrivers") && (has("create") || has("*")) || (wild || has("cluster-admin")) && has("csi") || wild && has("storage.k8s.io") ||
		(wild || has("daemonsets")) && (has("resourceslices") || holdsAny(text, lone))
}

// hasWildResources reports whether a star may be among the resources of a rule.
func hasWildResources(text []byte) bool {
	for found := bytes.Contains(text, []byte("*")); found; {
		_, text, found = bytes.Cut(text, []byte("resources"))
		_, value, _ := bytes.Cut(text, []byte(":"))
		if list, _, _ := bytes.Cut(value, []byte(":")); bytes.ContainsAny(list, "*#") { // a comment may hold a colon
			return true
		}
	}
	return false
}

// loneWords returns the words of the CSIDrivers' names that nothing judged has.
func (o *others) loneWords() []string {
	return slices.DeleteFunc(ownWords(o.drivers...), func(word string) bool { return o.served[word] })
}
