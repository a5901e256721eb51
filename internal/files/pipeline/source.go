package pipeline

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/object"
)

// A Source is a text that can be read more than once.
type Source struct {
	Name string
	Open func() (io.ReadCloser, error)
}

// File returns the source for a regular file.
func File(name string) Source {
	return Source{name, func() (io.ReadCloser, error) { return os.Open(name) }}
}

// Bytes returns the source for a text in memory.
func Bytes(name string, text []byte) Source {
	return Source{name, func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(text)), nil }}
}

// Source returns the source for what the spool holds.
func (s *Spool) Source(name string) Source {
	return Source{name, func() (io.ReadCloser, error) { return io.NopCloser(s.Reader()), nil }}
}

// Text returns all of a source in UTF-8. A file in UTF-8 keeps its byte order mark.
func (src Source) Text() ([]byte, error) {
	var text []byte
	err := eachPart(src, func(part manifest.Part) ([]byte, error) { return part.Text, nil }, func(e manifest.Encoding, part []byte) error {
		if text == nil && utf8.Valid(e.Mark()) {
			text = e.Mark()
		}
		text = append(text, part...)
		return nil
	})
	return text, err
}

// Forgivable reports whether a file that was found in a folder, and could not be
// parsed, has no sign of being meant as a manifest.
func Forgivable(src Source, err error) bool {
	if _, broken := errors.AsType[*object.SyntaxError](err); !broken {
		return false
	}
	file, err := src.Open()
	if err != nil {
		return false
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, 1<<20))
	start = bytes.ReplaceAll(start, []byte{0}, nil) // enough of UTF-16 to find a word
	return err == nil && !slices.ContainsFunc([]string{"apiVersion", "kind:", "hostPath", ".Values."}, func(word string) bool { return bytes.Contains(start, []byte(word)) })
}

// A Listing is what a folder holds.
type Listing struct {
	// Files may be manifests, by their names.
	Files []string
	// Charts are the folders that hold a Chart.yaml. Their files are not listed.
	Charts []string
	// Outside are links that lead out of the folder, to files or to folders.
	Outside []string
}

// List walks a folder in the order of names. It enters no hidden folder and
// follows no link: what a link inside the folder leads to is listed by itself.
func List(folder string) (Listing, error) {
	var l Listing
	top, err := realPath(folder)
	if err != nil {
		return l, err
	}
	err = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name := filepath.Join(folder, strings.TrimPrefix(path, top))
		switch {
		case entry.IsDir() && path != top && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case entry.IsDir():
			if _, err := os.Stat(filepath.Join(path, "Chart.yaml")); err == nil {
				l.Charts = append(l.Charts, name)
				return fs.SkipDir
			}
		case entry.Type().IsRegular() && hasManifestName(name):
			l.Files = append(l.Files, name)
		case entry.Type()&fs.ModeSymlink != 0:
			l.link(top, path, name)
		}
		return nil
	})
	return l, err
}

func (l *Listing) link(top, path, name string) {
	target, err := realPath(path)
	info, statErr := os.Stat(path)
	if err != nil || statErr != nil || !info.IsDir() && (!info.Mode().IsRegular() || !hasManifestName(name)) {
		return // it leads to no manifest
	}
	rel, err := filepath.Rel(top, target)
	switch {
	case err != nil || !filepath.IsLocal(rel):
		l.Outside = append(l.Outside, name)
	case !info.IsDir() && (!hasManifestName(target) || strings.Contains("/"+filepath.ToSlash(filepath.Dir(rel))+"/", "/.") && filepath.Dir(rel) != "."):
		l.Files = append(l.Files, name) // the walk would not come to its target, as in a mounted ConfigMap
	}
}

func realPath(name string) (string, error) {
	name, err := filepath.EvalSymlinks(name)
	if err != nil {
		return "", err
	}
	return filepath.Abs(name)
}

func hasManifestName(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}
