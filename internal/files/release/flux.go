package release

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/reroot-project/reroot/internal/files/chart"
	"github.com/reroot-project/reroot/internal/files/kustomize"
	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// flux reads a HelmRelease. Its values are the chart's valuesFiles, then each of valuesFrom, then its own.
type flux struct{}

const (
	fluxHelm      = "helm.toolkit.fluxcd.io"
	fluxKustomize = "kustomize.toolkit.fluxcd.io"
	fluxSource    = "source.toolkit.fluxcd.io"
)

func (flux) marks() []string { return []string{".toolkit.fluxcd.io/v"} }

func (flux) holds(doc *object.Node) bool {
	return IsFlux(doc) || is(doc, fluxSource, "HelmRepository", "OCIRepository", "GitRepository", "HelmChart")
}

// IsFlux reports whether a document is a HelmRelease or a Kustomization of Flux's.
func IsFlux(doc *object.Node) bool {
	return is(doc, fluxHelm, "HelmRelease") || is(doc, fluxKustomize, "Kustomization")
}

func (f flux) releases(doc tree.Doc, env Env) []*Release {
	n := doc.Node()
	if !is(n, fluxHelm, "HelmRelease") {
		return nil
	}
	spec, namespace := n.Get("spec"), n.Str("metadata", "namespace")
	r := newRelease("Flux", doc, object.Path{"spec"}, "chart.spec.chart", "chartRef.name")
	r.Name, r.Namespace = f.name(n), cmp.Or(spec.Str("targetNamespace"), namespace)
	if ref := spec.Get("chartRef"); ref != nil {
		f.chartRef(r, env, ref, namespace)
	} else {
		f.chart(r, env, spec.Get("chart", "spec"), namespace)
	}
	f.values(r, env, namespace)
	if isTrue(spec, "install", "disableSchemaValidation") {
		r.Flags = append(r.Flags, "--skip-schema-validation")
	}
	for _, renderer := range tree.Items(doc, "spec", "postRenderers") {
		for _, key := range []string{"patches", "patchesStrategicMerge", "patchesJson6902"} {
			patches, err := kustomize.ReadPatches(tree.Sub(renderer, "kustomize", key), nil)
			if r.Patches = append(r.Patches, patches...); err != nil {
				r.failf("a patch in its postRenderers: %w", err)
			}
		}
		r.Images = append(r.Images, renderer.Node().Items("kustomize", "images")...)
	}
	r.AddPatches = func(entries []*object.Node) []tree.Edit {
		renderer := object.NewMap().With("kustomize", object.NewMap().With("patches", object.NewList(entries...)))
		return []tree.Edit{{Path: object.Path{"spec", "postRenderers", object.End}, Value: renderer}}
	}
	return []*Release{r}
}

func (flux) name(n *object.Node) string {
	const longest, kept = 53, 40 // Helm's limit, and what Flux keeps of a longer name
	name := n.Str("metadata", "name")
	if target := n.Str("spec", "targetNamespace"); target != "" {
		name = target + "-" + name
	}
	if name = cmp.Or(n.Str("spec", "releaseName"), name); len(name) > longest {
		name = fmt.Sprintf("%s-%x", name[:kept], sha256.Sum256([]byte(name)))[:longest]
	}
	return name
}

func find(env Env, ref *object.Node, namespace string) (tree.Doc, error) {
	return env.Find(ref.Str("kind"), cmp.Or(ref.Str("namespace"), namespace), ref.Str("name"))
}

func (f flux) chartRef(r *Release, env Env, ref *object.Node, namespace string) {
	source, err := find(env, ref, namespace)
	if err != nil {
		r.unlocated(env, ref.Str("name"), "", err)
		return
	}
	spec := source.Node().Get("spec")
	switch ref.Str("kind") {
	case "HelmChart":
		f.chart(r, env, spec, cmp.Or(source.Node().Str("metadata", "namespace"), namespace))
	case "OCIRepository":
		remote := chart.Remote{Name: spec.Str("url"), PlainHTTP: isTrue(spec, "insecure")}
		switch version := spec.Get("ref"); {
		case version.Str("digest") != "":
			remote.Name += "@" + version.Str("digest")
		case version.Str("semver") != "" && version.Str("semverFilter") != "":
			r.failf("helm cannot choose a version by semverFilter")
		case version.Str("semver") != "":
			remote.Version = version.Str("semver")
		default:
			remote.Name += ":" + cmp.Or(version.Str("tag"), "latest")
		}
		r.Chart.Remote = remote
	default:
		r.failf("only Flux can read its %s", ref.Str("kind"))
	}
}

