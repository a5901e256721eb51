package rules

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// TestCases runs the cases in testdata. Each is a YAML stream in which a
// document with no kind is a pod spec, and
//
//	@D and @R   are the default root and the target's
//	@DR and @RD are the one before fixing and the other after
//	«a→b»       is a before and b after
//
// Comment lines at its top give the findings other than notes, as "# want:
// error registry, warning endpoint", with "unfixed" for an error that has no
// edits. "# distro:", "# root:", "# from:" and "# admission: yes" give the
// target, which is k0s unless they say otherwise.
func TestCases(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txtar")
	if err != nil || files == nil {
		t.Fatal("no cases", err)
	}
	for _, file := range files {
		archive, err := txtar.ParseFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, c := range archive.Files {
			t.Run(c.Name, func(t *testing.T) { runCase(t, string(c.Data)) })
		}
	}
}

func runCase(t *testing.T, text string) {
	header := func(key string) string {
		if m := regexp.MustCompile(`(?m)^# ` + key + `: *(.*)$`).FindStringSubmatch(text); m != nil {
			return m[1]
		}
		return ""
	}
	target := Target{From: strings.Fields(header("from")), Admission: header("admission") != "", Catalog: testCatalog(t)}
	target.Layout, _ = kubelet.ForDistro("k0s")
	if name := header("distro"); name != "" {
		target.Layout, _ = kubelet.ForDistro(name)
		target.Distro = name
	} else if root := header("root"); root != "" {
		target.Layout, _ = kubelet.ForRoot(root)
	}
	d, r := kubelet.DefaultRoot, target.Layout.Root
	change := regexp.MustCompile(`(?s)«(.*?)→(.*?)»`)
	before := parse(t, strings.NewReplacer("@DR", d, "@RD", r, "@D", d, "@R", r).Replace(change.ReplaceAllString(text, "$1")))
	want := parse(t, strings.NewReplacer("@DR", r, "@RD", d, "@D", d, "@R", r).Replace(change.ReplaceAllString(text, "$2")))

	got, findings := fixAll(t, before, target)
	target.Facts = Learn(before, target)
	for _, doc := range before.Values {
		if Review(doc, target).Findings != nil && !NewSieve(target).MayConcern(doc.Str("kind"), doc.AppendJSON(nil)) {
			t.Errorf("the sieve drops %s", doc.AppendJSON(nil))
		}
	}
	for _, op := range object.Diff(got, want) {
		t.Errorf("%s is %s, want %s", op.Path, got.Get(op.Path...).AppendJSON(nil), op.Value.AppendJSON(nil))
	}
	if summary := summarize(findings); summary != header("want") {
		t.Errorf("findings: %s\nwant:     %s\n%+v", summary, header("want"), findings)
	}
	for _, f := range findings {
		if f.Message == "" || f.Remedy == "" || f.Effect == "" && f.Severity != report.Note {
			t.Errorf("a finding lacks its message, effect or fix: %+v", f)
		}
	}

	again, left := fixAll(t, got, target)
	if !object.Equal(again, got) {
		t.Errorf("fixing again changes %v", object.Diff(got, again))
	}
	if broken := strings.Contains(summarize(left), "unfixed"); broken != strings.Contains(header("want"), "unfixed") {
		t.Errorf("after fixing: %s", summarize(left))
	}
}

func parse(t *testing.T, text string) *object.Node {
	docs, err := manifest.Objects([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	for i, doc := range docs {
		if doc.Get("kind") == nil {
			docs[i] = object.NewMap().With("kind", object.NewString("Pod")).With("spec", doc)
		}
	}
	return object.NewList(docs...)
}

func fixAll(t *testing.T, docs *object.Node, target Target) (*object.Node, []Finding) {
	target.Facts = Learn(docs, target)
	result := Review(docs, target)
	fixed, err := object.Apply(docs, result.Edits())
	if err != nil {
		t.Fatal(err)
	}
	return fixed, result.Findings
}

func summarize(findings []Finding) string {
	var all []string
	for _, f := range findings {
		switch {
		case f.Severity == report.Error && f.Edits == nil:
			all = append(all, "unfixed "+f.Rule.String())
		case f.Severity != report.Note:
			all = append(all, string(f.Severity)+" "+f.Rule.String())
		}
	}
	slices.Sort(all)
	return strings.Join(slices.Compact(all), ", ")
}

func testCatalog(t *testing.T) *catalog.Catalog {
	c, err := catalog.Parse([]byte(`
version: 1
addons:
  - name: mine
    source: made up for these tests
    containers:
      - {image: self-registering, csiNode: true}
      - {image: provider, handedPaths: true}
      - {image: enters-host, mountsOnHost: true}
      - {image: keeps-socket, keeps: [plugins/x]}
      - {image: reads-both, reads: [pod-resources, cpu_manager_state]}
      - {image: reads-apart, reads: [pod-resources, device-plugins]}
      - {image: two-settings, settings: [{env: ROOT}, {env: PODS, entry: pods}]}
    resources:
      - {group: mine.example, kind: Stuck, fixed: program, effect: it mounts nothing}
      - {group: mine.example, kind: Idle, harmless: true}
`))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestRespell(t *testing.T) {
	for _, c := range [][3]string{
		{"/var/lib/kubelet/", "/data/k", "/data/k/"},
		{"/var/lib/kubelet//plugins/x//", "/data/k/plugins/x", "/data/k//plugins/x//"},
		{"/var//lib/kubelet/./pods", "/data/kubelet/pods", "/data/kubelet/./pods"},
		{"/var/lib/kubelet/pki/a.pem", "/snap/certs/a.pem", "/snap/certs/a.pem"},
		{"/var/lib/kubelet/pods/../plugins", "/k/plugins", "/k/plugins"},
		{"/kubelet", "/var/lib/kubelet", "/var/lib/kubelet"},
		{"/opt/rke/var/lib/kubelet/", "/var/lib/kubelet", "/var/lib/kubelet/"},
		{"/", "/k", "/k/"},
	} {
		if got := respell(c[0], c[1]); got != c[2] {
			t.Errorf("respell(%q, %q) = %q, want %q", c[0], c[1], got, c[2])
		}
	}
}
