package doctor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/kube"
	nodedoctor "github.com/reroot-project/reroot/internal/node/doctor"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// A NodeCheck is the outcome of running 'reroot doctor' on one node.
type NodeCheck struct {
	Node string `json:"node"`
	// Root is the one that the node itself shows.
	Root string `json:"root,omitempty"`
	// Unchecked is why the checks did not run.
	Unchecked string               `json:"unchecked,omitempty"`
	Findings  []nodedoctor.Finding `json:"-"`
	// Sockets counts the plugins that listen for a kubelet.
	Sockets int `json:"-"`

	distro  string
	aliases []string
	// peers is nil if the node did not say, as an earlier release does not.
	peers []string
}

// OwnFileFlag gives doctor in a pod one of the catalog's own files.
const OwnFileFlag = "own-file"

// podsAtOnce bounds the node checks in flight, and so the load on the registry.
const podsAtOnce = 50

// Nodes runs the node checks on each Linux node of [layouts.Survey], in
// privileged pods that it deletes again. It fails only if ctx ends or it may
// not create such pods; any other fault leaves one node Unchecked.
func Nodes(ctx context.Context, client *kube.Client, nodes []layouts.NodeLayout, o Options) ([]NodeCheck, error) {
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(n layouts.NodeLayout) bool { return n.Windows })
	checks := make([]NodeCheck, len(nodes))
	unchecked, err := Ask(ctx, client, nodes, o, func(i int) corev1.PodSpec { return o.checkingPod(nodes[i].Name) },
		func(i int, log []byte) error { return checks[i].read(log) })
	if unchecked == nil && err != nil {
		return nil, err
	}
	for i, node := range nodes {
		checks[i].Node, checks[i].Unchecked = node.Name, unchecked[i]
	}
	return checks, err
}

// Ask runs a pod on each node, and deletes it again. It hands read the pod's log
// until that is content or the pod has ended, for several nodes at once. It returns
// why each node gave no answer, or "", and fails as [Nodes] does.
func Ask(ctx context.Context, client *kube.Client, nodes []layouts.NodeLayout, o Options,
	spec func(i int) corev1.PodSpec, read func(i int, log []byte) error) ([]string, error) {
	s := newScratch(ctx, client, o, len(nodes)/podsAtOnce+1)
	defer s.close(ctx)
	if len(nodes) > 0 {
		if err := s.mayCreate(ctx, "pods", corev1.Pod{ObjectMeta: s.meta(s.name), Spec: spec(0)}); err != nil {
			return nil, report.WithHint(fmt.Errorf("cannot run the node checks: %w", err),
				"they need a namespace in which you may create privileged pods; try --namespace kube-system")
		}
	}
	s.Say("checking %s from pods in the namespace %s", report.Count(len(nodes), "node"), s.Namespace)

	unanswered := make([]string, len(nodes))
	var running errgroup.Group
	running.SetLimit(podsAtOnce)
	for i, node := range nodes {
		if node.Down {
			unanswered[i] = "the node is down"
			continue
		}
		running.Go(func() error {
			pod := corev1.Pod{ObjectMeta: s.meta(s.name + "-" + strconv.Itoa(i)), Spec: spec(i)}
			if err := s.ask(ctx, pod, func(log []byte) error { return read(i, log) }); err != nil {
				// Without the pod's name, nodes that fail alike give one finding.
				unanswered[i] = strings.ReplaceAll(err.Error(), pod.Name, s.name)
			}
			return context.Cause(ctx)
		})
	}
	return unanswered, running.Wait()
}

// mayCreate asks for a dry run, so that a refusal comes once and before any work.
func (s *scratch) mayCreate(ctx context.Context, resource string, object any) error {
	return s.client.DryRun(ctx, s.path(resource), object, nil)
}

// NodePod returns a privileged pod that runs reroot once on a node, with these arguments as they are.
func (o Options) NodePod(node string, args ...string) corev1.PodSpec {
	var literal []string
	for _, arg := range args {
		literal = append(literal, strings.ReplaceAll(arg, "$", "$$")) // the kubelet would expand $(NAME)
	}
	spec := o.podSpec(literal...)
	// It must run where the scheduler would not put it, and with no pod network.
	spec.NodeName, spec.HostNetwork, spec.HostPID = node, true, true
	spec.TerminationGracePeriodSeconds = new(int64(0)) // so that deleting it waits for no kubelet
	spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	spec.Containers[0].SecurityContext.Privileged = new(true)
	return spec
}

func (o Options) checkingPod(node string) corev1.PodSpec {
	args := []string{"doctor", "--host", "/host", "--output", "json"}
	for _, own := range o.Allowed.OwnFiles {
		args = append(args, "--"+OwnFileFlag+"="+own.String())
	}
	spec := o.NodePod(node, args...)
	spec.Volumes = []corev1.Volume{{Name: "host", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/"}}}}
	spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "host", MountPath: "/host", ReadOnly: true, MountPropagation: new(corev1.MountPropagationHostToContainer)}}
	return spec
}

