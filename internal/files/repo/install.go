package repo

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/files/chart"
	"github.com/reroot-project/reroot/internal/files/kustomize"
	"github.com/reroot-project/reroot/internal/files/release"
	"github.com/reroot-project/reroot/internal/files/subst"
	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/rules"
)

// An install is a release, and what it renders.
type install struct {
	*release.Release
	id     string
	holder *item
	// consulted are the other objects that it has read.
	consulted []*item
	secrets   secrets

	chart  *chart.Chart
	values *object.Node
	helm   chart.Helm
	// key is the same for two that render the same.
	key string
	// patched are what it renders for patches to apply to, and crds the rest.
	patched []kustomize.Rendered
	crds    []*object.Node
	objects []*item
}

// A rendered object is one that may matter. crd is set for those of the chart's crds folder.
type rendered struct {
	node *object.Node
	crd  bool
}

func (w *world) newInstall(r *release.Release, holder *item, consulted []*item) *install {
	in := &install{Release: r, id: holder.id + "\nrelease " + r.Scope.String(), holder: holder, consulted: consulted}
	for _, i := range append([]*item{holder}, consulted...) {
		in.secrets = append(in.secrets, i.secrets(w.flags.Move)...)
	}
	r.Namespace = cmp.Or(r.Namespace, holder.from.namespace)
	if remote := r.Chart.Remote; strings.Contains(remote.Repo+remote.Name+remote.Version+r.Name, "${") {
		r.Err = errors.New("a variable is in its name or its chart's")
	}
	return in
}

// findReleases renders the releases of every item, and then the charts that none of them uses.
func (w *world) findReleases(ctx context.Context) {
	var found []*install
	for _, holder := range slices.Clone(w.items) {
		var consulted []*item
		if rules.Ignored(holder.doc.Node()) {
			continue
		}
		for _, r := range release.In(holder.doc, w.env(holder, &consulted)) {
			found = append(found, w.newInstall(r, holder, consulted))
		}
	}
	for _, path := range w.later { // which hold what a release has read
		if !w.built[path] && !w.loose[path] {
			w.readLoose(ctx, path)
		}
	}
	w.openAll(ctx, found)
	found = append(found, w.umbrellas(ctx)...)
	each(found, 0, func(in *install) {
		w.render(ctx, in, in.Patches != nil || in.Images != nil)
		w.postRender(in)
	})
	w.installs = append(w.installs, found...)
	for _, in := range w.installs {
		w.account(in)
	}
}

func (w *world) umbrellas(ctx context.Context) (found []*install) {
	for _, c := range w.charts {
		if w.usedCharts[c.path] || c.Library || !tree.IsDir(c.path) || !w.in.Adopt(c.given, c.About) {
			continue
		}
		if r, err := release.Umbrella(w.tree, c.path); err == nil {
			holder := &item{id: c.path, doc: w.flags.Only(r.Doc), from: &scope{id: c.path, entry: c.path}}
			found = append(found, w.newInstall(r, holder, nil))
		}
	}
	w.openAll(ctx, found)
	// One that is another's dependency gets its values from that.
	inner := map[string]bool{}
	for _, in := range found {
		for _, folder := range in.folders() {
			inner[folder] = inner[folder] || folder != in.Chart.Path && !slices.Contains(in.folders()[1:], in.Chart.Path)
		}
	}
	found = slices.DeleteFunc(found, func(in *install) bool { return inner[in.Chart.Path] })
	for _, in := range found {
		w.items = append(w.items, in.holder)
	}
	return found
}

func (in *install) folders() []string {
	if in.chart == nil {
		return nil
	}
	return in.chart.Folders
}

// openAll finds or pulls the charts.
func (w *world) openAll(ctx context.Context, installs []*install) {
	each(installs, pullers, func(in *install) {
		if in.Err == nil && !in.Off {
			in.Chart.Remote.Private = in.secrets.hide(in.Chart.Remote.String()) != in.Chart.Remote.String()
			in.chart, in.Err = w.in.Store.Open(ctx, w.in.Tree, in.Chart)
		}
	})
	for _, in := range installs {
		for _, folder := range append(in.folders(), in.Chart.Path) {
			w.usedCharts[folder] = true
		}
	}
}

