package chart

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/rules"
)

// A Fit is the best that a chart's own values can do for one kubelet root.
type Fit struct {
	// Values is a values file, to be given after the user's own.
	Values []byte
	// Keys names what Values sets.
	Keys []string
	// Findings are what is left in the chart when it is rendered with Values,
	// and advice on values that are not set, or are set without proof.
	Findings []report.Finding
	// Patchable is set if "fix" would fix some of what is left.
	Patchable bool
	// Overruled is set if a flag such as --set holds a value at another root.
	Overruled bool
	// NeedsCRDs is set if "fix" must see the chart's CRDs, which a post-renderer may not.
	NeedsCRDs bool
	// Unsettled is set if a warning is left that an operator's pods may break.
	Unsettled bool
}

// Fit finds the fewest values that make the chart work on the target.
//
// One render with a different mark in every likely value shows where each ends
// up. Those that end up where the rules want a change are set, and then each is
// left out in turn to see whether it is missed. Most charts take three renders.
func (h Helm) Fit(ctx context.Context, source Source, t rules.Target) (Fit, error) {
	s, err := h.newSearch(ctx, source, t)
	if err != nil {
		return Fit{}, err
	}
	defer s.bench.close()
	t = s.target
	best, err := s.run(ctx)
	if err != nil {
		return Fit{}, err
	}
	s.adviseOnKeys(best)
	overruled, err := s.blameOwnValues(ctx, best)
	if err != nil {
		return Fit{}, err
	}
	left, err := Check(source.Name, best.rendered, t)
	if err != nil {
		return Fit{}, err
	}
	fit := Fit{Keys: names(best.keys), Findings: slices.Concat(left.Findings, s.advice), Patchable: !maps.Equal(best.have, best.want)}
	fit.Overruled, fit.Unsettled = overruled, slices.ContainsFunc(left.Findings, unsettles)
	if fit.Patchable {
		blind, err := judge(slices.DeleteFunc(slices.Clone(best.objects), isCRD), t)
		if err != nil {
			return Fit{}, err
		}
		fit.NeedsCRDs = !maps.Equal(blind.want, best.want)
	}
	fit.Values, err = s.file(best.keys)
	return fit, err
}

type search struct {
	bench  *workbench
	target rules.Target
	// values are all of the chart's, before any of ours.
	values *object.Node
	// own are the user's alone, once they are asked for.
	own *object.Node
	// trials are kept by their values file, so that none is rendered twice.
	trials map[string]trial
	// probed holds what is known of every key.
	probed []probed
	advice []report.Finding
}

// newSearch returns a search whose bench the caller must close.
func (h Helm) newSearch(ctx context.Context, source Source, t rules.Target) (*search, error) {
	bench, err := h.openWorkbench(ctx, source)
	if err != nil {
		return nil, err
	}
	if t.Catalog == nil {
		t.Catalog = catalog.Builtin()
	}
	bench.sieve = rules.NewSieve(t)
	return &search{bench: bench, target: t, trials: map[string]trial{}}, nil
}

const noValues = "{}\n"

func (s *search) run(ctx context.Context) (trial, error) {
	base, err := s.echo(ctx, nil)
	if err != nil {
		return trial{}, err
	}
	best, err := judge(base.objects, s.target)
	if err != nil {
		return trial{}, err
	}
	best.rendered, s.values = base.rendered, base.values
	s.trials[noValues] = best
	// Guesses come second, so that an empty override never takes the place of the value that it overrides.
	for _, keys := range [][]key{knownKeys(s.values, rules.NewMover(s.target)), guessedKeys(s.values, s.bench.parts, s.target)} {
		if best, err = s.improve(ctx, best, keys); err != nil {
			return trial{}, err
		}
	}
	if best.errors > 0 {
		own, err := s.ownValues(ctx)
		if err == nil {
			best, err = s.improve(ctx, best, s.ownPaths(own))
		}
		if err != nil {
			return trial{}, err
		}
	}
	if keys := s.verbatimKeys(best); keys != nil {
		tried, err := s.tryOr(ctx, slices.Concat(best.keys, keys), best)
		if err != nil {
			return trial{}, err
		} else if tried.compare(best) < 0 {
			best = tried
		}
	}
	return s.prune(ctx, best)
}

