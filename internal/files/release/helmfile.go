package release

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/files/chart"
	"github.com/reroot-project/reroot/internal/files/kustomize"
	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// helmfile reads the releases that need no template, secret or program. Their values are each
// of values, then set, then setString. jsonPatches and strategicMergePatches apply.
type helmfile struct{}

func (helmfile) marks() []string { return []string{"releases:", `"releases"`} }

func (helmfile) holds(doc *object.Node) bool {
	return doc.Get("kind") == nil && slices.ContainsFunc(doc.Items("releases"), func(r *object.Node) bool { return r.Get("chart") != nil })
}

// unplain are the fields of a release whose effect only helmfile can work out.
var unplain = strings.Fields(`inherit secrets valuesTemplate setTemplate setStringTemplate installedTemplate env
	transformers dependencies postRenderer valuesPathPrefix`)

func (h helmfile) releases(doc tree.Doc, env Env) (found []*Release) {
	top, dir := doc.Node(), tree.Dir(doc)
	for i, item := range tree.Items(doc, "releases") {
		n := item.Node()
		if n.Get("chart") == nil {
			continue
		}
		r := newRelease("helmfile", doc, object.Path{"releases"}.Item(i), "chart")
		r.Name, r.Namespace = n.Str("name"), cmp.Or(top.Str("namespace"), n.Str("namespace"))
		r.Off, r.CRDs = n.Str("installed") == "false", true
		r.fail(report.WithHint(h.whyUnplain(top, n), "pipe 'helmfile template' into 'reroot check'"))
		r.flag("kube-version", cmp.Or(n.Get("kubeVersion"), top.Get("kubeVersion")))
		r.flag("api-versions", cmp.Or(n.Get("apiVersions"), top.Get("apiVersions")))
		h.chart(r, env, n)
		h.values(r, env, item, cmp.Or(n.Str("missingFileHandler"), top.Str("missingFileHandler"), "Error") != "Error")
		for _, key := range []string{"strategicMergePatches", "jsonPatches"} {
			patches, err := kustomize.ReadPatches(tree.Sub(item, key), func(name string) ([]tree.Doc, error) { return env.Tree.Open(dir, name) })
			if r.Patches = append(r.Patches, patches...); err != nil {
				r.failf("its %s: %w", key, err)
			}
		}
		r.AddPatches = func(entries []*object.Node) (edits []tree.Edit) {
			for _, entry := range entries { // helmfile takes the operations as a list, not as text
				ops, _ := manifest.Objects([]byte(entry.Str("patch")))
				edits = append(edits, tree.Edit{Path: r.Scope.Key("jsonPatches", object.End), Value: entry.With("patch", ops[0])})
			}
			return edits
		}
		found = append(found, r)
	}
	return found
}

func (helmfile) whyUnplain(top, n *object.Node) error {
	for _, key := range unplain {
		if n.Get(key) != nil {
			return errors.New("it has " + key + ", which only helmfile can work out")
		}
	}
	if top.Get("defaultInherit") != nil || top.Get("chart") != nil || top.Get("helmDefaults", "postRenderer") != nil || top.Get("helmDefaults", "args") != nil {
		return errors.New("the helmfile's defaults change it")
	}
	for at, value := range object.Leaves(n) {
		inline := at[0] == "values" && len(at) > 2 // whose templates are the chart's
		if strings.Contains(value.Text, "{{") && !inline && at[0] != "hooks" || strings.HasSuffix(value.Text, ".gotmpl") {
			return errors.New("it has a template, which only helmfile can render")
		} else if strings.HasPrefix(value.Text, "ref+") {
			return errors.New("it has a secret, which only helmfile can fetch")
		}
	}
	return nil
}

func (helmfile) chart(r *Release, env Env, n *object.Node) {
	remote := chart.Remote{Name: n.Str("chart"), Version: n.Str("version")}
	alias, name, _ := strings.Cut(remote.Name, "/")
	parts, _ := env.Tree.Docs(r.Doc.Spot(nil).File) // the release is in one of them
	for _, part := range parts {
		for _, repo := range part.Node().Items("repositories") {
			if repo.Str("name") == alias {
				remote.Repo, remote.Name, remote.PlainHTTP = repo.Str("url"), name, isTrue(repo, "plainHttp")
				if isTrue(repo, "oci") {
					remote.Repo = "oci://" + strings.TrimPrefix(remote.Repo, "oci://")
				}
			}
		}
	}
	path, err := env.Tree.Resolve(tree.Dir(r.Doc), remote.Name)
	switch {
	case remote.Repo != "" || strings.Contains(remote.Name, "://"):
		r.Chart.Remote = remote
	case err == nil:
		r.Chart.Path = path
	case alias == "" || strings.HasPrefix(alias, "."):
		r.fail(err)
	default:
		r.remote(env, remote)
	}
}

func (helmfile) values(r *Release, env Env, item tree.Doc, optional bool) {
	inline := false
	for _, values := range tree.Items(item, "values") {
		if inline = values.Node().Is(object.Map); inline {
			r.addInline(values)
		} else {
			r.addFile(env.Tree, tree.Dir(item), values.Node().Text, optional)
		}
	}
	if !inline {
		r.addInline(nextItem{tree.Sub(item, "values", object.End)})
	}
	for _, key := range []string{"set", "setString"} {
		for _, s := range tree.Items(item, key) {
			switch n := s.Node(); {
			case n.Get("file") != nil:
				r.failf("it sets %s from a file", n.Str("name"))
			case n.Get("values") != nil:
				r.addSetting(n.Str("name"), tree.Sub(s, "values"), s, false)
			case n.Str("value") != "":
				r.addSetting(n.Str("name"), tree.Sub(s, "value"), s, key == "setString" || strings.HasPrefix(n.Str("value"), "{"))
			}
		}
	}
}

// nextItem is a map that is yet to be added to a list.
type nextItem struct{ tree.Doc }

func (n nextItem) Edit(way tree.Way, edits ...tree.Edit) ([]tree.Change, error) {
	item := object.NewMap()
	for _, e := range edits {
		item = object.Put(item, e.Path, e.Value)
	}
	return n.Doc.Edit(way, tree.Edit{Value: item})
}
