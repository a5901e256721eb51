package rules

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// KustomizationNames are the names by which kustomize finds a folder's file.
func KustomizationNames() []string {
	return []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}
}

// isKustomization goes by the file's name and its keys too, since the header is optional.
func isKustomization(doc *object.Node, file string) bool {
	const fields = `apiVersion kind metadata resources bases components generators transformers validators crds configurations openapi
		patches patchesStrategicMerge patchesJson6902 images imageTags replicas replacements vars namespace namePrefix nameSuffix
		labels commonLabels commonAnnotations configMapGenerator secretGenerator generatorOptions buildMetadata sortOptions
		helmCharts helmGlobals helmChartInflationGenerator`
	return slices.Contains(KustomizationNames(), filepath.Base(file)) ||
		doc.Is(object.Map) && !slices.ContainsFunc(doc.Keys, func(key string) bool { return !slices.Contains(strings.Fields(fields), key) })
}

// A reference is a file, a folder or a URL that a kustomization takes in.
type reference struct {
	at   object.Path
	name string
}

var remoteReference = regexp.MustCompile(`(?i)://|^git::|^[\w.-]+@[\w.-]+[:/]|^github\.com[:/]|\?(ref|version)=`)

// IsRemote reports whether kustomize would fetch what a kustomization names so.
func IsRemote(name string) bool { return remoteReference.MatchString(name) }

func referencesIn(doc *object.Node) (found []reference) {
	for _, key := range []string{"resources", "bases", "components", "generators", "transformers", "patches", "patchesStrategicMerge", "patchesJson6902"} {
		for i, item := range doc.Items(key) {
			at := object.Path{key}.Item(i)
			if item.Is(object.Map) && strings.HasPrefix(key, "patches") {
				at = at.Key("path")
			}
			// Some of these lists also take a document written out in place.
			if name := doc.Str(at...); name != "" && !strings.Contains(name, "\n") && !strings.Contains(name, ": ") {
				found = append(found, reference{at, name})
			}
		}
	}
	return found
}

// kustomizeReleases finds a kustomization's charts, and its remote bases and components.
func kustomizeReleases(doc *object.Node) []release {
	found := all(charts("helmCharts.*", "name"), charts("helmChartInflationGenerator.*", "chartName"))(doc)
	for _, r := range referencesIn(doc) {
		if IsRemote(r.name) {
			found = append(found, release{at: r.at, what: "the remote " + quoteSource(r.name)})
		}
	}
	return found
}

// absentParts names what a kustomization takes from files that the input lacks.
func absentParts(doc *object.Node, in Input) []Finding {
	absent := slices.DeleteFunc(referencesIn(doc), func(r reference) bool { return IsRemote(r.name) || in.Has(r.name) })
	if len(absent) == 0 {
		return nil
	}
	var names []string
	for _, r := range absent {
		names = append(names, r.name)
	}
	return []Finding{notChecked(report.Warning, absent[0].at, "the kustomization takes in %s, which the input does not hold", report.Some(names)).
		byHand("name that too, or pipe 'kustomize build' into 'reroot check'")}
}
