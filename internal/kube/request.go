package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// serverPatience is an API server's own limit on a request. Without one here,
// a load balancer with no server behind it would be waited on for ever.
const serverPatience = time.Minute

// Request starts a request that the other methods do not cover. [Do] sends it.
func (c *Client) Request(method, path string) *rest.Request {
	return c.rest.Verb(method).AbsPath(path).SetHeader("Accept", runtime.ContentTypeJSON).
		Timeout(cmp.Or(c.Config.Timeout, serverPatience)).Throttle(c.limiter)
}

// read starts a GET for objects of out's type. It asks for protobuf if that is
// a whole object that the scheme knows, as it is much cheaper to decode.
func (c *Client) read(path string, out any) *rest.Request {
	r := c.Request(http.MethodGet, path)
	if object, ok := out.(runtime.Object); ok {
		if _, _, err := scheme().ObjectKinds(object); err == nil {
			r.SetHeader("Accept", runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON)
		}
	}
	return r
}

// Do sends r and decodes the answer into out, unless that is nil.
func Do(ctx context.Context, r *rest.Request, out any) error {
	result := r.Do(ctx)
	if err := result.Error(); err != nil || out == nil {
		return err
	}
	if object, ok := out.(runtime.Object); ok && inProtobuf(result) {
		return result.Into(object)
	}
	return decodeJSON(r, result, out)
}

func inProtobuf(result rest.Result) bool {
	var contentType string
	result.ContentType(&contentType)
	return contentType == runtime.ContentTypeProtobuf
}

func decodeJSON(r *rest.Request, result rest.Result, out any) error {
	body, _ := result.Raw() // its error is result.Error's, with less detail
	if err := json.Unmarshal(body, out); err != nil {
		return fmt.Errorf("the answer from %s is not what an API server sends: %w", r.URL().Path, err)
	}
	return nil
}

// send is [Do] with a body of JSON.
func send(ctx context.Context, r *rest.Request, contentType string, body, out any) error {
	text, err := json.Marshal(body)
	if err != nil {
		return err
	}
	return Do(ctx, r.SetHeader("Content-Type", contentType).Body(text), out)
}

// Get reads one object.
func (c *Client) Get(ctx context.Context, path string, out any) error {
	return Do(ctx, c.read(path, out), out)
}

// Create adds object to the collection at path, and decodes what was stored into out.
func (c *Client) Create(ctx context.Context, path string, object, out any) error {
	return send(ctx, c.Request(http.MethodPost, path), runtime.ContentTypeJSON, object, out)
}

// DryRun is [Client.Create] with every check of the server's, but nothing stored.
func (c *Client) DryRun(ctx context.Context, path string, object, out any) error {
	return send(ctx, c.Request(http.MethodPost, path).Param("dryRun", metav1.DryRunAll), runtime.ContentTypeJSON, object, out)
}

// Update replaces an object, unless it has changed since it was read.
func (c *Client) Update(ctx context.Context, path string, object any) error {
	return send(ctx, c.Request(http.MethodPut, path), runtime.ContentTypeJSON, object, nil)
}

// Patch changes one object.
func (c *Client) Patch(ctx context.Context, path string, kind types.PatchType, patch any) error {
	return send(ctx, c.Request(http.MethodPatch, path), string(kind), patch, nil)
}

// Metadata are labels and annotations to set or, where nil, to remove.
type Metadata struct {
	Labels      map[string]*string `json:"labels,omitempty"`
	Annotations map[string]*string `json:"annotations,omitempty"`
}

// PatchMetadata changes an object's labels and annotations, and nothing else.
func (c *Client) PatchMetadata(ctx context.Context, path string, m Metadata) error {
	return c.Patch(ctx, path, types.MergePatchType, map[string]Metadata{"metadata": m})
}

// Delete deletes an object, and leaves its dependents to the garbage collector.
func (c *Client) Delete(ctx context.Context, path string) error {
	return Do(ctx, c.Request(http.MethodDelete, path).Param("propagationPolicy", string(metav1.DeletePropagationBackground)), nil)
}

// The paths of all Nodes, and of the pods of all namespaces.
const (
	Nodes = "/api/v1/nodes"
	Pods  = "/api/v1/pods"
)

// NodePath returns the path of a Node.
func NodePath(name string) string { return Nodes + "/" + name }

// PodPath returns the path of a pod, or for "" that of its namespace's pods.
func PodPath(namespace, name string) string {
	return path.Join("/api/v1/namespaces", namespace, "pods", name)
}

// Node reads one Node. The name may be anybody's text: one that would lead to another path is refused.
func (c *Client) Node(ctx context.Context, name string) (*corev1.Node, error) {
	node := new(corev1.Node)
	return node, Do(ctx, c.read("/api/v1", node).Resource("nodes").Name(name), node)
}

// Pod reads one pod, and treats names as [Client.Node] does.
func (c *Client) Pod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	pod := new(corev1.Pod)
	return pod, Do(ctx, c.read("/api/v1", pod).Namespace(namespace).Resource("pods").Name(name), pod)
}

// DeletePod deletes a pod, unless it has changed since it was read. With no resource version, only its UID must match.
func (c *Client) DeletePod(ctx context.Context, pod *corev1.Pod) error {
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID}}
	if pod.ResourceVersion != "" {
		options.Preconditions.ResourceVersion = &pod.ResourceVersion
	}
	return send(ctx, c.Request(http.MethodDelete, PodPath(pod.Namespace, pod.Name)), runtime.ContentTypeJSON, options, nil)
}

// Bind puts a pod on a node, as a scheduler does. Admission policies see manager as the request's field manager.
func (c *Client) Bind(ctx context.Context, pod *corev1.Pod, node, manager string) error {
	r := c.Request(http.MethodPost, PodPath(pod.Namespace, pod.Name)+"/binding").Param("fieldManager", manager)
	return send(ctx, r, runtime.ContentTypeJSON, Binding(pod, node), nil)
}

// Binding returns what [Client.Bind] sends.
func Binding(pod *corev1.Pod, node string) corev1.Binding {
	return corev1.Binding{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Binding"},
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Target:     corev1.ObjectReference{Kind: "Node", Name: node},
	}
}
