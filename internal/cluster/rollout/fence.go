package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reroot-project/reroot/internal/cluster/doctor"
	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/kube"
)

// usher is the field manager under which a run lets a pod through a fence. It leaves no mark on the pod.
const usher = "reroot-move"

// fenceFor returns a policy that lets no pod onto a node, by the scheduler or by its nodeName, but
// reroot's own and those that a run has judged. It guards against controllers, and not against people.
func fenceFor(node string) (registrationv1.ValidatingAdmissionPolicy, registrationv1.ValidatingAdmissionPolicyBinding) {
	meta := marked(layouts.FenceName(node))
	meta.Annotations = map[string]string{layouts.FenceNodeAnnotation: node}
	policy := registrationv1.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: registrationv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &registrationv1.MatchResources{ResourceRules: []registrationv1.NamedRuleWithOperations{{
			RuleWithOperations: registrationv1.RuleWithOperations{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods", "pods/binding", "bindings"}},
			},
		}}},
		MatchConditions: []registrationv1.MatchCondition{{
			Name:       "this-node",
			Expression: "(request.kind.kind == 'Binding' ? dyn(object).?target.?name : dyn(object).?spec.?nodeName).orValue('') == " + strconv.Quote(node),
		}},
		Validations: []registrationv1.Validation{{
			Expression: fmt.Sprintf("request.kind.kind == 'Binding' ? request.?options.?fieldManager.orValue('') == %q : "+
				"object.metadata.?labels.orValue({}).exists(key, key in [%q, %q]) || object.metadata.?annotations[?%q].hasValue()",
				usher, layouts.MoveMark, kube.RunLabel, corev1.MirrorPodAnnotationKey),
			Reason:  new(metav1.StatusReasonForbidden),
			Message: "node " + node + " is fenced while its kubelet's root moves; 'reroot move --cluster' shows where it stands",
		}},
	}}
	return policy, registrationv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: registrationv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: meta.Name, ValidationActions: []registrationv1.ValidationAction{registrationv1.Deny},
	}}
}

// fenceHolds asks the API server, which takes a moment to heed a policy, to bind a pod that does not exist.
func (r *run) fenceHolds(ctx context.Context, node string) (bool, error) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: "reroot-fence-trial"}}
	err := r.client.DryRun(ctx, kube.PodPath(pod.Namespace, pod.Name)+"/binding", kube.Binding(pod, node), nil)
	switch {
	case err == nil || apierrors.IsNotFound(err):
		return false, nil
	case strings.Contains(err.Error(), "'"+layouts.FenceName(node)+"'"):
		return true, nil
	}
	return false, err
}

func (r *run) raiseFence(ctx context.Context, node string) error {
	policy, binding := fenceFor(node)
	if err := r.ensure(ctx, layouts.Fences, policy); err != nil {
		return err
	}
	if err := r.ensure(ctx, layouts.FenceBindings, binding); err != nil {
		return err
	}
	if holds, err := r.fenceHolds(ctx, node); !holds {
		return cmp.Or(err, errors.New("the API server does not heed the policy "+policy.Name+" yet"))
	}
	return nil
}

// liftFence deletes the policy last, since that is the half by which a fence is found.
func (r *run) liftFence(ctx context.Context, node string) error {
	if err := r.remove(ctx, layouts.FenceBindings+"/"+layouts.FenceName(node)); err != nil {
		return err
	}
	return r.remove(ctx, layouts.Fences+"/"+layouts.FenceName(node))
}

// liftStrayFences lifts those of nodes that have been deleted, or whose records have.
func (r *run) liftStrayFences(ctx context.Context) error {
	return r.persist(ctx, func(ctx context.Context) error {
		fenced, err := doctor.FencedNodes(ctx, r.client)
		for name := range fenced {
			if n := r.node(name); err == nil && (n == nil || !n.record.UnderWay()) {
				err = r.liftFence(ctx, name)
				r.changed.Store(true)
			}
		}
		if apierrors.IsNotFound(err) { // the plan says what the cluster lacks
			return nil
		}
		return err
	})
}
