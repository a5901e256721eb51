// Package release reads how Flux, Argo CD, k0s, k3s, kustomize, helmfile and
// umbrella charts install a chart: which one, under what name, and with which values.
//
// Call [In] for the releases of a document, and [Release.Set] to change the values of one.
// Each tool has a file, and follows that tool's own order of values.
package release

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/files/chart"
	"github.com/reroot-project/reroot/internal/files/kustomize"
	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// A tool installs charts.
type tool interface {
	// marks are words of which a file with its documents holds one.
	marks() []string
	// holds reports whether a document is one of its own that names a chart, values or a folder to apply.
	holds(doc *object.Node) bool
	releases(doc tree.Doc, env Env) []*Release
}

var tools = []tool{flux{}, argo{}, k0s{}, k3s{}, helmfile{}}

// Marks returns words of which a file must hold one for [Holds] to be true of a document in it.
func Marks() (words []string) {
	for _, t := range tools {
		words = append(words, t.marks()...)
	}
	return words
}

// Holds reports whether a document bears on a release, or applies a folder.
func Holds(doc *object.Node) bool {
	return slices.ContainsFunc(tools, func(t tool) bool { return t.holds(doc) })
}

// In returns the releases that a document makes. Those of a kustomization come from [HelmCharts], and a chart's own from [Umbrella].
func In(doc tree.Doc, env Env) []*Release {
	for _, t := range tools {
		if t.holds(doc.Node()) {
			return t.releases(doc, env)
		}
	}
	return nil
}

// Env is the rest of the input, as one document sees it.
type Env struct {
	Tree *tree.Tree
	// Find returns another object, or [ErrAbsent].
	Find func(kind, namespace, name string) (tree.Doc, error)
	// AtHand returns the one chart of the input with this name and version. Any version will do for "".
	AtHand func(name, version string) (path string, ok bool)
}

// ErrAbsent is the error for an object that the input lacks.
var ErrAbsent = errors.New("is not in the input")

// A Release is one install of one chart.
type Release struct {
	// Doc holds it. At is where it names its chart, and Scope all that is about it.
	Doc       tree.Doc
	At, Scope object.Path
	// Tool names what installs it, and Title its chart.
	Tool, Title string

	Name, Namespace string
	Chart           chart.Ref
	// Flags are for 'helm template'.
	Flags []string
	// Patches and Images are applied to what the chart renders.
	Patches []kustomize.Patch
	Images  []*object.Node
	// InBuild is set if what it renders goes into a kustomize build, whose patches apply.
	InBuild bool
	// CRDs is set if the chart's crds folder is among what is patched.
	CRDs bool
	// AddPatches returns the edits to Doc that add items of a kustomize patches list. It is nil if the tool applies none.
	AddPatches func(entries []*object.Node) []tree.Edit

	// Err is why it cannot be rendered.
	Err error
	// Unread says what else may change its values, and Assumed what was taken for granted.
	Unread, Assumed []string
	// Uses are the other parts of the input that mean nothing without it.
	Uses []tree.Doc
	// Off is set for one that its tool does not install.
	Off bool

	// layers are its values, the strongest last.
	layers []layer
}

func newRelease(tool string, doc tree.Doc, scope object.Path, chartAt ...string) *Release {
	r := &Release{Tool: tool, Doc: doc, Scope: scope, At: scope}
	for _, dotted := range chartAt {
		if at := scope.Key(strings.Split(dotted, ".")...); doc.Node().Str(at...) != "" {
			r.At, r.Title = at, report.SafeURL(doc.Node().Str(at...))
			break
		}
	}
	return r
}

// fail keeps the first reason why the release cannot be rendered.
func (r *Release) fail(err error) { r.Err = cmp.Or(r.Err, err) }

func (r *Release) failf(format string, args ...any) { r.fail(fmt.Errorf(format, args...)) }

// flag passes on a setting of the release's, or each of a list.
func (r *Release) flag(name string, value *object.Node) {
	for _, v := range object.Leaves(value) {
		if v.Is(object.Bool) && v.Text == "true" {
			r.Flags = append(r.Flags, "--"+name)
		} else if !v.Is(object.Bool) && v.Text != "" {
			r.Flags = append(r.Flags, "--"+name+"="+v.Text)
		}
	}
}

// unlocated is for a release that does not show where its chart is. One of that name in the input stands in.
func (r *Release) unlocated(env Env, name, version string, why error) {
	path, ok := env.AtHand(name[strings.LastIndex(name, "/")+1:], version)
	if !ok {
		r.fail(report.WithHint(why, "name the chart's folder or archive too; or the file that says where it is, and add --pull"))
		return
	}
	r.Chart.Path = path
	r.Assumed = append(r.Assumed, fmt.Sprintf("%v, so %s is taken for its chart", why, env.Tree.Name(path)))
}

// remote sets a chart that may be named as REPO/NAME, for the user's helm to know.
func (r *Release) remote(env Env, remote chart.Remote) {
	if remote.Repo != "" || strings.Contains(remote.Name, "://") {
		r.Chart.Remote = remote
	} else if _, ok := env.AtHand(remote.Name[strings.LastIndex(remote.Name, "/")+1:], remote.Version); ok || !strings.Contains(remote.Name, "/") {
		r.unlocated(env, remote.Name, remote.Version, errors.New("the input does not show its repository"))
	} else {
		r.Chart.Remote = remote
	}
}

// A checkout is the top of the repository at hand, as a git address is taken to be.
type checkout struct {
	top string
	// assumed says what could not be told for sure.
	assumed []string
}

// checkoutOf returns the repository at hand, if it is the one at address, with this path in it. The address is "" if it is not known.
func checkoutOf(t *tree.Tree, doc tree.Doc, address, path string) (checkout, error) {
	file := doc.Spot(nil).File
	likeness := t.Likeness(file, address)
	top, found := t.Top(file, path)
	// Every repository has a top, so that shows nothing.
	if likeness == tree.Other || !found || likeness != tree.Same && strings.Trim(path, "./") == "" {
		return checkout{}, report.WithHint(fmt.Errorf("%q is in another repository, or not in this one", path), "check out that repository, and give reroot the chart or the folder")
	}
	c := checkout{top: top}
	if likeness != tree.Same && address != "" {
		c.assumed = []string{report.SafeURL(address) + " is taken to be this repository, though git does not name it as a remote"}
	}
	return c, nil
}

func is(doc *object.Node, group string, kinds ...string) bool {
	return strings.HasPrefix(doc.Str("apiVersion"), group+"/") && slices.Contains(kinds, doc.Str("kind"))
}

func isTrue(n *object.Node, path ...string) bool { return n.Str(path...) == "true" }
