package rules

import (
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/report"
)

// This file is about the paths that the kubelet hands to a CSI driver, and that the
// driver may hand on: which mounts are there to show them, other than a driver's own.

// holdsVolumes reports whether a place holds, or lies among, the paths of volumes.
func (pl place) holdsVolumes() bool {
	return pl.ok && (overlap(pl.entry, entryPods) || overlap(pl.entry, entryStaging))
}

// isHanded reports whether a container is known to be handed the paths that m shows.
func (p *pod) isHanded(m *mount) bool {
	return m.container.known.HandedPaths && m.place.holdsVolumes()
}

// mayBeHanded reports whether nothing shows how a container comes by the volumes' paths
// in m. A backup agent has them compiled in, and a secrets provider is handed them.
// Showing it both is safe, as neither mount sends anything back to the host.
func (p *pod) mayBeHanded(m *mount) bool {
	if p.csi || !m.inPlace() || m.place.isRoot() || !m.place.holdsVolumes() || strings.Contains(m.host, "$") {
		return false
	}
	c := m.container
	return !m.bidirectional() && !m.named() && !c.known.HandedPaths && !p.readAtCompiledPath(m) && !c.translates() &&
		!m.volume.spare && (m.place.in(entryPods) || !p.mountsEntry(entryRegistry))
}

// handedWarning says which of the two paths such a container lacks.
func (p *pod) handedWarning(m *mount) []Finding {
	c, stock := m.container, onDefaultNode(m.place.entry)
	switch {
	case c.hostPath(m.host) != m.host:
		return []Finding{findingf(report.Warning, report.RuleSamePath, m.pathAt(), "container %q sees the host's %s at %s alone", c.name, m.host, m.path).
			causes("if it is handed the kubelet's paths, as a secrets provider is, it does not find them").
			byHand("mount volume %q at %s too", m.volume.name, m.host)}
	case m.path == m.host && c.hostPath(stock) != m.host:
		return []Finding{findingf(report.Note, report.RuleContainerPath, m.pathAt(), "container %q is taken to be handed the paths in %s", c.name, m.path).
			byHand("if it has %s compiled in instead, mount volume %q there too", stock, m.volume.name)}
	}
	return nil
}

// findPrefix sets the prefix of a mount such as /host/var/lib/kubelet, if it is there for
// a program that puts /host before the paths of volumes, or that runs "chroot /host".
func (p *pod) findPrefix(m *mount) {
	if m.inside.ok || !m.place.holdsVolumes() || !p.csi && !m.bidirectional() {
		return
	}
	for _, b := range p.bases {
		if prefix, ok := strings.CutSuffix(m.path, path.Join(b.dir, m.place.entry)); ok && b.entry == "" {
			m.prefix = prefix
			return
		}
	}
}

// mirrors reports whether m lies in a mount of the host's /, at its own place there.
// Oracle's driver mounts by chroot into one, and only m sends its mounts to the host.
func (m *mount) mirrors() bool {
	if m.prefix == "" {
		return false
	}
	return slices.ContainsFunc(m.container.mounts, func(other *mount) bool { return other.path == m.prefix && other.host == "/" })
}

// checkPrefixed checks that a container finds the volumes' paths behind its prefix. With
// no mount of / there, the longer path may as well be compiled in, and so it gets both.
func (p *plan) checkPrefixed(m *mount) (needs []need) {
	if m.prefix == "" || m.volume.spare || m.container.translates() {
		return nil
	}
	host := p.Layout.Path(m.place.entry)
	at := m.prefix + host
	cover := m.container.covering(at)
	if !m.mirrors() {
		return []need{{host, at, m, m.pathAt()}}
	}
	if cover.resolve(at) != host || m.bidirectional() && !cover.bidirectional() {
		p.broken(findingf(report.Error, report.RuleSamePath, m.pathAt(),
			"container %q has the host's / at %s, and its mount of the kubelet's directory there is not at %s", m.container.name, m.prefix, at).
			causes("what it mounts by way of " + m.prefix + " never reaches the node, and writes go to the node's disk"))
	}
	return nil
}

// entersHost reports whether a container can mount in the host's own namespace, by
// nsenter or through its systemd. It needs no propagation then.
func (p *pod) entersHost(c *container) bool {
	mounts := func(hosts ...string) bool {
		return slices.ContainsFunc(c.mounts, func(m *mount) bool { return slices.Contains(hosts, strings.TrimPrefix(m.host, "/var")) })
	}
	admin := c.node.Str("securityContext", "privileged") == "true"
	for _, name := range c.node.Items("securityContext", "capabilities", "add") {
		admin = admin || strings.HasSuffix(name.Str(), "SYS_ADMIN") || name.Str() == "ALL"
	}
	return admin && (p.spec.Str("hostPID") == "true" || mounts("/proc", "/proc/1", "/proc/1/ns", "/proc/1/ns/mnt")) ||
		mounts("/run/systemd", "/run/systemd/private", "/run/dbus", "/run/dbus/system_bus_socket")
}
