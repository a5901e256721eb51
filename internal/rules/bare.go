package rules

import (
	"cmp"
	"slices"

	"github.com/reroot-project/reroot/internal/object"
)

// bareContainers judges the parts of a custom resource that have volumes and volumeMounts
// side by side, which an operator copies into a pod of one container. OpenTelemetry's and
// Prometheus's do so. It passes over what is judged already, and returns what it has judged.
func (e *engine) bareContainers(obj *object.Node, done []object.Path) (findings []Finding, judged []object.Path) {
	walk(obj, func(n *object.Node, at object.Path) bool {
		if n.Items("volumes") == nil || n.Items("volumeMounts") == nil {
			return !slices.ContainsFunc(done, at.Within)
		}
		fields := []object.Path{at.Key("volumes"), at.Key("volumeMounts"), at.Key("env"), at.Key("args"), at.Key("command")}
		if slices.ContainsFunc(done, func(d object.Path) bool { return at.Within(d) || slices.ContainsFunc(fields, d.Within) }) {
			return false
		}
		container := n.With("name", object.NewString(cmp.Or(n.Str("name"), obj.Str("metadata", "name"))))
		p := e.readPod(n.With("containers", object.NewList(container)))
		// Safety: a volume that is mounted elsewhere may replace one of the operator's own, by halves.
		if p.forWindows() || slices.ContainsFunc(p.volumes, func(v *volume) bool { return v.place.ok && v.mounts == nil }) {
			return false
		}
		for _, f := range p.review() {
			f.Path = withoutContainer(f.Path)
			for i, op := range f.Edits {
				f.Edits[i].Path = withoutContainer(op.Path)
			}
			findings = append(findings, f.under(at))
		}
		for _, field := range fields {
			if obj.Get(field...).Is(object.List) {
				judged = append(judged, field)
			}
		}
		return false
	})
	return findings, judged
}

func withoutContainer(at object.Path) object.Path {
	if len(at) >= 2 && at[0] == "containers" {
		return at[2:]
	}
	return at
}
