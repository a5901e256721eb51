package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
)

// A Container holds facts about the containers that run one image.
type Container struct {
	// Image is the end of the image's name, in whole segments, without a tag.
	Image string `yaml:"image"`
	// Names and Args pick among the image's containers: one must have one of the
	// names, or one of the words in its command or arguments. With neither, any will do.
	Names []string `yaml:"names"`
	Args  []string `yaml:"args"`
	// PodHas, if set, lists texts of which the pod must hold one. It tells apart
	// add-ons whose images have the same name.
	PodHas []string `yaml:"podHas"`
	// CSINode marks a CSI node plugin that registers with no registrar flag.
	CSINode bool `yaml:"csiNode"`
	// Reads lists the entries that it opens at a compiled-in path.
	Reads []string `yaml:"reads"`
	// Keeps lists the entries that stay in the default root, on the host too.
	Keeps []string `yaml:"keeps"`
	// HandedPaths marks a program, other than a CSI driver, that is handed the
	// kubelet's paths of volumes.
	HandedPaths bool `yaml:"handedPaths"`
	// MountsOnHost marks a driver that mounts in the host's namespace.
	MountsOnHost bool `yaml:"mountsOnHost"`
	// HostRootEnv names a variable that holds the host's root. A container that
	// has the variable translates the kubelet's paths to its own.
	HostRootEnv string `yaml:"hostRootEnv"`
	// Operator marks a container whose Settings are for the pods that it makes.
	Operator bool      `yaml:"operator"`
	Settings []Setting `yaml:"settings"`
	Limits   []Limit   `yaml:"limits"`

	// Addon is the name of the entry that this belongs to.
	Addon string `yaml:"-"`
}

// A Setting is a variable or a flag that must name a kubelet path, and that
// defaults to the path on a default node. If it is both, the flag wins.
type Setting struct {
	Env  string `yaml:"env"`
	Flag string `yaml:"flag"`
	// Entry is the path below the root; "" is the root itself.
	Entry string `yaml:"entry"`
	// Parent is set if it takes the root's parent, to which the program adds "kubelet".
	Parent   bool `yaml:"parent"`
	Releases `yaml:",inline"`
	// NeedsVersion keeps it from being added to an image of an unknown release.
	NeedsVersion bool `yaml:"needsVersion"`
}

// Name returns the variable or flag that is added if the setting is missing.
func (s Setting) Name() string { return cmp.Or(s.Env, s.Flag) }

func (c Container) check() error {
	if repository, _ := SplitImage(c.Image); c.Image == "" || repository != c.Image {
		return errors.New(`"image" must be a name with no tag or digest`)
	}
	if slices.ContainsFunc(c.Limits, func(l Limit) bool { return l.Cause == "" || l.Effect == "" || l.Remedy == "" }) {
		return errors.New(`a limit needs a "cause", an "effect" and a "remedy"`)
	}
	entries := slices.Concat(c.Reads, c.Keeps)
	for _, s := range c.Settings {
		if s.Name() == "" || s.Flag != "" && s.Flag[0] != '-' {
			return errors.New(`a setting needs an "env", or a "flag" with its dashes, or both`)
		}
		if s.Parent && s.Entry != "" {
			return errors.New(`a setting with "parent" has no "entry"`)
		}
		if s.Entry != "" {
			entries = append(entries, s.Entry)
		}
	}
	for _, entry := range entries {
		if !fs.ValidPath(entry) || entry == "." {
			return fmt.Errorf(`%q is not an entry below the root, such as "pods" or "pod-resources/kubelet.sock"`, entry)
		}
	}
	return nil
}

// Seen is what a manifest shows of a container. Its functions may be nil.
type Seen struct {
	Image, Name string
	// HasArg looks for a word in its command and arguments, and PodHas for a text in its pod.
	HasArg, PodHas func(string) bool
}

func (c *Container) matches(s Seen) bool {
	has := func(words []string, in func(string) bool) bool { return in != nil && slices.ContainsFunc(words, in) }
	return ImageIs(s.Image, c.Image) && (len(c.PodHas) == 0 || has(c.PodHas, s.PodHas)) &&
		(len(c.Names)+len(c.Args) == 0 || slices.Contains(c.Names, s.Name) || has(c.Args, s.HasArg))
}

// Container returns the facts about a container, which may be none.
func (c *Catalog) Container(seen Seen) Container {
	for i := range c.addons {
		addon := &c.addons[i]
		for j := range addon.Containers {
			if addon.Containers[j].matches(seen) {
				known := addon.Containers[j]
				known.Addon = addon.Name
				return known
			}
		}
	}
	return Container{}
}

// CSINodeImages returns the images that make a pod a CSI node plugin even
// though it has no registrar flag.
func (c *Catalog) CSINodeImages() []string {
	var images []string
	for _, addon := range c.addons {
		for _, known := range addon.Containers {
			if known.CSINode {
				images = append(images, known.Image)
			}
		}
	}
	return images
}

// SettingImages returns the images, operators' aside, that have a setting for a
// kubelet path, and so use one even if their pod names none.
func (c *Catalog) SettingImages() []string {
	var images []string
	for _, addon := range c.addons {
		for _, known := range addon.Containers {
			if known.Settings != nil && !known.Operator {
				images = append(images, known.Image)
			}
		}
	}
	return images
}

// ImageIs reports whether an image reference has this name, whatever its registry,
// tag and digest. Rancher's copies have it last, after "mirrored-" or "hardened-".
func ImageIs(image, name string) bool {
	if name == "" || !strings.Contains(image, name) {
		return false
	}
	repository, _ := SplitImage(image)
	head, ok := strings.CutSuffix(repository, name)
	lead := head[strings.LastIndex(head, "/")+1:]
	return ok && (lead == "" || lead == "hardened-" || strings.HasPrefix(lead, "mirrored-") && strings.HasSuffix(lead, "-"))
}

// SplitImage returns an image reference's repository and its tag, if it has one.
func SplitImage(image string) (repository, tag string) {
	image, _, _ = strings.Cut(image, "@")
	if i := strings.LastIndex(image, ":"); i > strings.LastIndex(image, "/") {
		return image[:i], image[i+1:]
	}
	return image, ""
}
