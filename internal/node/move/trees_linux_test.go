package move

import (
	"errors"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

func threeTrees(t *testing.T) *fakeNode { return newFakeNode(t, jobs()["three trees"]) }

// countStops returns the number of times that a service has been stopped or started since.
func (n *fakeNode) countStops() func() int {
	count := 0
	n.before = func(op host.Op) error {
		if op.Kind == host.OpSystemctl {
			count++
		}
		return nil
	}
	return func() int { return count }
}

func TestEarlyCopyStopsNothing(t *testing.T) {
	n := threeTrees(t)
	before, stops := n.tree(), n.countStops()
	n.must(Prepare)
	for _, l := range n.plan.legs() {
		if names, _ := (&mover{}).covered(l.Copies[0], l.To.Data); len(names) < 2 {
			t.Errorf("%s holds %q", l.To.Data, names)
		}
	}
	n.wantText(Resume, "An early copy is made")
	n.wantError(Finish, "only an early copy")
	n.findings = func() []report.Finding {
		return []report.Finding{finding(report.Error, report.RuleLiveCSIVolume, "mounted")}
	}
	if n.must(Rollback); stops() > 0 {
		t.Errorf("systemd was asked %d times", stops())
	}
	n.wantAsBefore(before)
}

func TestLastCopyTakesOnlyTheChanges(t *testing.T) {
	t.Parallel()
	top := t.TempDir()
	var fs unix.Statfs_t
	if unix.Statfs(top, &fs) != nil || !slices.Contains([]uint32{unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC}, uint32(fs.Type)) {
		t.Skip("change times are not trusted on this file system")
	}
	n := fakeNodeIn(t, top, jobs()["three trees"])
	time.Sleep(2100 * time.Millisecond) // nor are those of what has only just changed
	var late []string
	n.before = func(op host.Op) error {
		if op.Kind == host.OpCreate && strings.Contains(n.step, "the changes in") {
			late = append(late, path.Base(op.Path))
		} else if op.Kind == host.OpSyncAll {
			time.Sleep(20 * time.Millisecond) // so that the clock ticks between a copy and its check
		}
		return nil
	}
	if n.must(Apply); !slices.Contains(late, "db") || slices.Contains(late, "file") {
		t.Errorf("the last copy made %q", late)
	}
}

func TestOthersFilesInAnEarlyTargetStay(t *testing.T) {
	for _, action := range []Action{Resume, Rollback} {
		n := threeTrees(t)
		n.stopAfter(stepEarlyCopy)
		theirs := n.stores[0].To.Data + "/theirs"
		n.put(theirs, "")
		if action == Resume {
			n.wantError(Resume, "has appeared")
		} else {
			n.must(Rollback)
		}
		if left, err := (host.Host{}).Entries(path.Dir(theirs)); !slices.Equal(left, []string{"theirs"}) || n.running == "" || !n.runtime {
			t.Errorf("the target holds %q (%v), and the kubelet runs on %q", left, err, n.running)
		}
	}
}

func TestUnfitDiskStopsNothing(t *testing.T) {
	n := threeTrees(t)
	before, stops := n.tree(), n.countStops()
	n.unfit = true
	if n.wantError(Apply, "cannot hold overlay snapshots; the move was rolled back"); stops() > 0 {
		t.Errorf("systemd was asked %d times", stops())
	}
	n.wantAsBefore(before)
}

func TestRuntimeThatDoesNotStartRollsBack(t *testing.T) {
	n := threeTrees(t)
	before := n.tree()
	n.brokenRuntime = true
	n.wantError(Apply, "no runtime; the move was rolled back")
	n.wantAsBefore(before)
}

func TestRemovedHoldOfTheRuntime(t *testing.T) {
	n := threeTrees(t)
	n.stopAfter(stepCopy)
	n.check(os.Remove(n.plan.holds()[1]))
	n.boot()
	n.wantError(Resume, "containerd.service.d/reroot-hold.conf was removed")
	n.must(Rollback)
}

// The kubelet deletes all in the logs that is no pod's.
func TestLogsOutliveTheirMark(t *testing.T) {
	for _, action := range []Action{Finish, Rollback} {
		n := threeTrees(t)
		n.collects = true
		n.must(Apply)
		if result, err := n.run(action); err != nil || len(result.Findings) > 0 {
			t.Errorf("got %v and %v", result, err)
		}
		n.inspect()
	}

	n := threeTrees(t)
	n.collects = true
	n.must(Apply)
	logs := n.plan.other(binds.Logs).To.Data
	n.check(errors.Join(os.Rename(logs, n.top+"/unplugged"), os.Mkdir(logs, 0o755)))
	n.stores = nil
	n.wantError(Finish, "lacks this move's mark")
}

func TestOneLostCopyCostsNoOtherItsChanges(t *testing.T) {
	n := threeTrees(t)
	images, asMoved := n.stores[0], n.stores[0].holds["layer/file"]
	n.must(Apply)
	n.stores = n.stores[1:]
	n.check(os.Remove(path.Join(images.To.Data, markName)))
	result, err := n.run(Rollback)
	n.check(err)
	n.inspect()
	content, _ := os.ReadFile(images.From.Root + "/layer/file")
	if len(result.Findings) != 1 || result.Findings[0].Rule != report.RuleKeptCopy || string(content) != asMoved || !images.wholeIn(images.To.Data) {
		t.Errorf("the findings are %v, and the node has %q", result.Findings, n.tree())
	}
}

func TestOldImagesDeletedByHand(t *testing.T) {
	n := threeTrees(t)
	n.stopAfter(stepMount)
	n.check(os.RemoveAll(n.stores[0].Aside + "/meta"))
	n.wantError(Rollback, "the old copy is gone")
	n.must(Resume, Finish)
}

func TestRootIsLeftAloneWhenOnlyOthersMove(t *testing.T) {
	n := newFakeNode(t, jobs()["others alone"])
	n.before = func(op host.Op) error {
		if strings.Contains(op.Path, "kubelet") && !strings.Contains(op.Path, "kubelet.service.d") {
			t.Errorf("the move did %v", op)
		}
		return nil
	}
	n.must(Apply, Rollback, Apply)
	n.wantText(Finish, "with the runtime's data in "+n.stores[0].To.Data+" and the pods' logs in "+n.stores[1].To.Data+".")
}

func TestPlanSaysWhatStays(t *testing.T) {
	var text strings.Builder
	r := Result{State: Planned, To: Place{fakeDefault, fakeDisk}, Trees: []Tree{
		{Holds: binds.Kubelet, Name: fakeDefault, From: fakeDefault, To: fakeDisk, Disk: "/mnt/big", Bytes: 185 << 10},
		{Holds: binds.Runtime, Name: fakeImages, From: fakeImages, To: fakeImages, Disk: "/", Bytes: 320 << 20},
		{Holds: binds.Logs, Unknown: "no settings"},
	}}
	if err := r.Text(&text); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"185.0 KiB goes to " + fakeDisk, fakeImages + " 320.0 MiB stays on /", "the pods' logs unknown no settings", "add --runtime-data."} {
		if !strings.Contains(strings.Join(strings.Fields(text.String()), " "), want) {
			t.Errorf("no %q in\n%s", want, &text)
		}
	}
}
