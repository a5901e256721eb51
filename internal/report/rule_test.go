package report

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
)

func TestEveryRuleIsDescribed(t *testing.T) {
	seen := map[Rule]bool{}
	for _, r := range Rules() {
		if seen[r] || !regexp.MustCompile(`^[a-z]+(-[a-z]+)*$`).MatchString(r.name) {
			t.Errorf("%q is there twice, or is no name for a rule", r)
		}
		seen[r] = true
		help := r.Help()
		if len(help.GivenBy) == 0 {
			t.Errorf("no command gives %s", r)
		}
		for _, text := range []string{help.Summary, help.Symptom, help.Remedy} {
			if text == "" || strings.HasSuffix(text, ".") || strings.ContainsAny(text, "|\n") {
				t.Errorf("%s: %q does not fit in a table", r, text)
			}
		}
	}
}

func TestARuleIsItsNameInJSON(t *testing.T) {
	for _, name := range []string{"stranded-data", "from-a-later-release"} {
		text := `{"rule":"` + name + `","severity":"error","message":"m","mend":"r","mended":true}`
		var f Finding
		if err := json.Unmarshal([]byte(text), &f); err != nil {
			t.Fatal(err)
		}
		again, err := json.Marshal(f)
		if err != nil || string(again) != text || (f.Rule == RuleStrandedData) != (name == "stranded-data") {
			t.Errorf("%s came back as %s, %v", text, again, err)
		}
	}
}
