package rollout

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reroot-project/reroot/internal/cluster/doctor"
	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/node/errand"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/rules"
)

// This file runs reroot on the nodes: in doctor's short-lived pods for a question, and in a Job for a change.

func (r *run) podOptions() doctor.Options {
	return doctor.Options{Image: r.Image, PullSecrets: r.PullSecrets, Namespace: r.Namespace, Timeout: r.Timeout, Allowed: r.Allowed}
}

func (r *run) errandPod(node, id string, action errand.Action) corev1.PodSpec {
	request := errand.Request{ID: id, Action: action, Root: r.Root, Node: node, Timeout: r.Timeout}
	if action == errand.Plan || action == errand.Prepare || action == errand.Apply {
		request.Data, request.KeepData, request.RuntimeData, request.LogData = r.Data, r.KeepData, r.RuntimeData, r.LogData
	}
	request.Allowed.OwnFiles = r.Allowed.OwnFiles
	request.Allowed.Accept = slices.DeleteFunc(slices.Clone(r.Allowed.Accept), func(a report.Acceptance) bool { return a.Rule != report.RuleStrandedData })
	return r.podOptions().NodePod(node, errand.Command, request.Encode())
}

// readOutcome takes the last line of a pod's log that is one. Standard error may come after it.
func readOutcome(log []byte) (out errand.Outcome, err error) {
	lines := bytes.Split(bytes.TrimSpace(log), []byte("\n"))
	for _, line := range slices.Backward(lines) {
		if out = (errand.Outcome{}); json.Unmarshal(line, &out) != nil || out.Version == 0 {
			continue
		} else if out.Version != errand.Version {
			return out, fmt.Errorf("the image's answer is not of version %d; use the image of this release of reroot", errand.Version)
		}
		return out, nil
	}
	if bytes.Contains(log, []byte("unknown command")) {
		return out, errors.New("the image's reroot cannot move a cluster; use the image of this release")
	}
	return out, fmt.Errorf("the pod gave no answer: %.500s", cmp.Or(string(lines[len(lines)-1]), "it printed nothing"))
}

// ask puts a question to nodes. It calls take once for each, from several goroutines. No answer is an outcome with an Error.
func (r *run) ask(ctx context.Context, nodes []*node, action errand.Action, take func(i int, out errand.Outcome)) error {
	o := r.podOptions()
	if action == errand.Unmounted {
		o.Timeout *= 2 // the node's own wait ends first, and names the volume
	}
	unanswered, err := doctor.Ask(ctx, r.client, layoutsOf(nodes), o,
		func(i int) corev1.PodSpec { return r.errandPod(nodes[i].Name, "", action) },
		func(i int, log []byte) error {
			out, err := readOutcome(log)
			if err == nil {
				take(i, out)
			}
			return err
		})
	for i, why := range unanswered {
		if why != "" && err == nil {
			take(i, errand.Outcome{Error: why})
		}
	}
	return err
}

// askOne returns an error if the node gave no answer, which a later try may get.
func (r *run) askOne(ctx context.Context, n *node, action errand.Action) (out errand.Outcome, err error) {
	if err = r.ask(ctx, []*node{n}, action, func(_ int, answer errand.Outcome) { out = answer }); err == nil && out.Version == 0 {
		err = errors.New(out.Error)
	}
	return out, err
}

// onTheNode returns a node's hints as a remedy.
func onTheNode(hints []string) string {
	if len(hints) == 0 {
		return ""
	}
	return "on the node: " + strings.Join(hints, "\n")
}

// failureOf returns why a node did not do what it was asked to, or nil.
func failureOf(out errand.Outcome) error {
	why := cmp.Or(out.Error, out.Unfit)
	if why == "" && out.Result == nil {
		why = "the node gave no result"
	} else if why == "" {
		why = firstError(out.Result.Findings)
	}
	if why == "" {
		return nil
	}
	return final{errors.New(report.Printable(why))}
}

func firstError(findings []report.Finding) string {
	for _, f := range findings {
		if report.Broken([]report.Finding{f}) {
			return strings.TrimPrefix(f.Subject+": "+f.Message, ": ")
		}
	}
	return ""
}

func (r *run) jobs() string { return "/apis/batch/v1/namespaces/" + r.Namespace + "/jobs" }

func jobName(id string, action errand.Action) string { return "reroot-" + string(action) + "-" + id }

