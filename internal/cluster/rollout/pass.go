package rollout

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/node/errand"
	"github.com/reroot-project/reroot/internal/report"
)

// A step returns nil once it finds its work done, and until then what is missing. It is called again and again.
type step struct {
	phase layouts.Phase
	title string
	try   func(*pass, context.Context) error
}

// steps are all that happens to a node, on its way there and on its way back.
var steps = []step{
	{layouts.Prepare, "copying the bulk while pods still run", (*pass).prepare},
	{layouts.Check, "asking the node whether it can move", (*pass).check},
	{layouts.Fence, "keeping new pods off it", (*pass).fence},
	{layouts.Evict, "evicting the workloads that must go", (*pass).evict},
	{layouts.DriversOff, "waiting for volumes to be unmounted, and evicting the add-ons", (*pass).driversOff},
	{layouts.Moving, "running the move on the node", (*pass).moveRoot},
	{layouts.Ready, "waiting for the Node to be Ready with its root", (*pass).awaitNode},
	{layouts.DriversOn, "bringing the add-ons back, and waiting for them to register", (*pass).driversOn},
	{layouts.Release, "letting workloads return", (*pass).release},
	{layouts.Doctor, "waiting for them to start, and running doctor", (*pass).examine},
	{layouts.Discard, "deleting the early copy", (*pass).discard},
}

func stepAt(phase layouts.Phase) int {
	return slices.IndexFunc(steps, func(s step) bool { return s.phase == phase })
}

// hasJob reports whether a step hands the node an errand, whose answer must be in before the node can turn.
func hasJob(phase layouts.Phase) bool {
	return phase == layouts.Prepare || phase == layouts.Moving || phase == layouts.Discard
}

// A pass takes one node through the steps.
type pass struct {
	*run
	n *node
	// Move is the record as it is to be saved next.
	layouts.Move
	// began is when this run came to the present step, and unmounted and suspect what that has learnt since.
	began              time.Time
	unmounted, suspect bool
	// fenced says that this run has seen the fence hold, and evicting that it has seen the budgets allow a start.
	fenced, evicting bool
	// untouched says that the node has answered that it is where it set out from.
	untouched bool
}

func newID() string { return strings.ToLower(rand.Text()[:10]) }

// pass returns an error if the node has not arrived where the run wants it.
func (r *run) pass(ctx context.Context, n *node) error {
	p := &pass{run: r, n: n, Move: n.record}
	switch {
	case !p.UnderWay():
		p.Move, p.ID = n.next, newID()
	case stepAt(p.Phase) < 0:
		return report.WithHint(fmt.Errorf("node %s is at the step %q, which this reroot does not know", n.Name, p.Phase), "use the release of reroot that began the move")
	default:
		r.changed.Store(true) // a step may evict or bind before the next record is written
	}
	n.planned = false
	var failure error
	for announced := false; p.UnderWay(); {
		if r.back() && !p.Back && !hasJob(p.Phase) {
			p.turn()
			if err := r.save(ctx, n, p.Move); err != nil {
				return err
			}
			continue
		}
		if p.Back && !announced {
			r.display.step(n.Name, "back", "going back to "+p.From.String())
			announced = true
		}
		at := p.Phase
		switch err := p.take(ctx, steps[stepAt(at)]); {
		case err == nil:
			p.advance(at)
		case ctx.Err() != nil:
			return err
		case p.Back || hasJob(at) && !isFinal(err):
			if err := p.giveUp(ctx, err); err != nil {
				return errors.Join(failure, err)
			}
		default:
			p.Failure = p.describe(err)
			failure = report.WithHint(fmt.Errorf("node %s failed %s", n.Name, p.Failure),
				"remove the cause and run 'reroot move --cluster --resume', or take the other nodes back with 'reroot move --cluster --rollback'")
			if !r.back() { // if so, it was to go back anyway
				r.failed.Store(true)
				r.tellOfFailure(n, p.Failure)
			}
			r.display.step(n.Name, "failed", p.Failure)
			p.turn()
		}
		if err := r.save(ctx, n, p.Move); err != nil {
			return errors.Join(failure, err)
		}
	}
	return p.end(failure)
}

// take tries a step until it is done.
func (p *pass) take(ctx context.Context, s step) error {
	p.display.step(p.n.Name, string(s.phase), s.title)
	p.began, p.unmounted, p.suspect = time.Now(), false, false
	patience := p.Timeout
	if hasJob(s.phase) {
		patience = p.jobPatience(p.Move)
	}
	return p.await(ctx, p.n, patience, func(ctx context.Context) error { return s.try(p, ctx) })
}

