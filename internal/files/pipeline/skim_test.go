package pipeline

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/reroot-project/reroot/internal/manifest"
)

// settled returns how many of a source's parts need no parse, and holds each to what a parse gives.
func settled(t *testing.T, src Source) (n int) {
	checker := NewChecker(distro("k0s"))
	checker.Learn(src)
	clear(checker.drafts)
	err := eachPart(src, func(part manifest.Part) (bool, error) {
		apiVersion, kind := part.Skim()
		if _, ok := checker.sieve.Settle(apiVersion, kind, part.Text); kind == "" || !ok {
			return false, nil
		}
		quick, err := checker.verdict(src, part)
		if err != nil {
			return false, err
		}
		parsed, err := part.Parse()
		if err != nil {
			return false, err
		}
		slow, err := checker.judge(checker.holdings.input(src.Name), part, parsed, checker.targets)
		if diff := cmp.Diff(slow.Outcome, quick.Outcome); diff != "" {
			t.Errorf("%s:%d:\n%s", src.Name, part.Line(), diff)
		}
		return true, err
	}, func(_ manifest.Encoding, skimmed bool) error {
		if skimmed {
			n++
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return n
}

func TestOrdinaryAndUnknownDocumentsAreOnlySkimmed(t *testing.T) {
	docs := []string{
		"apiVersion: apps/v1\nkind: Deployment\nspec:\n  template:\n    spec:\n      containers:\n      - name: web\n",
		"# a comment\napiVersion: a.example/v1\nkind: Widget\nmetadata:\n  annotations:\n    argocd.argoproj.io/sync-wave: '1'\n",
		"apiVersion: b.example/v1\nkind: Gadget\n",
		"apiVersion: a.example/v1\nkind: Widget\n",
		"apiVersion: v1\nkind: List\nitems:\n- apiVersion: v1\n  kind: Service\n",
	}
	if n := settled(t, stream(docs...)); n != len(docs) {
		t.Errorf("%d of %d were skimmed", n, len(docs))
	}
	want := Unknown{Count: 3, Kinds: []string{"Widget", "Gadget"}, File: "input.yaml", Line: 11}
	if diff := cmp.Diff(want, fixFirst(t, distro("k0s"), true, stream(docs...)).Outcome.Unknown); diff != "" {
		t.Error(diff)
	}
}

func TestSkimmingChangesNothingInTheCorpus(t *testing.T) {
	n := 0
	for _, e := range readCorpus(t) {
		n += settled(t, Bytes(e.name, e.read(t, "default.yaml")))
	}
	if n == 0 {
		t.Error("nothing was skimmed")
	}
}

// This kustomization is parsed for its facts, before the file that it names is known to be in the input.
func TestALaterFileIsPartOfTheInput(t *testing.T) {
	var sources []Source
	dir := t.TempDir()
	for _, file := range [][2]string{{"kustomization.yaml", "resources: [z.yaml] # a CSIDriver\n"}, {"z.yaml", "apiVersion: v1\nkind: Service\n"}} {
		sources = append(sources, File(filepath.Join(dir, file[0])))
		if err := os.WriteFile(filepath.Join(dir, file[0]), []byte(file[1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if found := fixFirst(t, distro("k0s"), true, sources...).Outcome.Findings; found != nil {
		t.Errorf("got %+v", found)
	}
	if found := fixFirst(t, distro("k0s"), true, sources[0]).Outcome.Findings; len(found) != 1 || !strings.Contains(found[0].Message, "z.yaml") {
		t.Errorf("alone it gives %+v", found)
	}
}
