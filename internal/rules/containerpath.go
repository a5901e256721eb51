package rules

import (
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/report"
)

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
				found = append(found, findingf(report.Error, report.RuleContainerPath, serving.pathAt(),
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
	rule, effect := report.RuleContainerPath, "the container finds nothing there"
	if t.setting != nil && c.known.Operator {
		rule, effect = report.RuleOperatorSetting, effectOperator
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
