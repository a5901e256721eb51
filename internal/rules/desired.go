package rules

import (
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/report"
)

// This file gives each field one desired value. Contracts are judged by it and
// edits are made from it, so the two cannot disagree.

// desiredVolume returns where a volume's hostPath belongs.
func (p *pod) desiredVolume(v *volume) string {
	pin := v.pinnedBy
	switch {
	case !v.place.ok || v.spare:
		return v.host
	case pin != nil && pin.sub == "":
		return p.desiredPath(pin)
	case v.place.isRoot():
		return v.use.dir
	}
	return p.Layout.Path(v.place.entry)
}

// desiredHost returns where a mount's host side belongs.
func (p *pod) desiredHost(m *mount) string {
	switch {
	case !m.place.ok && !m.volume.place.ok:
		return m.host
	case m.sub == "" || m.volume.spare:
		return path.Join(p.desiredVolume(m.volume), m.sub)
	case m.volume.pinnedBy == m:
		return p.desiredPath(m)
	}
	return p.Layout.Path(m.place.entry)
}

// desiredPath returns where a mount's container side belongs.
func (p *pod) desiredPath(m *mount) string {
	if m.mirrors() && !m.volume.spare && !m.container.translates() {
		return m.prefix + p.Layout.Path(m.place.entry)
	}
	scratch := p.csi && m.host == "" && m.inside.ok // an emptyDir at a kubelet path, as the EBS driver has
	if !m.inPlace() && !scratch || p.keepsView(m.container) || m.volume.spare {
		return m.path
	}
	stock, moved := onDefaultNode(m.inside.entry), p.Layout.Path(m.inside.entry)
	if m.volume.place.isRoot() && m.sub == "" {
		moved = p.desiredVolume(m.volume)
	}
	switch {
	case p.readAtCompiledPath(m), moved == stock:
		return stock
	case m.place.in(entryPlugins) && m.volume.pinnedBy != nil:
		return m.path
	case p.csi && !m.inside.in(entryDevicePlugins), m.named(), p.sharesMounts(m), p.fallsBack(m), p.isHanded(m):
		return moved
	case p.mayBeHanded(m) && m.path != stock: // it was put under another root for handed paths
		return moved
	}
	return m.path
}

// desireMounts sets c.after, and the after of each of its mounts.
func (p *pod) desireMounts(c *container) {
	c.after = &container{mounts: slices.Clone(c.mounts)}
	for i, m := range c.mounts {
		m.after = m
		inside, host, propagation := p.desiredPath(m), p.desiredHost(m), m.propagation
		if m.bidirectional() && inside != host && p.onlyRead(m) {
			propagation = "HostToContainer"
		}
		if inside != m.path || host != m.host || propagation != m.propagation {
			m.after = &mount{path: inside, host: host, propagation: propagation, readOnly: m.readOnly}
		}
		c.after.mounts[i] = m.after
	}
	// Safety: a mount stays if another is at its desired path, or if it would come
	// to lie inside a Bidirectional one.
	for i, m := range c.mounts {
		to := m.after.path
		if to == m.path {
			continue
		}
		cover := c.covering(to)
		taken := cover != nil && cover.path == to || slices.ContainsFunc(c.after.mounts[:i], func(other *mount) bool { return other.path == to })
		if taken || cover != nil && cover != m.parent() && cover.bidirectional() && cover.inPlace() && cover.after.path == cover.path {
			m.after.path = m.path
		}
	}
}

// A desire is what a path reference should say, with the rule that wants it.
type desire struct {
	path string
	rule report.Rule
	// broken is set if the reference does not work as it is. One that works may
	// still change, along with its mount.
	broken bool
	// unshown is set if no mount will show the path, so that one must be added.
	unshown bool
}

