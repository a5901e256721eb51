package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// A recovery is one run on a rescue's directory. The package comment has its invariants.
type recovery struct {
	*node
	Recovery
	result  Recovered
	origins [][]saved
}

// recoverWith reads the node and the rescue, and calls work.
func recoverWith(ctx context.Context, o Options, how Recovery, work func(*recovery) error) (Recovered, error) {
	n, err := open(ctx, o)
	if err != nil {
		return Recovered{}, err
	}
	r := &recovery{node: n, Recovery: how}
	r.result = Recovered{Version: report.Version, Applied: how.Apply, Copies: []Outcome{}, Findings: []report.Finding{}, dir: how.Dir}
	if real, err := n.Resolve(how.Dir); err == nil && how.Apply {
		// If it cannot be opened it cannot be read, and some file servers have no locks.
		if dir, err := os.Open(n.Local(real)); err == nil {
			defer dir.Close()
			if errors.Is(unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
				return Recovered{}, report.WithHint(fmt.Errorf("another reroot rescue is working on %s", how.Dir), "wait for it to end")
			}
		}
	}
	if r.origins, err = n.savedIn(how.Dir); err == nil {
		err = work(r)
	}
	if ctx.Err() != nil {
		return Recovered{}, report.WithHint(errors.New("interrupted; the copies are unchanged, and nothing is lost"), "run the same command again")
	}
	return r.result, err
}

// stop records that nothing more is done about one copy or folder, and why.
func (r *recovery) stop(out Outcome, f report.Finding) {
	if out.State, f.Subject = refused, cmp.Or(subject(out.Volume), out.Copy); f.Severity != report.Error {
		out.State = skipped
	}
	r.result.Copies, r.result.Findings = append(r.result.Copies, out), append(r.result.Findings, f)
}

func failure(err error) report.Finding {
	f := report.Finding{
		Rule: report.RuleRecoveryFailed, Severity: report.Error, Message: err.Error(),
		Effect: "the copy is unchanged, and nothing is lost", Remedy: "remove the cause, and run this again",
	}
	switch {
	case errors.Is(err, host.ErrNoSpace) || errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT):
		f.Remedy = "make room there, and run this again"
	case errors.Is(err, unix.EROFS):
		f.Remedy = "have it mounted for writing, and run this again"
	}
	return f
}

// holding returns the latest verified copy that holds these originals as they are
// now. If there is none, the error is about the latest.
func (r *recovery) holding(ctx context.Context, data host.Stranded, copies []saved) (saved, error) {
	var first error
	for _, s := range copies {
		if !s.verified || s.unclear != nil {
			continue
		}
		err := r.CheckCopy(ctx, data, r.pruning(data, s))
		if err == nil {
			return s, nil
		}
		first = cmp.Or(first, err)
	}
	return saved{}, cmp.Or(first, errNoCopy)
}

var errNoCopy = errors.New("there is no verified copy of them")

func (r *recovery) pruning(data host.Stranded, s saved) host.Prune {
	return host.Prune{Copy: s.path, Except: r.own.Of(data.Driver), Partly: s.removed}
}

// outdated reports whether an error of holding's is one that another rescue cures.
func outdated(err error) bool {
	_, differs := errors.AsType[*host.MismatchError](err)
	return differs || errors.Is(err, errNoCopy) || errors.Is(err, host.ErrBusy) || errors.Is(err, unix.ENOTEMPTY)
}

func (r *recovery) rescueAgain() string {
	return "stop what writes there, and rescue again: reroot rescue --to " + report.ShellWord(r.Dir)
}
