package rollout

import (
	"encoding/json"
	"fmt"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/node/errand"
	"github.com/reroot-project/reroot/internal/node/move"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/rules"
)

// changedNothing wants no write but those of the short-lived pods, and none of these left.
func (w *world) changedNothing() {
	w.t.Helper()
	for _, write := range w.writes {
		if !strings.Contains(write, "/namespaces/kube-system/pods") && !strings.Contains(write, "/namespaces/kube-system/jobs") {
			w.t.Errorf("it wrote: %s", write)
		}
	}
	for at := range w.stored {
		if strings.Contains(at, "kube-system") {
			w.t.Errorf("%s is left", at)
		}
	}
	if w.asking != 0 {
		w.t.Errorf("%d pods are left", w.asking)
	}
}

func TestThePlanChangesNothing(t *testing.T) {
	inWorld(t, "a b", func(t *testing.T, w *world) {
		w.machine("b").at, w.machine("b").published = onStandard, standard
		r := w.do(options(move.Plan), Planned, "a:planned b:unchanged")
		w.changedNothing()
		const want = `NODE  STATE      FROM                                             TO                                               REPLACES
a     planned    /var/lib/k0s/kubelet                             /var/lib/kubelet (data in /var/lib/k0s/kubelet)  4
b     unchanged  /var/lib/kubelet (data in /var/lib/k0s/kubelet)  /var/lib/kubelet (data in /var/lib/k0s/kubelet)  0

NODE  KUBELET                RUNTIME                LOGS                 STAYS
a     185.0 KiB, stays on /  320.0 MiB, stays on /  2.0 MiB, stays on /  322.2 MiB
b     185.0 KiB, stays on /  320.0 MiB, stays on /  2.0 MiB, stays on /  322.2 MiB

On a, these pods are replaced and lose their emptyDirs:
  apps/driver-a-0
  apps/device-a-1
  apps/logger-a-2
  apps/store-a-3

2 nodes: 1 planned, 1 unchanged. Nothing was changed. Add --apply to make the move.
`
		if got := textOf(r); got != want || r.Changed || !r.Pending || r.Broken() {
			t.Errorf("got %+v\n%s", r, got)
		}
	})
}

func (w *world) addDeployment(name string, t corev1.PodTemplateSpec) {
	text, _ := json.Marshal(map[string]any{"metadata": metav1.ObjectMeta{Namespace: "apps", Name: name}, "spec": map[string]any{"template": t}})
	w.stored["/apis/apps/v1/deployments/"+name] = string(text)
}

func exporterFor(root string) string {
	return `{containers: [{name: c, volumeMounts: [{name: v, mountPath: /sockets}]}], volumes: [{name: v, hostPath: {path: ` + root + `/pod-resources}}]}`
}

func TestOneRefusalStopsAll(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(*world)
		rule  report.Rule
		parts []string
	}{
		"no webhook": {(*world).uninstall, report.RuleCannotFollow, []string{"DaemonSet apps/driver", "\nreroot install --image reroot\n"}},
		"an opt-out": {
			func(w *world) { w.makers[0].template.Annotations = map[string]string{rules.IgnoreAnnotation: "true"} },
			report.RuleCannotFollow, []string{"DaemonSet apps/driver", "take off its annotation"},
		},
		"a namespace's opt-out": {
			func(w *world) { w.stored["/api/v1/namespaces/apps"] = `{"metadata": {"name": "apps"}}` },
			report.RuleCannotFollow, []string{"kubectl label namespace apps reroot/ignore-"},
		},
		"a root that the webhook does not know": {
			func(w *world) {
				b := w.machine("b")
				b.at, b.published = move.Place{Root: "/data/k", Data: "/data/k"}, "/data/k"
				w.makers = append(w.makers, &maker{"DaemonSet", "exporter", template("exporter", exporterFor("/data/k"))})
				w.settle()
			},
			report.RuleCannotFollow, []string{"DaemonSet apps/exporter", "--values FILE", `from: ["/data/k"]`},
		},
		"a static pod with a kubelet path": {
			func(w *world) {
				w.addBare("static", "b", exporterFor(k0s)).Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "hash"}
			},
			report.RuleCannotFollow, []string{"Pod apps/static", "it is a static pod"},
		},
		"a webhook that is down": {func(w *world) { w.remove("webhook") }, report.RuleCannotFollow, []string{"no replica"}},
		"a bare pod":             {func(w *world) { w.addBare("bare", "b", volumeSpec) }, report.RuleUnownedPod, []string{"node b: Pod apps/bare", "--force"}},
		"a volume that only the node sees": {
			func(w *world) {
				w.machine("b").seen = []move.Pod{{UID: string(w.addBare("bare", "b", plainSpec).UID), Role: move.RoleVolume}}
			},
			report.RuleUnownedPod, []string{"Pod apps/bare"},
		},
		"a static pod with a volume": {
			func(w *world) {
				w.addBare("static", "b", plainSpec).Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "hash"}
				w.machine("b").seen = []move.Pod{{UID: "hash", Role: move.RoleVolume}}
			},
			report.RuleUnownedPod, []string{"static pod"},
		},
		"a budget of none": {func(w *world) { w.mayBeAway = 0 }, report.RuleBudget, []string{"nodes a, b: PodDisruptionBudget apps/store"}},
		"two budgets":      {func(w *world) { w.moreBudgets = 1 }, report.RuleBudget, []string{"StatefulSet apps/store", "several budgets"}},
		"a node's own":     {func(w *world) { w.machine("b").refusal = report.RuleSpace }, report.RuleSpace, []string{"node b"}},
		"a node's error": {
			func(w *world) {
				w.machine("b").failsAt = map[errand.Action]string{errand.Plan: "the earlier move is not finished"}
			},
			report.RuleMoveFailed, []string{"node b", "not finished"},
		},
		"an override": {
			func(w *world) { w.machine("b").annotations[layouts.OverrideAnnotation] = k0s },
			report.RuleWrongAnnotation, []string{"kubectl annotate node b reroot/layout-override-"},
		},
		"no agent": {func(w *world) { w.machine("b").published = "" }, report.RuleUnknownRoot, []string{"node b"}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, "a b", func(t *testing.T, w *world) {
				c.spoil(w)
				for _, action := range []move.Action{move.Plan, move.Apply} {
					r := w.do(options(action), Refused, "")
					if finds(t, r, c.rule, report.Error, c.parts...); r.Changed || !r.Broken() {
						t.Errorf("got %+v", r)
					}
				}
				w.changedNothing()
			})
		})
	}
}

