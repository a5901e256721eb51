package rules

import (
	"fmt"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// misplaced is the fault of a host side: the contracts registry and host-path.
func (p *pod) misplaced(v *volume, sub string, at object.Path, host, desired string) Finding {
	what := fmt.Sprintf("volume %q", v.name)
	if sub != "" {
		what = "the subPath " + sub + " of " + what
	}
	pl := p.bases.locate(host)
	rule, effect := report.RuleHostPath, "the container finds nothing of the kubelet's there"
	message := fmt.Sprintf("%s is %s on the host, but this node keeps that at %s", what, host, desired)
	switch {
	case pl.in(entryRegistry):
		rule, effect = report.RuleRegistry, "the plugin never registers"
		message = fmt.Sprintf("%s is %s on the host, but the kubelet watches %s", what, host, desired)
	case pl.in(entryDevicePlugins):
		effect = "the device plugin never registers"
	case pl.in(entryPodResources):
		effect = "the pod-resources socket is not found"
	case p.csi && (pl.covers(entryPods) || pl.covers(entryStaging) || pl.in(entryStaging)):
		effect = effectFalseMount
	case pl.isRoot() && desired != p.Layout.Root:
		message = fmt.Sprintf("%s is %s on the host, but what is read from it is kept in %s", what, host, desired)
	}
	if v.mustExist && host != onDefaultNode("") {
		effect = "the pod does not start, as the directory is missing; if it is there, " + effect
	}
	return findingf(report.Error, rule, at, "%s", message).causes(effect)
}

// misnamed is the fault of a path reference that does not lead where it should.
// It is written in source.
func (p *pod) misnamed(c *container, source *arg, r pathRef, rule report.Rule) Finding {
	want, effect := p.Layout.Path(r.entry), "the container finds nothing there"
	if rule == report.RuleOperatorSetting {
		effect = effectOperator
	}
	if source.at == nil {
		return findingf(report.Error, rule, c.fieldOf(source), "container %q is not given %s, so it assumes %s", c.name, source.describe(), r.path).causes(effect)
	}
	fault := "but this node keeps that at " + want
	if r.path == want {
		fault = "but has no mount that shows it there"
	} else if !r.direct {
		fault = "which does not lead to the host's " + want
	}
	return findingf(report.Error, rule, source.at, "%s of container %q names %s, %s", source.describe(), c.name, r.path, fault).causes(effect)
}

// checkNesting finds a directory mounted inside a mount of another root.
func (p *plan) checkNesting() {
	for _, m := range p.mounts {
		parent := m.parent()
		if m.inPlace() && parent != nil && parent.inPlace() && parent.takesNoNested() && parent.resolve(m.path) != m.host {
			p.broken(nestedIn(report.Error, m, parent))
		}
	}
}

func nestedIn(severity report.Severity, m, parent *mount) Finding {
	kind, effect := "read-only", "the container cannot start, unless the mount point happens to exist"
	if parent.bidirectional() {
		kind, effect = "Bidirectional", "mounts leak to the host, and double at every restart"
	}
	return findingf(severity, report.RuleNestedMount, m.pathAt(), "container %q mounts %s inside its %s mount of %s",
		m.container.name, m.host, kind, parent.host).causes(effect).
		byHand("drop one of the two mounts, or mount the directories that are needed side by side")
}
