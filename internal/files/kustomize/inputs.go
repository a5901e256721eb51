package kustomize

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/rules"
)

// inputs adds to out the fields of k that name files with no objects in them, and serves those files.
func (r *recipe) inputs(dir string, k tree.Doc, out *object.Node) (_ *object.Node, err error) {
	n := k.Node()
	for _, key := range []string{"crds", "configurations", "openapi", "replacements", "configMapGenerator", "secretGenerator"} {
		if n.Get(key) != nil {
			served, e := r.serveNamed(dir, n.Get(key), object.Path{key})
			out, err = out.With(key, served), cmp.Or(err, e)
		}
	}
	r.ownSchema = r.ownSchema || n.Get("openapi") != nil
	for i, generator := range tree.Items(k, "configMapGenerator") {
		mark := r.newMark(source{generator: &generatorSource{r.tree, dir, generator}})
		out = object.Put(out, object.Path{"configMapGenerator"}.Item(i).Key("options", "annotations", mark), object.NewString("x"))
	}
	for _, generator := range n.Items("secretGenerator") {
		r.Secrets = append(r.Secrets, r.generatedSecret(dir, generator))
	}
	for _, key := range []string{"generators", "transformers", "validators"} {
		var configs []*object.Node
		for _, entry := range tree.Items(k, key) {
			builtin, e := r.builtins(dir, entry)
			configs, err = append(configs, builtin...), cmp.Or(err, e)
		}
		if configs != nil {
			path := filepath.Join(dir, markPrefix+key)
			r.files[path], out = stream(configs), out.With(key, object.NewList(local(dir, path)))
		}
	}
	return out, err
}

// namesFile reports whether the string at a path in a kustomization, or in a built-in plugin's settings, is a file's name.
func namesFile(at object.Path) bool {
	var keys []string
	for _, step := range at {
		if strings.Trim(step, "0123456789") != "" {
			keys = append(keys, strings.ToLower(strings.ToUpper(step))) // as JSON folds a key
		}
	}
	if n := len(keys); n > 1 && !slices.Contains([]string{"openapi", "replacements", "configmapgenerator", "secretgenerator"}, keys[n-2]) {
		return false // such as the path of a field
	}
	return len(keys) > 0 && slices.Contains(strings.Fields("crds configurations path paths files env envs targetfilepath"), keys[len(keys)-1])
}

// serveNamed serves the files that n names, and returns n with their new names.
func (r *recipe) serveNamed(dir string, n *object.Node, at object.Path) (*object.Node, error) {
	for leaf, value := range object.Leaves(n) {
		full := at.Key(leaf...)
		if !namesFile(full) || value.Text == "" || strings.Contains(value.Text, "\n") {
			continue
		}
		key, name := "", value.Text
		if slices.ContainsFunc(full, func(step string) bool { return strings.EqualFold(step, "files") }) {
			key, name = fileSource(name)
			key += "="
		}
		if rules.IsRemote(name) {
			return n, fmt.Errorf("%s is a URL, and nothing is fetched", strings.Join(full, "."))
		}
		path, err := r.tree.Resolve(dir, name)
		var text []byte
		if err == nil {
			text, err = r.tree.Read(path)
		}
		if err != nil {
			return n, err
		}
		// A copy, as the same file may be a resource too.
		served := filepath.Join(dir, fmt.Sprint(markPrefix, "file-", len(r.files)))
		r.Others, r.files[served] = append(r.Others, path), append([]byte{}, text...)
		n = object.Put(n, leaf, object.NewString(key+local(dir, served).Text))
	}
	return n, nil
}

// fileSource reads an item of a generator's files, which is NAME or KEY=NAME.
func fileSource(item string) (key, name string) {
	if key, name, ok := strings.Cut(item, "="); ok && !strings.Contains(key, "/") {
		return key, name
	}
	return filepath.Base(item), item
}

// generatedSecret returns a Secret with all the text that a generator takes in.
func (r *recipe) generatedSecret(dir string, generator *object.Node) *object.Node {
	texts := slices.Clone(generator.Items("literals"))
	for _, item := range slices.Concat(generator.Items("files"), generator.Items("envs")) {
		_, name := fileSource(item.Text)
		if path, err := r.tree.Resolve(dir, name); err == nil {
			text, _ := r.tree.Read(path) // what cannot be read cannot be quoted
			texts = append(texts, object.NewString(string(text)))
		}
	}
	return object.NewMap().With("stringData", object.NewList(texts...))
}

// builtins returns the settings of the built-in plugins in an item of a kustomization's generators or
// transformers. Any other plugin is a program of the repository's choosing, and is a gap.
func (r *recipe) builtins(dir string, entry tree.Doc) (configs []*object.Node, err error) {
	gap := func(why string) { r.Gaps, r.Partial = append(r.Gaps, Gap{entry, why}), true }
	var docs []tree.Doc
	switch name := entry.Node().Text; {
	case isInline(name):
		docs, err = entry.Inside(nil)
	case rules.IsRemote(name):
		r.Partial = true
	default:
		var path string
		if path, err = r.tree.Resolve(dir, name); err == nil && tree.IsDir(path) {
			gap("the plugins in this folder were not run")
		} else if err == nil {
			r.Others = append(r.Others, path)
			docs, err = r.tree.Docs(path)
		}
	}
	for _, doc := range Objects(docs) {
		n := doc.Node()
		if kind := n.Str("kind"); n.Str("apiVersion") != "builtin" || kind == "HelmChartInflationGenerator" {
			gap(fmt.Sprintf("the plugin %q was not run", kind))
			continue
		}
		served, e := r.serveNamed(dir, n, nil)
		configs, err = append(configs, served), cmp.Or(err, e)
	}
	return configs, err
}
