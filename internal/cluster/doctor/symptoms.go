package doctor

import (
	"context"
	_ "embed"
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/reroot-project/reroot/internal/report"
)

//go:embed symptoms.yaml
var symptomsYAML []byte

// A symptom is an entry of symptoms.yaml, which explains the fields.
type symptom struct {
	Pattern                         *regexp.Regexp
	In                              string
	Image                           string
	Unregistered, NamesRoot, Urgent bool
	Rules                           []report.Rule
	Cause, Otherwise                string

	Messages     []string
	Seen, Remedy string
}

func knownSymptoms() []symptom {
	var all []symptom
	if err := yaml.UnmarshalStrict(symptomsYAML, &all); err != nil {
		panic("symptoms.yaml: " + err.Error())
	}
	return all
}

// symptoms explains the complaints that a moved root is known to cause.
func (s *survey) symptoms(ctx context.Context) []Finding {
	type key struct {
		symptom int
		culprit string
	}
	var (
		known    = knownSymptoms()
		index    = map[key]int{}
		findings []Finding
		about    [][]string
	)
	for _, c := range s.complaints {
		which := slices.IndexFunc(known, func(sym symptom) bool { return sym.Pattern.MatchString(c.message) })
		if which < 0 || !c.node.Known() {
			continue
		}
		sym := known[which]
		if sym.Unregistered && slices.ContainsFunc(s.volumeDrivers(ctx, c), func(driver string) bool { return slices.Contains(c.node.registered, driver) }) {
			continue // it has registered since
		}
		var plugins []*pod
		if sym.In == "driver" || sym.In == "dra" {
			plugins, _ = s.pluginsFor(ctx, c, sym.In == "dra")
		}
		culprit := sym.culprit(c, plugins)
		if culprit == "" && sym.Otherwise == "" {
			continue
		}
		i, seen := index[key{which, culprit}]
		if !seen {
			i, index[key{which, culprit}] = len(findings), len(findings)
			findings, about = append(findings, Finding{Finding: sym.explain(c.message, culprit)}), append(about, nil)
		}
		findings[i].Nodes, about[i] = append(findings[i].Nodes, c.node.Name), append(about[i], c.about)
	}
	for i := range findings {
		findings[i].Nodes = slices.Compact(slices.Sorted(slices.Values(findings[i].Nodes)))
		findings[i].Subject = report.Some(slices.Compact(slices.Sorted(slices.Values(about[i])))) + ", on " + OnNodes(findings[i].Nodes)
	}
	return findings
}

// group returns what a named group of the pattern matched, or "".
func (sym symptom) group(name, message string) string {
	if i := sym.Pattern.SubexpIndex(name); i >= 0 {
		return sym.Pattern.FindStringSubmatch(message)[i]
	}
	return ""
}

// culprit names what has the fault that confirms a symptom, or returns "".
func (sym symptom) culprit(c complaint, plugins []*pod) string {
	if sym.NamesRoot && !strings.Contains(c.message, c.node.Layout.Root+"/") || sym.Unregistered && c.node.registered == nil {
		return ""
	}
	suspects := plugins
	switch {
	case sym.In == "pod" && c.pod != nil:
		suspects = []*pod{c.pod}
	case sym.In == "driver" && c.pod != nil && c.pod.csi && c.reason == "": // its own log
		suspects = []*pod{c.pod}
	case sym.In == "node":
		suspects = c.node.pods
		for _, f := range c.node.check.Findings {
			if sym.Image == "" && slices.Contains(sym.Rules, f.Rule) {
				return "node " + c.node.Name
			}
		}
	}
	dir := sym.group("path", c.message)
	confirms := func(f fault) bool {
		return f.Severity == report.Error && slices.Contains(sym.Rules, f.Rule) && (dir == "" || path.Clean(f.value) == path.Clean(dir))
	}
	for _, p := range suspects {
		hasImage := slices.ContainsFunc(p.Spec.Containers, func(c struct{ Image string }) bool { return strings.Contains(c.Image, sym.Image) })
		if hasImage && slices.ContainsFunc(p.faults, confirms) {
			return p.workload.String()
		}
	}
	return ""
}

func (sym symptom) explain(message, culprit string) report.Finding {
	quoted := excerpt(sym.Pattern.FindString(message), 40)
	if culprit != "" {
		return report.Finding{Rule: report.RuleEvent, Severity: report.Error, Message: quoted + ": " + sym.Cause, Remedy: "see what was found for " + culprit}
	}
	f := report.Finding{Rule: report.RuleUnconfirmedEvent, Severity: report.Note, Message: quoted + " can come from a moved kubelet root, but that is not confirmed: " + sym.Otherwise}
	if sym.Urgent {
		f.Severity = report.Warning
	}
	return f
}
