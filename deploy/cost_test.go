package deploy

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	corev1 "k8s.io/api/core/v1"
)

// An API server's limits on the cost of one condition, and of all of a webhook's.
const conditionLimit, webhookLimit = 1_000_000, 2_500_000

// serverCosts are what an API server charges for the functions that cel-go counts as one step.
type serverCosts struct{}

func (serverCosts) CallCost(function, _ string, args []ref.Val, result ref.Val) *uint64 {
	size := func(v ref.Val) uint64 { return uint64(v.(traits.Sizer).Size().(types.Int)) }
	switch function {
	case "sum":
		return new(size(args[0]))
	case "lowerAscii", "startsWith", "endsWith":
		return new((size(args[0]) + 9) / 10)
	case "replace", "split":
		return new((size(args[0]) + 4) / 5)
	case "join":
		return new((size(result) + 4) / 5)
	}
	return nil
}

// An overrun refuses the pod, or lets it in unfixed. The pods here have no kubelet path,
// and grow in one way each: to the most that is read closely, and far past that.
func TestNoPodOverrunsTheCostLimits(t *testing.T) {
	m := newMatcher(Values{"image": "reroot", "from": []any{fromRoot}, "catalog": ownCatalog},
		cel.EvalOptions(cel.OptOptimize), cel.CostTracking(serverCosts{}), cel.CostLimit(conditionLimit))
	g := newGenerator()
	argument := func(text string) func() { return func() { g.container.Args = append(g.container.Args, text) } }
	for name, c := range map[string]struct {
		closely, large int
		grow           func()
	}{
		"shared mounts": {249, 600, func() {
			g.mount("/mnt/disks/a/b/c", "/mnt").MountPropagation = new(corev1.MountPropagationBidirectional)
		}},
		"volumes": {499, 600, func() {
			g.mount("/a/b/c/d/e/f/g/h/i/j", "/mnt")
			g.container.VolumeMounts = nil
		}},
		"deep paths":       {6, 30, func() { g.mount(strings.Repeat("/a", 2000), "/mnt") }},
		"subPaths":         {166, 600, func() { g.mount("/data", "/mnt").SubPathExpr = g.variable("logs") }},
		"variables":        {499, 20_000, func() { g.variable("x") }},
		"arguments":        {499, 100_000, argument("x")},
		"look-alikes":      {499, 600, argument("/var/log/kubelet/current/edged/written-for")},
		"long look-alikes": {5, 300, argument("/var/log/kubelet/current/edged/written-for/openshift.local.volumes" + strings.Repeat("x", 4900))},
		"long variables":   {1, 60, func() { g.variable(strings.Repeat("x", 24_000)) }},
		"containers": {99, 2000, func() {
			g.spec.InitContainers = append(g.spec.InitContainers, corev1.Container{Image: strings.Repeat("i", 200), Args: slices.Repeat([]string{"/kubelet"}, 5)})
		}},
	} {
		for count, want := range map[int][]string{c.closely: nil, c.large: {otherHook, lastHook}} {
			g.spec, g.container = &corev1.PodSpec{HostPID: true}, &corev1.Container{Name: "c", Image: "image"}
			for range count {
				c.grow()
			}
			expect := func(what string, want []string) {
				spec := *g.spec
				spec.Containers = []corev1.Container{*g.container}
				calls, cost, err := m.calls(must(json.Marshal(corev1.Pod{Spec: spec})))
				if t.Logf("%s cost %d", what, cost); err != nil || cost > webhookLimit || !slices.Equal(calls, want) {
					t.Errorf("%s go to %v, want %v; error %v", what, calls, want, err)
				}
			}
			expect(fmt.Sprint(count, " ", name), want)
			if count == c.large {
				g.mount("/var/lib/kubelet/plugins_registry", "/registration")
				expect(fmt.Sprint(count, " ", name, " and a registry"), []string{csiHook, lastHook})
			}
		}
	}
}
