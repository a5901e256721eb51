package kustomize

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/openapi"

	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/object"
)

// A Request says what to build.
type Request struct {
	// Dir has the kustomization. If it has none, Resources stands in for its list.
	Dir       string
	Resources []string
	// Fields are laid over the kustomization's own, as Flux and Argo CD do it: lists are appended, and strings replace.
	Fields *object.Node
	// Patches come after its own, and Slot is the list to which more can be added.
	Patches []Patch
	Slot    tree.Doc
	// Charts returns what the helmCharts of a kustomization render, and whether that is all of them.
	Charts func(kustomization tree.Doc, namespace string) (objects []Rendered, all bool)
}

// Rendered is an object that a chart has made.
type Rendered struct {
	Node *object.Node
	// Release tells the caller's releases apart. It is not "".
	Release string
}

// A Build is what a request comes to.
type Build struct {
	Objects []*Object
	// Err is why it cannot be built. The rest is then as far as it could be read.
	Err error
	// Kustomizations are those that took part, the top one first.
	Kustomizations []tree.Doc
	// Resources are the files of objects, and Others the rest that were read.
	Resources, Others []string
	Patches           []Patch
	// Gaps are the parts that were left out, as they would have run a program.
	Gaps []Gap
	// Partial is set if anything was left out: a gap, a remote or a chart.
	Partial bool
	// Secrets are the Secrets that took part, whose values an error may quote.
	Secrets []*object.Node
}

// A Gap is a part of a kustomization, and why it was left out.
type Gap struct {
	Doc tree.Doc
	Why string
}

// A Builder builds with kustomize's own library, and each distinct input only once. The zero value is ready.
type Builder struct {
	mu    sync.Mutex
	built map[[sha256.Size]byte]outcome
}

type outcome struct {
	nodes []*object.Node
	err   error
}

// Build builds a folder. Nothing is fetched and no program is run: kustomize
// sees only copies of the files, from which all that could do so has been taken.
func (b *Builder) Build(t *tree.Tree, req Request) *Build {
	r := newRecipe(t, req.Charts)
	if r.Err = r.top(req); r.Err == nil {
		b.cook(r, req.Dir)
	}
	return &r.Build
}

// PostRender patches what a chart has rendered, as Flux and helmfile do.
func (b *Builder) PostRender(objects []Rendered, patches []Patch, images []*object.Node) *Build {
	r := newRecipe(nil, nil)
	if patches == nil && images == nil {
		for _, o := range objects {
			r.Objects = append(r.Objects, &Object{node: o.Node, origin: o.Node, Release: o.Release})
		}
		return &r.Build
	}
	dir := string(filepath.Separator)
	k := object.NewMap().With("resources", object.NewList(r.addRendered(dir, objects))).With("images", object.NewList(images...))
	r.serve(dir, k.With("patches", r.addPatches(patches)))
	b.cook(r, dir)
	return &r.Build
}

func (b *Builder) cook(r *recipe, dir string) {
	sum := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(r.files)) {
		_, _ = fmt.Fprintf(sum, "%q %q %d %s", dir, name, len(r.files[name]), r.files[name]) // a hash takes all
	}
	key := [sha256.Size]byte(sum.Sum(nil))
	b.mu.Lock()
	out, ok := b.built[key]
	b.mu.Unlock()
	if !ok {
		out.nodes, out.err = run(r.files, dir, r.ownSchema)
		b.mu.Lock()
		if b.built == nil {
			b.built = map[[sha256.Size]byte]outcome{}
		}
		b.built[key] = out
		b.mu.Unlock()
	}
	r.Err = out.err
	for _, n := range out.nodes {
		r.Objects = append(r.Objects, r.object(n))
	}
}

// library guards kustomize's schema, which is global.
var library sync.Mutex

func run(files memoryFS, dir string, ownSchema bool) (nodes []*object.Node, err error) {
	library.Lock()
	defer library.Unlock()
	defer hush()()
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("kustomize failed: %v", cause)
		}
		if ownSchema {
			openapi.ResetOpenAPI()
		}
	}()
	options := krusty.MakeDefaultOptions() // which run no plugin and no helm
	options.LoadRestrictions = types.LoadRestrictionsNone
	built, err := krusty.MakeKustomizer(options).Run(kustomizeFS{files: files}, dir)
	if err != nil {
		return nil, briefly(err)
	}
	for _, resource := range built.Resources() {
		text, err := resource.MarshalJSON()
		if err != nil {
			return nil, briefly(err)
		}
		n, err := object.ParseJSON(text)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}

// hush keeps the library's advice on deprecated fields off standard error, until its result is called.
func hush() (restore func()) {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return func() {}
	}
	stderr, logged := os.Stderr, log.Writer()
	os.Stderr = null
	log.SetOutput(null)
	return func() {
		os.Stderr = stderr
		log.SetOutput(logged)
		_ = null.Close()
	}
}

// briefly cuts an error down to its cause. kustomize puts every folder on the way before that, and whole objects after it.
func briefly(err error) error {
	text := err.Error()
	if i := strings.LastIndex(text, "': "); i >= 0 && strings.HasPrefix(text, "accumulat") {
		text = text[i+3:]
	}
	text, _, _ = strings.Cut(text, "\n")
	text, _, _ = strings.Cut(text, "{")
	return errors.New(cmp.Or(strings.TrimRight(text, " :[\""), "kustomize failed"))
}

// memoryFS holds files by their clean, absolute paths.
type memoryFS map[string][]byte

// kustomizeFS has the two methods that a build calls.
type kustomizeFS struct {
	filesys.FileSystem
	files memoryFS
}

func (m kustomizeFS) ReadFile(name string) ([]byte, error) {
	if text, ok := m.files[filepath.Clean(name)]; ok {
		return text, nil
	}
	return nil, fs.ErrNotExist
}

func (m kustomizeFS) CleanedAbs(name string) (filesys.ConfirmedDir, string, error) {
	if name = filepath.Clean(name); m.files[name] != nil {
		return filesys.ConfirmedDir(filepath.Dir(name)), filepath.Base(name), nil
	}
	return filesys.ConfirmedDir(name), "", nil
}
