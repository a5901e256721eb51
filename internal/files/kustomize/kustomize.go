// Package kustomize builds overlays, traces what is built back to its files, and
// writes edits as the "patches" of a kustomization or of a Flux HelmRelease.
//
// Call [Builder.Build] and edit its objects, or [Patches] to print patches.
//
// Patches are JSON patches, because a strategic merge cannot change one argument
// or a mount's path without restating what surrounds it, and does not know the
// lists of a custom resource. A JSON patch addresses list items by position, so
// each edit follows "test" operations that fail the build if upstream has put
// something else there.
package kustomize

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// A Change is an object, or a List of them, and the edits to make in it.
type Change struct {
	Object *object.Node
	Edits  []object.Op
}

type patch struct {
	Target target `yaml:"target"`
	Patch  string `yaml:"patch"`
}

// A target's fields are regular expressions, which kustomize anchors.
type target struct {
	Group     string `yaml:"group,omitempty"`
	Version   string `yaml:"version,omitempty"`
	Kind      string `yaml:"kind"`
	Name      string `yaml:"name"`
	Namespace string `yaml:"namespace,omitempty"`
}

// Patches writes a YAML map whose one key, "patches", has a patch for each
// object with edits. After an error nothing has been written.
func Patches(w io.Writer, changes []Change) error {
	patches := []patch{}
	seen := map[target]string{}
	for _, c := range unwrapLists(changes) {
		to, err := targetOf(c.Object)
		if err != nil {
			return err
		}
		text, err := guarded(c.Object, c.Edits)
		if err != nil {
			return fmt.Errorf("%s: %w", title(c.Object), err)
		}
		if earlier, ok := seen[to]; !ok {
			seen[to], patches = text, append(patches, patch{to, text})
		} else if earlier != text {
			return report.WithHint(fmt.Errorf("%s is in the input twice and needs different patches", title(c.Object)),
				"give the output of one kustomize build")
		}
	}
	separateNamespaces(patches)
	enc := yaml.NewEncoder(w)
	enc.SetIndent(2)
	return errors.Join(enc.Encode(map[string][]patch{"patches": patches}), enc.Close())
}

// unwrapLists returns the changes that have edits, with those of a List or a
// bare array given to its items: kustomize takes both apart as it reads them.
func unwrapLists(changes []Change) []Change {
	var out []Change
	for _, c := range changes {
		var at object.Path
		if strings.HasSuffix(c.Object.Str("kind"), "List") {
			at = object.Path{"items"}
		}
		items := c.Object.Items(at...)
		inner, own := make([]Change, len(items)), Change{Object: c.Object}
		for _, op := range c.Edits {
			depth := len(at) + 1
			if items == nil || len(op.Path) <= depth || !slices.Equal(op.Path[:len(at)], at) || c.Object.Get(op.Path[:depth]...) == nil {
				own.Edits = append(own.Edits, op)
				continue
			}
			i := c.Object.Get(at...).Index(op.Path[len(at)])
			op.Path = op.Path[depth:]
			inner[i] = Change{items[i], append(inner[i].Edits, op)}
		}
		if own.Edits != nil {
			out = append(out, own)
		}
		out = append(out, unwrapLists(inner)...)
	}
	return out
}

func targetOf(obj *object.Node) (target, error) {
	t := target{Kind: regexp.QuoteMeta(obj.Str("kind")), Name: regexp.QuoteMeta(obj.Str("metadata", "name"))}
	if t.Kind == "" || t.Name == "" {
		return t, report.WithHint(fmt.Errorf("the object at line %d lacks a kind or a metadata.name, so no patch can address it", obj.Line),
			"name it, or fix the file itself with -w")
	}
	// kustomize says nothing when a target matches no object, so the target must
	// outlive a new API version. The core group has only its version to go by.
	if group, _, ok := strings.Cut(obj.Str("apiVersion"), "/"); ok {
		t.Group = regexp.QuoteMeta(group)
	} else {
		t.Version = regexp.QuoteMeta(group)
	}
	if !clusterScoped(t) {
		t.Namespace = regexp.QuoteMeta(obj.Str("metadata", "namespace"))
	}
	return t, nil
}

// clusterScoped is true of the one built-in kind with edits for which kustomize
// matches no namespace, even one that the manifest names.
func clusterScoped(t target) bool { return t.Kind == "PodSecurityPolicy" }

// separateNamespaces keeps a target with no namespace, which matches any, off
// its namesakes. To kustomize its object is in "default".
func separateNamespaces(patches []patch) {
	for i, p := range patches {
		namesake := func(other patch) bool {
			namespace := other.Target.Namespace
			other.Target.Namespace = ""
			return namespace != "" && other.Target == p.Target
		}
		if p.Target.Namespace == "" && slices.ContainsFunc(patches, namesake) {
			patches[i].Target.Namespace = "default"
		}
	}
}

func title(obj *object.Node) string {
	return fmt.Sprintf("%s %q", obj.Str("kind"), obj.Str("metadata", "name"))
}
