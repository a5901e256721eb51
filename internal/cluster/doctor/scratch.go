package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/rules"
)

// A scratch makes short-lived objects. Whoever creates one deletes it. In case
// this process is killed first, all belong to a Job that runs no pod: at its
// deadline the cluster deletes it, and they go with it.
type scratch struct {
	Options
	client *kube.Client
	name   string
	owners []metav1.OwnerReference
	// hush withdraws the message for an interrupt.
	hush func() bool
}

// writePatience bounds a write, which no interrupt may cut short: a create
// that is abandoned may land after the delete that was meant to undo it.
const writePatience = 30 * time.Second

// newScratch prepares for work that waits for at most this many timeouts in a row.
func newScratch(ctx context.Context, client *kube.Client, o Options, timeouts int) *scratch {
	s := &scratch{Options: o.withDefaults(client), client: client, name: "reroot-doctor-" + strings.ToLower(rand.Text()[:8])}
	s.hush = context.AfterFunc(ctx, func() { s.Say("deleting what this run made in the namespace %s", s.Namespace) })
	job := batchv1.Job{ObjectMeta: s.meta(s.name), Spec: batchv1.JobSpec{
		Parallelism:             new(int32(0)),
		ActiveDeadlineSeconds:   new(int64((time.Duration(timeouts+1) * s.Timeout).Seconds()) + 1),
		TTLSecondsAfterFinished: new(int32(0)),
		Template:                corev1.PodTemplateSpec{Spec: s.pod("").Spec},
	}}
	if err := s.create(ctx, s.jobs(), job, &job); err != nil {
		s.Say("if reroot is killed, what it made in the namespace %s will stay, under the label %s: %v", s.Namespace, kube.RunLabel, err)
	} else {
		s.owners = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: s.name, UID: job.UID}}
	}
	return s
}

func (s *scratch) close(ctx context.Context) {
	if s.hush(); s.owners != nil {
		s.remove(ctx, s.jobs()+"/"+s.name)
	}
}

func (s *scratch) jobs() string { return "/apis/batch/v1/namespaces/" + s.Namespace + "/jobs" }

func (s *scratch) path(resource string, name ...string) string {
	return strings.Join(append([]string{"/api/v1/namespaces", s.Namespace, resource}, name...), "/")
}

func (s *scratch) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: name, OwnerReferences: s.owners,
		Labels:      map[string]string{kube.RunLabel: s.name},
		Annotations: map[string]string{rules.IgnoreAnnotation: "true"},
	}
}

// pod returns a pod that runs reroot once with these arguments.
func (s *scratch) pod(name string, args ...string) corev1.Pod {
	return corev1.Pod{ObjectMeta: s.meta(name), Spec: s.podSpec(args...)}
}

func (o Options) podSpec(args ...string) corev1.PodSpec {
	var secrets []corev1.LocalObjectReference
	for _, secret := range o.PullSecrets {
		secrets = append(secrets, corev1.LocalObjectReference{Name: secret})
	}
	return corev1.PodSpec{
		ImagePullSecrets:              secrets,
		RestartPolicy:                 corev1.RestartPolicyNever,
		AutomountServiceAccountToken:  new(false),
		EnableServiceLinks:            new(false),
		TerminationGracePeriodSeconds: new(int64(1)),
		Containers: []corev1.Container{{
			Name: "reroot", Image: o.Image, ImagePullPolicy: corev1.PullIfNotPresent, Args: args,
			SecurityContext:          &corev1.SecurityContext{RunAsUser: new(int64(0))},
			TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		}},
	}
}

func (s *scratch) create(ctx context.Context, path string, object, out any) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writePatience)
	defer cancel()
	return s.client.Create(ctx, path, object, out)
}

// remove deletes an object, with its dependents, even when ctx has ended.
func (s *scratch) remove(ctx context.Context, path string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writePatience)
	defer cancel()
	if err := s.client.Delete(ctx, path); err != nil && !apierrors.IsNotFound(err) {
		s.Say("could not delete %s: %v", path, err)
	}
}

// awaitPod polls a pod until done says so, or it is clear that it will never run.
func (s *scratch) awaitPod(ctx context.Context, name string, done func(context.Context, corev1.Pod) (bool, error)) (corev1.Pod, error) {
	var last corev1.Pod
	err := kube.Wait(ctx, s.Timeout, func(ctx context.Context) (bool, error) {
		var pod corev1.Pod
		if err := s.client.Get(ctx, s.path("pods", name), &pod); apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			return false, err
		} else if err != nil {
			return false, nil // the API server may be back in time
		}
		last = pod
		if err := neverRuns(pod); err != nil {
			return false, err
		}
		return done(ctx, pod)
	})
	if errors.Is(err, kube.ErrTimeout) {
		if event := s.lastWarning(ctx, name); event != "" {
			err = fmt.Errorf("%w: %s", err, event)
		}
	}
	return last, err
}

// state returns that of a pod's own container, among any that were injected.
func state(pod corev1.Pod) corev1.ContainerState {
	for _, c := range pod.Status.ContainerStatuses {
		if c.Name == "reroot" {
			return c.State
		}
	}
	return corev1.ContainerState{}
}

// errImage is the fault of a pod that says nothing about its node or volume.
var errImage = errors.New("the image cannot start")

func neverRuns(pod corev1.Pod) error {
	switch now := state(pod); {
	case now.Waiting != nil:
		switch now.Waiting.Reason {
		case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull":
			return fmt.Errorf("%w: %s", errImage, now.Waiting.Message)
		case "CreateContainerConfigError", "CreateContainerError":
			return fmt.Errorf("its container cannot start: %s", now.Waiting.Message)
		}
	case now.Terminated != nil && now.Terminated.Reason == "StartError":
		if strings.Contains(now.Terminated.Message, "exec: ") { // as opposed to a mount's error
			return fmt.Errorf("%w, as its entrypoint must be reroot: %s", errImage, now.Terminated.Message)
		}
		return fmt.Errorf("its container cannot start: %s", now.Terminated.Message)
	}
	if pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "" {
		return fmt.Errorf("the kubelet refused the pod (%s): %s", pod.Status.Reason, pod.Status.Message)
	}
	return nil
}

// lastWarning returns the latest warning about an object, to explain a wait.
func (s *scratch) lastWarning(ctx context.Context, name string) string {
	var latest corev1.Event
	query := map[string][]string{"fieldSelector": {"type=Warning,involvedObject.name=" + name}}
	// Without events there is only less to say.
	_ = kube.List(ctx, s.client, s.path("events"), query, func(e corev1.Event) error {
		if !e.LastTimestamp.Before(&latest.LastTimestamp) {
			latest = e
		}
		return nil
	})
	return latest.Message
}
