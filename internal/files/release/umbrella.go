package release

import (
	"path/filepath"
	"regexp"

	"github.com/reroot-project/reroot/internal/files/chart"
	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/object"
)

// Umbrella returns the release of a chart in the repository that nothing there is seen to
// install, as when an ApplicationSet takes every folder. Its values are its own values.yaml, and its name the folder's.
func Umbrella(t *tree.Tree, dir string) (*Release, error) {
	docs, err := t.Open(dir, "Chart.yaml")
	if err != nil {
		return nil, err
	}
	r := newRelease("Helm", docs[0], object.Path{}, "name")
	r.Chart = chart.Ref{Path: dir, NoDefaults: true}
	if name := filepath.Base(dir); releaseName.MatchString(name) {
		r.Name = name
	}
	r.addFile(t, dir, "values.yaml", true)
	return r, nil
}

var releaseName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,51}[a-z0-9])?$`)
