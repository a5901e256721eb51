// Package typed is the in-cluster programs' link to the API server: typed,
// in protobuf, and with no cache of whole objects.
//
// Call [NewClient], then its requests or [Follow].
package typed

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
)

// A Client has one REST client an API group. They share a connection.
type Client struct {
	Core, Apps, Registration rest.Interface
}

// NewClient connects to nothing yet.
func NewClient(config *rest.Config) (*Client, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme), registrationv1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.QPS, config.Burst = 50, 100
	shared, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	group := func(path string, version schema.GroupVersion) rest.Interface {
		config.APIPath, config.GroupVersion = path, &version
		client, groupErr := rest.RESTClientForConfigAndClient(config, shared)
		err = errors.Join(err, groupErr)
		return client
	}
	c := &Client{
		Core:         group("/api", corev1.SchemeGroupVersion),
		Apps:         group("/apis", appsv1.SchemeGroupVersion),
		Registration: group("/apis", registrationv1.SchemeGroupVersion),
	}
	return c, err
}

// Marks are labels and annotations to set or, where nil, to remove.
type Marks struct {
	Labels      map[string]*string `json:"labels,omitempty"`
	Annotations map[string]*string `json:"annotations,omitempty"`
}

// Mark changes a node's or a pod's labels and annotations, and nothing else.
func (c *Client) Mark(ctx context.Context, resource, namespace, name string, marks Marks) error {
	patch, _ := json.Marshal(map[string]Marks{"metadata": marks}) // strings always encode
	return c.Core.Patch(types.MergePatchType).NamespaceIfScoped(namespace, namespace != "").Resource(resource).Name(name).Body(patch).Do(ctx).Error()
}

// Node reads one Node.
func (c *Client) Node(ctx context.Context, name string) (*corev1.Node, error) {
	var node corev1.Node
	return &node, c.Core.Get().Resource("nodes").Name(name).Do(ctx).Into(&node)
}

// Pod reads one pod.
func (c *Client) Pod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	var pod corev1.Pod
	return &pod, c.Core.Get().Namespace(namespace).Resource("pods").Name(name).Do(ctx).Into(&pod)
}

// Gated reports whether a pod waits behind reroot's scheduling gate.
func Gated(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: layouts.SchedulingGate})
}

// LiftGate removes reroot's gate from a pod, unless that has changed since it was read.
func (c *Client) LiftGate(ctx context.Context, pod *corev1.Pod) error {
	patch, _ := json.Marshal(map[string]any{ // strings always encode
		"metadata": map[string]any{"resourceVersion": pod.ResourceVersion},
		"spec":     map[string]any{"schedulingGates": []map[string]string{{"$patch": "delete", "name": layouts.SchedulingGate}}},
	})
	return c.Core.Patch(types.StrategicMergePatchType).Namespace(pod.Namespace).Resource("pods").Name(pod.Name).Body(patch).Do(ctx).Error()
}

// DeletePod deletes a pod, unless it has changed since it was read.
func (c *Client) DeletePod(ctx context.Context, pod *corev1.Pod) error {
	options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}}
	return c.Core.Delete().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).Body(options).Do(ctx).Error()
}
