package report

import (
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
