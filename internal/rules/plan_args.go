package rules

import (
	"strings"

	"github.com/reroot-project/reroot/internal/object"
)

// planArgs moves the paths in a container's args and env. It returns the mounts
// that must be added for them, and the broken references that stay as they are.
func (p *plan) planArgs(c *container) (needs, waiting []need) {
	env := environment{} // the variables as they are once fixed
	for _, a := range c.args {
		if a.setting != nil && a.setting.Parent {
			p.planParent(c, a)
			continue
		}
		p.planFilter(c, a)
		desires := make([]desire, len(a.refs))
		for i, r := range a.refs {
			if desires[i] = p.desiredRef(c, a, r, p.mountFor(c, r)); !a.canHold(desires[i].path) {
				desires[i].path, desires[i].unshown = r.path, false
			}
		}
		value := p.readvertised(c, a, replaceRefs(a.value, a.refs, func(i int) string {
			return respell(a.value[a.refs[i].start:a.refs[i].end], desires[i].path)
		}))
		source := a.source()
		if p.write(c, a, value, env) {
			source = a
		}
		if a.env != "" {
			env[a.env] = &arg{value: value}
		}
		for i, d := range desires {
			r, cause := a.refs[i], c.fieldOf(source)
			if d.broken {
				p.broken(p.misnamed(c, source, r, d.rule))
			}
			if d.unshown {
				// Mount the whole entry, as a socket or a file in it may be made again.
				first, _, _ := strings.Cut(r.entry, "/")
				needs = append(needs, need{p.Layout.Path(first), p.Layout.Path(first), p.mountFor(c, r), cause})
			} else if d.broken && d.path == r.path {
				waiting = append(waiting, need{path: r.path, cause: cause})
			}
		}
	}
	return needs, waiting
}

// fieldOf returns where an arg is. A setting that the container lacks is given
// a place of its own in it.
func (c *container) fieldOf(a *arg) object.Path {
	if a.at == nil {
		return c.at.Key(a.describe())
	}
	return a.at
}

// readvertised returns a's value with the driver's socket written out, if a holds
// a registration path from outside the manifest and the socket moves.
// Safety: that path cannot have followed, and the driver would never register.
func (p *plan) readvertised(c *container, a *arg, value string) string {
	e := c.endpoint
	if e == nil || e.flag.arg != a || e.advertised != "" {
		return value
	}
	m := c.covering(e.address)
	if m == nil || m.host == m.after.host {
		return value
	}
	socket := m.after.host + strings.TrimPrefix(c.listening(), m.host)
	if !a.canHold(socket) {
		return value
	}
	flag := flagValue{start: e.flag.start, end: len(value)}
	if e.flag.inScript { // in which other paths may have moved
		flag, _ = scriptFlag(&arg{value: value}, "-"+registrationFlag)
	}
	return value[:flag.start] + socket + value[flag.end:]
}

// canHold reports whether a path would stay one path if it were put in a.
// Safety: in a script or a list that takes a path of plain characters.
func (a *arg) canHold(p string) bool {
	alone := len(a.refs) <= 1 // the arg is one path, perhaps after a flag or a scheme
	if len(a.refs) == 1 {
		r := a.refs[0]
		alone = r.end == len(a.value) && !strings.ContainsAny(a.value[:r.start], " \t\n\"'")
	}
	if a.expands && strings.Contains(p, "$$") {
		return false
	}
	for segment := range strings.SplitSeq(p, "/") {
		odd := strings.ContainsFunc(segment, func(r rune) bool { return r < 0x80 && !isNameByte(byte(r)) && !strings.ContainsRune("+@%", r) })
		if odd && !strings.Contains(a.value, segment) && (!alone || strings.Contains(segment, "$(")) {
			return false
		}
	}
	return true
}

// write makes a come out as value, given the container's new variables, and
// reports whether that takes an edit. It keeps a's $(VAR) if it can.
func (p *plan) write(c *container, a *arg, value string, env environment) bool {
	switch {
	case value == a.value && a.uses == nil, a.uses != nil && env.expand(a.raw) == value:
		return false
	case a.at == nil && a.setting.Env != "":
		p.appendTo(c.fieldOf(a), c.at.Key("env"), envVar(a.setting.Env, value))
	case a.at == nil:
		// Arguments in the manifest replace the image's, so a flag goes in a list that is there.
		list := "args"
		if c.node.Items("args") == nil && c.node.Items("command") != nil {
			list = "command"
		}
		p.appendTo(c.fieldOf(a), c.at.Key(list), object.NewString(a.setting.Flag+"="+value))
	default:
		if a.uses != nil {
			if raw, _ := p.movePaths(a.raw, p.bases, p.anchors(c)); env.expand(raw) == value {
				value = raw
			}
		}
		p.set(a.at, a.at, value)
	}
	return true
}

func envVar(name, value string) *object.Node {
	return object.NewMap().With("name", object.NewString(name)).With("value", object.NewString(value))
}
