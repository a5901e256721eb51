package release

import (
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/files/chart"
	"github.com/reroot-project/reroot/internal/files/kustomize"
	"github.com/reroot-project/reroot/internal/files/subst"
	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/rules"
)

// A Folder is one of the repository at hand that Flux or Argo CD builds with kustomize, and applies.
type Folder struct {
	// Doc applies it. At is where it names it, and Scope all that is about it.
	Doc       tree.Doc
	At, Scope object.Path
	Request   kustomize.Request
	// Namespace is that of its objects which name none.
	Namespace string
	Assumed   []string
	Err       error
}

// FoldersIn returns the folders that a document applies.
func FoldersIn(doc tree.Doc, env Env) []*Folder {
	switch n := doc.Node(); {
	case is(n, fluxKustomize, "Kustomization"):
		return fluxFolder(doc, env)
	case argo{}.holds(n):
		return argo{}.folders(doc, env)
	}
	return nil
}

// newFolder reads the fields that Flux and Argo CD lay over a kustomization's own.
func newFolder(doc tree.Doc, scope object.Path, dir string, settings tree.Doc, namespace string) *Folder {
	f := &Folder{Doc: doc, Scope: scope, At: scope.Key("path")}
	fields := object.NewMap().With("namespace", object.NewString(namespace))
	for _, key := range []string{"namePrefix", "nameSuffix", "components"} {
		if value := settings.Node().Get(key); value != nil {
			fields = fields.With(key, value)
		}
	}
	f.Request = kustomize.Request{Dir: dir, Fields: fields, Slot: tree.Sub(settings, "patches")}
	for _, key := range []string{"patchesStrategicMerge", "patches", "patchesJson6902"} {
		patches, err := kustomize.ReadPatches(tree.Sub(settings, key), nil)
		if f.Request.Patches = append(f.Request.Patches, patches...); err != nil {
			f.Err = fmt.Errorf("one of its patches: %w", err)
		}
	}
	return f
}

func fluxFolder(doc tree.Doc, env Env) []*Folder {
	spec := doc.Node().Get("spec")
	c, err := fluxCheckout(env, doc, spec.Get("sourceRef"), doc.Node().Str("metadata", "namespace"), spec.Str("path"))
	if err != nil {
		return nil
	}
	dir, err := env.Tree.Resolve(c.top, "./"+spec.Str("path"))
	if err != nil || !tree.IsDir(dir) {
		return nil
	}
	f := newFolder(doc, object.Path{"spec"}, dir, tree.Sub(doc, "spec"), spec.Str("targetNamespace"))
	f.Assumed, f.Request.Fields = c.assumed, f.Request.Fields.With("images", object.NewList(spec.Items("images")...))
	if _, ok := kustomize.FileIn(env.Tree, dir); !ok {
		f.Request.Resources = scan(env.Tree, dir)
	}
	return []*Folder{f}
}

// scan returns what Flux lists in the kustomization that it makes for a folder with none: every manifest
// below it, and each folder that has a kustomization, whole. Flux fails on other YAML unless it is told to ignore it, so that is left out.
func scan(t *tree.Tree, dir string) (resources []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch ext := filepath.Ext(path); {
		case path == dir:
		case err != nil: // the build will say so
			resources = append(resources, path)
		case entry.IsDir() && (chart.Is(path) || slices.Contains([]string{".git", ".github", ".circleci"}, entry.Name())):
			return fs.SkipDir
		case entry.IsDir():
			if _, ok := kustomize.FileIn(t, path); ok {
				resources = append(resources, path)
				return fs.SkipDir
			}
		case ext == ".yaml" || ext == ".yml":
			if docs, err := t.Open(dir, path); err == nil && slices.ContainsFunc(docs, func(d tree.Doc) bool { return rules.IsManifest(d.Node()) }) {
				resources = append(resources, path)
			}
		}
		return nil
	})
	return resources
}

// Vars returns the variables that Flux substitutes in what the folder builds. ok is false if it substitutes none.
func (f *Folder) Vars(env Env) (vars subst.Vars, ok bool) {
	n := f.Doc.Node()
	post := n.Get("spec", "postBuild")
	vars.Known = map[string]subst.Var{}
	for _, ref := range post.Items("substituteFrom") {
		what := fmt.Sprintf("the %s %q", ref.Str("kind"), ref.Str("name"))
		holder, err := env.Find(ref.Str("kind"), n.Str("metadata", "namespace"), ref.Str("name"))
		if err != nil { // an optional one may be in the cluster all the same
			vars.Unread = what
			for name, v := range maps.Clone(vars.Known) {
				v.Unsure = what
				vars.Known[name] = v
			}
			continue
		}
		for _, field := range []string{"data", "stringData"} {
			for _, name := range keys(holder.Node().Get(field)) {
				v := subst.Var{Secret: ref.Str("kind") == "Secret", Hidden: what}
				if value, hidden := dataOf(holder, name); !hidden && value != nil {
					v.Doc, v.Value, v.Hidden = value, strings.ReplaceAll(value.Node().Text, "\n", ""), ""
				}
				vars.Known[name] = v
			}
		}
	}
	for _, name := range keys(post.Get("substitute")) {
		value := tree.Sub(f.Doc, "spec", "postBuild", "substitute", name)
		vars.Known[name] = subst.Var{Doc: value, Value: strings.ReplaceAll(value.Node().Text, "\n", "")}
	}
	return vars, len(vars.Known) > 0 || vars.Unread != "" || post.Str("substituteStrategy") == "Always"
}

// Substitutes reports whether Flux substitutes in an object.
func Substitutes(obj *object.Node) bool {
	const key = fluxKustomize + "/substitute"
	return obj.Str("metadata", "labels", key) != "disabled" && obj.Str("metadata", "annotations", key) != "disabled"
}

func keys(n *object.Node) []string {
	if n == nil {
		return nil
	}
	return n.Keys
}
