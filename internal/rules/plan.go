package rules

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// A plan has one finding for each field that breaks a contract or that changes.
// Each edit is filed, as it is made, under the field that wants it. All edits
// are to the pod as it was read.
type plan struct {
	*pod
	// fields are errors, or have no severity if their edits only go along with others.
	fields []Finding
	// newVolumes are the added volumes' host paths by name, and newLists the added lists by path.
	newVolumes map[string]string
	newLists   map[string]*object.Node
}

// plan judges the pod, and returns what is wrong with the edits that should fix it.
func (p *pod) plan() []Finding {
	pl := &plan{pod: p, newVolumes: map[string]string{}, newLists: map[string]*object.Node{}}
	for _, c := range p.containers {
		p.desireMounts(c)
	}
	pl.checkEndpoints()
	for _, v := range p.volumes {
		pl.planVolume(v)
	}
	pl.checkSamePaths()
	for _, c := range p.containers {
		pl.planContainer(c)
	}
	pl.checkNesting()
	pl.checkSocketLengths()
	return pl.fields
}

// field returns the finding for a place. A fault that no edit could fix has its own.
func (p *plan) field(at object.Path, manual bool) *Finding {
	i := slices.IndexFunc(p.fields, func(f Finding) bool { return f.manual == manual && slices.Equal(f.Path, at) })
	if i < 0 {
		i, p.fields = len(p.fields), append(p.fields, Finding{Path: at, manual: manual})
	}
	return &p.fields[i]
}

// broken records a fault, unless its field has one already.
func (p *plan) broken(fault Finding) {
	if f := p.field(fault.Path, fault.manual); f.Severity != report.Error {
		fault.Edits = f.Edits
		*f = fault
	}
}

// edit files an edit under the field that wants it.
func (p *plan) edit(cause object.Path, op object.Op) {
	f := p.field(cause, false)
	f.Edits = append(f.Edits, op)
}

// blame returns the field to file an edit under: its own, if that has a fault,
// and else the other one that waits for the edit.
func (p *plan) blame(own, other object.Path) object.Path {
	if p.field(own, false).Severity == report.Error {
		return own
	}
	return other
}

func (p *plan) set(cause, at object.Path, value string) {
	if p.spec.Str(at...) != value {
		p.edit(cause, object.Set(p.spec, at, object.NewString(value)))
	}
}

// setPath changes the path in a field, and keeps its spelling.
func (p *plan) setPath(cause, at object.Path, to string) {
	p.set(cause, at, respell(p.spec.Str(at...), to))
}

func (p *plan) appendTo(cause, list object.Path, item *object.Node) {
	if made := p.newLists[list.String()]; made != nil {
		made.Values = append(made.Values, item)
		return
	}
	op := object.Set(p.spec, list.Key(object.End), item)
	if op.Value != item {
		p.newLists[list.String()] = op.Value
	}
	p.edit(cause, op)
}

// planVolume moves a volume's host side.
func (p *plan) planVolume(v *volume) {
	desired, cause := p.desiredVolume(v), v.hostAt()
	if len(v.mounts) == 0 && v.host != desired {
		p.broken(p.misplaced(v, "", v.hostAt(), v.host, desired))
	}
	for _, m := range v.mounts {
		if m.host != m.after.host && !p.holdsEndpoint(m) {
			p.broken(p.misplaced(v, m.sub, m.hostAt(), m.host, m.after.host))
		}
	}
	if v.host != desired {
		for _, c := range p.registrars() {
			if within(c.endpoint.elsewhere, v.host) {
				cause = c.endpoint.at()
			}
		}
		p.setPath(p.blame(v.hostAt(), cause), v.hostAt(), desired)
	}
	if pin := v.pinnedBy; pin != nil && pin.sub == "" && desired != p.Layout.Path(v.place.entry) {
		at := v.at.Key("hostPath", "type")
		p.set(at, at, "DirectoryOrCreate")
	}
	for _, m := range v.mounts {
		if m.sub != "" && m.host != "" && path.Join(desired, m.sub) != m.after.host {
			p.planSubPath(m, desired)
		}
	}
}

// planSubPath gives a mount the host side that its volume's does not.
// Safety: a volume that moves must not take along a subPath that stays, such as device-plugins.
func (p *plan) planSubPath(m *mount, volume string) {
	sub, ok := below(m.after.host, volume)
	if !ok {
		// The new volume ends where the subPath can stay as it is, or else before
		// any variable, which a hostPath cannot hold.
		dir, same := strings.CutSuffix(m.after.host, "/"+clean(m.sub))
		if !same || !p.bases.locate(dir).ok {
			fixed, _, _ := strings.Cut(m.after.host, "$(")
			dir = path.Dir(fixed)
		}
		sub, _ = below(m.after.host, dir)
		p.set(m.hostAt(), m.at.Key("name"), p.volumeAt(m.hostAt(), dir))
	}
	if sub != clean(m.sub) {
		p.set(m.hostAt(), m.at.Key(m.subKey), sub)
	}
}

