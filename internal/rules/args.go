package rules

import (
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/object"
)

// An arg is one item of a container's args and env: a word of its command,
// arguments, probes or hooks, a variable's value, or its working directory.
type arg struct {
	at object.Path
	// raw is the arg as written, and value the same with $(VAR) filled in.
	raw, value string
	// expands is set if Kubernetes fills in $(VAR) here.
	expands bool
	// env is the name of the variable that this is the value of, if any.
	env string
	// uses lists the variables that were filled in, and used is set on each.
	uses []*arg
	used bool
	// setting is set if the catalog says that this must name a kubelet path.
	// If the container lacks it, at is nil and value holds its default.
	setting *catalog.Setting
	refs    []pathRef
}

// An environment holds the variables whose values the manifest shows.
type environment map[string]*arg

// maxExpansion bounds an arg whose variables multiply each other. Linux passes
// no longer argument or variable to a program.
const maxExpansion = 128 << 10

// expandRefs fills in each $(VAR) for which lookup has a value. Unlike the
// kubelet it keeps "$$", so that the result can be written back.
func expandRefs(s string, lookup func(name string) (string, bool)) string {
	if !strings.Contains(s, "$(") {
		return s
	}
	var b strings.Builder
	for {
		before, rest, found := strings.Cut(s, "$")
		b.WriteString(before)
		end := strings.IndexAny(rest, ")$")
		switch {
		case !found:
			return b.String()
		case strings.HasPrefix(rest, "$"):
			b.WriteString("$$")
			s = rest[1:]
			continue
		case strings.HasPrefix(rest, "(") && end > 0 && rest[end] == ')':
			if value, ok := lookup(rest[1:end]); ok && b.Len()+len(value) <= maxExpansion {
				b.WriteString(value)
				s = rest[end+1:]
				continue
			}
		}
		b.WriteByte('$')
		s = rest
	}
}

func (env environment) lookup(name string) (string, bool) {
	if a := env[name]; a != nil {
		return a.value, true
	}
	return "", false
}

func (env environment) expand(s string) string { return expandRefs(s, env.lookup) }

// readArgs lists variables first and in order, since later args use them.
func (c *container) readArgs() {
	c.env = environment{}
	for i, n := range c.node.Items("env") {
		name := n.Str("name")
		if n.Get("valueFrom").Is(object.Map) {
			delete(c.env, name)
			continue
		}
		a := c.addArg(c.at.Key("env").Item(i).Key("value"), n.Str("value"), true)
		a.env, c.env[name] = name, a
	}
	for _, list := range []object.Path{
		{"command"}, {"args"},
		{"startupProbe", "exec", "command"}, {"livenessProbe", "exec", "command"}, {"readinessProbe", "exec", "command"},
		{"lifecycle", "postStart", "exec", "command"}, {"lifecycle", "preStop", "exec", "command"},
	} {
		for i, n := range c.node.Items(list...) {
			c.addArg(c.at.Key(list...).Item(i), n.Str(), list[0] != "lifecycle")
		}
	}
	if dir := c.node.Str("workingDir"); dir != "" {
		c.addArg(c.at.Key("workingDir"), dir, false)
	}
}

func (c *container) addArg(at object.Path, raw string, expands bool) *arg {
	a := &arg{at: at, raw: raw, value: raw, expands: expands}
	if expands {
		a.value = expandRefs(raw, func(name string) (string, bool) {
			if v := c.env[name]; v != nil {
				v.used, a.uses = true, append(a.uses, v)
			}
			return c.env.lookup(name)
		})
	}
	c.args = append(c.args, a)
	return a
}

func (c *container) hasEnv(name string) bool {
	return slices.ContainsFunc(c.node.Items("env"), func(n *object.Node) bool { return n.Str("name") == name })
}

// describe names an arg for a message.
func (a *arg) describe() string {
	switch {
	case a.env != "":
		return "variable " + a.env
	case a.setting != nil && a.at != nil:
		return a.setting.Flag
	case a.setting != nil:
		return a.setting.Name()
	case a.at[2] == "args":
		return "an argument"
	}
	return "the " + a.at[2]
}

// source returns the arg in which a's path references are written: a itself, or
// the variable that it takes them from.
func (a *arg) source() *arg {
	if i := slices.IndexFunc(a.uses, func(v *arg) bool { return v.refs != nil }); i >= 0 {
		return a.uses[i].source()
	}
	return a
}
