package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// planDrain finds this node in the cluster, and drops the findings that evicting its pods will settle.
func (m *mover) planDrain(ctx context.Context, j *journal, findings []report.Finding) ([]report.Finding, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	client, err := m.opts.Connect()
	if err != nil {
		return nil, err
	}
	const hint = "check --kubeconfig, and give this node's name with --node"
	name := cmp.Or(m.opts.Node, m.j.Node, nodeName())
	plan, err := client.PlanDrain(ctx, name)
	if err != nil {
		return nil, report.WithHint(fmt.Errorf("cannot drain node %s: %w", name, err), hint)
	}
	// A kubeconfig for another cluster may well have a node of the same name.
	if id, _ := os.ReadFile("/etc/machine-id"); len(id) > 0 && plan.MachineID != "" && plan.MachineID != strings.TrimSpace(string(id)) {
		return nil, report.WithHint(fmt.Errorf("node %s of that cluster is another machine: its machine ID is %s", name, plan.MachineID), hint)
	}
	m.j.Node, m.j.Uncordon = name, m.j.Uncordon || !plan.Cordoned

	stuck, err := m.stuckVolumes(ctx, client, plan, j.From)
	findings = append(slices.DeleteFunc(findings, func(f report.Finding) bool { return f.Rule == report.RuleLiveCSIVolume }), stuck...)
	if len(plan.Evicted) > 0 {
		var names []string
		for _, pod := range plan.Evicted {
			names = append(names, pod.Namespace+"/"+pod.Name)
		}
		findings = append(findings, finding(report.Note, report.RuleEvicts, "the drain evicts these pods, and their emptyDirs go with them: "+few(names)))
	}
	return findings, err
}

// stuckVolumes finds those that a drain would leave mounted. Evicting the pod of
// one that nobody can unmount would only kill it, and leave it Terminating.
func (m *mover) stuckVolumes(ctx context.Context, client *kube.Client, plan kube.DrainPlan, now side) ([]report.Finding, error) {
	v, err := m.View()
	if err != nil {
		return nil, err
	}
	live, errVolumes := liveVolumes(v, now.Root)
	running, errPods := v.ContainersOf(now.Data)
	among := func(pods []metav1.ObjectMeta, uid string) bool {
		return slices.ContainsFunc(pods, func(pod metav1.ObjectMeta) bool { return string(pod.UID) == uid })
	}
	var findings []report.Finding
	for _, vol := range live {
		socket := registration(now.Root, vol.Driver)
		served := vol.Driver == "" || v.Listening(socket)
		if !served && !exists(socket) { // it may call its socket otherwise
			served, _ = client.Registered(ctx, m.j.Node, vol.Driver) // no answer is no proof
		}
		switch {
		case among(plan.Staying, vol.PodUID):
			findings = append(findings, volumeFinding(vol, "belongs to a pod that a drain leaves, since nothing would replace it elsewhere", "Take the pod off this node yourself."))
		case !served:
			findings = append(findings, unserved(vol))
		case slices.ContainsFunc(running, func(c host.Container) bool {
			endpoint, _ := v.Endpoint(c)
			return among(plan.Evicted, c.PodUID) && endpoint != ""
		}):
			findings = append(findings, volumeFinding(vol, "is mounted, and the drain would evict a CSI driver that is no DaemonSet along with the volumes' users",
				"Move the pods that use CSI volumes off this node first."))
		}
	}
	return findings, errors.Join(errVolumes, errPods)
}

func unserved(vol host.Volume) report.Finding {
	return volumeFinding(vol, "is mounted, and its driver is not registered here, so nothing could unmount it",
		"Put the driver back as it was. It may go only once its volumes are unmounted.")
}

func (m *mover) drain(ctx context.Context, now side) error {
	client, err := m.opts.Connect()
	if err != nil {
		return err
	}
	bounded, cancel := context.WithTimeout(ctx, m.opts.Timeout)
	defer cancel()
	// A resumed run comes long after the plan.
	plan, err := client.PlanDrain(bounded, m.j.Node)
	if err != nil {
		return deadEnd{err}
	}
	if stuck, err := m.stuckVolumes(bounded, client, plan, now); err != nil || len(stuck) > 0 {
		m.result.Findings = append(m.result.Findings, stuck...)
		return deadEnd{cmp.Or(err, errRefused)}
	}
	if err := client.Drain(bounded, m.j.Node); err != nil {
		return deadEnd{err}
	}
	if err := awaitUnmounted(ctx, m.Host, now.Root, m.opts.Timeout); err != nil {
		return deadEnd{err}
	}
	return nil
}

// uncordon only warns if it fails: the move itself is whole, and a resumed run may have no kubeconfig.
func (m *mover) uncordon(ctx context.Context) error {
	if !m.j.Uncordon {
		return nil
	}
	client, err := m.opts.Connect()
	if err == nil {
		// The API server may be one of the pods that have only just been restarted.
		err = poll(ctx, m.opts.Timeout, func() error {
			bounded, cancel := context.WithTimeout(ctx, 30*time.Second)
			defer cancel()
			return client.Cordon(bounded, m.j.Node, false)
		})
	}
	if m.j.Uncordon = err != nil; m.j.Uncordon {
		m.tell(report.Warning, report.RuleCordoned, "the node is still cordoned: "+err.Error(), "Run 'kubectl uncordon "+m.j.Node+"'.")
	}
	return ctx.Err()
}
