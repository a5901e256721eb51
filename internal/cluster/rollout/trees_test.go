package rollout

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/node/errand"
	"github.com/reroot-project/reroot/internal/node/move"
	"github.com/reroot-project/reroot/internal/report"
)

var onBig = stores{"/mnt/big/containerd", "/mnt/big/logs"}

// movingStores leaves the root as it is.
func movingStores(action move.Action, to stores) Options {
	o := options(action)
	o.Order = Order{RuntimeData: to.runtime, LogData: to.logs, Image: "reroot"}
	return o
}

func toBig() Options { return movingStores(move.Apply, onBig) }

func (w *world) hasStores(at stores, names string) {
	w.t.Helper()
	w.isOn(onK0s, names)
	for name := range strings.FieldsSeq(names) {
		if n := w.machine(name); n.stores != at || n.prepared {
			w.t.Errorf("%s should have %v and no early copy: %+v", name, at, n)
		}
	}
}

func stepsOf(o Options, node string) string {
	var phases []string
	for _, m := range regexp.MustCompile(`(?m)^`+node+`: ([a-z-]+): `).FindAllStringSubmatch(fmt.Sprint(o.Log), -1) {
		phases = append(phases, m[1])
	}
	return strings.Join(phases, " ")
}

func TestEachTreeMovesAloneOrWithTheOthers(t *testing.T) {
	for _, to := range []stores{{runtime: onBig.runtime}, {logs: onBig.logs}, onBig} {
		inWorld(t, "a b", func(t *testing.T, w *world) {
			o := movingStores(move.Apply, to)
			r := w.do(o, Applied, "a:moved b:moved")
			w.hasStores(to, "a b")
			if got := stepsOf(o, "b"); got != "early-copy check fence evict drivers-off move ready drivers-on release doctor moved" {
				t.Errorf("the lines tell of %s", got)
			}
			for _, r := range []*Result{r, w.do(status(), Applied, "a:moved b:moved")} {
				if !slices.Equal(commands(r), []string{"reroot move --cluster --finish"}) || (stores{r.RuntimeData, r.LogData}) != to || len(moving(r.Nodes[0].Trees)) == 0 {
					t.Errorf("got %+v", r)
				}
			}
			if again := w.do(movingStores(move.Apply, to), Applied, "a:moved b:moved"); again.Changed {
				t.Errorf("a second run gives %+v", again)
			}
			w.fail(movingStores(move.Apply, stores{logs: "/other"}), "the earlier move with"+o.flags()+" is not finished", "", "")
			w.do(options(move.Rollback), RolledBack, "a:rolled-back b:rolled-back")
			w.hasStores(stores{}, "a b")
			w.isForgotten()

			w.do(movingStores(move.Apply, to), Applied, "a:moved b:moved")
			w.do(options(move.Finish), Finished, "a:finished b:finished")
			w.do(movingStores(move.Apply, to), Unchanged, "a:unchanged b:unchanged")
			w.isForgotten()
		})
	}
}

func TestANodeWithTheRootStillWaitsForItsTrees(t *testing.T) {
	inWorld(t, "a b", func(t *testing.T, w *world) {
		o := toBig()
		o.Root = k0s
		w.killAt(o, "a", layouts.Fence)
		w.do(status(), Applying, "a:moving b:waiting")
		w.do(options(move.Resume), Applied, "a:moved b:moved")
		w.hasStores(onBig, "a b")
	})
}

func TestAKilledCopyGoesOn(t *testing.T) {
	sweep(t, "a", nothing, toBig, func(t *testing.T, w *world) {
		w.do(options(move.Resume), Applied, "a:moved")
		if w.hasStores(onBig, "a"); len(w.moves) != 1 || w.machine("a").copies != 1 {
			t.Errorf("the moves were %q, with %d early copies", w.moves, w.machine("a").copies)
		}
	})
}

func TestAKilledCopyRollsBack(t *testing.T) {
	sweep(t, "a", nothing, toBig, func(t *testing.T, w *world) {
		a := w.machine("a")
		asked := a.copies > 0 || w.isToPrepare(a)
		if rollsBack(t, w); a.stores != (stores{}) || !asked && a.copies > 0 {
			t.Errorf("got %+v", a)
		}
	})
}

func TestAKilledDiscardGoesOn(t *testing.T) {
	sweep(t, "a", func(w *world) { w.killAt(toBig(), "a", layouts.DriversOff) }, of(move.Rollback), rollsBack)
}

func TestAKillWhileAFailedCopyIsDeleted(t *testing.T) {
	spoil := func(w *world) { w.machine("a").failsAt = map[errand.Action]string{errand.Prepare: "the disk is full"} }
	sweep(t, "a", spoil, toBig, func(t *testing.T, w *world) {
		w.fail(options(move.Resume), "at the step early-copy: the disk is full", Failed, "a:failed")
		if w.hasStores(stores{}, "a"); w.evicted != nil {
			t.Errorf("these were evicted: %q", w.evicted)
		}
	})
}

func TestAFailureAfterTheEarlyCopyDeletesIt(t *testing.T) {
	for phase, steps := range map[layouts.Phase]string{
		layouts.Check:  "early-copy check failed back discard rolled-back",
		layouts.Moving: "early-copy check fence evict drivers-off move failed back ready drivers-on release doctor discard rolled-back",
	} {
		inWorld(t, "a b", func(t *testing.T, w *world) {
			a := w.machine("a")
			w.onTick = func() {
				if record, _ := layouts.DecodeMove(a.annotations[layouts.MoveMark]); a.prepared && (phase == layouts.Check || record.Phase == phase) {
					a.refusal = report.RuleSpace
				}
			}
			o := toBig()
			w.fail(o, "at the step "+string(phase)+": it is space", Failed, "a:failed b:waiting")
			if w.hasStores(stores{}, "a b"); stepsOf(o, "a") != steps {
				t.Errorf("the lines tell of %s", stepsOf(o, "a"))
			}
		})
	}
}

