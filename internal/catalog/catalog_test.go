package catalog

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/reroot-project/reroot/internal/report"
)

// version1 uses every key of format version 1. It must open unchanged for ever.
const version1 = `version: 1
addons:
  - name: mine
    source: its code
    versionFrom: {fields: [spec.version], image: my-operator}
    containers:
      - image: team/dcgm-exporter
        names: [main]
        csiNode: true
        reads: [pods]
        hostRootEnv: HOST_ROOT
        operator: true
        settings:
          - {env: DIR}
          - {flag: --pods, entry: pods, since: 1.10, before: v2.0.1}
    resources:
      - {group: example.com, kind: Mine, name: main, field: [spec, a.b], env: DIR, keep: [off], inherited: true, beside: CSI}
      - {kind: Patched, field: spec.patches, patches: [{since: "1.0", with: {type: json}, json: '{"reroot/kubelet-root": "${ROOT}"}'}]}
    charts:
      - {name: mine, values: [{key: dir, value: /var/lib/kubelet}]}
`

func load(t *testing.T, text string) (*Catalog, error) {
	name := filepath.Join(t.TempDir(), "mine.yaml")
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(name)
}

func TestVersion1Opens(t *testing.T) {
	crlf := strings.ReplaceAll(version1, "\n", "\r\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	for _, text := range []string{version1, "\uFEFF" + crlf, utf16, "---\n" + version1 + "---\n"} {
		c, err := load(t, text)
		if err != nil {
			t.Fatal(err)
		}
		mine := c.Container(Seen{Image: "mirror:5000/team/dcgm-exporter:4@sha256:00", Name: "main"})
		if !mine.CSINode || !mine.Operator || mine.HostRootEnv != "HOST_ROOT" || mine.Settings[1].Releases != (Releases{Release{1, 10}, Release{2, 0, 1}}) {
			t.Errorf("the user's entry is %+v", mine)
		}
		if other := c.Container(Seen{Image: "team/dcgm-exporter", Name: "other"}); !slices.Equal(other.Reads, []string{"pod-resources"}) {
			t.Errorf("the built-in entry is %+v", other)
		}
		r := c.Resources("example.com/v1", "Mine", "main")
		if len(r) != 1 || !slices.Equal(r[0].Field, Field{"spec", "a.b"}) || r[0].Keep[0] != "off" || r[0].Addon.VersionFrom.Image != "my-operator" {
			t.Errorf("the resource is %+v", r)
		}
		if !r[0].Sets() || !r[0].Needs(nil) || r[0].Entry != "" {
			t.Errorf("the resource does not mean what it did: %+v", r)
		}
		if len(c.Resources("v1", "Patched", "x")) != 1 || len(c.ChartValues("mine")) != 1 || !slices.Contains(c.CSINodeImages(), "team/dcgm-exporter") {
			t.Error("the patches, the chart or the CSI image are lost")
		}
	}
}

func TestFaultsAreNamed(t *testing.T) {
	const head = "version: 1\naddons:\n  - name: a\n    source: b\n"
	for text, want := range map[string]string{
		"":                           "it is empty",
		"addons: []\n":               "no version",
		"version: 3\nnews: 1\n":      "use a newer reroot",
		"version: 1\naddons: {a: b}": "line 2: a list is needed here",
		"version: 1\naddons: [{}]":   `needs a "name"`,
		head + "    contaners: []\n": `line 5: unknown key "contaners"`,
		head + "   broken: [\n":      "line ",
		head + "    containers: [{image: 'x:1'}]":                              "no tag",
		head + "    containers: [{image: x, reads: [/var/lib/kubelet]}]":       "not an entry",
		head + "    containers: [{image: x, settings: [{flag: dir}]}]":         "with its dashes",
		head + "    containers: [{image: x, settings: [{since: latest}]}]":     `line 5: "latest" is not a version`,
		head + "    resources: [{kind: X}]":                                    `and a "field" unless`,
		head + "    resources: [{kind: X, fixed: yes, effect: a}]":             `"fixed" is "pods" or "program"`,
		head + "    resources: [{kind: X, fixed: pods}]":                       `needs an "effect"`,
		head + "    resources: [{kind: X, fixed: pods, harmless: true}]":       "only one of",
		head + "    resources: [{kind: X, field: a, entry: /pods}]":            "not an entry",
		head + "    resources: [{kind: X, field: a, since: 1.2}]":              `needs the add-on's "versionFrom"`,
		head + "    resources: [{kind: X, onOperator: true}]":                  "operator: true",
		head + "    resources: [{kind: X, field: a, merge: {b: c}}]":           `line 5: "merge" must be a map or a list that holds ${ROOT}`,
		head + "    resources: [{kind: X, field: a, when: [{b: c}]}]":          "line 5: write a condition as",
		head + "    resources: [{kind: X, field: spec..a}]":                    "line 5: the field has an empty key",
		head + "    resources: [{kind: X, field: a, patches: [{json: '{}'}]}]": "patch 1 must be JSON that holds",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(report.Explain(err), want) || !strings.Contains(err.Error(), "mine.yaml") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestImagesMatchInWholeSegments(t *testing.T) {
	for image, want := range map[string]bool{"csi-plugin": true, "a.io:1/b/csi-plugin:v1": true, "a.io/my-csi-plugin": false, "csi-plugin/other": false} {
		if ImageIs(image, "csi-plugin") != want {
			t.Errorf("%s: want %v", image, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(version1))
	operators, _ := builtinFiles.ReadFile("builtin/operators.yaml")
	f.Add(operators)
	f.Fuzz(func(t *testing.T, text []byte) {
		addons, err := parse(text)
		for _, a := range addons {
			if err == nil && (a.Name == "" || slices.ContainsFunc(a.Resources, func(r Resource) bool { return r.Sets() && len(r.Field) == 0 || r.Addon == nil })) {
				t.Fatalf("accepted %+v", a)
			}
		}
	})
}
