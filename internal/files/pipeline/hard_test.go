package pipeline

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// A hardAnswer is what "fix --distro k0s" must make of an add-on on which a text
// replace fails, by the note in its row of INDEX.tsv. The answers are model-labelled.
type hardAnswer struct {
	// replace starts from a text replace of the root, and not from the stock text.
	replace bool
	// spare names an object that must stay as it is all the same.
	spare string
	// edits are all the differences from that start, as changes lists them, with
	// @D and @R for the roots. A row with an outside answer is held to that instead.
	edits []string
	// left are the errors and warnings that remain, as "error fixed-root", sorted.
	left []string
	// says are texts that those must hold.
	says []string
}

func readHardCorpus(t testing.TB) []corpusEntry { return readIndex(t, "-hard") }

func TestHardCorpusAnswers(t *testing.T) {
	k0s := distro("k0s")
	for _, e := range readHardCorpus(t) {
		t.Run(e.name, func(t *testing.T) {
			want, ok := hardPods[e.name]
			if e.kind == "operator" {
				want, ok = hardOperators[e.name]
			}
			if !ok {
				t.Fatal("the row has no answer here")
			}
			stock := e.read(t, "default.yaml")
			got, _ := fix(t, stock, k0s)
			if e.answer == "rules" {
				start := stock
				if want.replace {
					start = bytes.ReplaceAll(stock, []byte(kubelet.DefaultRoot), []byte(k0s.Layout.Root))
				}
				short := strings.NewReplacer(k0s.Layout.Root, "@R", kubelet.DefaultRoot, "@D")
				spared := func(edit string) bool { return want.spare != "" && strings.HasPrefix(edit, want.spare+" ") }
				if slices.ContainsFunc(changes(t, stock, got, short), spared) {
					t.Errorf("%s is changed", want.spare)
				}
				if d := cmp.Diff(want.edits, slices.DeleteFunc(changes(t, start, got, short), spared)); d != "" {
					t.Errorf("edits (-want +got):\n%s", d)
				}
			} else {
				e.byOutsideAnswer(t, stock, got)
			}
			want.checkLeft(t, check(t, got, k0s))
			if again, _ := fix(t, got, k0s); !bytes.Equal(again, got) {
				t.Errorf("a second fix changes it:\n%s", diff(got, again))
			}
			if !bytes.Equal(got, stock) && !report.Broken(check(t, stock, k0s)) {
				t.Error("check passes the stock file, and yet fix changes it")
			}
			for _, f := range check(t, stock, root(kubelet.DefaultRoot)) {
				if f.Severity == report.Error {
					t.Errorf("the stock file is broken on a default node: %+v", f)
				}
			}
		})
	}
}

func (want hardAnswer) checkLeft(t *testing.T, findings []report.Finding) {
	var left []string
	var said strings.Builder
	for _, f := range findings {
		if f.Severity != report.Note {
			left = append(left, string(f.Severity)+" "+f.Rule.String())
			said.WriteString(f.Message + "; " + f.Effect + "; " + f.Remedy + "\n")
		}
	}
	if slices.Sort(left); !slices.Equal(left, want.left) {
		t.Errorf("left are %q, want %q:\n%s", left, want.left, &said)
	}
	for _, text := range want.says {
		if !strings.Contains(said.String(), text) {
			t.Errorf("no finding says %q:\n%s", text, &said)
		}
	}
}

// changes lists what differs in the second text, as "NAME path.to[item].field = JSON".
// An item goes by its name, and the way to a pod's spec is left out.
func changes(t *testing.T, before, after []byte, short *strings.Replacer) []string {
	old, now := objects(t, before), objects(t, after)
	if len(old) != len(now) {
		t.Fatalf("%d documents became %d", len(old), len(now))
	}
	var all []string
	for i, obj := range old {
		for _, op := range object.Diff(obj, now[i]) {
			var place strings.Builder
			for j, step := range op.Path {
				switch _, err := strconv.Atoi(step); {
				case err != nil && step != object.End:
					place.WriteString("." + step)
				case obj.Str(op.Path[:j+1].Key("name")...) != "":
					place.WriteString("[" + obj.Str(op.Path[:j+1].Key("name")...) + "]")
				default:
					place.WriteString("[" + step + "]")
				}
			}
			line := obj.Str("metadata", "name") + " " + strings.TrimPrefix(place.String(), ".spec.template.spec")[1:]
			if op.Value != nil {
				line += " = " + string(op.Value.AppendJSON(nil))
			}
			all = append(all, short.Replace(line))
		}
	}
	return all
}
