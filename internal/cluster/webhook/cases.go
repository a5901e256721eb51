package webhook

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/object"
)

// A cause is what is the matter with a pod. It is also a metric's label.
type cause string

const (
	waiting     cause = "waiting"
	neverFixed  cause = "never-mended"
	earlierRoot cause = "earlier-root"
)

// A trouble is a cause and the Event that tells of it. The zero value is none.
type trouble struct {
	cause           cause
	reason, message string
	// recheck, if set, is how soon the pod needs another look though nothing changes.
	recheck time.Duration
}

// reminder is how often an Event is made anew, since they expire, by default after an hour.
const reminder = 20 * time.Minute

// A caseload is the pods that one loop has trouble with. It keeps their names
// and reads each afresh before acting, so memory does not follow pods' size.
//
// Both replicas run the loops, with no leader: every write is conditional on
// the pod being as it was read, and an Event's name follows from what it says.
type caseload struct {
	client *kube.Client
	log    *slog.Logger
	// tend does what it can for a pod, and returns what is still wrong.
	tend  func(context.Context, *corev1.Pod) (trouble, error)
	queue workqueue.TypedRateLimitingInterface[types.NamespacedName]

	mu   sync.Mutex
	pods map[types.NamespacedName]podCase
}

type podCase struct {
	// node is empty if the pod could go to several.
	node  string
	cause cause
	// event was made at told.
	event string
	told  time.Time
}

func newQueue[T comparable]() workqueue.TypedRateLimitingInterface[T] {
	return workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[T](250*time.Millisecond, time.Minute))
}

// work handles a queue's items, and retries those that fail, until ctx ends.
func work[T comparable](ctx context.Context, log *slog.Logger, queue workqueue.TypedRateLimitingInterface[T], handle func(context.Context, T) error) {
	context.AfterFunc(ctx, queue.ShutDown)
	for item, over := queue.Get(); !over && ctx.Err() == nil; item, over = queue.Get() {
		limited, cancel := context.WithTimeout(ctx, 5*time.Minute)
		if err := handle(limited, item); err == nil {
			queue.Forget(item)
		} else if ctx.Err() == nil {
			log.Warn("will try again", "item", fmt.Sprint(item), "error", err)
			queue.AddRateLimited(item)
		}
		cancel()
		queue.Done(item)
	}
}

func newCaseload(client *kube.Client, log *slog.Logger, tend func(context.Context, *corev1.Pod) (trouble, error)) *caseload {
	return &caseload{client: client, log: log, tend: tend, queue: newQueue[types.NamespacedName](), pods: map[types.NamespacedName]podCase{}}
}

// notice queues a pod that is in trouble, or was.
func (c *caseload) notice(pod *corev1.Pod, troubled bool) {
	key := types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
	c.mu.Lock()
	defer c.mu.Unlock()
	if known, open := c.pods[key]; open || troubled {
		known.node = placementOf(&pod.Spec).onlyNode()
		c.pods[key] = known
		c.queue.Add(key)
	}
}

// reopen queues the pods that may be on a node, or all of them for "".
func (c *caseload) reopen(node string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, known := range c.pods {
		if node == "" || known.node == "" || known.node == node {
			c.queue.Add(key)
		}
	}
}

func (c *caseload) count(of cause) (count int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, known := range c.pods {
		if known.cause == of {
			count++
		}
	}
	return count
}

func (c *caseload) run(ctx context.Context) { work(ctx, c.log, c.queue, c.handle) }

func (c *caseload) handle(ctx context.Context, key types.NamespacedName) error {
	var t trouble
	pod, err := c.client.Pod(ctx, key.Namespace, key.Name)
	if err == nil {
		t, err = c.tend(ctx, pod)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}

	c.mu.Lock()
	known := c.pods[key]
	if t.cause == "" {
		delete(c.pods, key)
		c.mu.Unlock()
		return nil
	}
	known.node, known.cause = placementOf(&pod.Spec).onlyNode(), t.cause
	c.pods[key] = known
	c.mu.Unlock()
	c.queue.AddAfter(key, min(cmp.Or(t.recheck, reminder), reminder))

	event := eventOf(pod, t)
	if event.Name == known.event && time.Since(known.told) < reminder/2 {
		return nil
	}
	err = c.client.Create(ctx, "/api/v1/namespaces/"+pod.Namespace+"/events", event, nil)
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("recording an Event: %w", err)
	}
	if event.Name != known.event {
		c.log.Warn(t.message, "reason", t.reason, "namespace", pod.Namespace, "pod", pod.Name)
	}
	known.event, known.told = event.Name, time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pods[key] = known
	return nil
}

func eventOf(pod *corev1.Pod, t trouble) *corev1.Event {
	sum := sha256.Sum256([]byte(string(pod.UID) + t.message))
	now := metav1.Now()
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: pod.Namespace, Name: fmt.Sprintf("reroot.%x", sum[:12])},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Type:           corev1.EventTypeWarning, Reason: t.reason, Message: shorten(t.message, 1024),
		Source: corev1.EventSource{Component: "reroot"}, Count: 1, FirstTimestamp: now, LastTimestamp: now,
	}
}

// textOf returns what the engine reads of a pod, as JSON.
func textOf(meta metav1.ObjectMeta, spec *corev1.PodSpec) ([]byte, error) {
	return json.Marshal(corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Name: meta.Name, Namespace: meta.Namespace, Labels: meta.Labels, Annotations: meta.Annotations},
		Spec:       *spec,
	})
}

// TreeOf returns a pod, or a pod template, as the engine reads it.
func TreeOf(meta metav1.ObjectMeta, spec *corev1.PodSpec) (*object.Node, error) {
	text, err := textOf(meta, spec)
	if err != nil {
		return nil, err
	}
	return object.ParseJSON(text)
}

// deleteCommand is safe to paste: the names of pods and namespaces hold nothing that a shell reads.
func deleteCommand(pod *corev1.Pod) string {
	return "kubectl delete pod -n " + pod.Namespace + " " + pod.Name
}
