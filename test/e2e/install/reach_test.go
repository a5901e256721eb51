package install_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/reroot-project/reroot/test/lab"
)

type sample struct {
	Class string
	Pod   *corev1.Pod
}

func samples(t *testing.T) []sample {
	text, err := os.ReadFile("testdata/pods.yaml")
	check(t, err)
	var classes map[string]map[string]string
	check(t, yaml.UnmarshalStrict(text, &classes))
	// Reading a megabyte of arguments must not overrun CEL's budget, which would refuse the pod.
	huge := podOf(t, "huge", classes["none"]["log-shipper"])
	huge.Spec.Containers[0].Args = []string{strings.Repeat("x", 1<<20)}
	all := []sample{{"large", huge}}
	for class, specs := range classes {
		for name, spec := range specs {
			all = append(all, sample{class, podOf(t, name, spec)})
		}
	}
	return all
}

// review calls a replica directly, past the match conditions.
func (c *cluster) review(replica corev1.Pod, body []byte) ([]byte, error) {
	return send(c.direct, "https://"+replica.Status.PodIP+":9443/mutate", body)
}

func reviewOf(t testing.TB, pod *corev1.Pod) []byte {
	text, err := json.Marshal(pod)
	check(t, err)
	return fmt.Appendf(nil, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1","operation":"CREATE","kind":{"kind":"Pod"},"object":%s}}`, text)
}

func (c *cluster) matching(t *testing.T) {
	replicas := c.replicas(t)
	reviews := func() float64 {
		return c.metric(t, replicas[0], "reroot_reviews_total") + c.metric(t, replicas[1], "reroot_reviews_total")
	}
	for _, sample := range samples(t) {
		sample.Pod.Spec.NodeName = "k0s"
		before := reviews()
		stored, err := c.dryRun(sample.Pod)
		if wanted := sample.Class != "none"; err == nil {
			err = errors.Join(same(isFixed(stored), wanted && sample.Class != "large"), same(reviews() > before, wanted))
		}
		if err != nil {
			t.Errorf("%s: %v", sample.Pod.Name, err)
		}
	}

	t.Run("corpus", func(t *testing.T) {
		fixed := 0
		for _, pod := range corpusPods(t) {
			answer, err := c.review(replicas[0], reviewOf(t, pod))
			check(t, err)
			if !bytes.Contains(answer, []byte(`"patch"`)) {
				continue
			}
			fixed++
			if err := c.fixes(pod); err != nil {
				t.Errorf("a replica would edit it, but: %v", err)
			}
		}
		t.Logf("%d pods are fixed", fixed)
		check(t, same(fixed >= 30, true))
	})
}

// corpusPods returns a pod for k0s from each workload of the real add-ons in the corpus.
func corpusPods(t *testing.T) (pods []*corev1.Pod) {
	files, err := filepath.Glob(filepath.Join(lab.Corpus(t), "*", "default.yaml"))
	check(t, err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		check(t, err)
		for documents := kubeyaml.NewYAMLToJSONDecoder(bytes.NewReader(text)); ; {
			var document json.RawMessage
			if err := documents.Decode(&document); errors.Is(err, io.EOF) {
				break
			}
			var workload appsv1.Deployment
			if json.Unmarshal(document, &workload) != nil || workload.Spec.Template.Spec.Containers == nil {
				continue
			}
			pod := podOf(t, strings.ReplaceAll(filepath.Base(filepath.Dir(file)), ".", "-"), "")
			pod.Spec = workload.Spec.Template.Spec
			// What the pod refers to is not in this cluster.
			pod.Spec.NodeName, pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount, pod.Spec.PriorityClassName, pod.Spec.RuntimeClassName = "k0s", "", "", "", nil
			pods = append(pods, pod)
		}
	}
	return pods
}

func (c *cluster) optingOut(t *testing.T) {
	annotated, elsewhere := podOf(t, "annotated", driverSpec+"nodeName: k0s"), podOf(t, "elsewhere", driverSpec+"nodeName: k0s")
	annotated.Annotations, elsewhere.Namespace = map[string]string{"reroot/ignore": "true"}, "kube-public"
	c.Kubectl(t, "label", "namespace", elsewhere.Namespace, "reroot/ignore=true")
	lab.Until(t, "the namespace to opt out", func() error { return has(c.fixes(elsewhere), "is not fixed") })
	for _, pod := range []*corev1.Pod{annotated, elsewhere} {
		stored, err := c.create(pod, "")
		check(t, err)
		check(t, same(isFixed(stored), false))
	}
	// Only the one whose exemption ends is reported.
	c.Kubectl(t, "label", "namespace", elsewhere.Namespace, "reroot/ignore-")
	c.waitEvent(t, elsewhere.Name, "The pod was not fixed")
	c.waitMetric(t, "reroot_unmended_pods", 1)
	c.Kubectl(t, "label", "namespace", elsewhere.Namespace, "reroot/ignore=true")
	c.waitMetric(t, "reroot_unmended_pods", 0)
	c.Kubectl(t, "delete", "pods", "-A", "--field-selector", "metadata.name="+annotated.Name)
	c.Kubectl(t, "delete", "pods", "-A", "--field-selector", "metadata.name="+elsewhere.Name)
}

// policiesApply shows that reroot gets a pod no path that its author could not have asked for.
func (c *cluster) policiesApply(t *testing.T) {
	const policy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: scratch-only}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  matchConditions: [{name: tenant, expression: "object.metadata.name == 'tenant'"}]
  validations: [{expression: "object.spec.volumes.all(v, !has(v.hostPath) || v.hostPath.path.startsWith('/scratch/'))"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: scratch-only}
spec: {policyName: scratch-only, validationActions: [Deny]}
`
	pod := podOf(t, "tenant", strings.ReplaceAll(driverSpec, lab.DefaultRoot, "/scratch")+"nodeName: k0s")
	check(t, c.fixes(pod))
	c.Apply(t, policy)
	lab.Until(t, "the policy to refuse the fixed pod", func() error { return has(c.fixes(pod), "scratch-only") })
	pod.Annotations = map[string]string{"reroot/ignore": "true"}
	_, err := c.dryRun(pod)
	check(t, err)
}

// accounts makes dry runs with tokens such as the pods have.
func (c *cluster) accounts(t *testing.T) {
	as := func(account string, pod corev1.Pod) func(want string, args ...string) {
		token := c.Kubectl(t, "create", "token", account, "-n", namespace, "--bound-object-kind", "Pod", "--bound-object-name", pod.Name)
		return func(want string, args ...string) {
			t.Helper()
			connection := []string{"--kubeconfig", os.DevNull, "--server", "https://" + lab.APIServer, "--certificate-authority", c.Dir + "/ca.crt", "--token", token}
			got := c.TryKubectl(t, append(connection, args...)...)
			if err := errors.Join(same(got.Code == 0, want == ""), has(got.Stderr, want)); err != nil {
				t.Errorf("%s, %v: %v %s", account, args, err, got.Stderr)
			}
		}
	}
	patch := func(kind, name, patch string) []string {
		return []string{"patch", kind, name, "--dry-run=server", "-p", patch}
	}
	annotate := func(key string) string { return `{"metadata": {"annotations": {"` + key + `": "/x"}}}` }
	driver := c.k0s().WaitPod(t, drivers).Name

	agent := as("reroot-agent", c.k0s().WaitPod(t, agents))
	agent("cannot get resource", "get", "--raw", "/api/v1/nodes/k0s/proxy/pods")
	agent("", patch("node", "k0s", annotate("reroot/layout"))...)
	agent("only the Node that it runs on", patch("node", "microk8s", annotate("reroot/layout"))...)
	for _, change := range []string{
		annotate("reroot/layout-override"), `{"spec": {"unschedulable": true}}`, `{"metadata": {"finalizers": ["a.example/b"]}}`,
		`{"metadata": {"labels": {"kubernetes.io/os": null}}}`, `{"metadata": {"labels": {"kubernetes.io/os": "other"}}}`,
	} {
		agent("may change only", patch("node", "k0s", change)...)
	}

	c.createGated(t, "waiting")
	webhook := as("reroot-webhook", c.replicas(t)[0])
	webhook("cannot list resource", "get", "secrets", "-n", namespace)
	webhook("may change only", patch("node", "k0s", annotate("reroot/layout"))...)
	webhook("only a pod that waits", "delete", "pod", driver, "--dry-run=server")
	webhook("only a pod that waits", patch("pod", driver, annotate("a"))...)
	webhook("only lift its gate", patch("pod", "waiting", `{"spec": {"schedulingGates": null, "containers": [{"name": "c", "image": "other"}]}}`)...)
	webhook("", patch("pod", "waiting", `{"spec": {"schedulingGates": null}}`)...)
	webhook("only the caBundle", patch("mutatingwebhookconfiguration", "reroot", `{"webhooks": [{"name": "csi.reroot.invalid", "matchConditions": null}]}`)...)
	c.Kubectl(t, "delete", "pod", "waiting")
}

func (c *cluster) badReviews(t *testing.T) {
	replica := c.replicas(t)[0]
	for want, body := range map[string]string{
		"400 Bad Request: reroot: reading the review":                 `{"request":`,
		"413 Request Entity Too Large: reroot: the review holds more": "[" + strings.Repeat("0,", 1<<20) + "0]",
	} {
		_, err := c.review(replica, []byte(body))
		check(t, has(err, want))
	}
	// The server may hang up before all of this is sent, and the client then sees no answer.
	_, err := c.review(replica, make([]byte, 8<<20))
	check(t, same(err != nil, true))
	lab.Until(t, "the refusals to be logged", func() error { return has(c.Logs(replica, "webhook"), `"level":"WARN"`, "larger than 4 MiB") })
	check(t, same(c.metric(t, replica, `reroot_reviews_total{outcome="invalid"}`), 3))
}
