package report

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
)

func TestTextGroupsBySubjectAndRoot(t *testing.T) {
	var b strings.Builder
	err := Text(&b, []Finding{
		{Rule: RuleRegistry, Severity: Error, Message: "one", Subject: "Pod p", Root: "/x", File: "f", Line: 1, Column: 2, Effect: "e", Remedy: "first\nsecond"},
		{Rule: RuleEndpoint, Severity: Warning, Message: "two\x1b[2J\nforged", Subject: "Pod p", Root: "/y", File: "f"},
		{Rule: RuleRegistry, Severity: Error, Message: "three", Subject: "Pod p", Root: "/x", File: "f", Fixed: true},
	})
	const want = `Pod p (root /x)
  f:1:2: error: one [registry]
      effect: e
      fix:    first
              second
  f: fixed: three [registry]

Pod p (root /y)
  f: warning: two\x1b[2J\nforged [endpoint]
`
	if err != nil || b.String() != want {
		t.Errorf("got %v and\n%s", err, &b)
	}
}

func TestHiddenCharactersAreEscaped(t *testing.T) {
	const hidden = "\x1b\x7f\u0085\u009b\u00ad\u061c\u200b\u200e\u2028\u202e\u2066\ufeff\U000e0041"
	v := NewVerdict([]Finding{{Message: "é" + hidden, Subject: hidden, File: hidden}}, []Failure{{Message: hidden}})
	var asJSON, asSARIF, asText strings.Builder
	if err := errors.Join(JSON(&asJSON, v), SARIF(&asSARIF, v, ""), Text(&asText, v.Findings)); err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{asJSON.String(), asSARIF.String(), asText.String(), Printable("\u202eé")} {
		if strings.ContainsAny(text, hidden) || !strings.Contains(text, "é") {
			t.Errorf("got %q", text)
		}
	}
	var back Verdict
	if err := json.Unmarshal([]byte(asJSON.String()), &back); err != nil || back.Findings[0] != v.Findings[0] {
		t.Errorf("it reads back as %+v, %v", back, err)
	}
}
