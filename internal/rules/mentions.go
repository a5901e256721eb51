package rules

import (
	"cmp"
	"iter"
	"path"
	"slices"
	"strings"
)

// A mention is a kubelet path that a container uses: one that a text names, or
// one that the catalog says is compiled in.
type mention struct {
	// start and end delimit it in the text's value.
	start, end int
	// path is the clean path as the container says it, and entry what it means.
	path, entry string
	// onHost marks a path that the container only hands to the kubelet.
	onHost bool
	// direct marks a path that is spelled as on a host, and not through a
	// mount such as /host.
	direct bool
}

// An anchor is a container path at which a kubelet path may start.
type anchor struct {
	dir string
	// host is the host path that dir stands for.
	host string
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
const hostRootByPID = "/proc/1/root"

func (p *pod) findMentions(c *container) {
	var anchors []anchor
	for _, t := range c.texts {
		if anchors == nil && strings.Contains(t.value, "/") {
			anchors = p.anchors(c)
		}
		own := len(c.mentions)
		for m := range p.pathsIn(t.value, anchors) {
			m.onHost = t.env != "" && t.env == c.known.HostRootEnv || c.endpoint != nil && m.path == c.endpoint.advertised
			if !m.onHost && (!p.means(c, m) || isPattern(t.value, m) || c.overridden(t.value[:m.start])) {
				continue
			}
			if t.mentions = append(t.mentions, m); !m.onHost && (!c.known.Operator || t.setting == nil) {
				c.mentions = append(c.mentions, m)
			}
			if p.count(); p.excess != "" {
				return
			}
		}
		if namesTwoRoots(c.mentions[own:]) {
			c.mentions, t.mentions = c.mentions[:own], slices.DeleteFunc(t.mentions, func(m mention) bool { return !m.onHost })
		}
	}
	c.compiledIn = p.compiledIn(c)
}

// namesTwoRoots reports whether one text names an entry under two roots. It does
// so on purpose, to link them or to choose one, and moving either would ruin it.
func namesTwoRoots(mentions []mention) bool {
	return slices.ContainsFunc(mentions, func(a mention) bool {
		return slices.ContainsFunc(mentions, func(b mention) bool { return a.direct && b.direct && a.entry == b.entry && a.path != b.path })
	})
}

// overridden reports whether a path that follows this text is the default, as in
// ${DIR:-/path}, of a variable that the container sets.
func (c *container) overridden(before string) bool {
	before, ok := strings.CutSuffix(before, ":-")
	return ok && c.env[before[strings.LastIndex(before, "{")+1:]] != nil
}

// means reports whether a path that looks like the kubelet's is meant so: one
// in a volume that has nothing to do with the root is not.
func (p *pod) means(c *container, m mention) bool {
	cover := c.covering(m.path)
	switch {
	case cover == nil || cover.inPlace() || cover.place.isRoot():
		return true
	case cover.host == "":
		return cover.inside.ok && p.csi
	}
	return !cover.place.ok && (!m.direct || cover.host == cover.path)
}

// pathsIn yields what looks like a kubelet path in s.
func (p *pod) pathsIn(s string, anchors []anchor) iter.Seq[mention] {
	return func(yield func(mention) bool) {
		for i := 0; i < len(s); i++ {
			if m, ok := p.mentionAt(s, i, anchors); ok {
				if !yield(m) {
					return
				}
				i = m.end - 1
			}
		}
	}
}

// mentionAt reads the kubelet path that starts at s[i], if one does.
func (p *pod) mentionAt(s string, i int, anchors []anchor) (mention, bool) {
	if s[i] != '/' || strings.HasPrefix(s[i:], "//") || !startsPath(s[:i]) {
		return mention{}, false
	}
	for _, a := range anchors {
		length, ok := matchDir(s[i:], a.dir)
		if !ok {
			continue
		}
		end := i + length + pathLength(s[i+length:])
		said := path.Clean(s[i:end])
		rest, ok := below(said, a.dir)
		if pl := p.bases.locate(path.Join(a.host, rest)); ok && pl.ok {
			return mention{start: i, end: end, path: said, entry: pl.entry, direct: a.dir == a.host}, true
		}
	}
	return mention{}, false
}

// startsPath reports whether an absolute path can follow this text. The
// slashes of "unix://" do not count, but "/host" and "$(PREFIX)" do.
func startsPath(before string) bool {
	before = strings.TrimRight(before, "/")
	if before == "" || strings.HasSuffix(before, ":-") { // as in ${DIR:-/default}
		return true
	}
	last := before[len(before)-1]
	return !isNameByte(last) && last != ')' && last != '}'
}

// matchDir returns the length of the start of s that spells dir, in whole
// segments, with doubled slashes allowed after the first.
func matchDir(s, dir string) (int, bool) {
	n := 0
	for i := range len(dir) {
		if n == len(s) || s[n] != dir[i] {
			return 0, false
		}
		n++
		for i > 0 && dir[i] == '/' && n < len(s) && s[n] == '/' {
			n++
		}
	}
	return n, n == len(s) || !isNameByte(s[n])
}

// pathLength returns how much of s continues a path that came before it.
func pathLength(s string) int {
	if !strings.HasPrefix(s, "/") {
		return 0
	}
	for i := 0; i < len(s); i++ {
		if strings.HasPrefix(s[i:], "$(") || strings.HasPrefix(s[i:], "${") {
			i += max(strings.IndexAny(s[i:min(i+256, len(s))], ")}"), 0)
		} else if !isNameByte(s[i]) && !strings.ContainsRune("/$*~@%+", rune(s[i])) {
			return i
		}
	}
	return len(s)
}

func isNameByte(c byte) bool {
	return c >= 0x80 || c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9' || c == '.' || c == '-' || c == '_'
}

// isPattern reports whether the word around a mention is a regular expression,
// or a shell's list of entries in braces.
func isPattern(s string, m mention) bool {
	if m.entry == "" && strings.HasPrefix(s[m.end:], "{") {
		return true
	}
	const reach = 512 // keeps a huge word of many paths from being read once for each
	before, after := s[max(m.start-reach, 0):m.start], s[m.start:min(m.end+reach, len(s))]
	before = before[strings.LastIndexAny(before, " \t\n")+1:]
	if end := strings.IndexAny(after, " \t\n"); end >= 0 {
		after = after[:end]
	}
	word := before + after
	if strings.Contains(word, "|") && strings.Contains(strings.ReplaceAll(word, "$(", ""), "(") {
		return true
	}
	return slices.ContainsFunc([]string{"^", ".+", `\.`}, func(mark string) bool { return strings.Contains(word, mark) }) ||
		strings.Contains(word, ".*") && !strings.Contains(s, " ") // in a script, .* is a glob
}

// mountFor returns the mount that is meant to serve a mention: the one it lies
// in or, in a half-moved pod, the one in place for its entry.
func (p *pod) mountFor(c *container, m mention) *mount {
	found := c.covering(m.path)
	if found != nil && (!found.holdsRoot || !m.direct) {
		return found
	}
	for _, candidate := range c.mounts {
		if candidate.inPlace() && candidate.place.covers(m.entry) && (found == nil || !found.place.ok || len(candidate.place.entry) > len(found.place.entry)) {
			found = candidate
		}
	}
	return found
}

// compiledIn returns the paths that the catalog says the container opens, of
// those that it has a mount for and that no text gives it in their place.
func (p *pod) compiledIn(c *container) []mention {
	var all []mention
	for _, entry := range c.known.Reads {
		if slices.ContainsFunc(c.mentions, func(m mention) bool { return within(m.entry, entry) }) {
			continue
		}
		read := mention{path: onDefaultNode(entry), entry: entry, direct: true}
		if m := p.mountFor(c, read); m != nil && m.place.ok && m.inside.ok {
			all = append(all, read)
		} else if i := slices.IndexFunc(c.mounts, func(m *mount) bool { return m.place.isRoot() }); i >= 0 {
			all = append(all, mention{path: path.Join(c.mounts[i].path, entry), entry: entry})
		}
	}
	return all
}
