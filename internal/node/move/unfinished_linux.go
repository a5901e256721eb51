package move

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// Unfinished reports a move that has stopped halfway, or is running. Held says
// that it keeps the kubelet or its runtime from starting. A move that only awaits [Finish] is no finding.
func Unfinished(v *host.View) (findings []report.Finding, held bool) {
	holds, _ := filepath.Glob(holdPath(v.Local(host.UnitDir), "*.service")) // the pattern is well formed
	real, err := v.Resolve(journalPath)
	var j *journal
	if err == nil {
		j, err = readJournal(v.Local(real))
	}
	f := report.Finding{Rule: report.RuleUnfinishedMove, Severity: report.Warning}
	var hold string
	if held = len(holds) > 0; held {
		service := strings.TrimSuffix(filepath.Base(filepath.Dir(holds[0])), ".d")
		hold = holdPath(host.UnitDir, service)
		f.Severity, f.Effect = report.Error, fmt.Sprintf("%s keeps %s from starting, after a reboot too", hold, service)
	}
	switch {
	case err != nil:
		f.Message, f.Remedy = "a move's journal cannot be read: "+err.Error(), strings.Join(report.Hints(err), "\n")
	case j == nil && held:
		f.Message = fmt.Sprintf("a move has left %s, and its journal, %s, is gone", hold, journalPath)
		f.Remedy = "docs/move-recovery.md tells how to recover by hand; release the kubelet only once you know which copy is whole"
	case j == nil || j.State == Applied && !held:
		return nil, false
	case locked(v):
		f.Severity, f.Remedy = report.Warning, "wait for it to end, and run 'reroot doctor' again"
		f.Message = fmt.Sprintf("a move to %s is running now; its journal is %s", j.goal(), journalPath)
	case j.State == Prepared:
		f.Message = fmt.Sprintf("a move to %s has made an early copy, which takes space, and has gone no further; its journal is %s", j.goal(), journalPath)
		f.Remedy = "go on with the cluster's move, or delete the copy: reroot move --rollback"
	default:
		f.Message = fmt.Sprintf("the move to %s stopped while %s; its journal is %s", j.goal(), strings.ReplaceAll(string(j.State), "-", " "), journalPath)
		if f.Remedy = "go on with it: reroot move --resume"; j.State == Applying {
			f.Remedy += "\nor undo it: reroot move --rollback"
		}
	}
	return []report.Finding{f}, held
}

// locked reports whether a move has the lock. Trying the lock could turn one away.
func locked(v *host.View) bool {
	var st unix.Stat_t
	if unix.Stat(v.Local(lockPath), &st) != nil {
		return false
	}
	locks, _ := os.ReadFile(v.Local("/proc/locks")) // then --resume says that it runs
	return strings.Contains(string(locks), fmt.Sprintf(" %02x:%02x:%d ", unix.Major(st.Dev), unix.Minor(st.Dev), st.Ino))
}