// desiredRef decides a reference in a, which the mount m is meant to serve.
func (p *pod) desiredRef(c *container, a *arg, r pathRef, m *mount) desire {
	want := p.Layout.Path(r.entry)
	d := desire{path: want, rule: report.RuleContainerPath, broken: r.path != want}
	switch {
	case a.setting != nil && c.known.Operator && p.Admission:
		return desire{path: r.path}
	case a.setting != nil && c.known.Operator:
		d.rule = report.RuleOperatorSetting
	case r.onHost:
		d.broken = d.broken && a.env != "" && a.env == c.known.HostRootEnv // the endpoint contract judges the others
	case a.setting != nil && m != nil && m.volume.use.held:
		d.path, d.broken = r.path, d.broken || c.hostPath(want) != want
	case a.setting != nil && m == nil && r.entry != "": // it is for the host, where the pod's own volume may be
		d.broken = d.broken && !p.namesEndpoint(r) ||
			slices.ContainsFunc(p.mounts, func(m *mount) bool { return m.place == place{true, r.entry} && m.host != r.path })
	case a.setting != nil:
		d.broken = d.broken || m != nil && c.hostPath(want) != want
		d.unshown = m != nil && c.after.hostPath(want) != want
	case m != nil:
		return p.desiredThrough(m, r)
	case !r.direct:
		d.path = hostRootByPID + want
		d.broken = r.path != d.path
	default: // it is above the container's mounts, or is only passed on
		if below, reached := c.mountsBelow(r); below {
			d.broken = !reached
		} else if reached || a.used || p.namesEndpoint(r) {
			d.broken = false
		}
		if p.namesPinned(r) || c.translates() || r.entry == "" && p.keepsView(c) {
			d.path = r.path
		}
	}
	return d
}

// desiredThrough decides a reference that a mount serves. It is broken if it does
// not lead, today, to the host path that it will lead to once all is fixed.
func (p *pod) desiredThrough(m *mount, r pathRef) desire {
	c, want := m.container, p.Layout.Path(r.entry)
	d := desire{path: want, rule: report.RuleContainerPath}
	inEntry, ofEntry := below(r.entry, m.place.entry)
	inHost, ofHost := below(want, m.after.host)
	stays := m.place.isRoot() && (!r.direct && r.entry == "" || m.sub == "" && m.volume.use.held)
	switch {
	case m.host == "", stays && within(r.path, m.path):
		d.path = path.Join(m.after.path, strings.TrimPrefix(r.path, m.path))
	case m.volume.pinnedBy != nil && m.place.ok && ofEntry && r.entry != entryRegistry:
		d.path = path.Join(m.after.path, inEntry)
	case stays:
		d.path = r.path
	case ofHost && c.after.hostPath(path.Join(m.after.path, inHost)) == want:
		d.path = path.Join(m.after.path, inHost)
	default:
		d.unshown = c.after.hostPath(want) != want
	}
	if within(r.path, m.path) && !d.unshown {
		want = c.after.hostPath(d.path)
	}
	_, reached := c.mountsBelow(r)
	d.broken = c.hostPath(r.path) != want && !m.hostToBlame(r) && (m.place.ok || !reached)
	return d
}

// hostToBlame reports whether a reference lies in m while m's host side is about
// to move. If that is a fault, it is the volume's.
func (m *mount) hostToBlame(r pathRef) bool { return within(r.path, m.path) && m.host != m.after.host }

// mountsBelow reports whether the container has mounts in place below a
// reference's entry, and whether what it builds from the reference reaches them.
// device-plugins need not be reached: that path is a constant of its API.
func (c *container) mountsBelow(r pathRef) (some, reached bool) {
	for _, m := range c.mounts {
		rest, ok := below(m.place.entry, r.entry)
		if !m.inPlace() || !ok {
			continue
		}
		cover := c.covering(path.Join(r.path, rest))
		arrives := cover != nil && cover.inPlace() && cover.place.covers(m.place.entry)
		if !m.place.in(entryDevicePlugins) {
			if some = true; !arrives {
				return true, false
			}
		}
		reached = reached || arrives
	}
	return some, reached
}

// namesPinned reports whether a reference is to a directory that stays where it is.
func (p *pod) namesPinned(r pathRef) bool {
	return slices.ContainsFunc(p.volumes, func(v *volume) bool { return v.pinnedBy != nil && within(r.path, p.desiredPath(v.pinnedBy)) })
}
