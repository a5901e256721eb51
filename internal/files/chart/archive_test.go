package chart

import (
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func packed(t testing.TB, chart map[string]string) []byte {
	t.Helper()
	f := files{}
	for name, text := range chart {
		f[name] = []byte(text)
	}
	archive, err := f.pack()
	if err != nil {
		t.Fatal(err)
	}
	return archive
}

func umbrella(t testing.TB) []byte {
	return packed(t, map[string]string{
		"Chart.yaml":                  "{name: top, dependencies: [{name: sub, alias: a}, {name: sub, alias: b}]}",
		"values.yaml":                 "{set: 1, unset: {inner: null}}",
		"charts/sub/Chart.yaml":       "name: sub",
		"charts/sub/templates/x.yaml": `{{ ((.Values.node).dir) | default "/var/lib/kubelet" }}` + "\n{{ $.Values.global.g }}",
		"charts/old-1.0.0.tgz":        string(packed(t, map[string]string{"Chart.yaml": "name: old", "values.yaml": "\ufeffempty:\r\n"})),
	})
}

func TestValueRefs(t *testing.T) {
	chart, err := unpack(umbrella(t))
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]bool{}
	for _, p := range chart.parts(nil) {
		for _, m := range p.valueRefs() {
			got[strings.Join(m.path, ".")] = m.nearRoot
		}
	}
	want := map[string]bool{"unset.inner": false, "old.empty": false, "a.node.dir": true, "b.node.dir": true, "global.g": false}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestUnpackRefusals(t *testing.T) {
	whole := umbrella(t)
	for want, archive := range map[string][]byte{
		"invalid header": []byte("kind: Pod # not gzip"),
		"unexpected EOF": whole[:600],
		"no Chart.yaml":  packed(t, map[string]string{"values.yaml": ""}),
	} {
		if _, err := unpack(archive); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// FuzzArchive reads any chart files without a panic, and packs them without loss.
func FuzzArchive(f *testing.F) {
	f.Add("{name: a, dependencies: [{name: a, alias: b}]}", "a: {b: null}", "{{ (.Values.a).b }}")
	f.Fuzz(func(t *testing.T, meta, values, template string) {
		want := map[string]string{"Chart.yaml": meta, "charts/a/Chart.yaml": meta, "values.yaml": values, "templates/a": template, "charts/b.tgz": values}
		chart, err := unpack(packed(t, want))
		if err != nil || !maps.EqualFunc(chart, want, func(got []byte, want string) bool { return string(got) == want }) {
			t.Fatalf("got %q, %v", chart, err)
		}
		for _, p := range chart.parts(nil) {
			p.valueRefs()
		}
	})
}