// describe returns the failure of the present step. Its text may be a node's.
func (p *pass) describe(err error) string {
	return fmt.Sprintf("at the step %s: %.1000s", p.Phase, report.Printable(err.Error()))
}

// advance goes on from a step, unless that has chosen the next one itself.
func (p *pass) advance(from layouts.Phase) {
	switch next := stepAt(from) + 1; {
	case p.Phase != from:
	case next < len(steps) && (steps[next].phase != layouts.Discard || p.Back && p.Early):
		p.Phase = steps[next].phase
	default:
		p.rest()
	}
}

// rest ends the node's way, and keeps of its record only what is still of use.
func (p *pass) rest() {
	phase := layouts.Moved
	if p.Back {
		phase = layouts.RolledBack
	}
	p.Move = layouts.Move{ID: p.ID, Phase: phase, From: p.From, To: p.To, Trees: p.Trees, Failure: p.Failure}
}

// turn heads the node back, from the first step that has something to undo.
func (p *pass) turn() {
	switch p.Back = true; {
	case stepAt(p.Phase) <= stepAt(layouts.Check) && p.Early:
		p.Phase = layouts.Discard
	case p.Phase == layouts.Check:
		p.rest()
	case stepAt(p.Phase) < stepAt(layouts.Moving) || p.untouched:
		p.Phase = layouts.Ready
	default:
		p.Phase = layouts.Check
	}
}

// giveUp takes the failure of a step from which the node cannot turn. It returns nil if the node can go on all the same.
func (p *pass) giveUp(ctx context.Context, err error) error {
	if p.Phase == layouts.DriversOn || p.Phase == layouts.Doctor {
		// The node has its old root, and a pod whose driver is missing waits and says so. A fence would help nobody.
		p.tell(report.Finding{Rule: report.RuleMoveFailed, Severity: report.Error, Message: "the node has its earlier root again, but: " + err.Error(), Remedy: "reroot doctor --cluster"}, p.n.Name)
		p.advance(p.Phase)
		return nil
	}
	if hasJob(p.Phase) && isFinal(err) {
		// Under the same ID the node would only repeat its answer. If this fails, the next run gets here again.
		if p.removeJobs(ctx, p.ID, errand.Apply, errand.Rollback) == nil {
			p.ID = newID()
			_ = p.save(ctx, p.n, p.Move)
		}
	}
	p.n.reason = p.describe(err)
	if !p.n.record.UnderWay() {
		return fmt.Errorf("node %s cannot go back: it fails %s", p.n.Name, p.n.reason)
	}
	return report.WithHint(fmt.Errorf("node %s is left %s", p.n.Name, p.n.reason),
		"remove the cause and run 'reroot move --cluster --resume'; 'reroot doctor --cluster' tells how to free the node by hand")
}

// end notes where the node has come to rest.
func (p *pass) end(failure error) error {
	n := p.n
	switch p.Phase {
	case layouts.Moved:
		n.justMoved, n.Layout.Root = true, p.To.Root
		p.display.end(n.Name, string(Moved), p.Goal())
	case layouts.RolledBack:
		n.Layout.Root = p.From.Root
		p.display.end(n.Name, string(RolledBack), p.From.String())
	default:
		n.ended = Unchanged
		p.display.end(n.Name, string(Unchanged), "it is there already")
	}
	if p.back() {
		return nil // it was to go back anyway
	}
	return failure
}

// save stores a node's record, or for one with no Phase removes it. The cordon changes in the same write.
func (r *run) save(ctx context.Context, n *node, m layouts.Move) error {
	var text *string
	if m.Phase != "" {
		text = new(m.Encode())
	}
	patch := map[string]any{"metadata": kube.Metadata{Annotations: map[string]*string{layouts.MoveMark: text}}}
	if m.Cordoned || n.record.Cordoned {
		patch["spec"] = map[string]bool{"unschedulable": m.Cordoned}
	}
	r.changed.Store(true)
	err := r.persist(ctx, func(ctx context.Context) error {
		return gone(r.client.Patch(ctx, kube.NodePath(n.Name), types.MergePatchType, patch))
	})
	if err != nil {
		return fmt.Errorf("recording the progress of node %s: %w", n.Name, err)
	}
	n.record = m
	return nil
}

// gone makes it final that a Node is not found.
func gone(err error) error {
	if apierrors.IsNotFound(err) {
		return final{err}
	}
	return err
}
