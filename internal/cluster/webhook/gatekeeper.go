package webhook

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/kube"
)

// A gatekeeper ends the wait of gated pods. A pod's volumes cannot be changed,
// so one that needs edits is deleted for its controller to make again. It has
// never run, so that is not the restart that buries stranded data.
type gatekeeper struct {
	client  *kube.Client
	log     *slog.Logger
	fixer   *fixer
	ignored *namespaceSet
	// timeout ends the wait of a pod that is no CSI node plugin. It could be
	// the network plugin that the agent needs to reach the API server.
	timeout time.Duration
	cases   *caseload
}

func (g *gatekeeper) tend(ctx context.Context, pod *corev1.Pod) (trouble, error) {
	if !Gated(pod) {
		return trouble{}, nil
	}
	tree, err := TreeOf(pod.ObjectMeta, &pod.Spec)
	if err != nil {
		return trouble{}, err
	}
	d, err := g.fixer.decide(ctx, tree)
	if err != nil {
		return trouble{}, err
	}
	t := trouble{cause: waiting}
	switch {
	case d.outcome == unchanged || g.ignored.has(pod.Namespace):
		return trouble{}, g.release(ctx, pod, "it needs no edit")
	case d.outcome == fixed && metav1.GetControllerOf(pod) != nil:
		g.log.Info("replacing a gated pod", "namespace", pod.Namespace, "pod", pod.Name, "root", d.root)
		return trouble{}, Replace(ctx, g.client, pod)
	case d.outcome == fixed:
		t.reason = "CreateAgain"
		t.message = fmt.Sprintf("The kubelet root is now known to be %s, but no controller owns this pod. Create it again after: %s", d.root, deleteCommand(pod))
	default:
		t.reason = "WaitingForKubeletRoot"
		t.message = fmt.Sprintf("The pod waits behind the scheduling gate %s, since %s", layouts.SchedulingGate, d.why)
	}
	if !g.fixer.isCSI(tree) {
		if t.recheck = time.Until(pod.CreationTimestamp.Add(g.timeout)); t.recheck <= 0 {
			return trouble{}, g.release(ctx, pod, "it has waited for "+g.timeout.String())
		}
	}
	return t, nil
}

func (g *gatekeeper) release(ctx context.Context, pod *corev1.Pod, why string) error {
	g.log.Info("releasing a gated pod as written", "namespace", pod.Namespace, "pod", pod.Name, "why", why)
	return LiftGate(ctx, g.client, pod)
}

// Gated reports whether a pod waits behind reroot's scheduling gate.
func Gated(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: layouts.SchedulingGate})
}

// LiftGate removes reroot's gate from a pod, unless that has changed since it was read.
// It finishes a [Replace] that was cut short instead, as the Job would not notice that pod's end.
func LiftGate(ctx context.Context, client *kube.Client, pod *corev1.Pod) error {
	if ofJob(pod) && !slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer) {
		return client.DeletePod(ctx, pod)
	}
	return client.Patch(ctx, kube.PodPath(pod.Namespace, pod.Name), types.StrategicMergePatchType, map[string]any{
		"metadata": map[string]any{"resourceVersion": pod.ResourceVersion},
		"spec":     map[string]any{"schedulingGates": []map[string]string{{"$patch": "delete", "name": layouts.SchedulingGate}}},
	})
}

// Replace deletes a pod that has never run, for its controller to make again,
// unless it has changed since it was read.
//
// A Job counts a deleted pod as failed only if it has the Job's finalizer, whatever its
// limits and policies. So that comes off first, as when the Job controller suspends a Job.
func Replace(ctx context.Context, client *kube.Client, pod *corev1.Pod) error {
	if !ofJob(pod) || !slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer) {
		return client.DeletePod(ctx, pod)
	}
	err := client.Patch(ctx, kube.PodPath(pod.Namespace, pod.Name), types.StrategicMergePatchType, map[string]any{
		"metadata": map[string]any{"resourceVersion": pod.ResourceVersion, "$deleteFromPrimitiveList/finalizers": []string{batchv1.JobTrackingFinalizer}},
	})
	if err != nil {
		return err
	}
	// Now that the Job no longer counts it, it must go whatever else has changed.
	anyVersion := *pod
	anyVersion.ResourceVersion = ""
	return client.DeletePod(ctx, &anyVersion)
}

func ofJob(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.Kind == "Job" && owner.APIVersion == batchv1.SchemeGroupVersion.String()
}
