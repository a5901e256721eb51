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

func TestHostNetwork(t *testing.T) {
	onHost := Values{"image": "i"}.WithHostNetwork(true)
	for _, c := range []struct {
		values Values
		want   []string
	}{
		{Values{"image": "i"}.ForOneNode(), []string{"replicas: 2", "maxUnavailable: 0", "--listen=:9443", "containerPort: 8080"}},
		{onHost, []string{"replicas: 2", "maxUnavailable: 1", "hostNetwork: true", "--listen=:29443", "containerPort: 29444"}},
		{onHost.ForOneNode(), []string{"replicas: 1", "hostNetwork: true"}},
	} {
		objects := must(Render("ns", c.values))
		text := objects[slices.IndexFunc(objects, func(o Object) bool { return o.Kind == "Deployment" })].YAML
		for _, want := range c.want {
			if !strings.Contains(text, want) {
				t.Errorf("%v: %q is missing", c.values, want)
			}
		}
	}
	for text, want := range map[string]string{
		"webhook: {hostPort: 443}":     "webhook.hostPort: it must be a port from 1024",
		"webhook: {hostPort: 29444}":   "must differ",
		"webhook: {hostNetwork: 'no'}": "must be true or false",
	} {
		if _, err := ParseValues([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", text, err)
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
		if err != nil || slices.ContainsFunc(objects, func(o Object) bool { return !strings.Contains(o.Name, "reroot") }) {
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
