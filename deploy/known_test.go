package deploy

import (
	"path"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/golden"
	"github.com/reroot-project/reroot/kubelet"
)

// Helm cannot read Go, so the chart has a copy of what the engine knows.
func TestGeneratedKnownDirectoriesAndImages(t *testing.T) {
	var roots []string
	for _, p := range kubelet.Presets() {
		if !slices.Contains(roots, p.Layout.Root) {
			roots = append(roots, p.Layout.Root)
		}
	}
	outside := []string{}
	for _, p := range kubelet.Presets() {
		for _, dir := range []string{p.Layout.DevicePluginDir, p.Layout.CertDir} {
			if !slices.ContainsFunc(slices.Concat(roots, outside), func(known string) bool { return strings.HasPrefix(dir+"/", known+"/") }) {
				outside = append(outside, path.Dir(dir)) // a name such as "certs" is too common to go by
			}
		}
	}
	body, err := yaml.Marshal(map[string][]string{
		"roots": roots, "outsideRoots": outside, "csiNodeImages": append([]string{}, catalog.Builtin().CSINodeImages()...),
		"settingImages": catalog.Builtin().SettingImages(),
	})
	if err != nil {
		t.Fatal(err)
	}
	golden.File(t, "chart/files/known.yaml", "# Made from the presets and the catalog by: make generate\n"+string(body))
}
