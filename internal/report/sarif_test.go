package report_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// sarifRun returns the one run in the log of these findings.
func sarifRun(t *testing.T, findings ...report.Finding) *object.Node {
	t.Helper()
	var out bytes.Buffer
	if err := report.SARIF(&out, report.NewVerdict(findings, nil), "v1.2.3"); err != nil {
		t.Fatal(err)
	}
	log, err := object.ParseJSON(out.Bytes())
	if err != nil || log.Str("version") != "2.1.0" || len(log.Items("runs")) != 1 {
		t.Fatalf("not a SARIF log with one run (%v):\n%s", err, &out)
	}
	return log.Get("runs", "0")
}

func wantJSON(t *testing.T, got *object.Node, want string) {
	t.Helper()
	var compact bytes.Buffer
	if err := json.Compact(&compact, []byte(want)); err != nil {
		t.Fatal(err)
	}
	if text := string(got.AppendJSON(nil)); text != compact.String() {
		t.Errorf("got  %s\nwant %s", text, &compact)
	}
}

func TestSARIFWithNoFindings(t *testing.T) {
	wantJSON(t, sarifRun(t), `{
		"tool": {"driver": {"name": "reroot", "version": "v1.2.3", "rules": []}},
		"columnKind": "unicodeCodePoints",
		"results": [],
		"invocations": [{"executionSuccessful": true}],
		"properties": {"errors": 0, "warnings": 0, "notChecked": 0, "accepted": 0}}`)
}

func TestSARIFResults(t *testing.T) {
	run := sarifRun(t,
		report.Finding{Rule: report.RuleRegistry, Severity: report.Error, Message: "wrong", Subject: "DaemonSet csi", Effect: "never registers",
			Remedy: "move it", File: "a.yaml", Line: 3, Column: 9, EndLine: 4, EndColumn: 2},
		report.Finding{Rule: report.RuleEndpoint, Severity: report.Warning, Message: "no position", File: "chart.tgz"},
		report.Finding{Rule: report.RuleRegistry, Severity: report.Note, Message: "no file"})
	if rules := run.Items("tool", "driver", "rules"); len(rules) != 2 || rules[0].Str("id") != "registry" || rules[1].Str("id") != "endpoint" {
		t.Errorf("the rules are %s", run.Get("tool", "driver", "rules").AppendJSON(nil))
	}
	wantJSON(t, run.Get("results"), `[
		{"ruleId": "registry", "ruleIndex": 0, "level": "error",
		 "message": {"text": "wrong\nIn: DaemonSet csi\nEffect: never registers\nFix: move it"},
		 "locations": [{"physicalLocation": {"artifactLocation": {"uri": "a.yaml"},
		                "region": {"startLine": 3, "startColumn": 9, "endLine": 4, "endColumn": 2}}}]},
		{"ruleId": "endpoint", "ruleIndex": 1, "level": "warning", "message": {"text": "no position"},
		 "locations": [{"physicalLocation": {"artifactLocation": {"uri": "chart.tgz"}}}]}]`)
	wantJSON(t, run.Get("invocations"), `[{"executionSuccessful": true, "toolExecutionNotifications": [{"level": "note", "message": {"text": "no file"}}]}]`)
}

func TestSARIFHasEachRulesHelp(t *testing.T) {
	for _, r := range report.Rules() {
		rule, help := sarifRun(t, report.Finding{Rule: r, File: "a.yaml"}).Get("tool", "driver", "rules", "0"), r.Help()
		for _, part := range []string{help.Summary, help.Symptom, help.Remedy} {
			if !strings.Contains(rule.Str("help", "markdown"), part) {
				t.Errorf("the help of %s lacks %q", r, part)
			}
		}
		short, full, text := rule.Str("shortDescription", "text"), rule.Str("fullDescription", "text"), rule.Str("help", "text")
		if short == "" || !strings.HasPrefix(full, short) || !strings.HasPrefix(text, full) || strings.ContainsAny(text, "`*") {
			t.Errorf("%s is described as %s", r, rule.AppendJSON(nil))
		}
	}
}

func TestSARIFNamesFilesByURI(t *testing.T) {
	for file, want := range map[string]string{
		"./deploy/a.yaml":   "deploy/a.yaml",
		"my dir/é#1?%.yaml": "my%20dir/%C3%A9%231%3F%25.yaml",
		"a:b.yaml":          "./a:b.yaml", // else "a" would be a scheme
		report.Stdin:        "stdin",
		"/srv/a b.yaml":     "file:///srv/a%20b.yaml",
	} {
		got := sarifRun(t, report.Finding{File: file}).Str("results", "0", "locations", "0", "physicalLocation", "artifactLocation", "uri")
		if got != want {
			t.Errorf("%s: got %s, want %s", file, got, want)
		}
	}
}
