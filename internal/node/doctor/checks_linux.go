package doctor

import (
	"context"

	"github.com/reroot-project/reroot/internal/report"
)

// A check looks at a node that has been surveyed, and changes nothing.
type check struct {
	run func(*node) []Finding
	// rules are all that its findings can have.
	rules []report.Rule
	// needsRoot leaves it out while the kubelet's root is unknown.
	needsRoot bool
}

// checks are in the order of the report, which has stranded data first.
var checks = []check{
	{(*node).strandedData, rules(report.RuleStrandedData), always},
	{(*node).falseMounts, rules(report.RuleFalseMount), always},
	{general((*node).unsearched), rules(report.RuleNotChecked), always},
	{general((*node).lostSockets), rules(report.RuleSwappedRoot), always},
	{general((*node).bootMounts), rules(report.RuleMissingMount, report.RuleBootOrder, report.RuleNotChecked), withRoot},
	{general((*node).movedRoot), rules(report.RuleLostSetting, report.RuleLeftoverBind, report.RuleMissingMount, report.RuleUnsafeAlias, report.RuleNotChecked), always},
	{general((*node).unfinishedMove), rules(report.RuleUnfinishedMove), always},
	{general((*node).kubeletDown), rules(report.RuleKubeletDown), withRoot},
	{general((*node).linkedEntries), rules(report.RuleLinkedEntry), withRoot},
	{general((*node).misplacedSockets), rules(report.RuleUnwatchedSocket, report.RuleSocketLength), withRoot},
	{general((*node).endpoints), rules(report.RuleEndpoint, report.RuleSocketLength, report.RuleNotChecked), withRoot},
	{general((*node).driverViews), rules(report.RuleSamePath), withRoot},
	{general((*node).aliases), rules(report.RuleUnsafeAlias), withRoot},
	{general((*node).unsharedRoot), rules(report.RuleUnsharedRoot), withRoot},
	{general((*node).strayMounts), rules(report.RuleStrayMounts), withRoot},
	{general((*node).absentDrivers), rules(report.RuleAbsentDriver), withRoot},
	{general((*node).orphanedPods), rules(report.RuleOrphanedPod), withRoot},
	{general((*node).logDisk), rules(report.RuleLogDisk, report.RuleNotChecked), withRoot},
	{general((*node).multiplyingMounts), rules(report.RuleMultiplyingMounts), always},
	{general((*node).leftMounts), rules(report.RuleLeftMounts), always},
	{general((*node).deadMounts), rules(report.RuleHungMount), always},
	{general((*node).unreadPods), rules(report.RuleNotChecked), always},
	{general((*node).nextStart), rules(report.RuleNextStart), always},
	{general((*node).unknownRoot), rules(report.RuleNotChecked), always},
}

const always, withRoot = false, true

func rules(all ...report.Rule) []report.Rule { return all }

// general adapts a check whose findings are about no one volume.
func general(run func(*node) []report.Finding) func(*node) []Finding {
	return func(n *node) (findings []Finding) {
		for _, f := range run(n) {
			findings = append(findings, Finding{Finding: f})
		}
		return findings
	}
}

func (c check) on(n *node) []Finding {
	if c.needsRoot && n.unknown != nil {
		return nil
	}
	return c.run(n)
}

// Examine runs every check.
func Examine(ctx context.Context, o Options) (Report, error) {
	n, err := survey(ctx, o)
	if err != nil {
		return Report{}, err
	}
	r := Report{Version: report.Version, Root: n.root(), Distro: n.detected.Distro, Running: n.detected.Running, Findings: []Finding{}}
	r.Checked.Volumes, r.Checked.Plugins, r.Checked.Mounts = len(n.volumes), len(n.plugins), len(n.All)
	for _, c := range checks {
		r.Findings = append(r.Findings, c.on(n)...)
	}
	for _, f := range o.Idle(Judge(o.Allowed, r.Findings)) {
		r.Findings = append(r.Findings, Finding{Finding: f})
	}
	switch {
	case n.unknown == nil:
		r.Aliases, r.Peers = n.servedAtDefault(), n.peers()
	case !r.Broken():
		// With no root and no error, a report would look like an all-clear.
		for _, f := range r.Findings {
			if f.Rule == report.RuleLeftoverBind {
				n.unknown = report.WithHint(n.unknown, "%s: run '%s'", f.Message, f.Remedy)
			}
		}
		return Report{}, n.unknown
	}
	return r, nil
}

// survey is open, and also finds the kubelet's service, the plugins and the logs.
func survey(ctx context.Context, o Options) (*node, error) {
	n, err := open(ctx, o)
	if err != nil || n.unknown != nil {
		return n, err
	}
	for _, step := range []func(context.Context) error{n.findPlugins, n.askPlugins, n.findService, n.watchSupervised, n.findStores} {
		if err := step(ctx); err != nil {
			return nil, withHint(err)
		}
	}
	return n, nil
}
