package rules

import (
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/socket"
	"github.com/reroot-project/reroot/kubelet"
)

// uidSuffix stands for what a DRA driver with rolling updates adds to the names of both
// its sockets, so that two of its pods can run at once: a dash and its pod's UID.
var uidSuffix = "-" + strings.Repeat("0", 36)

// rollsOver reports whether a container is told its pod's UID. Kubernetes' library
// for DRA drivers takes that to switch rolling updates on.
func (c *container) rollsOver() bool {
	return slices.ContainsFunc(c.node.Items("env"), func(n *object.Node) bool { return n.Str("valueFrom", "fieldRef", "fieldPath") == "metadata.uid" })
}

// draName returns the name of the DRA driver whose sockets are in m, if the manifest shows it.
func (m *mount) draName() string {
	c := m.container
	name, _ := below(m.place.entry, entryPlugins)
	for _, flag := range []string{"driver-name", "drivername"} {
		if name == "" {
			name = c.flag(flag).String()
		}
	}
	for _, a := range c.args {
		if name == "" && strings.HasSuffix(a.env, "DRIVER_NAME") {
			name = a.value
		}
	}
	if strings.ContainsAny(name, "/$") {
		return ""
	}
	return name
}

// draSockets checks the lengths of the two sockets of a DRA driver that advertises one in m.
func (p *pod) draSockets(m *mount) []Finding {
	c, name, uid := m.container, m.draName(), ""
	const shorten = " or the driver's name"
	if c.rollsOver() {
		uid = uidSuffix
	}
	known := name != ""
	if !known {
		name = shortestName
	}
	dir := m.host
	if m.place.entry == entryPlugins {
		dir = path.Join(dir, name)
	}
	registration := "/" + name + uid + registrationSuffix
	found := tooLong(path.Join(dir, "dra"+uid+".sock"), m.hostAt(), effectUndialled, shorten)
	if found == nil {
		found = tooLong(p.Layout.PluginRegistry()+registration, m.hostAt(), effectUndialled, shorten)
		// Later releases of the library shorten this name, but only if it is too long in the container.
		tooLongInside := slices.ContainsFunc(c.mounts, func(r *mount) bool { return r.place.in(entryRegistry) && len(r.path+registration) > socket.MaxPath })
		if found != nil && uid != "" && tooLongInside {
			found[0].Severity = report.Warning
			found[0].Effect = "it cannot listen there, unless it is built with a library that shortens the name, as k8s.io/dynamic-resource-allocation 0.37 does"
		}
	}
	switch room := socket.MaxPath - len(p.Layout.PluginRegistry()+"/"+uid+registrationSuffix); {
	case uid == "":
	case found != nil:
		found[0].Message += "; the zeros are the pod's UID, which a driver with rolling updates puts there"
		found[0].Remedy += ", or switch its rolling updates off"
	case !known && len(p.Layout.Root) > len(kubelet.DefaultRoot):
		found = append(found, findingf(report.Warning, report.RuleSocketLength, m.hostAt(),
			"container %q is told its pod's UID, as a DRA driver with rolling updates is, and the manifest does not show the driver's name", c.name).
			causes("with a long name its sockets do not fit, and it never registers").byHand("see that the name has at most %d bytes", room))
	}
	return found
}
