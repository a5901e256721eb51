// Package agent publishes a node's kubelet layout on its Node. Call [Run].
//
// The agent has no privilege, so all it sees of the kubelet is the names of its
// sockets, and while the kubelet is stopped another hostNetwork pod can imitate
// those. The agent's own start is proof that the real kubelet runs. So it
// believes only its first look, and to confirm a change it ends and lets the
// kubelet start it again.
package agent

import (
	"context"
	"log/slog"
	"net/url"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/kubelet"
)

const interval = 2 * time.Second

// Run keeps the Node's annotation and label right. It returns when ctx ends or the layout has changed.
func Run(ctx context.Context, log *slog.Logger, client *kube.Client, name string) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	updates := make(chan *corev1.Node)
	go kube.Follow(ctx, log, client, kube.Nodes, url.Values{"fieldSelector": {"metadata.name=" + name}}, kube.Sink[corev1.Node]{
		Put: func(n *corev1.Node) {
			select {
			case updates <- n:
			case <-ctx.Done():
			}
		},
	})
	a := agent{
		log:    log,
		detect: kubelet.Detect,
		patch: func(ctx context.Context, m kube.Metadata) error {
			return client.PatchMetadata(ctx, kube.NodePath(name), m)
		},
	}
	a.run(ctx, updates)
}

type agent struct {
	log    *slog.Logger
	detect func(context.Context) (kubelet.Detection, error)
	patch  func(context.Context, kube.Metadata) error
	// complaint is the last reason logged for seeing no layout.
	complaint string
}

func (a *agent) run(ctx context.Context, updates <-chan *corev1.Node) {
	believed := a.look(ctx)
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var unchecked *corev1.Node
	for {
		select {
		case <-ctx.Done():
			return
		case unchecked = <-updates:
		case <-ticker.C:
			if seen := a.look(ctx); seen != "" && seen != believed {
				a.log.Info("the layout has changed; ending so that a fresh start confirms it", "layout", seen)
				return
			}
		}
		if unchecked == nil {
			continue
		}
		if err := a.publish(ctx, unchecked, believed); err != nil {
			a.log.Warn("cannot write the Node", "error", err)
			continue
		}
		unchecked = nil
	}
}

// look returns the kubelet's layout as the annotation spells it, or "".
func (a *agent) look(ctx context.Context) string {
	var text string
	found, err := a.detect(ctx)
	if err == nil {
		text, err = layouts.EncodeLayout(found.Layout)
	}
	if err == nil {
		a.complaint = ""
	} else if ctx.Err() == nil && err.Error() != a.complaint {
		a.complaint = err.Error()
		a.log.Warn("the root is unknown; the Node keeps the layout that it has", "error", err)
	}
	return text
}

func (a *agent) publish(ctx context.Context, node *corev1.Node, believed string) error {
	var changes kube.Metadata
	annotations := node.Annotations
	if believed != "" && annotations[layouts.LayoutAnnotation] != believed {
		changes.Annotations = map[string]*string{layouts.LayoutAnnotation: &believed}
		annotations = labels.Merge(annotations, labels.Set{layouts.LayoutAnnotation: believed})
	}
	// The label follows the override too, and goes if there is no usable layout.
	hash, labelled := node.Labels[layouts.HashLabel]
	layout, err := layouts.AnnotatedLayout(annotations)
	if want := layouts.HashLayout(layout); err == nil && hash != want {
		changes.Labels = map[string]*string{layouts.HashLabel: &want}
	} else if err != nil && labelled {
		changes.Labels = map[string]*string{layouts.HashLabel: nil}
	}
	if changes.Labels == nil && changes.Annotations == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if err := a.patch(ctx, changes); err != nil {
		return err
	}
	if err != nil {
		a.log.Warn("the node has no usable layout", "error", err)
	} else {
		a.log.Info("published the layout", "root", layout.Root)
	}
	return nil
}
