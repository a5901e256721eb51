package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aymanbagabas/go-udiff"
)

func TestDiffOfManyChangesShowsOnlyThem(t *testing.T) {
	var before, after, got strings.Builder
	for i := range 400 {
		same := strings.Repeat(fmt.Sprintf("a: %d\nb: 1\n", i%7), 10)
		before.WriteString(same + "path: old\n")
		after.WriteString(same + "path: new\ntype: added\n")
	}
	if err := Diff(&got, "f", []byte(before.String()), []byte(after.String())); err != nil {
		t.Fatal(err)
	}
	if added, removed := strings.Count(got.String(), "\n+")-1, strings.Count(got.String(), "\n-"); added != 800 || removed != 400 {
		t.Errorf("%d lines are added and %d removed, want 800 and 400", added, removed)
	}
}

func FuzzLineEdits(f *testing.F) {
	f.Add("a\nb\nc", "a\nx\nc\n")
	f.Add("", "a")
	f.Add(strings.Repeat("a\n", 300), strings.Repeat("b\n", 500))
	f.Fuzz(func(t *testing.T, before, after string) {
		if got, err := udiff.Apply(before, lineEdits(before, after)); err != nil || got != after {
			t.Fatalf("the edits give %q, %v", got, err)
		}
	})
}
