// Package golden is for the tests that hold a generated file to its source.
//
// They call [File] or [Section]. 'make generate' runs those whose names have
// "Generated" in them with -update, which rewrites the files.
package golden

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite generated files")

// File fails the test unless the file holds want.
func File(t testing.TB, name, want string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(name, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(want, read(t, name)); diff != "" {
		t.Errorf("%s is out of date; run 'make generate'\n%s", name, diff)
	}
}

// Section fails the test unless a Markdown page holds want between the comments
// "generated: LABEL" and "end".
func Section(t testing.TB, page, label, want string) {
	t.Helper()
	start, end := "<!-- generated: "+label+" -->\n", "<!-- end -->\n"
	before, rest, _ := strings.Cut(read(t, page), start)
	_, after, found := strings.Cut(rest, end)
	if !found {
		t.Fatalf("%s lacks %q, or the %q after it", page, start, end)
	}
	File(t, page, before+start+"\n"+want+"\n"+end+after)
}

func read(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n") // as git may check it out
}
