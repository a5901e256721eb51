package rules

import (
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// This file reads what the catalog says of a container: which entry is its, and
// which of its args and env give the settings.

// lookUp finds the container's entry and its release. Its args and env are read.
func (p *pod) lookUp(c *container) {
	image := c.node.Str("image")
	c.known = p.Catalog.Container(catalog.Seen{
		Image: image, Name: c.name,
		HasArg: func(word string) bool {
			return slices.ContainsFunc(c.args, func(a *arg) bool {
				return a.env == "" && slices.ContainsFunc(strings.Fields(a.value), func(w string) bool { return w == word || path.Base(w) == word })
			})
		},
		PodHas: func(text string) bool {
			has := false
			walk(p.spec, func(n *object.Node, _ object.Path) bool {
				has = has || strings.Contains(n.Text, text)
				return !has
			})
			return has
		},
	})
	c.known = p.withOperatorSettings(c.known, c.node)
	var named bool
	if c.release, named = p.Versions[c.known.Addon]; !named {
		c.release = catalog.ReleaseOf(image)
	}
	for _, s := range c.known.Settings {
		if s.Include(c.release) && !c.unsureOf(s) {
			c.readSetting(&s)
		}
	}
}

// unsureOf reports whether a setting is added only for a known release, and none is known.
func (c *container) unsureOf(s catalog.Setting) bool {
	return s.NeedsVersion && c.release == catalog.Newest() && c.env[s.Env] == nil && (s.Flag == "" || c.flag(s.Flag).arg == nil)
}

// readSetting marks the args that give a setting, or adds one for its default.
func (c *container) readSetting(s *catalog.Setting) {
	var given []*arg
	if s.Flag != "" && c.flag(s.Flag).arg != nil {
		given = append(given, c.flag(s.Flag).arg)
	}
	if s.Env != "" && c.env[s.Env] != nil {
		given = append(given, c.env[s.Env])
	}
	if given == nil && s.Env != "" && c.hasEnv(s.Env) {
		return // its value comes from elsewhere
	} else if given == nil {
		given = append(given, c.addArg(nil, "", true))
	}
	if a := given[0]; a.value == "" {
		if a.value = onDefaultNode(s.Entry); s.Parent {
			a.value = path.Dir(a.value)
		}
		a.raw = a.value
	}
	for _, a := range given {
		a.setting = s
	}
}

// settingValue returns the part of a that is its setting's value.
func (c *container) settingValue(a *arg) flagValue {
	if f := c.flag(a.setting.Flag); a.setting.Flag != "" && f.arg == a {
		return f
	}
	return flagValue{arg: a, end: len(a.value)}
}

// rootParent returns the root's parent, and whether adding "kubelet" to that gives the root.
func (e *engine) rootParent() (string, bool) {
	return path.Dir(e.Layout.Root), path.Base(e.Layout.Root) == path.Base(kubelet.DefaultRoot)
}

// planParent gives a program the root's parent, to which it adds "kubelet" itself.
func (p *plan) planParent(c *container, a *arg) {
	said := c.settingValue(a)
	want, ok := p.rootParent()
	if !ok {
		p.broken(findingf(report.Error, report.RuleFixedRoot, c.at, "container %q takes the root's parent in %s, and so needs a root that is called kubelet", c.name, a.setting.Name()).
			causes("it finds nothing of the kubelet's").byHand("%s", adviceMove))
		return
	}
	if clean(said.String()) == want || strings.Contains(said.String(), "$") {
		return
	}
	p.broken(findingf(report.Error, report.RuleContainerPath, c.fieldOf(a), "%s of container %q is %s, but the parent of this node's root is %s", a.setting.Name(), c.name, said, want).
		causes("it finds nothing of the kubelet's"))
	if !said.inScript || a.canHold(want) {
		p.write(c, a, a.value[:said.start]+want+a.value[said.end:], c.env)
	}
}

// unsureSettings warns of each setting that the container's release may need.
func (p *pod) unsureSettings(c *container) []Finding {
	var found []Finding
	for _, s := range c.known.Settings {
		if c.unsureOf(s) && p.Layout.Root != kubelet.DefaultRoot {
			found = append(found, findingf(report.Warning, report.RuleContainerPath, c.at.Key("image"),
				"container %q needs %s from release %s, and its image's tag shows none", c.name, s.Name(), s.Since).
				causes("it may look under "+kubelet.DefaultRoot).byHand("name the release with --addon-version %s=VERSION", c.known.Addon))
		}
	}
	return found
}
