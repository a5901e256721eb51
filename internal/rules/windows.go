package rules

import (
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// windowsPods names each Windows pod in an object that has a kubelet path.
func (e *engine) windowsPods(obj *object.Node) (found []Finding) {
	for _, at := range podSpecs(obj) {
		spec := obj.Get(at...)
		if podIgnored(obj, at) || !e.onWindows(spec) {
			continue
		}
		if path := e.firstKubeletPath(spec); path != nil {
			found = append(found, notChecked(report.Warning, at.Key(path...), "this Windows pod has a kubelet path, and only Linux nodes are judged").
				byHand("compare its paths with the --root-dir of the Windows nodes' kubelets"))
		}
	}
	return found
}

func (e *engine) firstKubeletPath(spec *object.Node) (first object.Path) {
	walk(spec, func(n *object.Node, at object.Path) bool {
		if first == nil {
			for range scan(strings.ReplaceAll(n.Text, `\`, "/"), e.roots) {
				first = slices.Clone(at)
			}
		}
		return first == nil
	})
	return first
}

// onWindows reads the pod only if it has a sign of Windows, as reading is slow.
func (e *engine) onWindows(spec *object.Node) bool {
	sign := spec.Get("affinity", "nodeAffinity") != nil
	walk(spec, func(n *object.Node, _ object.Path) bool {
		sign = sign || n.Text == "windows" || n.Get("windowsOptions") != nil || isWindowsPath(n.Str("hostPath", "path"))
		return !sign
	})
	return sign && e.readPod(spec).forWindows()
}

func isWindowsPath(p string) bool { return strings.Index(p, ":") == 1 || strings.HasPrefix(p, `\`) }

// forWindows reports whether the pod can only run on Windows, of which a Linux
// root says nothing. Such a pod may well spell its paths with forward slashes.
func (p *pod) forWindows() bool {
	if os := p.spec.Str("os", "name"); os != "" {
		return os == "windows"
	}
	for _, label := range []string{"kubernetes.io/os", "beta.kubernetes.io/os"} {
		if os := p.spec.Str("nodeSelector", label); os != "" {
			return os == "windows"
		}
	}
	terms := p.spec.Items("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")
	if len(terms) > 0 && !slices.ContainsFunc(terms, admitsLinux) {
		return true
	}
	hostProcess := func(n *object.Node) bool { return n.Str("securityContext", "windowsOptions", "hostProcess") == "true" }
	return hostProcess(p.spec) ||
		slices.ContainsFunc(p.containers, func(c *container) bool { return hostProcess(c.node) }) ||
		slices.ContainsFunc(p.volumes, func(v *volume) bool { return isWindowsPath(v.host) })
}

func admitsLinux(term *object.Node) bool {
	for _, e := range term.Items("matchExpressions") {
		if strings.TrimPrefix(e.Str("key"), "beta.") != "kubernetes.io/os" {
			continue
		}
		listed := slices.ContainsFunc(e.Items("values"), func(v *object.Node) bool { return v.Str() == "linux" })
		if operator := e.Str("operator"); operator == "In" && !listed || operator == "NotIn" && listed {
			return false
		}
	}
	return true
}
