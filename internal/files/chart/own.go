package chart

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/rules"
)

// This file tells the user's own values from the chart's, so that a fault is laid at the right door.

func isValueFlag(flag string) bool { return strings.HasPrefix(flag, "--set") }

// ownValues returns the values that the user gave, or nil. helm merges them for
// a chart that has none of its own.
func (s *search) ownValues(ctx context.Context) (*object.Node, error) {
	if h := s.bench.helm; s.own != nil || len(h.ValuesFiles) == 0 && !slices.ContainsFunc(h.Flags, isValueFlag) {
		return s.own, nil
	}
	data, err := files{"Chart.yaml": []byte("{apiVersion: v2, name: own, version: 0.0.0}\n"), echoFile: []byte(echoTemplate)}.pack()
	if err != nil {
		return nil, err
	}
	chart, err := s.bench.write(".tgz", data)
	if err != nil {
		return nil, err
	}
	rendered, err := s.bench.render(ctx, chart, []byte(noValues))
	if err != nil {
		return nil, err
	}
	got, err := readEcho(rendered)
	s.own = got.values
	return s.own, err
}

// ownPaths returns the user's paths that were not yet probed. One may be a root that reroot does not know.
func (s *search) ownPaths(own *object.Node) []key {
	var keys []key
	move := rules.NewMover(s.target)
	for at, value := range object.Leaves(own) {
		k := key{path: at, old: value.Text, value: value.Text}
		if _, roots := move(k.old); strings.HasPrefix(k.old, "/") && roots == nil && !slices.ContainsFunc(s.probed, func(p probed) bool { return p.is(k) }) {
			keys = append(keys, k)
		}
	}
	return keys
}

// withOwn returns a new search in which these are the user's values, all in one file.
func (s *search) withOwn(own *object.Node) (*search, error) {
	file, err := s.bench.write(".yaml", []byte(object.Flow(own)))
	bench := *s.bench
	bench.helm.ValuesFiles, bench.helm.Flags = []string{file}, slices.DeleteFunc(slices.Clone(bench.helm.Flags), isValueFlag)
	return &search{bench: &bench, target: s.target, trials: map[string]trial{}, own: own}, err
}

// blameOwnValues says which of the user's values are at fault, and reports whether a flag holds one.
func (s *search) blameOwnValues(ctx context.Context, best trial) (overruled bool, err error) {
	held := slices.ContainsFunc(s.probed, func(p probed) bool { return p.overruled && (p.value != p.old || p.roots == nil) })
	if !held && best.troubles() == 0 && (len(best.keys) == 0 || len(s.bench.helm.ValuesFiles) == 0) {
		return false, nil
	}
	own, err := s.ownValues(ctx)
	if own == nil || err != nil {
		return false, err
	}
	for _, k := range best.keys {
		if old := own.Str(k.path...); old != "" && old != k.value {
			s.advise(report.Note, fmt.Sprintf("%s is %s in your own values, which is wrong for this root", k, object.Quote(old)),
				"give this file after yours, or correct it there")
		}
	}
	if held {
		// What could a values file do, if no flag beat it?
		free, err := s.withOwn(own)
		if err != nil {
			return false, err
		}
		freed, err := free.run(ctx)
		if err != nil {
			return false, err
		}
		for _, k := range freed.keys {
			if slices.ContainsFunc(s.probed, func(p probed) bool { return p.overruled && p.is(k) }) {
				overruled = true
				s.advise(report.Warning, fmt.Sprintf("%s is set on the command line, to a value that is wrong for this root, and that beats any values file", k),
					"leave that flag out, or make the value "+object.Quote(k.value))
			}
		}
	}
	if overruled || best.troubles() == 0 {
		return overruled, nil
	}
	return false, s.blameSwitches(ctx, own, best)
}

// maxSwitches bounds the renders that only serve to explain a fault.
const maxSwitches = 12

// blameSwitches names each switch of the user's without which nothing would be left.
func (s *search) blameSwitches(ctx context.Context, own *object.Node, best trial) error {
	tried := 0
	for at, value := range object.Leaves(own) {
		if !value.Is(object.Bool) || value.Text != "true" {
			continue
		}
		if tried++; tried > maxSwitches {
			break
		}
		other, err := s.withOwn(object.Put(own, at, &object.Node{Kind: object.Bool, Text: "false"}))
		if err != nil {
			return err
		}
		other.values = s.values
		switch without, err := other.try(ctx, best.keys); {
		case Refused(err):
		case err != nil:
			return err
		case without.troubles() == 0:
			s.advise(report.Note, fmt.Sprintf("what is left comes with %s, which your own values switch on", key{path: at}), "")
		}
	}
	return nil
}
