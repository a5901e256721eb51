package doctor

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/report"
)

func (s *survey) fencedNodes(ctx context.Context) []Finding {
	return Fenced(ctx, s.client, s.report.Nodes)
}

// Fenced names the nodes that 'reroot move --cluster' has begun and not given back, and how to free each.
func Fenced(ctx context.Context, client *kube.Client, nodes []layouts.NodeLayout) (found []Finding) {
	// A node's record comes before its fence and outlasts it, so this list only adds what was
	// changed by hand. A user who may not read it loses nothing else.
	fenced, _ := FencedNodes(ctx, client)
	add := func(node, message, remedy string) {
		found = append(found, Finding{Nodes: []string{node}, Finding: report.Finding{
			Rule: report.RuleFencedNode, Severity: report.Error, Subject: "node " + node, Message: message, Remedy: remedy,
		}})
	}
	for _, n := range nodes {
		m, err := layouts.DecodeMove(n.Move)
		switch {
		case err != nil:
			add(n.Name, "it cannot be told whether a move has left the node fenced or cordoned: "+err.Error(), "use the release of reroot that began the move")
		case m.UnderWay():
			what := "move to " + m.Goal()
			if m.Back {
				what = "way back to " + m.From.Root
			}
			switch {
			case fenced[n.Name] && m.Cordoned:
				what = "fenced and cordoned on its " + what
			case fenced[n.Name]:
				what = "fenced on its " + what
			case m.Cordoned:
				what = "cordoned on its " + what
			default:
				what = "on its " + what
			}
			add(n.Name, fmt.Sprintf("the node is %s, at the step %s", what, m.Phase),
				"go on with 'reroot move --cluster --resume', or back with 'reroot move --cluster --rollback'\n"+
					"or, once 'reroot doctor' on the node finds nothing wrong, free it by hand:\n"+m.FreeByHand(n.Name))
			if atWork(ctx, client) {
				f := &found[len(found)-1]
				f.Remedy = "a run seems to be at work on it, so wait; if that has died,\n" + f.Remedy
			}
		default:
			continue
		}
		delete(fenced, n.Name)
	}
	for _, node := range slices.Sorted(maps.Keys(fenced)) {
		add(node, "a fence keeps new pods off the node, though no move is under way there", layouts.Move{}.FreeByHand(node))
	}
	return found
}

// FencedNodes returns the names of the nodes that have a fence, or a half of one.
func FencedNodes(ctx context.Context, client *kube.Client) (map[string]bool, error) {
	fenced := map[string]bool{}
	return fenced, kube.List(ctx, client, layouts.Fences, url.Values{"labelSelector": {layouts.MoveMark}}, func(policy metav1.PartialObjectMetadata) error {
		if node := policy.Annotations[layouts.FenceNodeAnnotation]; policy.Name == layouts.FenceName(node) {
			fenced[node] = true
		}
		return nil
	})
}

// atWork reports whether a run has lately renewed its lock, by this machine's clock.
func atWork(ctx context.Context, client *kube.Client) bool {
	var lease coordinationv1.Lease
	if client.Get(ctx, layouts.MoveLock, &lease) != nil || lease.Spec.RenewTime == nil || lease.Spec.LeaseDurationSeconds == nil {
		return false
	}
	return time.Since(lease.Spec.RenewTime.Time).Abs() < time.Duration(*lease.Spec.LeaseDurationSeconds)*time.Second
}
