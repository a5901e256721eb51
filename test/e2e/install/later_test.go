package install_test

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/reroot-project/reroot/test/lab"
)

// serveInjector runs a webhook that gives each pod labelled "inject" the JSON Patch in its
// annotation "patch". It returns the text of a configuration for it, by name.
func (c *cluster) serveInjector(t *testing.T) func(name string) string {
	listener, err := c.Listen()
	check(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		var pod corev1.Pod
		if json.NewDecoder(r.Body).Decode(&review) != nil || json.Unmarshal(review.Request.Object.Raw, &pod) != nil {
			http.Error(w, "no review of a pod", http.StatusBadRequest)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, Patch: []byte(pod.Annotations["patch"]), PatchType: new(admissionv1.PatchTypeJSONPatch),
		}
		_ = json.NewEncoder(w).Encode(review)
	})}}
	server.StartTLS()
	t.Cleanup(server.Close)
	bundle := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	return func(name string) string {
		return fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: %s}
webhooks:
  - name: injector.lab.test
    clientConfig: {url: %q, caBundle: %s}
    admissionReviewVersions: [v1]
    sideEffects: None
    objectSelector: {matchExpressions: [{key: inject, operator: Exists}]}
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
`, name, server.URL, bundle)
	}
}

// injected returns a pod that the injector gives the containers and volumes of another spec.
func injected(t *testing.T, name, spec, added string) *corev1.Pod {
	pod, more := podOf(t, name, spec+"nodeName: k0s"), podOf(t, name, added).Spec
	more.Containers[0].Name, more.Containers[0].VolumeMounts[0].Name, more.Volumes[0].Name = "added", "added", "added"
	patch, err := json.Marshal([]map[string]any{
		{"op": "add", "path": "/spec/containers/-", "value": more.Containers[0]},
		{"op": "add", "path": "/spec/volumes/-", "value": more.Volumes[0]},
	})
	check(t, err)
	pod.Labels, pod.Annotations = map[string]string{"inject": name}, map[string]string{"patch": string(patch)}
	return pod
}

func (c *cluster) laterWebhooks(t *testing.T) {
	c.needWebhook(t)
	injector := c.serveInjector(t)
	const ordinary = "containers: [{name: c}]\nvolumes: [{name: e, emptyDir: {}}]\n"
	pod := injected(t, "sidecar", ordinary, readerSpec)
	// addedUnder is nil if the pod gets one more volume, under this root.
	addedUnder := func(root string, pod *corev1.Pod) error {
		stored, err := c.dryRun(pod)
		if err != nil {
			return err
		}
		if err := same(len(stored.Spec.Containers), 2); err != nil {
			return err
		}
		return has(stored.Spec.Volumes[slices.IndexFunc(stored.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == "added" })].HostPath, root+"/")
	}

	// One webhook sorts after both of reroot's. The Event says what helps.
	c.Apply(t, injector("zzzzz-sidecars"))
	lab.Until(t, "the injector", func() error { return addedUnder(lab.DefaultRoot, pod) })
	_, err := c.create(pod, "")
	check(t, err)
	c.waitEvent(t, pod.Name, "is wrong for node k0s")
	event := c.Events(t, pod.Name)
	if err := has(event, "a name that sorts before zzzz-reroot"); err != nil {
		t.Error(err)
	}
	c.Delete(t, injector("zzzzz-sidecars"))
	c.Apply(t, injector("sidecars"))
	t.Cleanup(func() { c.Delete(t, injector("sidecars")) })
	c.Run(t, "sh", "-c", regexp.MustCompile(`kubectl delete pod -n \w+ \w+`).FindString(event))
	lab.Until(t, "the renamed injector", func() error { return addedUnder("", pod) })

	// The second of these is sent to neither of the first two webhooks once it has its registrar.
	check(t, errors.Join(addedUnder(lab.K0s.Root, pod), addedUnder(lab.K0s.Root, injected(t, "becomes-a-driver", readerSpec, driverSpec))))
	_, err = c.create(pod, "")
	check(t, err)
	c.nodes[0].WaitPod(t, "inject=sidecar")
	c.Kubectl(t, "exec", pod.Name, "-c", "added", "--", "test", "-S", "/sockets/kubelet.sock")
}
