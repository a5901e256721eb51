package rollout

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/kube"
)

// This file is the API server of a world. It is called in memory, so tests run on synctest's clock.

// A line is one run's connection.
type line struct {
	*world
	// lives is how many changes the run has left, or below zero no limit. After the last, kill is called.
	lives int
	kill  context.CancelFunc
	// cutUntil is a time until which this run alone cannot reach the server.
	cutUntil time.Time
}

func (l *line) client() *kube.Client {
	client, err := kube.New(&rest.Config{Host: "http://cluster.invalid", Transport: l})
	if err != nil {
		l.t.Fatal(err)
	}
	return client
}

func (l *line) RoundTrip(r *http.Request) (*http.Response, error) {
	var body []byte
	if r.Body != nil {
		body, _ = io.ReadAll(r.Body)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.catchUp()
	if now := time.Now(); l.lives == 0 || now.Before(l.awayUntil) || now.Before(l.cutUntil) {
		return nil, errors.New("connection refused")
	}
	l.requests++
	status, answer := l.serve(r, body)
	if r.Method != http.MethodGet && status == http.StatusOK && !r.URL.Query().Has("dryRun") && !strings.Contains(r.URL.Path, "/leases") {
		l.writes = append(l.writes, r.Method+" "+r.URL.Path)
		l.checkInvariants()
		// The pods that ask a node change nothing, and would be most of a sweep.
		if !strings.Contains(r.URL.Path+string(body), "reroot-doctor") {
			l.lives--
		}
		if l.lives == 0 {
			l.kill()
			return nil, errors.New("killed")
		} else if len(l.writes) == l.awayAt {
			l.awayUntil = time.Now().Add(40 * time.Second)
			return nil, errors.New("connection reset")
		}
	}
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	if text, ok := answer.(string); ok {
		_, _ = w.WriteString(text)
	} else {
		_ = json.NewEncoder(w).Encode(answer)
	}
	return w.Result(), nil
}

func refusal(code int, reason metav1.StatusReason, message string) (int, any) {
	return code, metav1.Status{TypeMeta: metav1.TypeMeta{Kind: "Status", APIVersion: "v1"}, Status: metav1.StatusFailure, Code: int32(code), Reason: reason, Message: message}
}

func notFound() (int, any) {
	return refusal(http.StatusNotFound, metav1.StatusReasonNotFound, "not found")
}

func decode[T any](body []byte) (out T) {
	if err := json.Unmarshal(body, &out); err != nil {
		panic(err)
	}
	return out
}

// page returns those of count items that a request asks for. item returns nil for one that is not selected.
func page(r *http.Request, count int, item func(int) any) (int, any) {
	i, _ := strconv.Atoi(r.URL.Query().Get("continue"))
	limit, _ := strconv.Atoi(r.URL.Query().Get("limit"))
	var list struct {
		Metadata metav1.ListMeta `json:"metadata"`
		Items    []any           `json:"items"`
	}
	for ; i < count && len(list.Items) < cmp.Or(limit, count); i++ {
		if object := item(i); object != nil {
			list.Items = append(list.Items, object)
		}
	}
	if i < count {
		list.Metadata.Continue = strconv.Itoa(i)
	}
	return http.StatusOK, list
}

func (w *world) serve(r *http.Request, body []byte) (int, any) {
	at := r.URL.Path
	parts := strings.Split(strings.TrimPrefix(at, "/api/v1/"), "/")
	if w.forbidden != "" && strings.Contains(at, w.forbidden) {
		return refusal(http.StatusForbidden, metav1.StatusReasonForbidden, "forbidden")
	}
	switch {
	case at == kube.Nodes:
		return page(r, len(w.nodes), func(i int) any { return w.nodeObject(w.nodes[i]) })
	case parts[0] == "nodes" || strings.Contains(at, "/csinodes/"):
		return w.serveNode(r, body)
	case at == kube.Pods:
		return w.listPods(r, "")
	case parts[0] == "namespaces" && len(parts) > 2 && parts[2] == "pods":
		return w.servePod(r, body, parts[1], append(parts[3:], "", ""))
	case strings.HasSuffix(at, "/poddisruptionbudgets"):
		return page(r, 1+w.moreBudgets, func(int) any { return w.budget() })
	case at == "/apis/apps/v1/daemonsets":
		sets := slices.DeleteFunc(slices.Clone(w.makers), func(m *maker) bool { return m.kind != "DaemonSet" })
		return page(r, len(sets), func(i int) any {
			return map[string]any{"metadata": metav1.ObjectMeta{Namespace: sets[i].template.Namespace, Name: sets[i].name}, "spec": map[string]any{"template": sets[i].template}}
		})
	}
	return w.serveStored(r, body)
}

// serveStored keeps any other object as it is given.
func (w *world) serveStored(r *http.Request, body []byte) (int, any) {
	at := r.URL.Path
	var given map[string]any
	var meta metav1.ObjectMeta
	if r.Method == http.MethodPost || r.Method == http.MethodPut {
		given, meta = decode[map[string]any](body), decode[metav1.PartialObjectMetadata](body).ObjectMeta
	}
	if r.Method == http.MethodPost {
		at += "/" + meta.Name
	}
	old, exists := w.stored[at]
	switch {
	case r.URL.Query().Has("limit"):
		keys := slices.Sorted(maps.Keys(w.stored))
		return page(r, len(keys), func(i int) any {
			if path.Dir(keys[i]) != at {
				return nil
			}
			return json.RawMessage(w.stored[keys[i]])
		})
	case r.Method == http.MethodPost && exists:
		return refusal(http.StatusConflict, metav1.StatusReasonAlreadyExists, "exists")
	case r.Method != http.MethodPost && !exists:
		return notFound()
	case r.Method == http.MethodGet:
		return http.StatusOK, old
	case r.Method == http.MethodDelete:
		delete(w.stored, at)
		w.pods = slices.DeleteFunc(w.pods, func(p *pod) bool { return p.Labels[layouts.MoveMark] == path.Base(at) })
		return http.StatusOK, old
	case meta.ResourceVersion != "" && meta.ResourceVersion != decode[metav1.PartialObjectMetadata]([]byte(old)).ResourceVersion:
		return refusal(http.StatusConflict, metav1.StatusReasonConflict, "changed")
	case r.URL.Query().Has("dryRun"):
		return http.StatusOK, given
	}
	w.serial++
	given["metadata"].(map[string]any)["resourceVersion"] = strconv.Itoa(w.serial)
	text, _ := json.Marshal(given)
	w.stored[at], w.storedAt[at] = string(text), w.ticks
	if path.Base(path.Dir(at)) == "jobs" {
		if job := decode[batchv1.Job](body); job.Spec.Parallelism == nil {
			job.Spec.Template.Namespace, job.Spec.Template.Name = path.Base(path.Dir(path.Dir(at))), job.Name+"-pod"
			w.add(corev1.Pod{ObjectMeta: job.Spec.Template.ObjectMeta, Spec: job.Spec.Template.Spec})
		}
	}
	return http.StatusOK, given
}

func (w *world) nodeObject(n *machine) corev1.Node {
	node := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.name, Labels: n.labels, Annotations: maps.Clone(n.annotations)}}
	node.Spec.Unschedulable = n.cordoned
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: cmp.Or(n.ready, corev1.ConditionTrue)}}
	node.Status.Allocatable = corev1.ResourceList{widget: *resource.NewQuantity(n.widgets, resource.DecimalSI)}
	if w.hooked && n.published != "" {
		node.Annotations[layouts.LayoutAnnotation] = layoutText(n.published)
	}
	return node
}

