package catalog

import (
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
	// Names are the containers' names. None means any.
	Names []string `yaml:"names"`
	// CSINode marks a CSI node plugin that registers with no registrar flag.
	CSINode bool `yaml:"csiNode"`
	// Reads lists the entries that it opens at a compiled-in path.
	Reads []string `yaml:"reads"`
	// HostRootEnv names a variable that holds the host's root. A container that
	// has the variable translates the kubelet's paths to its own.
	HostRootEnv string `yaml:"hostRootEnv"`
	// Operator marks a container whose Settings are for the pods that it makes.
	Operator bool      `yaml:"operator"`
	Settings []Setting `yaml:"settings"`
	Limits   []Limit   `yaml:"limits"`
}

// A Setting is a variable or a flag that must name a kubelet path, and that
// defaults to the path on a default node.
type Setting struct {
	Env  string `yaml:"env"`
	Flag string `yaml:"flag"`
	// Entry is the path below the root; "" is the root itself.
	Entry    string `yaml:"entry"`
	Releases `yaml:",inline"`
}

func (c Container) check() error {
	if repository, _ := SplitImage(c.Image); c.Image == "" || repository != c.Image {
		return errors.New(`"image" must be a name with no tag or digest`)
	}
	if slices.ContainsFunc(c.Limits, func(l Limit) bool { return l.Cause == "" || l.Effect == "" || l.Remedy == "" }) {
		return errors.New(`a limit needs a "cause", an "effect" and a "remedy"`)
	}
	entries := slices.Clone(c.Reads)
	for _, s := range c.Settings {
		if (s.Env == "") == (s.Flag == "") || s.Flag != "" && s.Flag[0] != '-' {
			return errors.New(`a setting needs either an "env" or a "flag" with its dashes`)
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

// Container returns the facts about a container, which may be none.
func (c *Catalog) Container(image, name string) Container {
	for _, addon := range c.addons {
		for _, known := range addon.Containers {
			if ImageIs(image, known.Image) && (len(known.Names) == 0 || slices.Contains(known.Names, name)) {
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

// ImageIs reports whether an image reference has this name, whatever its
// registry, tag and digest.
func ImageIs(image, name string) bool {
	repository, _ := SplitImage(image)
	head, ok := strings.CutSuffix(repository, name)
	return ok && name != "" && (head == "" || strings.HasSuffix(head, "/"))
}

// SplitImage returns an image reference's repository and its tag, if it has one.
func SplitImage(image string) (repository, tag string) {
	image, _, _ = strings.Cut(image, "@")
	if i := strings.LastIndex(image, ":"); i > strings.LastIndex(image, "/") {
		return image[:i], image[i+1:]
	}
	return image, ""
}
