package move

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reroot-project/reroot/internal/installer"
	"github.com/reroot-project/reroot/internal/report"
)

// planDrain finds this node in the cluster, and drops the findings that evicting its pods will mend.
func (m *mover) planDrain(ctx context.Context, root string, findings []report.Finding) ([]report.Finding, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	client, err := m.opts.Connect()
	if err != nil {
		return nil, err
	}
	in, err := installer.Read("")
	if err != nil {
		return nil, err
	}
	hostname, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	const hint = "\nhint: check --kubeconfig, and give this node's name with --node"
	name := cmp.Or(m.opts.Node, m.j.Node, strings.ToLower(cmp.Or(in.NodeName(), hostname)))
	plan, err := client.PlanDrain(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("cannot drain node %s: %w"+hint, name, err)
	}
	// A kubeconfig for another cluster may well have a node of the same name.
	if id, _ := os.ReadFile("/etc/machine-id"); len(id) > 0 && plan.MachineID != "" && plan.MachineID != strings.TrimSpace(string(id)) {
		return nil, fmt.Errorf("node %s of that cluster is another machine: its machine ID is %s"+hint, name, plan.MachineID)
	}
	m.j.Node, m.j.Uncordon = name, m.j.Uncordon || !plan.Cordoned

	findings = slices.DeleteFunc(findings, func(f report.Finding) bool { return f.Rule == ruleVolume })
	v, err := m.View()
	if err != nil {
		return nil, err
	}
	live, err := liveVolumes(v, root)
	for _, vol := range live {
		if slices.ContainsFunc(plan.Staying, func(pod metav1.ObjectMeta) bool { return string(pod.UID) == vol.PodUID }) {
			f := finding(report.Error, ruleVolume, describeVolume(vol)+" belongs to a pod that a drain leaves, since nothing would replace it elsewhere",
				"Take the pod off this node yourself.")
			f.Subject = vol.Pod
			findings = append(findings, f)
		}
	}
	if len(plan.Evicted) > 0 {
		var names []string
		for _, pod := range plan.Evicted {
			names = append(names, pod.Namespace+"/"+pod.Name)
		}
		findings = append(findings, finding(report.Note, "evicts", "the drain evicts these pods, and their emptyDirs go with them: "+few(names)))
	}
	return findings, err
}

func (m *mover) drain(ctx context.Context, root string) error {
	client, err := m.opts.Connect()
	if err != nil {
		return err
	}
	bounded, cancel := context.WithTimeout(ctx, m.opts.Timeout)
	defer cancel()
	if err := client.Drain(bounded, m.j.Node); err != nil {
		return deadEnd{err}
	}
	// The kubelet unstages a volume some time after its last pod has gone.
	err = poll(ctx, m.opts.Timeout, func() error {
		v, err := m.View()
		if err != nil {
			return err
		}
		live, err := liveVolumes(v, root)
		if len(live) > 0 {
			return fmt.Errorf("%s is still mounted at %s", describeVolume(live[0]), live[0].Path)
		}
		return err
	})
	if err != nil {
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
		cause, _, _ := strings.Cut(err.Error(), "\n")
		m.tell(report.Warning, "cordoned", "the node is still cordoned: "+cause, "Run 'kubectl uncordon "+m.j.Node+"'.")
	}
	return ctx.Err()
}