func TestWhatCannotBeReadOrMadeFailsThePlan(t *testing.T) {
	for _, part := range []string{"persistentvolumes", "mutatingwebhook", "poddisruptionbudgets", "cronjobs", "validatingadmissionpolicies", "/jobs", "kube-system/pods", "configmaps", "leases"} {
		inWorld(t, "a", func(t *testing.T, w *world) {
			w.forbidden = part
			if w.fail(options(move.Apply), "forbidden", "", ""); len(w.evicted) > 0 || w.machine("a").cordoned {
				t.Errorf("without %s it begins", part)
			}
		})
	}
}

func TestWhatTheUserAllows(t *testing.T) {
	inWorld(t, "a", func(t *testing.T, w *world) {
		w.addBare("bare", "a", volumeSpec)
		exporter := template("exporter", exporterFor(k0s))
		exporter.Annotations = map[string]string{rules.IgnoreAnnotation: "true"}
		w.makers = append(w.makers, &maker{"DaemonSet", "exporter", exporter})
		w.settle()
		finds(t, w.do(options(move.Plan), Refused, ""), report.RuleCannotFollow, report.Error, "--accept cannot-follow:DaemonSet/apps/exporter")

		o := options(move.Apply)
		o.Force, o.Allowed.Accept = true, []report.Acceptance{{Rule: report.RuleCannotFollow, Object: "DaemonSet/apps/exporter"}}
		w.killAt(o, "a", layouts.Fence) // the order keeps both
		if r := w.do(options(move.Resume), Applied, "a:moved"); r.Broken() || !slices.Contains(w.evicted, "bare@a") {
			t.Errorf("these were evicted: %q\n%s", w.evicted, textOf(r))
		}
		w.isOn(onStandard, "a")
	})
}

func TestABarePodThatComesAfterThePlanIsNotEvicted(t *testing.T) {
	inWorld(t, "a", func(t *testing.T, w *world) {
		w.killAt(options(move.Apply), "a", layouts.Fence)
		w.addBare("late", "a", volumeSpec)
		if w.fail(options(move.Resume), "apps/late", Failed, "a:failed"); len(w.evicted) > 0 {
			t.Errorf("these were evicted: %q", w.evicted)
		}
		w.isOn(onK0s, "a")
	})
}

