package manifest

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/internal/object"
)

const ordinary = `---
# Source: chart/templates/role.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: "ClusterRole"
metadata:
  name: café  # a comment
  labels: {}
  annotations:
    example.com/note: it goes on

      over lines, with a colon:in it
    quoted: 'it''s
      long'
    "helm.sh/hook": test
    escaped: "a \"b\"\n"
    text: |-

      key: [not parsed
        # nor this
    later:
      on its own line
rules:
- apiGroups: ["", 'apps', batch ]
  verbs:
    - get
    - - -1
-
  resources: []
`

func TestSkimTakesOrdinaryDocuments(t *testing.T) {
	for _, text := range []string{ordinary, strings.ReplaceAll(ordinary, "\n", "\r\n")} {
		if apiVersion, kind := (Part{Text: []byte(text)}).Skim(); apiVersion != "rbac.authorization.k8s.io/v1" || kind != "ClusterRole" {
			t.Errorf("the header is %q and %q", apiVersion, kind)
		}
	}
}

// agreesWithParse fails if Skim takes a text that the parser reads otherwise.
func agreesWithParse(t *testing.T, text []byte) (skimmed bool) {
	part := Part{Text: text}
	apiVersion, kind := part.Skim()
	if kind == "" {
		return false
	}
	parsed, err := part.Parse()
	if IsTemplate(err) && strings.Contains(string(text), "{{") {
		return true // it is valid YAML; such workloads are never skimmed
	}
	if err != nil || len(parsed.Objects) != 1 || parsed.Objects[0].Str("apiVersion") == "" {
		t.Fatalf("Skim takes what the parser does not (%v):\n%s", err, text)
	}
	if got := parsed.Objects[0].Get("apiVersion"); got.Is(object.String) && got.Text != apiVersion {
		t.Fatalf("Skim says %q and the parser %q:\n%s", apiVersion, got.Text, text)
	}
	if got := parsed.Objects[0].Get("kind"); got.Str() != kind && got.Str() != "true" && got.Str() != "false" {
		t.Fatalf("Skim says %q and the parser %q:\n%s", kind, got.Str(), text)
	}
	return true
}

func TestSkimTakesNothingThatIsBroken(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	pieces := []string{"", " ", "  ", "\n", "\n  ", "\n    ", "- ", ": ", ":", "#", " #", "'", `"`, `\`, "|", ">", "[", "]", "{", "}", ",", "&a ", "*a", "? ", "---", "...", "\t", "x", "kind: ", "\n\"kind\": Pod\n"}
	taken := 0
	for range 20000 {
		text := ordinary
		for range 1 + random.IntN(3) {
			at := random.IntN(len(text))
			text = text[:at] + pieces[random.IntN(len(pieces))] + text[min(at+random.IntN(4), len(text)):]
		}
		if agreesWithParse(t, []byte(text)) {
			taken++
		}
	}
	if taken < 1000 {
		t.Errorf("only %d texts were skimmed", taken)
	}
}

func FuzzSkim(f *testing.F) {
	f.Add([]byte(ordinary))
	f.Add([]byte("kind: Ab\napiVersion: v1\na:\n- b: |\n   c\n  d: e\n    f\n- 'g'\n"))
	f.Fuzz(func(t *testing.T, text []byte) { agreesWithParse(t, text) })
}
