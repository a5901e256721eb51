package rollout

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reroot-project/reroot/internal/cluster/doctor"
	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/cluster/webhook"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/rules"
	"github.com/reroot-project/reroot/kubelet"
)

// This file judges add-ons against the root that their node is headed for.

// target has the layout that an agent would publish for a root.
func (r *run) target(root string, m layouts.Move) rules.Target {
	layout, _ := kubelet.Usual(root) // a node's move has checked it
	return rules.Target{Layout: layout, Catalog: r.Catalog, From: []string{m.From.Root, m.To.Root}}
}

// hookTarget is the one that the webhook would use.
func (r *run) hookTarget(root string) rules.Target {
	t := r.target(root, layouts.Move{})
	t.Catalog, t.From = r.hook.catalog, r.hook.from
	return t
}

func isPreset(root string) bool {
	return slices.ContainsFunc(kubelet.Presets(), func(p kubelet.Preset) bool { return p.Layout.Root == root })
}

func mentions(pod *corev1.Pod, part string) bool {
	return slices.ContainsFunc(doctor.TextsOf(pod.Spec), func(text string) bool { return strings.Contains(text, part) })
}

// unlisted reports whether a pod is written for a root that the webhook has not been told of.
func (r *run) unlisted(pod *corev1.Pod, root string) bool {
	return !isPreset(root) && mentions(pod, root) && (r.hook == nil || !slices.Contains(r.hook.from, root))
}

const unlistedRoot = "the webhook does not know the root that it is written for"

// install returns the command that gives the cluster a webhook for this pod.
func (r *run) install(pod *corev1.Pod, root string) string {
	command := "reroot install --image " + report.ShellWord(r.Image)
	if r.unlisted(pod, root) {
		command += fmt.Sprintf(" --values FILE\nwhere FILE has, beside any values that you gave before: from: [%q]", root)
	}
	return command
}

// passedOver returns why the webhook would not be called for a pod, or "" if it would, and how to change that.
func (r *run) passedOver(pod *corev1.Pod, m layouts.Move) (why, remedy string) {
	switch origin, goal := ends(m); {
	case isStatic(pod):
		return "it is a static pod", "take its manifest off the node, and put it back through: reroot fix --root " + report.ShellWord(goal.Root)
	case strings.EqualFold(pod.Annotations[rules.IgnoreAnnotation], "true"):
		return "it has opted out of the webhook", "take off its annotation " + rules.IgnoreAnnotation
	case r.hook == nil:
		return "nothing fixes its pods as their nodes move", r.install(pod, origin.Root)
	case slices.Contains(r.hook.exempt, pod.Namespace):
		return "its namespace has opted out of the webhook", "kubectl label namespace " + pod.Namespace + " " + layouts.IgnoreLabel + "-"
	// The chart's match conditions know the presets' roots, those of its value "from", and any registry.
	case r.unlisted(pod, origin.Root) && !mentions(pod, "/"+binds.Registry) && pod.Annotations[layouts.FixedAnnotation] == "":
		return unlistedRoot, r.install(pod, origin.Root)
	}
	return "", ""
}

// faults returns what the move would break in a pod: the errors, and the warnings. If hooked is set, those are what the webhook would leave.
func (r *run) faults(pod *corev1.Pod, m layouts.Move, hooked bool) (errs, warnings []string) {
	origin, goal := ends(m)
	if origin.Root == goal.Root || !seesHost(&pod.Spec) {
		return nil, nil
	}
	// Without its annotations, so that a pod which has opted out is judged too.
	tree, err := webhook.TreeOf(metav1.ObjectMeta{Name: pod.Name}, &pod.Spec)
	if err != nil {
		return []string{err.Error()}, nil
	}
	before, after := rules.Review(tree, r.target(origin.Root, m)).Findings, rules.Review(tree, r.target(goal.Root, m)).Findings
	var fixed []rules.Finding
	if hooked {
		fixed = rules.Admit(tree, r.hookTarget(goal.Root)).Findings
	}
	for _, f := range after {
		among := func(others []rules.Finding, edited bool) bool {
			return slices.ContainsFunc(others, func(o rules.Finding) bool {
				return o.Rule == f.Rule && o.Severity == f.Severity && o.Path.String() == f.Path.String() && (len(o.Edits) > 0) == edited
			})
		}
		switch {
		case f.Rule != report.RuleLimit && len(f.Edits) == 0 && among(before, false): // it is the same on either root
		case among(fixed, true):
		case f.Severity == report.Error && rules.SeesHost(tree):
			errs = append(errs, f.Message)
		case f.Severity == report.Warning:
			warnings = append(warnings, f.Message)
		}
	}
	return errs, warnings
}

