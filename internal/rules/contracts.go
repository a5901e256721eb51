package rules

import (
	"fmt"
	"slices"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// faults returns the contracts that the pod breaks, one for each place.
func (p *pod) faults() []Finding {
	all := slices.Concat(p.endpoints(), p.hostSides(), p.samePaths(), p.containerPaths(), p.nestedMounts(), p.socketLengths())
	type key struct {
		at     string
		manual bool
	}
	seen := map[key]bool{}
	return slices.DeleteFunc(all, func(f Finding) bool {
		k := key{f.Path.String(), f.manual}
		repeated := seen[k]
		seen[k] = true
		return repeated
	})
}

// hostSides checks the contracts registry and host-path.
func (p *pod) hostSides() []Finding {
	var found []Finding
	for _, v := range p.volumes {
		for _, m := range v.mounts {
			if goal := p.hostGoal(m); m.host != goal && !p.holdsEndpoint(m) {
				found = append(found, p.misplaced(v, m.sub, m.hostAt(), m.host, goal))
			}
		}
		if goal := p.volumeGoal(v); len(v.mounts) == 0 && v.host != goal {
			found = append(found, p.misplaced(v, "", v.hostAt(), v.host, goal))
		}
	}
	return found
}

func (p *pod) misplaced(v *volume, sub string, at object.Path, host, goal string) Finding {
	what := fmt.Sprintf("volume %q", v.name)
	if sub != "" {
		what = "the subPath " + sub + " of " + what
	}
	pl := p.bases.locate(host)
	rule, effect := report.RuleHostPath, "the container finds nothing of the kubelet's there"
	message := fmt.Sprintf("%s is %s on the host, but this node keeps that at %s", what, host, goal)
	switch {
	case pl.in(entryRegistry):
		rule, effect = report.RuleRegistry, "the plugin never registers"
		message = fmt.Sprintf("%s is %s on the host, but the kubelet watches %s", what, host, goal)
	case pl.in(entryDevicePlugins):
		effect = "the device plugin never registers"
	case pl.in("pod-resources"):
		effect = "the pod-resources socket is not found"
	case p.csi && (pl.covers(entryPods) || pl.covers(entryStaging) || pl.in(entryStaging)):
		effect = effectFalseMount
	case pl.isRoot() && goal != p.Layout.Root:
		message = fmt.Sprintf("%s is %s on the host, but what is read from it is kept in %s", what, host, goal)
	}
	if v.mustExist && host != onDefaultNode("") {
		effect = "the pod does not start, as the directory is missing; if it is there, " + effect
	}
	return findingf(report.Error, rule, at, "%s", message).causes(effect)
}

// nestedMounts finds a directory mounted inside a mount of another root.
func (p *pod) nestedMounts() []Finding {
	var found []Finding
	for _, m := range p.mounts() {
		parent := m.parent()
		if !m.inPlace() || parent == nil || !parent.inPlace() || !parent.takesNoNested() || parent.resolve(m.path) == m.host {
			continue
		}
		found = append(found, nestedIn(report.Error, m, parent))
	}
	return found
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
