package doctor

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/internal/golden"
	"github.com/reroot-project/reroot/internal/report"
)

func TestEachMessageIsKnownAsItsOwnSymptom(t *testing.T) {
	known := knownSymptoms()
	for i, sym := range known {
		if len(sym.Messages) == 0 || sym.Seen == "" || sym.Remedy == "" {
			t.Errorf("%s lacks what the troubleshooting page needs", sym.Pattern)
		}
		for _, message := range sym.Messages {
			if first := slices.IndexFunc(known, func(s symptom) bool { return s.Pattern.MatchString(message) }); first != i {
				t.Errorf("%q is taken for symptom %d, not %d", message, first, i)
			}
		}
		for _, rule := range sym.Rules {
			if !slices.Contains(report.Rules(), rule) {
				t.Errorf("%s names the rule %s, which does not exist", sym.Pattern, rule)
			}
		}
	}
}

func TestGeneratedTroubleshootingPage(t *testing.T) {
	var sections []string
	for _, sym := range knownSymptoms() {
		text := "## `" + sym.Messages[0] + "`\n\n"
		if others := sym.Messages[1:]; len(others) > 0 {
			text += "Or one of these:\n\n```text\n" + strings.Join(others, "\n") + "\n```\n\n"
		}
		command, rules := "sudo reroot doctor` on the node", []string{}
		for _, rule := range sym.Rules {
			page := "doctor.md#findings"
			if rule.Help().GivenBy[report.Check] != "" {
				command, page = "reroot doctor --cluster`", "rules.md#findings"
			}
			rules = append(rules, fmt.Sprintf("[`%s`](%s)", rule, page))
		}
		remedy := strings.Replace(sym.Remedy, "fix the add-on", "[fix the add-on](#fixing-the-add-on)", 1)
		sections = append(sections, text+fmt.Sprintf("- **Seen in** %s.\n- **Likely cause:** %s.\n- **To confirm,** run `%s, and look for %s.\n- **Remedy:** %s.\n",
			sym.Seen, sym.Cause, command, strings.Join(rules, ", "), remedy))
	}
	golden.Section(t, "../../../docs/troubleshooting.md", "symptoms", strings.Join(sections, "\n"))
}
