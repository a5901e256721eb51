package deploy

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/ext"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/rules"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A matcher does an API server's work: it has each webhook's conditions, by its failure policy.
type matcher map[registrationv1.FailurePolicyType][]cel.Program

func newMatcher(values Values, options ...cel.ProgramOption) matcher {
	objects := must(Render("reroot", values))
	var config registrationv1.MutatingWebhookConfiguration
	i := slices.IndexFunc(objects, func(o Object) bool { return o.Kind == "MutatingWebhookConfiguration" })
	must(0, yaml.Unmarshal([]byte(objects[i].YAML), &config))
	// Kubernetes 1.30 has these libraries, at these versions.
	env := must(cel.NewEnv(cel.Variable("object", cel.DynType), cel.OptionalTypes(cel.OptionalTypesVersion(1)), ext.Strings(ext.StringsVersion(2))))
	m := matcher{}
	for _, w := range config.Webhooks {
		for _, condition := range w.MatchConditions {
			ast, issues := env.Compile(condition.Expression)
			m[*w.FailurePolicy] = append(m[*w.FailurePolicy], must(env.Program(must(ast, issues.Err()), options...)))
		}
	}
	return m
}

// calls returns the failure policies of the webhooks that a pod is sent to.
func (m matcher) calls(text []byte) (policies []registrationv1.FailurePolicyType, err error) {
	var pod map[string]any
	must(0, json.Unmarshal(text, &pod))
	for policy, conditions := range m {
		all := true
		for _, condition := range conditions {
			verdict, _, err := condition.Eval(map[string]any{"object": pod})
			if err != nil {
				return nil, err
			}
			all = all && verdict.Value() == true
		}
		if all {
			policies = append(policies, policy)
		}
	}
	return policies, nil
}

// The chart's CEL and the sieve each decide, without the engine, which pods it gets to see.
func TestNoPodThatMattersIsKeptFromTheEngine(t *testing.T) {
	m := newMatcher(Values{"image": "reroot", "from": []any{fromRoot + "/"}, "catalog": ownCatalog}, cel.EvalOptions(cel.OptOptimize))
	known := must(catalog.Parse([]byte(ownCatalog)))
	g := newGenerator()
	seen := map[string]int{}
	for range 1500 {
		text := must(json.Marshal(g.pod()))
		pod := must(object.ParseJSON(text))
		target := rules.Target{Layout: g.nodeLayout(), From: []string{fromRoot}, Catalog: known}
		calls, err := m.calls(text)
		edited, csi := len(rules.Admit(pod, target).Edits()) > 0, rules.IsCSINodePod(pod, known)
		fault := ""
		switch {
		case err != nil:
			fault = "the CEL fails: " + err.Error()
		case len(calls) > 1:
			fault = "both webhooks are called"
		case edited && calls == nil:
			fault = "the webhook would edit it, but is not called"
		case edited && csi && calls[0] != registrationv1.Fail:
			fault = "this CSI node plugin is let in unfixed while the webhook is down"
		case !rules.SeesHost(pod) && calls != nil:
			fault = "an ordinary pod depends on the webhook"
		case !rules.NewSieve(target).MayConcern("Pod", text) && rules.Review(pod, target).Findings != nil:
			fault = "it has findings, but the sieve holds it back"
		}
		if fault != "" {
			t.Errorf("on the root %s, %s:\n%s", target.Layout.Root, fault, text)
			if seen["faults"]++; seen["faults"] == 10 {
				return
			}
		}
		seen[fmt.Sprint(edited, calls)]++
	}
	for _, kind := range []string{"true [Fail]", "true [Ignore]", "false []"} {
		if seen[kind] < 100 {
			t.Errorf("too few pods are of the kind %q: %v", kind, seen)
		}
	}
}

// A condition that overruns the API server's budget counts as a failed call, which can refuse a pod.
func TestLargePodsStayWithinTheCostLimit(t *testing.T) {
	g := newGenerator()
	g.spec, g.container = new(corev1.PodSpec), &corev1.Container{Name: "c", Image: "image"}
	for i := range 150 { // more than any real add-on has
		m := g.mount(fmt.Sprint("/data/", i), fmt.Sprint("/mnt/", i))
		switch variable := g.variable(pick(g, "/var/log/kubelet", "a", "b", "c", "d")); i % 10 {
		case 0:
			m.MountPropagation = new(corev1.MountPropagationBidirectional)
		case 1:
			m.SubPathExpr = variable
		case 2:
			m.SubPath = "file"
		}
	}
	g.spec.Containers = []corev1.Container{*g.container}
	long := corev1.PodSpec{HostPID: true, Containers: []corev1.Container{{Name: "c", Args: []string{strings.Repeat("x", 1<<20)}}}}

	m := newMatcher(Values{"image": "reroot"}, cel.CostLimit(1_000_000))
	for name, spec := range map[string]corev1.PodSpec{"many mounts": *g.spec, "a long argument": long} {
		if calls, err := m.calls(must(json.Marshal(corev1.Pod{Spec: spec}))); err != nil || slices.Contains(calls, registrationv1.Fail) {
			t.Errorf("%s: got %v, %v", name, calls, err)
		}
	}
}
