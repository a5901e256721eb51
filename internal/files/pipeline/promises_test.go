package pipeline

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/reroot-project/reroot/internal/files/kustomize"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/rules"
)

// TestMain seeds the property tests. -rapid.seed and -rapid.checks explore further.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "500", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

func forAllWorkloads(t *testing.T, property func(t *rapid.T, text []byte, target rules.Target)) {
	rapid.Check(t, func(t *rapid.T) {
		target := drawTarget(t)
		property(t, []byte(drawWorkload(t, target)), target)
	})
}

func TestFixIsIdempotentAndPassesCheck(t *testing.T) {
	forAllWorkloads(t, func(t *rapid.T, text []byte, target rules.Target) { keepsPromises(t, text, target) })
}

func keepsPromises(t failer, text []byte, target rules.Target) {
	once, findings := fix(t, text, target)
	if twice, _ := fix(t, once, target); !bytes.Equal(twice, once) {
		t.Fatalf("for %s:\n%s\nfirst:\n%s\nsecond:\n%s", target.Layout.Root, text, diff(text, once), diff(once, twice))
	}
	if left := check(t, once, target); report.Broken(left) != report.Broken(findings) {
		t.Fatalf("for %s:\n%s\n%s\nfix says %+v\ncheck says %+v", target.Layout.Root, text, diff(text, once), findings, left)
	}
	if !bytes.Equal(once, text) && !report.Broken(check(t, text, target)) {
		t.Fatalf("check passes what fix changes:\n%s", diff(text, once))
	}
}

func TestFixedPodsAreValid(t *testing.T) {
	forAllWorkloads(t, func(t *rapid.T, text []byte, target rules.Target) {
		fixed, _ := fix(t, text, target)
		pod := objects(t, fixed)[0].Get("spec", "template", "spec")
		volumes := map[string]bool{}
		for _, v := range pod.Items("volumes") {
			volumes[v.Str("name")] = true
		}
		for _, c := range pod.Items("containers") {
			taken := map[string]bool{}
			for _, m := range c.Items("volumeMounts") {
				at := path.Clean(m.Str("mountPath"))
				if taken[at] || !volumes[m.Str("name")] || len(volumes) != len(pod.Items("volumes")) {
					t.Fatalf("the mount at %s is not valid:\n%s", at, fixed)
				}
				taken[at] = true
			}
		}
	})
}

func TestOnlyEditedLinesChange(t *testing.T) {
	forAllWorkloads(t, func(t *rapid.T, text []byte, target rules.Target) {
		replaced := 0
		var fixed bytes.Buffer
		outcome, err := run(text, target, &Output{Text: &fixed})
		if err != nil {
			t.Fatalf("%v", err)
		}
		for _, doc := range outcome.Edited {
			replaced += len(slices.DeleteFunc(doc.Edits, func(op object.Op) bool { return op.Verb != object.Replace }))
		}
		lines := strings.Split(string(text), "\n")
		for line := range strings.SplitSeq(fixed.String(), "\n") {
			if i := slices.Index(lines, line); i >= 0 {
				lines = slices.Delete(lines, i, i+1)
			}
		}
		if len(lines) > replaced || bytes.Count(fixed.Bytes(), []byte(" # keep")) != bytes.Count(text, []byte(" # keep")) {
			t.Fatalf("%d values were replaced:\n%s", replaced, diff(text, fixed.Bytes()))
		}
	})
}

// The edits go into the file's bytes, into a JSON Patch for admission, and into
// kustomize patches. Kubernetes' own parser and patcher are the judges.
func TestEveryRouteGivesTheSameObject(t *testing.T) {
	forAllWorkloads(t, func(t *rapid.T, text []byte, target rules.Target) {
		must := func(text []byte, err error) []byte {
			if err != nil {
				t.Fatalf("%v", err)
			}
			return text
		}
		stock := must(yaml.YAMLToJSON(text))
		patched := func(patchJSON []byte) []byte {
			patch, err := jsonpatch.DecodePatch(patchJSON)
			if err != nil {
				t.Fatalf("%v", err)
			}
			return must(patch.Apply(stock))
		}
		fixed, _ := fix(t, text, target)
		byFile := must(yaml.YAMLToJSON(fixed))

		obj, err := object.ParseJSON(stock)
		if err != nil {
			t.Fatalf("%v", err)
		}
		edits := append([]object.Op{}, rules.Review(obj, target).Edits()...)
		if byPatch := patched(must(json.Marshal(edits))); !jsonpatch.Equal(byPatch, byFile) {
			t.Fatalf("the file gives\n%s\nand the patch\n%s", byFile, byPatch)
		}

		var emitted bytes.Buffer
		var kustomization struct{ Patches []struct{ Patch string } }
		must(nil, kustomize.Patches(&emitted, []kustomize.Change{{Object: obj, Edits: edits}}))
		must(nil, yaml.Unmarshal(emitted.Bytes(), &kustomization))
		byKustomize := stock
		for _, p := range kustomization.Patches {
			byKustomize = patched(must(yaml.YAMLToJSON([]byte(p.Patch))))
		}
		if !jsonpatch.Equal(byKustomize, byFile) {
			t.Fatalf("the file gives\n%s\nand kustomize\n%s", byFile, byKustomize)
		}
	})
}

// FuzzFix feeds the whole route any text. What it accepts must keep the promises.
func FuzzFix(f *testing.F) {
	target := distro("k0s")
	for seed := range 8 {
		f.Add([]byte(rapid.Custom(func(t *rapid.T) string { return drawWorkload(t, target) }).Example(seed)))
	}
	f.Add([]byte("{apiVersion: kubevirt.io/v1, kind: KubeVirt, spec: {customizeComponents: {patches: [{patch: reroot/kubelet-root}]}}}"))
	f.Add([]byte("apiVersion: v1\nkind: PodSecurityPolicy\nspec: {allowedHostPaths: [{pathPrefix: /var/lib/kubelet}]}\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if _, err := run(text, target, &Output{Text: new(bytes.Buffer)}); err == nil {
			keepsPromises(t, text, target)
		}
	})
}
