package rules

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/kubelet"
)

// A schema is what a CRD shows of one version of its kind.
type schema struct {
	settings []setting
	// lacks tells, for each of the catalog's fields of the kind, whether it is missing.
	lacks map[string]bool
}

// A setting is a field that a CRD shows to name one of the kubelet's paths.
type setting struct {
	// field may have the step anyItem.
	field   []string
	entry   string
	assumed string
	// by is the evidence. doubt, if set, says why it is not enough for an edit.
	by, doubt string
	// present counts the steps of field that a resource must have already. Safety:
	// to add one of them may switch a feature on, or leave out what it requires.
	present int
	// off lists the depths at which a parent is switched off by default.
	off []int
	// deprecated is set for a field that is corrected, and never added.
	deprecated bool
}

// anyItem is the step to each item of a list, or each value of a map.
const anyItem = "*"

// A CRD may come from anywhere, so the settings that are kept of one are bounded.
const maxSettings = 100

// showsRoot reports whether some settings are enough for a CSI driver.
func showsRoot(settings []setting) bool {
	sure := func(entry string) bool {
		return slices.ContainsFunc(settings, func(s setting) bool { return s.doubt == "" && !s.deprecated && s.entry == entry })
	}
	return sure("") || sure(entryPods) && sure(entryRegistry)
}

// readSchemas returns what a CRD shows, by the type of its resources.
func (e *engine) readSchemas(crd *object.Node) map[resourceType]schema {
	spec := crd.Get("spec")
	versions := spec.Items("versions")
	if versions == nil { // as apiextensions.k8s.io/v1beta1 allows
		versions = []*object.Node{object.NewMap().With("name", object.NewString(spec.Str("version")))}
	}
	schemas := map[resourceType]schema{}
	for _, v := range versions {
		root := v.Get("schema", "openAPIV3Schema")
		if root == nil {
			root = spec.Get("validation", "openAPIV3Schema")
		}
		if root == nil || v.Str("served") == "false" {
			continue
		}
		t := resourceType{spec.Str("group") + "/" + v.Str("name"), spec.Str("names", "kind")}
		s := schema{lacks: map[string]bool{}}
		// The first form of CRD keeps unknown fields unless it says otherwise.
		prunes := !strings.HasSuffix(crd.Str("apiVersion"), "v1beta1") || spec.Str("preserveUnknownFields") == "false"
		for _, c := range e.entriesOf(spec.Str("group")) {
			if has, sure := describes(root, c.Field); c.Kind == t.kind && c.Sets() && sure && (has || prunes) {
				s.lacks[strings.Join(c.Field, ".")] = !has
			}
		}
		e.findSettings(root, setting{}, &s.settings)
		holdBackRegistries(s.settings)
		schemas[t] = s
	}
	return schemas
}

// describes reports whether a schema has a field, and whether it can tell.
func describes(n *object.Node, field []string) (has, sure bool) {
	for _, key := range field {
		next := n.Get("properties", key)
		if next == nil && n.Get("additionalProperties").Is(object.Map) {
			next = n.Get("additionalProperties")
		}
		if next == nil {
			return false, n.Get("properties") != nil && n.Str("x-kubernetes-preserve-unknown-fields") != "true" && n.Str("additionalProperties") != "true"
		}
		n = next
	}
	return true, true
}

// findSettings adds the settings below the schema n, to which way leads.
func (e *engine) findSettings(n *object.Node, way setting, found *[]setting) {
	depth := len(way.field)
	step := func(key string) setting {
		next := way
		next.field = append(slices.Clip(way.field), key)
		return next
	}
	for _, key := range []string{"items", "additionalProperties"} {
		if each := n.Get(key); each.Is(object.Map) {
			next := step(anyItem)
			next.present = depth + 1
			e.findSettings(each, next, found)
		}
	}
	properties := n.Get("properties")
	if !properties.Is(object.Map) || configuresKubelet(properties) {
		return
	}
	if depth > 0 && !mayCreate(n, way.field) {
		way.present = depth
	}
	if slices.ContainsFunc(switchNames, func(key string) bool { return properties.Str(key, "default") == "false" }) {
		way.off = append(slices.Clip(way.off), depth)
	}
	for i, key := range properties.Keys {
		child := properties.Values[i]
		switch {
		case depth == 0 && (key == "status" || key == "metadata"), strings.Contains(squeeze(key), "windows"):
		case child.Str("type") != "string":
			e.findSettings(child, step(key), found)
		case len(*found) < maxSettings:
			if s, ok := e.readSetting(child, step(key)); ok {
				*found = append(*found, s)
			}
		}
	}
}

// switchNames are the keys by which a part of a resource is switched on and off.
var switchNames = []string{"enable", "enabled"}

