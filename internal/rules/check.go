package rules

import (
	"cmp"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// An Input is where a document comes from.
type Input struct {
	File string
	// Has reports whether the input holds a file or a kustomization, by its path from File's folder.
	Has func(path string) bool
	// HasFolder reports whether it holds files of a folder whose path ends in this one.
	HasFolder func(path string) bool

	// The rest is for one object whose releases and overlays the caller follows.

	// Subject names it, if its own name is not the one that the user knows.
	Subject string
	// Followed reports whether what comes of a part of it is judged elsewhere.
	Followed func(object.Path) bool
	// Gaps are the caller's own [Gap] findings. Each stands in for one at the same path.
	Gaps []Finding
	// Owner is the object that has made it, whose annotation accepts its findings too.
	Owner *object.Node
}

func (in Input) followed(f Finding) bool { return in.Followed != nil && in.Followed(f.Path) }

// Gap returns the finding for a part of an object that was not checked.
func Gap(severity report.Severity, at object.Path, message, remedy string) Finding {
	return notChecked(severity, at, "%s", message).byHand("%s", remedy)
}

// Check is [Review] of a document in a file, for one or more targets. It also
// names what it sees and cannot judge, and marks what the user has accepted.
// The document need not be a manifest. The edits are of use with one target only.
func Check(doc *object.Node, in Input, targets ...Target) Result {
	c := checker{Input: in}
	for _, t := range targets {
		c.engines, c.accept = append(c.engines, newEngine(t)), t.Accept
	}
	if !IsManifest(doc) {
		return c.conclude(doc, "", Result{Findings: c.headless(doc)})
	}
	var all Result
	eachItem(doc, nil, false, func(obj *object.Node, at object.Path, exempt bool) {
		result := c.conclude(obj, cmp.Or(in.Subject, SubjectOf(obj)), c.object(obj, exempt))
		for _, f := range result.Findings {
			all.Findings = append(all.Findings, f.under(at))
		}
		all.CSINodes, all.Unknown = append(all.CSINodes, result.CSINodes...), append(all.Unknown, result.Unknown...)
	})
	return all
}

type checker struct {
	Input
	engines []*engine
	accept  []report.Acceptance
}

func notChecked(severity report.Severity, at object.Path, format string, args ...any) Finding {
	return findingf(severity, report.RuleNotChecked, at, format, args...).causes("a path that is wrong for this root would go unreported")
}

func (c checker) object(obj *object.Node, exempt bool) (result Result) {
	exempt = exempt || Ignored(obj)
	known := true
	if !exempt {
		for _, e := range c.engines {
			v := e.object(obj)
			v.findings = slices.DeleteFunc(v.findings, c.followed)
			result.add(v, obj, e.Layout.Root)
			known = v.known
		}
		gaps, named := c.gaps(obj)
		result.Findings = append(result.Findings, gaps...)
		if !known && !named && isCustom(obj.Str("apiVersion")) {
			result.Unknown = []string{obj.Str("kind")}
		}
	}
	exempt = exempt || slices.ContainsFunc(templatePaths(obj), func(at object.Path) bool { return Ignored(obj.Get(at...)) })
	if exempt && c.unexempted(obj) > len(result.Findings) {
		result.Findings = append(result.Findings, notChecked(report.Note, object.Path{"metadata", "annotations", IgnoreAnnotation},
			"the annotation %s exempts it, and it would have findings", IgnoreAnnotation).
			byHand("to silence only a false alarm, name its rule in the annotation %s instead", AcceptAnnotation))
	}
	return result
}

// unexempted counts the findings that an object would have with no exemption.
func (c checker) unexempted(obj *object.Node) int {
	obj = withoutExemptions(obj)
	gaps, _ := c.gaps(obj)
	n := len(gaps)
	for _, e := range c.engines {
		n += len(e.object(obj).findings)
	}
	return n
}

func withoutExemptions(obj *object.Node) *object.Node {
	for _, at := range append(templatePaths(obj), nil) {
		if Ignored(obj.Get(at...)) {
			obj = object.Put(obj, at.Key("metadata", "annotations", IgnoreAnnotation), object.NewString("false"))
		}
	}
	return obj
}

// gaps names the parts of an object that cannot be judged for any root. It also
// reports whether they say all that there is to say of the object's kind.
func (c checker) gaps(obj *object.Node) (found []Finding, named bool) {
	if kind := obj.Str("kind"); strings.HasPrefix(kind, "ENC[") {
		return []Finding{notChecked(report.Warning, object.Path{"kind"}, "SOPS has encrypted all of this document").
			byHand("pipe it into 'reroot check' as SOPS decrypts it")}, true
	} else if onlyDescribes(kind) {
		return nil, true
	}
	named = finderOf(obj.Str("apiVersion"), obj.Str("kind")) != nil
	releases := slices.DeleteFunc(releasesIn(obj), func(r release) bool {
		// Safety: another repository may have a folder of that name, so the kind stays unknown.
		held := r.folder != "" && !c.followed(r.finding()) && c.HasFolder(r.folder)
		named = named && !held
		return held
	})
	found = c.unfollowed(releases)
	if groupOf(obj.Str("apiVersion")) == kustomizeGroup {
		found = append(found, absentParts(obj, c.Input)...)
	}
	return append(found, c.engines[0].windowsPods(obj)...), named
}

// unfollowed names the releases that were not rendered.
func (c checker) unfollowed(releases []release) []Finding {
	found := slices.Clone(c.Gaps)
	for _, r := range releases {
		if f := r.finding(); !c.followed(f) && !slices.ContainsFunc(c.Gaps, func(gap Finding) bool { return slices.Equal(gap.Path, f.Path) }) {
			found = append(found, f)
		}
	}
	return found
}

// headless names what cannot be judged in a document that is no Kubernetes object.
func (c checker) headless(doc *object.Node) (found []Finding) {
	find := headlessReleases
	if isKustomization(doc, c.File) {
		find, found = kustomizeReleases, absentParts(doc, c.Input)
	}
	found = append(found, c.unfollowed(find(doc))...)
	for _, e := range c.engines {
		if strays := slices.DeleteFunc(e.strayPaths(doc, nil), c.followed); len(strays) > 0 {
			f := notChecked(report.Warning, strays[0].Path, "this is no Kubernetes object, and it has %s that may be for another root", report.Count(len(strays), "kubelet path")).
				byHand("if it holds a chart's values, give it to 'reroot check' after -f, with the chart; otherwise check what is made from it")
			f.Root = e.Layout.Root
			found = append(found, f)
		}
	}
	return found
}

// conclude names an object in its findings, and settles what is accepted and what is edited.
func (c checker) conclude(obj *object.Node, subject string, result Result) Result {
	result.Findings = c.markAccepted(obj, subject, result.Findings)
	if why := whyNoEdits(obj, result.Findings); why != "" {
		result.Findings, result.CSINodes = withoutEdits(result.Findings, why), nil
	}
	for i := range result.Findings {
		result.Findings[i].Subject = subject
		if len(c.engines) == 1 { // with more, what holds for every root names none
			result.Findings[i].Root = c.engines[0].Layout.Root
		}
	}
	return result
}

// whyNoEdits says why an object must stay as it is, if it must.
func whyNoEdits(obj *object.Node, findings []Finding) string {
	if obj.Str("sops", "mac") != "" {
		return "fix edits no file that SOPS has encrypted, as it could not be decrypted again: make the change with 'sops edit'"
	}
	if isPatch(obj) {
		return "this is only a patch, and a driver that is half moved strands data: give fix the kustomization that uses it"
	}
	// Safety: an object's edits work only together. A driver that got half of
	// them would register, and write to the node's disk.
	if i := slices.IndexFunc(findings, func(f Finding) bool { return f.Accepted != "" && f.Severity == report.Error && f.Edits != nil }); i >= 0 {
		return "fix makes all of an object's edits or none, and " + findings[i].Rule.String() + " is accepted: edit it by hand, or drop that acceptance"
	}
	return ""
}

// isPatch reports whether a workload is only a part of one: it has no selector, and a container with no image.
func isPatch(obj *object.Node) bool {
	return groupOf(obj.Str("apiVersion")) == "apps" && obj.Get("spec", "selector") == nil &&
		slices.ContainsFunc(obj.Items("spec", "template", "spec", "containers"), func(c *object.Node) bool { return c.Get("image") == nil })
}

func withoutEdits(findings []Finding, why string) (left []Finding) {
	wanted := slices.ContainsFunc(findings, func(f Finding) bool { return f.Severity == report.Error && f.Edits != nil && f.Accepted == "" })
	for _, f := range findings {
		switch {
		case f.Edits == nil || f.Accepted != "":
		case f.Severity == report.Error:
			f.Remedy += "\n" + why
		case f.Severity == report.Note && !wanted:
			continue // it only went along with what is accepted
		}
		f.Edits = nil
		left = append(left, f)
	}
	return left
}

// NamesOtherRoot reports whether a text has a kubelet path that is not where one of these nodes keeps it.
func NamesOtherRoot(text string, targets ...Target) bool {
	return slices.ContainsFunc(targets, func(t Target) bool { return newEngine(t).strayRoot(text, "") != "" })
}
