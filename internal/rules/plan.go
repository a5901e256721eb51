package rules

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/object"
)

// fixed returns the pod as the rules would have it. Each step reads the pod
// that the one before left.
func (p *pod) fixed() *pod {
	for _, step := range []func(*draft){(*draft).move, (*draft).reconnect, (*draft).propagate, (*draft).readvertise} {
		d := &draft{pod: p, edited: p.spec}
		step(d)
		if d.edited != p.spec {
			// A root that only the old hostPaths showed stays known.
			e := *p.engine
			e.bases = p.bases
			next := e.readPod(d.edited)
			next.movedSocket = p.movedSocket
			if p = next; p.excess != "" {
				break
			}
		}
	}
	return p
}

// A draft is a pod and the edited copy of its spec.
type draft struct {
	*pod
	edited *object.Node
}

func (d *draft) set(at object.Path, value string) {
	if d.edited.Str(at...) != value {
		d.edited = object.Put(d.edited, at, object.NewString(value))
	}
}

// setPath changes the path in a field, and keeps its spelling.
func (d *draft) setPath(at object.Path, to string) {
	if old := d.edited.Str(at...); clean(old) != to {
		d.set(at, respell(old, to))
	}
}

func (d *draft) appendTo(list object.Path, item *object.Node) {
	d.edited = object.Put(d.edited, list.Key(object.End), item)
}

// move puts both sides of every mount, and every text, where they belong.
func (d *draft) move() {
	for _, v := range d.volumes {
		goal := d.volumeGoal(v)
		d.setPath(v.hostAt(), goal)
		if pin := v.pinnedBy; pin != nil && pin.sub == "" && goal != d.Layout.Path(v.place.entry) {
			d.set(v.at.Key("hostPath", "type"), "DirectoryOrCreate")
		}
		for _, m := range v.mounts {
			d.moveSubPath(m, goal)
		}
	}
	for _, c := range d.containers {
		paths := d.pathGoals(c)
		for _, m := range c.mounts {
			if paths[m] != m.path {
				d.setPath(m.pathAt(), paths[m])
			}
		}
		d.moveTexts(c, paths)
		if c.endpoint != nil {
			if m := c.covering(c.endpoint.address); m != nil && m.host != d.hostGoal(m) {
				d.movedSocket = true
			}
		}
	}
}

// moveSubPath gives a mount the right host side if its volume's does not.
func (d *draft) moveSubPath(m *mount, volumeGoal string) {
	goal := d.hostGoal(m)
	if m.sub == "" || m.host == "" || path.Join(volumeGoal, m.sub) == goal {
		return
	}
	sub, ok := below(goal, volumeGoal)
	if !ok {
		// The new volume ends where the subPath can stay as it is, or else before
		// any variable, which a hostPath cannot hold.
		dir, same := strings.CutSuffix(goal, "/"+clean(m.sub))
		if !same || !d.bases.locate(dir).ok {
			fixed, _, _ := strings.Cut(goal, "$(")
			dir = path.Dir(fixed)
		}
		sub, _ = below(goal, dir)
		d.set(m.at.Key("name"), d.volumeAt(dir))
	}
	if sub != clean(m.sub) {
		d.set(m.at.Key(m.subKey), sub)
	}
}

// pathGoals returns each mount's new container path. A mount stays if another
// is at its goal, or if it would come to lie inside a Bidirectional one.
func (d *draft) pathGoals(c *container) map[*mount]string {
	paths, taken := map[*mount]string{}, map[string]bool{}
	for _, m := range c.mounts {
		paths[m], taken[m.path] = d.pathGoal(m), true
	}
	for _, m := range c.mounts {
		cover := c.covering(paths[m])
		if taken[paths[m]] || cover != nil && cover != m.parent() && cover.bidirectional() && cover.inPlace() && paths[cover] == cover.path {
			paths[m] = m.path
		}
		taken[paths[m]] = true
	}
	return paths
}

