package rules

import (
	"path"
	"slices"

	"github.com/reroot-project/reroot/internal/object"
)

func (v *volume) hostAt() object.Path { return v.at.Key("hostPath", "path") }

// A mount is one part of a container's view.
type mount struct {
	container *container
	volume    *volume
	at        object.Path
	// path is the clean mountPath, and inside what it would mean on a host.
	path   string
	inside place
	// host is the hostPath with the subPath, and place what it means.
	host  string
	place place
	// subKey is "subPath" or "subPathExpr", if the mount has one.
	subKey, sub string
	// holdsRoot marks a parent mount, such as / or /var/lib.
	holdsRoot bool
	// prefix is what its path has before the kubelet's, if handed paths get that too.
	prefix string

	propagation string
	readOnly    bool

	// after is the mount with both sides as they are once fixed.
	after *mount
}

func (m *mount) pathAt() object.Path { return m.at.Key("mountPath") }

// hostAt is the field that decides the mount's host side.
func (m *mount) hostAt() object.Path {
	if m.sub != "" && !m.volume.place.ok {
		return m.at.Key(m.subKey)
	}
	return m.volume.hostAt()
}

// inPlace reports whether both sides name the same entry, under any roots.
func (m *mount) inPlace() bool { return m.place.ok && m.place == m.inside }

func (m *mount) bidirectional() bool { return m.propagation == "Bidirectional" }

// takesNoNested reports whether a mount below m would leak to the host, or
// could not be given a mount point.
func (m *mount) takesNoNested() bool { return m.bidirectional() || m.readOnly }

// resolve returns the host path behind a container path that m covers, or "".
func (m *mount) resolve(p string) string {
	if m == nil || m.host == "" {
		return ""
	}
	rest, _ := below(p, m.path)
	return path.Join(m.host, rest)
}

// covering returns the mount that a container path lies in: the longest.
func (c *container) covering(p string) *mount {
	var found *mount
	for _, m := range c.mounts {
		if within(p, m.path) && (found == nil || len(m.path) > len(found.path)) {
			found = m
		}
	}
	return found
}

// hostPath is the container's view: the host path behind p, or "".
func (c *container) hostPath(p string) string { return c.covering(p).resolve(p) }

// parent returns the mount that m lies in.
func (m *mount) parent() *mount {
	if m.path == "/" {
		return nil
	}
	return m.container.covering(path.Dir(m.path))
}

// mountsEntry reports whether c mounts this entry or something below it.
func (c *container) mountsEntry(entry string) bool {
	return slices.ContainsFunc(c.mounts, func(m *mount) bool { return m.place.in(entry) })
}

func (p *pod) mountsEntry(entry string) bool {
	return slices.ContainsFunc(p.mounts, func(m *mount) bool { return m.place.in(entry) })
}
