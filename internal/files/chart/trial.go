package chart

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/rules"
	"github.com/reroot-project/reroot/kubelet"
)

// A trial is the chart rendered with some keys set, as the rules judge it.
type trial struct {
	keys     []key
	rendered []byte
	objects  []*object.Node
	// have holds the strings of the rendered objects, and want those that "fix" would make of them.
	have, want places
	// errors counts broken contracts, and faults every edit and every error that has none.
	errors, faults int
	// strays counts the paths in which device-plugins has followed the root.
	strays int
	// unsettled counts the warnings that an operator's pods may break.
	unsettled int
	// doubted holds the strings that a finding is about.
	doubted map[string]bool
}

// troubles counts what keeps a chart from being called fit.
func (t trial) troubles() int { return t.errors + t.unsettled }

// unsettles reports whether a finding warns that an operator's pods may break.
func unsettles(f report.Finding) bool {
	return f.Severity == report.Warning && f.Accepted == "" && (f.Rule == report.RuleFixedRoot || f.Rule == report.RuleOperatorSetting)
}

func isCRD(obj *object.Node) bool { return obj.Str("kind") == "CustomResourceDefinition" }

// parse returns the objects that helm rendered.
func parse(rendered []byte) ([]*object.Node, error) {
	objects, err := manifest.Objects(rendered)
	return slices.DeleteFunc(objects, func(obj *object.Node) bool { return !rules.IsManifest(obj) }), inRendered(err)
}

func judge(objects []*object.Node, t rules.Target) (trial, error) {
	tried := trial{objects: objects, have: places{}, want: places{}, doubted: map[string]bool{}}
	others := t.Facts
	if t.Facts = rules.Learn(object.NewList(objects...), t); others != nil {
		t.Facts.Add(others)
	}
	for _, obj := range objects {
		result := rules.Review(obj, t)
		fixed, err := object.Apply(obj, result.Edits())
		if err != nil {
			return trial{}, err
		}
		tried.have.addObject(obj)
		tried.want.addObject(fixed)
		for _, f := range result.Findings {
			tried.faults += len(f.Edits)
			tried.doubted[obj.Str(f.Path...)] = true
			if unsettles(f.Finding) {
				tried.unsettled++
			}
			if f.Severity == report.Error {
				tried.errors++
				if len(f.Edits) == 0 {
					tried.faults++
				}
			}
		}
	}
	for _, text := range tried.have {
		tried.strays += strays(text, t.Layout)
	}
	return tried, nil
}

// strays counts the times that text has device-plugins under the root, if it is
// not there. This needs no rule, so it holds in an operator's settings too.
func strays(text string, l kubelet.Layout) int {
	text = strings.ReplaceAll(text, "//", "/")
	stray := l.Root + "/device-plugins"
	n := strings.Count(text, stray)
	if strings.HasSuffix(l.DevicePluginDir, stray) {
		n -= strings.Count(text, l.DevicePluginDir)
	}
	return n
}

// compare is negative if t is the better trial.
func (t trial) compare(other trial) int {
	return cmp.Or(t.strays-other.strays, min(t.errors, 1)-min(other.errors, 1), t.faults-other.faults)
}

// places holds strings by where they are. A place names list items by name
// where it can, so that it is the same in a render that has one more item.
type places map[string]string

func (p places) addObject(obj *object.Node) {
	if !isCRD(obj) {
		p.add(obj.Str("kind")+"/"+obj.Str("metadata", "namespace")+"/"+obj.Str("metadata", "name"), obj)
	}
}

func (p places) add(place string, n *object.Node) {
	switch n.Kind {
	case object.String:
		if strings.Contains(n.Text, "/") {
			p[place] = n.Text
		}
	case object.Map:
		for i, key := range n.Keys {
			p.add(place+"/"+key, n.Values[i])
		}
	case object.List:
		seen := map[string]int{}
		for _, item := range n.Values {
			name := item.Str("name")
			if flag, _, ok := strings.Cut(item.Text, "="); ok {
				name = flag
			}
			seen[name]++
			p.add(place+"/"+name+"#"+strconv.Itoa(seen[name]), item)
		}
	}
}
