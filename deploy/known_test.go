package deploy

import (
	"flag"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/kubelet"
)

var update = flag.Bool("update", false, "rewrite the chart's list of known directories and images")

// Helm cannot read Go, so the chart has a copy of what the engine knows.
func TestChartKnowsThePresetsAndTheCatalog(t *testing.T) {
	const file, command = "chart/files/known.yaml", "go test ./deploy -run ChartKnows -update"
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
	want := "# Made from the presets and the catalog by: " + command + "\n" + string(body)
	if *update {
		if err := os.WriteFile(file, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, _ := os.ReadFile(file)
	if diff := cmp.Diff(want, strings.ReplaceAll(string(got), "\r\n", "\n")); diff != "" {
		t.Errorf("%s is out of date; run: %s\n%s", file, command, diff)
	}
}
