// Package catalog holds the facts about add-ons that no rule can work out from
// a manifest: compiled-in paths, settings to add and operators' fields.
//
// Call [Builtin], or [Load] to put a user's files in front of it.
package catalog

import (
	"cmp"
	_ "embed"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/reroot-project/reroot/internal/manifest"
)

//go:embed builtin.yaml
var builtinYAML []byte

// A Catalog is a list of add-ons. The first entry that matches wins.
type Catalog struct {
	addons []Addon
}

var builtin struct {
	once sync.Once
	Catalog
}

// Builtin returns the catalog that is compiled in.
func Builtin() *Catalog {
	builtin.once.Do(func() {
		var err error
		if builtin.addons, err = parse(builtinYAML); err != nil {
			panic("the built-in catalog: " + err.Error())
		}
	})
	return &builtin.Catalog
}

// Load returns the built-in catalog with the entries of these files in front.
func Load(files ...string) (*Catalog, error) {
	c := new(Catalog)
	for _, name := range files {
		src, err := os.ReadFile(name)
		if err != nil {
			return nil, fmt.Errorf("cannot read the catalog: %w", err)
		}
		addons, err := parseUsers(src)
		if err != nil {
			return nil, fmt.Errorf("catalog %s: %w", name, err)
		}
		c.addons = append(c.addons, addons...)
	}
	c.addons = append(c.addons, Builtin().addons...)
	return c, nil
}

// Parse is [Load] for the text of one file.
func Parse(src []byte) (*Catalog, error) {
	addons, err := parseUsers(src)
	if err != nil {
		return nil, err
	}
	return &Catalog{append(addons, Builtin().addons...)}, nil
}

// parseUsers reads a user's file first as a manifest, since that parser says
// more of broken text and has limits.
func parseUsers(src []byte) ([]Addon, error) {
	if _, err := manifest.Objects(src); err != nil {
		return nil, err
	}
	return parse(src)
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

// Resources returns the ways in which an object tells its operator the root.
func (c *Catalog) Resources(apiVersion, kind, name string) []Resource {
	group := apiVersion[:max(strings.LastIndex(apiVersion, "/"), 0)]
	for _, addon := range c.addons {
		var found []Resource
		for _, r := range addon.Resources {
			if r.Kind == kind && r.Group == group && (r.Name == "" || r.Name == name) {
				found = append(found, r)
			}
		}
		if found != nil {
			return found
		}
	}
	return nil
}

// Words returns words of which every object that the catalog knows holds one.
func (c *Catalog) Words() []string {
	var words []string
	for _, addon := range c.addons {
		for _, known := range addon.Containers {
			words = append(words, known.Image)
		}
		for _, r := range addon.Resources {
			words = append(words, cmp.Or(r.Name, r.Kind))
		}
	}
	return words
}

// Kinds returns the kinds of the resources that the catalog knows.
func (c *Catalog) Kinds() []string {
	var kinds []string
	for _, addon := range c.addons {
		for _, r := range addon.Resources {
			kinds = append(kinds, r.Kind)
		}
	}
	return kinds
}

// Versioned returns the add-ons whose edits depend on their version.
func (c *Catalog) Versioned() []Addon {
	return slices.DeleteFunc(slices.Clone(c.addons), func(a Addon) bool {
		return a.VersionFrom.Image == "" && a.VersionFrom.Fields == nil
	})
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

// ChartValues returns a chart's keys for kubelet paths that are empty by default.
func (c *Catalog) ChartValues(chartName string) []ChartValue {
	for _, addon := range c.addons {
		for _, chart := range addon.Charts {
			if chart.Name == chartName {
				return chart.Values
			}
		}
	}
	return nil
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
