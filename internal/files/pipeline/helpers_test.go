package pipeline

import (
	"bytes"
	"strings"

	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/rules"
	"github.com/reroot-project/reroot/kubelet"
)

// failer is what testing.T and rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func distro(name string) rules.Target {
	layout, ok := kubelet.ForDistro(name)
	if !ok {
		panic(name)
	}
	return rules.Target{Layout: layout}
}

func root(dir string) rules.Target {
	layout, err := kubelet.ForRoot(dir)
	if err != nil {
		panic(err)
	}
	return rules.Target{Layout: layout}
}

// run checks a text or, if out is not nil, fixes it.
func run(text []byte, target rules.Target, out *Output) (Outcome, error) {
	src := Bytes("input.yaml", text)
	if out == nil {
		checker := NewChecker(target)
		checker.Learn(src)
		return checker.Check(src)
	}
	fixer := NewFixer(target, true)
	fixer.Learn(src)
	return fixer.Fix(src, *out)
}

func fix(t failer, text []byte, target rules.Target) ([]byte, []report.Finding) {
	t.Helper()
	var out bytes.Buffer
	outcome, err := run(text, target, &Output{Text: &out})
	if err != nil {
		t.Fatalf("fix: %v\n%s", err, text)
	}
	return out.Bytes(), outcome.Findings
}

func check(t failer, text []byte, target rules.Target) []report.Finding {
	t.Helper()
	outcome, err := run(text, target, nil)
	if err != nil {
		t.Fatalf("check: %v\n%s", err, text)
	}
	return outcome.Findings
}

func diff(before, after []byte) string {
	var b strings.Builder
	_ = report.Diff(&b, "input.yaml", before, after) // a Builder takes every write
	return b.String()
}
