package catalog

import (
	"fmt"
	"strings"
)

// An OwnFile is an entry that a CSI driver keeps on the node's disk, at the top
// of a volume's target or staging directory. It is no workload's data.
type OwnFile struct {
	Name string `yaml:"name" json:"name"`
	// Driver is the CSI driver's name. None means any, for a name that only one driver uses.
	Driver string `yaml:"driver" json:"driver,omitempty"`
}

// OwnFiles is a list of them.
type OwnFiles []OwnFile

func (list OwnFiles) check() error {
	for _, f := range list {
		if f.Name == "" || f.Name == "." || f.Name == ".." || strings.ContainsAny(f.Name, "/*?\x00") || strings.Contains(f.Driver, "/") {
			return fmt.Errorf(`an own file needs a "name" with no slash or wildcard, and its "driver" has no slash: %q`, f)
		}
	}
	return nil
}

// String returns DRIVER/NAME, which [ParseOwnFile] reads.
func (f OwnFile) String() string { return f.Driver + "/" + f.Name }

// ParseOwnFile reads DRIVER/NAME, in which DRIVER may be empty.
func ParseOwnFile(text string) (OwnFile, error) {
	driver, name, _ := strings.Cut(text, "/")
	f := OwnFile{name, driver}
	return f, OwnFiles{f}.check()
}

// Of returns the names of the entries that are this driver's: the built-in ones, and those of the list.
func (list OwnFiles) Of(driver string) []string {
	var names []string
	for _, f := range append(ownFilesOf(Builtin().addons), list...) {
		if f.Driver == "" || f.Driver == driver {
			names = append(names, f.Name)
		}
	}
	return names
}

// UsersOwnFiles returns those that the user's files add. A nil catalog adds none.
func (c *Catalog) UsersOwnFiles() OwnFiles {
	if c == nil {
		return nil
	}
	return ownFilesOf(c.addons[:len(c.addons)-len(Builtin().addons)])
}

func ownFilesOf(addons []Addon) (all OwnFiles) {
	for _, addon := range addons {
		all = append(all, addon.OwnFiles...)
	}
	return all
}
