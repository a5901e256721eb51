package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/cluster/webhook"
	"github.com/reroot-project/reroot/internal/node/errand"
	"github.com/reroot-project/reroot/internal/node/move"
	"github.com/reroot-project/reroot/internal/report"
)

// check holds invariant 6. The plan may be hours old by now.
func (p *pass) check(ctx context.Context) error {
	if err := p.hookAnswers(ctx); err != nil {
		return err
	}
	out, err := p.askOne(ctx, p.n, p.planAction(p.Back))
	if err != nil {
		return err
	}
	m, findings := p.wayOf(p.n, out, p.Back)
	if err := p.refuse(findings...); err != nil {
		return err
	}
	if m.Phase == "" {
		p.Move = layouts.Move{}
		return nil
	}
	seen, err := p.askDoctor(ctx)
	if err != nil {
		return err
	}
	if p.Back && out.Result.State == move.Unchanged {
		if seen.root != p.From.Root {
			return p.refuse(lostJournal(p.n))
		}
		p.Phase = layouts.Ready // somebody has rolled it back there
		return nil
	}
	p.From, p.To, p.Trees, p.StopsPods = m.From, m.To, m.Trees, m.StopsPods
	pods, err := p.podsOn(ctx, p.n.Name, nil)
	if err != nil {
		return err
	}
	for _, pod := range pods {
		p.notice(&p.Move, pod, out.Pods)
	}
	for _, f := range seen.faults {
		if f.Rule == report.RuleAbsentDriver { // evicting their pods would only leave them Terminating
			f.Severity = report.Error
			return p.refuse(f)
		}
	}
	if err := p.refuseUnowned(pods); err != nil || p.n.turned() {
		return err // a node that has turned is to get back what it had before it set out
	}
	return p.takeInventory(ctx, pods, seen)
}

// refuse reports the errors among findings, and fails for good if there is one.
func (p *pass) refuse(findings ...report.Finding) error {
	why := firstError(findings)
	if why == "" {
		return nil
	}
	for _, f := range findings {
		if f.Severity == report.Error {
			p.tell(f, p.n.Name)
		}
	}
	return final{errors.New(why)}
}

func (p *pass) refuseUnowned(pods []*corev1.Pod) error {
	var findings []report.Finding
	for _, pod := range pods {
		if f, is := p.unowned(pod); is && p.fateOf(pod, p.Move) != stays {
			findings = append(findings, f)
		}
	}
	return p.refuse(findings...)
}

// fence also cordons, or the scheduler would keep choosing this node for the pods that leave it.
func (p *pass) fence(ctx context.Context) error {
	node, err := p.client.Node(ctx, p.n.Name)
	if err != nil {
		return gone(err)
	}
	if !node.Spec.Unschedulable {
		p.Cordoned = true
		if err := p.save(ctx, p.n, p.Move); err != nil {
			return err
		}
	}
	err = p.raiseFence(ctx, p.n.Name)
	p.fenced = err == nil
	return err
}

// evict takes the workloads off, and then any plugin that itself uses another's volume.
func (p *pass) evict(ctx context.Context) error {
	if !p.fenced { // somebody may have lifted it while no run was alive
		if err := p.fence(ctx); err != nil {
			return err
		}
	}
	// While a budget holds one volume's user back, the others may as well keep running.
	if !p.evicting {
		users, err := p.podsOn(ctx, p.n.Name, p.usesVolume)
		for i := 0; err == nil && i < len(users); i++ {
			err = p.client.MayEvict(ctx, users[i].ObjectMeta)
		}
		if p.evicting = err == nil; !p.evicting {
			return err
		}
	}
	return p.takeOff(ctx,
		func(pod *corev1.Pod) bool { return p.fateOf(pod, p.Move) == workload },
		func(pod *corev1.Pod) bool { return p.usesVolume(pod) && p.fateOf(pod, p.Move) == addOn })
}

// takeOff evicts the pods of the first kind that the node still has.
func (p *pass) takeOff(ctx context.Context, kinds ...func(*corev1.Pod) bool) error {
	pods, err := p.podsOn(ctx, p.n.Name, nil)
	if err != nil {
		return err
	}
	if err := p.refuseUnowned(pods); err != nil {
		return err
	}
	for _, kind := range kinds {
		going := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !kind(pod) })
		if len(going) == 0 {
			continue
		}
		missing := fmt.Errorf("pod %s has not ended", nameOf(going[0]))
		for _, pod := range going {
			if err := p.evictPod(ctx, pod); err != nil {
				missing = err
			}
		}
		return missing
	}
	return nil
}