// mayCreate reports whether an empty map can be added for a schema and change nothing.
func mayCreate(n *object.Node, at []string) bool {
	if n.Get("default") != nil { // the API server adds it, and an empty one would take its place
		return n.Get("default").Is(object.Map) && len(n.Get("default").Keys) == 0
	}
	onlyGroups := slices.Contains([]string{"spec", "global", "common", "config", "settings", "advanced", "kubelet", "paths", "hostpaths"}, squeeze(at[len(at)-1]))
	return onlyGroups && len(n.Items("required")) == 0 &&
		(len(at) == 1 || !slices.ContainsFunc(switchNames, func(key string) bool { return n.Get("properties", key) != nil }))
}

// configuresKubelet reports whether a map's keys are a kubelet's own settings.
// Safety: a root among them is that of nodes yet to be made, and not this one's.
func configuresKubelet(n *object.Node) bool {
	return slices.ContainsFunc(n.Keys, func(key string) bool {
		return hasAnyPart(squeeze(key), "maxpods", "cgroupdriver", "evictionhard", "kubereserved", "systemreserved", "kubeletextraargs", "kubeletargs")
	})
}

// fullName returns a field's name, with its parent's if that is the kubelet.
func fullName(at []string) string {
	if n := len(at); n > 1 && squeeze(at[n-2]) == "kubelet" {
		return "kubelet" + at[n-1]
	}
	return at[len(at)-1]
}

// readSetting says whether the schema of a string shows a setting: by its
// default, by its name, or by its description.
func (e *engine) readSetting(n *object.Node, s setting) (setting, bool) {
	name, about, given := fullName(s.field), n.Str("description"), n.Str("default")
	named, lower := namingOf(name), strings.ToLower(about)
	spelled := describedEntries(about)
	switch pl := e.bases.locate(clean(given)); {
	case pl.ok:
		s.entry, s.by = pl.entry, "its default"
	case given != "" && (given[0] != '/' || named != namesRoot):
		return s, false
	case named == namesRoot && (len(spelled) != 1 || spelled[0] == ""):
		s.by = "its name"
	case len(spelled) == 1 && namesPath(name):
		s.entry, s.by = spelled[0], "its description"
		if named == namesNothing && !hasAnyPart(lower, "default", "if empty", "if not", "if unset") {
			s.doubt = "the description may only give an example"
		}
	case named == namesRootMaybe && rootPhrase.MatchString(about):
		s.by = "its name and description"
	case named != namesNothing:
		s.by, s.doubt = "its name", "nothing shows which path it takes"
	case namesPath(name) && (spelled != nil || rootPhrase.MatchString(about)):
		s.by, s.doubt = "its description", "nothing shows which path it takes"
	default:
		return s, false
	}
	if s.assumed = given; given == "" {
		s.assumed = onDefaultNode(s.entry)
	}
	s.deprecated = strings.Contains(lower, "deprecated")
	if namesInside(name) || hasAnyPart(lower, "in the container", "inside the container") && !hasAnyPart(lower, "host", "node") {
		s.doubt = "it may be a path in a container"
	} else if !accepts(n, e.Layout.Path(s.entry)) {
		s.doubt = "the CRD refuses " + e.Layout.Path(s.entry) + " there"
	}
	return s, true
}

var describedPath = regexp.MustCompile(`(?:^|[^\w./-])` + kubelet.DefaultRoot + `([\w./-]*)`)

// describedEntries returns the entries of the default root that prose spells.
func describedEntries(about string) []string {
	if !strings.Contains(about, kubelet.DefaultRoot) {
		return nil
	}
	var entries []string
	for _, m := range describedPath.FindAllStringSubmatch(about, -1) {
		if rest := strings.TrimRight(m[1], "."); rest == "" || rest[0] == '/' {
			entries = union(entries, []string{path.Clean("/" + rest)[1:]})
		}
	}
	return entries
}

// accepts reports whether the schema of a string allows a value, as far as it is simple to tell.
func accepts(n *object.Node, value string) bool {
	if choices := n.Items("enum"); choices != nil && !slices.ContainsFunc(choices, func(c *object.Node) bool { return c.Text == value }) {
		return false
	}
	matches, err := regexp.MatchString(n.Str("pattern"), value)
	return matches || err != nil
}

// holdBackRegistries doubts the settings for plugins' sockets where none moves the
// pods. Safety: a CSI driver that registers and sees no pods strands their data.
func holdBackRegistries(settings []setting) {
	if slices.ContainsFunc(settings, func(s setting) bool { return s.doubt == "" && within(entryPods, s.entry) }) {
		return
	}
	for i, s := range settings {
		if within(s.entry, entryRegistry) || within(s.entry, entryPlugins) {
			settings[i].doubt = "no field moves the pods' directory with it, which a CSI driver needs"
		}
	}
}
