package rules

import (
	"cmp"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// A release stands for objects that a tool makes from a source elsewhere, such
// as a Helm chart. Nothing is rendered, so each is named as not checked.
type release struct {
	at object.Path
	// what is a phrase, such as `the chart "longhorn"`.
	what  string
	chart bool
	// folder is where in its repository the source is, if it is plain manifests.
	folder string
}

// A finder returns the releases in a document. Their paths start at it.
type finder func(doc *object.Node) []release

type releaseKind struct {
	group, kind string
	find        finder
}

const kustomizeGroup = "kustomize.config.k8s.io"

// releaseKinds are the kinds that hold releases. In a path, * stands for each item.
var releaseKinds = []releaseKind{
	{"helm.toolkit.fluxcd.io", "HelmRelease", charts("spec", "chart.spec.chart", "chartRef.name")},
	{"helm.fluxcd.io", "HelmRelease", charts("spec", "chart.name", "chart.path")},
	{"kustomize.toolkit.fluxcd.io", "Kustomization", each("spec", folderSource)},
	{"argoproj.io", "Application", argoSources("spec")},
	{"argoproj.io", "ApplicationSet", argoSources("spec.template.spec")},
	{"k0s.k0sproject.io", "ClusterConfig", k0sCharts("spec")},
	{"k0s.k0sproject.io", "Cluster", k0sCharts("spec")},
	{"k0sctl.k0sproject.io", "Cluster", k0sCharts("spec.k0s.config.spec")},
	{"k0smotron.io", "Cluster", k0sCharts("spec.k0sConfig.spec")},
	{"helm.k0sproject.io", "Chart", charts("spec", "chartName")},
	{"helm.cattle.io", "HelmChart", charts("spec", "chart")},
	{"helm.cattle.io", "HelmChartConfig", charts("", "metadata.name")},
	{"fleet.cattle.io", "HelmOp", charts("spec.helm", "chart", "repo")},
	{"fleet.cattle.io", "Bundle", charts("spec.helm", "chart", "repo")},
	{"fleet.cattle.io", "GitRepo", sources("repository", "spec", "repo")},
	{"helm.crossplane.io", "Release", charts("spec.forProvider.chart", "name", "url")},
	{"helm.m.crossplane.io", "Release", charts("spec.forProvider.chart", "name", "url")},
	{"addons.cluster.x-k8s.io", "HelmChartProxy", charts("spec", "chartName")},
	{"addons.cluster.x-k8s.io", "HelmReleaseProxy", charts("spec", "chartName")},
	{"config.projectsveltos.io", "ClusterProfile", charts("spec.helmCharts.*", "chartName")},
	{"config.projectsveltos.io", "Profile", charts("spec.helmCharts.*", "chartName")},
	{"kappctrl.k14s.io", "App", sources("app", "", "metadata.name")},
	{"packaging.carvel.dev", "PackageInstall", sources("package", "spec", "packageRef.refName")},
	{"operators.coreos.com", "Subscription", sources("operator", "spec", "name")},
	{"olm.operatorframework.io", "ClusterExtension", sources("operator", "spec", "source.catalog.packageName")},
	{"skaffold", "Config", all(charts("deploy.helm.releases.*", "remoteChart", "chartPath"), charts("manifests.helm.releases.*", "remoteChart", "chartPath"))},
	{"builtin", "HelmChartInflationGenerator", charts("", "name", "chartName")},
	{kustomizeGroup, "Kustomization", kustomizeReleases},
	{kustomizeGroup, "Component", kustomizeReleases},
}

// headlessReleases finds those in files that have no kind, by their shape:
// helmfile's, Helmsman's and Fleet's.
var headlessReleases = all(
	each("releases.*", having(source("chart", "chart"), "chart", "inherit")), each("helmfiles.*", helmfileSource),
	each("apps.*", having(source("chart", "chart"), "chart")),
	each("helm", having(source("chart", "chart", "repo"), "chart", "repo")),
)

// groupOf returns the API group in an apiVersion. Kubernetes' core group is "v1".
func groupOf(apiVersion string) string {
	group, _, _ := strings.Cut(apiVersion, "/")
	return group
}

func finderOf(apiVersion, kind string) finder {
	group := groupOf(apiVersion)
	if i := slices.IndexFunc(releaseKinds, func(k releaseKind) bool { return k.group == group && strings.EqualFold(k.kind, kind) }); i >= 0 {
		return releaseKinds[i].find
	}
	return nil
}

// releasesIn returns an object's releases, and those of the objects that a custom resource embeds.
func releasesIn(obj *object.Node) (found []release) {
	walk(obj, func(n *object.Node, at object.Path) bool {
		find := finderOf(n.Str("apiVersion"), n.Str("kind"))
		if find == nil || len(at) > 0 && n.Get("spec") == nil { // a mere reference has no spec
			return isCustom(obj.Str("apiVersion"))
		}
		for _, r := range find(n) {
			r.at = at.Key(r.at...)
			found = append(found, r)
		}
		return false
	})
	return found
}

func (r release) finding() Finding {
	f := notChecked(report.Warning, r.at, "%s was not rendered", r.what)
	if r.chart {
		return f.byHand("give the chart and the release's values to 'reroot check' or 'reroot values'")
	}
	return f.byHand("pipe what it makes into 'reroot check'")
}

func steps(dotted string) object.Path {
	return strings.FieldsFunc(dotted, func(r rune) bool { return r == '.' })
}

// each returns the finder that applies find to every value at a dotted path.
func each(dotted string, find finder) finder {
	var below func(n *object.Node, at, rest object.Path) []release
	below = func(n *object.Node, at, rest object.Path) (found []release) {
		switch {
		case n == nil:
		case len(rest) == 0:
			for _, r := range find(n) {
				r.at = at.Key(r.at...)
				found = append(found, r)
			}
		case rest[0] == "*":
			for i, item := range n.Values {
				found = append(found, below(item, at.Key(n.Step(i)), rest[1:])...)
			}
		default:
			return below(n.Get(rest[0]), at.Key(rest[0]), rest[1:])
		}
		return found
	}
	return func(doc *object.Node) []release { return below(doc, nil, steps(dotted)) }
}

func all(finders ...finder) finder {
	return func(doc *object.Node) (found []release) {
		for _, find := range finders {
			found = append(found, find(doc)...)
		}
		return found
	}
}

// having narrows a finder to maps that have one of these keys.
func having(find finder, keys ...string) finder {
	return func(n *object.Node) []release {
		if !slices.ContainsFunc(keys, func(key string) bool { return n.Get(key) != nil }) {
			return nil
		}
		return find(n)
	}
}

// source takes a value for one release, which the first of these fields that is set names.
func source(noun string, fields ...string) finder {
	return func(n *object.Node) []release {
		r := release{what: "the " + noun, chart: noun == "chart"}
		if i := slices.IndexFunc(fields, func(field string) bool { return n.Str(steps(field)...) != "" }); i >= 0 {
			r.at = steps(fields[i])
			r.what += " " + quoteSource(n.Str(r.at...))
		}
		return []release{r}
	}
}

func sources(noun, at string, fields ...string) finder { return each(at, source(noun, fields...)) }

func charts(at string, fields ...string) finder { return sources("chart", at, fields...) }

func k0sCharts(spec string) finder { return charts(spec+".extensions.helm.charts.*", "chartname") }

func folderSource(n *object.Node) []release {
	folder := cmp.Or(n.Str("path"), ".")
	return []release{{at: object.Path{"path"}, what: "the folder " + quoteSource(folder) + " of its source", folder: folder}}
}

func helmfileSource(n *object.Node) []release {
	return []release{{what: "the helmfile " + quoteSource(cmp.Or(n.Text, n.Str("path")))}}
}

func argoSources(spec string) finder {
	one := func(n *object.Node) []release {
		switch {
		case n.Get("chart") != nil || n.Get("helm") != nil:
			return source("chart", "chart", "path", "repoURL")(n)
		case n.Get("ref") != nil && n.Get("path") == nil: // it only lends its files to another source
			return nil
		case n.Get("plugin") != nil || n.Get("kustomize") != nil: // what it makes is not what the folder holds
			return source("source", "path", "repoURL")(n)
		}
		return folderSource(n)
	}
	return all(each(spec+".source", one), each(spec+".sources.*", one), each(spec+".sourceHydrator.drySource", one))
}

func quoteSource(name string) string { return `"` + report.SafeURL(name) + `"` }