func (w *world) serveNode(r *http.Request, body []byte) (int, any) {
	name, proxied := strings.CutSuffix(r.URL.Path, "/proxy/debug/pprof/cmdline")
	n, csi := w.machine(path.Base(name)), strings.Contains(name, "/csinodes/")
	switch {
	case n == nil:
		return notFound()
	case proxied:
		return http.StatusOK, "kubelet\x00--root-dir=" + n.at.Root
	case csi && r.Method == http.MethodPatch:
		n.listed = n.listed && !strings.Contains(string(body), `{"$patch":"delete","name":"`+driverName+`"}`)
	case csi && n.listed:
		return http.StatusOK, `{"spec": {"drivers": [{"name": "` + driverName + `"}]}}`
	case r.Method == http.MethodPatch:
		patch := decode[struct {
			Metadata kube.Metadata
			Spec     struct{ Unschedulable *bool }
		}](body)
		for key, value := range patch.Metadata.Annotations {
			if delete(n.annotations, key); value != nil {
				n.annotations[key] = *value
			}
		}
		n.cordoned = *cmp.Or(patch.Spec.Unschedulable, &n.cordoned)
	case !csi:
		return http.StatusOK, w.nodeObject(n)
	}
	return http.StatusOK, "{}"
}

func (w *world) listPods(r *http.Request, namespace string) (int, any) {
	byLabel, _ := labels.Parse(r.URL.Query().Get("labelSelector"))
	byField := fields.ParseSelectorOrDie(r.URL.Query().Get("fieldSelector"))
	return page(r, len(w.pods), func(i int) any {
		p := w.pods[i]
		if cmp.Or(namespace, p.Namespace) != p.Namespace || !byLabel.Matches(labels.Set(p.Labels)) ||
			!byField.Matches(fields.Set{"spec.nodeName": p.Spec.NodeName, "status.phase": string(p.Status.Phase)}) {
			return nil
		}
		return &p.Pod
	})
}

