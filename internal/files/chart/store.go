package chart

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/yaml"

	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/object"
)

// A Ref says where a chart is. One of Path, Packed and Remote is set.
type Ref struct {
	// Path is a folder or an archive in the repository.
	Path string
	// Packed is an archive.
	Packed string
	Remote Remote
	// NoDefaults leaves out the chart's values.yaml, for which the caller stands in.
	NoDefaults bool
}

// A Chart is ready to render.
type Chart struct {
	// Folders are those of the repository that it is made from.
	Folders []string
	// Stale names each version that a range or a moving tag came to at an earlier pull.
	Stale []string

	path string
	// values are the chart's own YAML files, which a release may name as its values.
	values files
}

// Values returns one of the chart's own YAML files.
func (c *Chart) Values(name string) (text []byte, ok bool) {
	text, ok = c.values[path.Clean(name)]
	return text, ok
}

// Path returns where helm can find the chart, until the store is closed.
func (c *Chart) Path() string { return c.path }

// A Store finds charts in the repository or in the cache, or pulls them, each once. It gives helm only
// copies, which make it read and fetch nothing else. It is safe for many goroutines, and must be closed.
type Store struct {
	Helm Helm
	// Cache is the folder that keeps pulled charts.
	Cache string
	// Pull allows fetching, of which Progress is told.
	Pull     bool
	Progress func(line string)

	charts  Memo[Ref, *Chart]
	pulls   Memo[string, pulled]
	repos   Memo[string, []repository]
	folders Memo[string, string]
}

// A Memo does the work for each key once, though many goroutines ask at the same time. The zero value is empty.
type Memo[K comparable, V any] struct{ results sync.Map }

// Do returns the result for key, and calls work if there is none yet.
func (m *Memo[K, V]) Do(key K, work func() (V, error)) (V, error) {
	result, _ := m.results.LoadOrStore(key, sync.OnceValues(work))
	return result.(func() (V, error))()
}

// scratch returns a new folder, which lasts until Close.
func (s *Store) scratch() (string, error) {
	top, err := s.folders.Do("", func() (string, error) { return os.MkdirTemp("", "reroot-charts-") })
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(top, "")
}

// Close removes the copies.
func (s *Store) Close() {
	if top, err := s.folders.Do("", func() (string, error) { return "", fs.ErrClosed }); err == nil {
		_ = os.RemoveAll(top)
	}
}

// Open returns a chart with its dependencies. A chart in the repository is read as it is on disk.
func (s *Store) Open(ctx context.Context, t *tree.Tree, ref Ref) (*Chart, error) {
	return s.charts.Do(ref, func() (*Chart, error) {
		c := &Chart{values: files{}}
		chart, err := s.load(ctx, t, c, ref, 0)
		if err != nil {
			return c, err
		}
		for name, text := range chart {
			if ext := path.Ext(name); (ext == ".yaml" || ext == ".yml") && !slices.Contains([]string{"templates", "crds", "charts"}, strings.Split(name, "/")[0]) {
				c.values[name] = text
			}
		}
		if ref.NoDefaults {
			delete(chart, "values.yaml")
		}
		budget := maxUnpacked
		if _, err := chart.seal(0, &budget); err != nil {
			return c, err
		}
		c.path, err = s.stage(chart, tree.IsDir(ref.Path))
		return c, err
	})
}

// stage writes a chart out. A folder stays one, so that helm heeds its .helmignore.
func (s *Store) stage(chart files, asFolder bool) (string, error) {
	dir, err := s.scratch()
	if err != nil {
		return "", err
	}
	if !asFolder {
		archive := filepath.Join(dir, "chart.tgz")
		data, err := chart.pack()
		return archive, errors.Join(err, os.WriteFile(archive, data, 0o600))
	}
	for name, text := range chart {
		file := filepath.Join(dir, filepath.FromSlash(name))
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, text, 0o600)); err != nil {
			return "", err
		}
	}
	return dir, nil
}

func (s *Store) load(ctx context.Context, t *tree.Tree, c *Chart, ref Ref, depth int) (files, error) {
	archive := []byte(ref.Packed)
	var err error
	switch {
	case depth > maxNesting:
		return nil, errors.New("its dependencies nest too deeply, or in a circle")
	case tree.IsDir(ref.Path):
		c.Folders = append(c.Folders, ref.Path)
		chart, size := files{}, 0
		if err := chart.read(t, ref.Path, "", &size); err != nil {
			return nil, err
		}
		if chart["Chart.yaml"] == nil {
			return nil, fmt.Errorf("%s has no Chart.yaml", t.Name(ref.Path))
		}
		return chart, s.addDependencies(ctx, t, c, chart, ref.Path, depth)
	case ref.Path != "":
		c.Folders = append(c.Folders, ref.Path)
		archive, err = t.Read(ref.Path)
	case ref.Packed == "":
		var got pulled
		if got, err = s.fetch(ctx, ref.Remote); err == nil {
			archive, err = os.ReadFile(got.path)
		}
		if got.stale != "" {
			c.Stale = append(c.Stale, got.stale)
		}
	}
	if err != nil {
		return nil, err
	}
	chart, err := unpack(archive)
	if err != nil {
		return nil, fmt.Errorf("it is no chart archive: %w", err)
	}
	return chart, nil
}

