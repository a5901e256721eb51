package install_test

import (
	"fmt"
	"slices"
	"testing"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/reroot-project/reroot/test/lab"
)

// job succeeds only if its pod was fixed.
const job = `
apiVersion: batch/v1
kind: Job
metadata: {name: %s}
spec:
  %s
  template:
    metadata: {labels: {app: job}, finalizers: [%s]}
    spec:
      restartPolicy: Never
      containers: [{name: c, image: %s, command: [test, -S, /sockets/kubelet.sock], volumeMounts: [{name: v, mountPath: /sockets}]}]
      volumes: [{name: v, hostPath: {path: /var/lib/kubelet/pod-resources}}]
---`

func (c *cluster) gatedJobs(t *testing.T) {
	c.needWebhook(t)
	c.Kubectl(t, "annotate", "node", "k0s", "reroot/layout-override=malformed")
	c.waitMetric(t, `reroot_nodes{root="unknown"}`, 1)
	jobs := map[string]struct{ limit, finalizer string }{
		"once":      {limit: "backoffLimit: 0"},
		"lingering": {limit: "backoffLimit: 0", finalizer: "lab.test/other"},
		"per-index": {limit: "completionMode: Indexed\n  completions: 1\n  backoffLimitPerIndex: 0"},
		"policy":    {limit: "podFailurePolicy: {rules: [{action: FailJob, onPodConditions: [{type: PodScheduled, status: 'False'}]}]}"},
	}
	manifest := ""
	for name, j := range jobs {
		manifest += fmt.Sprintf(job, name, j.limit, j.finalizer, lab.Busybox)
	}
	c.Apply(t, manifest)
	lab.Until(t, "the Jobs' pods", func() error { return same(len(c.Pods(t, "app=job")), len(jobs)) })
	for _, pod := range c.Pods(t, "app=job") {
		check(t, same(len(pod.Spec.SchedulingGates), 1))
	}

	// The webhook may take off no other finalizer, and may not let a pod run uncounted.
	for _, patch := range []string{
		`{"metadata": {"finalizers": null}}`,
		`{"metadata": {"finalizers": ["lab.test/other"]}, "spec": {"schedulingGates": null}}`,
	} {
		got := c.TryKubectl(t, "patch", "pod", c.Pods(t, "job-name=lingering")[0].Name, "--dry-run=server", "--type", "merge", "-p", patch,
			"--as", "system:serviceaccount:"+namespace+":reroot-webhook")
		check(t, has(got.Stderr, "may only lift its gate"))
	}

	c.Kubectl(t, "annotate", "node", "k0s", "reroot/layout-override-")
	for name := range jobs {
		var got batchv1.Job
		lab.Until(t, "the Job "+name+" to end", func() error {
			check(t, c.Get("/apis/batch/v1/namespaces/default/jobs/"+name, &got))
			return same(slices.ContainsFunc(got.Status.Conditions, func(c batchv1.JobCondition) bool {
				return c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed
			}), true)
		})
		if got.Status.Failed > 0 || got.Status.Succeeded != 1 {
			t.Errorf("the Job %s counts a failure: %+v", name, got.Status)
		}
	}
}
