package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/rules"
	"github.com/reroot-project/reroot/kubelet"
)

// A survey is what the checks go by. Of a cluster's pods it keeps only those that are
// at fault, unwell or plugins, so its size does not follow the cluster's.
type survey struct {
	client *kube.Client
	req    Request
	report *Report
	// provisioner is that of the class to probe, and probing is for the probe's pods.
	provisioner string
	probing     Options
	// target is complete but for its layout.
	target rules.Target
	owners owners
	// dirs are those that make a pod one that uses kubelet paths.
	dirs []string

	nodes map[string]*node
	order []*node
	pods  []*pod
	// overruled is what the API server told of the nodes that show another root themselves.
	overruled []layouts.NodeLayout
	// hook is nil if reroot is not installed, or that cannot be told.
	hook *webhook
	// mixed is set when the nodes have more than one layout.
	mixed bool
	// drivers are the names of all CSI drivers that the cluster knows of.
	drivers []string
	// complaints are events, termination messages and log lines.
	complaints []complaint
	illnesses  []*illness
	// leads are the volumes and claims that have been read, by their paths.
	leads       map[string]lead
	unreadKinds map[string]bool
	// gaps say what could not be read.
	gaps []Finding
	// undone says why whole checks could not be done.
	undone error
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
	// webhookFixes is set if the webhook would fix something. It makes no edit that needs a warning.
	webhookFixes bool
	csi          bool
	// drivers are those that a CSI node plugin's spec names.
	drivers []string
	ailment ailment
	// uses is set if it uses kubelet paths. Only a pod that sees the host has spec, and texts from that.
	uses  bool
	spec  corev1.PodSpec
	texts []string
}

// A fault is one of the engine's findings.
type fault struct {
	report.Finding
	// value is the text at fault, such as a hostPath.
	value   string
	fixable bool
}

func (f fault) isError() bool { return f.Severity == report.Error }

// livePod is the part of a Pod that is read of every one.
type livePod struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		NodeName        string
		SchedulingGates []corev1.PodSchedulingGate
		Containers      []struct{ Image string }
		Volumes         []struct {
			Name                  string
			CSI                   *struct{ Driver string }
			PersistentVolumeClaim *struct{ ClaimName string }
			HostPath              *struct{}
		}
		HostPID        bool
		ResourceClaims []corev1.PodResourceClaim
	}
	Status corev1.PodStatus
}

// unwell reports whether a pod is not running as it should, if only because it is starting or ending.
func (p *pod) unwell() bool {
	return p.ailment.what != "" || p.Metadata.DeletionTimestamp != nil || p.condition(corev1.PodReady).Status != corev1.ConditionTrue
}

func (p livePod) seesHost() bool {
	for _, v := range p.Spec.Volumes {
		if v.HostPath != nil {
			return true
		}
	}
	return p.Spec.HostPID
}

func (p livePod) gated() bool {
	return slices.Contains(p.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: layouts.SchedulingGate})
}

// fail notes an error, if there is one, after which the other checks go on.
func (s *survey) fail(err error) { s.undone = errors.Join(s.undone, err) }

// askNodes runs the node checks, and believes each node's own word on its root
// over what the API server could tell.
func (s *survey) askNodes(ctx context.Context) (err error) {
	r := s.report
	if r.NodeChecks, err = Nodes(ctx, s.client, r.Nodes, s.req.Options); err != nil {
		return err
	}
	for _, check := range r.NodeChecks {
		if check.Unchecked != "" {
			continue
		}
		r.Checked.Nodes++
		i, _ := slices.BinarySearchFunc(r.Nodes, check.Node, func(n layouts.NodeLayout, name string) int { return strings.Compare(n.Name, name) })
		n := &r.Nodes[i]
		n.Distro = cmp.Or(n.Distro, check.distro)
		if shown, err := layoutFor(n.Distro, check.Root); err == nil && shown.Root != n.Layout.Root {
			s.overruled = append(s.overruled, *n)
			n.Layout, n.Source, n.Unknown, n.Since = shown, layouts.FromNode, "", time.Time{}
		}
	}
	if r.Checked.Nodes == 0 {
		return errors.New("the node checks ran on no node")
	}
	return nil
}

// layoutFor returns the layout to expect of a distribution, which may be "", with this root.
func layoutFor(distro, root string) (kubelet.Layout, error) {
	if preset, known := kubelet.ForDistro(distro); known && preset.Root != kubelet.DefaultRoot {
		return preset.WithRoot(root)
	}
	return kubelet.Usual(root)
}

