package distro

import (
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A StartFile is a file that the kubelet or its service reads at each start.
type StartFile struct {
	Path string
	// What says what it is, and who names it.
	What string
	// Optional says that the kubelet starts without it, though not as it was set up.
	Optional bool
}

// StartFiles returns the kubelet's configuration file, the certificates that its
// kubeconfig names, and its service's environment files. They need not exist.
func (in *Install) StartFiles() []StartFile {
	var all []StartFile
	if config := lastFlag(in.args, "config"); config != nil {
		all = append(all, StartFile{Path: config.value.String(), What: "its --config"})
	}
	var kubeconfig struct {
		Users, Clusters []struct{ User, Cluster map[string]yaml.Node }
	}
	// What is wrong with a kubeconfig that does not parse is for the kubelet's log to say.
	if src, _ := in.files.read(in.Kubeconfig); src != nil && yaml.Unmarshal(src.data, &kubeconfig) == nil &&
		len(kubeconfig.Users) == 1 && len(kubeconfig.Clusters) == 1 {
		user, cluster := kubeconfig.Users[0].User, kubeconfig.Clusters[0].Cluster
		for i, name := range []string{cluster["certificate-authority"].Value, user["client-certificate"].Value, user["client-key"].Value} {
			if name != "" && !path.IsAbs(name) {
				name = path.Join(path.Dir(in.Kubeconfig), name)
			}
			// With a bootstrap kubeconfig it asks for a new certificate.
			all = append(all, StartFile{name, "which " + in.Kubeconfig + " names", i > 0 && in.hasFile(in.bootstrapKubeconfig())})
		}
	}
	for _, line := range in.unit.files {
		name, optional := strings.CutPrefix(in.unit.specify(line).String(), "-")
		if !strings.ContainsAny(name, "*?[") {
			all = append(all, StartFile{name, "which " + in.Service + " reads", optional})
		}
	}
	return slices.Compact(slices.DeleteFunc(all, func(f StartFile) bool { return !path.IsAbs(f.Path) }))
}

func (in *Install) bootstrapKubeconfig() string {
	return settingOr(lastFlag(in.args, "bootstrap-kubeconfig"), Setting{}).Value
}

func (in *Install) hasFile(name string) bool {
	return path.IsAbs(name) && in.files.has(path.Split(name))
}

// Unjoined reports whether the kubelet's kubeconfig is absent, with none to make it
// from, as before a node joins a cluster and after it is reset.
func (in *Install) Unjoined() bool {
	return path.IsAbs(in.Kubeconfig) && !in.hasFile(in.Kubeconfig) && !in.hasFile(in.bootstrapKubeconfig())
}

// Wanted reports whether the service is enabled or has been started.
func (in *Install) Wanted() bool {
	ranks := in.files.byUse([]string{in.Service})
	return ranks[len(ranks)-1] == nil
}