// volumeAt returns the name of a volume with this hostPath, adding one if need be.
func (d *draft) volumeAt(host string) string {
	var names []string
	for _, v := range d.edited.Items("volumes") {
		if clean(v.Str("hostPath", "path")) == host {
			return v.Str("name")
		}
		names = append(names, v.Str("name"))
	}
	stem := "kubelet-root"
	if first, _, _ := strings.Cut(d.bases.locate(host).entry, "/"); first != "" {
		words := strings.FieldsFunc(strings.ToLower(first), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
		stem = strings.Join(append([]string{"kubelet"}, words...), "-")
		stem = strings.TrimRight(stem[:min(len(stem), 50)], "-")
	}
	name := stem
	for n := 2; slices.Contains(names, name); n++ {
		name = fmt.Sprintf("%s-%d", stem, n)
	}
	d.appendTo(object.Path{"volumes"}, object.NewMap().With("name", object.NewString(name)).
		With("hostPath", object.NewMap().With("path", object.NewString(host))))
	return name
}

// A need is a host path that a container must be shown, at a container path,
// with the propagation and access of the mount that used to show it.
type need struct {
	host, path string
	like       *mount
}

// meet adds a mount for each need that no mount meets, beside the others and
// never inside one that cannot take it.
func (d *draft) meet(c *container, needs []need) {
	slices.SortStableFunc(needs, func(a, b need) int { return len(a.path) - len(b.path) })
	view := &container{mounts: slices.Clone(c.mounts)}
	for _, n := range needs {
		cover := view.covering(n.path)
		if cover.resolve(n.path) == n.host || cover != nil && (cover.takesNoNested() || cover.path == n.path) {
			continue
		}
		added := &mount{path: n.path, host: n.host, readOnly: n.like.readOnly, propagation: n.like.propagation}
		view.mounts = append(view.mounts, added)
		item := object.NewMap().With("name", object.NewString(d.volumeAt(n.host))).With("mountPath", object.NewString(n.path))
		for _, key := range []string{"mountPropagation", "readOnly"} {
			if value := d.spec.Get(n.like.at.Key(key)...); value != nil {
				item = item.With(key, value)
			}
		}
		d.appendTo(c.at.Key("volumeMounts"), item)
	}
}

// reconnect adds mounts for what the move has left out of a container's sight.
func (d *draft) reconnect() {
	for _, c := range d.containers {
		var needs []need
		for _, m := range c.mounts {
			if d.csi && !m.place.ok && d.handedOver(m) != nil {
				needs = append(needs, need{d.Layout.Root, d.Layout.Root, m})
			}
		}
		for _, m := range c.compiledIn {
			needs = append(needs, need{d.Layout.Path(m.entry), m.path, d.mountFor(c, m)})
		}
		d.meet(c, needs)
	}
}

// propagate makes the mount at the kubelet's path Bidirectional, if the same
// directory is mounted so under another root.
func (d *draft) propagate() {
	if !d.csi {
		return
	}
	for _, c := range d.containers {
		if m := c.covering(d.Layout.PodsDir()); m != nil && m.place.ok && d.needsPropagation(m) {
			d.set(m.at.Key("mountPropagation"), "Bidirectional")
		}
	}
}

// readvertise points each registrar at its driver's socket, if moving its
// path to the new root has not done so. A path that comes from outside the
// manifest cannot have followed the socket, and is written out.
func (d *draft) readvertise() {
	for _, c := range d.registrars() {
		wrong := c.endpoint.elsewhere != ""
		socket, flag := c.listening(), c.endpoint.flag
		if socket != "" && (wrong || c.endpoint.advertised == "" && d.movedSocket) && socket != c.endpoint.advertised && flag.text.canHold(socket) {
			d.set(flag.text.at, flag.text.value[:flag.start]+socket+flag.text.value[flag.end:])
		}
	}
}
