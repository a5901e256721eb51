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
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reroot-project/reroot/internal/cluster/doctor"
	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/node/binds"
	nodedoctor "github.com/reroot-project/reroot/internal/node/doctor"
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

func (p *pass) takeInventory(ctx context.Context, pods []*corev1.Pod, seen checkup) error {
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
	var nameless, otherNameless, devicesMayGo, unlisted bool
	for _, pod := range pods {
		o, fate := ownerOf(pod), p.fateOf(pod, p.Move)
		if fate == workload && pod.Status.Phase == corev1.PodRunning && o.kind != "Pod" && !p.mayBreak(o) {
			have.Workloads = append(have.Workloads, o.String())
		}
		if isStatic(pod) && isReady(pod) && p.StopsPods { // a control plane must be back before the next one stops
			have.AddOns = append(have.AddOns, o.String())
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
			unlisted = unlisted || !csi && mentions(pod, "/"+binds.Registry)
		} else {
			others, otherNameless, devicesMayGo = append(others, named...), otherNameless || csi && named == nil, devicesMayGo || !csi
		}
	}
	if nameless && !otherNameless {
		have.Unnamed = slices.DeleteFunc(drivers, func(d string) bool { return slices.Contains(have.Drivers, d) || slices.Contains(others, d) })
	}
	if unlisted && others == nil && !otherNameless && !devicesMayGo {
		have.Sockets = seen.sockets // the API does not tell whether a DRA driver has registered
	}
	for name, count := range node.Status.Allocatable {
		if strings.Contains(string(name), "/") && !count.IsZero() && have.AddOns != nil && !devicesMayGo {
			have.Devices = append(have.Devices, string(name))
		}
	}
	for _, f := range seen.faults {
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
	// A driver can register and yet mount where no pod will look. That must show before a pod writes.
	seen, err := p.consult(ctx)
	if err == nil && seen.sockets < p.Before.Sockets {
		return fmt.Errorf("%d of the node's %d plugins listen for the kubelet again", seen.sockets, p.Before.Sockets)
	}
	return err
}

// A checkup is what 'reroot doctor' finds on the node. Its faults are errors and warnings.
type checkup struct {
	root    string
	sockets int
	faults  []report.Finding
}

func (p *pass) askDoctor(ctx context.Context) (checkup, error) {
	checks, err := doctor.Nodes(ctx, p.client, []layouts.NodeLayout{{Name: p.n.Name}}, p.podOptions())
	if err != nil {
		return checkup{}, err
	} else if checks[0].Unchecked != "" {
		return checkup{}, errors.New("doctor did not run: " + checks[0].Unchecked)
	}
	seen := checkup{root: checks[0].Root, sockets: checks[0].Sockets}
	nodedoctor.Judge(p.Allowed, checks[0].Findings)
	for _, f := range checks[0].Findings {
		if f.Severity != report.Note {
			seen.faults = append(seen.faults, f.Finding)
		}
	}
	return seen, nil
}

// consult fails for good if doctor twice finds an error that the node did not have before.
func (p *pass) consult(ctx context.Context) (checkup, error) {
	seen, err := p.askDoctor(ctx)
	if _, goal := ends(p.Move); err != nil || seen.root != goal.Root {
		return seen, cmp.Or(err, fmt.Errorf("doctor finds the root %q on the node, and not %s", seen.root, goal.Root))
	}
	for i, f := range seen.faults {
		if f.Severity == report.Error && slices.Contains(p.Before.Faults, faultKey(f)) {
			seen.faults[i].Severity, seen.faults[i].Message = report.Warning, f.Message+" (as before the move)"
		}
	}
	if why := firstError(seen.faults); why != "" && !p.suspect {
		p.suspect = true // a pod that is just starting or ending can look wrong for a moment
		return seen, cmp.Or(sleep(ctx, 5*time.Second), errors.New("doctor finds: "+why))
	} else if why != "" {
		return seen, fmt.Errorf("doctor finds: %w", p.refuse(seen.faults...))
	}
	p.suspect = false
	return seen, nil
}
