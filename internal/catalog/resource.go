package catalog

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/object"
)

// A Resource says one thing of one kind of object: how it tells an operator the
// root, that it cannot, or that it need not.
type Resource struct {
	Group string `yaml:"group"`
	Kind  string `yaml:"kind"`
	// Name, if set, must be the object's name.
	Name string `yaml:"name"`
	// Field holds the path, or is where Env, Patches or Merge go. With Fixed or
	// Harmless it is optional, and is left as it is.
	Field Field `yaml:"field"`
	// Entry is the path below the root that this is about; "" is the root itself.
	Entry string `yaml:"entry"`
	// Env names the variable, in a list of names and values, that holds the path.
	Env string `yaml:"env"`
	// Keep lists values that are no path, and are left alone.
	Keep []string `yaml:"keep"`
	// Inherited is set if another object supplies the field when it is absent.
	Inherited bool `yaml:"inherited"`
	// Beside, if set, is text that some key next to an absent field must
	// contain: the sign of a release that still reads the field.
	Beside string `yaml:"beside"`
	// Since is the first release that has the field.
	Since Release `yaml:"since"`
	// When and Unless say whether an object needs the path at all: if one of When
	// holds, or there is none, and none of Unless does.
	When   []Condition `yaml:"when"`
	Unless []Condition `yaml:"unless"`

	// Patches are for an operator with no setting, which takes a list of patches.
	Patches  []Patch `yaml:"patches"`
	Patching `yaml:",inline"`
	// Merge is for an operator that lays Field over the pods that it makes.
	Merge Overlay `yaml:"merge"`
	// Fixed is set if no setting exists, and says where the default root is built in.
	Fixed Fixed `yaml:"fixed"`
	// OnOperator is set if the setting is on the operator's own container.
	OnOperator bool `yaml:"onOperator"`
	// Harmless is set if the kind, or its Field, needs nothing on any root.
	Harmless bool `yaml:"harmless"`

	// Effect says what goes wrong, and Partial is set if that is only a feature.
	Effect  string `yaml:"effect"`
	Partial bool   `yaml:"partial"`

	// Addon is the entry that this belongs to.
	Addon *Addon `yaml:"-"`
}

// Fixed says where an add-on has the default root built in.
type Fixed string

const (
	// InPods is in the pods that an operator makes, which the webhook can fix.
	InPods Fixed = "pods"
	// InProgram is in the programs themselves, which cannot work on another root.
	InProgram Fixed = "program"
)

// Sets reports whether r is a way to tell the operator the path.
func (r Resource) Sets() bool { return r.Fixed == "" && !r.OnOperator && !r.Harmless }

// Needs reports whether an object switches on what r is about.
func (r Resource) Needs(obj *object.Node) bool {
	holds := func(c Condition) bool { return c.holds(obj) }
	return (r.When == nil || slices.ContainsFunc(r.When, holds)) && !slices.ContainsFunc(r.Unless, holds)
}

func (r Resource) check() error {
	ways := slices.DeleteFunc([]bool{r.Env != "", r.Patches != nil, r.Merge.Node != nil, r.Fixed != "", r.OnOperator, r.Harmless}, func(given bool) bool { return !given })
	switch {
	case r.Kind == "" || r.Sets() && len(r.Field) == 0:
		return errors.New(`a resource needs a "kind", and a "field" unless it is "fixed", "onOperator" or "harmless"`)
	case len(ways) > 1:
		return errors.New(`a resource takes only one of "env", "patches", "merge", "fixed", "onOperator" and "harmless"`)
	case r.Fixed != "" && r.Fixed != InPods && r.Fixed != InProgram:
		return fmt.Errorf(`"fixed" is %q or %q, and not %q`, InPods, InProgram, r.Fixed)
	case r.Fixed != "" && r.Effect == "":
		return errors.New(`"fixed" needs an "effect" that says what goes wrong`)
	case r.Entry != "" && (!fs.ValidPath(r.Entry) || r.Entry == "."):
		return fmt.Errorf(`%q is not an entry below the root, such as "pods"`, r.Entry)
	case r.Since != Release{} && r.Addon.VersionFrom.Image == "" && r.Addon.VersionFrom.Fields == nil:
		return errors.New(`"since" needs the add-on's "versionFrom"`)
	case r.OnOperator && !slices.ContainsFunc(r.Addon.Containers, func(c Container) bool { return c.Operator }):
		return errors.New(`"onOperator" needs a container of the add-on with "operator: true"`)
	}
	return checkPatches(r.Patches)
}

// RootMark stands for the kubelet's root in an [Overlay].
const RootMark = "${ROOT}"

// An Overlay is a part of an object, in some strings of which is [RootMark].
type Overlay struct{ *object.Node }

// UnmarshalYAML reads a map or a list.
func (o *Overlay) UnmarshalYAML(n *yaml.Node) error {
	text, err := yaml.Marshal(n)
	if err != nil {
		return err
	}
	docs, err := manifest.Objects(text)
	if err != nil || len(docs) != 1 || docs[0].Kind < object.List || !strings.Contains(string(text), RootMark) {
		return fmt.Errorf(`line %d: "merge" must be a map or a list that holds %s, with no alias`, n.Line, RootMark)
	}
	o.Node = docs[0]
	return nil
}

// A Condition is written as spec.a.b, which holds if that field is there and is
// not false or empty, or as spec.a.b=text. A key after a list names an item.
type Condition struct {
	Field Field
	Is    string
}

// UnmarshalYAML reads either form.
func (c *Condition) UnmarshalYAML(n *yaml.Node) error {
	field, is, equals := strings.Cut(n.Value, "=")
	if *c = (Condition{strings.Split(field, "."), is}); slices.Contains(c.Field, "") || equals && is == "" {
		return fmt.Errorf("line %d: write a condition as spec.a.b or spec.a.b=text", n.Line)
	}
	return nil
}

func (c Condition) holds(n *object.Node) bool {
	for _, key := range c.Field {
		if i := slices.IndexFunc(n.Items(), func(item *object.Node) bool { return item.Str("name") == key }); i >= 0 {
			n = n.Values[i]
		} else {
			n = n.Get(key)
		}
	}
	if c.Is != "" {
		return n.Str() == c.Is
	}
	return n.Is(object.Map) || n.Items() != nil || !n.Is(object.Null) && n.Str() != "" && n.Str() != "false"
}

// Resources returns what is known of an object.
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

// Addons returns every entry, which must not be changed.
func (c *Catalog) Addons() []Addon { return c.addons }
