package pipeline

import (
	"cmp"
	"slices"

	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/rules"
)

// A verdict is what one part comes to. It holds neither the part's text nor,
// unless edits are kept, its objects.
type verdict struct {
	Outcome
	patch manifest.Patch
}

func (j *job) judge(in rules.Input, part manifest.Part, parsed *manifest.Parsed, targets []rules.Target) (v verdict, err error) {
	edits := make([][]object.Op, len(parsed.Objects))
	for i, obj := range parsed.Objects {
		if rules.IsManifest(obj) {
			v.Manifests++
		}
		result := rules.Check(obj, in, targets...)
		v.Findings = append(v.Findings, placed(in.File, parsed, i, result.Findings, j.fix)...)
		v.Unknown.Add(unknownIn(in.File, part, result.Unknown))
		if j.fix {
			edits[i], v.CSINodes = result.Edits(), append(v.CSINodes, result.CSINodes...)
		}
		if j.keepEdits && edits[i] != nil {
			v.Edited = append(v.Edited, Edited{obj, edits[i]})
		}
	}
	v.patch, err = parsed.Patch(edits)
	return v, err
}

// placed gives findings their places in the file, and puts them in its order.
func placed(file string, parsed *manifest.Parsed, doc int, findings []rules.Finding, fix bool) []report.Finding {
	if findings == nil {
		return nil
	}
	paths := make([]object.Path, len(findings))
	for i, f := range findings {
		paths[i] = f.Path
	}
	out := make([]report.Finding, len(findings))
	for i, r := range parsed.Regions(doc, paths) {
		f := findings[i].Finding
		f.File, f.Line, f.Column, f.EndLine, f.EndColumn = file, r.Line, r.Column, r.EndLine, r.EndColumn
		f.Fixed = fix && findings[i].Edits != nil
		out[i] = f
	}
	slices.SortStableFunc(out, func(a, b report.Finding) int { return cmp.Or(a.Line-b.Line, a.Column-b.Column) })
	return out
}