// verbatimKeys returns the values that hold no path, and that the chart passes on
// whole to where the rules want a change, as it may an argument with a pattern.
func (s *search) verbatimKeys(from trial) (keys []key) {
	wanted := map[string]string{}
	for place, text := range from.have {
		if want := from.want[place]; want != "" && want != text {
			wanted[text] = want
		}
	}
	move := rules.NewMover(s.target)
	for at, value := range object.Leaves(s.values) {
		if _, roots := move(value.Text); wanted[value.Text] != "" && roots == nil && !slices.ContainsFunc(from.keys, key{path: at}.is) {
			keys = append(keys, key{path: at, old: value.Text, value: wanted[value.Text], needed: true})
		}
	}
	return keys
}

// improve returns from with those of keys added that help.
func (s *search) improve(ctx context.Context, from trial, keys []key) (trial, error) {
	found, err := s.probe(ctx, from, keys)
	if err != nil {
		return trial{}, err
	}
	s.probed = append(s.probed, found...)
	var needed, others []key
	for _, p := range found {
		switch {
		case !p.used || p.value == p.old:
		case p.wanted():
			needed = append(needed, p.key)
		default:
			others = append(others, p.key)
		}
	}
	best := from
	if len(needed) > 0 {
		if best, err = s.tryOr(ctx, slices.Concat(from.keys, needed), from); err != nil {
			return trial{}, err
		}
	}
	if best.errors == 0 || len(others) == 0 {
		return best, nil
	}
	// A value may work in a way that "fix" would not have chosen.
	all, err := s.tryOr(ctx, slices.Concat(best.keys, others), best)
	if all.compare(best) < 0 {
		best = all
	}
	return best, err
}

// prune leaves out each key that does harm or is not missed, the last found
// first. A key that makes a change that "fix" makes is missed, even if the chart
// would work with a part of its files left in the old place.
func (s *search) prune(ctx context.Context, best trial) (trial, error) {
	for i := len(best.keys) - 1; i >= 0; i-- {
		without, err := s.try(ctx, slices.Delete(slices.Clone(best.keys), i, i+1))
		switch {
		case Refused(err):
		case err != nil:
			return trial{}, err
		case without.compare(best) < 0, without.compare(best) == 0 && !best.keys[i].wanted(),
			maps.Equal(without.have, best.have) && !best.keys[i].trusted:
			if without.strays < best.strays {
				s.advise(report.Note, fmt.Sprintf("%s is not set: it would move device-plugins, which stays at %s", best.keys[i], s.target.Layout.DevicePluginDir), "")
			}
			best = without
		}
	}
	return best, nil
}

// file returns the values file that sets keys.
func (s *search) file(keys []key) ([]byte, error) {
	return yaml.JSONToYAML(valuesFor(keys, s.values).AppendJSON(nil))
}

// try renders the user's chart with keys set.
func (s *search) try(ctx context.Context, keys []key) (trial, error) {
	file, err := s.file(keys)
	if err != nil {
		return trial{}, err
	}
	if tried, ok := s.trials[string(file)]; ok {
		return tried, nil
	}
	rendered, err := s.bench.render(ctx, s.bench.chart, file)
	if err != nil {
		return trial{}, err
	}
	objects, err := parse(rendered)
	if err != nil {
		return trial{}, err
	}
	tried, err := judge(objects, s.target)
	tried.keys, tried.rendered = keys, rendered
	s.trials[string(file)] = tried
	return tried, err
}

// tryOr is try, with a fallback for values that the chart refuses.
func (s *search) tryOr(ctx context.Context, keys []key, fallback trial) (trial, error) {
	tried, err := s.try(ctx, keys)
	if why, ok := errors.AsType[refusal](err); ok {
		s.advise(report.Warning, "the chart refuses the root in "+strings.Join(names(keys[len(fallback.keys):]), ", ")+": "+strings.Join(strings.Fields(string(why)), " "), "")
		return fallback, nil
	}
	return tried, err
}

// echo renders the copy of the chart that gives back its values.
func (s *search) echo(ctx context.Context, keys []key) (echo, error) {
	file, err := s.file(keys)
	if err != nil {
		return echo{}, err
	}
	rendered, err := s.bench.render(ctx, s.bench.echoing, file)
	if err != nil {
		return echo{}, err
	}
	return readEcho(rendered)
}

// Refused reports whether an error is what helm said when it failed.
func Refused(err error) bool {
	_, ok := errors.AsType[refusal](err)
	return ok
}
