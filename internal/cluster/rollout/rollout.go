// Package rollout moves the kubelet's root, the runtime's data or the pods' logs on every node of a running cluster.
//
// Call [Run], and print its [Result] with [Result.Text]. The move of each node is
// that of package move, which a Job hands to the node's systemd through package errand.
// This package only gets pods out of its way, and brings them back.
//
// # Invariants
//
// These hold after every single write, and so when a run dies at any instant.
//
//  1. The cluster holds all that another run needs, to go on or to go back.
//  2. At most one run writes.
//  3. A node's record tells of every fence, cordon and early copy of reroot's on it.
//  4. No CSI volume loses its driver, and no pod that uses one starts on a node
//     before the drivers have registered for the root that the node has.
//  5. Behind a fence no pod starts that has not been judged against the node's root.
//  6. A running pod ends only by an eviction, and only if the move needs that. None
//     is evicted from a node on which data is stranded, since that would destroy it.
//  7. A node is asked for one thing at a time, and for each thing once.
//  8. After a failure no further node begins, and the node that failed is put back.
//
// # The order of steps
//
// By 2, the lock comes first, and the client sends no write unless that was lately renewed.
//
// By 1, the order is stored before any node is touched, and deleted after the last
// record. A record names the step to take next, so a run may die between a step and
// its record. Every step therefore looks at the cluster, and does only what is missing.
//
// An early copy may take hours, so it comes first, and by 6 the node is asked again after
// it. By 3, the record is written before that copy and the fence, names the cordon in the
// write that makes it, and outlasts all three. A copy that no move took up is deleted
// last, when the node has its pods again.
//
// A cordon does not stop a DaemonSet, so by 4 and 5 the fence is an admission policy,
// and is seen to work before any pod is evicted. By 4, volumes' users go first, the
// node says when their volumes are unmounted, and only then do the add-ons go.
//
// Their replacements are made at once, for the old root, and wait at the fence. So by 5
// the run itself lets each one through, once the Node shows the new root and the pod
// is right for it, and has the others made again. By 4, the fence is lifted last.
//
// By 7, a Job is named after the record's ID, under which the node keeps its answer,
// and a node turns back only when that answer is in. The way back is the same list
// of steps, entered at the first one that has something to undo.
package rollout

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reroot-project/reroot/internal/catalog"
	"github.com/reroot-project/reroot/internal/cluster/doctor"
	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/node/move"
	"github.com/reroot-project/reroot/internal/report"
)

// DefaultNamespace allows privileged pods in nearly every cluster.
const DefaultNamespace = "kube-system"

// Options say what to move where.
type Options struct {
	// Action is as for one node. Plan with no directory tells where each node stands.
	Action move.Action
	// What Order leaves out is taken from the stored one, if the action goes on with that.
	Order
	// Parallel is how many nodes move at once. Controllers go alone.
	Parallel int
	// Timeout bounds each wait.
	Timeout time.Duration
	// Catalog is that of the installed webhook if nil, or else the built-in one.
	Catalog *catalog.Catalog
	// Log gets each step as it begins. If Terminal returns its size, that is a table which is drawn again.
	Log      io.Writer
	Terminal func() (width, height int)
}

// Validate finds the faults in options that show without a cluster.
func (o Options) Validate() error {
	if _, err := labels.Parse(o.Selector); err != nil {
		return report.WithHint(fmt.Errorf("--selector: %w", err), "write it as for kubectl, such as pool=storage")
	}
	switch {
	case o.Namespace != "" && validation.IsDNS1123Label(o.Namespace) != nil:
		return fmt.Errorf("--namespace: %q is no name of a namespace", o.Namespace)
	case o.Image != "" && doctor.CheckImage(o.Image) != nil:
		return doctor.CheckImage(o.Image)
	case o.Parallel < 1:
		return fmt.Errorf("--parallel must be 1 or more, not %d", o.Parallel)
	case o.Action == move.Apply && !o.named():
		return report.WithHint(errors.New("there is nothing to apply"), "give --root, --data, --runtime-data or --log-data; --resume goes on with a move that has begun")
	}
	return move.Options{
		Action: o.Action, Root: o.Root, Data: o.Data, KeepData: o.KeepData, RuntimeData: o.RuntimeData, LogData: o.LogData, Timeout: o.Timeout,
	}.Validate()
}

// A run is one call of [Run].
type run struct {
	Options
	client *kube.Client
	// stored is the order in the cluster, or nil.
	stored *Order
	*cluster
	display *display
	// changed says that a node or the order has been written to. failed is set before a node is put back.
	changed, failed atomic.Bool
	// refused says that the plan has found an error.
	refused bool

	// replicas is held while one of the webhook's is evicted.
	replicas sync.Mutex

	mu       sync.Mutex
	findings findings
}

