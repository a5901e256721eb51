package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
)

// A DrainPlan says what draining a node would do.
type DrainPlan struct {
	// MachineID is the /etc/machine-id that the node's kubelet reported.
	MachineID string
	// Cordoned says that the node takes no new pods already.
	Cordoned bool
	// Evicted are the pods that a controller would replace elsewhere. Staying are
	// those of DaemonSets, static pods, and pods that nothing would bring back.
	Evicted, Staying []metav1.ObjectMeta
}

// PlanDrain reads a node and its pods.
func (c *Client) PlanDrain(ctx context.Context, name string) (DrainPlan, error) {
	var node struct {
		Spec   struct{ Unschedulable bool }
		Status struct{ NodeInfo struct{ MachineID string } }
	}
	if err := c.Get(ctx, NodePath(name), &node); err != nil {
		return DrainPlan{}, err
	}
	plan := DrainPlan{MachineID: node.Status.NodeInfo.MachineID, Cordoned: node.Spec.Unschedulable}
	pods, err := c.PodsOn(ctx, name)
	for _, pod := range pods {
		if owner := pod.Owner(); owner == "" || owner == "DaemonSet" || owner == "Node" {
			plan.Staying = append(plan.Staying, pod.Metadata)
		} else {
			plan.Evicted = append(plan.Evicted, pod.Metadata)
		}
	}
	return plan, err
}

// A Pod is as much of one as a move needs.
type Pod struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		RestartPolicy string
		Volumes       []struct{ HostPath struct{ Path string } }
	}
}

// RunLabel is on every short-lived object that reroot makes to ask a node, and holds the name of its run.
const RunLabel = "reroot/doctor"

// Owner returns the kind of the pod's controller, or "".
func (p Pod) Owner() string {
	if owner := metav1.GetControllerOf(&p.Metadata); owner != nil {
		return owner.Kind
	}
	return ""
}

// PodsOn lists a node's pods that have not ended. Its own kubelet may ask.
func (c *Client) PodsOn(ctx context.Context, node string) (pods []Pod, err error) {
	running := url.Values{"fieldSelector": {"spec.nodeName=" + node + ",status.phase!=Succeeded,status.phase!=Failed"}}
	err = List(ctx, c, Pods, running, func(pod Pod) error {
		pods = append(pods, pod)
		return nil
	})
	return pods, err
}

// Registered reports whether a node's kubelet lists this CSI driver.
func (c *Client) Registered(ctx context.Context, node, driver string) (bool, error) {
	type named struct{ Name string }
	var csiNode struct{ Spec struct{ Drivers []named } }
	err := c.Get(ctx, "/apis/storage.k8s.io/v1/csinodes/"+node, &csiNode)
	return slices.Contains(csiNode.Spec.Drivers, named{driver}), err
}

// Cordon closes a node to new pods, or opens it.
func (c *Client) Cordon(ctx context.Context, name string, closed bool) error {
	return c.Patch(ctx, NodePath(name), types.MergePatchType, map[string]any{"spec": map[string]bool{"unschedulable": closed}})
}

// Drain cordons a node, evicts the pods that [Client.PlanDrain] names, and waits
// until they are gone. It asks again while a disruption budget refuses.
func (c *Client) Drain(ctx context.Context, name string) error {
	if err := c.Cordon(ctx, name, true); err != nil {
		return err
	}
	first, err := c.PlanDrain(ctx, name)
	if err != nil {
		return err
	}
	var obstacle error
	err = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		now, err := c.PlanDrain(ctx, name)
		if err != nil {
			return false, err
		}
		// Replacements that tolerate the cordon come straight back, so only the first pods are waited for.
		left := slices.DeleteFunc(now.Evicted, func(pod metav1.ObjectMeta) bool {
			return !slices.ContainsFunc(first.Evicted, func(old metav1.ObjectMeta) bool { return old.UID == pod.UID })
		})
		if len(left) == 0 {
			return true, nil
		}
		obstacle = fmt.Errorf("pod %s/%s has not ended", left[0].Namespace, left[0].Name)
		for _, pod := range left {
			if err := c.Evict(ctx, pod); apierrors.IsTooManyRequests(err) {
				obstacle = err
			} else if err != nil && ctx.Err() == nil {
				obstacle = nil
				return false, err
			}
		}
		return false, nil
	})
	if err != nil {
		return errors.Join(obstacle, err)
	}
	return nil
}

// Evict asks once for a pod to end. A disruption budget refuses with "too many
// requests". A pod that has gone, or is going, is no error.
func (c *Client) Evict(ctx context.Context, pod metav1.ObjectMeta) error {
	return c.evict(ctx, pod, false)
}

// MayEvict is [Client.Evict] as a dry run.
func (c *Client) MayEvict(ctx context.Context, pod metav1.ObjectMeta) error {
	return c.evict(ctx, pod, true)
}

func (c *Client) evict(ctx context.Context, pod metav1.ObjectMeta, dryRun bool) error {
	if pod.DeletionTimestamp != nil {
		return nil
	}
	eviction := struct {
		metav1.TypeMeta
		Metadata      metav1.ObjectMeta     `json:"metadata"`
		DeleteOptions *metav1.DeleteOptions `json:"deleteOptions"`
	}{
		metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"},
		metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		// A StatefulSet may have put a pod of the same name on another node by now.
		metav1.NewPreconditionDeleteOptions(string(pod.UID)),
	}
	request := c.Request(http.MethodPost, PodPath(pod.Namespace, pod.Name)+"/eviction").MaxRetries(0)
	if dryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}
	if err := send(ctx, request, runtime.ContentTypeJSON, eviction, nil); err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("evicting pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return nil
}
