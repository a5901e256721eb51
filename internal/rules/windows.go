package rules

import (
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/object"
)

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
		slices.ContainsFunc(p.volumes, func(v *volume) bool { return strings.Index(v.host, ":") == 1 || strings.HasPrefix(v.host, `\`) })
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
