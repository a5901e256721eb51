package rules

import (
	"slices"
	"strings"
	"sync"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/kubelet"
)

// IgnoreAnnotation, set to "true" on an object or its pod template, exempts it.
const IgnoreAnnotation = "reroot/ignore"

// kindCRD is a kind that only describes others, and is never judged.
const kindCRD = "CustomResourceDefinition"

// A Target is the node that objects are judged for.
type Target struct {
	Layout kubelet.Layout
	// From lists clean roots that the input may be written for, besides the
	// default, the presets' and those that the input shows by itself.
	From []string
	// Catalog is the built-in one if nil.
	Catalog *catalog.Catalog
	// Versions are the add-on releases that the user named, by add-on.
	Versions map[string]catalog.Release
	// Facts are what the rest of the input says, if there is any.
	Facts *Facts
	// Admission leaves out the edits that nobody would get to review: those that
	// come with a warning, and operators' settings.
	Admission bool
}

// An engine is a Target that is ready for use.
type engine struct {
	Target
	bases bases
	// roots are the bases that a stray path may start at.
	roots []anchor
}

var presetBases = sync.OnceValue(func() (all bases) {
	for _, p := range kubelet.Presets() {
		all = all.with(layoutBases(p.Layout)...)
	}
	return all
})

func newEngine(t Target) *engine {
	if t.Catalog == nil {
		t.Catalog = catalog.Builtin()
	}
	if t.Facts == nil {
		t.Facts = new(Facts)
	}
	more := layoutBases(t.Layout)
	for _, root := range t.From {
		more = append(more, base{dir: root})
	}
	for _, root := range t.Facts.roots {
		more = append(more, base{dir: root, inferred: true})
	}
	e := &engine{Target: t, bases: presetBases().with(more...)}
	e.roots = make([]anchor, 0, len(e.bases))
	for _, b := range e.bases {
		if b.entry == "" && !b.inferred {
			e.roots = append(e.roots, anchor{b.dir, b.dir})
		}
	}
	return e
}

// Review judges an object, or every object in a List.
func Review(obj *object.Node, t Target) Result {
	var result Result
	e := newEngine(t)
	eachObject(obj, nil, func(obj *object.Node, at object.Path) {
		subject := subjectOf(obj)
		findings, editsCSI := e.object(obj)
		for _, f := range findings {
			f.Subject, f.Root = subject, t.Layout.Root
			result.Findings = append(result.Findings, f.under(at))
		}
		if editsCSI {
			result.CSINodes = append(result.CSINodes, subject)
		}
	})
	return result
}

// IsCSINodePod reports whether an object holds a Linux pod that registers a CSI driver.
func IsCSINodePod(obj *object.Node, c *catalog.Catalog) bool {
	layout, _ := kubelet.ForRoot(kubelet.DefaultRoot) // the default root is valid
	e := newEngine(Target{Layout: layout, Catalog: c})
	return slices.ContainsFunc(podSpecs(obj), func(at object.Path) bool {
		p := e.readPod(obj.Get(at...))
		return p.csi && !p.forWindows()
	})
}

func (e *engine) object(obj *object.Node) (findings []Finding, editsCSI bool) {
	if ignored(obj) || obj.Str("kind") == kindCRD || obj.Str("kind") == "ControllerRevision" {
		return nil, false
	}
	var judged []object.Path
	for _, at := range podSpecs(obj) {
		p := e.readPod(obj.Get(at...))
		if p.forWindows() || len(at) > 0 && ignored(obj.Get(at[:len(at)-1]...)) {
			judged = append(judged, at)
			continue
		}
		judged = append(judged, at.Key("initContainers"), at.Key("containers"), at.Key("volumes"))
		for _, f := range p.review() {
			findings = append(findings, f.under(at))
			editsCSI = editsCSI || p.csi && f.Edits != nil
		}
	}
	if obj.Str("kind") == "PodSecurityPolicy" {
		return e.allowedHostPaths(obj), false
	}
	if !e.Admission {
		found, fields, _ := e.operator(obj)
		findings, judged = append(findings, found...), append(judged, fields...)
	}
	return append(findings, e.strayPaths(obj, judged)...), editsCSI
}

func ignored(obj *object.Node) bool {
	return strings.EqualFold(obj.Str("metadata", "annotations", IgnoreAnnotation), "true")
}
