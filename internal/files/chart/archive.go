package chart

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/reroot-project/reroot/internal/object"
)

// maxUnpacked is helm's own limit on the size of an unpacked chart.
const maxUnpacked = 100 << 20

var errTooLarge = fmt.Errorf("it unpacks to more than %d MiB, which is helm's limit", maxUnpacked>>20)

// files are a chart's files, by their slash-separated paths inside it.
type files map[string][]byte

// unpack reads a chart archive into memory.
func unpack(archive []byte) (files, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	limited := &io.LimitedReader{R: unzipped, N: maxUnpacked}
	entries, chart := tar.NewReader(limited), files{}
	for {
		header, err := entries.Next()
		if err == nil && header.Typeflag == tar.TypeReg {
			_, name, _ := strings.Cut(strings.ReplaceAll(header.Name, `\`, "/"), "/")
			chart[path.Clean(name)], err = io.ReadAll(io.LimitReader(entries, limited.N))
		}
		switch {
		case limited.N == 0:
			return nil, errTooLarge
		case errors.Is(err, io.EOF) && chart["Chart.yaml"] == nil:
			return nil, errors.New("it holds no Chart.yaml")
		case errors.Is(err, io.EOF):
			return chart, nil
		case err != nil:
			return nil, err
		}
	}
}

// pack writes the chart as an archive, uncompressed because it is read at once and thrown away.
func (f files) pack() ([]byte, error) {
	var archive bytes.Buffer
	zipped, err := gzip.NewWriterLevel(&archive, gzip.NoCompression)
	entries := tar.NewWriter(zipped)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		err = errors.Join(err, entries.WriteHeader(&tar.Header{Name: "chart/" + name, Size: int64(len(f[name])), Mode: 0o600}))
		_, writeErr := entries.Write(f[name])
		err = errors.Join(err, writeErr)
	}
	err = errors.Join(err, entries.Close(), zipped.Close())
	return archive.Bytes(), err
}

// A part is a chart or one use of a subchart.
type part struct {
	name string
	// prefix is where its values are among the top chart's.
	prefix object.Path
	files  files
}

type metadata struct {
	Name, Version, Type string
	Dependencies        []dependency
}

type dependency struct{ Name, Alias, Version, Repository string }

// metadata is lenient: helm has accepted the chart, or is about to refuse it.
func (f files) metadata() (m metadata) {
	_ = yaml.Unmarshal(f["Chart.yaml"], &m)
	_ = yaml.Unmarshal(f["requirements.yaml"], &m)
	return m
}

// maxNesting stops an archive that contains itself.
const maxNesting = 10

// parts returns the chart and its subcharts at every depth.
func (f files) parts(prefix object.Path) []part {
	meta := f.metadata()
	parts := []part{{meta.Name, prefix, f}}
	if len(prefix) == maxNesting {
		return parts
	}
	for _, sub := range f.subcharts() {
		name := sub.metadata().Name
		var keys []string
		for _, d := range meta.Dependencies {
			if d.Name == name {
				keys = append(keys, cmp.Or(d.Alias, name))
			}
		}
		if keys == nil {
			keys = []string{name}
		}
		for _, key := range keys {
			parts = append(parts, sub.parts(prefix.Key(key))...)
		}
	}
	return parts
}

func (f files) subcharts() []files {
	var subs []files
	for _, name := range slices.Sorted(maps.Keys(f)) {
		switch steps := strings.Split(name, "/"); {
		case steps[0] != "charts":
		case len(steps) == 2 && isArchive(name):
			if sub, err := unpack(f[name]); err == nil {
				subs = append(subs, sub)
			}
		case len(steps) == 3 && steps[2] == "Chart.yaml":
			sub := files{}
			for other, data := range f {
				if inside, ok := strings.CutPrefix(other, path.Dir(name)+"/"); ok {
					sub[inside] = data
				}
			}
			subs = append(subs, sub)
		}
	}
	return subs
}

// A valueRef is a value that a chart's files name, whether or not it is set.
type valueRef struct {
	path object.Path
	// nearRoot is set if the line that names it also names a kubelet directory,
	// as in {{ .Values.dir | default "/var/lib/kubelet" }}.
	nearRoot bool
}

// valueRefs returns the values that the part's templates read, and those that its
// values.yaml leaves null, which helm may drop.
func (p part) valueRefs() []valueRef {
	var found []valueRef
	add := func(path object.Path, nearRoot bool) {
		if path[0] != "global" {
			path = p.prefix.Key(path...)
		}
		found = append(found, valueRef{path, nearRoot})
	}
	reference := regexp.MustCompile(`\.Values((?:\)*\.\w+)+)`)
	for _, name := range slices.Sorted(maps.Keys(p.files)) {
		if !strings.HasPrefix(name, "templates/") {
			continue
		}
		for _, path := range scopedRefs(string(p.files[name])) {
			add(path, false)
		}
		for line := range strings.Lines(string(p.files[name])) {
			for _, match := range reference.FindAllStringSubmatch(line, -1) {
				add(strings.Split(strings.ReplaceAll(match[1], ")", "")[1:], "."), strings.Contains(line, `"/var/lib/kubelet`))
			}
		}
	}
	if data, err := yaml.YAMLToJSON(p.files["values.yaml"]); err == nil {
		defaults, _ := object.ParseJSON(data) // nil if it nests too deeply
		for path, value := range object.Leaves(defaults) {
			if value.Is(object.Null) && len(path) > 0 {
				add(path, false)
			}
		}
	}
	return found
}
