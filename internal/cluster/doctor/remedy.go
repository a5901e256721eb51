package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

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
	restart := "kubectl delete pod -n " + p.Metadata.Namespace + " " + podNames
	if p.workload.Kind == "Pod" {
		restart += "\nand create it again from its manifest, as no controller will"
	}
	switch uneven := s.uneven(); {
	case p.workload.Static:
		steps = append(steps, "on the node, run its manifest through: reroot fix "+s.flagsFor(p))
	case !p.webhookFixes:
		f.Message += ", but only by an edit that somebody should review, which the webhook does not make"
		steps = append(steps, s.atSource(p))
	case s.hook == nil && uneven != "":
		steps = append(steps, uneven+": "+useInstall)
	case s.hook == nil:
		steps = append(steps, s.atSource(p), "or "+useInstall)
	case slices.Contains(s.hook.exempt, p.Metadata.Namespace):
		f.Message += ", but the label " + layouts.IgnoreLabel + " keeps the webhook out of its namespace"
		steps = append(steps, s.atSource(p), "or let the webhook in: kubectl label namespace "+p.Metadata.Namespace+" "+layouts.IgnoreLabel+"-", restart)
	default:
		f.Rule, f.Severity, f.Message = report.RuleUnmendedPod, report.Error, whyUnfixed(p, s.hook)
		steps = append(steps, restart)
	}
	f.Remedy = strings.Join(steps, "\n")
	return []report.Finding{f}
}

// whyUnfixed names an outage only if the node is known to have had its present root when the pod was
// made. A pod that needed no fix for an earlier one carries no record of that.
func whyUnfixed(p *pod, hook *webhook) string {
	made := p.Metadata.CreationTimestamp
	switch fixed, _ := layouts.FixedOf(p.Metadata.Annotations); { // a faulty one explains nothing
	case fixed != nil && fixed.Layout.Root != p.node.Layout.Root:
		return "fixed for an earlier root, " + fixed.Layout.Root
	case fixed != nil:
		return "fixed in part: a path was added after the webhook had seen it, or was not known to it"
	case !hook.since.Before(&made):
		return "not fixed, because it predates the install of reroot"
	case p.node.Since.IsZero() || !p.node.Since.Before(made.Time):
		return "not fixed for this root: it was made while its node had another, as before a move or a rollback, or else it slipped past the webhook"
	case p.csi: // it would have been refused
		return "not fixed: it slipped past the webhook, or a later one added its paths"
	}
	return "not fixed: it slipped past the webhook, which may have been down"
}

// uneven says why a manifest that is fixed for one node may break on another, or returns "".
func (s *survey) uneven() string {
	switch {
	case s.mixed:
		return "the nodes' roots differ, so no one manifest fits them all"
	case slices.ContainsFunc(s.order, func(n *node) bool { return n.Unknown != "" }):
		return "some nodes' roots are unknown, so a manifest for this one may break there"
	}
	return ""
}

// atSource says how to fix a workload without the webhook.
func (s *survey) atSource(p *pod) string {
	w, flags := p.workload, s.flagsFor(p)
	if uneven := s.uneven(); uneven != "" {
		copies := "keep one copy of the workload for each root, held to its nodes by a nodeSelector, and for this root run that copy through: reroot fix " + flags
		if p.root() == kubelet.DefaultRoot {
			return uneven + "\n" + copies
		}
		return fmt.Sprintf("%s\ngive the node the standard root, by running there: reroot move --root %s --data %s --apply\nor %s",
			uneven, kubelet.DefaultRoot, report.ShellWord(p.root()), copies)
	}
	switch {
	case w.Owner.Name != "":
		return atOwner(w.Owner, flags)
	case w.ManagedBy != "":
		return "run " + w.ManagedBy + ", or its operator's manifest, through: reroot fix " + flags
	case w.Owner.Unknown != "":
		return "what deploys it is not known, as " + w.Owner.Unknown + "\nrun doctor again when that can be read; or, if a repository holds it, run there: " + fixInPlace(flags, ".")
	case w.rendered:
		return "Helm did not install it, so another tool renders its chart; in the repository that holds it, run: " + fixInPlace(flags, ".")
	case w.HelmRelease != "":
		return fmt.Sprintf("reroot values %s CHART >kubelet-root.yaml\nhelm upgrade %s CHART -n %s --reuse-values -f kubelet-root.yaml",
			flags, report.ShellWord(w.HelmRelease), report.ShellWord(w.HelmNamespace))
	}
	return "reroot fix " + flags + " MANIFEST | kubectl apply -f -"
}

