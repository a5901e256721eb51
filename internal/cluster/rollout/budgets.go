package rollout

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/report"
)

// A budget is a PodDisruptionBudget, with how many of its pods must leave each node.
type budget struct {
	name     string
	selector labels.Selector
	status   policyv1.PodDisruptionBudgetStatus
	going    map[string]int32
}

// budgets are by namespace.
type budgets map[string][]*budget

func (r *run) readBudgets(ctx context.Context) (budgets, error) {
	all := budgets{}
	return all, kube.List(ctx, r.client, "/apis/policy/v1/poddisruptionbudgets", nil, func(b policyv1.PodDisruptionBudget) error {
		selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector)
		all[b.Namespace] = append(all[b.Namespace], &budget{b.Namespace + "/" + b.Name, selector, b.Status, map[string]int32{}})
		return err
	})
}

// charge counts a pod that must go. One that is not Ready takes nothing from a budget.
func (r *run) charge(all budgets, pod *corev1.Pod) {
	var names []string
	for _, b := range all[pod.Namespace] {
		if isReady(pod) && b.selector.Matches(labels.Set(pod.Labels)) {
			b.going[pod.Spec.NodeName]++
			names = append(names, b.name)
		}
	}
	if len(names) > 1 {
		r.tell(report.Finding{
			Rule: report.RuleBudget, Severity: report.Error, Subject: ownerOf(pod).String(),
			Message: "the API server evicts no pod that has several budgets, as here " + report.Some(names), Remedy: "let one of them select it",
		}, pod.Spec.NodeName)
	}
}

// foresee tells of the evictions that would wait in vain, or might.
func (r *run) foresee(all budgets) {
	for _, namespace := range slices.Sorted(maps.Keys(all)) {
		for _, b := range all[namespace] {
			most := b.status.ExpectedPods - b.status.DesiredHealthy
			for _, node := range slices.Sorted(maps.Keys(b.going)) {
				f := report.Finding{
					Rule: report.RuleBudget, Severity: report.Warning, Subject: "PodDisruptionBudget " + b.name,
					Remedy: "add replicas, or relax the budget for the time of the move",
				}
				tooMany := fmt.Sprintf("it lets %s be away, and more must leave one node", report.Count(int(most), "pod"))
				switch {
				case b.status.ExpectedPods > 0 && most <= 0:
					f.Severity, f.Message = report.Error, "it never lets a pod go, and some must"
				case b.status.ExpectedPods > 0 && b.going[node] > most && r.single:
					f.Severity, f.Message = report.Error, tooMany+", with no other to go to"
				case b.status.ExpectedPods > 0 && b.going[node] > most:
					f.Message = tooMany + ", which works only if they can run on others"
				case b.status.DisruptionsAllowed == 0:
					f.Message, f.Remedy = "it lets no pod go at the moment, so the move will wait for it", ""
				default:
					continue
				}
				r.tell(f, node)
			}
		}
	}
}
