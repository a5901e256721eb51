package doctor

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/rules"
)

// A survey is one pass over a cluster's pods. It keeps only those that are at
// fault, unwell or CSI node plugins, so its size does not follow the cluster's.
type survey struct {
	client *kube.Client
	// target is complete but for its layout.
	target rules.Target
	owners owners

	nodes  map[string]*node
	order  []*node
	pods   []*pod
	judged int
	// mixed is set when the nodes have more than one layout.
	mixed bool
	// drivers are the names of all CSI drivers that the cluster knows of.
	drivers []string
	// gaps say what could not be read.
	gaps []Finding
}

type node struct {
	layouts.NodeLayout
	check NodeCheck
	pods  []*pod
	// registered are the drivers in its CSINode. It is nil if that was not read.
	registered []string
}

type pod struct {
	livePod
	node     *node // nil before it is scheduled
	workload Workload
	faults   []fault
	// webhookFixes is set if the webhook would fix something. It makes no guess.
	webhookFixes bool
	csi          bool
	// drivers are those that a CSI node plugin's spec names.
	drivers []string
}

// A fault is one of the engine's findings.
type fault struct {
	report.Finding
	// value is the text at fault, such as a hostPath.
	value   string
	fixable bool
}

// livePod is the part of a Pod that is read of every one.
type livePod struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		NodeName        string
		SchedulingGates []corev1.PodSchedulingGate
		Containers      []struct{ Image string }
		Volumes         []struct {
			Name     string
			HostPath *struct{}
			CSI      *struct{ Driver string }
		}
	}
	Status corev1.PodStatus
}

// unwell reports whether a pod is not running as it should, or cannot end.
func (p livePod) unwell() bool {
	return p.Metadata.DeletionTimestamp != nil || !slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func (p livePod) gated() bool {
	return slices.Contains(p.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: layouts.SchedulingGate})
}

func newSurvey(client *kube.Client, nodes []layouts.NodeLayout, checks []NodeCheck, req Request) *survey {
	s := &survey{client: client, owners: owners{client, map[string]metav1.ObjectMeta{}}, nodes: map[string]*node{}}
	groups := layouts.Groups(nodes)
	s.mixed, s.target = len(groups) > 1, rules.Target{Catalog: req.Catalog, From: slices.Clone(req.From)}
	for _, g := range groups {
		s.target.From = append(s.target.From, g.Layout.Root)
	}
	for _, n := range nodes {
		s.nodes[n.Name] = &node{NodeLayout: n}
		s.order = append(s.order, s.nodes[n.Name])
	}
	for _, check := range checks {
		s.nodes[check.Node].check = check
	}
	return s
}

func (s *survey) read(ctx context.Context) error {
	s.readDrivers(ctx)
	alive := url.Values{"fieldSelector": {"status.phase!=Succeeded,status.phase!=Failed"}}
	if err := kube.List(ctx, s.client, kube.Pods, alive, s.visit); err != nil {
		return fmt.Errorf("listing pods: %w", err)
	}
	// Not while listing: a slow page would let the list expire.
	for _, p := range s.pods {
		if p.faults != nil || p.csi || p.gated() {
			p.workload = s.owners.workloadOf(ctx, p.Metadata)
		}
	}
	return nil
}

func (s *survey) visit(text json.RawMessage) error {
	p := new(pod)
	if err := json.Unmarshal(text, &p.livePod); err != nil {
		return err
	}
	p.Metadata.ManagedFields = nil
	if p.node = s.nodes[p.Spec.NodeName]; p.node != nil && p.node.Known() && p.Metadata.DeletionTimestamp == nil {
		s.judged++
		if err := s.judge(p, text); err != nil {
			return fmt.Errorf("pod %s/%s: %w", p.Metadata.Namespace, p.Metadata.Name, err)
		}
	}
	if p.faults != nil || p.csi || p.unwell() {
		s.pods = append(s.pods, p)
		if p.node != nil {
			p.node.pods = append(p.node.pods, p)
		}
	}
	return nil
}

func (s *survey) judge(p *pod, text []byte) error {
	reachesHost := false
	for _, v := range p.Spec.Volumes {
		reachesHost = reachesHost || v.HostPath != nil
	}
	if !reachesHost {
		return nil
	}
	obj, err := object.ParseJSON(text)
	if err != nil {
		return err
	}
	obj = obj.With("apiVersion", object.NewString("v1")).With("kind", object.NewString("Pod"))
	target := s.target
	target.Layout = p.node.Layout
	if fixed, _ := layouts.FixedOf(p.Metadata.Annotations); fixed != nil { // a faulty one explains nothing
		target.From = append(slices.Clip(target.From), fixed.Layout.Root)
	}
	if p.csi = rules.IsCSINodePod(obj, target.Catalog); p.csi {
		p.drivers = namedIn(obj.Get("spec"), s.drivers)
	}
	for _, f := range rules.Review(obj, target).Findings {
		if f.Severity != report.Note { // a note only goes along with an edit
			p.faults = append(p.faults, p.allowForAlias(fault{f.Finding, obj.Str(f.Path...), f.Edits != nil}))
		}
	}
	target.Admission = true
	p.webhookFixes = p.faults != nil && rules.Review(obj, target).Edits() != nil
	return nil
}

// gap records that something could not be read. The other checks go on without it.
func (s *survey) gap(what string, err error) {
	if err != nil && !apierrors.IsNotFound(err) {
		s.gaps = append(s.gaps, Finding{Finding: report.Finding{Rule: report.RuleNotChecked, Severity: report.Warning, Message: what + " could not be read: " + err.Error()}})
	}
}

func (s *survey) findings(ctx context.Context) []Finding {
	found := slices.Concat(s.workloads(ctx), s.symptoms(ctx))
	var unknown byReason
	for _, n := range s.order {
		if n.Unknown != "" {
			unknown.add(n.Unknown, n.Name)
		}
	}
	return slices.Concat(found, s.gaps, unknown.warnings(report.RuleUnknownRoot, "pods were not checked, as the root is unknown", layouts.UnknownRootRemedy))
}