// servePod takes the rest of the path: a pod's name and a subresource, either of which may be "".
func (w *world) servePod(r *http.Request, body []byte, namespace string, rest []string) (int, any) {
	p, dry := w.pod(namespace+"/"+rest[0]), r.URL.Query().Has("dryRun")
	if rest[1] == "binding" {
		if node := decode[corev1.Binding](body).Target.Name; w.fenceHolds(node) && r.URL.Query().Get("fieldManager") != usher {
			return refusal(http.StatusForbidden, metav1.StatusReasonForbidden, fmt.Sprintf("ValidatingAdmissionPolicy '%s' denied request", layouts.FenceName(node)))
		} else if p != nil && !dry {
			w.bind(p, w.machine(node))
		}
	}
	switch {
	case rest[0] == "" && r.Method == http.MethodGet:
		return w.listPods(r, namespace)
	case rest[0] == "" && dry:
	case rest[0] == "":
		made := decode[corev1.Pod](body)
		made.Namespace = namespace
		w.run(w.add(made))
		w.asking++
		w.mostAsking = max(w.mostAsking, w.asking)
	case p == nil:
		return notFound()
	case rest[1] == "log":
		return http.StatusOK, p.log
	case rest[1] == "eviction":
		return w.evict(p, dry)
	case r.Method == http.MethodDelete:
		if isErrand(&p.Pod) {
			w.asking--
		} else if p.Spec.NodeName != "" {
			w.t.Errorf("pod %s is deleted, and not evicted", p.Name)
		}
		w.drop(p)
	case r.Method == http.MethodGet:
		return http.StatusOK, &p.Pod
	}
	return http.StatusOK, "{}"
}

// budget covers the pods of the maker "store".
func (w *world) budget() policyv1.PodDisruptionBudget {
	b := policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "apps", Name: "store"}}
	b.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "store"}}
	for _, p := range w.pods {
		if p.Labels["app"] == "store" && isReady(&p.Pod) {
			b.Status.CurrentHealthy++
		}
	}
	b.Status.ExpectedPods = int32(len(w.nodes))
	b.Status.DesiredHealthy = b.Status.ExpectedPods - w.mayBeAway
	b.Status.DisruptionsAllowed = max(b.Status.CurrentHealthy-b.Status.DesiredHealthy, 0)
	return b
}
