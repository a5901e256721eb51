package install

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reroot-project/reroot/deploy"
	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/report"
)

// Uninstall removes reroot's objects, and then does a [Sweep]. It finds all by looking,
// so it also finishes an earlier run, or follows 'helm uninstall'. A namespace, if given, must be reroot's.
func Uninstall(ctx context.Context, client *kube.Client, namespace string, say func(format string, args ...any)) (Removal, error) {
	objects, err := installed(ctx, client, "uninstall")
	if err != nil {
		return Removal{}, err
	}
	in := installation{Options: Options{Namespace: namespaceOf(objects), Say: say}, client: client}
	if namespace != "" && in.Namespace != "" && namespace != in.Namespace {
		return Removal{}, report.WithHint(fmt.Errorf("reroot is installed in the namespace %s, not in %s", in.Namespace, namespace),
			"leave out --namespace")
	}
	if err := refuseInMidMove(ctx, client); err != nil {
		return Removal{}, err
	}
	count := 0
	for _, o := range slices.Backward(objects) {
		if o.Kind == kindNamespace {
			continue
		}
		if err := remove(ctx, client, o); err != nil {
			return Removal{}, err
		}
		count++
	}
	// With their rights gone the agents write nothing, but a replica may still be answering.
	if in.Namespace != "" {
		say("waiting for the webhook to stop")
		err := await(ctx, patience, "the webhook to stop", func(ctx context.Context) (left string, err error) {
			err = in.eachPod(ctx, "webhook", func(pod corev1.Pod) error {
				left = "pod " + pod.Name + " is still there"
				return nil
			})
			return left, err
		})
		if err := in.tolerate(err); err != nil {
			return Removal{}, err
		}
	}
	removal, err := Sweep(ctx, client)
	removal.Objects = count
	for _, o := range objects {
		if err == nil && o.Kind == kindNamespace {
			err = in.removeNamespace(ctx, o)
		}
	}
	return removal, err
}

// refuseInMidMove keeps the webhook for a node whose drivers are yet to come back.
func refuseInMidMove(ctx context.Context, client *kube.Client) error {
	return kube.List(ctx, client, kube.Nodes, nil, func(n metav1.PartialObjectMetadata) error {
		if m, _ := layouts.DecodeMove(n.Annotations[layouts.MoveMark]); m.UnderWay() { // doctor tells of one that cannot be read
			return report.WithHint(fmt.Errorf("node %s is in the middle of a move, and its add-ons need the webhook to come back", n.Name),
				"first run 'reroot move --cluster --resume' or 'reroot move --cluster --rollback'")
		}
		return nil
	})
}

// tolerate lets a wait end in vain, as it will for a pod on a dead node.
func (in installation) tolerate(err error) error {
	if errors.Is(err, kube.ErrTimeout) {
		in.Say("%v", err)
		return nil
	}
	return err
}

// removeNamespace deletes one that Install made, unless others have come to use it.
func (in installation) removeNamespace(ctx context.Context, namespace deploy.Object) error {
	others := url.Values{"labelSelector": {nameLabel + "!=reroot,!reroot/doctor"}}
	for _, resource := range []string{"pods", "secrets", "configmaps", "services", "persistentvolumeclaims"} {
		found := ""
		err := kube.List(ctx, in.client, pathOf(namespace)+"/"+resource, others, func(o metav1.PartialObjectMetadata) error {
			if o.Name != "kube-root-ca.crt" { // every namespace has it
				found = o.Name
			}
			return nil
		})
		if err != nil {
			return err
		}
		if found != "" {
			in.Say("keeping the namespace %s, which holds %s/%s", namespace.Name, resource, found)
			ours := map[string]*string{nameLabel: nil, componentLabel: nil, "pod-security.kubernetes.io/enforce": nil}
			return in.client.PatchMetadata(ctx, pathOf(namespace), kube.Metadata{Labels: ours})
		}
	}
	if err := remove(ctx, in.client, namespace); err != nil {
		return err
	}
	return in.tolerate(await(ctx, patience, "the namespace "+namespace.Name+" to go", func(ctx context.Context) (string, error) {
		err := in.client.Get(ctx, pathOf(namespace), nil)
		if apierrors.IsNotFound(err) {
			return "", nil
		}
		return "it is still terminating", err
	}))
}
