package lab

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// A Result is what a finished command left.
type Result struct {
	Args           []string
	Stdout, Stderr string
	// Code is the exit status, or -1 after a signal.
	Code int
}

func (r Result) String() string {
	return fmt.Sprintf("%s: exit status %d\n%s%s", strings.Join(r.Args, " "), r.Code, r.Stdout, r.Stderr)
}

// Err is nil if the command succeeded. It suits [Until].
func (r Result) Err() error {
	if r.Code == 0 {
		return nil
	}
	return errors.New(r.String())
}

// Exits fails the test unless the command ended with this status.
func (r Result) Exits(t testing.TB, code int) Result {
	t.Helper()
	if r.Code != code {
		t.Fatalf("want exit status %d from %v", code, r)
	}
	return r
}

// OK fails the test unless the command succeeded, and returns its output, trimmed.
func (r Result) OK(t testing.TB) string {
	t.Helper()
	return strings.TrimSpace(r.Exits(t, 0).Stdout)
}

// Stdin gives a command its input, and returns the command.
func Stdin(input string, cmd *exec.Cmd) *exec.Cmd {
	cmd.Stdin = strings.NewReader(input)
	return cmd
}

// Try runs any command. It fails the test only if the command cannot start or hangs.
func Try(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	// What the command left in the background may hold its output open.
	cmd.WaitDelay = 5 * time.Second
	check(t, cmd.Start())
	ctx, cancel := patience(t, 15*time.Minute)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() }) // It may have just ended.
	err := cmd.Wait()
	r := Result{cmd.Args, stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
	if !stop() {
		t.Fatalf("timed out: %v", r)
	}
	if _, exited := errors.AsType[*exec.ExitError](err); !exited && !errors.Is(err, exec.ErrWaitDelay) {
		check(t, err)
	}
	return r
}

// Until calls try, less and less often, until it returns nil.
// After some minutes it fails the test with the last error.
func Until(t testing.TB, what string, try func() error) {
	t.Helper()
	ctx, cancel := patience(t, 4*time.Minute)
	defer cancel()
	for pause := 100 * time.Millisecond; ; pause = min(pause*3/2, time.Second) {
		err := try()
		if err == nil {
			return
		}
		select {
		case <-ctx.Done():
			t.Fatalf("timed out waiting for %s: %v", what, err)
		case <-time.After(pause):
		}
	}
}

// patience ends after limit, or just before go test's own timeout would end
// the process with no word of what was awaited and no logs.
func patience(t testing.TB, limit time.Duration) (context.Context, context.CancelFunc) {
	if t, ok := t.(*testing.T); ok {
		if deadline, ok := t.Deadline(); ok {
			limit = min(limit, time.Until(deadline)-10*time.Second)
		}
	}
	return context.WithTimeout(context.Background(), limit)
}
