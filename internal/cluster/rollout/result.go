package rollout

import (
	"cmp"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/cluster/doctor"
	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/node/move"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// A State is how far the cluster's move has come, or a node's.
type State string

// The first four are the cluster's only, and the next four a node's only.
const (
	None      State = "none"
	Applying  State = "applying"
	Applied   State = "applied"
	Finishing State = "finishing"

	Skipped State = "skipped"
	Waiting State = "waiting"
	Moving  State = "moving"
	Moved   State = "moved"

	Planned     State = "planned"
	Refused     State = "refused"
	Unchanged   State = "unchanged"
	Failed      State = "failed"
	RollingBack State = "rolling-back"
	RolledBack  State = "rolled-back"
	Finished    State = "finished"
)

// A Result is the report of one run.
type Result struct {
	Version int `json:"version"`
	// Changed says that this run changed the cluster, even if it then failed.
	Changed bool `json:"changed"`
	// Pending says that a node is yet to move, to go back or to finish.
	Pending     bool             `json:"pending"`
	State       State            `json:"state"`
	Root        string           `json:"root,omitempty"`
	Data        string           `json:"data,omitempty"`
	KeepData    bool             `json:"keepData,omitempty"`
	RuntimeData string           `json:"runtimeData,omitempty"`
	LogData     string           `json:"logData,omitempty"`
	Nodes       []Node           `json:"nodes"`
	Findings    []doctor.Finding `json:"findings"`
	// Next is what is left to do, in order.
	Next []Next `json:"next,omitempty"`
}

// A Node is where one node stands. From and To are the move's, also on the way back.
type Node struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	// Phase is the step that a node in the middle of its move is at.
	Phase      layouts.Phase `json:"phase,omitempty"`
	From       move.Place    `json:"from,omitzero"`
	To         move.Place    `json:"to,omitzero"`
	Controller bool          `json:"controller,omitempty"`
	// Trees are the kubelet's, the runtime's and the logs', as the plan measured them. Without a plan they are those that move.
	Trees []move.Tree `json:"trees,omitempty"`
	// Replaces are the pods that the plan found must go, as "namespace/name". If StopsPods is set, the others restart.
	Replaces  []string `json:"replaces,omitempty"`
	StopsPods bool     `json:"stopsPods,omitempty"`
	// Reason is why the node was skipped or refused, or has failed.
	Reason string `json:"reason,omitempty"`
}

// A Next is one thing that is left for the user to do.
type Next struct {
	Command string `json:"command"`
	Why     string `json:"why"`
}

// Broken reports whether anything is refused or has failed, or a node was skipped.
func (r *Result) Broken() bool {
	return report.Broken(doctor.Plain(r.Findings)) || r.count(Skipped) > 0
}

func (r *Result) count(states ...State) (count int) {
	for _, n := range r.Nodes {
		if slices.Contains(states, n.State) {
			count++
		}
	}
	return count
}

// findings has each finding once, with the nodes that gave it.
type findings map[report.Finding][]string

// tell reports a finding about these nodes, or about the cluster.
func (r *run) tell(f report.Finding, nodes ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.findings[f] = append(r.findings[f], nodes...)
}

// list puts errors first, and otherwise gives an order that does not depend on which node answered first.
func (all findings) list() []doctor.Finding {
	list := []doctor.Finding{}
	for f, nodes := range all {
		slices.Sort(nodes)
		if nodes = slices.Compact(nodes); len(nodes) > 0 {
			f.Subject = strings.TrimSuffix(doctor.OnNodes(nodes)+": "+f.Subject, ": ")
		}
		list = append(list, doctor.Finding{Finding: f, Nodes: nodes})
	}
	rank := func(f doctor.Finding) int {
		return slices.Index([]report.Severity{report.Error, report.Warning, report.Note}, f.Severity)
	}
	slices.SortFunc(list, func(a, b doctor.Finding) int {
		return cmp.Or(rank(a)-rank(b), strings.Compare(a.Subject, b.Subject), strings.Compare(a.Message, b.Message))
	})
	return list
}