// render runs helm. Unless whole is set, it keeps only the objects that may matter.
func (w *world) render(ctx context.Context, in *install, whole bool) {
	if in.Err != nil || in.Off {
		return
	}
	if in.values, in.Err = in.Values(in.chart); in.Err != nil {
		return
	}
	in.helm = w.in.Store.Helm
	in.helm.Release = in.Name
	in.helm.Flags = slices.Concat(in.Flags, in.helm.Flags, []string{"--namespace=" + cmp.Or(in.Namespace, "default")})
	in.key = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(in.values.AppendJSON(nil), "%q %q %q", in.chart.Path(), in.Name, in.helm.Flags)))
	var objects []rendered
	objects, in.Err = w.renders.Do(fmt.Sprint(in.key, whole), func() ([]rendered, error) {
		text, err := in.helm.WithValues(in.values).Render(ctx, in.chart.Path())
		if err != nil {
			return nil, err
		}
		return w.parseRendered(text, whole)
	})
	if chart.Refused(in.Err) {
		why := in.Err.Error()
		if in.secrets != nil { // a template can print one in any form
			why = "helm cannot render the chart, and what it said may quote a Secret"
		}
		in.Err = report.WithHint(errors.New(why), "if the chart asks about the cluster, give --kube-version or --api-versions")
	}
	for _, o := range objects {
		if o.crd && !in.CRDs {
			in.crds = append(in.crds, o.node)
		} else {
			in.patched = append(in.patched, kustomize.Rendered{Node: o.node, Release: in.id})
		}
	}
}

func (r *Repo) parseRendered(text []byte, whole bool) (objects []rendered, _ error) {
	for parts := manifest.NewReader(bytes.NewReader(text)); ; {
		part, err := parts.Next()
		if errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, fmt.Errorf("in what helm rendered: %w", err)
		}
		source, _, _ := bytes.Cut(bytes.TrimPrefix(part.Text, []byte("---\n")), []byte("\n"))
		// helm names the file only above its first document.
		crd := bytes.Contains(source, []byte("/crds/")) && !bytes.Contains(source, []byte("/templates/"))
		apiVersion, kind := part.Skim()
		if !bytes.HasPrefix(source, []byte("# Source: ")) {
			crd = kind == "CustomResourceDefinition"
		}
		if kind != "" && !whole && !bytes.Contains(part.Text, []byte("hostPath")) && !r.sieve.MayTeach(part.Text) {
			if _, settled := r.sieve.Settle(apiVersion, kind, part.Text); settled { // then only its kind counts
				objects = append(objects, rendered{object.NewMap().With("apiVersion", object.NewString(apiVersion)).With("kind", object.NewString(kind)), crd})
				continue
			}
		}
		parsed, err := part.Parse()
		if manifest.IsTemplate(err) {
			return nil, fmt.Errorf("the %s that helm rendered still has a template in it", cmp.Or(kind, "object"))
		} else if err != nil { // its cause may quote a secret
			return nil, errors.New("what helm rendered is not plain YAML")
		}
		for _, doc := range objectsIn(parsed) {
			if rules.IsManifest(doc.Node()) {
				objects = append(objects, rendered{doc.Node(), crd})
			}
		}
	}
}

func (w *world) postRender(in *install) {
	if in.Err != nil {
		return
	}
	b := w.builder.PostRender(in.patched, in.Patches, in.Images)
	if b.Err != nil {
		in.Err = report.WithHint(fmt.Errorf("its patches do not apply: %w", b.Err), "if 'reroot fix' made one for another version of the chart, remove it and run that again")
	}
	for _, obj := range b.Objects {
		in.objects = append(in.objects, &item{doc: subst.Vars{}.Only(obj), built: obj, from: in.holder.from})
	}
}

