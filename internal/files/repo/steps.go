package repo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/files/chart"
	"github.com/reroot-project/reroot/internal/files/tree"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/rules"
)

func both(first, second step) step {
	return func(ctx context.Context, w *world, u *unit) ([]tree.Change, error) {
		changes, err := first(ctx, w, u)
		if err != nil {
			return nil, err
		}
		more, err := second(ctx, w, u)
		return append(changes, more...), err
	}
}

// unpatch removes the patches that were made for another root.
func (f *fixer) unpatch(_ context.Context, _ *world, u *unit) (changes []tree.Change, _ error) {
	if u.count(isFixable) == 0 {
		return nil, nil
	}
	for _, i := range u.objects {
		if i.built != nil {
			changes = append(changes, i.built.Unpatch(f.flags.Move)...)
		}
	}
	return changes, nil
}

// setValues gives a release the chart's own values for the root. If drop is set, it removes those that the chart no longer needs.
func (f *fixer) setValues(drop bool) step {
	return func(ctx context.Context, w *world, u *unit) (changes []tree.Change, _ error) {
		in := u.install
		if in == nil || u.count(isFixable)+u.count(isTrouble) == 0 {
			return nil, nil
		}
		settings, err := f.settings.Do(in.key, func() ([]chart.Setting, error) { return in.helm.Settings(ctx, in.chart, in.values, f.target) })
		if err != nil && in.secrets != nil {
			return nil, errors.New("helm failed in the search for the chart's values")
		}
		shared := func(file string) bool {
			return slices.ContainsFunc(w.installs, func(other *install) bool {
				return other.Title != in.Title && slices.ContainsFunc(other.Sources(), func(d tree.Doc) bool { return d.Spot(nil).File == file })
			})
		}
		var more []tree.Change
		for i := 0; i < len(settings) && err == nil; i++ {
			more, err = in.Set(settings[i], drop, shared)
			changes = append(changes, more...)
		}
		return changes, err
	}
}

// edit makes the engine's own edits, in the files that an object is written in or by a patch.
func (f *fixer) edit(way tree.Way) step {
	return func(_ context.Context, _ *world, u *unit) (changes []tree.Change, _ error) {
		var entries []*object.Node
		for n, i := range u.objects {
			ops := u.results[n].Edits()
			if ops == nil {
				continue
			}
			fixed, err := object.Apply(i.doc.Node(), ops)
			if err != nil {
				return nil, err
			}
			var more []tree.Change
			var entry *object.Node
			if edits := tree.EditsOf(i.doc.Node(), fixed); u.install == nil || u.install.InBuild {
				more, err = i.doc.Edit(way, edits...)
			} else if more, entry, err = i.built.Split(way, edits...); entry != nil && err == nil {
				entries, err = append(entries, entry), u.install.takesPatch(i, entry)
			}
			if err != nil {
				return nil, err
			}
			changes = append(changes, more...)
		}
		if entries == nil {
			return changes, nil
		}
		more, err := u.install.Doc.Edit(tree.InPlace, u.install.AddPatches(entries)...)
		return append(changes, more...), err
	}
}

// takesPatch says why a release cannot be given this patch for one of its objects, if it cannot.
func (in *install) takesPatch(i *item, entry *object.Node) error {
	switch {
	case in.AddPatches == nil:
		return fmt.Errorf("the chart's values are not enough, and %s applies no patches to a chart", in.Tool)
	case i.doc.Node().Get("metadata", "annotations", "helm.sh/hook") != nil:
		return fmt.Errorf("the chart's values are not enough, and not every version of %s patches a hook", in.Tool)
	case strings.Contains(object.Flow(entry), "${") && (in.Unread != nil || in.holder.doc.Doubts != nil):
		return errors.New("the patch would rest on a value that is not known")
	}
	return nil
}

// moveShadowed moves the paths of a base that its overlay overrides.
func (f *fixer) moveShadowed(_ context.Context, _ *world, u *unit) ([]tree.Change, error) {
	built := u.holder.built
	if u.install != nil || built == nil || len(built.Files()) < 2 || u.count(isFixable) == 0 {
		return nil, nil
	}
	return built.Shadowed(rules.Review(built.Origin(), f.target).Edits()), nil
}
