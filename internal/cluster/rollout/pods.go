package rollout

import (
	"cmp"
	"context"
	"net/url"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/cluster/webhook"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/node/move"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/rules"
	"github.com/reroot-project/reroot/kubelet"
)

// A fate is what a node's move does to a pod.
type fate int

const (
	stays fate = iota
	// A workload goes first, and returns when the fence is lifted.
	workload
	// An addOn goes last. A DaemonSet's returns first.
	addOn
)

// ends returns where a move sets out from, and where it is headed now.
func ends(m layouts.Move) (origin, goal move.Place) {
	if m.Back {
		return m.To, m.From
	}
	return m.From, m.To
}

func (r *run) fateOf(pod *corev1.Pod, m layouts.Move) fate {
	if isErrand(pod) {
		return stays
	}
	owner, role := ownerOf(pod).kind, cmp.Or(m.Seen[uidOnNode(pod)], r.roleOf(pod, m))
	switch {
	case role == move.RolePlugin, role == move.RolePath && owner == "DaemonSet":
		return addOn
	case role == move.RoleVolume, role == move.RolePath && !isStatic(pod):
		return workload
	case !m.StopsPods || isStatic(pod) || owner == "DaemonSet":
		return stays
	// The move stops what is left as a reboot would, which spares a pod that can go nowhere else.
	case owner == "Pod" && pod.Spec.RestartPolicy != corev1.RestartPolicyAlways, owner != "Pod" && !r.single:
		return workload
	}
	return stays
}

// roleOf says how a pod's spec depends on the root, or returns "".
func (r *run) roleOf(pod *corev1.Pod, m layouts.Move) move.Role {
	hasPath := func(test func(string) bool) bool {
		return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.HostPath != nil && test(path.Clean(v.HostPath.Path)) })
	}
	_, pinned := pod.Spec.NodeSelector[layouts.HashLabel]
	switch _, goal := ends(m); {
	case hasPath(func(p string) bool { return slices.Contains(strings.Split(p, "/"), binds.Registry) }) || r.isCSI(pod):
		return move.RolePlugin
	case r.usesVolume(pod):
		return move.RoleVolume
	case pinned || pod.Annotations[layouts.FixedAnnotation] != "" || hasPath(func(p string) bool {
		return slices.ContainsFunc([]string{m.From.Root, m.From.Data, m.To.Root, kubelet.DefaultRoot}, func(dir string) bool { return host.Within(p, dir) })
	}):
		return move.RolePath
	case seesHost(&pod.Spec) && m.From.Root != m.To.Root: // it may reach the root through a parent, such as /host
		if tree, err := webhook.TreeOf(metav1.ObjectMeta{}, &pod.Spec); err != nil || rules.Review(tree, r.target(goal.Root, m)).Edits() != nil {
			return move.RolePath
		}
	}
	return ""
}

func (r *run) isCSI(pod *corev1.Pod) bool {
	if !seesHost(&pod.Spec) {
		return false
	}
	tree, err := webhook.TreeOf(metav1.ObjectMeta{}, &pod.Spec)
	return err != nil || rules.IsCSINodePod(tree, r.Catalog)
}

// usesVolume reports whether a pod may have a CSI volume.
func (r *run) usesVolume(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		switch {
		case v.PersistentVolumeClaim != nil:
			return !r.plainClaims[pod.Namespace+"/"+v.PersistentVolumeClaim.ClaimName]
		case v.Ephemeral != nil:
			return !r.plainClaims[pod.Namespace+"/"+pod.Name+"-"+v.Name]
		}
		return v.CSI != nil
	})
}

// notice records a role that the node sees in a pod, if its spec shows a lesser one or none.
func (r *run) notice(m *layouts.Move, pod *corev1.Pod, seen []move.Pod) {
	rank := func(role move.Role) int {
		return slices.Index([]move.Role{move.RolePath, move.RoleVolume, move.RolePlugin}, role)
	}
	if i := slices.IndexFunc(seen, func(p move.Pod) bool { return p.UID == uidOnNode(pod) }); i >= 0 && rank(seen[i].Role) > rank(r.roleOf(pod, *m)) {
		if m.Seen == nil {
			m.Seen = map[string]move.Role{}
		}
		m.Seen[seen[i].UID] = seen[i].Role
	}
}

// unowned returns a finding if a pod that must go would not come back.
func (r *run) unowned(pod *corev1.Pod) (report.Finding, bool) {
	f := report.Finding{Rule: report.RuleUnownedPod, Severity: report.Error, Subject: "Pod " + nameOf(pod)}
	switch {
	case pod.DeletionTimestamp != nil || !isStatic(pod) && metav1.GetControllerOf(pod) != nil:
		return f, false
	case isStatic(pod):
		f.Message = "this static pod must leave node " + pod.Spec.NodeName + " for the move, and no eviction ends it"
		f.Remedy = "take its manifest off the node, and put it back afterwards"
	case r.Force:
		f.Severity, f.Message = report.Warning, "this pod is evicted from node "+pod.Spec.NodeName+", and no controller will replace it"
		f.Remedy = "create it again afterwards"
	default:
		f.Message = "this pod must leave node " + pod.Spec.NodeName + " for the move, and no controller would replace it"
		f.Remedy = "delete it yourself, or add --force"
	}
	return f, true
}

// An owner is the workload that makes a pod, or else the pod itself.
type owner struct{ kind, namespace, name string }

func (o owner) String() string { return o.kind + " " + o.namespace + "/" + o.name }

func ownerOf(pod *corev1.Pod) owner {
	ref := metav1.GetControllerOfNoCopy(pod)
	if ref == nil || isStatic(pod) {
		return owner{"Pod", pod.Namespace, pod.Name}
	}
	if name, ok := strings.CutSuffix(ref.Name, "-"+pod.Labels["pod-template-hash"]); ok && ref.Kind == "ReplicaSet" {
		return owner{"Deployment", pod.Namespace, name}
	}
	return owner{ref.Kind, pod.Namespace, ref.Name}
}

func nameOf(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

// isErrand reports whether a pod is one of those in which reroot asks or moves a node.
func isErrand(pod *corev1.Pod) bool {
	return pod.Labels[layouts.MoveMark] != "" || pod.Labels[kube.RunLabel] != ""
}

func isStatic(pod *corev1.Pod) bool { return pod.Annotations[corev1.MirrorPodAnnotationKey] != "" }

// uidOnNode differs from the API's for a static pod.
func uidOnNode(pod *corev1.Pod) string {
	return cmp.Or(pod.Annotations[corev1.MirrorPodAnnotationKey], string(pod.UID))
}

func isReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func seesHost(spec *corev1.PodSpec) bool {
	return spec.HostPID || slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.HostPath != nil })
}

const alive = "status.phase!=Succeeded,status.phase!=Failed"

// podsOn returns a node's pods that have not ended, or for "" those that have no node and that keep lets pass.
func (r *run) podsOn(ctx context.Context, node string, keep func(*corev1.Pod) bool) (pods []*corev1.Pod, err error) {
	err = kube.List(ctx, r.client, kube.Pods, url.Values{"fieldSelector": {"spec.nodeName=" + node + "," + alive}}, func(pod corev1.Pod) error {
		if keep == nil || keep(&pod) {
			pods = append(pods, &pod)
		}
		return nil
	})
	return pods, err
}