func (r *run) jobFor(node, id string, action errand.Action) batchv1.Job {
	name := jobName(id, action)
	pod := corev1.PodTemplateSpec{Spec: r.errandPod(node, name, action)}
	pod.Labels, pod.Annotations = map[string]string{layouts.MoveMark: name}, map[string]string{rules.IgnoreAnnotation: "true"}
	// The move, or a reboot, may end the container. The next one waits for the same errand.
	pod.Spec.RestartPolicy = corev1.RestartPolicyOnFailure
	// The node keeps the answer, so a Job that has lapsed is only made again.
	return batchv1.Job{ObjectMeta: marked(name), Spec: batchv1.JobSpec{Template: pod, BackoffLimit: new(int32(20)), TTLSecondsAfterFinished: new(int32(3600))}}
}

// mayMakeJob asks for a dry run, so that a refusal comes at once. The namespace may have gone with 'reroot uninstall'.
func (r *run) mayMakeJob(ctx context.Context) error {
	if err := r.client.DryRun(ctx, r.jobs(), r.jobFor("trial", "trial", errand.Apply), nil); err != nil {
		return report.WithHint(fmt.Errorf("cannot make a Job in the namespace %s: %w", r.Namespace, err), "give another --namespace")
	}
	return nil
}

// job sees to it that the Job for a node's errand exists, and returns its outcome once there is one.
func (r *run) job(ctx context.Context, n *node, action errand.Action) (errand.Outcome, error) {
	name := jobName(n.record.ID, action)
	var job batchv1.Job
	if err := r.client.Get(ctx, r.jobs()+"/"+name, &job); apierrors.IsNotFound(err) {
		return errand.Outcome{}, cmp.Or(r.ensure(ctx, r.jobs(), r.jobFor(n.Name, n.record.ID, action)), errors.New("the Job "+name+" is starting"))
	} else if err != nil {
		return errand.Outcome{}, err
	}
	var out *errand.Outcome
	var unread error
	missing := fmt.Errorf("the Job %s/%s has not ended", r.Namespace, name)
	err := kube.List(ctx, r.client, kube.PodPath(r.Namespace, ""), url.Values{"labelSelector": {layouts.MoveMark + "=" + name}}, func(pod corev1.Pod) error {
		for _, c := range pod.Status.ContainerStatuses {
			if ended := c.State.Terminated; ended != nil && ended.ExitCode == 0 && pod.Spec.NodeName == n.Name {
				if log, err := doctor.Log(ctx, r.client, r.Namespace, pod.Name); err != nil {
					unread = err
				} else if answer, err := readOutcome(log); err == nil && answer.ID == name {
					out = &answer
				}
			} else if waiting := c.State.Waiting; waiting != nil && waiting.Message != "" {
				missing = fmt.Errorf("the pod %s does not run: %s", nameOf(&pod), waiting.Message)
			}
		}
		return nil
	})
	over := slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed)
	})
	switch {
	case out != nil:
		return *out, nil
	case err == nil && over && unread == nil:
		err = r.remove(ctx, r.jobs()+"/"+name) // its answer is lost, and a new Job fetches it again
	}
	return errand.Outcome{}, cmp.Or(err, unread, missing)
}

// answerTo is job for an errand that leaves the kubelet running. It deletes the Job once that has answered.
func (r *run) answerTo(ctx context.Context, n *node, action errand.Action) (errand.Outcome, error) {
	out, err := r.job(ctx, n, action)
	if err != nil {
		return out, err
	}
	return out, r.removeJobs(ctx, n.record.ID, action)
}

// jobPatience is how long a Job may take. A node waits for its kubelet twice if it has
// to turn back, and may reboot. It may also have to go through its trees, on a slow disk.
func (r *run) jobPatience(m layouts.Move) time.Duration {
	const bytesASecond, filesASecond = 10 << 20, 200
	patience := 4 * r.Timeout
	for _, t := range m.Trees {
		patience += time.Duration(t.Bytes/bytesASecond+t.Files/filesASecond) * time.Second
	}
	return patience
}

func (r *run) removeJobs(ctx context.Context, id string, actions ...errand.Action) error {
	for _, action := range actions {
		if err := r.remove(ctx, r.jobs()+"/"+jobName(id, action)); err != nil {
			return err
		}
	}
	return nil
}

// passOn reports what a node says of a change, but for what its plan has said better.
func (r *run) passOn(n *node, out errand.Outcome) {
	if out.Result == nil {
		return
	}
	for _, f := range out.Result.Findings {
		if f.Rule != report.RuleAddOns && f.Rule != report.RuleInterrupts {
			r.tell(f, n.Name)
		}
	}
}
