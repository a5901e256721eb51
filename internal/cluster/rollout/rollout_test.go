package rollout

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/reroot-project/reroot/internal/cluster/doctor"
	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/node/errand"
	"github.com/reroot-project/reroot/internal/node/move"
	"github.com/reroot-project/reroot/internal/report"
)

func commands(r *Result) (all []string) {
	for _, next := range r.Next {
		all = append(all, next.Command)
	}
	return all
}

func TestAClusterMovesAndFinishes(t *testing.T) {
	inWorld(t, "a b c", func(t *testing.T, w *world) {
		w.do(status(), None, "")
		o := options(move.Apply)
		r := w.do(o, Applied, "a:moved b:moved c:moved")
		w.isOn(onStandard, "a b c")
		if !r.Changed || r.Pending || r.Broken() {
			t.Errorf("got %+v", r)
		}
		if got := strings.Join(w.evicted[:4], " "); got != "logger@a store@a driver@a device@a" || len(w.evicted) != 12 {
			t.Errorf("these were evicted: %q", w.evicted)
		}
		if got := stepsOf(o, "b"); got != "check fence evict drivers-off move ready drivers-on release doctor moved" {
			t.Errorf("the lines tell of %s", got)
		}
		left := []string{"reroot config --root /var/lib/kubelet -w FILE", "reroot fix --root /var/lib/kubelet -w DIR", "reroot uninstall", "reroot move --cluster --finish"}
		for _, r := range []*Result{r, w.do(status(), Applied, "a:moved b:moved c:moved")} {
			if !slices.Equal(commands(r), left) {
				t.Errorf("what is left is %q", commands(r))
			}
		}
		if again := w.do(options(move.Apply), Applied, "a:moved b:moved c:moved"); again.Changed || len(w.evicted) != 12 {
			t.Errorf("a second run gives %+v", again)
		}

		// The order is the one that the result gives.
		w.makers[0].template = driverFor(standard)
		w.uninstall()
		w.do(options(move.Finish), Finished, "a:finished b:finished c:finished")
		w.isForgotten()
		w.do(options(move.Rollback), None, "")
		w.do(options(move.Apply), Unchanged, "a:unchanged b:unchanged c:unchanged")
		w.isForgotten()
		w.isOn(onStandard, "a b c")
	})
}

// sweep calls test with each number of changes that a run can make before it dies, in a world that prepare has brought about.
func sweep(t *testing.T, nodes string, prepare func(*world), o func() Options, test func(t *testing.T, w *world)) {
	t.Parallel()
	for lives, over := 1, false; !over && !t.Failed(); lives++ {
		inWorld(t, nodes, func(t *testing.T, w *world) {
			prepare(w)
			if _, err := w.try(o(), lives); !errors.Is(err, context.Canceled) {
				if over = true; lives < 8 {
					t.Errorf("the run ends with %v after %d changes", err, lives)
				}
				return
			}
			last := w.writes[len(w.writes)-1]
			defer func() {
				if t.Failed() {
					t.Logf("the run was killed after change %d, %s", lives, last)
				}
			}()
			w.saysWhatIsFenced(t)
			test(t, w)
		})
	}
}

// saysWhatIsFenced wants doctor to name exactly the nodes that are in mid-move, among them all that take no pods.
func (w *world) saysWhatIsFenced(t *testing.T) {
	client := (&line{world: w, lives: -1}).client()
	nodes, err := layouts.Survey(context.Background(), client)
	if err != nil {
		t.Fatal(err)
	}
	found := doctor.Fenced(context.Background(), client, nodes)
	for _, n := range w.nodes {
		i := slices.IndexFunc(found, func(f doctor.Finding) bool { return f.Nodes[0] == n.name })
		if fenced := w.stored[layouts.Fences+"/"+layouts.FenceName(n.name)] != ""; i < 0 && (fenced || n.cordoned) {
			t.Errorf("doctor does not name %s", n.name)
		} else if i >= 0 && strings.Contains(found[i].Remedy, "kubectl uncordon") != n.cordoned {
			t.Errorf("doctor says %+v", found[i])
		}
	}
}

func nothing(*world) {}

func applied(w *world) { w.do(options(move.Apply), Applied, "") }

func of(action move.Action) func() Options { return func() Options { return options(action) } }

