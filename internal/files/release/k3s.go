package release

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/files/chart"
	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/object"
)

// k3s reads the HelmChart of k3s and RKE2. Its values are its valuesContent, values and
// valuesSecrets, then the same of its HelmChartConfig, and then its set. No patches are applied.
type k3s struct{}

const k3sGroup = "helm.cattle.io"

func (k3s) marks() []string             { return []string{k3sGroup + "/v"} }
func (k3s) holds(doc *object.Node) bool { return is(doc, k3sGroup, "HelmChart", "HelmChartConfig") }

func (k k3s) releases(doc tree.Doc, env Env) []*Release {
	n := doc.Node()
	name, namespace, spec := n.Str("metadata", "name"), n.Str("metadata", "namespace"), n.Get("spec")
	r := newRelease("k3s", doc, object.Path{"spec"}, "chart")
	r.Name, r.Namespace = name, cmp.Or(spec.Str("targetNamespace"), namespace)
	k.values(r, env, doc)
	if n.Str("kind") == "HelmChartConfig" {
		if _, err := env.Find("HelmChart", namespace, name); err == nil {
			return nil
		}
		r.At, r.Title = object.Path{"metadata", "name"}, name
		r.unlocated(env, name, "", errors.New("its HelmChart is on the server"))
		return []*Release{r}
	}

	remote := chart.Remote{Repo: spec.Str("repo"), Name: spec.Str("chart"), Version: spec.Str("version"), PlainHTTP: isTrue(spec, "plainHTTP")}
	switch packed, err := base64.StdEncoding.DecodeString(spec.Str("chartContent")); {
	case err != nil:
		r.failf("its chartContent is not base64")
	case len(packed) > 0:
		r.Chart.Packed, r.Title = string(packed), cmp.Or(r.Title, name)
	case strings.Contains(remote.Name, "%{KUBERNETES_API}%"):
		r.unlocated(env, name, remote.Version, errors.New("it is a file on the server"))
	default:
		r.remote(env, remote)
	}
	if config, err := env.Find("HelmChartConfig", namespace, name); err == nil {
		k.values(r, env, config)
		r.Uses = append(r.Uses, config)
	} else if !errors.Is(err, ErrAbsent) {
		r.fail(err)
	}
	for _, key := range slices.Sorted(slices.Values(keys(spec.Get("set")))) {
		value := tree.Sub(doc, "spec", "set", key)
		isWord := slices.Contains([]string{"true", "false", "null"}, strings.ToLower(value.Node().Text))
		r.addSetting(key, value, value, value.Node().Is(object.String) && !isWord)
	}
	return []*Release{r}
}

func (k3s) values(r *Release, env Env, doc tree.Doc) {
	n := doc.Node()
	r.addString(doc, true, "spec", "valuesContent")
	if n.Get("spec", "values") != nil { // older controllers lack this field, so none is added
		r.addInline(tree.Sub(doc, "spec", "values"))
	}
	for _, ref := range n.Items("spec", "valuesSecrets") {
		for _, key := range ref.Items("keys") {
			var value tree.Doc
			secret, err := env.Find("Secret", n.Str("metadata", "namespace"), ref.Str("name"))
			if err == nil {
				if value, _ = dataOf(secret, key.Text); value == nil {
					err = fmt.Errorf("the key %q of the Secret %q is encrypted or missing", key.Text, ref.Str("name"))
				}
			}
			if err != nil {
				r.failf("some of its values cannot be read: %w", err)
			} else {
				r.addString(value, false)
			}
		}
	}
}
