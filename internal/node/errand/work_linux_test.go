package errand

import (
	"context"
	"errors"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/node/move"
	"github.com/reroot-project/reroot/internal/report"
)

// A fake is a node whose systemd runs the unit at once, and whose move is only a journal's state.
type fake struct {
	node
	t *testing.T
	// journal is "" if there is none.
	journal move.State
	// fails has the error of each action that stops halfway, with findings.
	fails    map[move.Action]error
	findings []report.Finding
	// cutIn is the number of changes after which the power is cut, or negative.
	cutIn int
	ran   []move.Action
	// given are the options of the last action that ran.
	given move.Options
}

var errCut = errors.New("the power was cut")

func newFake(t *testing.T) *fake {
	f := &fake{t: t, cutIn: -1, fails: map[move.Action]error{}}
	f.Dir = t.TempDir()
	f.program = path.Join(f.Dir, "program")
	if err := errors.Join(os.MkdirAll(f.Local(host.UnitDir), 0o755), os.Mkdir(f.Local("/run"), 0o755), os.MkdirAll(f.Local("/proc/1"), 0o755),
		os.WriteFile(f.Local("/proc/1/mountinfo"), []byte("1 1 8:1 / / rw - ext4 /dev/sda1 rw\n"), 0o600), os.WriteFile(f.program, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	f.Before, f.node.move = func(host.Op) error { return f.change() }, f.move
	f.systemctl = func(ctx context.Context, args ...string) (string, error) {
		if args[0] == "start" {
			_ = f.work(ctx) // systemctl does not wait for it
		}
		return "inactive", nil
	}
	return f
}

func (f *fake) change() error {
	if f.cutIn == 0 {
		return errCut
	}
	f.cutIn--
	return nil
}

func (f *fake) move(_ context.Context, o move.Options) (*move.Result, error) {
	result := &move.Result{State: move.Unchanged, Findings: f.findings}
	if f.journal != "" {
		result.State, result.To.Root = f.journal, "/new"
	}
	action := o.Action
	if action == move.Resume {
		action = map[move.State]move.Action{move.Applying: move.Apply, move.RollingBack: move.Rollback}[f.journal]
	}
	if action == move.Plan || action == move.Apply && f.journal == move.Applied || action == move.Rollback && f.journal == "" {
		return result, nil
	}
	if err := f.change(); err != nil {
		return nil, err
	}
	f.ran, f.given = append(f.ran, o.Action), o
	states := map[move.Action][3]move.State{
		move.Prepare: {move.Prepared, move.Prepared, move.Prepared}, move.Apply: {move.Applying, move.Applied, move.Applied}, move.Rollback: {move.RollingBack, "", move.RolledBack},
	}[action]
	f.journal, result.State = states[0], states[0]
	if err := errors.Join(f.change(), f.fails[action]); err != nil {
		return result, err
	}
	f.journal, result.State = states[1], states[2]
	return result, nil
}

func (f *fake) has(file string) bool {
	_, err := os.Lstat(f.Local(file))
	return err == nil
}

func (f *fake) boot() {
	if f.cutIn = -1; f.has(bootLink) && f.has(unitPath) && f.has(programPath) {
		_ = f.work(f.t.Context()) // the journal tells how it went
	}
}

func (f *fake) ask(id string, action Action) Outcome {
	return f.handOver(f.t.Context(), Request{Version: Version, ID: id, Action: action, Root: "/new", Timeout: time.Minute})
}

func (f *fake) want(o Outcome, state move.State, failure string) {
	f.t.Helper()
	if o.Result == nil || o.Result.State != state || (o.Error == "") != (failure == "") || !strings.Contains(o.Error, failure) {
		f.t.Errorf("got %+v with %+v, want %s and the error %q", o, o.Result, state, failure)
	}
}

func TestAnIDIsOneAttempt(t *testing.T) {
	f := newFake(t)
	f.fails[move.Apply] = errors.New("disk full")
	f.want(f.ask("first", Apply), move.RolledBack, "disk full; the move was rolled back")
	delete(f.fails, move.Apply)
	f.want(f.ask("first", Apply), move.RolledBack, "disk full")
	f.want(f.ask("second", Apply), move.Applied, "")
	if want := []move.Action{move.Apply, move.Rollback, move.Apply}; !slices.Equal(f.ran, want) {
		t.Errorf("the actions were %v, want %v", f.ran, want)
	}
	if slices.ContainsFunc([]string{bootLink, unitPath, programPath}, f.has) {
		t.Error("the unit is left")
	}
}

func TestABootCompletesWhatWasBegunAndBeginsNothing(t *testing.T) {
	for action, from := range map[Action]move.State{Apply: "", Rollback: move.Applied, Discard: move.Prepared} {
		halfways := 0
		for cut := 0; ; cut++ {
			f := newFake(t)
			f.journal, f.cutIn = from, cut
			if f.ask("a", action); f.cutIn != 0 {
				break
			}
			before := f.journal
			f.boot()
			to := map[Action]move.State{Apply: move.Applied}[action]
			if before != from && before != to {
				halfways++
				before = to
			}
			if f.journal != before || f.has(bootLink) {
				t.Fatalf("%s cut after %d changes: a boot leaves the journal %q, want %q and no boot link", action, cut, f.journal, before)
			}
			if o := f.ask("a", action); o.Error != "" || f.journal != to {
				t.Fatalf("%s cut after %d changes: asking again gives %+v, and the journal %q", action, cut, o, f.journal)
			}
		}
		if halfways == 0 {
			t.Errorf("no cut left %s halfway", action)
		}
	}
}

func TestAnEarlyCopyNeverBecomesAMove(t *testing.T) {
	for cut := 0; ; cut++ {
		f := newFake(t)
		f.cutIn = cut
		f.ask("a", Prepare)
		over, before := f.cutIn != 0, len(f.ran)
		if f.boot(); len(f.ran) != before || f.has(bootLink) {
			t.Fatalf("cut after %d changes: the actions were %v, of which %d before the boot", cut, f.ran, before)
		}
		if f.want(f.ask("a", Prepare), move.Prepared, ""); slices.ContainsFunc(f.ran, func(a move.Action) bool { return a != move.Prepare }) {
			t.Fatalf("cut after %d changes: the actions were %v", cut, f.ran)
		}
		if over {
			break
		}
	}

	// Somebody takes the copy up by hand, and then the node reboots.
	f := newFake(t)
	if err := f.begin(record{Request: Request{Version: treesVersion, ID: "a", Action: Prepare}}); err != nil {
		t.Fatal(err)
	}
	f.journal = move.Applying
	if err := f.work(t.Context()); err != nil || f.ran != nil {
		t.Errorf("got %v after the actions %v", err, f.ran)
	}
}

func TestADiscardUndoesNoMove(t *testing.T) {
	f := newFake(t)
	f.want(f.ask("a", Discard), move.Unchanged, "")
	for _, state := range []move.State{move.Applying, move.Applied, move.Finishing} {
		f.journal = state
		if o := f.ask(string(state), Discard); !strings.Contains(o.Error, "more than an early copy") || o.Hints == nil || f.ran != nil {
			t.Errorf("in the state %s it gives %+v after the actions %v", state, o, f.ran)
		}
	}
}

func TestWhatAnOlderImageWouldIgnoreHasAnotherVersion(t *testing.T) {
	for _, c := range []struct {
		Request
		version int
	}{
		{Request{Action: Apply, Root: "/new", Data: "/data"}, 1}, {Request{Action: Apply, RuntimeData: "/images"}, 2},
		{Request{Action: Apply, LogData: "/logs"}, 2}, {Request{Action: Prepare, Data: "/data", RuntimeData: "/images", LogData: "/logs"}, 2},
	} {
		c.ID = "a"
		r, err := Parse(c.Encode())
		if err != nil || r.Version != c.version {
			t.Fatalf("%s gives %+v, %v", c.Encode(), r, err)
		}
		f := newFake(t)
		if f.handOver(t.Context(), r); f.given.Data != c.Data || f.given.RuntimeData != c.RuntimeData || f.given.LogData != c.LogData {
			t.Errorf("%s runs with %+v", c.Encode(), f.given)
		}
	}
	if _, err := Parse(`{"version": 3, "action": "plan"}`); err == nil || report.Hints(err) == nil {
		t.Errorf("a later version gives %v", err)
	}
}

func TestTheUnitStaysWhileTheKubeletIsHeld(t *testing.T) {
	f := newFake(t)
	f.fails[move.Apply], f.fails[move.Rollback] = errors.New("disk full"), errors.New("shutting down")
	f.want(f.ask("a", Apply), move.Applying, "disk full, and the rollback failed: shutting down")
	clear(f.fails)
	f.boot()
	f.want(f.ask("a", Apply), move.RolledBack, "disk full")
}

func TestStrandedDataIsNotBuried(t *testing.T) {
	f := newFake(t)
	f.fails[move.Apply], f.findings = errors.New("a check failed"), []report.Finding{{Rule: report.RuleStrandedData, Severity: report.Error}}
	f.want(f.ask("a", Apply), move.Applying, "a check failed")
	if f.boot(); slices.Contains(f.ran, move.Rollback) {
		t.Error("a rollback has started the kubelet")
	}
}

func TestAnotherMoveIsNotRolledBack(t *testing.T) {
	f := newFake(t)
	f.journal = move.Applied
	o := f.handOver(t.Context(), Request{Version: Version, ID: "a", Action: Rollback, Root: "/other"})
	if !strings.Contains(o.Error, "last move is another, to /new") || f.journal != move.Applied {
		t.Errorf("got %+v, and the journal %q", o, f.journal)
	}
}

func TestAUnitThatCannotRunIsReportedAndRemoved(t *testing.T) {
	f := newFake(t)
	f.systemctl = func(context.Context, ...string) (string, error) { return "failed", nil }
	if o := f.ask("a", Apply); !strings.Contains(o.Error, "ended with no outcome") || len(o.Hints) == 0 || f.has(unitPath) {
		t.Errorf("got %+v", o)
	}
}
