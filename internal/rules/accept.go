package rules

import (
	"slices"
	"strings"
	"unicode"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// AcceptAnnotation, on an object or its pod template, lists the rules whose
// findings the user accepts for it. [Check] heeds it, and the webhook does not.
const AcceptAnnotation = "reroot/accept"

// Accepts reports whether an object's own annotation names a rule.
func Accepts(obj *object.Node, rule report.Rule) bool {
	return slices.Contains(ruleNames(obj.Str("metadata", "annotations", AcceptAnnotation)), rule.String())
}

func ruleNames(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// markAccepted marks the findings that an annotation or a flag accepts, and adds
// what there is to say of the acceptances themselves.
func (c checker) markAccepted(obj *object.Node, subject string, findings []Finding) []Finding {
	mark := func(by report.AcceptedBy, covers func(report.Finding) bool) (used bool) {
		for i, f := range findings {
			f.Subject, f.File = subject, c.File
			if f.Severity != report.Note && covers(f.Finding) {
				findings[i].Accepted, used = by, true
			}
		}
		return used
	}
	for _, a := range c.accept {
		mark(report.ByFlag, a.Covers)
	}
	mark(report.ByAnnotation, func(f report.Finding) bool { return Accepts(c.Owner, f.Rule) })
	var remarks []Finding
	remark := func(severity report.Severity, at object.Path, message, remedy string) {
		remarks = append(remarks, findingf(severity, report.RuleAcceptance, at, "%s %s", AcceptAnnotation, message).causes("it accepts nothing").byHand("%s", remedy))
	}
	for _, holder := range append(templatePaths(obj), nil) {
		at := holder.Key("metadata", "annotations", AcceptAnnotation)
		names := ruleNames(obj.Str(at...))
		if obj.Get(at...) != nil && len(names) == 0 {
			remark(report.Warning, at, "names no rule", `write the rules' names in one string, as in "same-path, endpoint"`)
		}
		for _, name := range names {
			if rule, err := report.Acceptable(name); err != nil {
				remark(report.Warning, at, "has a mistake: "+err.Error(), strings.Join(report.Hints(err), "\n"))
			} else if !mark(report.ByAnnotation, func(f report.Finding) bool { return f.Rule == rule }) {
				// Only a note, as one manifest may be checked for several roots in turn.
				remark(report.Note, at, "names "+name+", of which there is no error or warning", "take it out, unless another root needs it")
			}
		}
	}
	return slices.Concat(findings, remarks, c.strandingNote(obj, findings))
}

// strandingNote says what is at stake in accepting an error of a CSI node plugin.
// No acceptance silences it.
func (c checker) strandingNote(obj *object.Node, findings []Finding) []Finding {
	i := slices.IndexFunc(findings, func(f Finding) bool { return f.Accepted != "" && f.Severity == report.Error })
	if i < 0 || !IsCSINodePod(obj, c.engines[0].Catalog) {
		return nil
	}
	return []Finding{findingf(report.Note, report.RuleAcceptance, findings[i].Path, "this is a CSI node plugin, and an error in it is accepted").
		causes("if the error is real, pods may write to the node's disk while their volumes stay empty").
		byHand("once a pod has used one of its volumes, run 'reroot doctor' on that node")}
}
