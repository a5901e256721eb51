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
		if podIgnored(obj, at) || !forWindows(spec) {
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

func (p *pod) forWindows() bool { return forWindows(p.spec) }

// forWindows reports whether a pod can only run on Windows, of which a Linux
// root says nothing. Such a pod may well spell its paths with forward slashes.
func forWindows(spec *object.Node) bool {
	if os := spec.Str("os", "name"); os != "" {
		return os == "windows"
	}
	for _, label := range []string{"kubernetes.io/os", "beta.kubernetes.io/os"} {
		if os := spec.Str("nodeSelector", label); os != "" {
			return os == "windows"
		}
	}
	terms := spec.Items("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")
	if len(terms) > 0 && !slices.ContainsFunc(terms, admitsLinux) {
		return true
	}
	hostProcess := func(n *object.Node) bool { return n.Str("securityContext", "windowsOptions", "hostProcess") == "true" }
	return hostProcess(spec) || slices.ContainsFunc(spec.Items("initContainers"), hostProcess) || slices.ContainsFunc(spec.Items("containers"), hostProcess) ||
		slices.ContainsFunc(spec.Items("volumes"), func(v *object.Node) bool {
			host := v.Str("hostPath", "path")
			return strings.Index(host, ":") == 1 || strings.HasPrefix(host, `\`)
		})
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
