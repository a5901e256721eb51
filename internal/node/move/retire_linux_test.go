package move

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// keeps runs an action, and wants just these paths reported as kept, and there.
func (n *fakeNode) keeps(action Action, paths ...string) {
	n.t.Helper()
	result, err := n.run(action)
	n.check(err)
	n.inspect()
	for _, name := range paths {
		if !exists(name) || !strings.Contains(fmt.Sprint(result.Findings), name+" was kept") {
			n.t.Errorf("%s is gone or not named: %v", name, result.Findings)
		}
	}
	if len(result.Findings) != len(paths) {
		n.t.Errorf("want %q kept, got %v", paths, result.Findings)
	}
}

// holdOpen has another process keep a file open.
func (n *fakeNode) holdOpen(name string) {
	user := exec.Command("cat")
	f, errOpen := os.Open(name)
	input, errPipe := user.StdinPipe()
	user.ExtraFiles = []*os.File{f}
	n.check(errors.Join(errOpen, errPipe, user.Start(), f.Close()))
	n.t.Cleanup(func() { n.check(errors.Join(input.Close(), user.Wait())) })
	n.pids = append(n.pids, user.Process.Pid)
}

func TestFinishKeepsWholeParts(t *testing.T) {
	n := otherDisk(t)
	for _, name := range []string{"db/table", "db/log", "pods/a/file", "pods/b/file", "pods/c/file"} {
		n.put(n.plan.From.Data+"/"+name, "")
	}
	n.must(Apply)
	old := n.plan.Aside
	n.put(old+"/db/log", "newer")
	n.put(old+"/pods/a/new", "")
	n.holdOpen(old + "/pods/b/file")
	if n.keeps(Finish, old+"/db", old+"/pods/a", old+"/pods/b"); !exists(old+"/db/table") || exists(old+"/pods/c") || exists(old+"/pki") {
		t.Errorf("the node has %q", n.tree())
	}
}

func TestFinishKeepsADirectoryThatIsOpen(t *testing.T) {
	n := otherDisk(t)
	n.must(Apply)
	n.holdOpen(n.plan.Aside)
	if n.keeps(Finish, n.plan.Aside); exists(n.plan.Aside + "/pods") {
		t.Errorf("the node has %q", n.tree())
	}
}

func TestRollbackSheltersWhatItWouldReplace(t *testing.T) {
	n := otherDisk(t)
	root := n.plan.From.Data
	n.put(root+"/both", "copied")
	n.must(Apply)
	n.put(n.plan.Aside+"/both", "old side")
	n.put(n.plan.Aside+"/alone", "old side")
	n.put(root+"/both", "new side")
	n.put(n.plan.To.Data+"/neighbour", "")
	shelter := root + "/" + keptPrefix + n.plan.ID
	n.keeps(Rollback, root+"/alone", shelter+"/both", n.plan.To.Data+"/neighbour")
	for name, want := range map[string]string{root + "/both": "new side", shelter + "/both": "old side"} {
		if got, _ := os.ReadFile(name); string(got) != want {
			t.Errorf("%s holds %q", name, got)
		}
	}
}

func TestAutomaticRollbackKeepsWrites(t *testing.T) {
	n := newFakeNode(t, jobs()["other root"])
	n.broken = n.plan.To.Root
	n.stopAfter(stepRelease)
	defer n.writeToOldCopy()()
	n.wantError(Resume, "was rolled back")
}

func TestDiscardKeepsWritesToACopyThatWasNeverUsed(t *testing.T) {
	n := otherDisk(t)
	n.stopAfter(stepMount)
	n.put(n.plan.To.Root+"/pods/late", "")
	n.keeps(Rollback, n.plan.To.Data+"/pods/late")
}

// The first release took no stamps, and copied neighbours too.
func TestVersion1IsJudgedByTheTimeOfItsMark(t *testing.T) {
	for _, action := range []Action{Finish, Rollback} {
		n := newFakeNode(t, jobs()["other root"])
		old := n.plan.From.Data
		n.put(old+"/postgres/table", "")
		n.must(Apply)
		j, err := readJournal(n.journalPath())
		n.check(err)
		j.Old, j.New = nil, nil
		n.check((&mover{journalPath: n.journalPath()}).save(j))
		mark, err := os.Stat(j.To.Data + "/" + markName)
		n.check(err)
		// The kernel's clock may tick only every few milliseconds.
		for info := mark; !info.ModTime().After(mark.ModTime()); time.Sleep(time.Millisecond) {
			n.put(old+"/postgres/log", "")
			info, _ = os.Stat(old + "/postgres/log")
		}
		lost := n.writeToOldCopy()
		n.must(action)
		if lost(); !exists(old+"/postgres/log") || !exists(old+"/postgres/table") || action == Finish && exists(old+"/pods/first") {
			t.Errorf("the node has %q", n.tree())
		}
	}
}
