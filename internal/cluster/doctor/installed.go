package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/report"
)

// webhookPath is where 'reroot install' registers its webhook.
const webhookPath = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/reroot"

// withInstalledImage returns o with the image of the cluster's reroot agent. If
// that is pulled with Secrets, the pods default to the namespace that has them.
func (o Options) withInstalledImage(ctx context.Context, client *kube.Client) (Options, error) {
	agent, err := installedAgent(ctx, client)
	if err != nil {
		return o, report.WithHint(fmt.Errorf("--probe needs an image for its pods, and %w", err),
			"add --image with an image of reroot that the nodes can pull")
	}
	pod := agent.Spec.Template.Spec
	o.Image = pod.Containers[0].Image
	if o.PullSecrets == nil && pod.ImagePullSecrets != nil {
		o.Namespace = cmp.Or(o.Namespace, agent.Namespace)
		for _, secret := range pod.ImagePullSecrets {
			o.PullSecrets = append(o.PullSecrets, secret.Name)
		}
	}
	return o, nil
}

// installedAgent goes by the webhook, which only an administrator can register.
// Anybody can give a DaemonSet of their own the agent's name and labels.
func installedAgent(ctx context.Context, client *kube.Client) (agent appsv1.DaemonSet, err error) {
	var config admissionv1.MutatingWebhookConfiguration
	err = client.Get(ctx, webhookPath, &config)
	if i := slices.IndexFunc(config.Webhooks, func(w admissionv1.MutatingWebhook) bool { return w.ClientConfig.Service != nil }); i >= 0 {
		err = client.Get(ctx, "/apis/apps/v1/namespaces/"+config.Webhooks[i].ClientConfig.Service.Namespace+"/daemonsets/reroot-agent", &agent)
	}
	switch {
	case err != nil && !apierrors.IsNotFound(err):
		return agent, fmt.Errorf("that of an installed reroot cannot be read: %w", err)
	case len(agent.Spec.Template.Spec.Containers) == 0:
		return agent, errors.New("reroot is not installed in this cluster")
	}
	return agent, nil
}