func TestAKilledMoveGoesOn(t *testing.T) {
	sweep(t, "a b", nothing, of(move.Apply), func(t *testing.T, w *world) {
		w.do(options(move.Apply), Applied, "a:moved b:moved")
		if w.isOn(onStandard, "a b"); len(w.moves) != 2 || len(w.evicted) != 8 {
			t.Errorf("the moves were %q, and the evictions %q", w.moves, w.evicted)
		}
	})
}

func rollsBack(t *testing.T, w *world) {
	if r, err := w.try(options(move.Rollback), -1); err != nil || r.Broken() || r.Pending {
		t.Fatalf("got %+v, %v", r, err)
	}
	w.isOn(onK0s, "a")
	w.isForgotten()
}

func TestAKilledMoveRollsBack(t *testing.T) { sweep(t, "a", nothing, of(move.Apply), rollsBack) }

func TestAKilledRollbackGoesOn(t *testing.T) { sweep(t, "a", applied, of(move.Rollback), rollsBack) }

func TestAKilledRollbackMovesAgain(t *testing.T) {
	sweep(t, "a", applied, of(move.Rollback), func(_ *testing.T, w *world) {
		w.do(options(move.Apply), Applied, "a:moved")
		w.isOn(onStandard, "a")
	})
}

func TestAKilledFinishGoesOn(t *testing.T) {
	sweep(t, "a b", applied, of(move.Finish), func(t *testing.T, w *world) {
		if r, err := w.try(options(move.Resume), -1); err != nil || r.Pending {
			t.Fatalf("got %+v, %v", r, err)
		}
		w.isOn(onStandard, "a b")
		w.isForgotten()
	})
}

func TestAKillWhileANodeIsPutBack(t *testing.T) {
	sweep(t, "a", func(w *world) { w.faultOnceReleased(w.machine("a"), report.RuleFalseMount) }, of(move.Apply), func(t *testing.T, w *world) {
		w.fail(options(move.Resume), "false-mount", Failed, "a:failed")
		w.isOn(onK0s, "a")
	})
}

// Each write in turn is made, but its answer is lost, and the server stays away for longer than the lock lasts.
func TestTheAPIServerMayGoAtAnyWrite(t *testing.T) {
	t.Parallel()
	for at, over := 1, false; !over && !t.Failed(); at++ {
		inWorld(t, "a", func(t *testing.T, w *world) {
			w.awayAt = at
			r, err := w.try(options(move.Apply), -1)
			if over = len(w.writes) < at; len(w.moves) == 0 && w.stored[configMaps+"/"+orderName] == "" {
				if err == nil && !r.Broken() || r != nil && r.Changed {
					t.Errorf("a plan that was cut off at write %d gives %+v, %v", at, r, err)
				}
				return
			} else if err != nil {
				t.Fatalf("after write %d, %s: %v", at, w.writes[at-1], err)
			}
			w.want(r, Applied, "a:moved")
			w.isOn(onStandard, "a")
		})
	}
}