// Run does what o asks. A refusal is no error, but a result with error findings.
// A failure once the nodes are known returns both.
func Run(ctx context.Context, client *kube.Client, o Options) (*Result, error) {
	if err := o.Validate(); err != nil {
		return nil, err
	}
	r := &run{Options: o, client: client, findings: findings{}, display: &display{w: o.Log, size: o.Terminal}}
	if o.Action != move.Plan {
		held, err := acquire(ctx, client, r.display)
		if err != nil {
			return nil, err
		}
		defer held.release()
		ctx, r.client = held.ctx, held.client
	}
	if err := r.readOrder(ctx); err != nil {
		return nil, err
	}
	if err := r.readNodes(ctx); err != nil {
		return nil, err
	}
	var err error
	switch {
	case !r.named() && o.Action != move.Plan:
		err = r.liftStrayFences(ctx) // there is no move, and none was asked for
	case o.Action == move.Plan && !o.named():
		err = r.status(ctx)
	case r.Action == move.Finish:
		err = r.finish(ctx)
	default:
		err = r.move(ctx)
	}
	r.display.close()
	if ctx.Err() != nil && err != nil {
		err = context.Cause(ctx)
	}
	if err != nil && !r.changed.Load() {
		return nil, err
	}
	if r.stored != nil && report.Hints(err) == nil {
		err = report.WithHint(err, "go on with 'reroot move --cluster --resume', or back with 'reroot move --cluster --rollback'")
	}
	return r.result(!o.named() && o.Action == move.Plan), err
}

// move plans, and takes the nodes to their new places or back.
func (r *run) move(ctx context.Context) error {
	if err := r.readFacts(ctx); err != nil {
		return err
	}
	if r.Action == move.Plan {
		r.tellOfFences(ctx)
		return r.plan(ctx)
	}
	// A node that an earlier run left fenced does not wait for a plan. Each may hold a budget that another needs.
	begun := r.nodesWhere(func(n *node) bool { return n.record.UnderWay() && (n.selected || !r.back()) })
	if len(begun) > 0 {
		if err := r.storeOrder(ctx); err != nil {
			return err
		}
	}
	if err := r.liftStrayFences(ctx); err != nil {
		return err
	}
	if err := r.each(ctx, begun, len(begun), r.pass); err != nil {
		return err
	}
	if err := r.plan(ctx); err != nil || r.refused {
		return err
	}
	workers := r.nodesWhere(func(n *node) bool { return n.planned && !n.controller })
	controllers := r.nodesWhere(func(n *node) bool { return n.planned && n.controller })
	if r.display.expect(len(begun) + len(workers) + len(controllers)); len(workers)+len(controllers) > 0 || slices.ContainsFunc(r.nodes, (*node).moved) {
		if err := r.storeOrder(ctx); err != nil {
			return err
		}
	}
	if err := r.each(ctx, workers, r.Parallel, r.pass); err != nil {
		return err
	}
	if err := r.each(ctx, controllers, 1, r.pass); err != nil || !r.back() {
		return err
	}
	return r.forget(ctx)
}

// each holds invariant 8. It lets the nodes that have begun come to their ends.
func (r *run) each(ctx context.Context, nodes []*node, atOnce int, do func(context.Context, *node) error) error {
	var running errgroup.Group
	running.SetLimit(max(atOnce, 1))
	errs := make([]error, len(nodes))
	for i, n := range nodes {
		running.Go(func() error {
			if r.failed.Load() && !n.record.UnderWay() {
				return nil
			}
			if errs[i] = do(ctx, n); errs[i] != nil {
				r.failed.Store(true)
			}
			return nil
		})
	}
	_ = running.Wait() // errs has them all
	return errors.Join(errs...)
}

// forget drops the records of nodes that are where they began, and with the last record the order.
func (r *run) forget(ctx context.Context) error {
	for _, n := range r.nodesWhere(func(n *node) bool { return n.selected && n.record.Phase == layouts.RolledBack }) {
		if err := r.save(ctx, n, layouts.Move{}); err != nil {
			return err
		}
		n.ended = RolledBack
	}
	if slices.ContainsFunc(r.nodes, func(n *node) bool { return n.record.Phase != "" }) {
		return nil
	}
	if err := r.liftStrayFences(ctx); err != nil {
		return err
	}
	return r.deleteOrder(ctx)
}
