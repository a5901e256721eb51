package move

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/node/distro"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// nodeName returns the name that the kubelet would choose.
func nodeName() string {
	name, _ := os.Hostname() // Linux always has one
	if in, err := distro.Read(""); err == nil {
		name = cmp.Or(in.NodeName(), name)
	}
	return strings.ToLower(name)
}

// podsOfNode returns a function that asks once for this node's pods: as its
// kubelet, and failing that as the user. A move goes ahead without the answer.
func podsOfNode(opts Options) func(context.Context) (map[string]kube.Pod, error) {
	asKubelet := func() (*kube.Client, error) {
		in, err := distro.Read("")
		if err != nil || in.Kubeconfig == "" {
			return nil, cmp.Or(err, errors.New("the kubelet has no kubeconfig"))
		}
		return kube.Connect(in.Kubeconfig, new(clientcmd.ConfigOverrides))
	}
	var byUID map[string]kube.Pod
	var failed error
	return func(ctx context.Context) (map[string]kube.Pod, error) {
		if byUID != nil || failed != nil {
			return byUID, failed
		}
		for _, connect := range []func() (*kube.Client, error){asKubelet, opts.Connect} {
			pods, err := askForPods(ctx, connect, cmp.Or(opts.Node, nodeName()))
			if err == nil {
				byUID, failed = pods, nil
				break
			}
			failed = cmp.Or(failed, err)
		}
		return byUID, failed
	}
}

func askForPods(ctx context.Context, connect func() (*kube.Client, error), node string) (map[string]kube.Pod, error) {
	client, err := connect()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	pods, err := client.PodsOn(ctx, node)
	byUID := map[string]kube.Pod{}
	for _, pod := range pods {
		// The node knows a static pod by another UID than its mirror has.
		byUID[cmp.Or(pod.Metadata.Annotations["kubernetes.io/config.mirror"], string(pod.Metadata.UID))] = pod
	}
	return byUID, err
}

// interruptions names the pods for which a stop is more than a restart.
func (r realMachine) interruptions(ctx context.Context, v *host.View, j *journal, running map[string][]host.Container) []report.Finding {
	if len(running) == 0 {
		return nil
	}
	pods, err := r.pods(ctx)
	var jobs, once, unknown, unended []string
	for _, uid := range slices.Sorted(maps.Keys(running)) {
		switch pod, listed := pods[uid]; {
		case !listed:
			unknown = append(unknown, uid)
		case pod.Metadata.Labels[kube.RunLabel] != "": // it is what asks for this plan
		case pod.Owner() == "Job":
			jobs = append(jobs, pod.Metadata.Namespace+"/"+metav1.GetControllerOf(&pod.Metadata).Name)
		case pod.Spec.RestartPolicy != "Always" && j.Quiet:
			once = append(once, uid)
		}
		if j.Quiet && !slices.ContainsFunc(running[uid], func(c host.Container) bool { return c.Sandbox }) {
			unended = append(unended, uid)
		}
	}
	const counted = "one whose program exits with 0 on SIGTERM is counted as complete"
	var findings []report.Finding
	warn := func(needed bool, rule report.Rule, message, remedy string) {
		if needed {
			findings = append(findings, finding(report.Warning, rule, message, remedy))
		}
	}
	slices.Sort(jobs)
	warn(len(jobs) > 0, report.RuleInterrupts, "this interrupts these Jobs, and "+counted+": "+strings.Join(slices.Compact(jobs), ", "), "Let them end first, or check their work afterwards.")
	warn(len(once) > 0, report.RuleInterrupts, "this interrupts these pods, whose restartPolicy may not start them again: "+podList(v, once), "Let them end first, or make them again afterwards.")
	// A pod that the cluster does not list has ended there, unless it knows none of them.
	cause := cmp.Or(err, errors.New("it does not list them")).Error()
	warn(len(unknown) == len(running), report.RuleInterrupts, "any of this node's pods may be a Job's, and "+counted+"; the cluster could not say which: "+cause,
		"Give --kubeconfig and --node to have them named.")
	warn(len(unended) > 0, report.RuleNotChecked, "the sandboxes of these pods were not found and will stay, so their init containers will not run again: "+podList(v, unended),
		"Delete these pods after the move, or add --drain.")
	return findings
}
