package main

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aymanbagabas/go-udiff"
	"github.com/rogpeppe/go-internal/txtar"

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
		{"move-cluster", "rules", report.ClusterMove, all},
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
		golden.Section(t, checkout+"/docs/"+table.page+".md", table.label, text)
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

// Each example on the page of rules fails check, and passes it once it is fixed.
func TestGeneratedFixExamples(t *testing.T) {
	examples, err := txtar.ParseFile("testdata/rules.txtar")
	if err != nil {
		t.Fatal(err)
	}
	reroot := func(command, manifest string, status int) string {
		var out strings.Builder
		if got := run(t.Context(), streams{strings.NewReader(manifest), &out, io.Discard}, []string{"reroot", command, "--distro", "k0s"}); got != status {
			t.Errorf("%s exits with %d, not %d, on\n%s", command, got, status, manifest)
		}
		return out.String()
	}
	for _, example := range examples.Files {
		head, indent, before := "", "", ""
		if !strings.HasPrefix(string(example.Data), "apiVersion:") {
			head, indent = "apiVersion: v1\nkind: Pod\nmetadata: {name: example}\nspec:\n", "  "
		}
		for line := range strings.Lines(string(example.Data)) {
			before += indent + line
		}
		reroot("check", head+before, 1)
		fixed := reroot("fix", head+before, 0)
		reroot("check", fixed, 0)

		const allLines = 1000
		diff, err := udiff.ToUnified("", "", before, udiff.Lines(before, strings.TrimPrefix(fixed, head)), allLines)
		if err != nil {
			t.Fatal(err)
		}
		_, body, _ := strings.Cut(diff, " @@\n")
		golden.Section(t, checkout+"/docs/rules.md", example.Name, "```diff\n"+regexp.MustCompile(`(?m)^(.)`+indent).ReplaceAllString(body, "$1")+"```\n")
	}
}
