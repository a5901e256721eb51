package catalog

// Version is the version of the catalog file format.
const Version = 1

// A file is one catalog file. docs/catalog.md describes the format.
type file struct {
	Version int     `yaml:"version"`
	Addons  []Addon `yaml:"addons"`
}

// An Addon holds what no rule can know about one add-on.
type Addon struct {
	Name string `yaml:"name"`
	// Source says where these facts were read.
	Source string `yaml:"source"`
	// VersionFrom is set if the add-on's resources need different edits by version.
	VersionFrom VersionFrom `yaml:"versionFrom"`
	Containers  []Container `yaml:"containers"`
	Resources   []Resource  `yaml:"resources"`
	Charts      []Chart     `yaml:"charts"`
}

// VersionFrom says where an add-on's version can be read.
type VersionFrom struct {
	// Fields are places in the resource, the best first.
	Fields []Field `yaml:"fields"`
	// Image is the image whose tag is the version, and which the input may also hold.
	Image string `yaml:"image"`
}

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
	Patches []Patch `yaml:"patches"`

	// Addon is the entry that this belongs to.
	Addon *Addon `yaml:"-"`
}

// PatchMark is text that every [Patch] holds, by which a later run knows it.
const PatchMark = "reroot/kubelet-root"

// A Patch is one item to keep in an operator's list of patches.
type Patch struct {
	Releases `yaml:",inline"`
	// With holds the item's other keys.
	With map[string]string `yaml:"with"`
	// JSON goes under the item's key "patch", with ${ROOT} filled in.
	JSON string `yaml:"json"`
}

// A Chart lists a Helm chart's keys that rendering cannot find, because their
// default is empty.
type Chart struct {
	Name   string       `yaml:"name"`
	Values []ChartValue `yaml:"values"`
}

// A ChartValue is a key, as for helm's --set, and its value on a default node.
type ChartValue struct {
	Key   string `yaml:"key"`
	Value string `yaml:"value"`
}