func TestTheFirstFailureStopsAndThatNodeIsPutBack(t *testing.T) {
	for text, spoil := range map[string]func(*world, *machine){
		"at the step move: no healthy kubelet": func(_ *world, n *machine) {
			n.failsAt = map[errand.Action]string{errand.Apply: "no healthy kubelet"}
		},
		"at the step drivers-off: a volume is still mounted": func(_ *world, n *machine) {
			n.failsAt = map[errand.Action]string{errand.Unmounted: "a volume is still mounted"}
		},
		// The CSINode still lists the driver, and its pod is Ready.
		"at the step drivers-on: timed out after 2m0s: the CSI driver disk.test has not registered": func(_ *world, n *machine) { n.deafOn = standard },
		"at the step drivers-on: doctor finds: it is same-path": func(_ *world, n *machine) {
			n.faultOn = map[string]report.Rule{standard: report.RuleSamePath}
		},
		"at the step doctor: doctor finds: it is false-mount": func(w *world, n *machine) { w.faultOnceReleased(n, report.RuleFalseMount) },
		"2 of the node's 3 plugins listen": func(w *world, n *machine) {
			w.makers, n.socketsOn = append(w.makers, &maker{"DaemonSet", "dra", draFor(k0s)}), map[string]int{k0s: 3, standard: 2}
			w.settle()
		},
		"disruption budget": func(w *world, n *machine) {
			w.onTick = func() {
				if n.cordoned {
					w.mayBeAway = 0
				}
			}
		},
		"at the step check: it is space": func(w *world, n *machine) {
			w.onTick = func() {
				if len(w.moves) > 0 {
					n.refusal = report.RuleSpace
				}
			}
		},
		"at the step ready: timed out after 2m0s: reroot's agent has not published": func(w *world, n *machine) {
			w.onTick = func() { n.published = k0s }
		},
		"the node offers no " + widget: func(w *world, n *machine) {
			w.onTick = func() {
				if n.at == onStandard {
					n.widgets = 0
				}
			}
		},
		"has not got its volumes": func(w *world, n *machine) {
			w.onTick = func() {
				for _, p := range w.pods {
					if n.at == onStandard && p.home == n && p.is("store") && p.DeletionTimestamp == nil {
						p.since = w.ticks
					}
				}
			}
		},
	} {
		t.Run(text, func(t *testing.T) {
			inWorld(t, "a b c", func(t *testing.T, w *world) {
				b := w.machine("b")
				spoil(w, b)
				if r := w.fail(options(move.Apply), text, Failed, "a:moved b:failed c:waiting"); !r.Changed || r.Next != nil {
					t.Errorf("got %+v", r)
				} else {
					finds(t, r, report.RuleMoveFailed, report.Error, "node b", text)
				}
				w.isOn(onK0s, "b c")
				finds(t, w.do(status(), Failed, "a:moved b:failed c:waiting"), report.RuleMoveFailed, report.Error, "node b", text)

				b.socketsOn, b.failsAt, b.deafOn, b.faultOn, b.refusal, w.onTick, w.mayBeAway = nil, nil, "", nil, report.Rule{}, nil, 1
				if r := w.do(options(move.Resume), Applied, "a:moved b:moved c:moved"); r.Broken() {
					t.Error(textOf(r))
				}
				w.isOn(onStandard, "a b c")
			})
		})
	}
}

// faultOnceReleased gives a node a fault that shows only when pods run on its new root.
func (w *world) faultOnceReleased(n *machine, rule report.Rule) {
	w.onTick = func() {
		if n.at == onStandard && !n.cordoned {
			n.faultOn = map[string]report.Rule{standard: rule}
		}
	}
}

func TestNoPodLeavesANodeWithStrandedData(t *testing.T) {
	inWorld(t, "a b", func(t *testing.T, w *world) {
		a := w.machine("a")
		w.faultOnceReleased(a, report.RuleStrandedData)
		finds(t, w.fail(options(move.Apply), "node a is left at the step check", Applying, "a:rolling-back b:waiting"), report.RuleStrandedData, report.Error, "node a")
		w.isOn(onStandard, "a")
		a.faultOn, w.onTick = nil, nil
		w.do(options(move.Resume), Applied, "a:moved b:moved")
	})
}

func TestAnEarlierFaultIsNoFailure(t *testing.T) {
	inWorld(t, "a", func(t *testing.T, w *world) {
		w.machine("a").faultOn = map[string]report.Rule{k0s: report.RuleHungMount, standard: report.RuleHungMount}
		finds(t, w.do(options(move.Apply), Applied, "a:moved"), report.RuleHungMount, report.Warning, "as before the move")
	})
}

// Its Job could start at any time, so the node must not be given back.
func TestANodeThatNeverAnswersStaysFenced(t *testing.T) {
	inWorld(t, "a b", func(t *testing.T, w *world) {
		a := w.machine("a")
		w.killAt(options(move.Apply), "a", layouts.Moving)
		a.silent = true
		w.fail(options(move.Resume), "node a is left at the step move", Applying, "a:moving b:waiting")
		w.fail(options(move.Rollback), "has not ended", RollingBack, "a:moving b:unchanged")
		w.fail(options(move.Finish), "in the middle of its move", "", "")
		finds(t, w.do(status(), RollingBack, ""), report.RuleFencedNode, report.Error, "node a", "fenced and cordoned", "--rollback", "kubectl uncordon a")
		if !w.fenceHolds("a") {
			t.Error("the fence is gone")
		}
		a.silent = false
		w.do(options(move.Resume), RolledBack, "a:rolled-back b:unchanged")
		w.isOn(onK0s, "a b")
	})
}

