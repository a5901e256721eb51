package catalog

// Version is the version of the catalog file format. Each only adds keys, so
// earlier files load as they are.
const Version = 2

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
	OwnFiles    OwnFiles    `yaml:"ownFiles"`
}

// VersionFrom says where an add-on's version can be read.
type VersionFrom struct {
	// Fields are places in the resource, the best first.
	Fields []Field `yaml:"fields"`
	// Image is the image whose tag is the version, and which the input may also hold.
	Image string `yaml:"image"`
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
