package install

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/reroot-project/reroot/deploy"
	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/cluster/webhook"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/report"
)

// A Removal says what an uninstall found. Pods are given as namespace/name.
type Removal struct {
	// Objects were deleted, and Nodes had labels or annotations of reroot's.
	Objects, Nodes int
	// Overrides are the administrator's annotations that were removed, as node=value.
	Overrides []string
	// Fixed pods run on, and Released ones were gated. Pinned ones select a label that is gone.
	Fixed, Released, Pinned []string
}

// Sweep takes reroot's labels, annotations and gates off nodes and pods.
// It refuses while the webhook is registered.
func Sweep(ctx context.Context, client *kube.Client) (Removal, error) {
	for _, name := range []string{webhook.Name, webhook.LastName} {
		if err := client.Get(ctx, pathOf(deploy.Object{Kind: kindConfiguration, Name: name}), nil); err == nil {
			return Removal{}, report.WithHint(errors.New("the webhook is still registered, and needs its labels and annotations"),
				"run 'reroot uninstall' without --marks-only")
		} else if !apierrors.IsNotFound(err) {
			return Removal{}, err
		}
	}
	s := &sweep{client: client.Throttled()}
	s.writes.SetLimit(16)
	nodesErr := kube.List(ctx, s.client, kube.Nodes, nil, func(n corev1.Node) error {
		s.node(ctx, &n)
		return nil
	})
	podsErr := kube.List(ctx, s.client, kube.Pods, nil, func(p corev1.Pod) error {
		s.pod(ctx, &p)
		return nil
	})
	return s.Removal, errors.Join(nodesErr, podsErr, s.writes.Wait())
}

type sweep struct {
	Removal
	client *kube.Client
	writes errgroup.Group
}

// write goes on past a failure, and counts an object that has gone as done.
func (s *sweep) write(what string, do func() error) {
	s.writes.Go(func() error {
		if err := do(); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("cleaning %s: %w", what, err)
		}
		return nil
	})
}

func removals(have map[string]string, keys ...string) map[string]*string {
	patch := map[string]*string{}
	for _, key := range keys {
		if _, ok := have[key]; ok {
			patch[key] = nil
		}
	}
	return patch
}

func (s *sweep) node(ctx context.Context, n *corev1.Node) {
	ours := kube.Metadata{
		Labels:      removals(n.Labels, layouts.HashLabel, webhook.WakeLabel),
		Annotations: removals(n.Annotations, layouts.LayoutAnnotation, layouts.OverrideAnnotation),
	}
	if len(ours.Labels)+len(ours.Annotations) == 0 {
		return
	}
	if override, ok := n.Annotations[layouts.OverrideAnnotation]; ok {
		s.Overrides = append(s.Overrides, n.Name+"="+override)
	}
	s.Nodes++
	s.write("node "+n.Name, func() error { return s.client.PatchMetadata(ctx, kube.NodePath(n.Name), ours) })
}

func (s *sweep) pod(ctx context.Context, pod *corev1.Pod) {
	name := pod.Namespace + "/" + pod.Name
	_, fixed := pod.Annotations[layouts.FixedAnnotation]
	_, pinned := pod.Spec.NodeSelector[layouts.HashLabel]
	gated := webhook.Gated(pod)
	if pinned && fixed && pod.Spec.NodeName == "" && metav1.GetControllerOf(pod) != nil {
		// It has never run and now never could.
		s.write("pod "+name, func() error {
			return s.afresh(ctx, pod, func(ctx context.Context, pod *corev1.Pod) error { return webhook.Replace(ctx, s.client, pod) })
		})
		return
	}
	if pinned && fixed {
		s.Pinned = append(s.Pinned, name)
	}
	if fixed {
		s.Fixed = append(s.Fixed, name)
		s.write("pod "+name, func() error {
			return s.client.PatchMetadata(ctx, kube.PodPath(pod.Namespace, pod.Name), kube.Metadata{Annotations: removals(pod.Annotations, layouts.FixedAnnotation)})
		})
	}
	if gated {
		s.Released = append(s.Released, name)
		s.write("pod "+name, func() error {
			return s.afresh(ctx, pod, func(ctx context.Context, pod *corev1.Pod) error { return webhook.LiftGate(ctx, s.client, pod) })
		})
	}
}

// afresh acts on a pod as it is now, provided that it is the same one and still has no node.
func (s *sweep) afresh(ctx context.Context, listed *corev1.Pod, act func(context.Context, *corev1.Pod) error) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		pod, err := s.client.Pod(ctx, listed.Namespace, listed.Name)
		if err != nil || pod.UID != listed.UID || pod.Spec.NodeName != "" {
			return err
		}
		return act(ctx, pod)
	})
}
