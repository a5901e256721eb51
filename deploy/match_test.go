package deploy

import (
	"encoding/json"
	"fmt"
	"testing"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/ext"
	registrationv1 "k8s.io/api/admissionregistration/v1"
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

// The chart's webhooks.
const (
	csiHook   = "csi.reroot.invalid"
	otherHook = "other.reroot.invalid"
	lastHook  = "last.reroot.invalid"
)

// A matcher does an API server's work: it has each webhook's conditions, by its name.
type matcher map[string][]cel.Program

func newMatcher(values Values, options ...cel.ProgramOption) matcher {
	// Kubernetes 1.30 has these libraries, at these versions, and sum.
	env := must(cel.NewEnv(cel.Variable("object", cel.DynType), cel.OptionalTypes(cel.OptionalTypesVersion(1)), ext.Strings(ext.StringsVersion(2)),
		cel.Function("sum", cel.MemberOverload("sum", []*cel.Type{cel.ListType(cel.IntType)}, cel.IntType, cel.UnaryBinding(sum)))))
	m := matcher{}
	for _, o := range must(Render("reroot", values)) {
		if o.Kind != "MutatingWebhookConfiguration" {
			continue
		}
		var config registrationv1.MutatingWebhookConfiguration
		must(0, yaml.Unmarshal([]byte(o.YAML), &config))
		for _, w := range config.Webhooks {
			for _, condition := range w.MatchConditions {
				ast, issues := env.Compile(condition.Expression)
				m[w.Name] = append(m[w.Name], must(env.Program(must(ast, issues.Err()), options...)))
			}
		}
	}
	return m
}

func sum(list ref.Val) ref.Val {
	var total types.Int
	for items := list.(traits.Lister).Iterator(); items.HasNext() == types.True; {
		total += items.Next().(types.Int)
	}
	return total
}

// calls returns the webhooks that a pod is sent to and, if costs are tracked, the most that one of them costs.
func (m matcher) calls(text []byte) (hooks []string, most uint64, err error) {
	var pod map[string]any
	must(0, json.Unmarshal(text, &pod))
	for _, hook := range []string{csiHook, otherHook, lastHook} {
		all, total := true, uint64(0)
		for _, condition := range m[hook] {
			verdict, details, err := condition.Eval(map[string]any{"object": pod})
			if err != nil {
				return nil, 0, fmt.Errorf("%s: %w", hook, err)
			}
			if cost := details.ActualCost(); cost != nil {
				total += *cost
			}
			all = all && verdict.Value() == true
		}
		if most = max(most, total); all {
			hooks = append(hooks, hook)
		}
	}
	return hooks, most, nil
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
		calls, _, err := m.calls(text)
		edited, csi := len(rules.Admit(pod, target).Edits()) > 0, rules.IsCSINodePod(pod, known)
		fault := ""
		switch {
		case err != nil:
			fault = "the CEL fails: " + err.Error()
		case calls != nil && (len(calls) != 2 || calls[1] != lastHook):
			fault = "it must go to one of the first two webhooks and to the last, not to " + fmt.Sprint(calls)
		case edited && calls == nil:
			fault = "the webhook would edit it, but is not called"
		case edited && csi && calls[0] != csiHook:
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
	for _, kind := range []string{fmt.Sprint(true, []string{csiHook, lastHook}), fmt.Sprint(true, []string{otherHook, lastHook}), "false []"} {
		if seen[kind] < 100 {
			t.Errorf("too few pods are of the kind %q: %v", kind, seen)
		}
	}
}
