// Package catalog holds the facts about add-ons that no rule can work out from
// a manifest: compiled-in paths, settings to add and operators' fields.
//
// Call [Builtin], or [Load] to put a user's files in front of it.
package catalog

import (
	"cmp"
	"embed"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/reroot-project/reroot/internal/manifest"
)

//go:embed builtin/*.yaml
var builtinFiles embed.FS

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
		files, _ := builtinFiles.ReadDir("builtin") // what is embedded can be read
		for _, file := range files {
			src, _ := builtinFiles.ReadFile("builtin/" + file.Name())
			addons, err := parse(src)
			if err != nil {
				panic("the built-in catalog " + file.Name() + ": " + err.Error())
			}
			builtin.addons = append(builtin.addons, addons...)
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
