package doctor

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/reroot-project/reroot/internal/report"
)

// In every test of this package, each check is held to its own list of rules.
func TestMain(m *testing.M) {
	for i, c := range checks {
		checks[i].run = func(s *survey, ctx context.Context) []Finding {
			found := c.run(s, ctx)
			for _, f := range found {
				if !slices.Contains(c.rules, f.Rule) {
					panic(fmt.Sprintf("the check for %v gave %s", c.rules, f.Rule))
				}
			}
			return found
		}
	}
	os.Exit(m.Run())
}

func TestTheChecksGiveWhatTheTableOfRulesSays(t *testing.T) {
	want := slices.Concat(rulesOf(report.ClusterDoctor), rulesOf(report.Check), rulesOf(report.Doctor))
	for _, rule := range report.Rules() {
		given := slices.ContainsFunc(checks, func(c check) bool { return slices.Contains(c.rules, rule) })
		if listed := slices.Contains(want, rule); given != listed {
			t.Errorf("%s: a check gives it: %v; the table lists it: %v", rule, given, listed)
		}
	}
}

func TestAWorkloadsFindingsStayTogether(t *testing.T) {
	var names []string
	for _, f := range (api{pods: stockPod("p", "") + stockPod("q", "")}).check(t).Findings {
		names = append(names, f.Pods...)
	}
	if len(names) < 6 || !slices.IsSorted(names) {
		t.Errorf("the findings are about %v", names)
	}
}
