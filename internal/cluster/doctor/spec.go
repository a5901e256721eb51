package doctor

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/kubelet"
)

// root returns that of the pod's node, or "".
func (p *pod) root() string {
	if p.node == nil {
		return ""
	}
	return p.node.Layout.Root
}

// hostPathOf returns the path on the node that a mount shows, or "".
func (p *pod) hostPathOf(m corev1.VolumeMount) string {
	for _, v := range p.spec.Volumes {
		if v.Name == m.Name && v.HostPath != nil {
			return path.Join(v.HostPath.Path, m.SubPath)
		}
	}
	return ""
}

func bidirectional(m corev1.VolumeMount) bool {
	return m.MountPropagation != nil && *m.MountPropagation == corev1.MountPropagationBidirectional
}

// registry returns the hostPath by which the pod has a plugin registry, or "".
func (p *pod) registry() string {
	for _, v := range p.spec.Volumes {
		if v.HostPath != nil && path.Base(v.HostPath.Path) == "plugins_registry" {
			return path.Clean(v.HostPath.Path)
		}
	}
	return ""
}

// kubeletDirs returns every directory that is the kubelet's on some node, or that a pod may take for it.
func kubeletDirs(groups []layouts.Group, from []string) []string {
	dirs := slices.Clone(from)
	for _, p := range kubelet.Presets() {
		dirs = append(dirs, p.Layout.Root, p.Layout.DevicePluginDir)
	}
	for _, g := range groups {
		dirs = append(dirs, g.Layout.Root, g.Layout.DevicePluginDir)
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

// usesAny reports whether a pod that sees the host has a path in one of dirs, as a
// hostPath or in its args and env, or has had one fixed.
func (p *pod) usesAny(dirs []string) bool {
	return p.Metadata.Annotations[layouts.FixedAnnotation] != "" || p.registry() != "" || slices.ContainsFunc(dirs, func(dir string) bool {
		return slices.ContainsFunc(p.texts, func(text string) bool { return endsPathWith(text, dir) })
	})
}

// endsPathWith reports whether a text has dir, with anything such as /host before it, and not as the start of a longer name.
func endsPathWith(text, dir string) bool {
	return slices.ContainsFunc(pathWords(text), func(word string) bool {
		i := strings.Index(word, dir)
		return i >= 0 && host.Within(word[i:], dir)
	})
}

// pathWords splits a text at what no path has in it.
func pathWords(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \t\n\"'`=:,;()[]\\", r) })
}

// TextsOf returns a spec's args, env and hostPaths.
func TextsOf(spec corev1.PodSpec) (texts []string) {
	for _, c := range slices.Concat(spec.Containers, spec.InitContainers) {
		texts = slices.Concat(texts, c.Command, c.Args)
		for _, variable := range c.Env {
			texts = append(texts, variable.Value)
		}
	}
	for _, v := range spec.Volumes {
		if v.HostPath != nil {
			texts = append(texts, v.HostPath.Path)
		}
	}
	return texts
}

// registers reports whether a pod may be a plugin: it has a registry, or the whole root.
func (p *pod) registers() bool {
	return p.registry() != "" || slices.ContainsFunc(p.spec.Volumes, func(v corev1.Volume) bool {
		return v.HostPath != nil && slices.Contains([]string{p.root(), kubelet.DefaultRoot}, path.Clean(v.HostPath.Path))
	})
}
