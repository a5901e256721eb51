package rules

import (
	"path"
	"strings"

	"github.com/reroot-project/reroot/internal/object"
)

// moveTexts rewrites the paths that a container names, given its mounts' new
// container paths. Where no mount will show a path, it adds one.
func (d *draft) moveTexts(c *container, paths map[*mount]string) {
	moved := &container{at: c.at} // the container's view after the move
	for _, m := range c.mounts {
		after := *m
		after.path, after.host = paths[m], d.hostGoal(m)
		moved.mounts = append(moved.mounts, &after)
	}
	var needs []need
	env := environment{}
	for _, t := range c.texts {
		goals := make([]string, len(t.mentions))
		for i, m := range t.mentions {
			var lost *need
			if goals[i], lost = d.mentionGoal(c, t, m, paths, moved); !t.canHold(goals[i]) {
				goals[i] = m.path
			} else if lost != nil {
				needs = append(needs, *lost)
			}
		}
		value := t.rewritten(goals)
		d.writeText(c, t, value, env)
		if t.env != "" {
			env[t.env] = &text{value: value}
		}
	}
	d.meet(moved, needs)
}

// mentionGoal returns what a mention must say after the move, and the mount
// that must be added for it to lead anywhere.
func (d *draft) mentionGoal(c *container, t *text, m mention, paths map[*mount]string, moved *container) (string, *need) {
	want := d.Layout.Path(m.entry)
	serving := d.mountFor(c, m)
	switch {
	case t.setting != nil && c.known.Operator && d.Admission:
		return m.path, nil
	case m.onHost, t.setting != nil && c.known.Operator:
		return want, nil
	case serving == nil && !m.direct:
		return hostRootByPID + want, nil
	case serving == nil:
		if d.namesPinned(m) || c.translates() || m.entry == "" && d.keepsView(c) {
			return m.path, nil
		}
		return want, nil
	case serving.host == "":
		return path.Join(paths[serving], strings.TrimPrefix(m.path, serving.path)), nil
	}

	host := d.hostGoal(serving)
	root := serving.place.isRoot()
	if rest, ok := below(m.entry, serving.place.entry); ok && serving.place.ok && serving.volume.pinnedBy != nil && m.entry != entryRegistry {
		return path.Join(paths[serving], rest), nil
	}
	if root && (!m.direct && m.entry == "" || serving.sub == "" && serving.volume.use.held) {
		return m.path, nil
	}
	if rest, ok := below(want, host); ok && t.setting == nil {
		if through := path.Join(paths[serving], rest); moved.hostPath(through) == want {
			return through, nil
		}
	}
	if moved.hostPath(want) == want {
		return want, nil
	}
	// Mount the whole entry, as a socket or a file in it may be made again.
	first, _, _ := strings.Cut(m.entry, "/")
	dir := d.Layout.Path(first)
	return want, &need{dir, dir, serving}
}

// namesPinned reports whether a mention is of a directory that stays where it is.
func (d *draft) namesPinned(n mention) bool {
	for _, v := range d.volumes {
		if pin := v.pinnedBy; pin != nil && within(n.path, d.pathGoal(pin)) {
			return true
		}
	}
	return false
}

// rewritten returns the text's value with each mention changed to its goal.
func (t *text) rewritten(goals []string) string {
	var b strings.Builder
	done := 0
	for i, m := range t.mentions {
		if goals[i] != m.path {
			b.WriteString(t.value[done:m.start] + respell(t.value[m.start:m.end], goals[i]))
			done = m.end
		}
	}
	return b.String() + t.value[done:]
}

// canHold reports whether a path would stay one path if it were put in t. In a
// script or a list that takes a path of plain characters.
func (t *text) canHold(p string) bool {
	alone := len(t.mentions) <= 1 // the text is one path, perhaps after a flag or a scheme
	if len(t.mentions) == 1 {
		m := t.mentions[0]
		alone = m.end == len(t.value) && !strings.ContainsAny(t.value[:m.start], " \t\n\"'")
	}
	if t.expands && strings.Contains(p, "$$") {
		return false
	}
	for segment := range strings.SplitSeq(p, "/") {
		odd := strings.ContainsFunc(segment, func(r rune) bool { return r < 0x80 && !isNameByte(byte(r)) && !strings.ContainsRune("+@%", r) })
		if odd && !strings.Contains(t.value, segment) && (!alone || strings.Contains(segment, "$(")) {
			return false
		}
	}
	return true
}

// writeText makes t come out as value, given the container's new variables. It
// keeps as many $(VAR) as it can.
func (d *draft) writeText(c *container, t *text, value string, env environment) {
	switch {
	case t.at == nil && value == t.value:
		return
	case t.at == nil && t.setting.Env != "":
		d.appendTo(c.at.Key("env"), envVar(t.setting.Env, value))
		return
	case t.at == nil:
		// Arguments in the manifest replace the image's, so a flag goes in a list that is there.
		list := "args"
		if c.node.Items("args") == nil && c.node.Items("command") != nil {
			list = "command"
		}
		d.appendTo(c.at.Key(list), object.NewString(t.setting.Flag+"="+value))
		return
	case value == t.value && len(t.uses) == 0:
		return
	}
	for _, raw := range d.spellings(c, t) {
		if t.expands && env.expand(raw) == value {
			d.set(t.at, raw)
			return
		}
	}
	d.set(t.at, value)
}

// spellings returns ways to write a text that uses variables: as it is, with
// the paths written in it moved, and with variables that hold paths written out.
func (d *draft) spellings(c *container, t *text) []string {
	if len(t.uses) == 0 {
		return nil
	}
	inlined := expandRefs(t.raw, func(name string) (string, bool) {
		value, ok := c.env.lookup(name)
		return value, ok && (strings.Contains(value, "/") || strings.Contains(value, "kubelet"))
	})
	all := []string{t.raw}
	for _, raw := range []string{t.raw, inlined} {
		written := &text{value: raw}
		var goals []string
		for m := range d.pathsIn(raw, d.anchors(c)) {
			written.mentions, goals = append(written.mentions, m), append(goals, d.Layout.Path(m.entry))
		}
		all = append(all, written.rewritten(goals))
	}
	return all
}

func envVar(name, value string) *object.Node {
	return object.NewMap().With("name", object.NewString(name)).With("value", object.NewString(value))
}