func TestWhatANodeFailedToDoIsAskedForAfresh(t *testing.T) {
	for action, end := range map[move.Action]State{move.Rollback: RolledBack, move.Finish: Finished} {
		inWorld(t, "a", func(t *testing.T, w *world) {
			applied(w)
			w.machine("a").failsAt = map[errand.Action]string{errand.Rollback: "the disk is full", errand.Finish: "the disk is full"}
			if r := w.fail(options(action), "the disk is full", "", ""); !r.Pending {
				t.Error(textOf(r))
			}
			w.machine("a").failsAt = nil
			w.do(options(move.Resume), end, "")
			w.isForgotten()
		})
	}
}

func TestAFinishThatCouldMakeNoJobChangesNothing(t *testing.T) {
	inWorld(t, "a", func(t *testing.T, w *world) {
		applied(w)
		w.forbidden, w.writes = "/namespaces/kube-system/jobs", nil
		o := options(move.Finish)
		if w.fail(o, "give another --namespace", "", ""); w.writes != nil {
			t.Errorf("it wrote %q", w.writes)
		}
		o.Namespace = "other"
		w.do(o, Finished, "a:finished")
	})
}

func TestALostAnswerIsFetchedAgain(t *testing.T) {
	inWorld(t, "a", func(t *testing.T, w *world) {
		w.onTick = func() {
			for _, p := range w.pods {
				if name := p.Labels[layouts.MoveMark]; name != "" && p.Status.Phase == corev1.PodSucceeded {
					w.stored["/apis/batch/v1/namespaces/kube-system/jobs/"+name] = `{"status": {"conditions": [{"type": "Complete", "status": "True"}]}}`
					p.log, w.onTick = "unable to retrieve container logs", nil
				}
			}
		}
		if w.do(options(move.Apply), Applied, "a:moved"); len(w.moves) != 1 || w.onTick != nil {
			t.Errorf("the moves were %q", w.moves)
		}
	})
}

func TestADriverThatIsPutBackWaitsAtTheFence(t *testing.T) {
	inWorld(t, "a", func(t *testing.T, w *world) {
		a, puts := w.machine("a"), 0
		// A webhook's replica that is behind makes pods for the old root, even once the Node shows the new one.
		w.onTick = func() {
			for _, p := range w.pods {
				if p.is("driver") && p.Spec.NodeName == "" && p.root() == standard && puts < 3 {
					p.Spec.Volumes, p.Spec.Containers, p.Annotations = driverFor(k0s).Spec.Volumes, driverFor(k0s).Spec.Containers, nil
					puts++
				}
			}
		}
		if w.do(options(move.Apply), Applied, "a:moved"); puts != 3 || !a.registered {
			t.Errorf("the driver was put back %d times", puts)
		}
	})
}

func TestAWaitingWorkloadThatWasFixedForTheOldRootIsMadeAgain(t *testing.T) {
	inWorld(t, "a", func(t *testing.T, w *world) {
		w.makers = append(w.makers, &maker{"StatefulSet", "dra", draFor(standard)})
		w.settle()
		applied(w)
		w.isOn(onStandard, "a")
		for _, p := range w.pods {
			if p.is("dra") && p.root() != standard {
				t.Errorf("%s runs for %s", p.Name, p.root())
			}
		}
	})
}

func TestWithNoWebhookAWrongDriverTurnsTheNodeBack(t *testing.T) {
	inWorld(t, "a", func(t *testing.T, w *world) {
		w.killAt(options(move.Apply), "a", layouts.Ready)
		w.uninstall()
		w.fail(options(move.Resume), "DaemonSet apps/driver is wrong for /var/lib/kubelet", Failed, "a:failed")
		w.isOn(onK0s, "a")
	})
}

func TestAStockDriverNeedsNoWebhook(t *testing.T) {
	inWorld(t, "a b", func(t *testing.T, w *world) {
		w.uninstall()
		for _, name := range []string{"driver", "store", "logger"} {
			w.remove(name)
		}
		w.makers = append(w.makers, &maker{"DaemonSet", "driver", driverFor(standard)})
		for _, n := range w.nodes {
			n.listed, n.registered = false, false
		}
		w.settle()
		if r := w.do(options(move.Apply), Applied, "a:moved b:moved"); slices.Contains(commands(r), "reroot uninstall") {
			t.Error(textOf(r))
		}
		w.isOn(onStandard, "a b")
		// It works now, and would not on the old root.
		finds(t, w.do(options(move.Rollback), Refused, ""), report.RuleCannotFollow, report.Error, "wrong for "+k0s, "reroot install --image reroot")
		w.isOn(onStandard, "a b")
	})
}

