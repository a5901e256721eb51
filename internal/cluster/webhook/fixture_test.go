package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/kubelet"
)

const (
	standard = kubelet.DefaultRoot
	k0s      = "/var/lib/k0s/kubelet"

	// The specs of stock pods. The first volume of each shows the root that it is for.
	driver = `
containers:
  - name: driver
    image: driver.example/driver:1
    args: [--endpoint=unix:///csi/csi.sock]
    securityContext: {privileged: true}
    volumeMounts:
      - {name: socket, mountPath: /csi}
      - {name: pods, mountPath: /var/lib/kubelet/pods, mountPropagation: Bidirectional}
  - name: registrar
    image: driver.example/registrar:1
    args: [--csi-address=/csi/csi.sock, --kubelet-registration-path=/var/lib/kubelet/plugins/disk/csi.sock]
    volumeMounts: [{name: socket, mountPath: /csi}, {name: registry, mountPath: /registration}]
volumes:
  - {name: pods, hostPath: {path: /var/lib/kubelet/pods}}
  - {name: socket, hostPath: {path: /var/lib/kubelet/plugins/disk}}
  - {name: registry, hostPath: {path: /var/lib/kubelet/plugins_registry}}
`
	backup = `
containers: [{name: backup, image: backup, volumeMounts: [{name: pods, mountPath: /host_pods}]}]
volumes: [{name: pods, hostPath: {path: /var/lib/kubelet/pods}}]
`
	devicePlugin = `
containers: [{name: plugin, image: plugin, volumeMounts: [{name: sockets, mountPath: /var/lib/kubelet/device-plugins}]}]
volumes: [{name: sockets, hostPath: {path: /var/lib/kubelet/device-plugins}}]
`
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func podOf(spec string) *corev1.Pod {
	pod := &corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: metav1.ObjectMeta{Namespace: "addons", Name: "pod", UID: "uid"}}
	if err := yaml.UnmarshalStrict([]byte(spec), &pod.Spec); err != nil {
		panic(err)
	}
	return pod
}

// forNode is what the DaemonSet controller adds to a spec.
func forNode(name string) string {
	return affinity("{matchFields: [{key: metadata.name, operator: In, values: [" + name + "]}]}")
}

func affinity(terms string) string {
	return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + terms + "]}}}\n"
}

// nodeOf returns a Node as its agent leaves it, or one with no agent for the root "".
func nodeOf(name, root string, labels ...string) *corev1.Node {
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}, Annotations: map[string]string{}}}
	for i := 0; i < len(labels); i += 2 {
		n.Labels[labels[i]] = labels[i+1]
	}
	if root != "" {
		layout := must(kubelet.ForRoot(root))
		n.Annotations[layouts.LayoutAnnotation], n.Labels[layouts.HashLabel] = must(layouts.EncodeLayout(layout)), layouts.HashLayout(layout)
	}
	return n
}

// handlerFor returns a handler with a live cache of these nodes, and no API server.
func handlerFor(nodes ...*corev1.Node) *handler {
	cache := &nodeCache{index: map[string]int{}, fetch: func(_ context.Context, name string) (*corev1.Node, error) {
		for _, n := range nodes {
			if n.Name == name {
				return n, nil
			}
		}
		return nil, errors.New("not found")
	}}
	for _, n := range nodes {
		cache.put(n)
	}
	cache.live.Store(true)
	return newHandler(&fixer{nodes: cache}, slog.New(slog.DiscardHandler), newMetrics())
}

func reviewOf(pod *corev1.Pod) []byte {
	return fmt.Appendf(nil, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1","operation":"CREATE",`+
		`"kind":{"version":"v1","kind":"Pod"},"object":%s}}`, must(json.Marshal(pod)))
}

func post(h *handler, body []byte) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/mutate", bytes.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	h.ServeHTTP(w, r)
	return w
}

// admit returns the pod as the API server would store it, or nil if it is denied.
func admit(t *testing.T, h *handler, pod *corev1.Pod) (*corev1.Pod, *admissionv1.AdmissionResponse) {
	t.Helper()
	w := post(h, reviewOf(pod))
	var review admissionv1.AdmissionReview
	if err := json.Unmarshal(w.Body.Bytes(), &review); err != nil || review.Response.UID != "1" {
		t.Fatalf("status %d: %s", w.Code, w.Body)
	}
	if !review.Response.Allowed {
		return nil, review.Response
	}
	text := must(json.Marshal(pod))
	if review.Response.Patch != nil {
		text = must(must(jsonpatch.DecodePatch(review.Response.Patch)).Apply(text))
	}
	stored := new(corev1.Pod)
	if err := yaml.UnmarshalStrict(text, stored); err != nil {
		t.Fatal(err)
	}
	return stored, review.Response
}
