package webhook

import (
	"context"
	"errors"
	"net/url"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reroot-project/reroot/internal/kube"
)

// WakeLabel is put on a Node and taken off again at once.
const WakeLabel = "reroot/wake"

// wakeAfterOutages spares CSI DaemonSets their controller's back-off. While no
// webhook answers, their pods are refused, and each refusal doubles the wait for
// the next try, to over a quarter of an hour. A change to the labels of a node
// that lacks its pod makes the controller try at once.
func (r *replica) wakeAfterOutages(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.recovered:
		}
		// It takes some seconds for the API server to be sent to this replica.
		for _, pause := range []time.Duration{5 * time.Second, 10 * time.Second, 30 * time.Second} {
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
			}
			if err := r.wake(ctx); err != nil && ctx.Err() == nil {
				r.log.Warn("cannot wake the DaemonSet controller", "error", err)
			}
		}
	}
}

func (r *replica) wake(ctx context.Context) error {
	var short []*appsv1.DaemonSet
	err := kube.List(ctx, r.client, "/apis/apps/v1/daemonsets", nil, func(set appsv1.DaemonSet) error {
		if set.Status.CurrentNumberScheduled >= set.Status.DesiredNumberScheduled {
			return nil
		}
		if pod, err := TreeOf(set.Spec.Template.ObjectMeta, &set.Spec.Template.Spec); err == nil && r.fixer.isCSI(pod) {
			short = append(short, &set)
		}
		return nil
	})
	for _, set := range short {
		err = errors.Join(err, r.wakeFor(ctx, set))
	}
	return err
}

// wakeFor touches one node, which is enough for the controller to serve them all.
func (r *replica) wakeFor(ctx context.Context, set *appsv1.DaemonSet) error {
	served := map[string]bool{}
	selected := url.Values{"labelSelector": {metav1.FormatLabelSelector(set.Spec.Selector)}}
	err := kube.List(ctx, r.client, kube.PodPath(set.Namespace, ""), selected, func(pod corev1.Pod) error {
		served[placementOf(&pod.Spec).onlyNode()] = true
		return nil
	})
	if err != nil {
		return err
	}
	p := placementOf(&set.Spec.Template.Spec)
	var chosen *node
	r.nodes.each(func(n *node) {
		// The controller tolerates more taints than the template, so they only break a tie.
		if !served[n.name] && p.allows(n) && (chosen == nil || p.tolerates(n)) {
			chosen = n
		}
	})
	if chosen == nil {
		return nil
	}
	r.log.Info("waking the DaemonSet controller", "namespace", set.Namespace, "daemonSet", set.Name, "node", chosen.name)
	label := func(value *string) error {
		return r.client.PatchMetadata(ctx, kube.NodePath(chosen.name), kube.Metadata{Labels: map[string]*string{WakeLabel: value}})
	}
	return errors.Join(label(new("true")), label(nil))
}
