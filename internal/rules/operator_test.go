package rules

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/kubelet"
)

// TestAdviceForAnAbsentOperator gives the operator what the advice names, and wants the warning gone.
func TestAdviceForAnAbsentOperator(t *testing.T) {
	const resource = "{apiVersion: mine.example/v1, kind: Agent, metadata: {name: a}}\n"
	for name, c := range map[string]struct{ settings, root, want string }{
		"variables":           {"{env: ROOT}, {env: PODS, entry: pods}", "/data/k", "ROOT=/data/k and PODS=/data/k/pods"},
		"a flag":              {"{flag: --dir}", "/data/k", "--dir=/data/k"},
		"a flag or variable":  {"{env: DIR, flag: --dir}", "/data/k", "--dir=/data/k"},
		"the parent":          {"{env: BASE, parent: true}", "/data/kubelet", "BASE=/data"},
		"no parent will work": {"{env: BASE, parent: true}", "/data/k", ""},
	} {
		t.Run(name, func(t *testing.T) {
			known, err := catalog.Parse(fmt.Appendf(nil, `
version: 1
addons:
  - name: mine
    source: made up for this test
    containers: [{image: boss, operator: true, settings: [%s]}]
    resources: [{group: mine.example, kind: Agent, onOperator: true}]
`, c.settings))
			if err != nil {
				t.Fatal(err)
			}
			target := Target{Catalog: known}
			target.Layout, _ = kubelet.ForRoot(c.root)
			_, found := fixAll(t, parse(t, resource), target)
			want := "see that the operator has " + c.want
			if c.want == "" {
				want = adviceMove
			}
			if len(found) != 1 || found[0].Remedy != want {
				t.Fatalf("findings: %+v\nwant the remedy: %s", found, want)
			}

			var args, env []string
			if c.want == "" {
				target.Layout, _ = kubelet.ForRoot(kubelet.DefaultRoot)
			}
			for setting := range strings.SplitSeq(c.want, " and ") {
				if name, value, ok := strings.Cut(setting, "="); strings.HasPrefix(name, "-") {
					args = append(args, setting)
				} else if ok {
					env = append(env, fmt.Sprintf("{name: %s, value: %s}", name, value))
				}
			}
			operator := fmt.Sprintf("containers: [{name: c, image: boss, args: [%s], env: [%s]}]", strings.Join(args, ","), strings.Join(env, ","))
			if _, left := fixAll(t, parse(t, resource+"---\n"+operator), target); summarize(left) != "" {
				t.Errorf("after the advice: %+v", left)
			}
		})
	}
}