func TestControllersGoLastAndAlone(t *testing.T) {
	inWorld(t, "a b c d e", func(t *testing.T, w *world) {
		w.machine("a").controller, w.machine("c").labels["node-role.kubernetes.io/control-plane"] = true, ""
		o := options(move.Apply)
		o.Parallel, w.atOnce, w.mayBeAway = 2, 2, 5
		w.do(o, Applied, "")
		if w.isOn(onStandard, "a b c d e"); !slices.Equal(w.moves[3:], []string{"a", "c"}) || w.mostUnderWay != 2 {
			t.Errorf("the order was %q, with at most %d at once", w.moves, w.mostUnderWay)
		}
	})
}

func TestNoNodeBeginsWhileAnotherIsPutBack(t *testing.T) {
	inWorld(t, "a b c d", func(t *testing.T, w *world) {
		a, b := w.machine("a"), w.machine("b")
		o := options(move.Apply)
		o.Parallel, w.atOnce, w.mayBeAway = 2, 2, 4
		a.faultOn = map[string]report.Rule{standard: report.RuleSamePath}
		// b arrives after a has turned, and before it is back.
		w.onTick = func() {
			ofA, _ := layouts.DecodeMove(a.annotations[layouts.MoveMark])
			ofB, _ := layouts.DecodeMove(b.annotations[layouts.MoveMark])
			a.silent, b.silent = ofA.Back && ofB.Phase != layouts.Moved, !ofA.Back
		}
		w.fail(o, "same-path", Failed, "a:failed b:moved c:waiting d:waiting")
	})
}

func TestNoPodGoesWhileABudgetHoldsAnother(t *testing.T) {
	inWorld(t, "a", func(t *testing.T, w *world) {
		w.killAt(options(move.Apply), "a", layouts.Fence)
		w.mayBeAway = 0
		if w.fail(options(move.Resume), "disruption budget", Failed, "a:failed"); w.evicted != nil {
			t.Errorf("these were evicted: %q", w.evicted)
		}
	})
}

func TestABudgetHoldsBackParallelNodes(t *testing.T) {
	inWorld(t, "a b c", func(t *testing.T, w *world) {
		o := options(move.Apply)
		o.Parallel, w.atOnce = 3, 3
		if w.do(o, Applied, "a:moved b:moved c:moved"); !strings.Contains(fmt.Sprint(o.Log), ": waiting: evicting pod apps/store") {
			t.Error(o.Log)
		}
		w.isOn(onStandard, "a b c")
	})
}

func TestASelectorMovesSomeNodesFirst(t *testing.T) {
	inWorld(t, "a b c", func(t *testing.T, w *world) {
		o := options(move.Apply)
		o.Selector = "name=x"
		w.fail(o, "no node matches", "", "")
		o.Selector = "name=b"
		// The installer's file and the manifests are still right for the others.
		if got := commands(w.do(o, Applied, "b:moved")); len(got) != 2 || got[0] != "reroot move --cluster --root /var/lib/kubelet --keep-data --image reroot --apply" {
			t.Errorf("what is left is %q", got)
		}
		w.isOn(onK0s, "a c")
		other := options(move.Apply)
		other.Root = "/data/kubelet"
		w.fail(other, "the earlier move with --root /var/lib/kubelet --keep-data is not finished", "", "")
		w.do(options(move.Apply), Applied, "a:moved b:moved c:moved")
		o = options(move.Rollback)
		o.Selector = "name=c"
		w.do(o, RollingBack, "a:moved b:moved c:rolled-back")
		w.do(options(move.Rollback), RolledBack, "a:rolled-back b:rolled-back c:unchanged")
		w.isForgotten()
	})
}

