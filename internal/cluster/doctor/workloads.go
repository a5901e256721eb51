package doctor

import (
	"context"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// allowForAlias softens a fault that the node checks show a link or bind to
// cover. None covers a CSI driver, whose container must know the root's name.
func (p *pod) allowForAlias(f fault) fault {
	for _, alias := range p.node.check.aliases {
		if !p.csi && f.Severity == report.Error && (f.Rule == report.RuleHostPath || f.Rule == report.RuleRegistry) && host.Within(f.value, alias) {
			f.Severity, f.Effect = report.Note, "none, while "+alias+" on the node leads there"
		}
	}
	return f
}

func (s *survey) gatedPod(p *pod) []report.Finding {
	if !p.gated() {
		return nil
	}
	return []report.Finding{{
		Rule: report.RuleGatedPod, Severity: report.Error,
		Message: "held back until the root of its node is known", Effect: "it does not start",
		Remedy: "see why reroot's agent on the node has not published it, or\n" + layouts.UnknownRootRemedy,
	}}
}

// podFaults returns the engine's findings as they hold for a running pod, and not for a manifest.
func (s *survey) podFaults(p *pod) (found []report.Finding) {
	for _, f := range p.faults {
		f.Subject = "" // the pod's name, which would keep its fellows apart
		if f.fixable && f.Severity != report.Warning {
			f.Remedy = "" // a live pod's paths cannot be edited; its remedy follows
		}
		if f.Rule == report.RuleRegistry && p.registered() {
			f.Effect = "it has registered all the same, so a link or bind on the node is hiding the fault"
		}
		found = append(found, f.Finding)
	}
	return found
}

// eachPod makes a check of one that looks at a single pod. It joins the findings
// that several pods of a workload share.
func eachPod(look func(*survey, *pod) []report.Finding) func(*survey, context.Context) []Finding {
	type key struct {
		Workload
		report.Finding
	}
	return func(s *survey, _ context.Context) (found []Finding) {
		index := map[key]int{}
		for _, p := range s.pods {
			for _, f := range look(s, p) {
				i, seen := index[key{p.workload, f}]
				if !seen {
					i, index[key{p.workload, f}] = len(found), len(found)
					found = append(found, Finding{Finding: f, Workload: &p.workload})
				}
				found[i].add(p)
			}
		}
		for i := range found {
			found[i].name()
		}
		return found
	}
}

func (f *Finding) add(p *pod) {
	f.Pods = append(f.Pods, p.Metadata.Name)
	if p.node != nil {
		f.Nodes = append(f.Nodes, p.node.Name)
	}
}

// name completes a workload's finding once it has all its pods.
func (f *Finding) name() {
	slices.Sort(f.Nodes)
	f.Nodes = slices.Compact(f.Nodes)
	f.Subject = f.Workload.String()
	if f.Nodes != nil {
		f.Subject += ", on " + OnNodes(f.Nodes)
	}
	f.Remedy = strings.Replace(f.Remedy, podNames, strings.Join(f.Pods, " "), 1)
}

// podNames stands in a remedy for the pods that turn out to share it.
const podNames = "\x00"