// chart reads the spec of a HelmChart.
func (flux) chart(r *Release, env Env, spec *object.Node, namespace string) {
	name, ref := spec.Str("chart"), spec.Get("sourceRef")
	source, err := find(env, ref, namespace)
	top := ""
	switch kind := ref.Str("kind"); {
	case kind == "GitRepository":
		c, err := fluxCheckout(env, r.Doc, ref, namespace, name)
		if top, r.Assumed = c.top, append(r.Assumed, c.assumed...); err == nil {
			r.Chart.Path, err = env.Tree.Resolve(top, "./"+name)
		}
		r.fail(err)
	case kind == "Bucket":
		r.failf("only Flux can read its Bucket")
	case err != nil:
		r.unlocated(env, name, spec.Str("version"), err)
	default:
		repo := source.Node().Get("spec")
		r.Chart.Remote = chart.Remote{Repo: repo.Str("url"), Name: name, Version: spec.Str("version"), PlainHTTP: isTrue(repo, "insecure")}
	}
	// These stand in for the chart's own values.yaml. In git, their names start at the top.
	files, optional := spec.Items("valuesFiles"), isTrue(spec, "ignoreMissingValuesFiles")
	if old := spec.Get("valuesFile"); old != nil {
		files = append([]*object.Node{old}, files...)
	}
	if len(files) == 1 && files[0].Text == "values.yaml" {
		return
	}
	for _, file := range files {
		if r.Chart.NoDefaults = true; top != "" {
			r.addFile(env.Tree, top, "./"+file.Text, optional)
		} else {
			r.layers = append(r.layers, layer{inChart: file.Text, optional: optional})
		}
	}
}

// fluxCheckout returns the repository at hand, if a GitRepository with this path in it is that one.
func fluxCheckout(env Env, doc tree.Doc, ref *object.Node, namespace, path string) (checkout, error) {
	source, err := find(env, ref, namespace)
	switch {
	case ref.Str("name") == "flux-system": // which is Flux's name for the repository that it is installed from
		if top, ok := env.Tree.Top(doc.Spot(nil).File, path); ok {
			return checkout{top: top}, nil
		}
	case err == nil && ref.Str("kind") == "GitRepository":
		return checkoutOf(env.Tree, doc, source.Node().Str("spec", "url"), path)
	}
	c, err := checkoutOf(env.Tree, doc, "", path)
	if err == nil {
		c.assumed = []string{fmt.Sprintf("the %s %q is taken to hold this repository", cmp.Or(ref.Str("kind"), "source"), ref.Str("name"))}
	}
	return c, err
}

func (flux) values(r *Release, env Env, namespace string) {
	own := tree.Sub(r.Doc, "spec", "values")
	for _, ref := range r.Doc.Node().Items("spec", "valuesFrom") {
		key, target := cmp.Or(ref.Str("valuesKey"), "values.yaml"), ref.Str("targetPath")
		what := fmt.Sprintf("%s %q", ref.Str("kind"), ref.Str("name"))
		var value tree.Doc
		holder, err := env.Find(ref.Str("kind"), namespace, ref.Str("name"))
		if err == nil {
			var hidden bool
			if value, hidden = dataOf(holder, key); hidden {
				err = fmt.Errorf("its %s is encrypted", what)
			} else if value == nil && isTrue(ref, "optional") {
				continue
			} else if value == nil {
				err = fmt.Errorf("its %s has no key %q", what, key)
			}
		}
		switch {
		case err != nil && target == "": // an optional one may be in the cluster all the same
			r.fail(report.WithHint(fmt.Errorf("some of its values cannot be read: %w", err), "pipe in the release together with that %s, decrypted", ref.Str("kind")))
			continue
		case err != nil:
			r.Unread = append(r.Unread, fmt.Sprintf("the value of %s cannot be read: %v", target, err))
			value = tree.Fixed(object.NewString("${"+target+"}"), r.Doc.Spot(r.At), fmt.Errorf("it comes from the %s", what))
		case target == "":
			r.addString(value, false)
			continue
		}
		text, verbatim := value.Node().Text, isTrue(ref, "literal")
		r.addSetting(target, value, nil, verbatim)
		if r.Err != nil {
			return
		}
		last := &r.layers[len(r.layers)-1]
		if unquoted := strings.Trim(text, `'"`); !verbatim && len(unquoted) == len(text)-2 && text[0] == text[len(text)-1] {
			last.value = object.NewString(unquoted)
		}
		// Flux documents that this beats spec.values, and its code does so only for some paths.
		if theirs := own.Node().Get(last.path()...); theirs != nil && !object.Equal(theirs, last.value) {
			r.Unread = append(r.Unread, fmt.Sprintf("%s is set both in spec.values and by a targetPath, and which counts depends on Flux's version", target))
		}
	}
	r.addInline(own)
}
