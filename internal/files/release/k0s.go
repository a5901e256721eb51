package release

import (
	"cmp"
	"errors"
	"strings"

	"github.com/reroot-project/reroot/internal/files/chart"
	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/object"
)

// k0s reads the chart extensions of its configuration, also in a k0sctl file or a k0smotron Cluster, and a
// Chart. Their values are one string, and k0s applies no patches.
type k0s struct{}

func (k0s) marks() []string { return []string{"k0sproject.io/v", "k0smotron.io/v"} }

func (k k0s) holds(doc *object.Node) bool {
	at := k.extensions(doc)
	return is(doc, "helm.k0sproject.io", "Chart") || at != nil && doc.Get(at...) != nil
}

// extensions returns where a configuration has its charts and their repositories.
func (k0s) extensions(doc *object.Node) object.Path {
	var spec object.Path
	switch {
	case is(doc, "k0s.k0sproject.io", "ClusterConfig", "Cluster"):
	case is(doc, "k0sctl.k0sproject.io", "Cluster"):
		spec = object.Path{"spec", "k0s", "config"}
	case is(doc, "k0smotron.io", "Cluster"):
		spec = object.Path{"spec", "k0sConfig"}
	default:
		return nil
	}
	return spec.Key("spec", "extensions", "helm")
}

func (k k0s) releases(doc tree.Doc, env Env) (found []*Release) {
	n := doc.Node()
	if at := k.extensions(n); at != nil {
		for i, c := range n.Items(at.Key("charts")...) {
			r := k.release(doc, env, at.Key("charts").Item(i), n.Items(at.Key("repositories")...))
			r.Name, found = c.Str("name"), append(found, r)
		}
		return found
	}
	var repositories []*object.Node
	if config, err := env.Find("ClusterConfig", "", ""); err == nil {
		repositories = config.Node().Items("spec", "extensions", "helm", "repositories")
	}
	r := k.release(doc, env, object.Path{"spec"}, repositories)
	r.Name = cmp.Or(n.Str("spec", "releaseName"), n.Str("metadata", "name"))
	return []*Release{r}
}

func (k0s) release(doc tree.Doc, env Env, scope object.Path, repositories []*object.Node) *Release {
	r, n := newRelease("k0s", doc, scope, "chartname", "chartName"), doc.Node().Get(scope...)
	r.Namespace = n.Str("namespace")
	remote := chart.Remote{Name: doc.Node().Str(r.At...), Version: n.Str("version")}
	alias, name, _ := strings.Cut(remote.Name, "/")
	repo := n.Str("repository", "url")
	for _, known := range repositories {
		if known.Str("name") == alias {
			repo = cmp.Or(repo, known.Str("url"))
		}
	}
	switch {
	case alias == "" || strings.HasPrefix(alias, "."):
		r.unlocated(env, remote.Name, remote.Version, errors.New("it is a file on the controller"))
	case n.Get("repository", "configFrom") != nil && !strings.Contains(remote.Name, "://"):
		r.unlocated(env, remote.Name, remote.Version, errors.New("a Secret says where its repository is"))
	case repo != "" && !strings.Contains(remote.Name, "://"):
		r.Chart.Remote = chart.Remote{Repo: repo, Name: cmp.Or(name, alias), Version: remote.Version}
	default:
		r.remote(env, remote)
	}
	r.addString(doc, true, scope.Key("values")...)
	return r
}