func (s *survey) indexNodes() {
	groups := layouts.Groups(s.report.Nodes)
	s.mixed, s.target = len(groups) > 1, rules.Target{Catalog: s.req.Catalog, From: slices.Clone(s.req.From)}
	for _, g := range groups {
		s.target.From = append(s.target.From, g.Layout.Root)
	}
	s.dirs, s.nodes = kubeletDirs(groups, s.req.From), map[string]*node{}
	s.leads, s.unreadKinds = map[string]lead{}, map[string]bool{}
	for _, n := range s.report.Nodes {
		s.nodes[n.Name] = &node{NodeLayout: n}
		s.order = append(s.order, s.nodes[n.Name])
	}
	for _, check := range s.report.NodeChecks {
		s.nodes[check.Node].check = check
	}
}

// read judges each pod against its node. After an error, those that were listed until then still count.
func (s *survey) read(ctx context.Context) error {
	s.indexNodes()
	s.readDrivers(ctx)
	s.hook = s.readWebhook(ctx)
	alive := url.Values{"fieldSelector": {"status.phase!=Succeeded,status.phase!=Failed"}}
	err := kube.List(ctx, s.client, kube.Pods, alive, s.visit)
	// Not while listing: a slow page would let the list expire.
	for _, p := range s.pods {
		if p.faults != nil || p.uses || p.gated() {
			p.workload = s.owners.workloadOf(ctx, p.Metadata)
		}
		p.allowForTwoNames()
	}
	s.examine(ctx)
	if err != nil {
		return fmt.Errorf("listing pods: %w", err)
	}
	return nil
}

func (s *survey) visit(text json.RawMessage) error {
	p := new(pod)
	if err := json.Unmarshal(text, &p.livePod); err != nil {
		return err
	}
	p.Metadata.ManagedFields = nil
	p.node = s.nodes[p.Spec.NodeName]
	p.ailment = p.diagnose()
	if p.seesHost() && (p.node == nil || !p.node.Windows) {
		var whole struct{ Spec corev1.PodSpec }
		if err := json.Unmarshal(text, &whole); err != nil {
			return err
		}
		p.spec, p.texts = whole.Spec, TextsOf(whole.Spec)
		p.uses = p.usesAny(s.dirs)
	}
	if p.node != nil && p.node.Known() && p.Metadata.DeletionTimestamp == nil {
		s.report.Checked.Pods++
		if err := s.judge(p, text); err != nil {
			return fmt.Errorf("pod %s/%s: %w", p.Metadata.Namespace, p.Metadata.Name, err)
		}
	}
	p.uses = p.uses || p.csi || p.faults != nil && p.seesHost()
	if p.faults != nil || p.csi || p.registers() || p.unwell() {
		s.pods = append(s.pods, p)
		if p.node != nil {
			p.node.pods = append(p.node.pods, p)
		}
	}
	return nil
}

func (s *survey) judge(p *pod, text []byte) error {
	target := s.target
	target.Layout = p.node.Layout
	if fixed, _ := layouts.FixedOf(p.Metadata.Annotations); fixed != nil { // a faulty one explains nothing
		target.From = append(slices.Clip(target.From), fixed.Layout.Root)
	}
	// Only the spec is sieved, since the rest of every running pod names the kubelet.
	var parts struct{ Spec json.RawMessage }
	if err := json.Unmarshal(text, &parts); err != nil || !rules.NewSieve(target).MayConcern("Pod", parts.Spec) {
		return err
	}
	obj, err := object.ParseJSON(text)
	if err != nil {
		return err
	}
	obj = obj.With("apiVersion", object.NewString("v1")).With("kind", object.NewString("Pod"))
	seesHost := rules.SeesHost(obj)
	if p.csi = seesHost && rules.IsCSINodePod(obj, target.Catalog); p.csi {
		p.drivers = NamedIn(p.texts, s.drivers)
	}
	for _, f := range rules.Review(obj, target).Findings {
		if f.Severity == report.Error && !seesHost { // the pods that an operator makes are judged themselves
			f.Severity, f.Effect = report.Warning, "none in this pod, which cannot see the host; but it may hand the path on"
		}
		// Safety: an acceptance hides nothing of a pod that is unwell, or that could strand data.
		if rules.Accepts(obj, f.Rule) && !p.unwell() && f.Severity != report.Note {
			if !p.csi {
				continue
			}
			f.Severity, f.Message = report.Warning, f.Message+" (accepted, but this is a CSI node plugin)"
		}
		if f.Severity != report.Note { // a note only goes along with an edit
			p.faults = append(p.faults, p.allowForAlias(fault{f.Finding, obj.Str(f.Path...), f.Edits != nil}))
		}
	}
	p.webhookFixes = p.faults != nil && rules.Admit(obj, target).Edits() != nil
	return nil
}

// gap records that something could not be read. The other checks go on without it.
func (s *survey) gap(what string, err error) {
	if err != nil && !apierrors.IsNotFound(err) {
		s.gaps = append(s.gaps, Finding{Finding: report.Finding{Rule: report.RuleNotChecked, Severity: report.Warning, Message: what + " could not be read: " + err.Error()}})
	}
}
