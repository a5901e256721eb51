package kustomize

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/reroot-project/reroot/internal/object"
)

// change returns the object in src with "/new" set at each slash-separated path.
func change(t *testing.T, src string, paths ...string) Change {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(src))
	if err != nil {
		t.Fatal(err)
	}
	obj, err := object.ParseJSON(data)
	if err != nil {
		t.Fatal(err)
	}
	c := Change{Object: obj}
	for _, path := range paths {
		c.Edits = append(c.Edits, object.Set(obj, strings.Split(path, "/"), object.NewString("/new")))
	}
	return c
}

func TestGuards(t *testing.T) {
	for name, tc := range map[string]struct{ src, path, want string }{
		"a named item by its name": {`l: [{name: a, p: /x}, {name: b, p: /x}]`, "l/1/p", `
- {op: test, path: /l/1/name, value: "b"}
- {op: test, path: /l/1/p, value: /x}
- {op: replace, path: /l/1/p, value: /new}`},
		"a volume mounted twice by the whole mount": {`l: [{name: a, p: /x}, {name: a, p: /y}]`, "l/1/p", `
- {op: test, path: /l/1, value: {"name":"a","p":"/y"}}
- {op: replace, path: /l/1/p, value: /new}`},
		"a repeated argument by the whole list": {`l: [-a, /x, -b, /x]`, "l/1", `
- {op: test, path: /l, value: ["-a","/x","-b","/x"]}
- {op: replace, path: /l/1, value: /new}`},
		"a new list by its absence": {`l: [{name: a}]`, "l/0/env/-", `
- {op: test, path: /l/0/name, value: "a"}
- {op: test, path: /l/0/env, value: null}
- {op: add, path: /l/0/env, value: ["/new"]}`},
		"an appended item by nothing": {`l: [a]`, "l/-", `
- {op: add, path: /l/-, value: /new}`},
		"text stays text": {`"a, b": "/x, y\n\u0085\u007f"`, "a, b", `
- {op: test, path: "/a, b", value: "/x, y\n\u0085\u007F"}
- {op: replace, path: "/a, b", value: /new}`},
	} {
		c := change(t, tc.src, tc.path)
		got, err := guarded(c.Object, c.Edits)
		if diff := cmp.Diff(tc.want[1:]+"\n", got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestTargets(t *testing.T) {
	list := change(t, `
kind: List
items:
- {apiVersion: v1, kind: Pod, metadata: {name: untouched}}
- {apiVersion: v1, kind: Pod, metadata: {name: twin}}
- {apiVersion: v1, kind: Pod, metadata: {name: twin, namespace: other}}`, "items/1/p", "items/2/p")
	custom := change(t, `[{apiVersion: example.com/v1, kind: Driver, metadata: {name: a.b}}]`, "0/p")
	policy := change(t, `{apiVersion: policy/v1beta1, kind: PodSecurityPolicy, metadata: {name: "true", namespace: ignored}}`, "p")
	var out strings.Builder
	if err := Patches(&out, []Change{list, custom, custom, policy}); err != nil {
		t.Fatal(err)
	}
	var got struct{ Patches []patch }
	if err := yaml.UnmarshalStrict([]byte(out.String()), &got); err != nil {
		t.Fatal(err)
	}
	const text = "- {op: test, path: /p, value: null}\n- {op: add, path: /p, value: /new}\n"
	want := []patch{
		{target{Version: "v1", Kind: "Pod", Name: "twin", Namespace: "default"}, text},
		{target{Version: "v1", Kind: "Pod", Name: "twin", Namespace: "other"}, text},
		{target{Group: `example\.com`, Kind: "Driver", Name: `a\.b`}, text},
		{target{Group: "policy", Kind: "PodSecurityPolicy", Name: "true"}, text},
	}
	if diff := cmp.Diff(want, got.Patches); diff != "" {
		t.Error(diff)
	}
}

func TestNothingToPatch(t *testing.T) {
	var out strings.Builder
	if err := Patches(&out, []Change{change(t, `kind: Pod`)}); err != nil || out.String() != "patches: []\n" {
		t.Errorf("got %q, %v", &out, err)
	}
}

func TestRefusals(t *testing.T) {
	const pod = `{kind: Pod, metadata: {name: a}}`
	for want, changes := range map[string][]Change{
		"lacks a kind or a metadata.name": {change(t, pod, "p"), change(t, `{kind: Pod, metadata: {generateName: a-}}`, "p")},
		`Pod "a" is in the input twice`:   {change(t, pod, "p"), change(t, pod, "q")},
	} {
		var out strings.Builder
		if err := Patches(&out, changes); err == nil || !strings.Contains(err.Error(), want) || out.Len() > 0 {
			t.Errorf("got %v and %q, want no output and the error %q", err, &out, want)
		}
	}
}