func TestDataThatIsStrandedDuringTheEarlyCopyIsSeen(t *testing.T) {
	inWorld(t, "a", func(t *testing.T, w *world) {
		a := w.machine("a")
		w.onTick = func() {
			if a.prepared {
				a.faultOn = map[string]report.Rule{k0s: report.RuleStrandedData}
			}
		}
		if w.fail(toBig(), "stranded-data", Failed, "a:failed"); w.evicted != nil || a.prepared {
			t.Errorf("these were evicted: %q, from %+v", w.evicted, a)
		}
	})
}

func TestAnEarlyCopyThatCannotBeDeletedStaysOnRecord(t *testing.T) {
	inWorld(t, "a", func(t *testing.T, w *world) {
		a := w.machine("a")
		w.killAt(toBig(), "a", layouts.Check)
		a.failsAt = map[errand.Action]string{errand.Discard: "the disk is gone"}
		w.fail(options(move.Rollback), "is left at the step discard: the disk is gone", RollingBack, "a:rolling-back")
		finds(t, w.do(status(), RollingBack, ""), report.RuleFencedNode, report.Error, "at the step discard", "early copy")
		a.failsAt = nil
		w.do(options(move.Resume), RolledBack, "a:rolled-back")
		w.isForgotten()
	})
}

func TestAnEarlyCopyIsGivenTimeForItsSize(t *testing.T) {
	for size, ends := range map[int64]bool{1 << 30: false, 100 << 30: true} {
		inWorld(t, "a", func(t *testing.T, w *world) {
			a, until := w.machine("a"), time.Now().Add(15*time.Minute)
			a.images = size
			w.onTick = func() { a.silent = w.isToPrepare(a) && time.Now().Before(until) }
			if !ends {
				w.fail(toBig(), "node a is left at the step early-copy: timed out", Applying, "a:moving")
			}
			w.do(toBig(), Applied, "a:moved")
		})
	}
}

func TestAnotherMoveOfTheTreesIsNotRolledBack(t *testing.T) {
	inWorld(t, "a", func(t *testing.T, w *world) {
		w.do(toBig(), Applied, "a:moved")
		w.machine("a").stores.logs = "/srv/logs"
		finds(t, w.do(options(move.Rollback), Refused, "a:refused"), report.RuleMoveFailed, report.Error, "logs in /srv/logs, is not this one")
	})
}

func TestAnOlderImageRefusesTheTreesAndStillCopiesARoot(t *testing.T) {
	inWorld(t, "a b", func(t *testing.T, w *world) {
		w.machine("b").oldImage = true
		finds(t, w.do(toBig(), Refused, "a:planned b:refused"), report.RuleMoveFailed, report.Error, "node b", "knows only 1")
		w.changedNothing()
		o := movingStores(move.Plan, stores{})
		o.Data = "/mnt/big/kubelet"
		if text := textOf(w.do(o, Planned, "")); !regexp.MustCompile(`\nb( +unknown){4}\n`).MatchString(text) {
			t.Error(text)
		}
		o.Action = move.Apply
		w.do(o, Applied, "a:moved b:moved")
	})
}

func TestAnOlderCommandCannotTakeUpTheTrees(t *testing.T) {
	inWorld(t, "a", func(t *testing.T, w *world) {
		w.killAt(toBig(), "a", layouts.Fence)
		order := decode[corev1.ConfigMap]([]byte(w.stored[configMaps+"/"+orderName])).Data[orderKey]
		for _, text := range []string{order, w.machine("a").annotations[layouts.MoveMark]} {
			if !strings.HasPrefix(text, `{"version":2,`) {
				t.Error(text)
			}
		}
	})
}

func TestThePlanSaysWhatStays(t *testing.T) {
	inWorld(t, "a b c", func(t *testing.T, w *world) {
		w.machine("b").images, w.machine("c").images = 3<<30, -1
		const want = `
The new place of the pods' logs is /mnt/big/logs.

NODE  KUBELET                RUNTIME                LOGS                       STAYS
b     185.0 KiB, stays on /  3.0 GiB, stays on /    2.0 MiB, goes to /mnt/big  3.0 GiB
a     185.0 KiB, stays on /  320.0 MiB, stays on /  2.0 MiB, goes to /mnt/big  320.2 MiB
c     185.0 KiB, stays on /  unknown                2.0 MiB, goes to /mnt/big  at least 185.0 KiB
`
		if got := textOf(w.do(movingStores(move.Plan, stores{logs: onBig.logs}), Planned, "")); !strings.Contains(got, want) {
			t.Error(got)
		}
		w.changedNothing()
	})
	synctest.Test(t, func(t *testing.T) {
		r := largeWorld(t, 30).do(movingStores(move.Plan, stores{logs: onBig.logs}), Planned, "")
		if got := textOf(r); strings.Count(got, "goes to /mnt/big") != mostSizes || !strings.Contains(got, "on 10 more nodes: 3.1 GiB in all") || len(r.Nodes[29].Trees) != 3 {
			t.Error(got)
		}
	})
}
