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
