package move

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

func otherDisk(t *testing.T) *fakeNode { return newFakeNode(t, jobs()["other disk"]) }

// stopAfter leaves a move that has recorded this step last.
func (n *fakeNode) stopAfter(step string) {
	n.failWhen(Apply, func(host.Op) bool {
		j, _ := readJournal(n.journalPath())
		return j != nil && j.done(step)
	})
}

func (n *fakeNode) wantError(action Action, text string) {
	n.t.Helper()
	if _, err := n.run(action); err == nil || !strings.Contains(err.Error(), text) {
		n.t.Fatalf("got the error %v, want one with %q", err, text)
	}
	n.inspect()
}

func TestUnhealthyKubeletRollsBack(t *testing.T) {
	n := newFakeNode(t, jobs()["name and disk"])
	before := n.tree()
	n.broken = n.plan.To.Root
	n.wantError(Apply, "was rolled back")
	n.wantAsBefore(before)
}

// obstacleWhenStopped has a finding come up just as the kubelet stops.
func (n *fakeNode) obstacleWhenStopped(rule report.Rule) {
	n.findings = func() []report.Finding {
		if n.running != "" {
			return nil
		}
		return []report.Finding{finding(report.Error, rule, "late")}
	}
}

func TestLateVolumeTurnsBack(t *testing.T) {
	n := otherDisk(t)
	before := n.tree()
	n.obstacleWhenStopped(report.RuleLiveCSIVolume)
	n.wantError(Apply, "was rolled back")
	n.wantAsBefore(before)

	n.findings = nil
	n.must(Apply)
	n.obstacleWhenStopped(report.RuleLiveCSIVolume)
	n.wantError(Rollback, "stays on the new layout")
	if !n.moved() {
		t.Errorf("the kubelet runs on %q", n.running)
	}
}

func TestLateStrandedDataKeepsTheKubeletStopped(t *testing.T) {
	n := otherDisk(t)
	n.obstacleWhenStopped(report.RuleStrandedData)
	n.wantError(Apply, "a check failed")
	if n.reboot(); n.running != "" {
		t.Error("the kubelet was restarted")
	}
}

func TestAnotherDiskIsNeverTakenForTheCopy(t *testing.T) {
	swapDisk := func(n *fakeNode) (theirs string) {
		n.check(os.Rename(n.plan.To.Data, n.top+"/unplugged"))
		theirs = n.plan.To.Data + "/pods/theirs"
		n.put(theirs, "")
		return theirs
	}
	for step, refused := range map[string]Action{stepClaim: Resume, stepCopy: Resume, "health": Finish} {
		n := otherDisk(t)
		if n.stopAfter(step); refused == Finish {
			n.must(Resume)
		}
		n.running, n.written = "", n.written[:2] // what came later is on the unplugged disk
		theirs := swapDisk(n)
		n.wantError(refused, "lacks this move's mark")
		result, err := n.run(Rollback)
		n.check(err)
		if warned := len(result.Findings) > 0; !exists(theirs) || n.running == "" || warned != (refused == Finish) {
			t.Errorf("after %s: the kubelet runs on %q, the node has %q, and the findings are %v", step, n.running, n.tree(), result.Findings)
		}
	}
}

func TestOldNameLinkedToTheNewRoot(t *testing.T) {
	n := newFakeNode(t, jobs()["other root"])
	n.must(Apply)
	n.check(errors.Join(os.Rename(n.plan.From.Data, n.top+"/old"), os.Symlink(n.plan.To.Data, n.plan.From.Data)))
	n.put(n.plan.To.Data+"/config.yaml", "")
	n.wantError(Finish, "not the old copy")
	n.wantError(Rollback, "not the old copy")
}

func TestOldCopyDeletedByHand(t *testing.T) {
	n := otherDisk(t)
	n.stopAfter("mount")
	n.check(os.RemoveAll(n.plan.Aside))
	n.wantError(Rollback, "the old copy is gone")
	n.must(Resume, Finish)
}

func TestTargetFilledAfterThePlan(t *testing.T) {
	n := otherDisk(t)
	theirs := n.plan.To.Data + "/theirs"
	n.put(theirs, "")
	if n.wantError(Apply, "has appeared"); !exists(theirs) || n.running == "" {
		t.Errorf("the kubelet runs on %q, and the node has %q", n.running, n.tree())
	}
}

