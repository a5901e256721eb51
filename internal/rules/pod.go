package rules

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/object"
)

// A pod is a pod spec, read for one layout. Paths in it start at the spec.
type pod struct {
	*engine
	spec *object.Node
	// bases adds the root that the pod's own volumes show to the engine's.
	bases      bases
	volumes    []*volume
	containers []*container
	// mounts are those of all containers.
	mounts []*mount
	// csi is set for a CSI node plugin.
	csi bool
	// paths counts the kubelet paths. If excess names a limit, the pod is read only in part.
	paths  int
	excess string
}

type volume struct {
	name string
	at   object.Path
	// host is the clean hostPath, or "" for any other kind of volume.
	host   string
	place  place
	mounts []*mount
	// mustExist is set if the hostPath's type keeps the runtime from making it.
	mustExist bool
	// pinnedBy, spare and use are what roles.go finds the volume to be.
	pinnedBy *mount
	spare    bool
	use      rootUse
}

type container struct {
	name  string
	at    object.Path
	node  *object.Node
	known catalog.Container
	// release is its add-on's, and the newest if nothing shows it.
	release catalog.Release
	mounts  []*mount
	args    []*arg
	env     environment
	// refs are the paths that its args and env name for its own use, and compiledIn
	// those that the catalog says it opens.
	refs, compiledIn []pathRef
	// endpoint is what a CSI registrar advertises, and nil in other containers.
	endpoint *endpoint
	// after holds its mounts as they are once fixed.
	after *container
}

// Judging a pod compares its paths with each other, so their number is bounded.
// The largest real add-ons have about 130 mounts and 25 kubelet paths.
const (
	maxMounts = 2000
	maxPaths  = 250
)

// count notes one more kubelet path.
func (p *pod) count() {
	if p.paths++; p.paths > maxPaths {
		p.excess = fmt.Sprintf("%d kubelet paths", maxPaths)
	}
}

func (e *engine) readPod(spec *object.Node) *pod {
	p := &pod{engine: e, spec: spec, bases: e.bases}
	size := len(spec.Items("volumes"))
	for _, c := range slices.Concat(spec.Items("initContainers"), spec.Items("containers")) {
		size += 1 + len(c.Items("volumeMounts"))
	}
	if size > maxMounts {
		p.excess = fmt.Sprintf("%d containers, volumes and mounts", maxMounts)
		return p
	}
	for i, n := range spec.Items("volumes") {
		kind := n.Str("hostPath", "type")
		p.volumes = append(p.volumes, &volume{
			name:      n.Str("name"),
			at:        object.Path{"volumes"}.Item(i),
			host:      clean(n.Str("hostPath", "path")),
			mustExist: kind != "" && !strings.HasSuffix(kind, "OrCreate"),
		})
	}
	for _, list := range []string{"initContainers", "containers"} {
		for i, n := range spec.Items(list) {
			c := p.readContainer(n, object.Path{list}.Item(i))
			p.containers, p.mounts = append(p.containers, c), append(p.mounts, c.mounts...)
			p.csi = p.csi || c.endpoint != nil || c.known.CSINode
			p.keep(c.known.Keeps)
		}
	}
	p.locate()
	if p.excess == "" {
		p.classify()
	}
	return p
}

// keep has these entries stay in the default root, for this pod alone.
func (p *pod) keep(entries []string) {
	if entries != nil {
		e := *p.engine
		e.Layout.kept = slices.Concat(e.Layout.kept, entries)
		p.engine = &e
	}
}

// locate finds the pod's kubelet paths.
func (p *pod) locate() {
	var shown []base
	for _, root := range p.rootsShown() {
		shown = append(shown, base{dir: root})
	}
	p.bases = p.bases.with(shown...)
	for _, v := range p.volumes {
		if v.place = p.bases.locate(v.host); v.place.ok {
			p.count()
		}
	}
	for _, m := range p.mounts {
		m.place, m.inside = p.bases.locate(m.host), p.bases.locate(m.path)
		m.holdsRoot = m.host != "" && !m.place.ok && slices.ContainsFunc(p.bases, func(b base) bool { return within(b.dir, m.host) })
		if m.place.ok || m.inside.ok || m.holdsRoot {
			p.count()
		}
	}
	// A driver may register itself. No other plugin shares its mounts under pods.
	p.csi = p.csi || p.mountsEntry(entryRegistry) &&
		slices.ContainsFunc(p.mounts, func(m *mount) bool { return m.inPlace() && m.bidirectional() && m.place.covers(entryPods) })
	for _, m := range p.mounts {
		p.findPrefix(m)
	}
	for _, c := range p.containers {
		if p.excess == "" {
			p.findRefs(c)
		}
	}
}

// rootsShown returns the roots that the pod is plainly written for: X where it
// mounts X/plugins_registry, where a CSI driver takes X/pods for the kubelet's,
// or where a setting for the root says X.
// Safety: a driver that is written for an unknown root would otherwise pass.
func (p *pod) rootsShown() []string {
	var roots []string
	show := func(path, entry string) {
		root, ok := strings.CutSuffix(clean(path), strings.TrimSuffix("/"+entry, "/"))
		if ok && len(root) > 1 && root[0] == '/' && !strings.Contains(root, "$") && !slices.Contains(roots, root) {
			roots = append(roots, root)
		}
	}
	for _, v := range p.volumes {
		show(v.host, entryRegistry)
	}
	for _, m := range p.mounts {
		show(m.host, entryRegistry)
		if pl := p.bases.locate(m.path); p.csi && m.bidirectional() && !p.bases.locate(m.host).ok && !within(onDefaultNode(""), m.host) {
			if pl.covers(entryPods) {
				show(m.host, pl.entry)
			} else if m.host == m.path && strings.HasSuffix(m.host, "/kubelet/pods") {
				show(m.host, entryPods)
			}
		}
	}
	for _, c := range p.containers {
		for _, a := range c.args {
			if a.setting != nil && !a.setting.Parent {
				show(c.settingValue(a).String(), a.setting.Entry)
			}
		}
	}
	return roots
}

func (p *pod) readContainer(n *object.Node, at object.Path) *container {
	c := &container{name: n.Str("name"), at: at, node: n}
	c.readArgs()
	p.lookUp(c)
	c.endpoint = c.readEndpoint()
	for i, n := range n.Items("volumeMounts") {
		m := &mount{
			container:   c,
			volume:      new(volume), // a custom resource may mount a volume that its operator adds
			at:          at.Key("volumeMounts").Item(i),
			path:        path.Join("/", n.Str("mountPath")),
			propagation: n.Str("mountPropagation"),
			readOnly:    n.Str("readOnly") == "true",
		}
		if n.Str("mountPath") == "" {
			continue
		}
		if v := slices.IndexFunc(p.volumes, func(v *volume) bool { return v.name == n.Str("name") }); v >= 0 {
			m.volume = p.volumes[v]
		}
		if sub := n.Str("subPath"); sub != "" {
			m.subKey, m.sub = "subPath", sub
		} else if sub := n.Str("subPathExpr"); sub != "" {
			m.subKey, m.sub = "subPathExpr", c.env.expand(sub)
		}
		if m.volume.host != "" {
			m.host = path.Join(m.volume.host, m.sub)
		}
		m.volume.mounts, c.mounts = append(m.volume.mounts, m), append(c.mounts, m)
	}
	return c
}
