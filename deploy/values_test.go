package deploy

import (
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestOneNodeCanBeDrained(t *testing.T) {
	for _, c := range []struct {
		values Values
		budget bool
	}{
		{Values{"image": "i"}, true},
		{Values{"image": "i"}.ForOneNode(), false},
		{Values{"image": "i", "webhook": map[string]any{"disruptionBudget": true}}.ForOneNode(), true},
	} {
		objects, err := Render("ns", c.values)
		if got := slices.ContainsFunc(objects, func(o Object) bool { return o.Kind == "PodDisruptionBudget" }); err != nil || got != c.budget {
			t.Errorf("%v: budget %v, error %v", c.values, got, err)
		}
	}
}

// Values that are accepted render, and none of their text breaks out of its field.
func FuzzValues(f *testing.F) {
	for _, seed := range []string{
		"", "image: \"a\\n---\\nkind: Secret\"", "from: ['/a b/$(X)\"']", "webhook: {nodeSelector: {'a: b': '#'}, resources: null}",
		"agent: {apiServerHost: '}{'}", "imagePullSecrets: [[]]", "webhook: {tolerations: [7], port: 1e9}",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		values, err := ParseValues([]byte(text))
		if err != nil || values["catalog"] != nil {
			return
		}
		image, _ := values["image"].(string)
		values["image"] = "x" + image
		objects, err := Render("ns", values)
		if err != nil || slices.ContainsFunc(objects, func(o Object) bool { return !strings.HasPrefix(o.Name, "reroot") }) {
			t.Fatalf("error %v, objects %v", err, objects)
		}
		for _, o := range objects {
			var workload struct {
				Spec struct {
					Template struct {
						Spec struct{ Containers []struct{ Image string } }
					}
				}
			}
			if err := yaml.Unmarshal([]byte(o.YAML), &workload); err != nil {
				t.Fatal(err)
			}
			if c := workload.Spec.Template.Spec.Containers; c != nil && c[0].Image != values["image"] {
				t.Errorf("the image %q became %q", values["image"], c[0].Image)
			}
		}
	})
}
