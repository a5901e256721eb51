package rules

import (
	"fmt"
	"slices"
	"strings"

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
	rule, effect := ruleHostPath, "the container finds nothing of the kubelet's there"
	message := fmt.Sprintf("%s is %s on the host, but this node keeps that at %s", what, host, goal)
	switch {
	case pl.in(entryRegistry):
		rule, effect = ruleRegistry, "the plugin never registers"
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

const effectFalseMount = "volumes fail to mount, or seem to while writes go to the node's disk"

// samePaths checks that a CSI driver sees the paths that the kubelet hands it.
func (p *pod) samePaths() []Finding {
	if !p.csi {
		return nil
	}
	var found []Finding
	var pods []*mount // the mounts through which containers see the pods directory
	for _, m := range p.mounts() {
		c := m.container
		for _, entry := range p.handedOver(m) {
			want := p.Layout.Path(entry)
			if c.hostPath(want) == want {
				if within(entry, entryPods) {
					pods = append(pods, c.covering(want))
				}
				continue
			}
			at := m.pathAt()
			if m.place.ok && within(want, m.path) {
				at = m.hostAt()
			}
			found = append(found, findingf(report.Error, ruleSamePath, at,
				"the kubelet hands the driver paths in %s, which container %q does not see", want, c.name).causes(effectFalseMount))
		}
	}
	if found != nil || pods == nil || slices.ContainsFunc(p.mounts(), p.propagatesPods) {
		return found
	}
	f := findingf(report.Error, ruleSamePath, pods[0].at, "no container mounts %s with Bidirectional propagation", p.Layout.PodsDir()).
		causes("mounts stay inside the driver's container, and writes go to the node's disk")
	if !slices.ContainsFunc(pods, p.needsPropagation) {
		f = f.byHand("set mountPropagation to Bidirectional in the driver's container, which must be privileged")
	}
	return []Finding{f}
}

// propagatesPods reports whether what is mounted in the pods directory through m
// reaches the host. Some drivers do that through a mount of the host's /.
func (p *pod) propagatesPods(m *mount) bool {
	dir := p.Layout.PodsDir()
	return m.bidirectional() && (m.holdsRoot && within(dir, m.host) || m.path == m.host && overlap(dir, m.host))
}

// handedOver returns the entries that the kubelet names in CSI calls and that m
// is there to show.
func (p *pod) handedOver(m *mount) []string {
	// A parent mount such as /var/lib is in place too, for all that it holds.
	parent := m.host == m.path && m.bidirectional() && m.holdsRoot && within(onDefaultNode(""), m.host) && !m.container.mountsEntry(entryPods)
	if !m.inPlace() && !parent || m.container.translates() {
		return nil
	}
	var entries []string
	for _, entry := range []string{entryPods, entryStaging} {
		if m.place.in(entry) {
			entries = append(entries, m.place.entry)
		} else if parent || m.place.covers(entry) {
			entries = append(entries, entry)
		}
	}
	return entries
}

// needsPropagation reports whether m, which shows the pods directory, lacks the
// propagation that the container's mount of it under another root has.
func (p *pod) needsPropagation(m *mount) bool {
	return !m.bidirectional() && slices.ContainsFunc(m.container.mounts, func(other *mount) bool {
		return other.bidirectional() && slices.Contains(p.handedOver(other), entryPods)
	})
}

// containerPaths checks that what a container names leads where it should.
func (p *pod) containerPaths() []Finding {
	var found []Finding
	for _, c := range p.containers {
		for _, t := range c.texts {
			for _, m := range t.mentions {
				if !p.mentionHolds(c, t, m) {
					found = append(found, p.misnamed(c, t, m))
				}
			}
		}
		for _, m := range c.compiledIn {
			// A wrong host side is the volume's fault, and reported there.
			serving := p.mountFor(c, m)
			if c.hostPath(m.path) != p.Layout.Path(m.entry) && (serving.host == p.hostGoal(serving) || !within(m.path, serving.path)) {
				found = append(found, findingf(report.Error, ruleContainerPath, serving.pathAt(),
					"container %q opens %s, a compiled-in path, but does not see the host's %s there", c.name, m.path, p.Layout.Path(m.entry)).
					causes("it finds nothing there"))
			}
		}
	}
	return found
}

func (p *pod) mentionHolds(c *container, t *text, m mention) bool {
	want := p.Layout.Path(m.entry)
	serving := p.mountFor(c, m)
	switch {
	case t.setting != nil && c.known.Operator:
		return m.path == want || p.Admission
	case m.onHost:
		return m.path == want || t.env != c.known.HostRootEnv || t.env == "" // the endpoint contract judges the others
	case t.setting != nil:
		return m.path == want && (serving == nil || c.hostPath(want) == want)
	case serving == nil && !m.direct:
		return m.path == hostRootByPID+want
	case serving == nil:
		return p.unmountedHolds(c, t, m)
	case !within(m.path, serving.path):
		return c.hostPath(m.path) == want
	case serving.host == "" || p.holdsEndpoint(serving) || serving.resolve(m.path) == want:
		return true
	case !serving.place.ok:
		return p.leadsToMounts(c, m)
	case serving.volume.spare:
		return p.csi && m.entry == "" || serving.resolve(m.path) == want
	case serving.place.isRoot() && (!m.direct && m.entry == "" || serving.sub == "" && serving.volume.use.held):
		return true
	}
	// While the host side is wrong, that is the fault to report.
	return serving.host != p.hostGoal(serving)
}

// unmountedHolds judges a path that no mount serves: one above the container's
// mounts, or one that it passes on.
func (p *pod) unmountedHolds(c *container, t *text, m mention) bool {
	if slices.ContainsFunc(c.mounts, func(mt *mount) bool { return mt.inPlace() && mt.place.in(m.entry) && !mt.place.in(entryDevicePlugins) }) {
		return p.leadsToMounts(c, m)
	}
	return m.path == p.Layout.Path(m.entry) || t.used || p.leadsToMounts(c, m) || p.namesEndpoint(m)
}

// leadsToMounts reports whether the container has kubelet mounts in place below
// a path that it names, so that what it builds from the path arrives.
func (p *pod) leadsToMounts(c *container, m mention) bool {
	found := false
	for _, mt := range c.mounts {
		rest, ok := below(mt.place.entry, m.entry)
		if !mt.inPlace() || !ok {
			continue
		}
		if c.covering(strings.TrimSuffix(m.path+"/"+rest, "/")).isFor(mt.place) {
			found = true
		} else if !mt.place.in(entryDevicePlugins) { // that path is a constant of the device plugin API
			return false
		}
	}
	return found
}

func (m *mount) isFor(pl place) bool { return m != nil && m.inPlace() && m.place.covers(pl.entry) }

func (p *pod) misnamed(c *container, t *text, m mention) Finding {
	want := p.Layout.Path(m.entry)
	rule, effect := ruleContainerPath, "the container finds nothing there"
	if t.setting != nil && c.known.Operator {
		rule, effect = ruleOperatorSetting, effectOperator
	}
	if t.at == nil {
		return findingf(report.Error, rule, c.at, "container %q is not given %s, so it assumes %s", c.name, t.describe(), m.path).causes(effect)
	}
	source := t.source()
	fault := "but this node keeps that at " + want
	if m.path == want {
		fault = "but has no mount that shows it there"
	} else if !m.direct {
		fault = "which does not lead to the host's " + want
	}
	return findingf(report.Error, rule, source.at, "%s of container %q names %s, %s", source.describe(), c.name, m.path, fault).causes(effect)
}

// source returns the text in which a mention of t is written: t itself, or the
// variable that t takes it from.
func (t *text) source() *text {
	if i := slices.IndexFunc(t.uses, func(v *text) bool { return v.mentions != nil }); i >= 0 {
		return t.uses[i].source()
	}
	return t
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
	return findingf(severity, ruleNestedMount, m.pathAt(), "container %q mounts %s inside its %s mount of %s",
		m.container.name, m.host, kind, parent.host).causes(effect).
		byHand("drop one of the two mounts, or mount the directories that are needed side by side")
}
