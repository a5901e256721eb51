package pipeline

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/rules"
)

// A Listing is what a folder holds.
type Listing struct {
	// Files may be manifests, by their names.
	Files []string
	// Charts are the folders that hold a Chart.yaml. Their files are not listed.
	Charts []string
	// Packed are chart archives.
	Packed []string
	// Outside are links that lead out of the folder, to files or to folders.
	Outside []string
	// Templates are files from which some tool may make manifests.
	Templates []string
	// Gaps name what else may hold manifests, and is not listed.
	Gaps []report.Finding
}

// List walks a folder in the order of names. It lists nothing in a hidden folder
// and follows no link: what a link inside the folder leads to is listed by itself.
func List(folder string) (Listing, error) {
	var l Listing
	top, err := tree.RealPath(folder)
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
			l.hidden(path, name)
			return fs.SkipDir
		case entry.IsDir():
			if _, err := os.Stat(filepath.Join(path, "Chart.yaml")); err == nil {
				l.Charts = append(l.Charts, name)
				return fs.SkipDir
			}
		case entry.Type()&fs.ModeSymlink != 0:
			l.link(top, path, name)
		case entry.Type().IsRegular():
			l.file(name)
		}
		return nil
	})
	return l, err
}

const nameIt = "name it on the command line"

// Gap returns the finding for a file or a folder that was not checked.
func Gap(severity report.Severity, name, message, remedy string) report.Finding {
	return report.Finding{Rule: report.RuleNotChecked, Severity: severity, File: name, Message: message, Remedy: remedy}
}

var ansibleTemplate = regexp.MustCompile(`(^|/)roles/[^/]+/templates/`)

func (l *Listing) file(name string) {
	switch {
	case hasManifestName(name) && !ansibleTemplate.MatchString(filepath.ToSlash(name)):
		l.Files = append(l.Files, name)
	case hasTemplateName(name), hasManifestName(name):
		l.Templates = append(l.Templates, name)
	case isPackedChart(name):
		l.Packed = append(l.Packed, name)
	}
}

func (l *Listing) link(top, path, name string) {
	target, err := tree.RealPath(path)
	info, statErr := os.Stat(path)
	if err != nil || statErr != nil {
		if hasManifestName(name) && !strings.HasPrefix(filepath.Base(name), ".#") { // which is an editor's lock
			l.Gaps = append(l.Gaps, Gap(report.Warning, name, "this link leads nowhere", "put back what it led to, or remove it"))
		}
		return
	}
	rel, err := filepath.Rel(top, target)
	outside := err != nil || !filepath.IsLocal(rel)
	// The walk does not come to a hidden target, as in a mounted ConfigMap.
	walked := !outside && (filepath.Dir(rel) == "." || !strings.Contains("/"+filepath.ToSlash(filepath.Dir(rel)), "/."))
	switch regular := info.Mode().IsRegular(); {
	case outside && (info.IsDir() || regular && hasManifestName(name)):
		l.Outside = append(l.Outside, name)
	case regular && (!walked || hasManifestName(name) && !hasManifestName(target)):
		l.file(name)
	}
}

func hasManifestName(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))) ||
		slices.Contains(rules.KustomizationNames(), filepath.Base(name))
}

func hasTemplateName(name string) bool {
	const endings = ".cue .dhall .env .envsubst .erb .gotmpl .hcl .in .j2 .jinja .jinja2 .jsonnet .k .libsonnet .nix .pkl .template .tf .tftpl .tfvars .tmpl .tofu .tpl"
	return slices.Contains(strings.Fields(endings), strings.ToLower(filepath.Ext(name)))
}

// hidden names a hidden folder that has a Kubernetes object in it, with a warning if that may be an add-on.
// It leaves out git's own, and those of a mounted ConfigMap, whose files have links.
func (l *Listing) hidden(folder, name string) {
	if base := filepath.Base(folder); base == ".git" || strings.HasPrefix(base, "..") {
		return
	}
	var manifests, addOn bool
	_ = filepath.WalkDir(folder, func(file string, entry fs.DirEntry, err error) error { // what cannot be read shows none
		if err == nil && entry.Type().IsRegular() && hasManifestName(file) {
			start, _ := startOf(File(file))
			if strings.Contains("\n"+start, "\napiVersion:") || strings.Contains(start, `"apiVersion":`) {
				manifests = true
				if addOn = holdsWord(strings.ToLower(start), "kubelet", "hostpath", "helm", "chart"); addOn {
					return fs.SkipAll
				}
			}
		}
		return nil
	})
	switch {
	case addOn:
		l.Gaps = append(l.Gaps, Gap(report.Warning, name, "this hidden folder holds manifests that may use the kubelet's files, and was passed over", nameIt))
	case manifests:
		l.Gaps = append(l.Gaps, Gap(report.Note, name, "this hidden folder holds manifests, and was passed over", nameIt))
	}
}

// isPackedChart goes by the first entry, since 'helm package' puts Chart.yaml there.
func isPackedChart(name string) bool {
	if !strings.HasSuffix(name, ".tgz") && !strings.HasSuffix(name, ".tar.gz") {
		return false
	}
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return false
	}
	first, err := tar.NewReader(unzipped).Next()
	return err == nil && path.Base(first.Name) == "Chart.yaml"
}

// startOf returns enough of a source to tell what it is, even if it is in UTF-16.
func startOf(src Source) (string, error) {
	file, err := src.Open()
	if err != nil {
		return "", err
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, 1<<20))
	return string(bytes.ReplaceAll(start, []byte{0}, nil)), err
}

func holdsWord(text string, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
}

// Forgivable reports whether a file that was found in a folder, and could not be
// parsed, has no sign of being meant as a manifest.
func Forgivable(src Source, err error) bool {
	if _, broken := errors.AsType[*object.SyntaxError](err); !broken {
		return false
	}
	start, err := startOf(src)
	return err == nil && !holdsWord(start, "apiVersion", "kind:", "hostPath", ".Values.")
}

// Unparsed returns a warning for a template, or another file that reroot cannot
// parse, if it has a sign of mattering. An ordinary one gets none.
func Unparsed(src Source, targets ...rules.Target) []report.Finding {
	text, err := startOf(src)
	var why string
	switch {
	case err != nil:
		why = "this file could not be read"
	case strings.Contains(filepath.ToSlash(src.Name), "helmfile") && holdsWord(text, "releases:", "helmfiles:"),
		holdsWord(text, `"helm_release"`, "helm.template(", "HelmRelease", "kind: HelmChart"):
		why = "this file is not plain YAML or JSON, and its Helm releases were not rendered"
	case rules.NamesOtherRoot(text, targets...):
		why = "this file is not plain YAML or JSON, and has a kubelet path that may be for another root"
	case holdsWord(text, "plugins_registry", "kubelet-registration-path"):
		why = "this file is not plain YAML or JSON, and has a kubelet plugin in it"
	default:
		return nil
	}
	return []report.Finding{Gap(report.Warning, src.Name, why, "pipe the manifests that are made from it into 'reroot check'")}
}
