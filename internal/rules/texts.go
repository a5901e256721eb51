package rules

import (
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/object"
)

// A text is one of a container's strings: a word of its command, arguments,
// probes or hooks, a variable's value, or its working directory.
type text struct {
	at object.Path
	// raw is the text as written, and value the same with $(VAR) filled in.
	raw, value string
	// expands is set if Kubernetes fills in $(VAR) here.
	expands bool
	// env is the name of the variable that this is the value of, if any.
	env string
	// uses lists the variables that were filled in, and used is set on each.
	uses []*text
	used bool
	// setting is set if the catalog says that this must name a kubelet path.
	// If the container lacks it, at is nil and value holds its default.
	setting  *catalog.Setting
	mentions []mention
}

// An environment holds the variables whose values the manifest shows.
type environment map[string]*text

// maxExpansion bounds a text whose variables multiply each other. Linux passes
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
	if t := env[name]; t != nil {
		return t.value, true
	}
	return "", false
}

func (env environment) expand(s string) string { return expandRefs(s, env.lookup) }

// readTexts lists variables first and in order, since later texts use them.
func (c *container) readTexts() {
	c.env = environment{}
	for i, n := range c.node.Items("env") {
		name := n.Str("name")
		if n.Get("valueFrom").Is(object.Map) {
			delete(c.env, name)
			continue
		}
		t := c.addText(c.at.Key("env").Item(i).Key("value"), n.Str("value"), true)
		t.env, c.env[name] = name, t
	}
	for _, list := range []object.Path{
		{"command"}, {"args"},
		{"startupProbe", "exec", "command"}, {"livenessProbe", "exec", "command"}, {"readinessProbe", "exec", "command"},
		{"lifecycle", "postStart", "exec", "command"}, {"lifecycle", "preStop", "exec", "command"},
	} {
		for i, n := range c.node.Items(list...) {
			c.addText(c.at.Key(list...).Item(i), n.Str(), list[0] != "lifecycle")
		}
	}
	if dir := c.node.Str("workingDir"); dir != "" {
		c.addText(c.at.Key("workingDir"), dir, false)
	}
	for _, s := range c.known.Settings {
		if s.Include(catalog.ReleaseOf(c.node.Str("image"))) {
			c.readSetting(&s)
		}
	}
}

func (c *container) addText(at object.Path, raw string, expands bool) *text {
	t := &text{at: at, raw: raw, value: raw, expands: expands}
	if expands {
		t.value = expandRefs(raw, func(name string) (string, bool) {
			if v := c.env[name]; v != nil {
				v.used, t.uses = true, append(t.uses, v)
			}
			return c.env.lookup(name)
		})
	}
	c.texts = append(c.texts, t)
	return t
}

// readSetting marks the text that gives a setting, or adds one for its default.
func (c *container) readSetting(s *catalog.Setting) {
	t := c.env[s.Env]
	if s.Flag != "" {
		t = c.flag(s.Flag).text
	} else if t == nil && c.hasEnv(s.Env) {
		return // its value comes from elsewhere
	}
	if t == nil {
		t = c.addText(nil, "", true)
	}
	if t.value == "" {
		t.raw, t.value = onDefaultNode(s.Entry), onDefaultNode(s.Entry)
	}
	t.setting = s
}

func (c *container) hasEnv(name string) bool {
	return slices.ContainsFunc(c.node.Items("env"), func(n *object.Node) bool { return n.Str("name") == name })
}

// describe names a text for a message.
func (t *text) describe() string {
	switch {
	case t.env != "":
		return "variable " + t.env
	case t.setting != nil:
		return t.setting.Env + t.setting.Flag
	case t.at[2] == "args":
		return "an argument"
	}
	return "the " + t.at[2]
}