func (r *run) result(status bool) *Result {
	result := &Result{
		Version: report.Version, Changed: r.changed.Load(), Nodes: []Node{}, Findings: r.findings.list(),
		Root: r.Root, Data: r.Data, KeepData: r.KeepData, RuntimeData: r.RuntimeData, LogData: r.LogData,
	}
	refusals := map[string]string{}
	for _, f := range slices.Backward(result.Findings) {
		for _, name := range f.Nodes {
			if report.Broken([]report.Finding{f.Finding}) {
				refusals[name] = f.Message
			}
		}
	}
	for _, n := range r.nodes {
		if n.selected || n.record.Phase != "" {
			result.Nodes = append(result.Nodes, r.describe(n, refusals[n.Name]))
		}
	}
	result.Pending = result.count(Planned, Refused, Waiting, Moving, RollingBack, Failed) > 0 || r.Goal != Applied && r.stored != nil
	result.State = r.state(result, status)
	result.Next = r.next(result)
	return result
}

func (r *run) describe(n *node, refusal string) Node {
	m := n.record
	if m.Phase == "" || n.planned {
		m = n.next
	}
	d := Node{Name: n.Name, From: m.From, To: m.To, Controller: n.controller, Replaces: n.replaces, StopsPods: m.StopsPods, Reason: cmp.Or(n.reason, m.Failure)}
	if d.Trees = n.trees; d.Trees == nil {
		d.Trees = m.Trees
	}
	if d.From.Root == "" && n.Known() {
		d.From.Root = n.Layout.Root
	}
	switch {
	case n.record.UnderWay() && m.Back:
		d.State, d.Phase = RollingBack, m.Phase
	case n.record.UnderWay():
		d.State, d.Phase = Moving, m.Phase
	case r.refused && refusal != "":
		d.State, d.Reason = Refused, refusal
	case n.ended != "":
		d.State = n.ended
	case n.planned && (r.Action == move.Plan || r.refused):
		d.State = Planned
	case n.moved():
		d.State = Moved
	case m.Failure != "":
		d.State = Failed
	case m.Phase == layouts.RolledBack:
		d.State = RolledBack
	case r.named() && r.Goal == Applied:
		d.State = Waiting
	default:
		d.State = Unchanged
	}
	return d
}

func (r *run) state(result *Result, status bool) State {
	switch {
	case !r.named():
		return None
	case r.refused:
		return Refused
	case r.Goal != Applied && result.count(Moved, Moving, RollingBack) == 0 && r.stored == nil:
		return r.Goal
	case r.Goal == RolledBack:
		return RollingBack
	case r.Goal == Finished:
		return Finishing
	case result.count(Planned) > 0:
		return Planned
	case result.count(Failed) > 0:
		return Failed
	case result.Pending:
		return Applying
	case result.count(Moved) > 0 || status:
		return Applied
	}
	return Unchanged
}

// next lists what is left. All but the last need every node to have the root, or they would break those that do not.
func (r *run) next(result *Result) (next []Next) {
	if result.State != Applied {
		return nil
	}
	root, from := report.ShellWord(r.Root), ""
	var renamed bool
	var left []string
	for _, n := range r.nodes {
		renamed = renamed || n.moved() && n.record.From.Root != n.record.To.Root
		if flag := " --from " + report.ShellWord(n.record.From.Root); n.moved() && !isPreset(n.record.From.Root) && !strings.Contains(from+" ", flag+" ") {
			from += flag
		}
		if !n.moved() && !n.Windows && n.Layout.Root != r.Root && n.next.To.Root != r.Root {
			left = append(left, n.Name)
		}
	}
	switch {
	case renamed && left != nil:
		next = append(next, Next{
			"reroot move --cluster" + r.flags() + " --image " + report.ShellWord(r.Image) + " --apply",
			"Move " + doctor.OnNodes(left) + " too. Until then roots are mixed, so leave your manifests and any webhook as they are",
		})
	case renamed:
		fix := "Put your manifests back as published, or fix them for the new root, and apply them"
		if r.Root != kubelet.DefaultRoot {
			fix = "Fix your manifests for the new root, and apply them"
		}
		next = append(next,
			Next{"reroot config --root " + root + " -w FILE", "Set the root in the installer's file, such as k0sctl.yaml, so that its next run keeps it"},
			Next{"reroot fix --root " + root + from + " -w DIR", fix})
		if r.hook != nil {
			next = append(next, Next{"reroot uninstall", "Remove the webhook, which nothing needs once those are applied"})
		}
	}
	return append(next, Next{"reroot move --cluster --finish", "Delete the old copies, and with them the way back"})
}
