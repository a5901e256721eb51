package move

import (
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/kubelet"
)

// volumeDirs are the entries of a root in which volumes are mounted. Each has a directory for every pod or plugin.
func volumeDirs() []string { return []string{"pods", "plugins"} }

// kubeletsOwn reports whether the kubelet finds an entry through its root alone.
func kubeletsOwn(name string) bool {
	return strings.HasSuffix(name, "_manager_state") || strings.HasSuffix(name, "_pods_state") || slices.Contains([]string{
		"pods", "plugins", binds.Registry, "pod-resources", "pods-api", "checkpoints", "image_manager", "dra_health_state", "graceful_node_shutdown_state",
	}, name)
}

// staysInDefault reports whether an entry of the default root is looked for there, whatever the kubelet's root is.
func staysInDefault(name, certDir string) bool {
	elsewhere := kubelet.Layout{Root: "/elsewhere", DevicePluginDir: defaultRoot + "/device-plugins", CertDir: certDir}
	return elsewhere.Path(name) == path.Join(defaultRoot, name)
}

// foreign reports whether an entry of the root is neither the kubelet's nor its installer's.
func (j *journal) foreign(name string) bool {
	// Between two roots of its own, a pki or a config.yaml that is not the kubelet's may be anybody's.
	installers := staysInDefault(name, defaultRoot+"/pki") && (!j.renames() || j.From.Root == defaultRoot || j.To.Root == defaultRoot)
	return !kubeletsOwn(name) && !installers && !slices.Contains([]string{"seccomp", "config.json", ".dockercfg", "device-plugins"}, name) &&
		!host.Within(j.From.CertDir, path.Join(j.From.Root, name))
}
