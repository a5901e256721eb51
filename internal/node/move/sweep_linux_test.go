package move

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/reroot-project/reroot/internal/node/host"
)

// failWhen fails the first change that the choice picks, and reports whether there was one.
func (n *fakeNode) failWhen(action Action, choice func(host.Op) bool) (failed bool) {
	n.t.Helper()
	watch := n.before
	n.before = func(op host.Op) error {
		if !failed && choice(op) {
			failed = true
			return unix.EIO
		} else if watch != nil {
			return watch(op)
		}
		return nil
	}
	_, err := n.run(action)
	if n.before = watch; failed != errors.Is(err, unix.EIO) || !failed && err != nil {
		n.t.Fatalf("a change failed: %v, but the run returned %v", failed, err)
	}
	n.inspect()
	return failed
}

// crawl carries an action to its end by runs that each fail at the first change
// that has not failed yet. The step and the count tell equal changes apart.
func (n *fakeNode) crawl(action Action, reboots bool) {
	n.t.Helper()
	type change struct {
		op   host.Op
		step string
		nth  int
	}
	failed := map[change]bool{}
	for next := action; ; {
		counts := map[change]int{}
		if !n.failWhen(next, func(op host.Op) bool {
			if op.Path == n.journalPath() && op.Kind != host.OpRename && op.Kind != host.OpRemove {
				return false // failing these leaves what failing the rename does
			}
			c := change{op: op, step: n.step}
			counts[c]++
			c.nth = counts[c]
			seen := failed[c]
			failed[c] = true
			return !seen
		}) {
			break
		}
		if reboots {
			n.reboot()
		}
		if j, _ := readJournal(n.journalPath()); j != nil && (action == Apply || j.State != Applied) {
			next = Resume
		}
	}
	if len(failed) < 5 {
		n.t.Errorf("only %d changes were seen", len(failed))
	}
}

func (n *fakeNode) must(actions ...Action) {
	n.t.Helper()
	for _, action := range actions {
		_, err := n.run(action)
		n.check(err)
		n.inspect()
	}
}

func (n *fakeNode) moved() bool {
	same, _ := n.same(n.plan.To.Root, n.plan.To.Data)
	for _, s := range n.stores {
		shown, _ := n.same(s.To.Root, s.To.Data)
		same = same && shown && n.runtime
	}
	return same && n.running == n.plan.To.Root
}

// tree lists what is on the node, but for the kubelet's own files and bare directories.
func (n *fakeNode) tree() []string {
	var names []string
	n.check(filepath.WalkDir(n.top, func(name string, d fs.DirEntry, err error) error {
		if err == nil && (!d.IsDir() && path.Base(path.Dir(name)) != "pods" || strings.Contains(d.Name(), "reroot-")) {
			names = append(names, strings.TrimPrefix(name, n.top))
		}
		return err
	}))
	return names
}

func (n *fakeNode) wantAsBefore(before []string) {
	n.t.Helper()
	if n.running != n.plan.From.Root || n.runtime != (n.plan.Runtime != "") {
		n.t.Errorf("the kubelet runs on %q", n.running)
	}
	if after := n.tree(); !slices.Equal(before, after) {
		n.t.Errorf("the node had\n%q\nand has\n%q", before, after)
	}
	n.reboot()
}

func TestEveryChangeFails(t *testing.T) {
	for name, jb := range jobs() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newFakeNode(t, jb)
			before := n.tree()
			n.watchSyncs()
			if n.plan.Drops != nil { // it finishes by itself
				if n.crawl(Apply, true); !n.moved() || exists(n.journalPath()) || !exists(n.plan.From.Data+"/pods/first") {
					t.Errorf("the kubelet runs on %q, and the node has %q", n.running, n.tree())
				}
				return
			}
			n.crawl(Apply, false)
			n.crawl(Rollback, true)
			n.wantAsBefore(before)

			n.crawl(Apply, true)
			n.crawl(Rollback, false)
			n.wantAsBefore(before)

			n.must(Apply)
			n.crawl(Finish, true)
			j := n.plan
			if !n.moved() || exists(n.journalPath()) || j.Aside != "" && exists(j.Aside) || j.copies() && j.From.Data != j.To.Path && exists(j.From.Data+"/pods") {
				t.Errorf("the kubelet runs on %q, and the node has %q", n.running, n.tree())
			}
			for _, s := range n.stores {
				if exists(s.Aside) || s.From.Bound && exists(s.From.Data+"/layer") || slices.ContainsFunc(n.tree(), func(name string) bool { return strings.Contains(name, markName) }) {
					t.Errorf("the node still has %q", n.tree())
				}
			}
		})
	}
}

