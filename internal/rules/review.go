package rules

import (
	"slices"
	"strings"
	"sync"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// IgnoreAnnotation, set to "true" on an object or its pod template, exempts it.
const IgnoreAnnotation = "reroot/ignore"

// kindCRD is a kind that only describes others.
const kindCRD = "CustomResourceDefinition"

// A Target is the node that objects are judged for.
type Target struct {
	Layout kubelet.Layout
	// Distro is the preset's name, if the user gave one.
	Distro string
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
	// Accept is what the user has accepted by flags. Only [Check] heeds it.
	Accept []report.Acceptance
}

// An engine is a Target that is ready for use.
type engine struct {
	Target
	// Layout stands in for the target's.
	Layout layout
	bases  bases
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
	l := layoutOf(t)
	more := l.bases()
	for _, root := range t.From {
		more = append(more, base{dir: root})
	}
	for _, root := range t.Facts.roots {
		more = append(more, base{dir: root, inferred: true})
	}
	e := &engine{Target: t, Layout: l, bases: presetBases().with(more...)}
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
		var one Result
		one.add(e.object(obj), obj, t.Layout.Root)
		for _, f := range one.Findings {
			result.Findings = append(result.Findings, f.under(at))
		}
		result.CSINodes = append(result.CSINodes, one.CSINodes...)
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

// A judgement is what the rules make of one object, for one target.
type judgement struct {
	findings []Finding
	editsCSI bool
	// known is set if it is known what an operator makes of the object.
	known bool
}

func (r *Result) add(j judgement, obj *object.Node, root string) {
	for _, f := range j.findings {
		f.Subject, f.Root = SubjectOf(obj), root
		r.Findings = append(r.Findings, f)
	}
	if j.editsCSI {
		r.CSINodes = append(r.CSINodes, SubjectOf(obj))
	}
}

func (e *engine) object(obj *object.Node) (j judgement) {
	if obj.Str("kind") == kindCRD && !Ignored(obj) {
		return judgement{findings: e.definition(obj)}
	}
	if Ignored(obj) || onlyDescribes(obj.Str("kind")) {
		return j
	}
	var judged []object.Path
	for _, at := range podSpecs(obj) {
		if e.isOverlay(obj, at) {
			continue
		}
		p := e.readPod(obj.Get(at...))
		if p.forWindows() || podIgnored(obj, at) {
			judged = append(judged, at)
			continue
		}
		judged = append(judged, at.Key("initContainers"), at.Key("containers"), at.Key("volumes"))
		for _, f := range p.review() {
			j.findings = append(j.findings, f.under(at))
			j.editsCSI = j.editsCSI || p.csi && f.Edits != nil
		}
	}
	if obj.Str("kind") == "PodSecurityPolicy" {
		return judgement{findings: e.allowedHostPaths(obj)}
	}
	if !e.Admission {
		found, fields, known := e.operator(obj)
		j.findings, j.known, judged = append(j.findings, found...), known, append(judged, fields...)
		if isCustom(obj.Str("apiVersion")) && finderOf(obj.Str("apiVersion"), obj.Str("kind")) == nil {
			found, fields = e.bareContainers(obj, judged)
			j.findings, judged = append(j.findings, found...), append(judged, fields...)
		}
	}
	j.findings = append(j.findings, e.strayPaths(obj, judged)...)
	return j
}

// onlyDescribes reports whether objects of a kind describe others, and make nothing run.
func onlyDescribes(kind string) bool { return kind == kindCRD || kind == "ControllerRevision" }

// isCustom reports whether an apiVersion is not Kubernetes' own. A custom group
// must have a dot, and one under k8s.io is the Kubernetes project's.
func isCustom(apiVersion string) bool { return isCustomGroup(groupOf(apiVersion)) }

func isCustomGroup(group string) bool {
	return strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io")
}

func podIgnored(obj *object.Node, spec object.Path) bool {
	return len(spec) > 0 && Ignored(obj.Get(spec[:len(spec)-1]...))
}

// Ignored reports whether [IgnoreAnnotation] exempts an object.
func Ignored(obj *object.Node) bool {
	return strings.EqualFold(obj.Str("metadata", "annotations", IgnoreAnnotation), "true")
}
