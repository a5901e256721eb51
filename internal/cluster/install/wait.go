package install

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/report"
)

// patience bounds the waits that a single dead node could make endless.
const patience = 30 * time.Second

// await calls look until it fails, or has nothing left to say is missing.
func await(ctx context.Context, timeout time.Duration, what string, look func(context.Context) (missing string, err error)) error {
	last := "the API server did not answer"
	err := kube.Wait(ctx, timeout, func(ctx context.Context) (bool, error) {
		missing, err := look(ctx)
		if err == nil {
			last = missing
		}
		return missing == "", err
	})
	if errors.Is(err, kube.ErrTimeout) {
		return fmt.Errorf("%w waiting for %s: %s", err, what, report.Printable(last))
	}
	return err
}

func (in installation) deploymentPath() string {
	return "/apis/apps/v1/namespaces/" + in.Namespace + "/deployments/reroot-webhook"
}

func (in installation) awaitWebhook(ctx context.Context) error {
	said := false
	err := await(ctx, in.Timeout, "the webhook", func(ctx context.Context) (string, error) {
		var d appsv1.Deployment
		if err := in.client.Get(ctx, in.deploymentPath(), &d); err != nil {
			return "", err
		}
		s, want := d.Status, *d.Spec.Replicas
		if s.ObservedGeneration >= d.Generation && s.UpdatedReplicas == want && s.Replicas == want && s.AvailableReplicas == want {
			return "", nil
		}
		for _, c := range s.Conditions {
			if c.Type == appsv1.DeploymentReplicaFailure {
				return c.Message, nil
			}
		}
		why := "its pods are not ready"
		err := in.eachPod(ctx, "webhook", func(pod corev1.Pod) error {
			if obstacle := obstacleOf(pod); obstacle != "" {
				why = "pod " + pod.Name + ": " + obstacle
				// This seldom passes by itself, and the wait lasts minutes.
				if !said && strings.HasPrefix(obstacle, "ImagePullBackOff") {
					said = true
					in.Say("node %s cannot pull %s; push it, or import it there", pod.Spec.NodeName, in.Release.image)
				}
			}
			return nil
		})
		return why, err
	})
	if onHost, _ := in.Release.values.HostNetwork(); onHost && errors.Is(err, kube.ErrTimeout) {
		err = report.WithHint(err, "on the host's network each replica needs a node of its own with two free ports: "+
			"see the values webhook.replicas, webhook.hostPort and webhook.hostMetricsPort")
		if in.upgrade { // which may have stopped the only replica
			return stillRegistered(err)
		}
	}
	return err
}

func (in installation) eachPod(ctx context.Context, component string, visit func(corev1.Pod) error) error {
	query := url.Values{"labelSelector": {nameLabel + "=reroot," + componentLabel + "=" + component}}
	return kube.List(ctx, in.client, kube.PodPath(in.Namespace, ""), query, visit)
}

// obstacleOf returns what a pod's status says keeps it from running, or "".
func obstacleOf(pod corev1.Pod) string {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return c.Message
		}
	}
	for _, c := range pod.Status.ContainerStatuses {
		if ended := c.LastTerminationState.Terminated; ended != nil && ended.ExitCode != 0 && !c.Ready {
			return "it failed: " + strings.TrimSpace(ended.Message)
		} else if c.State.Waiting != nil {
			return strings.TrimSuffix(c.State.Waiting.Reason+": "+c.State.Waiting.Message, ": ")
		}
	}
	return ""
}

// awaitAgents returns every Linux node. It gives up on those whose root stays
// unknown, unless all do, which no node's own fault explains.
func (in installation) awaitAgents(ctx context.Context) ([]layouts.NodeLayout, error) {
	var nodes []layouts.NodeLayout
	look := func(ctx context.Context) (string, error) {
		var now []layouts.NodeLayout
		err := kube.List(ctx, in.client, kube.Nodes, nil, func(n nodeState) error {
			if n.Metadata.Labels[corev1.LabelOSStable] != string(corev1.Windows) {
				now = append(now, n.layout())
			}
			return nil
		})
		if err != nil {
			return "", err
		}
		nodes = now
		if i := slices.IndexFunc(nodes, func(n layouts.NodeLayout) bool { return !n.Known() && !n.Down }); i >= 0 {
			return "node " + nodes[i].Name + ": " + nodes[i].Unknown, nil
		}
		return "", nil
	}
	err := await(ctx, min(in.Timeout, patience), "the agents", look)
	if errors.Is(err, kube.ErrTimeout) && !slices.ContainsFunc(nodes, layouts.NodeLayout.Known) {
		err = await(ctx, in.Timeout, "the agents", look)
	}
	if errors.Is(err, kube.ErrTimeout) {
		if slices.ContainsFunc(nodes, layouts.NodeLayout.Known) {
			return nodes, nil
		}
		err = report.WithHint(err, "see: kubectl -n %s describe daemonset reroot-agent", in.Namespace)
	}
	return nodes, err
}

type nodeState struct {
	Metadata metav1.ObjectMeta
	Status   struct{ Conditions []corev1.NodeCondition }
}

// layout reads only the annotations, as the webhook does.
func (n nodeState) layout() layouts.NodeLayout {
	layout, err := layouts.AnnotatedLayout(n.Metadata.Annotations)
	result := layouts.NodeLayout{Name: n.Metadata.Name, Layout: layout}
	if err != nil {
		result.Unknown = err.Error()
	}
	result.Down = slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown
	})
	return result
}
