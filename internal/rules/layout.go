package rules

import (
	"slices"
	"sync"

	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// entryConfig is the kubelet's config file, where kubeadm puts it.
const entryConfig = "config.yaml"

// installerFiles are the files that kubeadm and the clouds put in the default root.
var installerFiles = []string{entryConfig, "kubeadm-flags.env", "instance-config.yaml", "kubeconfig"}

// ownFiles has the distributions that write none of those, each with the path of its
// own config file if it has one. k0s has had that path since 1.32.
var ownFiles = map[string]string{
	"k0s": k0sConfig, "embedded-cluster": k0sConfig,
	"microk8s": "", "k3s": "", "k3s-pre-1.17.3": "", "k3s-pre-0.10": "", "rke2": "",
}

const k0sConfig = "/run/k0s/kubelet/config.yaml"

// A layout is a node's, with the places that a [kubelet.Layout] does not hold.
type layout struct {
	kubelet.Layout
	// distro is set if it is one of ownFiles.
	distro string
	// kept are the entries that one pod needs to stay in the default root.
	kept []string
}

// distroOfRoot has the roots that only one distribution uses.
var distroOfRoot = sync.OnceValue(func() map[string]string {
	names := map[string]string{}
	for _, p := range kubelet.Presets() {
		names[p.Layout.Root] = p.Name
	}
	delete(names, kubelet.DefaultRoot)
	return names
})

func layoutOf(t Target) layout {
	l, name := layout{Layout: t.Layout}, t.Distro
	if name == "" {
		name = distroOfRoot()[t.Layout.Root]
	}
	if _, ok := ownFiles[name]; ok {
		l.distro = name
	}
	return l
}

func (l layout) keeps(entry string) bool {
	return slices.ContainsFunc(l.kept, func(kept string) bool { return within(entry, kept) })
}

// Path returns where an entry belongs.
func (l layout) Path(entry string) string {
	switch {
	case l.keeps(entry):
		return onDefaultNode(entry)
	case entry == entryConfig && ownFiles[l.distro] != "":
		return ownFiles[l.distro]
	}
	return l.Layout.Path(entry)
}

// bases returns the directories that this node has. The config file counts on its own
// distribution alone. Safety: k0s with the default root looks like any other node.
func (l layout) bases() []base {
	all := layoutBases(l.Layout)
	if config := ownFiles[l.distro]; config != "" {
		all = append(all, base{dir: config, entry: entryConfig})
	}
	return all
}

// lacks reports whether an entry is an installer's file that is not in the default root here.
func (l layout) lacks(entry string) bool {
	return l.distro != "" && slices.Contains(installerFiles, entry) && l.Path(entry) == onDefaultNode(entry)
}

// missingFiles finds the installer's files that the pod wants and this distribution lacks.
func (p *pod) missingFiles() []Finding {
	var found []Finding
	missing := func(f Finding, entry string) {
		remedy := "do without it, or take the kubelet's settings from the API server's /configz"
		if config := ownFiles[p.Layout.distro]; entry == entryConfig && config != "" {
			remedy = "mount " + config + ", and tell the program that path"
		}
		f.Message += ", which " + p.Layout.distro + " does not make"
		if !slices.ContainsFunc(found, func(have Finding) bool { return have.Effect == entry+" is not found" }) {
			found = append(found, f.causes(entry+" is not found").byHand("%s", remedy))
		}
	}
	for _, v := range p.volumes {
		if v.place.ok && p.Layout.lacks(v.place.entry) {
			severity := report.Warning
			if v.mustExist {
				severity = report.Error
			}
			missing(findingf(severity, report.RuleHostPath, v.hostAt(), "volume %q is %s", v.name, v.host), v.place.entry)
		}
	}
	for _, c := range p.containers {
		for _, r := range slices.Concat(c.refs, c.compiledIn) {
			if p.Layout.lacks(r.entry) {
				missing(findingf(report.Warning, report.RuleContainerPath, c.at, "container %q opens the host's %s", c.name, onDefaultNode(r.entry)), r.entry)
			}
		}
	}
	return found
}
