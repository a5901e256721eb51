package move

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/detect"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// A mover carries out one journal.
type mover struct {
	host.Host
	opts    Options
	machine machine
	// node is the machine for planning and for chores, which no test imitates.
	node        realMachine
	journalPath string
	j           *journal
	result      Result
}

// A step is one change that can be repeated after a crash.
type step struct {
	name, title string
	run         func(context.Context) error
}

// errRefused stands for error findings that are in the result.
var errRefused = errors.New("a check failed")

// A deadEnd is a failure that trying again would not fix, so the move turns back by itself.
type deadEnd struct{ error }

func (d deadEnd) Unwrap() error { return d.error }

// Run does what opts ask on this node. A refusal is no error, but a result with
// error findings. A failure once a move has begun returns both.
func Run(ctx context.Context, opts Options) (*Result, error) {
	if err := opts.Validate(); err != nil {
		return nil, err
	}
	if err := onTheNode(); err != nil {
		return nil, err
	}
	if opts.Action.writes() {
		held, err := lock(lockPath)
		if err != nil {
			return nil, err
		}
		defer held.Close()
	}
	m := &mover{Host: opts.Host, opts: opts, journalPath: journalPath}
	m.node = realMachine{opts.Host, opts.Settle, podsOfNode(opts)}
	m.machine = m.node
	result, err := m.run(ctx)
	if errors.Is(err, host.ErrHung) && report.Hints(err) == nil {
		err = report.WithHint(err, detect.HungHint)
	} else if err == nil && !result.Pending {
		m.warnOfSharedRegistries()
	}
	return result, err
}

// warnOfSharedRegistries ends every run that leaves invariant 9 unmet.
func (m *mover) warnOfSharedRegistries() {
	isAlias := func(f report.Finding) bool { return f.Rule == report.RuleUnsafeAlias }
	if slices.ContainsFunc(m.result.Findings, isAlias) {
		return
	}
	v, err := m.View()
	var found []binds.Found
	if err == nil {
		found, err = binds.List(v)
	}
	if err != nil {
		m.tell(report.Warning, report.RuleNotChecked, "the binds of earlier moves were not checked: "+err.Error())
	}
	root, _ := m.machine.nextRoot() // of an unknown root nothing is said
	for _, b := range found {
		m.result.Findings = append(m.result.Findings, slices.DeleteFunc(b.Findings(v, root), func(f report.Finding) bool { return !isAlias(f) })...)
	}
}

func onTheNode() error {
	if os.Geteuid() != 0 {
		return report.WithHint(errors.New("move reads and changes the kubelet's files, which needs root"), "run it with sudo")
	}
	own, errOwn := os.Readlink("/proc/self/ns/mnt")
	init, errInit := os.Readlink("/proc/1/ns/mnt")
	// If the kernel will not say, systemctl still fails in a container.
	if errOwn == nil && errInit == nil && own != init {
		return report.WithHint(errors.New("this process does not see the node's own mounts"),
			"run it on the node itself, outside any container or sandbox")
	}
	return nil
}

func (m *mover) run(ctx context.Context) (*Result, error) {
	var err error
	if m.j, err = readJournal(m.journalPath); err != nil {
		return nil, err
	}
	m.result = Result{Version: report.Version, State: Unchanged, Findings: []report.Finding{}, undoing: m.opts.Action == Rollback || m.opts.Action == PlanRollback, unbinding: m.opts.Unbind}
	if m.j != nil {
		m.result.State = m.j.State
		m.j.allow(m.opts.Allowed)
	}
	if m.j != nil && m.opts.Action.writes() {
		if err := m.checkAnswering(); err != nil {
			return nil, err
		}
		if err := m.stampLate(ctx); err != nil {
			return nil, err
		}
	}
	switch action := m.opts.Action; {
	case m.opts.named() || m.opts.Unbind || action == Apply || action == Prepare:
		err = m.planAndApply(ctx)
	case m.j == nil || action == Plan || action == Resume && (m.j.State == Applied || m.j.State == Prepared):
	case m.result.undoing && m.j.State == Finishing:
		err = report.WithHint(errors.New("the old copy is partly deleted, so there is no way back"), "run 'reroot move --finish'")
	case action == PlanRollback:
		err = m.planRollback(ctx)
	case action == Rollback || action == Resume && m.j.State == RollingBack:
		err = m.rollBack(ctx, false)
	case action == Resume && m.j.State == Applying:
		err = m.resume(ctx)
	default:
		err = m.finish(ctx)
	}
	if errors.Is(err, errRefused) && !m.result.Changed {
		m.result.State, err = Refused, nil
	}
	if err != nil && !m.result.Changed {
		return nil, err
	}
	m.describe()
	return &m.result, m.withHint(err)
}

// withHint tells the way on from a failure.
func (m *mover) withHint(err error) error {
	if err == nil || m.result.State == RolledBack || report.Hints(err) != nil {
		return err
	}
	if m.j.chores != nil || m.j.State == Prepared {
		return report.WithHint(err, "fix the cause and run the same command again")
	}
	hint := "fix the cause and run 'reroot move --resume'"
	if m.j.State == Applying {
		hint += ", or go back with 'reroot move --rollback'"
	}
	if exists(m.j.Hold) {
		hint += "; until then the kubelet stays stopped"
	}
	return report.WithHint(err, "%s", hint)
}

