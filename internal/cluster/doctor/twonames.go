package doctor

import (
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// allowForTwoNames replaces the faults of a CSI driver that works through another name of
// the root, as after 'reroot move': it has registered, and has the kubelet's directories
// mounted under the kubelet's name too. Only the node can tell that its mounts arrive.
func (p *pod) allowForTwoNames() {
	name := path.Dir(p.registry())
	if !p.csi || !path.IsAbs(name) || name == p.root() || !slices.ContainsFunc(p.faults, fault.isError) ||
		!p.registered() || !p.mountsUnderBoth(name) {
		return
	}
	f := report.Finding{
		Rule: report.RuleHostPath, Severity: report.Note, Root: p.root(),
		Message: fmt.Sprintf("the driver reaches the kubelet's root by its other name, %s, and has the kubelet's directories under both", name),
		Effect:  "none, while the two names share their mounts and their registry",
	}
	switch peers := p.node.check.peers; {
	case peers == nil:
		f.Rule, f.Severity = report.RuleNotChecked, report.Warning
		f.Message = fmt.Sprintf("the driver has registered through %s, and works if that is another name of the kubelet's root, as after 'reroot move'", name)
		f.Effect, f.Remedy = "if it is not, its volumes fail to mount or strand data", "only the node shows that: add --image, with an image of this release"
	case !slices.Contains(peers, name):
		return
	}
	ofName := []report.Rule{report.RuleRegistry, report.RuleEndpoint, report.RuleSamePath, report.RuleHostPath, report.RuleContainerPath}
	p.faults = append(slices.DeleteFunc(p.faults, func(f fault) bool {
		return slices.Contains(ofName, f.Rule) && strings.Contains(f.value+" "+f.Message, name)
	}), fault{Finding: f})
}

// mountsUnderBoth reports whether a container mounts volumes in the pods directory under the
// kubelet's name for it, and none does so in a directory that it has by the other name alone.
func (p *pod) mountsUnderBoth(other string) bool {
	has := func(c corev1.Container, name, entry string) bool {
		want := path.Join(name, entry)
		var deepest corev1.VolumeMount
		for _, m := range c.VolumeMounts {
			if m.MountPath = path.Clean(m.MountPath); host.Within(want, m.MountPath) && len(m.MountPath) > len(deepest.MountPath) {
				deepest = m
			}
		}
		shows := path.Join(p.hostPathOf(deepest), strings.TrimPrefix(want, deepest.MountPath))
		return bidirectional(deepest) && (shows == path.Join(other, entry) || shows == path.Join(p.root(), entry))
	}
	served := false
	for _, c := range p.spec.Containers {
		for _, entry := range []string{"pods", "plugins/kubernetes.io/csi"} {
			if has(c, other, entry) && !has(c, p.root(), entry) {
				return false
			}
		}
		served = served || has(c, p.root(), "pods")
	}
	return served
}
