package rules

import (
	"path"
	"slices"
	"strings"
)

// This file says where each side of a mount belongs. The contracts judge a pod
// by it, and the plan moves things to it.

// classify works out what each volume is for.
func (p *pod) classify() {
	for _, v := range p.volumes {
		v.pinnedBy, v.spare = p.pin(v), p.isSpare(v)
		if v.place.isRoot() {
			v.use = p.useOfRoot(v)
		}
	}
	for _, c := range p.registrars() {
		c.endpoint.elsewhere = p.misdirected(c)
	}
}

// named reports whether the container's texts name a path in the mount or above it.
func (m *mount) named() bool {
	return slices.ContainsFunc(m.container.mentions, func(n mention) bool { return n.direct && overlap(n.entry, m.inside.entry) })
}

// translates reports whether the container turns the kubelet's paths into its own.
func (c *container) translates() bool {
	return c.known.HostRootEnv != "" && c.hasEnv(c.known.HostRootEnv)
}

// keepsView reports whether the container's own paths all stay. One that is told
// a root, and mounts below it an entry that does not follow the root, may build
// both kinds of path from it: no new root would do, so only host sides move.
func (p *pod) keepsView(c *container) bool {
	if c.translates() {
		return true
	}
	if p.csi || p.mountsEntry(entryRegistry) || c.known.Settings != nil || slices.ContainsFunc(c.mounts, func(m *mount) bool { return m.place.isRoot() }) {
		return false
	}
	return slices.ContainsFunc(c.mentions, func(n mention) bool { return n.entry == "" && n.path == onDefaultNode("") }) &&
		slices.ContainsFunc(c.mounts, func(m *mount) bool {
			return m.inPlace() && m.path == onDefaultNode(m.place.entry) && p.rootHolding(m.place.entry) != p.Layout.Root
		})
}

// served returns those of the mentions that m is meant to serve.
func (p *pod) served(m *mount, mentions []mention) []mention {
	return slices.DeleteFunc(slices.Clone(mentions), func(n mention) bool { return p.mountFor(m.container, n) != m })
}

func (p *pod) readAtCompiledPath(m *mount) bool {
	return len(p.served(m, m.container.compiledIn)) > 0
}

// advertises reports whether m holds the socket of a plugin other than a CSI
// driver, which gives the kubelet the path that it has in its container.
func (p *pod) advertises(m *mount) bool {
	if p.csi || !m.inPlace() || !m.place.in(entryPlugins) || m.place.in(entryStaging) {
		return false
	}
	both := func(c *container) bool { return c.mountsEntry(entryRegistry) && c.mountsEntry(entryPlugins) }
	return m.container.mountsEntry(entryRegistry) || p.mountsEntry(entryRegistry) && !slices.ContainsFunc(p.containers, both)
}

// pin returns the mount whose compiled-in path is advertised, and so keeps
// the volume where it is on both sides.
func (p *pod) pin(v *volume) *mount {
	for _, m := range v.mounts {
		if p.advertises(m) && !m.named() {
			return m
		}
	}
	return nil
}

// fallsBack reports whether m is the registry of a device plugin that
// advertises a compiled-in path inside it. Such plugins register the classic
// way when they find no registry at that path.
func (p *pod) fallsBack(m *mount) bool {
	return !p.csi && m.inPlace() && m.place.in(entryRegistry) && !m.named() &&
		p.mountsEntry(entryDevicePlugins) && !p.mountsEntry(entryPlugins)
}

// sharesMounts reports whether m looks like the mount of a program that is
// handed the kubelet's paths and mounts things there, as CSI controllers do.
func (p *pod) sharesMounts(m *mount) bool {
	return m.bidirectional() && (m.place.in(entryPods) || m.place.in(entryPlugins)) && !p.mountsEntry(entryRegistry)
}

// isSpare reports whether v is a harmless mount of another root, in a pod whose
// containers also mount the right one.
func (p *pod) isSpare(v *volume) bool {
	if !v.place.ok || len(v.mounts) == 0 || v.mustExist && v.host != onDefaultNode("") ||
		!v.place.isRoot() && !v.place.in(entryPods) && !v.place.in(entryPlugins) {
		return false
	}
	want := p.Layout.Path(v.place.entry)
	return !slices.ContainsFunc(v.mounts, func(m *mount) bool {
		twin := m.container.covering(want)
		return m.path != v.host || twin == nil || twin == m || !twin.place.ok || twin.resolve(want) != want
	})
}

