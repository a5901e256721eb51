package chart

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/rules"
	"github.com/reroot-project/reroot/kubelet"
)

// A Setting is a change to a release's own values.
type Setting struct {
	Path  object.Path
	Value *object.Node
	// Needless is the part of the own values that may go instead, as the chart does the same without it.
	Needless object.Path
}

// WithValues returns h with these as the one values file. They never touch the disk for a single render.
func (h Helm) WithValues(own *object.Node) Helm {
	h.ValuesFiles, h.Stdin = []string{"-"}, bytes.NewReader([]byte(object.Flow(own)))
	return h
}

// Settings is [Helm.Fit] for a release whose own values are at hand to be changed.
func (h Helm) Settings(ctx context.Context, c *Chart, own *object.Node, t rules.Target) ([]Setting, error) {
	s, err := h.WithValues(own).newSearch(ctx, Source{Name: c.path}, t)
	if err != nil {
		return nil, err
	}
	defer s.bench.close()
	s.own = own
	best, err := s.run(ctx)
	if err != nil {
		return nil, err
	}
	var settings []Setting
	wanted, fitted := valuesFor(best.keys, s.values), own
	for _, k := range best.keys {
		at := s.replaced(k.path)
		setting := Setting{Path: at, Value: wanted.Get(at...)}
		if own.Get(k.path...) != nil {
			setting = Setting{Path: k.path, Value: wanted.Get(k.path...), Needless: at}
		}
		if !slices.ContainsFunc(settings, func(other Setting) bool { return slices.Equal(other.Path, setting.Path) }) {
			settings, fitted = append(settings, setting), object.Put(fitted, setting.Path, setting.Value)
		}
	}
	for i, setting := range settings {
		at := setting.Needless
		if at == nil || fitted.Get(at...) == nil {
			continue
		}
		parent := at[:len(at)-1]
		without := object.Put(fitted, parent, fitted.Get(parent...).Without(at[len(at)-1]))
		switch same, err := s.sameWithout(ctx, best, without, at, fitted.Get(at...)); {
		case err != nil && !Refused(err):
			return nil, err
		case same:
			fitted = without
		default:
			settings[i].Needless = nil
		}
	}
	return settings, nil
}

// replaced returns the part of a path that a values file replaces whole: the first list on it, or all of it.
func (s *search) replaced(at object.Path) object.Path {
	for depth := range at {
		if s.values.Get(at[:depth]...).Is(object.List) {
			return at[:depth]
		}
	}
	return at
}

// sameWithout reports whether the chart, given own values that lack a path, does what it does with this value there.
func (s *search) sameWithout(ctx context.Context, best trial, own *object.Node, at object.Path, value *object.Node) (bool, error) {
	other, err := s.withOwn(own)
	if err != nil {
		return false, err
	}
	got, err := other.echo(ctx, nil)
	if err != nil {
		return false, err
	}
	if object.Equal(got.values.Get(at...), value) {
		return true, nil
	}
	// An empty value that takes a root has the default one. Safety: another
	// value may be all that makes a volume, so the host's paths must be the same.
	if s.target.Layout.Root != kubelet.DefaultRoot || !slices.ContainsFunc(guessedKeys(got.values, s.bench.parts, s.target), key{path: at}.is) {
		return false, nil
	}
	tried, err := judge(got.objects, s.target)
	onHost := func(t trial) places {
		found := maps.Clone(t.have)
		maps.DeleteFunc(found, func(place, _ string) bool { return !strings.HasSuffix(place, "/hostPath/path") })
		return found
	}
	return err == nil && len(tried.objects) == len(best.objects) && tried.compare(best) <= 0 && maps.Equal(onHost(tried), onHost(best)), err
}
