package release

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/files/chart"
	"github.com/reroot-project/reroot/internal/files/kustomize"
	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/object"
)

// argo reads an Application. A source's values are its valueFiles, then its valuesObject
// or else its values, then its parameters, those with forceString, and its fileParameters.
type argo struct{}

func (argo) marks() []string             { return []string{"argoproj.io/v"} }
func (argo) holds(doc *object.Node) bool { return is(doc, "argoproj.io", "Application") }

// sources returns the paths of an Application's sources.
func (argo) sources(n *object.Node) (found []object.Path) {
	for i := range n.Items("spec", "sources") {
		found = append(found, object.Path{"spec", "sources"}.Item(i))
	}
	if found == nil && n.Get("spec", "source") != nil {
		found = []object.Path{{"spec", "source"}}
	}
	return found
}

// folder returns a git source's folder in the repository at hand.
func (argo) folder(doc tree.Doc, env Env, source *object.Node) (c checkout, dir string, err error) {
	if c, err = checkoutOf(env.Tree, doc, source.Str("repoURL"), source.Str("path")); err == nil {
		dir, err = env.Tree.Resolve(c.top, "./"+source.Str("path"))
	}
	return c, dir, err
}

// overridden names a file in a source's folder that overrides the Application.
func (argo) overridden(env Env, n *object.Node, dir string) error {
	for _, name := range []string{".argocd-source.yaml", ".argocd-source-" + n.Str("metadata", "name") + ".yaml"} {
		if path, err := env.Tree.Resolve(dir, name); err == nil {
			return fmt.Errorf("%s overrides its settings", env.Tree.Name(path))
		}
	}
	return nil
}

func (a argo) releases(doc tree.Doc, env Env) (found []*Release) {
	n := doc.Node()
	for _, scope := range a.sources(n) {
		source := n.Get(scope...)
		r := newRelease("Argo CD", doc, scope, "chart", "path", "repoURL")
		repo, remote := source.Str("repoURL"), chart.Remote{Name: source.Str("chart"), Version: source.Str("targetRevision")}
		var c checkout
		switch {
		case source.Get("plugin") != nil || source.Get("kustomize") != nil || source.Get("directory") != nil:
			continue
		case remote.Name != "" && repo == "":
			r.remote(env, remote)
		case remote.Name != "":
			if remote.Repo = repo; !strings.Contains(repo, "://") {
				remote.Repo = "oci://" + repo
			}
			r.Chart.Remote = remote
		case strings.HasPrefix(repo, "oci://") && strings.Trim(source.Str("path"), "./") == "" && source.Get("ref") == nil:
			if remote.Name = repo; strings.HasPrefix(remote.Version, "sha256:") {
				remote.Name, remote.Version = repo+"@"+remote.Version, ""
			}
			r.Chart.Remote = remote
		case source.Get("path") == nil && source.Get("ref") != nil:
			continue
		default:
			var err error
			c, r.Chart.Path, err = a.folder(doc, env, source)
			if _, built := kustomize.FileIn(env.Tree, r.Chart.Path); source.Get("helm") == nil && (err != nil || built || !chart.Is(r.Chart.Path)) {
				continue
			}
			r.Assumed = c.assumed
			r.fail(cmp.Or(err, a.overridden(env, n, r.Chart.Path)))
		}
		helm := tree.Sub(doc, scope.Key("helm")...)
		r.Name = cmp.Or(helm.Node().Str("releaseName"), n.Str("metadata", "name"))
		r.Namespace = cmp.Or(helm.Node().Str("namespace"), n.Str("spec", "destination", "namespace"))
		r.flag("kube-version", helm.Node().Get("kubeVersion"))
		r.flag("api-versions", helm.Node().Get("apiVersions"))
		r.flag("skip-tests", helm.Node().Get("skipTests"))
		r.flag("skip-schema-validation", helm.Node().Get("skipSchemaValidation"))
		a.values(r, env, helm, c.top)
		found = append(found, r)
	}
	return found
}

