package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// allowForAlias softens a fault that the node checks show a link or bind to
// cover. None covers a CSI driver, whose container must know the root's name.
func (p *pod) allowForAlias(f fault) fault {
	for _, alias := range p.node.check.aliases {
		if !p.csi && f.Severity == report.Error && (f.Rule == report.RuleHostPath || f.Rule == report.RuleRegistry) && host.Within(f.value, alias) {
			f.Severity, f.Effect = report.Note, "none, while "+alias+" on the node leads there"
		}
	}
	return f
}

func (s *survey) gatedPod(p *pod) []report.Finding {
	if !p.gated() {
		return nil
	}
	return []report.Finding{{
		Rule: report.RuleGatedPod, Severity: report.Error,
		Message: "held back until the root of its node is known", Effect: "it does not start",
		Remedy: "see why reroot's agent on the node has not published it, or\n" + layouts.UnknownRootRemedy,
	}}
}

// podFaults returns the engine's findings as they hold for a running pod, and not for a manifest.
func (s *survey) podFaults(p *pod) (found []report.Finding) {
	for _, f := range p.faults {
		f.Subject = "" // the pod's name, which would keep its fellows apart
		if f.fixable && f.Severity != report.Warning {
			f.Remedy = "" // a live pod's paths cannot be edited; its remedy follows
		}
		if f.Rule == report.RuleRegistry && p.registered() {
			f.Effect = "it has registered all the same, so a link or bind on the node is hiding the fault"
		}
		found = append(found, f.Finding)
	}
	return found
}

// eachPod makes a check of one that looks at a single pod. It joins the findings
// that several pods of a workload share.
func eachPod(look func(*survey, *pod) []report.Finding) func(*survey, context.Context) []Finding {
	type key struct {
		Workload
		report.Finding
	}
	return func(s *survey, _ context.Context) (found []Finding) {
		index := map[key]int{}
		for _, p := range s.pods {
			for _, f := range look(s, p) {
				i, seen := index[key{p.workload, f}]
				if !seen {
					i, index[key{p.workload, f}] = len(found), len(found)
					found = append(found, Finding{Finding: f, Workload: &p.workload})
				}
				found[i].Pods = append(found[i].Pods, p.Metadata.Name)
				if p.node != nil {
					found[i].Nodes = append(found[i].Nodes, p.node.Name)
				}
			}
		}
		for i := range found {
			f := &found[i]
			slices.Sort(f.Nodes)
			f.Nodes = slices.Compact(f.Nodes)
			f.Subject = f.Workload.String()
			if f.Nodes != nil {
				f.Subject += ", on " + onNodes(f.Nodes)
			}
			f.Remedy = strings.Replace(f.Remedy, podNames, strings.Join(f.Pods, " "), 1)
		}
		return found
	}
}

// podNames stands in a remedy for the pods that turn out to share it.
const podNames = "\x00"

// A webhook is what is known of 'reroot install'.
type webhook struct {
	since metav1.Time
	// exempt are the namespaces that have opted out.
	exempt []string
}

func (s *survey) readWebhook(ctx context.Context) *webhook {
	type object struct{ Metadata metav1.ObjectMeta }
	var config object
	if s.client.Get(ctx, webhookPath, &config) != nil {
		return nil
	}
	hook := &webhook{since: config.Metadata.CreationTimestamp}
	optedOut := map[string][]string{"labelSelector": {layouts.IgnoreLabel + "=true"}}
	s.gap("namespaces", kube.List(ctx, s.client, "/api/v1/namespaces", optedOut, func(namespace object) error {
		hook.exempt = append(hook.exempt, namespace.Metadata.Name)
		return nil
	}))
	return hook
}

// remedy says how to put right a pod whose faults reroot can fix.
func (s *survey) remedy(p *pod) []report.Finding {
	if !slices.ContainsFunc(p.faults, func(f fault) bool { return f.Severity == report.Error && f.fixable }) {
		return nil
	}
	f := report.Finding{Rule: report.RuleToMend, Severity: report.Note, Root: p.node.Layout.Root, Message: "reroot can fix this"}
	const useInstall = "use 'reroot install', which fixes each new pod for its own node"
	var steps []string
	if p.csi {
		steps = append(steps, "rescue any stranded data first ('reroot doctor' on the node), since a fixed driver hides it")
	}
	switch root := host.ShellWord(f.Root); {
	case p.workload.Static:
		steps = append(steps, "on the node, run its manifest through: reroot fix --root "+root)
	case !p.webhookFixes:
		f.Message += ", but only by an edit that somebody should review, which the webhook does not make"
		steps = append(steps, fixAtSource(p.workload, root))
	case s.hook == nil && s.mixed:
		steps = append(steps, "the nodes' roots differ, so no one manifest fits them all: "+useInstall)
	case s.hook == nil:
		steps = append(steps, fixAtSource(p.workload, root), "or "+useInstall)
	case slices.Contains(s.hook.exempt, p.Metadata.Namespace):
		f.Message += ", but the label " + layouts.IgnoreLabel + " keeps the webhook out of its namespace"
		steps = append(steps, fixAtSource(p.workload, root))
	default:
		f.Rule, f.Severity, f.Message = report.RuleUnmendedPod, report.Error, whyUnfixed(p, s.hook)
		restart := "kubectl delete pod -n " + p.Metadata.Namespace + " " + podNames
		if p.workload.Kind == "Pod" {
			restart += "\nand create it again from its manifest, as no controller will"
		}
		steps = append(steps, restart)
	}
	f.Remedy = strings.Join(steps, "\n")
	return []report.Finding{f}
}

func whyUnfixed(p *pod, hook *webhook) string {
	switch fixed, _ := layouts.FixedOf(p.Metadata.Annotations); { // a faulty one explains nothing
	case fixed != nil && fixed.Layout.Root != p.node.Layout.Root:
		return "fixed for an earlier root, " + fixed.Layout.Root
	case !hook.since.Before(&p.Metadata.CreationTimestamp):
		return "not fixed, because it predates the install of reroot"
	}
	return "not fixed: it slipped past the webhook, which may have been down"
}

func fixAtSource(w Workload, root string) string {
	switch {
	case w.ManagedBy != "":
		return "run " + w.ManagedBy + ", or its operator's manifest, through: reroot fix --root " + root
	case w.HelmRelease != "":
		return fmt.Sprintf("reroot values --root %s CHART >kubelet-root.yaml\nhelm upgrade %s CHART -n %s --reuse-values -f kubelet-root.yaml",
			root, host.ShellWord(w.HelmRelease), host.ShellWord(w.HelmNamespace))
	}
	return "reroot fix --root " + root + " MANIFEST | kubectl apply -f -"
}
