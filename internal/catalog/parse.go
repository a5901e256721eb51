package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/reroot-project/reroot/internal/report"
)

// A Field is the keys that lead to a place in an object. It is written as
// spec.a.b, or as a list if a key holds a dot.
type Field []string

// UnmarshalYAML reads either form.
func (f *Field) UnmarshalYAML(n *yaml.Node) error {
	if n.Kind == yaml.ScalarNode {
		*f = strings.Split(n.Value, ".")
	} else if err := n.Decode((*[]string)(f)); err != nil {
		return err
	}
	if slices.Contains(*f, "") {
		return fmt.Errorf("line %d: the field has an empty key; write it as spec.a.b", n.Line)
	}
	return nil
}

// parse reads every document of a catalog file.
func parse(src []byte) ([]Addon, error) {
	var addons []Addon
	found := false
	dec := yaml.NewDecoder(bytes.NewReader(src))
	dec.KnownFields(true)
	for {
		var f file
		err := dec.Decode(&f)
		switch {
		case errors.Is(err, io.EOF) && !found:
			return nil, fmt.Errorf("it is empty; a catalog starts with \"version: %d\"", Version)
		case errors.Is(err, io.EOF):
			return addons, link(addons)
		case f.Version > Version: // before err, as a later format has keys unknown here
			return nil, report.WithHint(fmt.Errorf("it has version %d, and this reroot reads up to %d", f.Version, Version), "use a newer reroot")
		case err != nil:
			return nil, plainError(err)
		case f.Version < 1 && f.Addons != nil:
			return nil, fmt.Errorf("it has no version; put \"version: %d\" at its top", Version)
		}
		found = found || f.Version > 0
		addons = append(addons, f.Addons...)
	}
}

// plainError takes Go's type names out of the decoder's message.
func plainError(err error) error {
	text := strings.TrimPrefix(strings.TrimPrefix(err.Error(), "yaml: "), "unmarshal errors:\n  ")
	for _, r := range [][2]string{
		{`field (\S+) not found in type \S+`, `unknown key "$1"`},
		{`cannot unmarshal .* into \[\]\S+`, `a list is needed here`},
		{`cannot unmarshal .* into (catalog\.|map)\S+`, `keys and values are needed here`},
		{`cannot unmarshal .* into int`, `a number with no quotes is needed here`},
		{`cannot unmarshal .* into bool`, `true or false is needed here`},
		{`cannot unmarshal .* into string`, `a single value is needed here`},
	} {
		text = regexp.MustCompile(r[0]).ReplaceAllString(text, r[1])
	}
	return errors.New(text)
}

// link checks each add-on and points its resources back at it.
func link(addons []Addon) error {
	for i := range addons {
		addon := &addons[i]
		for j := range addon.Resources {
			addon.Resources[j].Addon = addon
		}
		if err := addon.check(); err != nil {
			return fmt.Errorf("add-on %d (%q): %w", i+1, addon.Name, err)
		}
	}
	return nil
}

func (a *Addon) check() error {
	if a.Name == "" || a.Source == "" {
		return errors.New(`it needs a "name", and a "source" that says where its facts were read`)
	}
	for _, c := range a.Containers {
		if err := c.check(); err != nil {
			return fmt.Errorf("image %q: %w", c.Image, err)
		}
	}
	for _, r := range a.Resources {
		if err := r.check(); err != nil {
			return fmt.Errorf("kind %q: %w", r.Kind, err)
		}
	}
	for _, chart := range a.Charts {
		if chart.Name == "" || slices.ContainsFunc(chart.Values, func(v ChartValue) bool { return v.Key == "" || !strings.HasPrefix(v.Value, "/") }) {
			return errors.New(`a chart needs a "name", and each of its values a "key" and an absolute path as "value"`)
		}
	}
	return a.OwnFiles.check()
}
