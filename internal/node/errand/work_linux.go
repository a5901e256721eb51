package errand

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/node/move"
	"github.com/reroot-project/reroot/internal/report"
)

// A node is its files, and the things that tests imitate.
type node struct {
	host.Host
	// program is the file that the unit gets a copy of.
	program   string
	systemctl func(context.Context, ...string) (string, error)
	move      func(context.Context, move.Options) (*move.Result, error)
}

func onThisNode(log io.Writer) node {
	return node{program: self, systemctl: host.Host{}.Systemctl, move: func(ctx context.Context, o move.Options) (*move.Result, error) {
		o.Log, o.Settle = log, 2*time.Second
		o.Connect = func() (*kube.Client, error) { return nil, errors.New("an errand has only the kubelet's credentials") }
		return move.Run(ctx, o)
	}}
}

func (r Request) options(action move.Action) move.Options {
	return move.Options{Action: action, Fenced: true, StopPods: true, Node: r.Node, Timeout: r.Timeout, Allowed: r.Allowed}
}

// act gives a request to the move.
func (n node) act(ctx context.Context, r Request) (*move.Result, error) {
	o := r.options(map[Action]move.Action{
		Plan: move.Plan, Prepare: move.Prepare, Discard: move.Rollback, Apply: move.Apply, PlanRollback: move.PlanRollback, Rollback: move.Rollback, Finish: move.Finish,
	}[r.Action])
	if r.Action == Plan || r.Action == Prepare || r.Action == Apply {
		o.Root, o.Data, o.KeepData, o.RuntimeData, o.LogData = r.Root, r.Data, r.KeepData, r.RuntimeData, r.LogData
		return n.move(ctx, o)
	}
	switch last, err := n.move(ctx, r.options(move.Plan)); {
	case err != nil:
		return nil, err
	case r.Action == Discard && !slices.Contains([]move.State{move.Unchanged, move.Prepared, move.RollingBack}, last.State):
		return nil, report.WithHint(fmt.Errorf("the node has more than an early copy: a move there is %s", last.State),
			"run 'reroot move --rollback' or 'reroot move --finish' on the node")
	case r.Root != "" && last.To.Root != "" && last.To.Root != path.Clean(r.Root):
		return nil, report.WithHint(fmt.Errorf("the node's last move is another, to %s", last.To), "run 'reroot move' on the node")
	}
	return n.move(ctx, o)
}

// Work is the unit's process. It fails, and so is started again, while a move is left halfway.
func Work(ctx context.Context, log io.Writer) error { return onThisNode(log).work(ctx) }

func (n node) work(ctx context.Context) error {
	rec, err := n.load()
	if err != nil {
		return err
	} else if rec.Request.ID == "" {
		return n.removeUnit(ctx)
	}
	r, again := rec.Request, rec.Begun
	var result *move.Result
	if again {
		if result, err = n.move(ctx, r.options(move.Plan)); err != nil {
			return err
		} else if !halfway(result) || r.Action == Prepare {
			return n.standDown(ctx, rec)
		}
		result, err = n.resume(ctx, r, result)
	} else {
		if err := n.begin(rec); err != nil {
			return err
		}
		result, err = n.act(ctx, r)
	}
	if result, err = n.settle(ctx, r, result, err); err == nil && again && result.State != ends[r.Action] {
		err = fmt.Errorf("the %s was cut short, and the node's move is now %s", r.Action, result.State)
		if rec.Outcome != nil && rec.Outcome.Error != "" {
			err = fmt.Errorf("%s; the node's move is now %s", rec.Outcome.Error, result.State)
		}
	}
	outcome := r.Outcome(result, err)
	if err := n.save(record{r, true, &outcome}); err != nil {
		return err
	}
	if halfway(result) {
		return err
	}
	return n.removeUnit(ctx)
}

var ends = map[Action]move.State{Discard: move.RolledBack, Apply: move.Applied, Rollback: move.RolledBack, Finish: move.Finished}

func halfway(r *move.Result) bool {
	return r != nil && slices.Contains([]move.State{move.Applying, move.RollingBack, move.Finishing}, r.State)
}

// begin records the start before the boot link is made, so that no boot finds an errand that is still to begin.
func (n node) begin(rec record) error {
	rec.Begun = true
	if err := n.save(rec); err != nil {
		return err
	}
	if err := n.MkdirAll(path.Dir(bootLink), 0o755); err != nil {
		return err
	}
	return n.Symlink(unitPath, bootLink)
}

// standDown ends a run that finds nothing halfway. An errand whose end is not on record is
// forgotten: a pod that still waits for it hands it over again.
func (n node) standDown(ctx context.Context, rec record) error {
	if rec.Outcome == nil {
		if err := n.Remove(recordPath); err != nil {
			return err
		}
	}
	return n.removeUnit(ctx)
}

// resume keeps trying while it cannot even begin, as when a boot has not mounted a disk yet.
func (n node) resume(ctx context.Context, r Request, last *move.Result) (result *move.Result, err error) {
	// The last try's error is the one to report.
	_ = wait.PollUntilContextTimeout(ctx, time.Second, r.Timeout, true, func(context.Context) (bool, error) {
		result, err = n.move(ctx, r.options(move.Resume))
		return result != nil, nil
	})
	return cmp.Or(result, last), err
}

// settle turns back a move that has failed halfway, since nobody is on the node to choose.
// Stranded data is the exception: starting the kubelet could bury it.
func (n node) settle(ctx context.Context, r Request, result *move.Result, failure error) (*move.Result, error) {
	if failure == nil || r.Action != Apply || result == nil || result.State != move.Applying ||
		slices.ContainsFunc(result.Findings, func(f report.Finding) bool {
			return f.Rule == report.RuleStrandedData && report.Broken([]report.Finding{f})
		}) {
		return result, failure
	}
	// An update of units has no journal, and the one that is there is of a move that succeeded.
	if last, err := n.move(ctx, r.options(move.Plan)); err != nil || !halfway(last) {
		return result, failure
	}
	back, err := n.move(ctx, r.options(move.Rollback))
	if err != nil || back.State != move.RolledBack {
		return result, fmt.Errorf("%w, and the rollback failed: %w", failure, cmp.Or(err, errors.New("it was refused")))
	}
	back.Findings = append(result.Findings, back.Findings...)
	return back, errors.New(failure.Error() + "; the move was rolled back") // its hints no longer hold
}
