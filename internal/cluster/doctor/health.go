package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/reroot-project/reroot/internal/report"
)

const (
	// startTime is ample for a pod that meets no error to pull its images and get ready.
	startTime = 5 * time.Minute
	// endTime is ample for a pod to go once its grace period is over.
	endTime = 2 * time.Minute
	// steadyTime is how long a container must run for the kubelet to forget its crashes.
	steadyTime = 10 * time.Minute
)

// An ailment is what keeps a pod from working. The zero one is none.
type ailment struct {
	// what is the same for pods that ail alike.
	what string
	// container is at fault, if one is.
	container string
	// elsewhere is set if the cause is plainly not a path.
	elsewhere bool
}

func (a ailment) severity() report.Severity {
	if a.elsewhere {
		return report.Warning
	}
	return report.Error
}

func (p livePod) statuses() []corev1.ContainerStatus {
	return slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses)
}

func (p livePod) condition(kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range p.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

// notReady reports whether a pod is meant to run, and is not ready.
func (p livePod) notReady() bool {
	return slices.Contains([]corev1.PodPhase{corev1.PodPending, corev1.PodRunning, corev1.PodUnknown}, p.Status.Phase) &&
		p.Metadata.DeletionTimestamp == nil && p.condition(corev1.PodReady).Status != corev1.ConditionTrue
}

// waited returns for how long a pod has not been ready.
func (p livePod) waited() time.Duration {
	return time.Since(cmp.Or(p.condition(corev1.PodReady).LastTransitionTime, p.Metadata.CreationTimestamp).Time)
}

// overdue reports whether a pod should have gone by now. A finalizer is no matter for the kubelet.
func (p livePod) overdue() bool {
	return p.Metadata.DeletionTimestamp != nil && time.Since(p.Metadata.DeletionTimestamp.Time) > endTime && p.Metadata.Finalizers == nil
}

// unprepared reports whether a pod may still be waiting for its volumes and claims.
func (p livePod) unprepared() bool {
	return p.Metadata.DeletionTimestamp == nil && p.condition(corev1.PodReadyToStartContainers).Status != corev1.ConditionTrue &&
		!slices.ContainsFunc(p.statuses(), func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
}

// diagnose says how a pod ails. One that is starting or ending in good time does not.
func (p *pod) diagnose() ailment {
	switch {
	case p.gated(): // it has a finding of its own
		return ailment{}
	case p.node != nil && p.node.Down:
		return ailment{what: "its node is down", elsewhere: true}
	case p.overdue():
		return ailment{what: "it was deleted, and does not end"}
	case p.Metadata.DeletionTimestamp != nil:
		return ailment{}
	}
	for _, c := range p.statuses() {
		if a := diagnoseContainer(c); a.what != "" {
			a.what, a.container = fmt.Sprintf("container %q %s", c.Name, a.what), c.Name
			return a
		}
	}
	switch {
	case !p.notReady() || p.waited() <= startTime:
		return ailment{}
	case p.Spec.NodeName == "":
		return ailment{what: "it has been given no node", elsewhere: true}
	}
	a := ailment{what: fmt.Sprintf("it has not been ready for over %.0f minutes", startTime.Minutes())}
	for _, c := range p.statuses() {
		if !c.Ready && c.State.Running != nil {
			a.container = cmp.Or(a.container, c.Name)
		}
	}
	return a
}

func diagnoseContainer(c corev1.ContainerStatus) ailment {
	const crashes = "keeps ending"
	// The runtime ends every container so when the node goes down.
	own := func(end *corev1.ContainerStateTerminated) bool {
		return end != nil && end.Reason != "Unknown" && end.Reason != "ContainerStatusUnknown"
	}
	switch now, last := c.State, c.LastTerminationState.Terminated; {
	case now.Waiting != nil:
		switch now.Waiting.Reason {
		case "", "ContainerCreating", "PodInitializing":
		case "CrashLoopBackOff":
			return ailment{what: crashes}
		case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull":
			return ailment{what: "cannot get its image", elsewhere: true}
		default:
			return ailment{what: "cannot start (" + now.Waiting.Reason + ")"}
		}
	case own(now.Terminated) && !c.Ready: // an init container that has done its job is ready
		if own(last) && (now.Terminated.ExitCode != 0 || last.ExitCode == 0) { // a Job may do well at its second try
			return ailment{what: crashes}
		} else if now.Terminated.ExitCode != 0 {
			return ailment{what: "has failed"}
		}
	case now.Running != nil && c.RestartCount > 1 && own(last):
		// With no readiness probe it is ready between its crashes. It is well once it has outlived its last run.
		ran := last.FinishedAt.Sub(last.StartedAt.Time)
		if ran < steadyTime && time.Since(now.Running.StartedAt.Time) < ran+time.Minute {
			return ailment{what: crashes}
		}
	}
	return ailment{}
}
