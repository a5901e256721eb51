package rules

import (
	"path"
	"slices"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// warnings returns a warning for each thing that the manifest cannot settle, and
// what no edit to it could change.
func (p *pod) warnings() []Finding {
	found := append(p.unnamedRoots(), p.missingFiles()...)
	for _, v := range p.volumes {
		if v.place.isRoot() && p.Layout.Root != kubelet.DefaultRoot && !v.spare && v.use.unknown {
			found = append(found, findingf(report.Warning, report.RuleHostPath, v.hostAt(),
				"volume %q is the whole kubelet root, and nothing says which part is read", v.name).
				causes("pods and pod-resources are under "+p.Layout.Root+", but device-plugins and config.yaml are not: one mount cannot show both").
				byHand("mount only the directories that are needed, or list them in a catalog file"))
		}
	}
	for _, c := range p.containers {
		for _, m := range c.mounts {
			found = append(found, p.mountWarning(m)...)
			if p.advertises(m) {
				found = append(found, slices.DeleteFunc(p.draSockets(m), func(f Finding) bool { return f.Severity == report.Error })...)
			}
		}
		found = append(found, p.unseenValues(c)...)
		found = append(found, p.csiWarnings(c)...)
		found = slices.Concat(found, p.limitations(c.known.Limits, c.release, c.at.Key("image")), p.unsureSettings(c), p.unknownVariables(c))
		for _, a := range c.args {
			if entry := p.strayEntry(c, a); entry != "" {
				found = append(found, findingf(report.Warning, report.RuleContainerPath, a.at,
					"%s of container %q may look for %s under the root, where it is not", a.describe(), c.name, entry).
					causes("it finds nothing there").byHand("write the path out as %s", p.Layout.Path(entry)))
			}
			if root := p.strayRoot(p.unexplained(c, a), a.value); root != "" && a.at != nil {
				found = append(found, findingf(report.Warning, report.RuleContainerPath, a.at,
					"%s of container %q holds %s in a pattern or a longer path, which is left as it is", a.describe(), c.name, root).
					causes("it may no longer match this node's paths").byHand("if it means the kubelet's root, make it match %s", p.Layout.Root))
			}
		}
	}
	return found
}

func (p *pod) mountWarning(m *mount) []Finding {
	c, parent := m.container, m.parent()
	warn := func(f Finding) []Finding { return []Finding{f} }
	switch {
	case m.place.ok && parent != nil && parent.holdsRoot && parent.takesNoNested() &&
		p.bases.locate(parent.resolve(m.path)).ok && parent.resolve(m.path) != m.host,
		m.inPlace() && parent != nil && parent.inPlace() && parent.bidirectional() && parent.resolve(m.path) == m.host:
		return warn(nestedIn(report.Warning, m, parent))
	case p.mayBeHanded(m):
		return p.handedWarning(m)
	case p.csi && !m.place.in(entryDevicePlugins), p.isHanded(m), !m.inPlace(), m.named(), m.volume.spare, p.fallsBack(m), p.readAtCompiledPath(m):
		return nil
	case p.sharesMounts(m):
		if m.path == m.host {
			return nil
		}
		return warn(findingf(report.Warning, report.RuleSamePath, m.pathAt(), "container %q shares its mounts in %s, which on the host is %s", c.name, m.path, m.host).
			causes("if it is handed the kubelet's paths, it does not find them").byHand("mount it at %s", m.host))
	case m.path != onDefaultNode(m.place.entry):
		return warn(findingf(report.Warning, report.RuleContainerPath, m.pathAt(),
			"container %q has a mount at %s that none of its arguments or variables names, as after a text replace", c.name, m.path).
			causes("a program with " + onDefaultNode(m.place.entry) + " compiled in finds nothing there").
			byHand("give the program this path, or run fix on the manifest as it was published"))
	case m.place.in(entryRegistry) && m.path != m.host && !p.mountsEntry(entryPlugins):
		return warn(findingf(report.Warning, report.RuleEndpoint, m.pathAt(), "the manifest does not show what container %q advertises to the kubelet", c.name).
			causes("if it is a path in "+m.path+", the plugin never registers").byHand("give the program %s, if it has a setting for it", m.host))
	}
	return nil
}

// csiWarnings warns of what a CSI node plugin's container does that seldom works.
func (p *pod) csiWarnings(c *container) []Finding {
	if !p.csi {
		return nil
	}
	var found []Finding
	pods := p.Layout.PodsDir()
	seen := slices.ContainsFunc(p.containers, func(c *container) bool { return c.hostPath(pods) == pods || c.translates() })
	if m := c.covering(pods); m.resolve(pods) == pods && p.entersHost(c) && !c.known.MountsOnHost && !slices.ContainsFunc(p.mounts, p.propagatesPods) {
		found = append(found, findingf(report.Warning, report.RuleSamePath, m.at, "no container mounts %s with Bidirectional propagation", pods).
			causes("unless the driver mounts in the host's namespace, as by nsenter, writes go to the node's disk").
			byHand("if it does not, set mountPropagation to Bidirectional"))
	}
	for _, m := range c.mounts {
		if !seen && (m.place.covers(entryPods) && m.bidirectional() || m.inside.covers(entryPods)) && !m.inPlace() {
			found = append(found, findingf(report.Warning, report.RuleSamePath, m.pathAt(), "container %q does not see the host's %s at that path", c.name, pods).
				causes("unless the driver translates the kubelet's paths, "+effectFalseMount).byHand("mount %s at the same path on both sides", pods))
		}
		if m.place.in(entryRegistry) && p.registrars() == nil && !c.known.CSINode && p.Layout.Root != kubelet.DefaultRoot {
			found = append(found, findingf(report.Warning, report.RuleEndpoint, m.pathAt(),
				"container %q is taken for a CSI driver that registers itself, and the manifest does not show what it advertises", c.name).
				causes("if that path is compiled in, it never registers").byHand("see that it advertises the host path of its socket"))
		}
	}
	if e := c.endpoint; e != nil && e.advertised != "" && c.covering(e.address) != nil && c.listening() == "" && !p.opens(e.advertised) {
		found = append(found, findingf(report.Warning, report.RuleEndpoint, e.at(),
			"container %q advertises %s, but reaches its driver in a volume that is not the host's", c.name, e.advertised).
			causes("unless the driver listens there too, it never registers").byHand("put the socket in a hostPath volume at %s", path.Dir(e.advertised)))
	}
	return found
}

// unseenValues warns of paths that reach a container from outside the manifest.
func (p *pod) unseenValues(c *container) []Finding {
	if p.Layout.Root == kubelet.DefaultRoot {
		return nil
	}
	var found []Finding
	unseen := func(rule report.Rule, at object.Path, what, want string) {
		found = append(found, findingf(report.Warning, rule, at, "%s of container %q comes from outside the manifest", what, c.name).
			causes("it may still name another root").byHand("see that it is %s", want))
	}
	if c.endpoint != nil && c.endpoint.advertised == "" {
		unseen(report.RuleEndpoint, c.endpoint.flag.arg.at, "the registration path", "the host path of the driver's socket")
	}
	for _, s := range c.known.Settings {
		if s.Env != "" && c.env[s.Env] == nil && c.hasEnv(s.Env) {
			unseen(report.RuleContainerPath, c.at.Key("env"), "variable "+s.Env, p.Layout.Path(s.Entry))
		}
	}
	fromConfigMap := slices.ContainsFunc(c.node.Items("envFrom"), func(n *object.Node) bool { return n.Get("configMapRef") != nil })
	if fromConfigMap && (c.endpoint != nil || slices.ContainsFunc(c.mounts, func(m *mount) bool { return m.inPlace() && m.path != onDefaultNode(m.place.entry) })) {
		unseen(report.RuleContainerPath, c.at.Key("envFrom"), "part of the environment", "free of paths under any root but "+p.Layout.Root)
	}
	return found
}

// writtenOut warns of each registration path that the edits have written out.
func (p *pod) writtenOut(after *pod) []Finding {
	var found []Finding
	for i, c := range p.containers {
		if now := after.containers[i].endpoint; c.endpoint != nil && c.endpoint.advertised == "" && now != nil && now.advertised != "" {
			found = append(found, findingf(report.Warning, report.RuleEndpoint, c.endpoint.at(),
				"the registration path of container %q comes from outside the manifest, and is written out as its socket moves", c.name).
				causes("that source no longer decides it").byHand("to keep using the source, set it to %s there", now.advertised))
		}
	}
	return found
}
