package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reroot-project/reroot/internal/cluster/doctor"
	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/report"
)

// This file notes what works on a node before its move, and sees the same work after it.

func csiNodePath(node string) string { return "/apis/storage.k8s.io/v1/csinodes/" + node }

// registered returns the CSI drivers that the node's kubelet lists, in order.
func (p *pass) registered(ctx context.Context) (names []string, err error) {
	var csiNode storagev1.CSINode
	if err := p.client.Get(ctx, csiNodePath(p.n.Name), &csiNode); err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	for _, driver := range csiNode.Spec.Drivers {
		names = append(names, driver.Name)
	}
	slices.Sort(names)
	return names, nil
}

func faultKey(f report.Finding) string { return f.Rule.String() + " " + f.Subject }

func (p *pass) takeInventory(ctx context.Context, pods []*corev1.Pod, faults []report.Finding) error {
	drivers, err := p.registered(ctx)
	if err != nil {
		return err
	}
	node, err := p.client.Node(ctx, p.n.Name)
	if err != nil {
		return gone(err)
	}
	var have layouts.Inventory
	// others are the drivers of plugins that are not waited for. The flags are about CSI plugins that name none.
	var others []string
	var nameless, otherNameless, devicesMayGo bool
	for _, pod := range pods {
		o, fate := ownerOf(pod), p.fateOf(pod, p.Move)
		if fate == workload && pod.Status.Phase == corev1.PodRunning && o.kind != "Pod" && !p.mayBreak(o) {
			have.Workloads = append(have.Workloads, o.String())
		}
		if fate != addOn {
			continue
		}
		csi, awaited := p.isCSI(pod), o.kind == "DaemonSet" && isReady(pod) && !p.mayBreak(o)
		var named []string
		if csi {
			named = doctor.NamedIn(doctor.TextsOf(pod.Spec), drivers)
		}
		if awaited {
			have.AddOns, have.Drivers, nameless = append(have.AddOns, o.String()), append(have.Drivers, named...), nameless || csi && named == nil
		} else {
			others, otherNameless, devicesMayGo = append(others, named...), otherNameless || csi && named == nil, devicesMayGo || !csi
		}
	}
	if nameless && !otherNameless {
		have.Unnamed = slices.DeleteFunc(drivers, func(d string) bool { return slices.Contains(have.Drivers, d) || slices.Contains(others, d) })
	}
	for name, count := range node.Status.Allocatable {
		if strings.Contains(string(name), "/") && !count.IsZero() && have.AddOns != nil && !devicesMayGo {
			have.Devices = append(have.Devices, string(name))
		}
	}
	for _, f := range faults {
		// Stranded data and a false mount are never to be taken for an old fault.
		if f.Severity == report.Error && f.Rule != report.RuleStrandedData && f.Rule != report.RuleFalseMount {
			have.Faults = append(have.Faults, faultKey(f))
		}
	}
	for _, list := range []*[]string{&have.AddOns, &have.Workloads, &have.Drivers, &have.Devices, &have.Faults} {
		slices.Sort(*list)
		*list = slices.Compact(*list)
	}
	p.Before = have
	return nil
}

// forgetDrivers takes the evicted drivers out of the CSINode, as the kubelet does when a registrar removes
// its socket. One that was killed does not, and its entry would later pass for a new registration.
func (p *pass) forgetDrivers(ctx context.Context) error {
	var csiNode struct {
		Spec struct{ Drivers []struct{ Name string } }
	}
	if err := p.client.Get(ctx, csiNodePath(p.n.Name), &csiNode); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	var stale []map[string]string
	for _, driver := range csiNode.Spec.Drivers {
		if slices.Contains(p.Before.Drivers, driver.Name) {
			stale = append(stale, map[string]string{"$patch": "delete", "name": driver.Name})
		}
	}
	if stale == nil {
		return nil
	}
	return p.client.Patch(ctx, csiNodePath(p.n.Name), types.StrategicMergePatchType, map[string]any{"spec": map[string]any{"drivers": stale}})
}

// checkInventory returns the first thing that does not work again.
func (p *pass) checkInventory(ctx context.Context) error {
	pods, err := p.podsOn(ctx, p.n.Name, isReady)
	if err != nil {
		return err
	}
	for _, addOn := range p.Before.AddOns {
		if !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return ownerOf(pod).String() == addOn }) {
			return errors.New(addOn + " has no Ready pod on the node")
		}
	}
	drivers, err := p.registered(ctx)
	if err != nil {
		return err
	}
	for _, driver := range slices.Concat(p.Before.Drivers, p.Before.Unnamed) {
		if !slices.Contains(drivers, driver) {
			return fmt.Errorf("the CSI driver %s has not registered", driver)
		}
	}
	node, err := p.client.Node(ctx, p.n.Name)
	if err != nil {
		return gone(err)
	}
	for _, device := range p.Before.Devices {
		if count := node.Status.Allocatable[corev1.ResourceName(device)]; count.IsZero() {
			return fmt.Errorf("the node offers no %s", device)
		}
	}
	if c := readiness(node.Status.Conditions); c.Status != corev1.ConditionTrue {
		return errors.New("the Node is not Ready: " + c.Message)
	}
	return nil
}
