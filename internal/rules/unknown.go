package rules

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// This file names the paths that look like a kubelet's and cannot be judged: those
// that start with a variable, and those under a root that nobody has named.

var (
	// kubeletsOwn is a path through an entry that only a kubelet has, or through a
	// directory called kubelet to any entry. Its first group is the root.
	kubeletsOwn = regexp.MustCompile(`^(.+?)/(?:plugins_registry|pod-resources|plugins/kubernetes\.io|cpu_manager_state|memory_manager_state)(?:/|$)` +
		`|^(.*?/[^/]*kubelet[^/]*)/(?:pods|plugins|device-plugins|seccomp)(?:/|$)`)
	// notARoot is where other things than a root have such names.
	notARoot = regexp.MustCompile(`^/(?:etc|usr|lib|sys|proc|dev|run|var/run|var/log)/|/(?:s?bin|logs?|conf|config)/`)
	// variableFirst is a variable with the rest of the path after it.
	variableFirst = regexp.MustCompile(`(\$[({]?(\w+)[)}]?)((?:/[\w.-]+)*)`)
	absolutePath  = regexp.MustCompile(`(?:^|[\s=:"',])/*(/[\w./-]+)`)
)

// rootOf returns the root that a path which is no known kubelet path seems to lie under.
func rootOf(p string) string {
	if m := kubeletsOwn.FindStringSubmatch(p); m != nil {
		return cmp.Or(m[1], m[2])
	}
	return ""
}

// unnamedRoots warns, once for each, of the roots that the pod seems to be written for.
// Velero's values for a second disk show theirs in no other way.
func (p *pod) unnamedRoots() []Finding {
	var found []Finding
	var seen []string
	suspect := func(host string, at object.Path, isRoot bool) {
		root := rootOf(host)
		if root == "" && (isRoot || path.Base(host) == "kubelet") {
			root = host
		}
		if len(root) < 2 || !isRoot && notARoot.MatchString(root) || p.bases.locate(host).ok || root == p.Layout.Root || slices.Contains(seen, root) {
			return
		}
		seen = append(seen, root)
		found = append(found, findingf(report.Warning, report.RuleHostPath, at, "%s looks like a kubelet's root, and this node's is %s", root, p.Layout.Root).
			causes("if it is one, the container finds nothing of the kubelet's there").byHand("if so, run the command again with --from %s", report.ShellWord(root)))
	}
	for _, v := range p.volumes {
		if path.IsAbs(v.host) {
			suspect(v.host, v.hostAt(), slices.ContainsFunc(v.mounts, func(m *mount) bool { return m.inside.isRoot() && m.sub == "" }))
		}
	}
	for _, c := range p.containers {
		for _, a := range c.args {
			if a.at == nil || a.refs != nil || a.setting != nil || !strings.Contains(a.value, "/") {
				continue
			}
			flag, _, _ := strings.Cut(a.value, "=")
			for _, m := range absolutePath.FindAllStringSubmatch(a.value, maxPaths) {
				said := path.Clean(m[1])
				isRoot := namingOf(cmp.Or(a.env, flag)) == namesRoot && strings.HasSuffix(a.value, m[1])
				switch cover := c.covering(said); {
				case cover != nil && cover.holdsRoot: // any other volume speaks for itself
					suspect(cover.resolve(said), a.at, isRoot)
				case cover == nil && (isRoot || rootOf(said) != "") && !p.seenThrough(said):
					suspect(said, a.at, isRoot)
				}
			}
		}
	}
	return found
}

// seenThrough reports whether a path ends in a known root's, as /host/var/lib/kubelet/pods
// does. The warning of a stray root speaks of it.
func (p *pod) seenThrough(said string) bool {
	return slices.ContainsFunc(p.roots, func(root anchor) bool { return strings.Contains(said, root.dir[1:]) })
}

// isTemplate reports whether a path is yet to be filled in, by envsubst, Flux or a vendor's script.
func isTemplate(p string) bool { return p != "" && p[0] != '/' || strings.ContainsAny(p, "${<") }

// unknownPath returns a path in the pod's volumes or mounts that seems to be the
// kubelet's, and whose root is yet to be filled in.
func (p *pod) unknownPath() (string, object.Path) {
	seems := func(text string) bool {
		return isTemplate(text) && (strings.Contains(strings.ToLower(text), "kubelet") || rootOf(text) != "" || strings.HasSuffix(text, "/"+entryDevicePlugins))
	}
	for _, v := range p.volumes {
		stands := slices.ContainsFunc(v.mounts, func(m *mount) bool {
			return m.inside.ok || p.csi && m.bidirectional() && strings.HasSuffix(v.host, "/"+entryPods)
		})
		if !v.place.ok && (seems(v.host) || isTemplate(v.host) && stands) {
			return p.spec.Str(v.hostAt()...), v.hostAt()
		}
	}
	for _, m := range p.mounts {
		if m.place.ok && !m.inside.ok && strings.ContainsAny(m.path, "${<") && (seems(m.path) || m.place.holdsVolumes()) {
			return p.spec.Str(m.pathAt()...), m.pathAt()
		}
	}
	return "", nil
}

// notChecked is the verdict on a pod with such a path: only the volumes that are surely
// misplaced. Safety: it gets no edit, as a driver that is fixed by halves strands data.
func (p *pod) notChecked(text string, at object.Path) []Finding {
	const advice = "if it is ${NAME}, give it with --var NAME=VALUE; otherwise fill it in, and give reroot the result"
	found := []Finding{findingf(report.Warning, report.RuleNotChecked, at, "the value of %s is not known, so the pod's paths are not judged", text).
		causes("it may name another root than " + p.Layout.Root).byHand(advice)}
	for _, v := range p.volumes {
		if desired := p.Layout.Path(v.place.entry); v.host != desired && (v.place.in(entryRegistry) || v.place.in(entryPods) || v.place.in(entryPodResources)) {
			found = append(found, p.misplaced(v, "", v.hostAt(), v.host, desired).byHand(advice))
		}
	}
	return found
}

// unknownVariables warns of args and env that take a kubelet's path from a variable which
// neither the container nor the script itself gives a value.
func (p *pod) unknownVariables(c *container) []Finding {
	if p.Layout.Root == kubelet.DefaultRoot {
		return nil
	}
	for _, a := range c.args {
		if a.at == nil || a.refs != nil || !strings.Contains(a.value, "$") || c.endpoint != nil && c.endpoint.flag.arg == a {
			continue
		}
		for _, m := range variableFirst.FindAllStringSubmatch(a.value, maxPaths) {
			variable, name, rest := m[1], m[2], m[3]
			if _, known := c.env.lookup(name); !known && !strings.Contains(a.value, name+"=") &&
				(namingOf(name) == namesRoot || rootOf("/root"+rest) == "/root") {
				return []Finding{findingf(report.Warning, report.RuleNotChecked, a.at, "%s of container %q has a path from %s, whose value is not known", a.describe(), c.name, variable).
					causes("it may name another root").byHand("see that it leads to the host's %s", p.Layout.Path(strings.TrimPrefix(rest, "/")))}
			}
		}
	}
	return nil
}
