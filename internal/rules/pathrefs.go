package rules

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// A pathRef is a reference to a kubelet path: one that is written in some text,
// or one that the catalog says is compiled in.
type pathRef struct {
	// start and end delimit it in the text.
	start, end int
	// path is the clean path as the container says it, and entry what it means.
	path, entry string
	// onHost marks a path that the container only hands to the kubelet.
	onHost bool
	// direct marks a path that is spelled as on a host, and not through a
	// mount such as /host.
	direct bool
}

// anchors returns the roots themselves, and the roots as the container's other
// mounts show them, longest first.
func (p *pod) anchors(c *container) []anchor {
	all := make([]anchor, 0, len(p.bases))
	hostPID := p.spec.Str("hostPID") == "true"
	for _, m := range c.mounts {
		if m.place.isRoot() && !m.inPlace() {
			all = append(all, anchor{m.path, m.host})
		}
	}
	for _, b := range p.bases {
		all = append(all, anchor{b.dir, b.dir})
		if hostPID {
			all = append(all, anchor{hostRootByPID + b.dir, b.dir})
		}
		for _, m := range c.mounts {
			if !m.holdsRoot {
				continue
			}
			if rest, ok := below(b.dir, m.host); ok {
				all = append(all, anchor{path.Join(m.path, rest), b.dir})
			}
		}
	}
	if len(all) > len(p.bases) { // the bases are in that order already
		slices.SortStableFunc(all, func(a, b anchor) int { return cmp.Compare(len(b.dir), len(a.dir)) })
	}
	return all
}

// hostRootByPID is where a pod that shares the host's processes sees its files.
// KubeVirt reads the kubelet's state files through it.
const hostRootByPID = "/proc/1/root"

// findRefs finds the kubelet paths in a container's args and env.
func (p *pod) findRefs(c *container) {
	var anchors []anchor
	for _, a := range c.args {
		if anchors == nil && strings.Contains(a.value, "/") {
			anchors = p.anchors(c)
		}
		if a.setting != nil && a.setting.Parent {
			continue
		}
		own := len(c.refs)
		for r := range p.bases.refsIn(a.value, anchors) {
			r.onHost = a.env != "" && a.env == c.known.HostRootEnv || c.endpoint != nil && r.path == c.endpoint.advertised
			// Safety: a shell's list of entries in braces may hold some that stay.
			braces := r.entry == "" && strings.HasPrefix(a.value[r.end:], "{")
			if !r.onHost && (braces || !p.means(c, r)) {
				continue
			}
			if a.refs = append(a.refs, r); !r.onHost && (!c.known.Operator || a.setting == nil) {
				c.refs = append(c.refs, r)
			}
			if p.count(); p.excess != "" {
				return
			}
		}
		if namesTwoRoots(c.refs[own:]) {
			c.refs, a.refs = c.refs[:own], slices.DeleteFunc(a.refs, func(r pathRef) bool { return !r.onHost })
		}
	}
	c.compiledIn = p.compiledIn(c)
}

// namesTwoRoots reports whether one arg names an entry under two roots.
// Safety: it does so to link them or to choose one, and moving either would ruin it.
func namesTwoRoots(refs []pathRef) bool {
	return slices.ContainsFunc(refs, func(a pathRef) bool {
		return slices.ContainsFunc(refs, func(b pathRef) bool { return a.direct && b.direct && a.entry == b.entry && a.path != b.path })
	})
}

// means reports whether a path that looks like the kubelet's is meant so.
// Safety: one in a volume that has nothing to do with the root must not move.
func (p *pod) means(c *container, r pathRef) bool {
	cover := c.covering(r.path)
	switch {
	case cover == nil || cover.inPlace() || cover.place.isRoot() || cover.mirrors():
		return true
	case cover.host == "":
		return cover.inside.ok && p.csi
	}
	return !cover.place.ok && (!r.direct || cover.host == cover.path)
}

// mountFor returns the mount that is meant to serve a reference: the one it lies
// in or, in a half-moved pod, the one in place for its entry.
func (p *pod) mountFor(c *container, r pathRef) *mount {
	found := c.covering(r.path)
	if found != nil && (!found.holdsRoot || !r.direct) {
		return found
	}
	for _, candidate := range c.mounts {
		if candidate.inPlace() && candidate.place.covers(r.entry) && (found == nil || !found.place.ok || len(candidate.place.entry) > len(found.place.entry)) {
			found = candidate
		}
	}
	return found
}

// compiledIn returns the paths that the catalog says the container opens, of
// those that it has a mount for and that no arg gives it in their place.
func (p *pod) compiledIn(c *container) []pathRef {
	var all []pathRef
	for _, entry := range c.known.Reads {
		if slices.ContainsFunc(c.refs, func(r pathRef) bool { return within(r.entry, entry) }) {
			continue
		}
		read := pathRef{path: onDefaultNode(entry), entry: entry, direct: true}
		if m := p.mountFor(c, read); m != nil && m.place.ok && m.inside.ok {
			all = append(all, read)
		} else if i := slices.IndexFunc(c.mounts, func(m *mount) bool { return m.place.isRoot() }); i >= 0 {
			all = append(all, pathRef{path: path.Join(c.mounts[i].path, entry), entry: entry})
		}
	}
	return all
}