// A rootUse is what is known of how a whole-root volume is used.
type rootUse struct {
	// goal is the directory that holds what is needed.
	goal string
	// guessed is set if nothing says what is needed.
	guessed bool
	// held is set if the volume stays because of that.
	held bool
}

func (p *pod) useOfRoot(v *volume) rootUse {
	var compiled, named []string // the roots that hold each entry that is needed
	known := true
	for _, m := range v.mounts {
		switch {
		case m.sub != "":
			named = append(named, p.rootHolding(m.place.entry))
			continue
		case p.csi && m.inPlace():
			return rootUse{goal: p.Layout.Root}
		}
		for _, n := range p.served(m, m.container.compiledIn) {
			compiled = append(compiled, p.rootHolding(n.entry))
		}
		for _, n := range p.served(m, m.container.mentions) {
			if n.direct || n.entry != "" {
				named = append(named, p.rootHolding(n.entry))
			}
		}
		known = known && (p.csi || m.container.known.Reads != nil)
	}
	// A text can be pointed elsewhere and a compiled-in path cannot.
	needed := compiled
	if needed == nil {
		needed = named
	}
	if needed = slices.Compact(needed); len(needed) == 1 && needed[0] != "" && (known || needed[0] != p.Layout.Root) {
		return rootUse{goal: needed[0]}
	}
	use := rootUse{goal: p.Layout.Root, guessed: !known}
	if use.guessed && v.host != use.goal && (p.Admission || p.wouldNest(v)) {
		use.goal, use.held = v.host, true
	}
	return use
}

// rootHolding returns the directory in which this node keeps an entry under
// that name, or "" if the entry has another name here.
func (p *pod) rootHolding(entry string) string {
	if entry == "" {
		return p.Layout.Root
	}
	if root, ok := strings.CutSuffix(p.Layout.Path(entry), "/"+entry); ok {
		return root
	}
	return ""
}

// wouldNest reports whether moving a whole-root volume's host side would leave
// another directory mounted inside a mount that cannot take it.
func (p *pod) wouldNest(v *volume) bool {
	return slices.ContainsFunc(p.mounts(), func(child *mount) bool {
		parent := child.parent()
		return parent != nil && parent.volume == v && parent.takesNoNested() && (!parent.inPlace() || !parent.named()) &&
			child.place.ok && p.rootHolding(child.place.entry) != p.Layout.Root
	})
}

// volumeGoal returns where a volume's hostPath belongs.
func (p *pod) volumeGoal(v *volume) string {
	pin := v.pinnedBy
	switch {
	case !v.place.ok || v.spare:
		return v.host
	case pin != nil && pin.sub == "":
		return p.pathGoal(pin)
	case v.place.isRoot():
		return v.use.goal
	}
	return p.Layout.Path(v.place.entry)
}

// hostGoal returns where a mount's host side belongs.
func (p *pod) hostGoal(m *mount) string {
	switch {
	case m.sub == "" || m.volume.spare:
		return path.Join(p.volumeGoal(m.volume), m.sub)
	case !m.place.ok:
		return m.host
	case m.volume.pinnedBy == m:
		return p.pathGoal(m)
	}
	return p.Layout.Path(m.place.entry)
}

// pathGoal returns where a mount's container side belongs.
func (p *pod) pathGoal(m *mount) string {
	scratch := p.csi && m.host == "" && m.inside.ok // an emptyDir that stands in for a kubelet directory
	if !m.inPlace() && !scratch || p.keepsView(m.container) || m.volume.spare {
		return m.path
	}
	stock, goal := onDefaultNode(m.inside.entry), p.Layout.Path(m.inside.entry)
	if m.volume.place.isRoot() && m.sub == "" {
		goal = p.volumeGoal(m.volume)
	}
	switch {
	case p.readAtCompiledPath(m), goal == stock:
		return stock
	case m.place.in(entryPlugins) && m.volume.pinnedBy != nil:
		return m.path
	case p.csi && !m.inside.in(entryDevicePlugins), m.named(), p.sharesMounts(m), p.fallsBack(m):
		return goal
	}
	return m.path
}
