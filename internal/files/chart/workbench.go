package chart

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/rules"
)

// helm has no command that prints the values it would render with, after
// subcharts, aliases, globals and the user's flags. So a copy of the chart gets
// one more template, which prints them. helm renders the deepest paths first,
// so this one runs before any template can change .Values.
const (
	echoKind     = "RerootValues"
	echoFile     = "templates/z/z/z/z/z/z/z/z/z/z/z/z/z/z/z/z/z/z/z/z/z/z/z/z/reroot.yaml"
	echoTemplate = "apiVersion: v1\nkind: " + echoKind + "\nvalues: {{ toJson .Values | b64enc | quote }}\n"
)

// A workbench renders one chart many times. Its folder may hold the user's
// secrets, and is theirs alone until close removes it.
type workbench struct {
	helm   Helm
	folder string
	// chart is the chart as the user gave it, and echoing the copy with echoFile.
	chart, echoing string
	parts          []part
	// sieve tells which CRDs are worth parsing in each render.
	sieve rules.Sieve
}

// A Source names a chart as "helm install" does.
type Source struct {
	// Name is a folder, an archive, REPO/NAME, a URL or an oci:// reference.
	Name string
	// Repo and Version are helm's --repo and --version, for a chart that is not on disk.
	Repo, Version string
}

func (h Helm) openWorkbench(ctx context.Context, source Source) (*workbench, error) {
	folder, err := os.MkdirTemp("", "reroot-chart-")
	if err != nil {
		return nil, err
	}
	w := &workbench{helm: h, folder: folder, chart: source.Name}
	if err = w.keepValuesFiles(); err == nil {
		err = w.copyChart(ctx, source)
	}
	if err != nil {
		w.close()
		return nil, err
	}
	return w, nil
}

func (w *workbench) close() { _ = os.RemoveAll(w.folder) }

func (w *workbench) write(suffix string, data []byte) (string, error) {
	file, err := os.CreateTemp(w.folder, "*"+suffix)
	if err != nil {
		return "", err
	}
	_, err = file.Write(data)
	return file.Name(), errors.Join(err, file.Close())
}

// keepValuesFiles copies the values files that can be read only once: standard input and pipes.
func (w *workbench) keepValuesFiles() error {
	kept := slices.Clone(w.helm.ValuesFiles)
	for i, name := range kept {
		var data []byte
		info, err := os.Stat(name)
		switch {
		case name == "-":
			data, err = io.ReadAll(w.helm.Stdin)
		case err == nil && info.Mode()&os.ModeNamedPipe != 0:
			data, err = os.ReadFile(name)
		default:
			continue
		}
		if err != nil {
			return err
		}
		if kept[i], err = w.write(".yaml", data); err != nil {
			return err
		}
	}
	w.helm.ValuesFiles = kept
	return nil
}

func (w *workbench) copyChart(ctx context.Context, source Source) error {
	archive, err := w.archive(ctx, source)
	if err != nil {
		return err
	}
	data, err := os.ReadFile(archive)
	if err != nil {
		return err
	}
	chart, err := unpack(data)
	if err != nil {
		return report.WithHint(fmt.Errorf("not a chart archive: %w", err), "name the chart's folder, or the .tgz that 'helm package' makes")
	}
	w.parts = chart.parts(nil)
	chart[echoFile] = []byte(echoTemplate)
	if data, err = chart.pack(); err == nil {
		w.echoing, err = w.write(".tgz", data)
	}
	return err
}

// archive returns the chart as one file. helm packs a folder, so that
// .helmignore and links count as they would in an install.
func (w *workbench) archive(ctx context.Context, source Source) (string, error) {
	info, err := os.Stat(source.Name)
	local := err == nil && source.Repo == ""
	switch {
	case local && source.Version != "":
		return "", errors.New("--version chooses a chart in a repository, and this one is on disk")
	case local && !info.IsDir():
		return source.Name, nil
	case local && !Is(source.Name):
		return "", report.WithHint(errors.New("the folder has no Chart.yaml"), "for plain manifests, use 'reroot fix'")
	case local:
		if _, err = w.helm.run(ctx, "package", "--destination="+w.folder, "--", source.Name); err != nil {
			return "", explain(err)
		}
	case filepath.IsAbs(source.Name) || strings.HasPrefix(source.Name, ".") || errors.Is(err, fs.ErrPermission):
		return "", cmp.Or(errors.Unwrap(err), errors.New("--repo takes a chart's name, not a path"))
	default:
		_, err = w.helm.run(ctx, "pull", "--destination="+w.folder, "--repo="+source.Repo, "--version="+source.Version, "--", source.Name)
		if _, ok := errors.AsType[refusal](err); ok {
			err = report.WithHint(fmt.Errorf("no such folder or archive, and helm cannot pull it: %w", err),
				"name the chart as you would to 'helm install'")
		}
		if err != nil {
			return "", err
		}
	}
	entries, err := os.ReadDir(w.folder)
	i := slices.IndexFunc(entries, func(e os.DirEntry) bool { return isArchive(e.Name()) })
	if i < 0 {
		return "", errors.Join(fmt.Errorf("%s wrote no chart archive", w.helm.Program), err)
	}
	archive := filepath.Join(w.folder, entries[i].Name())
	if !local {
		w.chart = archive
	}
	return archive, nil
}

// render renders a chart with one more values file, after the user's own.
func (w *workbench) render(ctx context.Context, chart string, values []byte) ([]byte, error) {
	file, err := w.write(".yaml", values)
	if err != nil {
		return nil, err
	}
	h := w.helm
	h.ValuesFiles = append(slices.Clone(h.ValuesFiles), file)
	rendered, err := h.Render(ctx, chart)
	if err != nil {
		return nil, err
	}
	return w.withoutIdleCRDs(rendered)
}

// withoutIdleCRDs drops the CRDs that say nothing of the root, which may be most of a render.
func (w *workbench) withoutIdleCRDs(rendered []byte) ([]byte, error) {
	var kept []byte
	for parts := manifest.NewReader(bytes.NewReader(rendered)); ; {
		part, err := parts.Next()
		if errors.Is(err, io.EOF) {
			return kept, nil
		} else if err != nil {
			return nil, inRendered(err)
		}
		if !bytes.Contains(part.Text, []byte("\nkind: CustomResourceDefinition\n")) || w.sieve.MayTeach(part.Text) {
			kept = append(kept, part.Text...)
		}
	}
}

// An echo is a render of the copy with echoFile.
type echo struct {
	rendered []byte
	// objects are the chart's own, and values all that it was given.
	objects []*object.Node
	values  *object.Node
}

func readEcho(rendered []byte) (echo, error) {
	objects, err := parse(rendered)
	if err != nil {
		return echo{}, err
	}
	for i, obj := range objects {
		if data, err := base64.StdEncoding.DecodeString(obj.Str("values")); obj.Str("kind") == echoKind && err == nil {
			values, err := object.ParseJSON(data)
			return echo{rendered, slices.Delete(objects, i, i+1), values}, inRendered(err)
		}
	}
	return echo{}, errors.New("helm did not give back the chart's values")
}
