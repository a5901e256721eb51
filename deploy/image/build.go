package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// build returns an index with one image a binary.
func build(binaries []string) (v1.ImageIndex, error) {
	var index v1.ImageIndex = empty.Index
	for _, file := range binaries {
		program, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		platform, err := platformOf(program)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		image, err := imageOf(program, platform)
		if err != nil {
			return nil, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &platform}})
	}
	return index, nil
}

func platformOf(program []byte) (v1.Platform, error) {
	f, err := elf.NewFile(bytes.NewReader(program))
	if err != nil {
		return v1.Platform{}, fmt.Errorf("it is no Linux program: %w", err)
	}
	if slices.ContainsFunc(f.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return v1.Platform{}, errors.New("it needs a C library, which the image lacks: build it with CGO_ENABLED=0")
	}
	arch, ok := map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}[f.Machine]
	if !ok {
		return v1.Platform{}, fmt.Errorf("it is for %v, not amd64 or arm64", f.Machine)
	}
	return v1.Platform{OS: "linux", Architecture: arch}, nil
}

// imageOf returns an image that holds the program and nothing else.
func imageOf(program []byte, platform v1.Platform) (v1.Image, error) {
	var files bytes.Buffer
	w := tar.NewWriter(&files)
	if err := errors.Join(addFile(w, "reroot", 0o755, program), w.Close()); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files.Bytes())), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressionLevel(gzip.DefaultCompression), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	image, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, RootFS: v1.RootFS{Type: "layers"}, Created: v1.Time{Time: time.Unix(0, 0).UTC()},
		Config: v1.Config{
			Entrypoint: []string{"/reroot"},
			User:       "65532:65532",
			Labels:     map[string]string{"org.opencontainers.image.title": "reroot", "org.opencontainers.image.licenses": "Apache-2.0"},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

// addFile leaves out times and owners, which would differ between builds.
func addFile(w *tar.Writer, name string, mode int64, content []byte) error {
	if err := w.WriteHeader(&tar.Header{Name: name, Mode: mode, Size: int64(len(content))}); err != nil {
		return err
	}
	_, err := w.Write(content)
	return err
}

// writeArchive writes an OCI layout as a tar file, named as containerd looks for it.
func writeArchive(file string, tag name.Tag, index v1.ImageIndex) error {
	dir, err := os.MkdirTemp("", "reroot-image")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	names := map[string]string{"io.containerd.image.name": tag.String(), "org.opencontainers.image.ref.name": tag.String()}
	if _, err := layout.Write(dir, mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: index, Descriptor: v1.Descriptor{Annotations: names}})); err != nil {
		return err
	}
	var archive bytes.Buffer
	w, tree := tar.NewWriter(&archive), os.DirFS(dir)
	err = fs.WalkDir(tree, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(tree, path)
		if err != nil {
			return err
		}
		return addFile(w, path, 0o644, content)
	})
	if err := errors.Join(err, w.Close()); err != nil {
		return err
	}
	return os.WriteFile(file, archive.Bytes(), 0o644)
}
