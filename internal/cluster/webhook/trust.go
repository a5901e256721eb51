package webhook

import (
	"context"
	"encoding/json"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reroot-project/reroot/internal/cluster/typed"
)

// Name is the name of the webhook's configuration and of its Service.
const Name = "reroot"

const configurations = "mutatingwebhookconfigurations"

// trust is the [certs.Cluster] of a real API server.
type trust struct {
	client    *typed.Client
	namespace string
}

func (t trust) EditBundle(ctx context.Context, edit func([]byte) []byte) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	var config registrationv1.MutatingWebhookConfiguration
	if err := t.client.Registration.Get().Resource(configurations).Name(Name).Do(ctx).Into(&config); apierrors.IsNotFound(err) {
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
	patch, err := json.Marshal(map[string]any{"metadata": map[string]string{"resourceVersion": config.ResourceVersion}, "webhooks": changed})
	if err != nil {
		return err
	}
	return t.client.Registration.Patch(types.StrategicMergePatchType).Resource(configurations).Name(Name).Body(patch).Do(ctx).Error()
}

func (t trust) PodGone(ctx context.Context, pod string) bool {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_, err := t.client.Pod(ctx, t.namespace, pod)
	return apierrors.IsNotFound(err)
}