func TestNodesThatCannotMoveAreSkipped(t *testing.T) {
	inWorld(t, "a b c d e", func(t *testing.T, w *world) {
		w.machine("a").unfit, w.machine("b").labels["kubernetes.io/os"] = "it has no systemd", "windows"
		w.machine("c").ready, w.machine("d").ready = corev1.ConditionUnknown, corev1.ConditionFalse
		r := w.do(options(move.Apply), Applied, "a:skipped b:skipped c:skipped d:skipped e:moved")
		for _, why := range []string{"no systemd", "Windows", "is down", "not Ready"} {
			finds(t, r, report.RuleSkippedNode, report.Warning, why)
		}
		if !r.Broken() || slices.Contains(commands(r), "reroot uninstall") {
			t.Error(textOf(r))
		}
		w.machine("e").ready = corev1.ConditionUnknown
		if r := w.do(options(move.Finish), Finishing, ""); !r.Broken() || !r.Pending || w.machine("e").journal == nil {
			t.Error(textOf(r))
		}
	})
}

func TestACordonThatWasThereStays(t *testing.T) {
	inWorld(t, "a b", func(t *testing.T, w *world) {
		a := w.machine("a")
		a.cordoned, a.labels["cordoned"], w.mayBeAway = true, "true", 2
		finds(t, w.do(options(move.Apply), Applied, "a:moved b:moved"), report.RuleNotChecked, report.Warning, "StatefulSet apps/store", "no node")
		w.isOn(onStandard, "a b")
	})
}

func TestAFenceThatWasLiftedByHandIsRaisedAgain(t *testing.T) {
	inWorld(t, "a", func(t *testing.T, w *world) {
		w.killAt(options(move.Apply), "a", layouts.DriversOff)
		delete(w.stored, layouts.FenceBindings+"/"+layouts.FenceName("a"))
		w.machine("a").cordoned = false
		w.settle()
		w.do(options(move.Resume), Applied, "a:moved")
		w.isOn(onStandard, "a")
	})
}

func TestAFenceWithNoRecordIsNamedAndLifted(t *testing.T) {
	inWorld(t, "a", func(t *testing.T, w *world) {
		w.killAt(options(move.Apply), "a", layouts.Evict)
		a := w.machine("a")
		a.annotations, a.cordoned, a.labels["tampered"] = map[string]string{}, false, "true"
		finds(t, w.do(status(), Applying, ""), report.RuleFencedNode, report.Error, "no move is under way", "kubectl delete --ignore-not-found")
		w.do(options(move.Rollback), RolledBack, "")
		w.isOn(onK0s, "a")
	})
}

func TestANodeThatWasChangedByHand(t *testing.T) {
	inWorld(t, "a b", func(t *testing.T, w *world) {
		applied(w)
		a := w.machine("a")
		a.journal = nil
		finds(t, w.do(options(move.Rollback), Refused, "a:refused b:planned"), report.RuleMoveFailed, report.Error, "no move to undo", "kubectl annotate node a reroot/move-")
		delete(a.annotations, layouts.MoveMark)
		w.do(options(move.Rollback), RolledBack, "a:unchanged b:rolled-back")

		a.journal = &onK0s
		finds(t, w.do(options(move.Plan), Planned, "a:unchanged b:planned"), report.RuleNotChecked, report.Warning, "node a", "a move of its own")
	})
}

func TestACopyEvictsAllThatCanGoElsewhere(t *testing.T) {
	big := move.Place{Root: k0s, Data: "/mnt/big/kubelet"}
	o := options(move.Apply)
	o.Root, o.KeepData, o.Data = "", false, big.Data
	inWorld(t, "a b", func(t *testing.T, w *world) {
		// Both of the webhook's replicas are on b by its turn, and no budget covers them.
		if r := w.do(o, Applied, "a:moved b:moved"); !slices.Contains(w.evicted, "bystander@a") || !slices.Contains(w.evicted, "webhook@b") || len(r.Next) != 1 {
			t.Errorf("these were evicted: %q\n%s", w.evicted, textOf(r))
		}
		w.isOn(big, "a b")
	})
	inWorld(t, "a", func(t *testing.T, w *world) {
		finds(t, w.do(o, Applied, "a:moved"), report.RuleInterrupts, report.Warning, "webhook")
		if len(w.evicted) != 4 {
			t.Errorf("these were evicted: %q", w.evicted)
		}
	})
}

func TestACopyWaitsForTheControlPlanesPods(t *testing.T) {
	o := options(move.Apply)
	o.KeepData = false
	inWorld(t, "a", func(t *testing.T, w *world) {
		server := w.addBare("apiserver", "a", plainSpec)
		server.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "hash"}
		w.onTick = func() {
			if server.Status.Conditions[0].Status = corev1.ConditionTrue; w.machine("a").at != onK0s {
				server.Status.Conditions[0].Status = corev1.ConditionFalse
			}
		}
		w.fail(o, "Pod apps/apiserver has no Ready pod", Failed, "a:failed")
	})
}

