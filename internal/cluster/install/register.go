package install

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/reroot-project/reroot/deploy"
	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/cluster/webhook"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// A registration that the API server cannot call refuses every new CSI node plugin, and
// taking one away lets them in unfixed. So two things hold:
//
//  1. A first registration selects only pods with trialLabel until one has come back
//     fixed. However install ends before then, even if it is killed, no pod is refused.
//  2. A registration for all pods that was there before is never taken away.
const trialLabel = "reroot/trial"

// registered reports whether the webhook is registered for more than a trial.
func registered(ctx context.Context, client *kube.Client) (bool, error) {
	var config registrationv1.MutatingWebhookConfiguration
	err := client.Get(ctx, pathOf(deploy.Object{Kind: kindConfiguration, Name: webhook.Name}), &config)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return slices.ContainsFunc(config.Webhooks, func(w registrationv1.MutatingWebhook) bool {
		return w.ObjectSelector == nil || w.ObjectSelector.MatchLabels[trialLabel] == ""
	}), err
}

// keepNetwork returns the values with hostNetwork as a registered webhook has it, unless
// they say otherwise. An upgrade that forgot it would put the replicas out of reach.
func (in installation) keepNetwork(ctx context.Context) (deploy.Values, error) {
	values := in.Release.values
	if _, given := values.HostNetwork(); given || !in.upgrade {
		return values, nil
	}
	var d appsv1.Deployment
	if err := in.client.Get(ctx, in.deploymentPath(), &d); err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	if !d.Spec.Template.Spec.HostNetwork {
		return values, nil
	}
	in.Say("the webhook stays on the host's network; --host-network=false takes it off")
	return values.WithHostNetwork(true), nil
}

// register applies the webhook's configurations, and returns once the API server calls it.
func (in installation) register(ctx context.Context, configurations []deploy.Object) error {
	in.Say("waiting for the API server to call the webhook")
	if in.upgrade {
		return stillRegistered(in.applyAndProve(ctx, configurations, nil))
	}
	trial, err := forTrial(configurations[0])
	if err == nil {
		err = in.applyAndProve(ctx, []deploy.Object{trial}, map[string]string{trialLabel: "true"})
	}
	if err == nil {
		err = in.applyAndProve(ctx, configurations, nil)
	}
	if err == nil {
		return nil
	}
	cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	for _, o := range configurations {
		if failure := remove(cleanup, in.client, o); failure != nil {
			in.Say("%v", failure)
			return stillRegistered(err)
		}
	}
	return report.WithHint(err, "the webhook's registration was taken away again, so no pod is refused, and none is fixed")
}

func stillRegistered(err error) error {
	return report.WithHint(err, "the webhook is still registered, so new CSI node plugins may be refused. To let them in unfixed: "+
		"kubectl delete mutatingwebhookconfiguration -l "+nameLabel+"=reroot")
}

func forTrial(o deploy.Object) (deploy.Object, error) {
	var config registrationv1.MutatingWebhookConfiguration
	if err := yaml.Unmarshal([]byte(o.YAML), &config); err != nil {
		return o, err
	}
	for i := range config.Webhooks {
		config.Webhooks[i].ObjectSelector = &metav1.LabelSelector{MatchLabels: map[string]string{trialLabel: "true"}}
	}
	text, err := yaml.Marshal(config)
	o.YAML = string(text)
	return o, err
}

// probePod is a CSI node plugin written for a root that no node has.
const probePod = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "reroot-probe-", "labels": %s}, "spec": {
  "serviceAccountName": "reroot-agent",
  "containers": [{"name": "registrar", "image": %s, "args": ["--kubelet-registration-path=/reroot-probe/plugins/probe/csi.sock"],
    "volumeMounts": [{"name": "registry", "mountPath": "/registration"}]}],
  "volumes": [{"name": "registry", "hostPath": {"path": "/reroot-probe/plugins_registry"}}]}}`

// applyAndProve proves the whole path by dry runs of a pod with these labels. It
// takes several in a row, since each reaches one API server and one replica.
func (in installation) applyAndProve(ctx context.Context, configurations []deploy.Object, labels map[string]string) error {
	for _, o := range configurations {
		if err := apply(ctx, in.client, o); err != nil {
			return err
		}
	}
	text, _ := json.Marshal(labels) // strings always encode
	body := json.RawMessage(fmt.Sprintf(probePod, text, object.Quote(in.Release.image)))
	refusals, skipped := 0, false
	err := await(ctx, in.Timeout, "the API server to call the webhook", func(ctx context.Context) (string, error) {
		for range 10 {
			var pod corev1.Pod
			switch err := in.client.DryRun(ctx, kube.PodPath(in.Namespace, ""), body, &pod); {
			case apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || apierrors.IsInvalid(err):
				// Policies are asked only after the webhook has answered, once the API server knows of that.
				if refusals++; refusals < 5 {
					return err.Error(), nil
				}
				if labels == nil {
					in.Say("a policy of the cluster refuses the trial pod, so its edits were not seen: %v", err)
				}
				return "", nil
			case err != nil:
				refusals, skipped = 0, skipped && ctx.Err() != nil
				return err.Error(), ctx.Err()
			case pod.Annotations[layouts.FixedAnnotation] == "" && !webhook.Gated(&pod):
				skipped = true
				return "a trial pod comes back unchanged; has the namespace " + in.Namespace + " opted out?", nil
			}
		}
		return "", nil
	})
	switch onHost, _ := in.Release.values.HostNetwork(); {
	case !errors.Is(err, kube.ErrTimeout) || skipped:
		return err
	case onHost:
		return report.WithHint(err, "the API server must reach the nodes at the port in the value webhook.hostPort: open it in any firewall between them")
	}
	return report.WithHint(err, "the API server must reach the webhook's pods at the port in the value webhook.port: open it in any firewall between them. "+
		"If it has no route to pods, as on an agentless k3s server, add --host-network")
}
