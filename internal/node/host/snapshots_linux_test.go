package host

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestCheckSnapshots(t *testing.T) {
	h := fakeNode(t, `20 1 8:1 / / rw - ext4 /dev/sda1 rw,errors=remount-ro
21 20 8:2 / /xfs rw - xfs /dev/sda2 rw
22 20 8:3 / /fat rw - vfat /dev/sda3 rw
23 20 8:4 / /bound ro - ext4 /dev/sda4 rw
24 20 8:5 / /failed rw - ext4 /dev/sda5 ro
25 20 0:40 / /layers rw - overlay overlay rw
26 20 0:41 / /far rw - fuse.sshfs far:/ rw
`, map[string]string{"/xfs/": "", "/fat/": "", "/far/": ""})
	check(os.Symlink("fat", h.Local("/link")))
	v := must(h.View())
	for dir, want := range map[string]string{
		"/new/dir": "", "/xfs/new": "",
		"/fat/new": "at /fat is vfat", "/link/new": "at /fat is vfat", "/layers": "is overlay", "/far/new": "is fuse.sshfs",
		"/bound/new": "/bound is mounted read-only", "/failed": "/failed is mounted read-only",
	} {
		if err := v.CheckSnapshots(dir); want == "" && err != nil || want != "" && (!errors.Is(err, ErrUnfit) || !strings.HasSuffix(err.Error(), want)) {
			t.Errorf("%s gives %v", dir, err)
		}
	}
}

// No try here comes as far as its mount.
func TestTrySnapshots(t *testing.T) {
	for failAt, more := 0, true; more; failAt++ {
		dir, seen := t.TempDir(), 0
		put(dir+"/mine", "")
		put(dir+"/"+tryName+"/lower/left by a crash", "")
		h := Host{Before: func(op Op) error {
			if seen++; seen == failAt+1 {
				return unix.EIO
			} else if op.Kind == OpCreate { // as a file system that ignores case would have it
				put(op.Path+"/LOWER/", "")
			}
			return nil
		}}
		err := h.TrySnapshots(t.Context(), dir)
		if more = seen > failAt; more != errors.Is(err, unix.EIO) {
			t.Fatalf("change %d of %d failed, and the try returned %v", failAt, seen, err)
		} else if more {
			err = h.TrySnapshots(t.Context(), dir)
		}
		if !errors.Is(err, ErrUnfit) || !strings.Contains(err.Error(), "by case fails") || contents(dir) != "mine" {
			t.Fatalf("the try returned %v, and left %s", err, contents(dir))
		}
	}
}

func TestTrySnapshotsNamesWhatFails(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root would get as far as the mount")
	}
	dir := t.TempDir()
	err := Host{}.TrySnapshots(t.Context(), dir)
	// Anybody can make a whiteout since Linux 5.8.
	if text := fmt.Sprint(err); !errors.Is(err, ErrUnfit) || !errors.Is(err, unix.EPERM) || contents(dir) != "" ||
		!strings.Contains(text, "trusted.overlay.opaque fails") && !strings.Contains(text, "whiteout fails") {
		t.Errorf("the try returned %v, and left %q", err, contents(dir))
	}
}
