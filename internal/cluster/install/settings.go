package install

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/reroot-project/reroot/deploy"
	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/cluster/doctor"
	"github.com/reroot-project/reroot/internal/report"
)

// Settings are the chart's values as a command line gives them. The others beat ValuesFile.
type Settings struct {
	Image, ValuesFile string
	CatalogFiles      []string
	// HostNetwork is nil unless it was given.
	HostNetwork *bool
}

// A Release is what to install.
type Release struct {
	image   string
	values  deploy.Values
	catalog *catalog.Catalog
}

// list returns a value that is a list of strings.
func (r Release) list(key string) (texts []string) {
	items, _ := r.values[key].([]any)
	for _, item := range items {
		texts = append(texts, fmt.Sprint(item))
	}
	return texts
}

// Read finds every fault in the settings that would otherwise show only in a failing pod.
func (s Settings) Read() (Release, error) {
	values := deploy.Values{}
	if s.ValuesFile != "" {
		text, err := os.ReadFile(s.ValuesFile)
		if err != nil {
			return Release{}, fmt.Errorf("cannot read the values: %w", err)
		}
		if values, err = deploy.ParseValues(text); err != nil {
			return Release{}, fmt.Errorf("%s: %w", s.ValuesFile, err)
		}
	}
	if s.Image != "" {
		values["image"] = s.Image
	}
	if s.HostNetwork != nil {
		values = values.WithHostNetwork(*s.HostNetwork)
	}
	r := Release{values: values}
	switch r.image, _ = values["image"].(string); {
	case r.image == "":
		return Release{}, report.WithHint(errors.New("no image was named, and none is published"), "build one with 'make image', and give --image REF")
	case doctor.CheckImage(r.image) != nil:
		return Release{}, doctor.CheckImage(r.image)
	case values["uninstallHook"] == true:
		return Release{}, report.WithHint(errors.New("the value uninstallHook is for Helm"), "leave it out; 'reroot uninstall' does the same")
	}

	var err error
	if len(s.CatalogFiles) > 0 {
		if _, err = catalog.Load(s.CatalogFiles...); err != nil { // its errors name the file
			return Release{}, err
		}
		if values["catalog"], err = joinDocuments(s.CatalogFiles); err != nil {
			return Release{}, err
		}
	}
	if text, _ := values["catalog"].(string); text != "" {
		if r.catalog, err = catalog.Parse([]byte(text)); err != nil {
			return Release{}, fmt.Errorf("the value catalog: %w", err)
		}
	}
	return r, nil
}

// joinDocuments returns YAML files as one stream in UTF-8, which a ConfigMap needs.
func joinDocuments(files []string) (string, error) {
	var documents []string
	for _, name := range files {
		text, err := os.ReadFile(name)
		if err == nil {
			text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
		}
		if err != nil {
			return "", fmt.Errorf("catalog %s: %w", name, err)
		}
		documents = append(documents, string(text))
	}
	return strings.Join(documents, "\n---\n"), nil
}
