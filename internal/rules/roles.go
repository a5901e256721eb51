package rules

import (
	"slices"
	"strings"

	"github.com/reroot-project/reroot/kubelet"
)

// This file says what a pod's volumes and mounts are for. Each role is an
// exception to "the host side moves and the container side stays", and names the
// add-on or the harm that it is there for.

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

// named reports whether the container's args and env name a path in the mount or above it.
func (m *mount) named() bool {
	return slices.ContainsFunc(m.container.refs, func(n pathRef) bool { return n.direct && overlap(n.entry, m.inside.entry) })
}

// translates reports whether the container turns the kubelet's paths into its own.
// Mountpoint for S3 does, to keep its sockets' paths short.
func (c *container) translates() bool {
	return c.known.HostRootEnv != "" && c.hasEnv(c.known.HostRootEnv)
}

// keepsView reports whether the container's own paths all stay. One that is told
// a root, and mounts below it an entry that does not follow the root, may build
// both kinds of path from it: no new root would do, so only host sides move.
// Safety: moving its root would cut it off from device-plugins.
func (p *pod) keepsView(c *container) bool {
	if c.translates() {
		return true
	}
	if p.csi || p.mountsEntry(entryRegistry) || c.known.Settings != nil || slices.ContainsFunc(c.mounts, func(m *mount) bool { return m.place.isRoot() }) {
		return false
	}
	return slices.ContainsFunc(c.refs, func(n pathRef) bool { return n.entry == "" && n.path == onDefaultNode("") }) &&
		slices.ContainsFunc(c.mounts, func(m *mount) bool {
			return m.inPlace() && m.path == onDefaultNode(m.place.entry) && p.rootHolding(m.place.entry) != p.Layout.Root
		})
}

// served returns those of the references that m is meant to serve.
func (p *pod) served(m *mount, refs []pathRef) []pathRef {
	return slices.DeleteFunc(slices.Clone(refs), func(n pathRef) bool { return p.mountFor(m.container, n) != m })
}

func (p *pod) readAtCompiledPath(m *mount) bool {
	return len(p.served(m, m.container.compiledIn)) > 0
}

// onlyRead reports whether the whole root in m is there for compiled-in paths alone,
// as a setting takes the container's own mounts to the root's real name. It need not
// be Bidirectional then, and can have device-plugins inside it. virt-handler's is so.
func (p *pod) onlyRead(m *mount) bool {
	return !p.csi && m.place.isRoot() && p.readAtCompiledPath(m) &&
		slices.ContainsFunc(m.container.args, func(a *arg) bool { return a.setting != nil && a.setting.Entry == "" })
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
// the volume where it is on both sides. DRA drivers with no setting, such as
// DRANET, are dialled at an empty place otherwise.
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
// way when they find no registry at that path: the SR-IOV and RDMA plugins.
func (p *pod) fallsBack(m *mount) bool {
	return !p.csi && m.inPlace() && m.place.in(entryRegistry) && !m.named() &&
		p.mountsEntry(entryDevicePlugins) && !p.mountsEntry(entryPlugins)
}

// sharesMounts reports whether m looks like the mount of a program that is
// handed the kubelet's paths and mounts things there, as the NFS and Manila
// drivers' controllers do.
func (p *pod) sharesMounts(m *mount) bool {
	return m.bidirectional() && (m.place.in(entryPods) || m.place.in(entryPlugins)) && !p.mountsEntry(entryRegistry)
}

// isSpare reports whether v is a harmless mount of another root, in a pod whose
// containers also mount the right one. Rook's users are advised so for mixed roots.
func (p *pod) isSpare(v *volume) bool {
	if !v.place.ok || len(v.mounts) == 0 || v.mustExist && v.host != onDefaultNode("") ||
		!v.place.isRoot() && !v.place.in(entryPods) && !v.place.in(entryPlugins) {
		return false
	}
	want := p.Layout.Path(v.place.entry)
	return !slices.ContainsFunc(v.mounts, func(m *mount) bool {
		twin := m.container.covering(want)
		return m.path != v.host || p.onlyRead(m) || twin == nil || twin == m || !twin.place.ok || twin.resolve(want) != want
	})
}

// A rootUse is what is known of how a whole-root volume is used.
type rootUse struct {
	// dir is the directory that holds what is needed.
	dir string
	// unknown is set if nothing says what is needed.
	unknown bool
	// held is set if the volume stays because of that.
	held bool
}

// useOfRoot finds the root that holds what is read from v. Node Feature Discovery
// and kube-bench mount the default one for entries that never leave it.
func (p *pod) useOfRoot(v *volume) rootUse {
	var compiled, named []string // the roots that hold each entry that is needed
	known := true
	for _, m := range v.mounts {
		switch {
		case m.sub != "":
			named = append(named, p.rootHolding(m.place.entry))
			continue
		case p.csi && m.inPlace(), m.prefix != "", m.inPlace() && p.isHanded(m):
			return rootUse{dir: p.Layout.Root}
		}
		for _, n := range p.served(m, m.container.compiledIn) {
			if n.entry == entryConfig { // if it is elsewhere, moving the root would not find it
				compiled = append(compiled, kubelet.DefaultRoot)
			} else {
				compiled = append(compiled, p.rootHolding(n.entry))
			}
		}
		for _, n := range p.served(m, m.container.refs) {
			if n.direct || n.entry != "" {
				named = append(named, p.rootHolding(n.entry))
			}
		}
		known = known && (p.csi || m.container.known.Reads != nil)
	}
	// An arg can be pointed elsewhere and a compiled-in path cannot.
	needed := compiled
	if needed == nil {
		needed = named
	}
	if needed = slices.Compact(needed); len(needed) == 1 && needed[0] != "" && (known || needed[0] != p.Layout.Root) {
		return rootUse{dir: needed[0]}
	}
	use := rootUse{dir: p.Layout.Root, unknown: !known}
	if use.unknown && v.host != use.dir && (p.Admission || p.wouldNest(v)) {
		use.dir, use.held = v.host, true
	}
	return use
}

// rootHolding returns the directory in which this node keeps an entry under
// that name, or "" if the entry has another name here or lies in no root.
func (p *pod) rootHolding(entry string) string {
	if entry == "" {
		return p.Layout.Root
	}
	if root, ok := strings.CutSuffix(p.Layout.Path(entry), "/"+entry); ok && (entry != entryConfig || root == kubelet.DefaultRoot) {
		return root
	}
	return ""
}

// wouldNest reports whether moving a whole-root volume's host side would leave
// another directory mounted inside a mount that cannot take it.
// Safety: the container would not start, or would leak mounts to the host.
func (p *pod) wouldNest(v *volume) bool {
	return slices.ContainsFunc(p.mounts, func(child *mount) bool {
		parent := child.parent()
		return parent != nil && parent.volume == v && parent.takesNoNested() && (!parent.inPlace() || !parent.named()) &&
			child.place.ok && p.rootHolding(child.place.entry) != p.Layout.Root
	})
}