func TestOnlyThePodsThatMustGoAreReplaced(t *testing.T) {
	const (
		local  = `{containers: [{name: c}], volumes: [{name: v, persistentVolumeClaim: {claimName: local}}]}`
		inline = `{containers: [{name: c}], volumes: [{name: v, csi: {driver: disk.test}}]}`
		logs   = `{containers: [{name: c}], volumes: [{name: v, hostPath: {path: /var/log}}]}`
		host   = `{containers: [{name: c, args: [ARG], volumeMounts: [{name: v, mountPath: /host}]}], volumes: [{name: v, hostPath: {path: /}}]}`
	)
	inWorld(t, "a", func(t *testing.T, w *world) {
		w.stored["/api/v1/persistentvolumes/local"] = `{"spec": {"local": {}, "claimRef": {"namespace": "apps", "name": "local"}}}`
		for name, spec := range map[string]string{
			"stays-local": local, "stays-logs": logs, "stays-host": strings.Replace(host, "ARG", "--path=/host/proc", 1),
			"goes-inline": inline, "goes-path": exporterFor(k0s), "goes-host": strings.Replace(host, "ARG", "--path=/host"+k0s+"/pods", 1),
		} {
			w.addBare(name, "a", spec)
		}
		o := options(move.Plan)
		o.Force = true
		replaces := w.do(o, Planned, "a:planned").Nodes[0].Replaces
		if got := slices.Sorted(slices.Values(replaces[4:])); !slices.Equal(got, []string{"apps/goes-host", "apps/goes-inline", "apps/goes-path"}) {
			t.Errorf("it replaces %q", replaces)
		}
	})
}

func TestWhatThePlanWarnsOf(t *testing.T) {
	inWorld(t, "a b", func(t *testing.T, w *world) {
		idle := template("idle", exporterFor(k0s))
		idle.Annotations = map[string]string{rules.IgnoreAnnotation: "true"}
		w.addDeployment("idle", idle)
		w.makers = append(w.makers, &maker{"Job", "backup", template("backup", volumeSpec)}, &maker{"StatefulSet", "plugin", driverFor(k0s)},
			&maker{"StatefulSet", "more", template("store", volumeSpec)})
		w.settle()
		r := w.do(options(move.Plan), Planned, "")
		finds(t, r, report.RuleCannotFollow, report.Warning, "Deployment apps/idle", "no pod on those nodes now")
		finds(t, r, report.RuleInterrupts, report.Warning, "Job apps/backup")
		finds(t, r, report.RuleNotChecked, report.Warning, "StatefulSet apps/plugin", "no DaemonSet's")
		finds(t, r, report.RuleBudget, report.Warning, "only if they can run on others")
	})
}

func TestAnAnswerIsReadFromALog(t *testing.T) {
	for log, want := range map[string]string{
		"a line\n" + `{"version": 1, "error": "it is this"}` + "\na late line\n": "it is this", `{"version": 2}`: "not of version 1",
		`reroot: unknown command "node-errand"`: "image of this release", `{"version": 1, "err`: "no answer", "": "printed nothing",
	} {
		if out, err := readOutcome([]byte(log)); !strings.Contains(fmt.Sprint(out.Error, err), want) {
			t.Errorf("%q gives %+v, %v", log, out, err)
		}
	}
}

// largeWorld has 30 pods on each node, and stands still.
func largeWorld(t testing.TB, nodes int) *world {
	names := make([]string, nodes)
	for i := range names {
		names[i] = fmt.Sprintf("node-%04d", i)
	}
	w := newWorld(t, names...)
	for _, p := range slices.Clone(w.pods) {
		for i := 0; p.is("bystander") && i < 24; i++ {
			more := *p
			more.Name += fmt.Sprint("-", i)
			w.pods = append(w.pods, &more)
		}
	}
	w.still = true
	return w
}

func TestAPlansRequestsFollowItsNodes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const nodes = 200
		w := largeWorld(t, nodes)
		if r := w.do(options(move.Plan), Planned, ""); r.count(Planned) != nodes || w.requests > 5*nodes || w.mostAsking > 50 {
			t.Errorf("%d nodes are planned with %d requests, and %d pods at once", r.count(Planned), w.requests, w.mostAsking)
		}
		w.changedNothing()
	})
}

// BenchmarkPlan gives the most that the live heap grows by. Its time includes the server's, whose pods answer at once.
func BenchmarkPlan(b *testing.B) {
	const nodes = 1000
	w := largeWorld(b, nodes)
	live := func() uint64 {
		runtime.GC()
		sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	for b.Loop() {
		w.requests, w.writes = 0, nil
		w.do(options(move.Plan), Planned, "")
	}
	b.ReportMetric(float64(w.requests), "requests")
	b.ReportMetric(float64(w.mostAsking), "pods-at-once")

	before, peak, done := live(), make(chan uint64), make(chan struct{})
	go func() {
		for most := before; ; most = max(most, live()) {
			select {
			case <-done:
				peak <- most
				return
			case <-time.After(10 * time.Millisecond):
			}
		}
	}()
	w.do(options(move.Plan), Planned, "")
	close(done)
	b.ReportMetric(float64(<-peak-before)/(1<<20), "live-MiB")
}
