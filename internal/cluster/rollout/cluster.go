package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/cluster/webhook"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/node/move"
	"github.com/reroot-project/reroot/internal/report"
)

// A cluster is what a run reads once.
type cluster struct {
	nodes []*node
	// single says that an evicted pod has no other node to go to.
	single bool
	// hook is nil unless reroot is installed.
	hook *hook
	// plainClaims are the claims, as "namespace/name", whose volumes surely need no CSI driver.
	plainClaims map[string]bool
}

// A node belongs to one goroutine at a time.
type node struct {
	layouts.NodeLayout
	// record is the one on the Node.
	record                      layouts.Move
	selected, ready, controller bool

	// next is the move that the plan has found, in which replaces go. If planned is set, it is yet to begin.
	next     layouts.Move
	planned  bool
	replaces []string
	// trees are all that the plan has measured, whether they move or not.
	trees []move.Tree
	// justMoved says that this run has seen it arrive.
	justMoved bool
	// ended, if set, is the state that this run has come to, for this reason.
	ended  State
	reason string
}

func (n *node) moved() bool {
	return n.record.Phase == layouts.Moved || n.record.Phase == layouts.Finishing
}

// turned reports whether the node is in the middle of its way back.
func (n *node) turned() bool { return n.record.UnderWay() && n.record.Back }

// unavailable returns why no pod could do a node's move, or "".
func (n *node) unavailable() string {
	switch {
	case n.Windows:
		return "it runs Windows"
	case n.Down:
		return "it is down"
	case !n.ready:
		return "it is not Ready"
	}
	return ""
}

func (c *cluster) nodesWhere(test func(*node) bool) []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return !test(n) })
}

// node returns nil for a name that is no node's.
func (c *cluster) node(name string) *node {
	if i, ok := slices.BinarySearchFunc(c.nodes, name, func(n *node, name string) int { return strings.Compare(n.Name, name) }); ok {
		return c.nodes[i]
	}
	return nil
}

func (r *run) readNodes(ctx context.Context) error {
	surveyed, err := layouts.Survey(ctx, r.client)
	if err != nil {
		return err
	}
	r.cluster = new(cluster)
	for _, layout := range surveyed {
		n := &node{NodeLayout: layout}
		if n.record, err = layouts.DecodeMove(layout.Move); err != nil {
			return report.WithHint(fmt.Errorf("node %s: %w", n.Name, err), "use the release of reroot that began the move")
		} else if n.record.Phase != "" && !r.named() {
			return report.WithHint(fmt.Errorf("node %s has a move to %s, but the ConfigMap kube-system/%s is gone", n.Name, n.record.To, orderName),
				"run that move's own command again, with --apply, which stores it anew")
		}
		r.nodes = append(r.nodes, n)
	}
	selector, err := labels.Parse(r.Selector)
	if err != nil {
		return err
	}
	type object struct {
		Metadata struct {
			Name   string
			Labels labels.Set
		}
		Status struct{ Conditions []corev1.NodeCondition }
	}
	err = kube.List(ctx, r.client, kube.Nodes, nil, func(o object) error {
		if n := r.node(o.Metadata.Name); n != nil {
			has := o.Metadata.Labels.Has
			n.selected, n.ready = selector.Matches(o.Metadata.Labels), readiness(o.Status.Conditions).Status == corev1.ConditionTrue
			n.controller = has("node-role.kubernetes.io/control-plane") || has("node-role.kubernetes.io/master") || has("node.kubernetes.io/microk8s-controlplane")
		}
		return nil
	})
	r.single = len(r.nodesWhere(func(n *node) bool { return n.unavailable() == "" })) <= 1
	if err == nil && r.named() && !slices.ContainsFunc(r.nodes, func(n *node) bool { return n.selected }) && (r.Selector != "" || r.stored == nil) {
		return report.WithHint(fmt.Errorf("no node matches the selector %q", r.Selector), "'kubectl get nodes --show-labels' lists their labels")
	}
	return err
}

func readiness(conditions []corev1.NodeCondition) corev1.NodeCondition {
	if i := slices.IndexFunc(conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady }); i >= 0 {
		return conditions[i]
	}
	return corev1.NodeCondition{}
}