// read adds a folder's files. helm would follow a link to anywhere, and this follows one only within the repository.
func (f files) read(t *tree.Tree, dir, prefix string, size *int) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") && (entry.IsDir() || entry.Name() == ".git") {
			continue
		}
		real, err := t.Resolve(dir, entry.Name())
		name := prefix + entry.Name()
		switch *size += 512 + len(name); { // which ends a circle of links too
		case err != nil:
		case *size > maxUnpacked:
			err = errTooLarge
		case tree.IsDir(real):
			err = f.read(t, real, name+"/", size)
		default:
			f[name], err = t.Read(real)
			*size += len(f[name])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addDependencies adds those that the chart's own charts folder lacks, as 'helm dependency build' would.
func (s *Store) addDependencies(ctx context.Context, t *tree.Tree, c *Chart, chart files, dir string, depth int) (err error) {
	var lock metadata
	_ = yaml.Unmarshal(chart["requirements.lock"], &lock) // a broken lock pins nothing
	_ = yaml.Unmarshal(chart["Chart.lock"], &lock)
	var have, added []dependency
	for _, sub := range chart.subcharts() {
		have = append(have, dependency{Name: sub.metadata().Name})
	}
	for i, d := range chart.metadata().Dependencies {
		if j := slices.IndexFunc(lock.Dependencies, func(l dependency) bool { return l.Name == d.Name && l.Repository == d.Repository }); j >= 0 && !exact(d.Version) {
			d.Version = lock.Dependencies[j].Version
		}
		if d.Alias = ""; slices.Contains(have, dependency{Name: d.Name}) || slices.Contains(added, d) {
			continue
		}
		added = append(added, d)
		var sub files
		ref, e := d.ref(t, dir)
		if e == nil {
			sub, e = s.load(ctx, t, c, ref, depth+1)
		}
		if e == nil {
			chart[fmt.Sprintf("charts/dependency-%d.tgz", i)], e = sub.pack()
		}
		if e != nil { // the rest are still pulled, and known for dependencies
			err = cmp.Or(err, fmt.Errorf("its dependency %q: %w", d.Name, e))
		}
	}
	return err
}

func (d dependency) ref(t *tree.Tree, dir string) (ref Ref, err error) {
	folder, isLocal := strings.CutPrefix(d.Repository, "file://")
	alias := strings.TrimPrefix(strings.TrimPrefix(d.Repository, "@"), "alias:")
	switch {
	case isLocal:
		ref.Path, err = t.Resolve(dir, folder)
	case d.Repository == "":
		err = errors.New("it has no repository, and is not in the chart's charts folder")
	case alias != d.Repository:
		ref.Remote = Remote{Name: alias + "/" + d.Name, Version: d.Version}
	default:
		ref.Remote = Remote{Repo: d.Repository, Name: d.Name, Version: d.Version}
	}
	return ref, err
}

// seal takes out each schema that refers to another, which helm would fetch or read, and reports whether there was one.
func (f files) seal(depth int, budget *int) (changed bool, err error) {
	for name, data := range f {
		if *budget -= len(data); *budget < 0 || depth > maxNesting {
			return false, errTooLarge
		}
		switch {
		case path.Base(name) == "values.schema.json" && !selfContained(data):
			delete(f, name)
			changed = true
		case isArchive(name) && strings.Contains("/"+name, "/charts/"):
			sub, err := unpack(data)
			if err != nil {
				return false, fmt.Errorf("%s: %w", name, err)
			}
			inner, err := sub.seal(depth+1, budget)
			if inner && err == nil {
				f[name], err = sub.pack()
			}
			if changed = changed || inner; err != nil {
				return false, err
			}
		}
	}
	return changed, nil
}

func selfContained(schema []byte) bool {
	n, err := object.ParseJSON(bytes.TrimPrefix(schema, []byte("\uFEFF")))
	for at, value := range object.Leaves(n) {
		switch key := path.Base(at.String()); {
		case key == "$schema" && strings.Contains(value.Text, "://json-schema.org/"):
		case key == "$schema", strings.HasPrefix(key, "$") && strings.HasSuffix(strings.ToLower(key), "ref") && !strings.HasPrefix(value.Text, "#"):
			return false
		}
	}
	return err == nil
}

// About is what a chart in the repository says of itself.
type About struct {
	Name, Version string
	// Library is set for one that only serves others.
	Library bool
	// Umbrella is set if it has dependencies, and Vendored if it has a charts folder for them.
	Umbrella, Vendored bool
}

// Identify reads a chart's folder or archive. What cannot be read has no name.
func Identify(t *tree.Tree, at string) About {
	chart := files{}
	if archive, err := t.Read(at); err == nil {
		if packed, err := unpack(archive); err == nil {
			chart = packed
		}
	}
	for _, name := range []string{"Chart.yaml", "requirements.yaml"} {
		if file, err := t.Resolve(at, name); err == nil {
			chart[name], _ = t.Read(file)
		}
	}
	meta := chart.metadata()
	vendored, _ := os.ReadDir(filepath.Join(at, "charts"))
	return About{meta.Name, meta.Version, meta.Type == "library", meta.Dependencies != nil, len(vendored) > 0}
}

func digest(parts ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}