// atOwner says how to fix a workload in the place from which it is deployed.
func atOwner(o Owner, flags string) string {
	values := "the output of: reroot values " + flags + " CHART"
	switch {
	case o.Origin == fromConfiguration:
		return "k0s undoes an edit of this Chart; with k0s's configuration or the k0sctl file as FILE, run: " + fixInPlace(flags, "FILE") +
			"\nthen run 'k0sctl apply', or restart each controller; with dynamic configuration, make the same change in 'k0s config edit'"
	case o.Origin == fromPackage:
		return "the server undoes an edit of this HelmChart; in a HelmChartConfig " + o.Namespace + "/" + o.Name + ", add to spec.valuesContent " + values
	case o.Origin == fromManifests && o.Tool == toolK0s:
		return "k0s applies it from manifests/" + o.File + " in its data directory; in that folder on each controller, run: " + fixInPlace(flags, ".")
	case o.Origin == fromManifests:
		return "it is applied from " + o.File + ".yaml under server/manifests in the data directory; with that as FILE on each server, run: " + fixInPlace(flags, "FILE")
	}
	step := "in the repository that holds " + o.String() + ", run: " + fixInPlace(flags, ".")
	if o.Tool == toolFleet {
		step += "\nfor a chart that fleet.yaml names, add to its helm.values " + values
	}
	return step
}

func fixInPlace(flags, path string) string { return "reroot fix " + flags + " --pull -w " + path }

// flagsFor returns the flags with which fix and values judge a pod as it was judged here.
func (s *survey) flagsFor(p *pod) string {
	flags, exact := layoutFlags(p.node.NodeLayout)
	if !exact && !p.workload.Static && s.uneven() == "" && p.node.Source != layouts.FromNode {
		flags = "--cluster"
	}
	for _, root := range s.req.From {
		flags += " --from " + report.ShellWord(root)
	}
	for _, file := range s.req.CatalogFiles {
		flags += " --catalog " + report.ShellWord(file)
	}
	return flags
}

// layoutFlags names a node's layout, and reports whether that is exact. --root alone would put
// the certificates and the device plugins back in the default root.
func layoutFlags(n layouts.NodeLayout) (flags string, exact bool) {
	root := "--root " + report.ShellWord(n.Layout.Root)
	names := func(p kubelet.Preset) string {
		if p.Layout.Root == n.Layout.Root {
			return "--distro " + p.Name
		}
		return "--distro " + p.Name + " " + root
	}
	fits := func(p kubelet.Preset) bool {
		layout, err := p.Layout.WithRoot(n.Layout.Root)
		return err == nil && layout == n.Layout
	}
	presets := kubelet.Presets()
	if i := slices.IndexFunc(presets, func(p kubelet.Preset) bool { return p.Name == n.Distro && fits(p) }); i >= 0 {
		return names(presets[i]), true
	}
	if plain, _ := kubelet.ForRoot(n.Layout.Root); plain == n.Layout {
		return root, true
	}
	if i := slices.IndexFunc(presets, func(p kubelet.Preset) bool { return p.Layout == n.Layout }); i >= 0 {
		return names(presets[i]), true
	}
	if i := slices.IndexFunc(presets, fits); i >= 0 {
		return names(presets[i]), true
	}
	return root, false
}