// A need is a host path that a container must be shown, at a container path,
// with the propagation and access of the mount that used to show it.
type need struct {
	host, path string
	like       *mount
	// cause is the field that needs it.
	cause object.Path
}

// planContainer moves what a container names and the container side of its
// mounts, and adds mounts for what that leaves out of its sight.
func (p *plan) planContainer(c *container) {
	needs, waiting := p.planArgs(c)
	for _, r := range c.compiledIn {
		m, want := p.mountFor(c, r), p.Layout.Path(r.entry)
		if c.hostPath(r.path) != want && !m.hostToBlame(r) {
			f := findingf(report.Error, report.RuleContainerPath, m.pathAt(),
				"container %q opens %s, a compiled-in path, but does not see the host's %s there", c.name, r.path, want)
			if r.entry == entryConfig {
				f.Remedy = fmt.Sprintf("mount the host's %s at %s, and not inside a read-only mount", want, r.path)
			}
			p.broken(f.causes("it finds nothing there"))
		}
		if r.direct || m.after.path == m.path {
			needs = append(needs, need{want, r.path, m, m.pathAt()})
		}
	}
	for _, m := range c.mounts {
		switch {
		case !m.place.ok && p.handedOver(m) != nil:
			needs = append(needs, need{p.Layout.Root, p.Layout.Root, m, m.pathAt()})
		case p.handedOver(m) != nil && p.readAtCompiledPath(m):
			needs = append(needs, need{m.after.host, m.after.host, m, m.pathAt()})
		case p.mayBeHanded(m):
			needs = append(needs, need{m.after.host, m.after.host, m, m.hostAt()})
		}
		needs = append(needs, p.checkPrefixed(m)...)
		if m.after.propagation != m.propagation {
			p.set(p.blame(m.hostAt(), m.pathAt()), m.at.Key("mountPropagation"), m.after.propagation)
		}
		if m.after.path == m.path {
			continue
		}
		cause := m.pathAt()
		if i := slices.IndexFunc(waiting, func(n need) bool { return overlap(n.path, m.after.path) || within(n.path, m.path) }); i >= 0 {
			cause = waiting[i].cause
		}
		p.setPath(p.blame(m.pathAt(), cause), m.pathAt(), m.after.path)
	}
	p.meet(c, needs)
}

// meet adds a mount for each need that no mount meets, beside the others and
// never inside one that cannot take it. virt-handler needs both roots.
func (p *plan) meet(c *container, needs []need) {
	slices.SortStableFunc(needs, func(a, b need) int { return len(a.path) - len(b.path) })
	for _, n := range needs {
		cover := c.after.covering(n.path)
		if cover.resolve(n.path) == n.host || cover != nil && (cover.takesNoNested() || cover.path == n.path) {
			continue
		}
		c.after.mounts = append(c.after.mounts, &mount{path: n.path, host: n.host, readOnly: n.like.readOnly, propagation: n.like.propagation})
		item := object.NewMap().With("name", object.NewString(p.volumeAt(n.cause, n.host))).With("mountPath", object.NewString(n.path))
		for _, key := range []string{"mountPropagation", "readOnly"} {
			if value := p.spec.Get(n.like.at.Key(key)...); value != nil {
				item = item.With(key, value)
			}
		}
		p.appendTo(n.cause, c.at.Key("volumeMounts"), item)
	}
}

// volumeAt returns the name of a volume with this hostPath, adding one if need be.
func (p *plan) volumeAt(cause object.Path, host string) string {
	if i := slices.IndexFunc(p.volumes, func(v *volume) bool { return p.desiredVolume(v) == host }); i >= 0 {
		return p.volumes[i].name
	}
	stem := "kubelet-root"
	if first, _, _ := strings.Cut(p.bases.locate(host).entry, "/"); first != "" {
		words := strings.FieldsFunc(strings.ToLower(first), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
		stem = strings.Join(append([]string{"kubelet"}, words...), "-")
		stem = strings.TrimRight(stem[:min(len(stem), 50)], "-")
	}
	name := stem
	for n := 2; p.newVolumes[name] != host; n++ {
		if p.newVolumes[name] != "" || slices.ContainsFunc(p.volumes, func(v *volume) bool { return v.name == name }) {
			name = fmt.Sprintf("%s-%d", stem, n)
			continue
		}
		p.newVolumes[name] = host
		hostPath := object.NewMap().With("path", object.NewString(host))
		if p.bases.locate(host).entry == entryConfig { // or else the runtime makes a directory in its place
			hostPath = hostPath.With("type", object.NewString("File"))
		}
		p.appendTo(cause, object.Path{"volumes"}, object.NewMap().With("name", object.NewString(name)).With("hostPath", hostPath))
	}
	return name
}
