package kubelet

// A Preset is the layout that a distribution has unless its owner changed it.
type Preset struct {
	// Name is what reroot's --distro flag takes.
	Name string
	// Title names the distribution for people.
	Title  string
	Layout Layout
}

// ForDistro returns the layout of the preset with this name.
func ForDistro(name string) (Layout, bool) {
	for _, p := range Presets() {
		if p.Name == name {
			return p.Layout, true
		}
	}
	return Layout{}, false
}

// Usual returns the layout to expect of a node of which only the root is known.
// It is that of [ForRoot], but a preset's own root brings that preset's
// certificate directory. [Detect] starts from it.
func Usual(root string) (Layout, error) {
	layout, err := ForRoot(root)
	for _, p := range Presets() {
		if p.Layout.Root == layout.Root {
			layout.CertDir = p.Layout.CertDir
			break
		}
	}
	return layout, err
}