// evictPod keeps the webhook up even where it has no disruption budget.
func (p *pass) evictPod(ctx context.Context, pod *corev1.Pod) error {
	if p.hook.runs(pod, "webhook") && isReady(pod) && p.hook.replicas > 1 {
		p.replicas.Lock() // against the other nodes that are moving
		defer p.replicas.Unlock()
		if count, err := p.readyReplicas(ctx); count < 2 {
			return cmp.Or(err, errors.New("pod "+nameOf(pod)+" is the webhook's last ready replica"))
		}
	}
	return p.client.Evict(ctx, pod.ObjectMeta)
}

// driversOff holds invariant 4: the kubelet unstages a volume some time after its last pod has gone.
func (p *pass) driversOff(ctx context.Context) error {
	if err := p.evict(ctx); err != nil { // a pod may have slipped in
		p.unmounted = false
		return err
	}
	if !p.unmounted {
		out, err := p.askOne(ctx, p.n, errand.Unmounted)
		if err != nil {
			return err
		} else if out.Error != "" {
			return final{errors.New(out.Error)}
		}
		p.unmounted = true
	}
	if err := p.takeOff(ctx, func(pod *corev1.Pod) bool { return p.fateOf(pod, p.Move) == addOn }); err != nil {
		return err
	}
	return p.forgetDrivers(ctx)
}

func (p *pass) moveRoot(ctx context.Context) error {
	action := errand.Apply
	if p.Back {
		action = errand.Rollback
	}
	out, err := p.job(ctx, p.n, action)
	if err != nil {
		return err
	}
	p.passOn(p.n, out)
	if result := out.Result; result != nil {
		p.untouched = !p.Back && slices.Contains([]move.State{move.RolledBack, move.Refused, move.Prepared}, result.State)
		p.Early = result.State == move.Prepared || p.Early && result.State != move.Applied && result.State != move.RolledBack
	}
	return failureOf(out)
}

// awaitNode may find the Node's status stale, but its kubelet has just reported the end of a Job.
func (p *pass) awaitNode(ctx context.Context) error {
	if err := p.removeJobs(ctx, p.ID, errand.Apply, errand.Rollback); err != nil {
		return err
	}
	node, err := p.client.Node(ctx, p.n.Name)
	if err != nil {
		return gone(err)
	}
	// A network plugin that mounts a kubelet path is among the add-ons that are yet to return.
	if c := readiness(node.Status.Conditions); c.Status != corev1.ConditionTrue && !strings.Contains(c.Message, "NetworkPluginNotReady") {
		return errors.New("the Node is not Ready: " + c.Message)
	}
	if p.hook == nil {
		return nil
	}
	if _, err := p.admitOwn(ctx); err != nil {
		return err
	}
	_, goal := ends(p.Move)
	if layout, err := layouts.AnnotatedLayout(node.Annotations); err != nil || layout.Root != goal.Root {
		return fmt.Errorf("reroot's agent has not published the root %s on the Node", goal.Root)
	}
	return nil
}

// admitOwn lets in the parts of reroot that have been made again meanwhile. It returns the other pods that wait for this node.
func (p *pass) admitOwn(ctx context.Context) (others []*corev1.Pod, err error) {
	lone := func(pod *corev1.Pod) bool { return p.single && p.hook.runs(pod, "webhook") }
	waiting, err := p.podsOn(ctx, "", func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp == nil && (lone(pod) || ownerOf(pod).kind == "DaemonSet" && webhook.OnlyNode(&pod.Spec) == p.n.Name)
	})
	for _, pod := range waiting {
		if !lone(pod) && !p.hook.runs(pod, "agent") {
			others = append(others, pod)
		} else if err == nil {
			err = p.client.Bind(ctx, pod, p.n.Name, usher)
		}
	}
	return others, err
}

// driversOn holds invariant 5.
func (p *pass) driversOn(ctx context.Context) error {
	waiting, err := p.admitOwn(ctx)
	if err != nil {
		return err
	}
	var missing error
	for _, pod := range waiting {
		// A pod on the host's network may be what the add-ons need in order to start.
		if p.fateOf(pod, p.Move) != addOn && (!pod.Spec.HostNetwork || p.usesVolume(pod)) {
			continue
		}
		if err := p.admit(ctx, pod); isFinal(err) {
			return err
		} else if err != nil {
			missing = err
		}
	}
	if missing != nil {
		return missing
	}
	return p.checkInventory(ctx)
}

