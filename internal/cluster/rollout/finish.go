package rollout

import (
	"context"
	"errors"
	"fmt"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/node/errand"
)

// finish deletes each moved node's old copy, and then its record.
func (r *run) finish(ctx context.Context) error {
	if begun := r.nodesWhere(func(n *node) bool { return n.record.UnderWay() }); len(begun) > 0 {
		return fmt.Errorf("node %s is in the middle of its move", begun[0].Name)
	}
	if err := r.mayMakeJob(ctx); err != nil {
		return err
	}
	if err := r.storeOrder(ctx); err != nil {
		return err
	}
	moved := r.nodesWhere(func(n *node) bool { return n.selected && n.moved() && !r.skip(n, n.unavailable()) })
	r.display.expect(len(moved))
	if err := r.each(ctx, moved, r.Parallel, r.finishNode); err != nil {
		return err
	}
	return r.forget(ctx)
}

// finishNode has a node delete its old copy. That stops no pod, and needs no fence.
func (r *run) finishNode(ctx context.Context, n *node) error {
	r.display.step(n.Name, string(layouts.Finishing), "deleting the old copy")
	m := n.record
	m.Phase = layouts.Finishing
	if err := r.save(ctx, n, m); err != nil {
		return err
	}
	var out errand.Outcome
	err := r.await(ctx, n, r.jobPatience(m), func(ctx context.Context) (err error) {
		out, err = r.answerTo(ctx, n, errand.Finish)
		return err
	})
	if err != nil {
		return fmt.Errorf("node %s has not finished: %w", n.Name, err)
	}
	r.passOn(n, out)
	if err := failureOf(out); err != nil {
		m.ID, n.reason = newID(), err.Error() // under the same ID the node would only repeat its answer
		return errors.Join(fmt.Errorf("node %s has not finished: %w", n.Name, err), r.save(ctx, n, m))
	}
	n.next = layouts.Move{From: m.From, To: m.To, Trees: m.Trees}
	if err := r.save(ctx, n, layouts.Move{}); err != nil {
		return err
	}
	n.ended = Finished
	r.display.end(n.Name, string(Finished), m.Goal())
	return nil
}
