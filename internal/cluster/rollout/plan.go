package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/reroot-project/reroot/internal/cluster/doctor"
	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/node/errand"
	"github.com/reroot-project/reroot/internal/node/move"
	"github.com/reroot-project/reroot/internal/report"
)

// plan asks the nodes, and then judges the cluster's pods by their answers. It keeps only the names
// of those that go, so its size does not follow the cluster's pods. It leaves nothing changed.
func (r *run) plan(ctx context.Context) error {
	// What has gone wrong on a node that this run has taken to its end refuses no other.
	earlier := r.findings
	r.findings = findings{}
	defer func() {
		r.refused = report.Broken(slices.Collect(maps.Keys(r.findings)))
		for f, nodes := range earlier {
			r.tell(f, nodes...)
		}
	}()
	asked := r.nodesWhere(func(n *node) bool {
		return n.selected && !n.record.UnderWay() && (n.moved() || !r.back()) && !n.justMoved && !r.skip(n, n.unavailable())
	})
	if len(asked) == 0 {
		return nil
	}
	r.display.say("asking %s from pods in the namespace %s", report.Count(len(asked), "node"), r.Namespace)
	seen := make([][]move.Pod, len(asked))
	err := r.ask(ctx, asked, r.planAction(r.back()), func(i int, out errand.Outcome) {
		seen[i] = out.Pods
		r.planNode(asked[i], out)
	})
	if err != nil {
		return err
	}
	a := &addOns{run: r, ways: map[way]layouts.Move{}, on: map[owner]map[way]bool{}, samples: map[owner]*corev1.Pod{}}
	moving := map[string]int{}
	for i, n := range asked {
		if n.next.Phase != "" {
			moving[n.Name], a.ways[way{n.next.From.Root, n.next.To.Root}] = i, layouts.Move{From: n.next.From, To: n.next.To, Back: n.next.Back}
		}
	}
	if len(moving) == 0 {
		return nil
	}
	limits, err := r.readBudgets(ctx)
	if err != nil {
		return fmt.Errorf("listing the disruption budgets: %w", err)
	}
	err = kube.List(ctx, r.client, kube.Pods, url.Values{"fieldSelector": {alive}}, func(pod corev1.Pod) error {
		if i, ok := moving[pod.Spec.NodeName]; ok {
			r.notice(&asked[i].next, &pod, seen[i])
			a.note(&pod, asked[i].next)
			if r.planPod(asked[i], &pod) {
				r.charge(limits, &pod)
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("listing the pods: %w", err)
	}
	r.foresee(limits)
	return cmp.Or(a.judge(ctx), r.checkMeans(ctx, r.nodesWhere(func(n *node) bool { return n.next.Phase != "" })))
}

func (r *run) planAction(back bool) errand.Action {
	if back {
		return errand.PlanRollback
	}
	return errand.Plan
}

// planNode takes a node's answer.
func (r *run) planNode(n *node, out errand.Outcome) {
	if r.skip(n, out.Unfit) {
		return
	}
	next, findings := r.wayOf(n, out, r.back())
	if n.next, n.planned = next, next.Phase != ""; n.planned && next.Early {
		n.next.Phase = layouts.Prepare
	}
	if out.Result != nil {
		n.trees = out.Result.Trees
	}
	for _, f := range findings {
		n.controller = n.controller || f.Rule == report.RuleStops && f.Severity == report.Warning
		r.tell(f, n.Name)
	}
	if !n.planned && !n.moved() {
		n.ended = Unchanged
	}
}

// wayOf returns the move that a node's plan asks for, which has no Phase if there is none, and what to say of it.
func (r *run) wayOf(n *node, out errand.Outcome, back bool) (m layouts.Move, found []report.Finding) {
	result := out.Result
	if out.Error != "" || result == nil {
		return m, []report.Finding{{Rule: report.RuleMoveFailed, Severity: report.Error, Message: "the node has no plan: " + cmp.Or(out.Error, out.Unfit), Remedy: onTheNode(out.Hints)}}
	}
	// What a lone node says of add-ons is this package's to say.
	found = slices.DeleteFunc(slices.Clone(result.Findings), func(f report.Finding) bool { return f.Rule == report.RuleAddOns })
	m = layouts.Move{From: result.From, To: result.To, Trees: moving(result.Trees), Early: result.Early && !back, StopsPods: result.StopsPods, Back: back}
	switch {
	case back && result.State == move.Unchanged:
		m.From, m.To, m.Trees = n.record.From, n.record.To, n.record.Trees // it has no journal, and its root tells why
		if n.Known() && n.Layout.Root != m.From.Root {
			found = append(found, lostJournal(n))
		}
	case back && (m.From != n.record.From || m.Goal() != n.record.Goal()):
		return m, append(found, report.Finding{
			Rule: report.RuleMoveFailed, Severity: report.Error, Message: fmt.Sprintf("the node's last move, to %s, is not this one", m.Goal()),
			Remedy: "finish or undo that one on the node, with 'reroot move'",
		})
	case !back && !result.Pending:
		if result.State == move.Applied && !n.moved() {
			found = append(found, report.Finding{
				Rule: report.RuleNotChecked, Severity: report.Warning, Message: "the node is there already, by a move of its own that --finish and --rollback will leave alone",
				Remedy: "on the node, run: reroot move --finish",
			})
		}
		return m, found
	case !back && m.From == m.To && len(m.Trees) == 0 && !report.Broken(found):
		return m, append(found, report.Finding{
			Rule: report.RuleNotChecked, Severity: report.Warning, Message: "the node is there already, but an earlier move's units or setting are out of date",
			Remedy: "on the node, run: reroot move --root " + report.ShellWord(m.To.Root) + " --apply",
		})
	}
	if m.From.Root == "" || m.To.Root == "" {
		return m, found // a refusal that came before the places were known
	}
	m.Phase = layouts.Check
	return m, append(found, r.checkAnnotations(n, m)...)
}

func lostJournal(n *node) report.Finding {
	return report.Finding{
		Rule: report.RuleMoveFailed, Severity: report.Error, Message: "the node has no move to undo: it was finished there, or the node was reset",
		Remedy: "have the cluster forget it too: kubectl annotate node " + n.Name + " " + layouts.MoveMark + "-",
	}
}

// checkAnnotations finds what would keep the Node from showing its new root.
func (r *run) checkAnnotations(n *node, m layouts.Move) []report.Finding {
	f := report.Finding{Severity: report.Error}
	switch origin, goal := ends(m); {
	case origin.Root == goal.Root || n.turned():
		return nil
	case n.Source == layouts.FromOverride && n.Layout.Root != goal.Root:
		f.Rule, f.Message = report.RuleWrongAnnotation, "the annotation "+layouts.OverrideAnnotation+" would go on saying "+n.Layout.Root
		f.Remedy = "kubectl annotate node " + n.Name + " " + layouts.OverrideAnnotation + "-"
	case r.hook != nil && n.Source.Annotation() == "":
		f.Rule, f.Message = report.RuleUnknownRoot, "reroot's agent has not published this node's root, so the webhook could not fix its pods"
		f.Remedy = "see why its pod does not run: kubectl get pods -n " + r.hook.namespace + " -o wide"
	default:
		return nil
	}
	return []report.Finding{f}
}

// planPod reports whether a pod must go.
func (r *run) planPod(n *node, pod *corev1.Pod) bool {
	fate, o := r.fateOf(pod, n.next), ownerOf(pod)
	warn := func(rule report.Rule, message, remedy string) {
		r.tell(report.Finding{Rule: rule, Severity: report.Warning, Subject: o.String(), Message: message, Remedy: remedy}, n.Name)
	}
	switch {
	case pod.DeletionTimestamp != nil || isErrand(pod):
		return false
	case o.kind == "Job" && (fate != stays || n.next.StopsPods):
		warn(report.RuleInterrupts, "the move interrupts this Job, which counts that against its limits", "let it end first, or check its work afterwards")
	case r.hook.runs(pod, "webhook") && n.next.StopsPods && (r.single || r.hook.replicas < 2):
		warn(report.RuleInterrupts, "a copy stops every container, and the webhook has no replica on another node: until it is back, no CSI node plugin can be made", "")
	case fate == addOn && o.kind != "DaemonSet" && !isStatic(pod):
		warn(report.RuleNotChecked, "this plugin is no DaemonSet's, so it returns with the workloads, perhaps on another node, and is not seen to register first", "")
	}
	if fate == stays {
		return false
	}
	if f, is := r.unowned(pod); is {
		r.tell(f, n.Name)
	}
	n.replaces = append(n.replaces, nameOf(pod))
	return true
}

// checkMeans tries, as dry runs, what a node's move cannot do without.
func (r *run) checkMeans(ctx context.Context, nodes []*node) error {
	policy, _ := fenceFor(nodes[0].Name)
	policy.Name += ".trial"
	if err := r.client.DryRun(ctx, layouts.Fences, policy, nil); err != nil {
		return report.WithHint(fmt.Errorf("cannot fence a node: %w", err), "that takes a ValidatingAdmissionPolicy, and so Kubernetes 1.30 or later and a cluster administrator")
	}
	if err := r.mayMakeJob(ctx); err != nil {
		return err
	}
	if err := r.hookAnswers(ctx); errors.Is(err, errHookDown) {
		r.tell(report.Finding{
			Rule: report.RuleCannotFollow, Severity: report.Error, Message: err.Error() + ", so no driver could come back",
			Remedy: "see why: kubectl get pods -n " + r.hook.namespace,
		})
	} else if err != nil {
		return err
	}
	return nil
}

var errHookDown = errors.New("no replica of reroot's webhook is ready")

func (r *run) hookAnswers(ctx context.Context) error {
	if r.hook == nil {
		return nil
	}
	count, err := r.readyReplicas(ctx)
	if err == nil && count == 0 {
		return errHookDown
	}
	return err
}

// skip leaves a node out if there is a reason to, and says so.
func (r *run) skip(n *node, reason string) bool {
	if reason != "" {
		n.ended, n.reason = Skipped, reason
		r.tell(report.Finding{Rule: report.RuleSkippedNode, Severity: report.Warning, Message: "skipped: " + reason}, n.Name)
	}
	return reason != ""
}

// status tells where each node stands, and asks none.
func (r *run) status(ctx context.Context) (err error) {
	r.tellOfFences(ctx)
	for _, n := range r.nodes {
		switch m := n.record; {
		case m.Failure != "":
			r.tellOfFailure(n, m.Failure)
		case m.Phase != "" || !n.selected || !r.named() || r.Goal != Applied || r.skip(n, n.unavailable()):
		case n.Layout.Root == r.Root && r.Data == "" && !r.namesTrees():
			n.ended = Unchanged
		}
	}
	if r.named() {
		r.hook, err = readHook(ctx, r.client) // for what is left
	}
	return err
}

func (r *run) tellOfFailure(n *node, failure string) {
	r.tell(report.Finding{Rule: report.RuleMoveFailed, Severity: report.Error, Message: "its move failed " + failure}, n.Name)
}

func (r *run) tellOfFences(ctx context.Context) {
	for _, f := range doctor.Fenced(ctx, r.client, layoutsOf(r.nodes)) {
		r.tell(f.Finding)
	}
}

func layoutsOf(nodes []*node) (all []layouts.NodeLayout) {
	for _, n := range nodes {
		all = append(all, n.NodeLayout)
	}
	return all
}