func (r *run) readFacts(ctx context.Context) error {
	r.plainClaims = map[string]bool{}
	type volume struct {
		Spec struct {
			ClaimRef struct{ Namespace, Name string }
			// The other kinds are CSI's, or have been handed over to it.
			Local, HostPath, NFS, ISCSI, FC, FlexVolume *struct{}
		}
	}
	err := kube.List(ctx, r.client, "/api/v1/persistentvolumes", nil, func(v volume) error {
		if s := v.Spec; cmp.Or(s.Local, s.HostPath, s.NFS, s.ISCSI, s.FC, s.FlexVolume) != nil {
			r.plainClaims[s.ClaimRef.Namespace+"/"+s.ClaimRef.Name] = true
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("listing the volumes: %w", explain(err))
	}
	if r.hook, err = readHook(ctx, r.client); err != nil {
		return fmt.Errorf("reading how reroot is installed: %w", explain(err))
	}
	if r.Catalog == nil && r.hook != nil {
		r.Catalog = r.hook.catalog
	}
	return nil
}

// A hook is the webhook of 'reroot install', with the settings that it fixes pods by.
type hook struct {
	namespace string
	replicas  int32
	from      []string
	catalog   *catalog.Catalog
	// exempt are the namespaces that have opted out.
	exempt []string
}

func readHook(ctx context.Context, client *kube.Client) (*hook, error) {
	var config registrationv1.MutatingWebhookConfiguration
	if err := client.Get(ctx, "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/"+webhook.Name, &config); apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	const again = "run 'reroot install' again, or 'reroot uninstall'"
	// An install that was cut short has registered it for trial pods alone.
	if len(config.Webhooks) == 0 || config.Webhooks[0].ClientConfig.Service == nil || config.Webhooks[0].ObjectSelector != nil && config.Webhooks[0].ObjectSelector.Size() > 0 {
		return nil, report.WithHint(errors.New("its webhook is not registered for all pods"), again)
	}
	h := &hook{namespace: config.Webhooks[0].ClientConfig.Service.Namespace}
	var deployment appsv1.Deployment
	if err := client.Get(ctx, "/apis/apps/v1/namespaces/"+h.namespace+"/deployments/reroot-webhook", &deployment); err != nil {
		return nil, report.WithHint(err, again)
	}
	h.replicas = *cmp.Or(deployment.Spec.Replicas, new(int32(1)))
	for _, c := range deployment.Spec.Template.Spec.Containers {
		for _, arg := range c.Args {
			if root, ok := strings.CutPrefix(arg, "--from="); ok {
				h.from = append(h.from, strings.TrimSuffix(strings.ReplaceAll(root, "$$", "$"), "/"))
			} else if strings.HasPrefix(arg, "--catalog=") {
				var text corev1.ConfigMap
				err := client.Get(ctx, "/api/v1/namespaces/"+h.namespace+"/configmaps/reroot-catalog", &text)
				if err == nil {
					h.catalog, err = catalog.Parse([]byte(text.Data["catalog.yaml"]))
				}
				if err != nil {
					return nil, err
				}
			}
		}
	}
	return h, kube.List(ctx, client, "/api/v1/namespaces", url.Values{"labelSelector": {layouts.IgnoreLabel + "=true"}}, func(n corev1.Namespace) error {
		h.exempt = append(h.exempt, n.Name)
		return nil
	})
}

// runs reports whether a pod is this part of the installed reroot: "webhook" or "agent".
func (h *hook) runs(pod *corev1.Pod, part string) bool {
	return h != nil && pod.Namespace == h.namespace && pod.Labels["app.kubernetes.io/name"] == "reroot" && pod.Labels["app.kubernetes.io/component"] == part
}

// readyReplicas counts the webhook's pods that answer.
func (r *run) readyReplicas(ctx context.Context) (count int, err error) {
	err = kube.List(ctx, r.client, kube.PodPath(r.hook.namespace, ""), url.Values{"labelSelector": {"app.kubernetes.io/name=reroot"}}, func(pod corev1.Pod) error {
		if r.hook.runs(&pod, "webhook") && isReady(&pod) {
			count++
		}
		return nil
	})
	return count, err
}
