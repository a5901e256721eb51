package webhook

import (
	"context"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reroot-project/reroot/internal/kube"
)

const (
	// Name is the name of the webhook's configuration and of its Service.
	Name = "reroot"
	// LastName is that of a second configuration, which sorts after other webhooks' and so sees what they add.
	LastName = "zzzz-reroot"
)

const configurations = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"

// trust is the [certs.Cluster] of a real API server.
type trust struct {
	client    *kube.Client
	namespace string
}

func (t trust) EditBundle(ctx context.Context, edit func([]byte) []byte) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if err := t.editBundleOf(ctx, Name, edit); err != nil {
		return err
	}
	return t.editBundleOf(ctx, LastName, edit)
}

func (t trust) editBundleOf(ctx context.Context, name string, edit func([]byte) []byte) error {
	var config registrationv1.MutatingWebhookConfiguration
	if err := t.client.Get(ctx, configurations+"/"+name, &config); apierrors.IsNotFound(err) {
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
	return t.client.Patch(ctx, configurations+"/"+name, types.StrategicMergePatchType, patch)
}

func (t trust) PodGone(ctx context.Context, pod string) bool {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_, err := t.client.Pod(ctx, t.namespace, pod)
	return apierrors.IsNotFound(err)
}
