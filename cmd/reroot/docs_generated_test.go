package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/internal/golden"
	"github.com/reroot-project/reroot/internal/report"
)

// Each command's page has the rows of the table of rules that the command gives.
func TestGeneratedRuleTables(t *testing.T) {
	all := []report.Severity{report.Error, report.Warning, report.Note}
	listed := map[report.Rule]int{}
	for _, table := range []struct {
		page, label string
		command     report.Command
		severities  []report.Severity
	}{
		{"rules", "rules", report.Check, all},
		{"values", "rules", report.Values, all},
		{"detect", "rules", report.Detect, all},
		{"doctor", "rules", report.Doctor, all},
		{"doctor-cluster", "rules", report.ClusterDoctor, all},
		{"stranded-data", "rules", report.Rescue, all},
		{"in-cluster", "rules", report.Install, all},
		{"move", "refusals", report.Move, all[:1]},
		{"move", "warnings", report.Move, all[1:]},
		{"link", "rules", report.Link, all},
		{"config", "rules", report.Config, all},
	} {
		text := "| Rule | Severity | Means | Symptom | Remedy |\n|---|---|---|---|---|\n"
		for _, rule := range report.Rules() {
			help := rule.Help()
			if severity := help.GivenBy[table.command]; slices.Contains(table.severities, severity) {
				text += fmt.Sprintf("| `%s` | %s | %s | %s | %s |\n", rule, severity, help.Summary, help.Symptom, help.Remedy)
				listed[rule]++
			}
		}
		golden.Section(t, repo+"/docs/"+table.page+".md", table.label, text)
	}
	for _, rule := range report.Rules() {
		if listed[rule] != len(rule.Help().GivenBy) {
			t.Errorf("%s is missing from the page of a command that gives it", rule)
		}
	}
}

// The commands that prose names, the remedies among them, must exist and take those flags.
func TestDocsNameRealCommands(t *testing.T) {
	root := newRoot(streams{}, "reroot")
	root.InitDefaultCompletionCmd()
	eachPage(t, func(t *testing.T, _, text string) {
		for _, m := range regexp.MustCompile("`reroot ([a-z][^`|]*)`").FindAllStringSubmatch(text, -1) {
			words := strings.Fields(m[1])
			cmd, _, err := root.Find(words[:1])
			if err != nil {
				t.Errorf("%s: %v", m[0], err)
				continue
			}
			for _, word := range words {
				if name, long := strings.CutPrefix(word, "--"); long && name != "help" && cmd.Flag(strings.Split(name, "=")[0]) == nil {
					t.Errorf("%s: there is no flag %s", m[0], word)
				}
			}
		}
	})
}