// values reads a source's helm field. top is that of the chart's repository, if that is the one at hand.
func (a argo) values(r *Release, env Env, helm tree.Doc, top string) {
	n := helm.Node()
	optional := isTrue(n, "ignoreMissingValueFiles")
	for _, file := range n.Items("valueFiles") {
		dir, name, err := a.locate(r, env, top, file.Text)
		switch {
		case err != nil:
			r.failf("its values file %q: %w", file.Text, err)
		case dir == "" && !strings.Contains(name, "://"):
			r.layers = append(r.layers, layer{inChart: name, optional: optional})
		case strings.ContainsAny(name, "*?["):
			matches, _ := filepath.Glob(filepath.Join(dir, name)) // a bad pattern matches nothing
			if strings.Contains(name, "**") || matches == nil && !optional {
				r.failf("which values files %q matches is not known", file.Text)
			}
			for _, match := range matches { // one that is also listed keeps that place
				if !slices.ContainsFunc(n.Items("valueFiles"), func(f *object.Node) bool { return filepath.Join(dir, f.Text) == match }) {
					r.addFile(env.Tree, dir, match, optional)
				}
			}
		default:
			r.addFile(env.Tree, dir, name, optional)
		}
	}
	// Safety: a valuesObject that is added beside values would switch those off.
	if n.Get("valuesObject").Is(object.Map) || n.Str("values") == "" {
		r.addInline(tree.Sub(helm, "valuesObject"))
	} else {
		r.addString(helm, true, "values")
	}
	for _, forced := range []bool{false, true} {
		for _, p := range tree.Items(helm, "parameters") {
			if isTrue(p.Node(), "forceString") != forced {
				continue
			}
			if r.addSetting(p.Node().Str("name"), tree.Sub(p, "value"), p, forced); strings.Contains(p.Node().Str("value"), "ARGOCD_") {
				r.Unread = append(r.Unread, fmt.Sprintf("the parameter %s has a variable of Argo CD's", p.Node().Str("name")))
			}
		}
	}
	for _, p := range n.Items("fileParameters") {
		var value tree.Doc
		dir, name, err := a.locate(r, env, top, p.Str("path"))
		if err == nil && dir == "" {
			err = errors.New("it is not in this repository")
		}
		if err == nil {
			name, err = env.Tree.Resolve(dir, name)
		}
		if err == nil {
			value, err = env.Tree.Text(name)
		}
		if err != nil {
			r.failf("its file parameter %q: %w", p.Str("name"), err)
		} else {
			r.addSetting(p.Str("name"), value, nil, true)
		}
	}
}

// locate returns the folder that a values file's name starts at, and the rest of it. The folder is "" for a file in a pulled chart.
func (a argo) locate(r *Release, env Env, top, file string) (dir, name string, _ error) {
	ref, rest, _ := strings.Cut(file, "/")
	switch {
	case strings.Contains(file, "ARGOCD_"):
		return "", "", errors.New("it has a variable of Argo CD's")
	case strings.HasPrefix(ref, "$"):
		for _, source := range r.Doc.Node().Items("spec", "sources") {
			if source.Str("ref") == ref[1:] {
				known := rest
				if i := strings.IndexAny(rest, "*?["); i >= 0 || isTrue(r.Doc.Node().Get(r.Scope...), "helm", "ignoreMissingValueFiles") {
					known, _, _ = strings.Cut(rest, "/") // the file itself need not be there
				}
				c, err := checkoutOf(env.Tree, r.Doc, source.Str("repoURL"), known)
				r.Assumed = append(r.Assumed, c.assumed...)
				return c.top, "./" + rest, err
			}
		}
		return "", "", fmt.Errorf("no source has the ref %q", ref[1:])
	case top == "":
		return "", strings.TrimPrefix(file, "/"), nil
	case ref == "":
		return top, "." + file, nil
	}
	return r.Chart.Path, file, nil
}

func (a argo) folders(doc tree.Doc, env Env) (found []*Folder) {
	n := doc.Node()
	for _, scope := range a.sources(n) {
		source := n.Get(scope...)
		if slices.ContainsFunc([]string{"chart", "helm", "plugin", "directory"}, func(key string) bool { return source.Get(key) != nil }) || source.Get("path") == nil {
			continue
		}
		c, dir, err := a.folder(doc, env, source)
		if _, ok := kustomize.FileIn(env.Tree, dir); err != nil || !ok {
			continue
		}
		f := newFolder(doc, scope, dir, tree.Sub(doc, scope.Key("kustomize")...), source.Str("kustomize", "namespace"))
		f.Assumed, f.Namespace, f.Err = c.assumed, n.Str("spec", "destination", "namespace"), cmp.Or(f.Err, a.overridden(env, n, dir))
		found = append(found, f)
	}
	return found
}