// describe puts the journal in the result.
func (m *mover) describe() {
	j, r := m.j, &m.result
	if j == nil {
		return
	}
	r.Pending = !slices.Contains([]State{Applied, RolledBack, Finished, Unbound}, r.State)
	r.journalled = exists(m.journalPath)
	r.Installer, r.Service, r.From, r.To = j.Installer, j.Service, j.From.Place, j.To.Place
	r.StopsPods, r.Early = j.Quiet, j.some(isEarly)
	if r.Trees == nil && r.State != Refused {
		r.Trees = j.trees()
	}
	if r.State == Refused {
		return
	}
	steps, done := m.forward(), j.Done
	if j.State == RollingBack {
		steps, done = m.backward(), j.Undone
	}
	for _, s := range steps {
		r.Steps = append(r.Steps, Step{s.name, s.title, slices.Contains(done, s.name)})
	}
	for _, f := range slices.Concat(j.files(), j.Links) {
		shown := File{f.Path, "edit", string(f.After)}
		switch {
		case f.After == nil:
			shown.Action = "remove"
		case f.Link:
			shown.Action = "link"
		case f.Before == nil:
			shown.Action = "create"
		}
		if f.What != nil {
			shown.Content = strings.Join(f.What, "\n")
		}
		r.Files = append(r.Files, shown)
	}
}

// enter records a state. It also begins each resumed run: the last one may have
// died before its record was synced, and nothing may be built on that.
func (m *mover) enter(state State) error {
	m.j.State = state
	if err := m.save(m.j); err != nil {
		return err
	}
	m.result.State, m.result.Changed = state, true
	return nil
}

// begin writes a new journal, and carries it out.
func (m *mover) begin(ctx context.Context) error {
	if err := m.makeDir(path.Dir(m.journalPath), 0o700); err != nil {
		return err
	}
	return m.resume(ctx)
}

func (m *mover) resume(ctx context.Context) error {
	if m.holdBroken() {
		return report.WithHint(fmt.Errorf("%s was removed, so its service may have changed what was copied", m.j.lostHold()),
			"run 'reroot move --rollback'")
	}
	if err := m.disksPresent(fromOf, toOf); err != nil {
		return err
	}
	if err := m.checkMarks("mount the disk that was there, or run 'reroot move --rollback'"); err != nil {
		return err
	}
	if err := m.checkApart(); err != nil {
		return err
	}
	if !m.j.done(stepCopy) {
		if err := m.checkOldCopy("put it back, and run this again"); err != nil {
			return err
		}
	}
	if err := m.enter(Applying); err != nil {
		return err
	}
	if err := m.turnBackAtDeadEnd(ctx, m.runSteps(ctx, m.forward(), &m.j.Done)); err != nil {
		return err
	}
	return m.arrive(ctx)
}

// turnBackAtDeadEnd returns the failure of the steps, and first rolls back if it is a dead end.
func (m *mover) turnBackAtDeadEnd(ctx context.Context, err error) error {
	if _, ok := errors.AsType[deadEnd](err); !ok || ctx.Err() != nil {
		return err
	}
	m.sayf("%v; rolling back", err)
	if failed := m.rollBack(ctx, true); failed != nil {
		return fmt.Errorf("%w, and the rollback failed: %w", err, failed)
	}
	return fmt.Errorf("%w; the move was rolled back", err)
}

// arrive ends the steps of a move.
func (m *mover) arrive(ctx context.Context) error {
	switch j := m.j; {
	case j.unbinds():
		if err := m.enter(Finishing); err != nil {
			return err
		}
		return m.finish(ctx)
	case j.Earlier != nil:
		m.j = j.Earlier
		m.j.absorb(j)
	}
	return m.enter(Applied)
}

// doChores makes a change that needs no journal.
func (m *mover) doChores(ctx context.Context) error {
	m.result.State, m.result.Changed = Applying, true
	if err := m.runSteps(ctx, m.j.chores, &m.j.Done); err != nil {
		return err
	}
	if m.result.State = Applied; m.opts.Unbind {
		m.result.State = Unbound
	}
	return nil
}

// warnFirst logs what it would be too late to read afterwards.
func (m *mover) warnFirst() {
	for _, f := range m.result.Findings {
		if f.Rule == report.RuleStops || f.Rule == report.RuleInterrupts {
			m.sayf("%s", f.Message)
		}
	}
}

// runSteps is the one loop of a move and of its rollback.
func (m *mover) runSteps(ctx context.Context, steps []step, done *[]string) error {
	for i, s := range steps {
		if slices.Contains(*done, s.name) {
			continue
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		m.sayf("[%d/%d] %s", i+1, len(steps), s.title)
		if err := s.run(ctx); err != nil {
			return fmt.Errorf("step %s: %w", s.name, err)
		}
		*done = append(*done, s.name)
		if err := m.save(m.j); err != nil {
			return err
		}
	}
	return nil
}

func (m *mover) sayf(format string, args ...any) {
	// A lost line must not stop a move.
	_, _ = fmt.Fprintln(m.opts.Log, report.Printable(fmt.Sprintf(format, args...)))
}

func (m *mover) tell(severity report.Severity, rule report.Rule, message string, remedy ...string) {
	if f := finding(severity, rule, message, remedy...); !slices.Contains(m.result.Findings, f) {
		m.result.Findings = append(m.result.Findings, f)
	}
}

func finding(severity report.Severity, rule report.Rule, message string, remedy ...string) report.Finding {
	return report.Finding{Rule: rule, Severity: severity, Message: message, Remedy: strings.Join(remedy, "\n")}
}

// exists reports whether name is there. What cannot be looked at may be.
func exists(name string) bool {
	_, err := os.Lstat(name)
	return !errors.Is(err, os.ErrNotExist)
}