// writeToOldCopy does so as a neighbour might, and returns a test that no write is lost.
func (n *fakeNode) writeToOldCopy() (check func()) {
	old := n.plan.From.Data
	if old == n.plan.To.Path || !n.plan.copies() {
		old = n.plan.Aside
	}
	var late []string
	write := func(dir string, names ...string) {
		for _, name := range names {
			n.put(path.Join(dir, name), "late "+name)
		}
		late = append(late, names...)
	}
	if !n.plan.stays() {
		write(old, "neighbour/db", "pods/late/file", "plugins/driver/state", "pki/late.pem")
	}
	for _, s := range n.stores {
		write(cmp.Or(s.Aside, s.From.Data), "layer/"+string(s.Holds), "late/"+string(s.Holds))
	}
	return func() {
		n.t.Helper()
		for _, name := range n.tree() {
			content, _ := os.ReadFile(n.top + name)
			late = slices.DeleteFunc(late, func(want string) bool { return string(content) == "late "+want })
		}
		if len(late) > 0 {
			n.t.Errorf("%q are lost, and the node has %q", late, n.tree())
		}
	}
}

func TestWritesToTheOldCopyOutliveEveryFailure(t *testing.T) {
	for name, jb := range jobs() {
		if strings.HasPrefix(name, "unbind") {
			continue // it deletes no old copy
		}
		for _, action := range []Action{Finish, Rollback} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				n := newFakeNode(t, jb)
				n.must(Apply)
				defer n.writeToOldCopy()()
				n.watchSyncs()
				n.crawl(action, true)
			})
		}
	}
}

func TestRollbackAfterAnyFailure(t *testing.T) {
	for name, jb := range jobs() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for nth, more := 1, true; more && !t.Failed(); nth++ {
				n, seen := newFakeNode(t, jb), 0
				before := n.tree()
				more = n.failWhen(Apply, func(op host.Op) bool {
					// Failing any other leaves the same names as failing the next of these.
					if op.Kind == host.OpRename || op.Kind == host.OpMkdir || op.Kind == host.OpLink || op.Kind == host.OpSyncAll {
						seen++
					}
					return seen == nth
				})
				if nth%2 == 1 {
					n.reboot()
				}
				if j, _ := readJournal(n.journalPath()); n.plan.Drops != nil && n.moved() && (j == nil || j.State == Finishing) {
					continue // there is no way back, and none is needed
				}
				n.must(Rollback)
				n.wantAsBefore(before)
			}
		})
	}
}

// watchSyncs checks the order of syncs, which no kill can: a kill loses no write.
// It keeps what a power cut could lose, across runs, and fails the test when
// something is built on that.
func (n *fakeNode) watchSyncs() {
	unsynced := map[string]bool{} // a file's content, or a directory's entries
	journalDir := path.Dir(n.journalPath())
	n.before = func(op host.Op) error {
		name, dir := op.Path, path.Dir(op.Path)
		if real, err := filepath.EvalSymlinks(dir); err == nil {
			name, dir = path.Join(real, path.Base(name)), real
		}
		switch {
		case op.Kind == host.OpSync:
			real, _ := filepath.EvalSymlinks(name)
			delete(unsynced, name)
			delete(unsynced, real)
			return nil
		case op.Kind == host.OpSyncAll:
			clear(unsynced)
			return nil
		case op.Kind == host.OpRename && unsynced[name] && !strings.HasSuffix(name, asideSuffix):
			n.t.Errorf("%s is renamed into place before it is synced", name)
		case dir != journalDir && unsynced[journalDir]:
			n.t.Errorf("%v comes before the journal is synced", op)
		case dir == journalDir && (op.Kind == host.OpRename || op.Kind == host.OpRemove) && n.advances():
			for p := range unsynced {
				if p != journalDir {
					n.t.Errorf("the journal records a step before %s is synced", p)
				}
			}
		}
		switch op.Kind {
		case host.OpCreate:
			unsynced[name], unsynced[dir] = true, true
		case host.OpWrite, host.OpMeta:
			unsynced[name] = true
		case host.OpRemove:
			delete(unsynced, name)
			unsynced[dir] = true
		case host.OpMkdir, host.OpLink, host.OpRename:
			unsynced[dir] = true
		}
		return nil
	}
}

// advances reports whether the journal about to be renamed into place says more than the present one.
func (n *fakeNode) advances() bool {
	old, _ := file{Path: n.journalPath()}.content()
	next, _ := file{Path: path.Join(path.Dir(n.journalPath()), ".move.json.reroot-new")}.content()
	before, _ := parseJournal(old)
	after, _ := parseJournal(next)
	return before == nil || after == nil || len(after.Done)+len(after.Undone) > len(before.Done)+len(before.Undone)
}
