package chart

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

func (s *search) advise(severity report.Severity, message, remedy string) {
	s.advice = append(s.advice, report.Finding{Rule: report.RuleChartValue, Severity: severity, Message: message, Remedy: remedy})
}

// adviseOnKeys explains each key whose fate the rules did not decide.
func (s *search) adviseOnKeys(best trial) {
	// An empty value with such a name can only want the root, and has the default one now.
	takesRoot := regexp.MustCompile(`(?i)kubelet[._-]?(root)?[._-]?(dir|directory|path|root)(path)?$`)
	for _, p := range s.probed {
		set := slices.ContainsFunc(best.keys, p.is)
		value := object.Quote(p.value)
		switch {
		case p.value == p.old || p.needed || p.trusted && !set:
		case !p.unseen:
		case set:
			s.advise(report.Note, fmt.Sprintf("%s is set without proof: the chart only hands it on, as to an operator", p), "")
		case p.roots != nil || p.old == "" && takesRoot.MatchString(p.String()) && s.target.Layout.Root != kubelet.DefaultRoot:
			s.advise(report.Warning, fmt.Sprintf("%s is not set: the chart uses it, but rendering cannot show what for", p),
				"if it is a path on the node, set it to "+value)
		}
	}
}
