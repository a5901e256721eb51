package chart

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/rules"
)

// A probed key is one whose mark has been looked for in a render.
type probed struct {
	key
	// used is set if the mark was found.
	used bool
	// unseen is set if it is used where the rules cannot tell what comes of it.
	unseen bool
	// doubted is set if it is used anywhere but where the rules have found its path right.
	doubted bool
	// overruled is set if the mark never reached the chart, because --set beats any values file.
	overruled bool
}

// probe renders from with a mark in each of keys, and looks for the marks.
func (s *search) probe(ctx context.Context, from trial, keys []key) ([]probed, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	marked := slices.Clone(keys)
	for i, k := range keys {
		marked[i].value = k.marked(mark(i))
	}
	got, err := s.echo(ctx, slices.Concat(from.keys, marked))
	switch {
	case Refused(err) && len(keys) > 1: // a schema, or a wrong guess; the other keys may do
		first, err := s.probe(ctx, from, keys[:len(keys)/2])
		if err != nil {
			return nil, err
		}
		second, err := s.probe(ctx, from, keys[len(keys)/2:])
		return append(first, second...), err
	case Refused(err): // the chart may refuse the mark and still take the real path
		return []probed{{key: keys[0], used: keys[0].roots != nil || keys[0].trusted}}, nil
	case err != nil:
		return nil, err
	}
	have := places{}
	for _, obj := range got.objects {
		have.addObject(obj)
	}
	found := make([]probed, len(keys))
	mounts := from.mountsKubelet(rules.NewMover(s.target))
	for i, k := range keys {
		p := trace(k, mark(i), have, from)
		p.overruled = got.values.Str(k.path...) != marked[i].value
		if p.used && !p.needed && !p.doubted {
			p.value, p.unseen = p.old, false
		} else if p.used && !p.needed && !mounts {
			// The chart can only be telling an operator, and there is no mount to cut the path off from.
			p.unseen, p.trusted = true, p.trusted || k.isPath()
		}
		found[i] = p
	}
	return found, nil
}

func mark(i int) string { return fmt.Sprintf("/rerootmark%dx", i) }

// trace follows one key's mark through the strings of a render. Where from had
// a string that the rules want changed, that also tells a guessed key's value.
func trace(k key, mark string, marked places, from trial) probed {
	p, unsolved := probed{key: k}, false
	inPod := regexp.MustCompile(`/(containers|initContainers|volumes)/`)
	glued := regexp.MustCompile(regexp.QuoteMeta(k.marked(mark)) + `(pods|plugins|pod-resources)`)
	for _, place := range slices.Sorted(maps.Keys(marked)) {
		before, after, ok := strings.Cut(marked[place], mark)
		if !ok {
			continue
		}
		p.used = true
		p.unseen = p.unseen || !inPod.MatchString(place)
		p.doubted = p.doubted || k.roots == nil || inPod.MatchString(place) || strings.Contains(place, "/metadata/") ||
			from.have[place] == "" || from.doubted[from.have[place]]
		if want := from.want[place]; want != from.have[place] {
			value, ok := solve(want, before, after)
			if k.roots == nil && !p.needed && ok {
				p.value = value
			}
			p.needed, unsolved = p.needed || k.roots != nil || ok, !ok
		}
		if (k.isPath() || k.roots == nil) && !strings.HasSuffix(p.value, "/") && glued.MatchString(marked[place]) {
			// The chart appends to it with no slash between. Without one the result is no kubelet path to the rules.
			p.value += "/"
			if k.isPath() {
				p.needed, p.trusted = true, true
			}
		}
	}
	if unsolved && !p.wanted() {
		// No value gives the right path, and a wrong one below the root could pass the rules.
		p.value = p.old
	}
	return p
}

// solve returns the path that makes want when it is put between before and after.
func solve(want, before, after string) (string, bool) {
	rest, starts := strings.CutPrefix(want, before)
	value, ends := strings.CutSuffix(rest, after)
	if !ends { // a template's default may end in a slash that its other branch lacks
		value, ends = strings.CutSuffix(strings.TrimRight(rest, "/"), strings.TrimRight(after, "/"))
	}
	return value, starts && ends && strings.HasPrefix(value, "/")
}

// mountsKubelet reports whether any pod has a kubelet path as a hostPath.
func (t trial) mountsKubelet(move rules.Mover) bool {
	for place, text := range t.have {
		if _, roots := move(text); roots != nil && strings.HasSuffix(place, "/hostPath/path") {
			return true
		}
	}
	return false
}