func TestRemovedHold(t *testing.T) {
	n := otherDisk(t)
	n.stopAfter(stepCopy)
	n.check(os.Remove(n.plan.Hold))
	n.boot()
	n.wantError(Resume, "may have changed what was copied")
	n.must(Rollback)
}

func TestLaterEditsAreNotOverwritten(t *testing.T) {
	n := newFakeNode(t, jobs()["other root"])
	n.must(Apply)
	n.put(n.top+fakeSetting, n.plan.To.Root+"/")
	if n.wantError(Rollback, "was edited after the move began"); !n.moved() {
		t.Error("the refusal stopped the kubelet")
	}
}

func TestFinishWaitsForAWorkingNode(t *testing.T) {
	n := otherDisk(t)
	n.stopAfter(stepCopy)
	n.wantError(Finish, "not complete")
	n.must(Resume)
	n.running = ""
	n.wantError(Finish, "the old copy stays")
}

func TestFinishLeavesOthersFilesUnderAnOldName(t *testing.T) {
	n := newFakeNode(t, jobs()["other root"])
	n.put(n.plan.From.Data+"/ca.crt", "")
	n.put(n.plan.From.Data+"/cpu_manager_state", "")
	n.must(Apply, Finish)
	if left, err := (host.Host{}).Entries(n.plan.From.Data); !slices.Equal(left, []string{"ca.crt", "config.yaml"}) {
		t.Errorf("the old root holds %q (%v)", left, err)
	}
}

func TestRollbackFixesARotatedCertificate(t *testing.T) {
	n := newFakeNode(t, jobs()["standard name"])
	n.must(Apply)
	link := n.plan.To.CertDir + "/current.pem"
	n.check(errors.Join(os.Remove(link), os.Symlink(n.plan.To.CertDir+"/1.pem", link)))
	n.must(Rollback)
}

func TestLock(t *testing.T) {
	name := path.Join(t.TempDir(), "lock")
	held, err := lock(name)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := lock(name); err == nil || !strings.Contains(err.Error(), "another reroot move") {
		t.Errorf("a second lock gives %v", err)
	}
	held.Close()
	if held, err = lock(name); err != nil {
		t.Fatal(err)
	}
	held.Close()
}

func frozenJournal(t testing.TB, version int) []byte {
	data, err := os.ReadFile(fmt.Sprintf("testdata/journal-v%d.json", version))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Each sample was written by a real move. Its steps must keep their names and order.
func TestJournalVersions(t *testing.T) {
	for version := 1; version <= journalVersion; version++ {
		t.Run(fmt.Sprint(version), func(t *testing.T) { opensWhole(t, frozenJournal(t, version)) })
	}
}

func opensWhole(t *testing.T, data []byte) {
	j, err := parseJournal(data)
	if err != nil {
		t.Fatal(err)
	}
	again, err := json.MarshalIndent(j, "", "  ")
	var before, after any
	if err := errors.Join(err, json.Unmarshal(data, &before), json.Unmarshal(again, &after)); err != nil || !reflect.DeepEqual(before, after) {
		t.Errorf("it is written back as\n%s\n%v", again, err)
	}
	var steps []string
	for _, s := range (&mover{j: j}).forward() {
		steps = append(steps, s.name)
	}
	if !slices.Equal(steps, j.Done) {
		t.Errorf("its steps are now %q", steps)
	}
}

func TestBadJournals(t *testing.T) {
	good := string(frozenJournal(t, 1))
	for _, c := range [][2]string{
		{`{"version": 4, "state": {}}`, "has version 4"},
		{good[:len(good)/2], "damaged"},
		{"{}", "damaged"},
		{strings.Replace(good, asideSuffix, "", 1), "damaged"},
		{strings.Replace(good, `"data": "/`, `"data": "`, 1), "damaged"},
	} {
		if _, err := parseJournal([]byte(c[0])); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("got %v, want an error with %q, for %s", err, c[1], c[0])
		}
	}
}

func FuzzJournal(f *testing.F) {
	for version := 1; version <= journalVersion; version++ {
		f.Add(frozenJournal(f, version))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if j, err := parseJournal(data); err == nil {
			m := &mover{j: j}
			if m.describe(); len(m.result.Steps) == 0 {
				t.Error("a journal without steps was accepted")
			}
		}
	})
}
