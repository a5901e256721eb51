package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	if err := c.Get(ctx, "/api/v1/nodes/"+name, &node); err != nil {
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
	err = List(ctx, c, "/api/v1/pods", running, func(pod Pod) error {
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
	patch := fmt.Appendf(nil, `{"spec":{"unschedulable":%t}}`, closed)
	return Do(ctx, c.Request(http.MethodPatch, "/api/v1/nodes/"+name).SetHeader("Content-Type", "application/merge-patch+json").Body(patch), nil)
}

// Drain cordons a node, evicts the pods that [Client.PlanDrain] names, and waits
// until they are gone. It asks again while a disruption budget refuses.
func (c *Client) Drain(ctx context.Context, name string) error {
	if err := c.Cordon(ctx, name, true); err != nil {
		return err
	}
	plan, err := c.PlanDrain(ctx, name)
	if err != nil {
		return err
	}
	// Replacements that tolerate the cordon come straight back, so only these are waited for.
	awaited := plan.Evicted
	var obstacle error
	for len(plan.Evicted) > 0 {
		obstacle = fmt.Errorf("pod %s/%s has not ended", plan.Evicted[0].Namespace, plan.Evicted[0].Name)
		for _, pod := range plan.Evicted {
			if err := c.evict(ctx, pod); err != nil && ctx.Err() == nil {
				if obstacle = fmt.Errorf("evicting pod %s/%s: %w", pod.Namespace, pod.Name, err); !apierrors.IsTooManyRequests(err) {
					return obstacle
				}
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
		if plan, err = c.PlanDrain(ctx, name); err != nil {
			return errors.Join(obstacle, err)
		}
		plan.Evicted = slices.DeleteFunc(plan.Evicted, func(pod metav1.ObjectMeta) bool {
			return !slices.ContainsFunc(awaited, func(old metav1.ObjectMeta) bool { return old.UID == pod.UID })
		})
	}
	return nil
}

func (c *Client) evict(ctx context.Context, pod metav1.ObjectMeta) error {
	if pod.DeletionTimestamp != nil {
		return nil
	}
	body, err := json.Marshal(struct {
		metav1.TypeMeta
		Metadata      metav1.ObjectMeta     `json:"metadata"`
		DeleteOptions *metav1.DeleteOptions `json:"deleteOptions"`
	}{
		metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"},
		metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		// A StatefulSet may have put a pod of the same name on another node by now.
		metav1.NewPreconditionDeleteOptions(string(pod.UID)),
	})
	if err != nil {
		return err
	}
	request := c.Request(http.MethodPost, "/api/v1/namespaces/"+pod.Namespace+"/pods/"+pod.Name+"/eviction")
	err = Do(ctx, request.SetHeader("Content-Type", "application/json").Body(body).MaxRetries(0), nil)
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}