func (s *scratch) ask(ctx context.Context, pod corev1.Pod, read func(log []byte) error) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	defer s.remove(ctx, s.path("pods", pod.Name)) // first: a create that fails may still have landed
	if err := s.create(ctx, s.path("pods"), pod, nil); err != nil {
		return err
	}
	_, err := s.awaitPod(ctx, pod.Name, func(ctx context.Context, seen corev1.Pod) (bool, error) {
		now := state(seen)
		if now.Running == nil && now.Terminated == nil {
			return false, nil
		}
		// A dead mount can keep the container from ending, so a whole report is enough.
		log, err := s.log(ctx, pod.Name)
		if err == nil {
			err = read(log)
		}
		if err == nil {
			return true, nil
		}
		if now.Terminated == nil {
			return false, nil
		}
		return false, err
	})
	return err
}

func (c *NodeCheck) read(log []byte) error {
	var parsed nodedoctor.Report
	if err := decodeReport(log, &parsed, &parsed.Version); err != nil {
		return err
	}
	c.Root, c.Findings, c.distro, c.aliases, c.peers = parsed.Root, parsed.Findings, parsed.Distro, parsed.Aliases, parsed.Peers
	c.Sockets = parsed.Checked.Plugins
	return nil
}

func (s *scratch) log(ctx context.Context, name string) ([]byte, error) {
	return Log(ctx, s.client, s.Namespace, name)
}

// Log returns what reroot has written in a pod of [Options.NodePod].
func Log(ctx context.Context, client *kube.Client, namespace, name string) ([]byte, error) {
	log, err := client.Request(http.MethodGet, kube.PodPath(namespace, name)+"/log").Param("container", "reroot").Do(ctx).Raw()
	if err != nil {
		return nil, fmt.Errorf("cannot read the pod's log: %w", err)
	}
	return log, nil
}

// decodeReport takes a report, and its version, from a pod's log, where it may follow lines of standard error.
func decodeReport(log []byte, into any, version *int) error {
	var whole json.RawMessage
	start := bytes.Index(append([]byte("\n"), log...), []byte("\n{"))
	if start < 0 || json.NewDecoder(bytes.NewReader(log[start:])).Decode(&whole) != nil {
		return errors.New("the pod gave no report: " + firstLine(string(log)))
	}
	if err := json.Unmarshal(whole, into); err != nil || *version != report.Version {
		return fmt.Errorf("the image's report is not of version %d; use the image of this release of reroot", report.Version)
	}
	return nil
}

func firstLine(text string) string {
	const longest = 500
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	if line == "" {
		return "it printed nothing"
	}
	return strings.ToValidUTF8(line[:min(len(line), longest)], "")
}

// NodeFindings returns what the checks found, and a warning for each reason
// that nodes went unchecked, and for each acceptance that no node has a use for.
func NodeFindings(checks []NodeCheck, allowed host.Allowed) []Finding {
	var findings []Finding
	var unchecked byReason
	var used []report.Acceptance
	for _, c := range checks {
		used = append(used, nodedoctor.Judge(allowed, c.Findings)...)
		for _, f := range c.Findings {
			f.Subject = strings.TrimSuffix("node "+c.Node+": "+f.Subject, ": ")
			findings = append(findings, Finding{Finding: f.Finding, Stranded: f.Stranded, Nodes: []string{c.Node}})
		}
		if c.Unchecked != "" {
			unchecked.add(c.Unchecked, c.Node)
		}
	}
	for _, f := range allowed.Idle(used) {
		findings = append(findings, Finding{Finding: f})
	}
	return append(findings, unchecked.warnings(report.RuleNotChecked, "the node checks did not run, so stranded data was not looked for",
		"run 'reroot doctor' as root on the node")...)
}

// byReason gathers nodes by what kept them from being checked.
type byReason struct {
	order []string
	nodes map[string][]string
}

func (b *byReason) add(reason, node string) {
	if b.nodes == nil {
		b.nodes = map[string][]string{}
	}
	if b.nodes[reason] == nil {
		b.order = append(b.order, reason)
	}
	b.nodes[reason] = append(b.nodes[reason], node)
}

func (b *byReason) warnings(rule report.Rule, message, remedy string) []Finding {
	var findings []Finding
	for _, reason := range b.order {
		findings = append(findings, Finding{Nodes: b.nodes[reason], Finding: report.Finding{
			Rule: rule, Severity: report.Warning, Subject: OnNodes(b.nodes[reason]), Message: message + ": " + reason, Remedy: remedy,
		}})
	}
	return findings
}

// OnNodes returns "node a" or "nodes a, b".
func OnNodes(names []string) string {
	if len(names) == 1 {
		return "node " + names[0]
	}
	return "nodes " + report.Some(names)
}