func TestTwoRunsExcludeEachOther(t *testing.T) {
	inWorld(t, "a b", func(t *testing.T, w *world) {
		first := make(chan error)
		go func() {
			_, err := w.try(options(move.Apply), -1)
			first <- err
		}()
		time.Sleep(5 * time.Second)
		for _, action := range []move.Action{move.Apply, move.Rollback, move.Finish} {
			w.fail(options(action), "another run is moving this cluster", "", "")
		}
		w.do(status(), Applying, "a:moving b:waiting")
		if err := <-first; err != nil {
			t.Error(err)
		}
		w.isOn(onStandard, "a b")
	})
}

// A laptop wakes up after another run has taken over, and undone its work.
func TestARunThatWasCutOffWritesNothingMore(t *testing.T) {
	for cut := time.Second; cut < 20*time.Second; cut += 1700 * time.Millisecond {
		inWorld(t, "a b", func(t *testing.T, w *world) {
			l, first := &line{world: w, lives: -1}, make(chan error)
			go func() {
				o := options(move.Apply)
				o.Timeout = time.Hour
				_, err := Run(t.Context(), l.client(), o)
				first <- err
			}()
			time.Sleep(cut)
			w.mu.Lock()
			l.cutUntil = time.Now().Add(3 * time.Minute)
			w.mu.Unlock()
			w.do(options(move.Rollback), RolledBack, "")
			before := len(w.writes)
			if err := <-first; err == nil || !strings.Contains(err.Error(), "taken over") || len(w.writes) != before {
				t.Errorf("the first run ends with %v, after %q", err, w.writes[before:])
			}
			w.isOn(onK0s, "a b")
		})
	}
}

func TestStoredFormats(t *testing.T) {
	const order = `{"version":1,"root":"/var/lib/kubelet","keepData":true,"image":"reroot","namespace":"kube-system","goal":"applied"}`
	const record = `{"version":1,"id":"abc234","phase":"drivers-on","from":{"root":"/var/lib/k0s/kubelet","data":"/var/lib/k0s/kubelet"},` +
		`"to":{"root":"/var/lib/kubelet","data":"/var/lib/k0s/kubelet"},"cordoned":true,"before":{"addOns":["DaemonSet apps/device","DaemonSet apps/driver"],` +
		`"workloads":["DaemonSet apps/logger","StatefulSet apps/store"],"drivers":["disk.test"],"devices":["vendor.test/widget"]}}`
	inWorld(t, "a", func(t *testing.T, w *world) {
		w.killAt(options(move.Apply), "a", layouts.DriversOn)
		a, at := w.machine("a"), configMaps+"/"+orderName
		got := regexp.MustCompile(`"id":"\w+"`).ReplaceAllString(a.annotations[layouts.MoveMark], `"id":"abc234"`)
		if stored := decode[corev1.ConfigMap]([]byte(w.stored[at])).Data[orderKey]; stored != order || got != record {
			t.Errorf("version 1 must stay as it is, and is now\n%s\n%s", stored, got)
		}
		store := func(order, record string) {
			if delete(w.stored, at); order != "" {
				w.stored[at] = fmt.Sprintf(`{"data": {%q: %q}}`, orderKey, order)
			}
			a.annotations[layouts.MoveMark] = record
		}
		for _, bad := range [][3]string{
			{`{"version":3,"root":7}`, record, "has version 3"}, {`{"version":1}`, record, "is damaged"}, {"", record, "is gone"},
			{order, `{"version":3,"phase":7}`, "has version 3"}, {order, "{", "malformed"},
			{order, strings.Replace(record, "abc234", "../x", 1), "lacks"}, {order, strings.Replace(record, "drivers-on", "later", 1), "does not know"},
		} {
			store(bad[0], bad[1])
			before := len(w.writes)
			if w.fail(options(move.Resume), bad[2], "", ""); len(w.writes) != before {
				t.Errorf("%q leads to %q", bad, w.writes[before:])
			}
		}
		store("", record)
		w.do(options(move.Apply), Applied, "a:moved")
		w.isOn(onStandard, "a")
	})
}
