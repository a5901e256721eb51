package release

import (
	"cmp"
	"errors"
	"path/filepath"

	"github.com/reroot-project/reroot/internal/files/chart"
	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/object"
)

// HelmCharts returns the releases of a kustomization, which is built into this namespace. Their values are the valuesFile
// and the valuesInline, in the order that valuesMerge gives, and then the additionalValuesFiles. The build's patches apply.
func HelmCharts(doc tree.Doc, env Env, namespace string) (found []*Release) {
	dir := tree.Dir(doc)
	for i, item := range tree.Items(doc, "helmCharts") {
		n := item.Node()
		r := newRelease("kustomize", doc, object.Path{"helmCharts"}.Item(i), "name")
		r.Name, r.Namespace, r.CRDs = n.Str("releaseName"), cmp.Or(n.Str("namespace"), namespace), isTrue(n, "includeCRDs")
		if r.InBuild = true; n.Str("nameTemplate") != "" {
			r.failf("its name is a template")
		}
		r.flag("kube-version", n.Get("kubeVersion"))
		r.flag("api-versions", n.Get("apiVersions"))
		r.flag("skip-tests", n.Get("skipTests"))
		r.flag("no-hooks", n.Get("skipHooks"))

		// kustomize pulls a chart into this folder, and uses one that is there.
		remote := chart.Remote{Repo: n.Str("repo"), Name: n.Str("name"), Version: n.Str("version")}
		home := cmp.Or(doc.Node().Str("helmGlobals", "chartHome"), "charts")
		if remote.Repo != "" && remote.Version != "" {
			home = filepath.Join(home, remote.Name+"-"+remote.Version)
		}
		if path, err := env.Tree.Resolve(dir, filepath.Join(home, remote.Name)); err == nil {
			r.Chart.Path = path
		} else if remote.Repo == "" {
			r.unlocated(env, remote.Name, remote.Version, errors.New("it has no repo, and is not in "+home))
		} else {
			r.Chart.Remote = remote
		}

		inline := tree.Sub(item, "valuesInline")
		mode := n.Str("valuesMerge")
		if mode == "merge" {
			r.addInline(inline)
		}
		switch file := n.Str("valuesFile"); {
		case mode == "replace" && len(keys(inline.Node())) > 0:
		case file != "":
			r.addFile(env.Tree, dir, file, false)
		case mode == "merge": // the chart's defaults stand in for the file, and so beat valuesInline
			r.layers = append(r.layers, layer{inChart: "values.yaml"})
		}
		// Safety: under "replace", a first inline value would switch the file off.
		if mode != "merge" && (mode != "replace" || len(keys(inline.Node())) > 0 || n.Str("valuesFile") == "") {
			r.addInline(inline)
		}
		for _, file := range n.Items("additionalValuesFiles") {
			r.addFile(env.Tree, dir, file.Text, false)
		}
		found = append(found, r)
	}
	return found
}
