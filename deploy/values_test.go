package deploy

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// Values that are accepted render, and none of their text breaks out of its field.
func FuzzValues(f *testing.F) {
	for _, seed := range []string{
		"", "image: \"a\\n---\\nkind: Secret\"", "from: ['/a b/$(X)\"']", "webhook: {nodeSelector: {'a: b': '#'}, resources: null}",
		"agent: {apiServerHost: '}{'}", "imagePullSecrets: [[]]", "webhook: {tolerations: [7], port: 1e9}",
	} {
		f.Add(seed)
	}
	plain, err := Render("ns", Values{"image": "image"})
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, text string) {
		values, err := ParseValues([]byte(text))
		if err != nil || values["catalog"] != nil || values["uninstallHook"] != nil {
			return
		}
		image, _ := values["image"].(string)
		values["image"] = "x" + image
		objects, err := Render("ns", values)
		if err != nil || len(objects) != len(plain) {
			t.Fatalf("%d objects, want %d; error %v", len(objects), len(plain), err)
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
			if c := workload.Spec.Template.Spec.Containers; strings.Contains("Deployment DaemonSet", o.Kind) && c[0].Image != values["image"] {
				t.Errorf("the image %q became %q", values["image"], c[0].Image)
			}
		}
	})
}