// admit binds a pod that is right for the node's root, and has one made again that the webhook would make otherwise.
func (p *pass) admit(ctx context.Context, pod *corev1.Pod) error {
	_, goal := ends(p.Move)
	if len(pod.Spec.SchedulingGates) > 0 {
		return fmt.Errorf("pod %s waits behind the gate %s", nameOf(pod), pod.Spec.SchedulingGates[0].Name)
	}
	if p.outdated(pod, p.Move) {
		return cmp.Or(p.replace(ctx, pod), fmt.Errorf("%s has not made a pod that is fixed for %s", ownerOf(pod), goal.Root))
	}
	// After a failure the node gets back what it had, right or wrong.
	if errs, _ := p.faults(pod, p.Move, false); len(errs) > 0 && !p.Back && !p.mayBreak(ownerOf(pod)) {
		return final{fmt.Errorf("%s is wrong for %s: %s", ownerOf(pod), goal.Root, errs[0])}
	}
	return p.client.Bind(ctx, pod, p.n.Name, usher)
}

// replace deletes a pod that has never run.
func (p *pass) replace(ctx context.Context, pod *corev1.Pod) error {
	if err := webhook.Replace(ctx, p.client, pod); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// release first replaces the waiting pods that were fixed for the old root, and could land here. The cordon goes with the record.
func (p *pass) release(ctx context.Context) error {
	outdated, err := p.podsOn(ctx, "", func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp == nil && cmp.Or(webhook.OnlyNode(&pod.Spec), p.n.Name) == p.n.Name && !webhook.Gated(pod) &&
			p.outdated(pod, p.Move)
	})
	for _, pod := range outdated {
		if ownerOf(pod).kind == "Pod" {
			p.tell(report.Finding{
				Rule: report.RuleUnownedPod, Severity: report.Warning, Subject: "Pod " + nameOf(pod),
				Message: "this pod waits for a node, and was made for an earlier root", Remedy: "delete it, and create it again",
			})
		} else if err == nil {
			err = p.replace(ctx, pod)
		}
	}
	if err != nil {
		return err
	}
	if err := p.liftFence(ctx, p.n.Name); err != nil {
		return err
	}
	p.Cordoned, p.fenced, p.evicting = false, false, false
	return nil
}

// settleTime is ample for the scheduler to come back to a pod that it could not place.
const settleTime = 30 * time.Second

// examine waits for the volumes' users, so that doctor sees them, and so that a driver that cannot mount stops the rollout.
func (p *pass) examine(ctx context.Context) error {
	ours := func(pod *corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodPending && pod.DeletionTimestamp == nil && slices.Contains(p.Before.Workloads, ownerOf(pod).String())
	}
	// In this order, since a pod goes from the first list to the second.
	unplaced, errUnplaced := p.podsOn(ctx, "", ours)
	starting, errStarting := p.podsOn(ctx, p.n.Name, func(pod *corev1.Pod) bool { return ours(pod) && !hasSandbox(pod) })
	unplaced = slices.DeleteFunc(unplaced, func(pod *corev1.Pod) bool { return cmp.Or(webhook.OnlyNode(&pod.Spec), p.n.Name) != p.n.Name })
	switch err := cmp.Or(errUnplaced, errStarting); {
	case err != nil:
		return err
	case len(starting) > 0:
		return fmt.Errorf("pod %s has not got its volumes", nameOf(starting[0]))
	case len(unplaced) > 0 && time.Since(p.began) < min(settleTime, p.Timeout/2):
		return fmt.Errorf("pod %s has no node", nameOf(unplaced[0]))
	}
	seen, err := p.consult(ctx)
	if err != nil {
		return err
	}
	for _, f := range seen.faults {
		p.tell(f, p.n.Name)
	}
	for _, pod := range unplaced {
		p.tell(report.Finding{Rule: report.RuleNotChecked, Severity: report.Warning, Subject: ownerOf(pod).String(), Message: "its pod had found no node when this one was given back"}, p.n.Name)
	}
	return nil
}

// hasSandbox reports whether the kubelet has mounted a pod's volumes, which it does first.
func hasSandbox(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReadyToStartContainers && c.Status == corev1.ConditionTrue
	})
}
