package catalog

// A Limit is something that a container cannot do on another root, whatever its pod says.
type Limit struct {
	Releases `yaml:",inline"`
	// Cause, Effect and Remedy are the words of the warning.
	Cause  string `yaml:"cause"`
	Effect string `yaml:"effect"`
	Remedy string `yaml:"remedy"`
	// Fatal makes it an error: the add-on cannot work at all.
	Fatal bool `yaml:"fatal"`
	// Gate, if set, is what switches the feature on in the add-on's resource.
	Gate Gate `yaml:"gate"`
}

// A Gate is a name in a resource's list of features.
type Gate struct {
	Field Field  `yaml:"field"`
	Name  string `yaml:"name"`
}