// account notes what is now known of a release, and names what is not.
func (w *world) account(in *install) {
	open := slices.Clone(in.Unread)
	var remedies []string
	for _, i := range append([]*item{in.holder}, in.consulted...) {
		for _, d := range i.doc.Doubts {
			if i != in.holder || d.At.Within(in.Scope) || slices.Equal(d.At, object.Path{"metadata", "name"}) {
				why, remedy := explain(d)
				open, remedies = append(open, why), append(remedies, remedy)
			}
		}
	}
	for at, value := range object.Leaves(in.values) {
		if strings.HasPrefix(value.Text, "ENC[") {
			open = append(open, "SOPS has encrypted "+strings.Join(at, "."))
		}
		for _, d := range in.holder.from.doubts {
			if why, remedy := explain(d); d.Left && strings.Contains(value.Text, "${"+d.Name) {
				open, remedies = append(open, why), append(remedies, remedy)
			}
		}
	}
	gap := func(severity report.Severity, message string, remedies ...string) {
		in.holder.gap(severity, in.At, in.secrets.hide(message), in.secrets.hide(strings.Join(remedies, "\n")))
	}
	open, remedies = distinct(open), distinct(remedies)
	switch {
	case in.Off:
	case in.Err != nil:
		why := append([]string{strings.Join(strings.Fields(in.Err.Error()), " ")}, open...)
		gap(report.Warning, fmt.Sprintf("the chart %q was not rendered: %s", in.Title, strings.Join(why, "; ")), append(report.Hints(in.Err), remedies...)...)
		return
	case open != nil:
		gap(report.Warning, fmt.Sprintf("the chart %q was rendered without some of its values: %s", in.Title, report.Some(open)), remedies...)
	}
	if in.chart != nil && in.chart.Stale != nil {
		gap(report.Note, "no exact version is given, and the cache has "+report.Some(in.chart.Stale), "add --pull for the newest")
	}
	for _, assumed := range distinct(in.Assumed) {
		gap(report.Note, assumed)
	}
	in.holder.scopes = append(in.holder.scopes, in.Scope)
	for _, doc := range slices.Concat(in.Sources(), in.Uses) {
		w.followDoc(doc)
	}
	for _, p := range in.Patches {
		for _, doc := range p.Docs {
			w.followDoc(doc)
		}
	}
}

func explain(d subst.Doubt) (why, remedy string) {
	why = "${" + d.Name + "} has no value"
	if d.Source != "" {
		why = "${" + d.Name + "} may come from " + d.Source + ", which cannot be read"
	}
	return why, "give it with --var " + d.Name + "=VALUE"
}

func distinct(texts []string) (once []string) {
	for _, text := range texts {
		if !slices.Contains(once, text) {
			once = append(once, text)
		}
	}
	return once
}

// An inflator renders the helmCharts of one build.
type inflator struct {
	*world
	scope    *scope
	holders  map[string]*item
	installs []*install
}

// holder returns the item of a kustomization.
func (f *inflator) holder(k tree.Doc) *item {
	path := k.Spot(nil).File
	if f.holders[path] == nil {
		f.holders[path] = &item{id: f.scope.id + "\n" + path, doc: subst.Vars{}.Only(k), from: f.scope}
	}
	return f.holders[path]
}

func (f *inflator) find(k tree.Doc, namespace string) (found []*install) {
	for _, r := range release.HelmCharts(k, f.env(nil, nil), namespace) {
		found = append(found, f.newInstall(r, f.holder(k), nil))
	}
	return found
}

func (f *inflator) render(ctx context.Context, k tree.Doc, namespace string) (objects []kustomize.Rendered, all bool) {
	found := f.find(k, namespace)
	f.openAll(ctx, found)
	each(found, 0, func(in *install) { f.world.render(ctx, in, true) })
	all = k.Node().Get("helmChartInflationGenerator") == nil
	for _, in := range found {
		objects, all = append(objects, in.patched...), all && in.Err == nil
	}
	f.installs = append(f.installs, found...)
	return objects, all
}

// take gives a built object to the release that rendered it, if one did.
func (f *inflator) take(obj *kustomize.Object) bool {
	i := slices.IndexFunc(f.installs, func(in *install) bool { return in.id == obj.Release })
	if i >= 0 {
		f.installs[i].objects = append(f.installs[i].objects, &item{doc: f.scope.fill(obj), built: obj, from: f.scope})
	}
	return i >= 0
}

// prefetch pulls and renders the charts of all kustomizations side by side, as builds go one at a time.
func (r *Repo) prefetch(ctx context.Context) {
	f := &inflator{world: r.newWorld(r.in.Tree), scope: new(scope), holders: map[string]*item{}}
	var found []*install
	for _, path := range r.starts {
		if docs, err := f.tree.Docs(path); err == nil && isKustomization(path) {
			found = append(found, f.find(docs[0], docs[0].Node().Str("namespace"))...)
		}
	}
	f.openAll(ctx, found)
	each(found, 0, func(in *install) { f.world.render(ctx, in, true) })
}