// follow judges what a workload makes its pods from.
func (r *run) follow(o owner, pod *corev1.Pod, m layouts.Move) (found []report.Finding) {
	origin, goal := ends(m)
	why, remedy := r.passedOver(pod, m)
	errs, warnings := r.faults(pod, m, why == "")
	if len(errs) > 0 {
		f := report.Finding{Rule: report.RuleCannotFollow, Severity: report.Error, Subject: o.String()}
		if why == "" && r.unlisted(pod, origin.Root) {
			why, remedy = unlistedRoot, r.install(pod, origin.Root)
		} else if why == "" {
			why = "the webhook cannot fix that"
			remedy = "see what 'reroot check --root " + report.ShellWord(goal.Root) + "' says of its manifest, and give the moved nodes a copy of their own"
		}
		f.Message, f.Effect = "it would be wrong for "+goal.Root+", and "+why, errs[0]
		f.Remedy = remedy + "\nor, if it may break, add --accept " + report.ShellWord(report.AcceptanceOf(f).String())
		found = append(found, r.accept(f))
	}
	for _, warning := range warnings {
		found = append(found, report.Finding{Rule: report.RuleNotChecked, Severity: report.Warning, Subject: o.String(), Message: "on " + goal.Root + ": " + warning})
	}
	return found
}

func (r *run) accept(f report.Finding) report.Finding {
	if slices.ContainsFunc(r.Allowed.Accept, func(a report.Acceptance) bool { return a.Covers(f) }) {
		f.Accepted = report.ByFlag
	}
	return f
}

// mayBreak reports whether the user has accepted that a workload cannot follow.
func (r *run) mayBreak(o owner) bool {
	return r.accept(report.Finding{Rule: report.RuleCannotFollow, Subject: o.String()}).Accepted != ""
}

// outdated reports whether the webhook would make a pod otherwise for this root.
func (r *run) outdated(pod *corev1.Pod, m layouts.Move) bool {
	_, goal := ends(m)
	if why, _ := r.passedOver(pod, m); why != "" {
		return false
	}
	if fixed, _ := layouts.FixedOf(pod.Annotations); fixed != nil && fixed.Layout.Root != goal.Root {
		return true
	}
	if !seesHost(&pod.Spec) {
		return false
	}
	tree, err := webhook.TreeOf(pod.ObjectMeta, &pod.Spec)
	return err == nil && rules.Admit(tree, r.hookTarget(goal.Root)).Edits() != nil
}

// A way is a change of the root's name. Add-ons are judged once for each.
type way struct{ from, to string }

// addOns gathers the workloads that see the host, and the ways that their nodes go.
type addOns struct {
	*run
	ways map[way]layouts.Move
	on   map[owner]map[way]bool
	// samples has a pod for each owner whose template is not read.
	samples map[owner]*corev1.Pod
}

func (a *addOns) note(pod *corev1.Pod, m layouts.Move) {
	w := way{m.From.Root, m.To.Root}
	if !seesHost(&pod.Spec) || isErrand(pod) {
		return
	}
	o := ownerOf(pod)
	if a.on[o] == nil {
		a.on[o], a.samples[o] = map[way]bool{}, &corev1.Pod{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
	}
	a.on[o][w] = true
}

// judge goes by templates, since a live pod may have been fixed by a webhook that is gone.
func (a *addOns) judge(ctx context.Context) error {
	for _, kind := range [][2]string{
		{"DaemonSet", "/apis/apps/v1/daemonsets"}, {"Deployment", "/apis/apps/v1/deployments"},
		{"StatefulSet", "/apis/apps/v1/statefulsets"}, {"CronJob", "/apis/batch/v1/cronjobs"},
	} {
		type maker struct {
			Metadata struct{ Namespace, Name string }
			Spec     struct {
				Template    *corev1.PodTemplateSpec
				JobTemplate struct {
					Spec struct{ Template corev1.PodTemplateSpec }
				}
			}
		}
		err := kube.List(ctx, a.client, kind[1], nil, func(object maker) error {
			o, template := owner{kind[0], object.Metadata.Namespace, object.Metadata.Name}, &object.Spec.JobTemplate.Spec.Template
			if object.Spec.Template != nil {
				template = object.Spec.Template
			}
			template.Namespace = o.namespace
			delete(a.samples, o)
			a.judgeOne(o, &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec})
			return nil
		})
		if err != nil {
			return fmt.Errorf("listing the %ss: %w", kind[0], err)
		}
	}
	for _, o := range slices.SortedFunc(maps.Keys(a.samples), func(a, b owner) int { return strings.Compare(a.String(), b.String()) }) {
		a.judgeOne(o, a.samples[o])
	}
	return nil
}

func (a *addOns) judgeOne(o owner, pod *corev1.Pod) {
	for _, w := range slices.SortedFunc(maps.Keys(a.ways), func(a, b way) int { return strings.Compare(a.from+"\n"+a.to, b.from+"\n"+b.to) }) {
		here := a.on[o][w]
		if !here && o.kind == "DaemonSet" { // it is not meant for these nodes
			continue
		}
		for _, f := range a.follow(o, pod, a.ways[w]) {
			if !here && f.Severity == report.Error {
				f.Severity, f.Message = report.Warning, f.Message+"; it has no pod on those nodes now"
			}
			a.tell(f)
		}
	}
}
