package webhook

import (
	"context"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reroot-project/reroot/internal/kube"
)

// Name is the name of the webhook's configuration and of its Service.
const Name = "reroot"

const configurations = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"

// trust is the [certs.Cluster] of a real API server.
type trust struct {
	client    *kube.Client
	namespace string
}

func (t trust) EditBundle(ctx context.Context, edit func([]byte) []byte) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	var config registrationv1.MutatingWebhookConfiguration
	if err := t.client.Get(ctx, configurations+"/"+Name, &config); apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	type clientConfig struct {
		CABundle []byte `json:"caBundle"`
	}
	type webhook struct {
		Name         string       `json:"name"`
		ClientConfig clientConfig `json:"clientConfig"`
	}
	var changed []webhook
	for _, w := range config.Webhooks {
		if bundle := edit(w.ClientConfig.CABundle); bundle != nil {
			changed = append(changed, webhook{w.Name, clientConfig{bundle}})
		}
	}
	if changed == nil {
		return nil
	}
	// A patch, since an update would drop any field that is newer than this program.
	patch := map[string]any{"metadata": map[string]string{"resourceVersion": config.ResourceVersion}, "webhooks": changed}
	return t.client.Patch(ctx, configurations+"/"+Name, types.StrategicMergePatchType, patch)
}

func (t trust) PodGone(ctx context.Context, pod string) bool {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_, err := t.client.Pod(ctx, t.namespace, pod)
	return apierrors.IsNotFound(err)
}
