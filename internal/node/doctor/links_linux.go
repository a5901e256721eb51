package doctor

import (
	"fmt"
	"path"
	"slices"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// linkOf returns where an entry of the root leads, if it is a link, and whether the
// container has that link itself. The runtime follows a link that is a hostPath, but
// one inside a hostPath is followed in the container.
func (n *node) linkOf(entry string, c host.Container) (target string, has bool) {
	name := path.Join(n.root(), entry)
	place, err := n.Describe(name)
	parent, errParent := n.Resolve(path.Dir(name))
	if err != nil || errParent != nil || place.Kind != host.Link {
		return "", false
	}
	return place.Real, c.Mounts != nil && c.Mounts.Locate(name) == n.Locate(parent).Join(path.Base(name))
}

// follows reports whether a container that has such a link reaches its target, and can mount there.
func (n *node) follows(c host.Container, target string) bool {
	names := []string{target}
	if real, err := n.Resolve(n.root()); err == nil && host.Within(target, real) {
		names = append(names, n.root()+target[len(real):])
	}
	return slices.ContainsFunc(names, func(name string) bool {
		return c.Mounts.Locate(name) == n.Locate(target) && c.Mounts.Holding(name).Shared
	})
}

// linkedEntries reports the directories of volumes that are links out of the root.
func (n *node) linkedEntries() []report.Finding {
	var findings []report.Finding
	for _, entry := range []string{"pods", "plugins"} {
		target, _ := n.linkOf(entry, host.Container{})
		if target == "" || !n.exists(target) { // the kubelet cannot start then, which has its own finding
			continue
		}
		f := report.Finding{
			Rule: report.RuleLinkedEntry, Severity: report.Warning,
			Message: fmt.Sprintf("%s is a link to %s", path.Join(n.root(), entry), target),
			Effect:  "a CSI driver that mounts the whole root cannot follow it: its volumes fail to mount, or strand data on the node's disk",
			Remedy: "'reroot fix' cannot help. Put the whole root in a new directory DIR on that disk: reroot move --data DIR --drain --apply\n" +
				fmt.Sprintf("or give each such driver a Bidirectional mount of the hostPath %s at %[1]s", target),
		}
		before := len(findings)
		for _, p := range n.pods {
			has := func(c host.Container) bool { _, has := n.linkOf(entry, c); return has }
			if p.csi && slices.ContainsFunc(p.containers, has) &&
				!slices.ContainsFunc(p.containers, func(c host.Container) bool { return has(c) && n.follows(c, target) }) {
				broken := f
				broken.Severity, broken.Subject = report.Error, p.title()
				broken.Message += ", which the driver's container does not share with the node"
				findings = append(findings, broken)
			}
		}
		if real, err := n.Resolve(n.root()); len(findings) == before && err == nil && !host.Within(target, real) {
			findings = append(findings, f)
		}
	}
	return findings
}
