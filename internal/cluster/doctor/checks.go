package doctor

import (
	"context"
	"fmt"
	"slices"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/report"
)

// A check draws findings from a survey.
type check struct {
	run func(*survey, context.Context) []Finding
	// rules are those that it can give.
	rules []report.Rule
}

// checks are all that [Cluster] does, in order. The probe comes last, since its
// own pods are no part of the cluster's health.
var checks = []check{
	{(*survey).nodeFindings, append(rulesOf(report.Doctor), report.RuleNotChecked)},
	{(*survey).wrongAnnotations, []report.Rule{report.RuleWrongAnnotation}},
	{(*survey).fencedNodes, []report.Rule{report.RuleFencedNode}},
	{eachPod((*survey).gatedPod), []report.Rule{report.RuleGatedPod}},
	{eachPod((*survey).podFaults), rulesOf(report.Check)},
	{eachPod((*survey).unregistered), []report.Rule{report.RuleUnregistered}},
	{eachPod((*survey).remedy), []report.Rule{report.RuleToMend, report.RuleUnmendedPod}},
	{(*survey).unwellPods, []report.Rule{report.RuleUnwellPod, report.RuleStuckVolume, report.RuleNotChecked}},
	{(*survey).compiledIn, []report.Rule{report.RuleCompiledPath, report.RuleNotChecked}},
	{(*survey).symptoms, []report.Rule{report.RuleEvent, report.RuleUnconfirmedEvent}},
	{(*survey).unread, []report.Rule{report.RuleNotChecked}},
	{(*survey).unknownRoots, []report.Rule{report.RuleUnknownRoot}},
	{(*survey).probeClass, []report.Rule{report.RuleProbe}},
}

// rulesOf returns the rules of another command, whose findings are passed on.
func rulesOf(command report.Command) []report.Rule {
	return slices.DeleteFunc(report.Rules(), func(r report.Rule) bool { return r.Help().GivenBy[command] == "" })
}

func (s *survey) nodeFindings(context.Context) []Finding {
	if s.req.Image == "" {
		return []Finding{{Finding: report.Finding{
			Rule: report.RuleNotChecked, Severity: report.Note,
			Message: "stranded data was not checked, as it shows only on the nodes: add --image, or run 'reroot doctor' on each",
		}}}
	}
	return NodeFindings(s.report.NodeChecks, s.req.Allowed)
}

func (s *survey) wrongAnnotations(context.Context) (found []Finding) {
	for _, said := range s.overruled {
		if key := said.Source.Annotation(); key != "" {
			found = append(found, Finding{Nodes: []string{said.Name}, Finding: report.Finding{
				Rule: report.RuleWrongAnnotation, Severity: report.Error, Subject: "node " + said.Name,
				Message: fmt.Sprintf("the annotation %s says %s, but the kubelet's root is %s", key, said.Layout.Root, s.nodes[said.Name].Layout.Root),
				Effect:  "pods are fixed for the wrong root",
				Remedy:  fmt.Sprintf("kubectl annotate node %s %s-", said.Name, key),
			}})
		}
	}
	return found
}

func (s *survey) unread(context.Context) []Finding { return s.gaps }

func (s *survey) unknownRoots(context.Context) []Finding {
	var unknown byReason
	for _, n := range s.order {
		if n.Unknown != "" {
			unknown.add(n.Unknown, n.Name)
		}
	}
	return unknown.warnings(report.RuleUnknownRoot, "pods were not checked, as the root is unknown", layouts.UnknownRootRemedy)
}

func (s *survey) probeClass(ctx context.Context) []Finding {
	if s.req.Probe == "" || ctx.Err() != nil {
		return nil
	}
	var err error
	s.report.Probes, err = probe(ctx, s.client, s.nodesWith(s.provisioner), s.req.Probe, s.probing)
	s.fail(err)
	return probeFindings(s.report.Probes)
}
