package catalog

import (
	"errors"
	"strings"
)

// A Resource says how one kind of object tells an operator the root.
type Resource struct {
	Group string `yaml:"group"`
	Kind  string `yaml:"kind"`
	// Name, if set, must be the object's name.
	Name string `yaml:"name"`
	// Field holds the root, or is the list that holds Env or Patches.
	Field Field `yaml:"field"`
	// Env names the variable, in a list of names and values, that holds the root.
	Env string `yaml:"env"`
	// Keep lists values that are no path, and are left alone.
	Keep []string `yaml:"keep"`
	// Inherited is set if another object supplies the field when it is absent.
	Inherited bool `yaml:"inherited"`
	// Beside, if set, is text that some key next to an absent field must
	// contain: the sign of a release that still reads the field.
	Beside string `yaml:"beside"`
	// Patches are for an operator with no setting, which takes patches instead.
	Patches  []Patch `yaml:"patches"`
	Patching `yaml:",inline"`

	// Addon is the entry that this belongs to.
	Addon *Addon `yaml:"-"`
}

func (r Resource) check() error {
	if r.Kind == "" || len(r.Field) == 0 {
		return errors.New(`a resource needs a "kind" and a "field"`)
	}
	return checkPatches(r.Patches)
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
