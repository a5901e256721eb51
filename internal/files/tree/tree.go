// Package tree is a repository's files as reroot may see and change them. A
// repository is untrusted: nothing is read outside it, and nothing is changed
// outside the paths that the user gave.
//
// [Open] a Tree and read its [Tree.Docs]. [Doc.Edit] turns edits into changes, and
// [Tree.With] returns the tree that has them. Nothing is written to disk.
package tree

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/object"
)

// MaxFileSize is the most that is read of one file.
const MaxFileSize = manifest.MaxDocumentSize

// A Tree is the files as they are on disk, with some changes. It is never
// changed in place, and is safe for many goroutines. Files go by their real paths.
type Tree struct {
	*disk
	edited map[string]*file
}

// A disk is what all trees of one run share. It reads each file once.
type disk struct {
	bounds
	mu    sync.Mutex
	files map[string]*file
	// streams names the texts that are no files, by their made-up paths.
	streams map[string]string
}

type file struct {
	text []byte
	docs func() ([]*object.Node, error)

	mu     sync.Mutex
	locate func(int, object.Path) manifest.Region
}

func newFile(text []byte) *file {
	return &file{text: text, docs: sync.OnceValues(func() ([]*object.Node, error) { return manifest.Objects(text) })}
}

// Open returns the tree for the files and folders that the user gave.
func Open(paths []string) *Tree {
	return &Tree{disk: &disk{bounds: boundsOf(paths), files: map[string]*file{}, streams: map[string]string{}}}
}

// AddStream makes a text that is no file part of the tree, and returns its path.
func (t *Tree) AddStream(name string, text []byte) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	path := filepath.Join(t.cwd, fmt.Sprintf("\x00%d", len(t.streams)))
	t.files[path], t.streams[path] = newFile(text), name
	return path
}

func (t *Tree) stream(path string) (name string, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	name, ok = t.streams[path]
	return name, ok
}

// Name returns a path as the user would write it.
func (t *Tree) Name(path string) string {
	if name, ok := t.stream(path); ok {
		return name
	}
	return t.name(path)
}

// Resolve returns the real path of a file or a folder that a file in dir names.
func (t *Tree) Resolve(dir, name string) (string, error) {
	if !filepath.IsAbs(name) {
		name = filepath.Join(dir, name)
	}
	path, err := RealPath(name)
	switch {
	case err == nil && t.readable(path):
		return path, nil
	case err == nil || !t.readable(name): // whether a file outside exists is none of a repository's business
		return "", fmt.Errorf("%s %w", t.name(name), ErrOutside)
	}
	return "", t.failure(name, err)
}

// ErrOutside is why a path is not read.
var ErrOutside = errors.New("is outside the repository")

func (t *Tree) failure(path string, err error) error {
	if onPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = onPath.Err
	}
	return fmt.Errorf("%s: %w", t.name(path), err)
}

// IsMissing reports whether an error is that of a file that is not there.
func IsMissing(err error) bool { return errors.Is(err, fs.ErrNotExist) }

// IsDir reports whether a path is a folder's.
func IsDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (t *Tree) file(path string) (*file, error) {
	if f := t.edited[path]; f != nil {
		return f, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if f := t.files[path]; f != nil {
		return f, nil
	}
	var text []byte
	info, err := os.Stat(path)
	switch {
	case err != nil:
	case !info.Mode().IsRegular(): // a pipe would never end
		err = errors.New("it is not a regular file")
	case info.Size() > MaxFileSize:
		err = fmt.Errorf("it is larger than %d MiB, which is the limit", MaxFileSize>>20)
	default:
		text, err = os.ReadFile(path)
	}
	if err != nil {
		return nil, t.failure(path, err)
	}
	t.files[path] = newFile(text)
	return t.files[path], nil
}

// Read returns the text of a file that [Tree.Resolve] gave. The caller must not change it.
func (t *Tree) Read(path string) ([]byte, error) {
	f, err := t.file(path)
	if err != nil {
		return nil, err
	}
	return f.text, nil
}

// Docs returns a file's documents. A file with none has one that is absent, to which values can be added.
func (t *Tree) Docs(path string) ([]Doc, error) {
	f, err := t.file(path)
	if err != nil {
		return nil, err
	}
	nodes, err := f.docs()
	if syntax, ok := errors.AsType[*object.SyntaxError](err); ok { // its cause may quote a secret
		return nil, fmt.Errorf("%s:%d is not plain YAML", t.Name(path), syntax.Line)
	} else if err != nil {
		return nil, t.failure(path, err)
	}
	return t.written(Spot{File: path}, nodes, t.whyFrozen(path, nodes)), nil
}

// Open is [Tree.Docs] of a file that a file in dir names.
func (t *Tree) Open(dir, name string) ([]Doc, error) {
	path, err := t.Resolve(dir, name)
	if err != nil {
		return nil, err
	}
	return t.Docs(path)
}

// Text returns all of a file as a document that is one string.
func (t *Tree) Text(path string) (Doc, error) {
	f, err := t.file(path)
	if err != nil {
		return nil, err
	}
	nodes, _ := f.docs() // it need not be YAML
	return &written{t, Spot{File: path}, object.NewString(string(f.text)), t.whyFrozen(path, nodes)}, nil
}

// whyFrozen says why a file must stay as it is, if it must.
func (t *Tree) whyFrozen(path string, docs []*object.Node) error {
	if _, ok := t.stream(path); !ok && !t.given(path) {
		return fmt.Errorf("%s is not among the paths that fix was given", t.name(path))
	}
	if slices.ContainsFunc(docs, Encrypted) {
		return fmt.Errorf("SOPS has encrypted %s, and an edit would break its MAC: make the change with 'sops edit'", t.Name(path))
	}
	return nil
}

// Encrypted reports whether SOPS has encrypted a document, or a part of it.
func Encrypted(doc *object.Node) bool { return doc.Str("sops", "mac") != "" }

// Region returns where in its file a spot is. A place inside a string has that of the string.
func (t *Tree) Region(at Spot) manifest.Region {
	f, err := t.file(at.File)
	if err != nil || len(at.Steps) == 0 {
		return manifest.Region{}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.locate == nil {
		f.locate = manifest.Locator(f.text)
	}
	return f.locate(at.Steps[0].Doc, at.Steps[0].Path)
}

// IsEdited reports whether a file differs from that on disk.
func (t *Tree) IsEdited(path string) bool { return t.edited[path] != nil }

// Edited returns the files that differ from those on disk, in order.
func (t *Tree) Edited() []string { return slices.Sorted(maps.Keys(t.edited)) }
