package host

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func mergeInto(t *testing.T, h Host, src, dst string, apply bool) (Merged, error) {
	quiet := func(int64) func(int64) { return func(int64) {} }
	return h.merge(t.Context(), opened(t, src), opened(t, dst), Merge{Except: []string{".meta"}, Apply: apply, Progress: quiet})
}

// inMemory spares a test the syncs of a whole disk, which take long on a busy one.
func inMemory(t *testing.T) {
	if unix.Access("/dev/shm", unix.W_OK) == nil {
		t.Setenv("TMPDIR", "/dev/shm")
	}
}

func contents(dir string) string { return strings.Join(must(Host{}.Entries(dir)), " ") }

func TestRestoreOverwritesNothing(t *testing.T) {
	inMemory(t)
	src, dst, outside := t.TempDir(), t.TempDir(), t.TempDir()
	for _, name := range []string{"/same", "/other", "/new", "/both/new", "/both/other", "/linked/new", "/file/new", "/dangling", "/.meta", "/both/.meta"} {
		put(src+name, "copy")
	}
	for name, text := range map[string]string{"/same": "copy", "/other": "mine", "/both/other": "mine too", "/file": "", "/own": ""} {
		put(dst+name, text)
	}
	check(errors.Join(os.Symlink(outside, dst+"/linked"), os.Symlink(outside+"/new", dst+"/dangling"), os.Chmod(dst+"/same", 0o600)))
	before := contents(dst)
	for _, apply := range []bool{false, true} {
		got := must(mergeInto(t, Host{}, src, dst, apply))
		if want := []string{"both/other", "dangling", "file", "linked", "other"}; !slices.Equal(got.Clashes, want) || got.Added.Files != 3 || got.Present != 1 {
			t.Errorf("got %+v, want 3 added, 1 present and the clashes %q", got, want)
		}
		if !apply && contents(dst) != before {
			t.Errorf("the plan left %s", contents(dst))
		}
	}
	if got := contents(dst) + "; " + contents(dst+"/both") + "; " + contents(outside); got != "both dangling file linked new other own same; .meta new other; " {
		t.Errorf("the volume, its folder and the outside hold: %s", got)
	}
	if text := must(os.ReadFile(dst + "/other")); string(text) != "mine" || lstat(dst+"/same").Mode&0o777 != 0o600 {
		t.Errorf("the volume's own files changed: %q", text)
	}
}

// Whichever write fails, and even if nothing can be cleaned up, as after a crash.
func TestRestoreCanBeCutShortAnywhere(t *testing.T) {
	inMemory(t)
	src := t.TempDir()
	put(src+"/a/file", "content")
	put(src+"/z", "last")
	check(errors.Join(os.Link(src+"/a/file", src+"/twin"), os.Chmod(src+"/a", 0o1750), os.Chtimes(src+"/a", longAgo, longAgo)))
	for cut := 0; ; cut++ {
		dst, count := t.TempDir(), 0
		_, err := mergeInto(t, Host{Before: func(Op) error {
			if count++; count > cut {
				return unix.ENOSPC
			}
			return nil
		}}, src, dst, true)
		if (err == nil) != (count <= cut) {
			t.Fatalf("write %d of %d failed, and the result is %v", cut, count, err)
		}
		// What has its name is whole.
		if got := must(mergeInto(t, Host{}, src, dst, true)); got.Clashes != nil || got.Added.Files+got.Present != 3 {
			t.Fatalf("after write %d: %+v", cut, got)
		}
		check(errors.Join(os.Chtimes(src, longAgo, longAgo), os.Chtimes(dst, longAgo, longAgo)))
		if differs := (&verifier{twins: twins{}}).compare(t.Context(), opened(t, src), opened(t, dst)); differs != nil {
			t.Fatalf("after write %d: %v", cut, differs)
		}
		if err == nil {
			return
		}
	}
}

func TestAFullVolumeIsLeftAsItWas(t *testing.T) {
	src, dst := t.TempDir(), t.TempDir()
	put(src+"/a", "1")
	put(src+"/b", "2")
	_, err := mergeInto(t, Host{Before: func(op Op) error {
		if op.Kind == OpWrite && strings.HasSuffix(op.Path, "/1") {
			return unix.ENOSPC
		}
		return nil
	}}, src, dst, true)
	if !errors.Is(err, unix.ENOSPC) || contents(dst) != "" {
		t.Errorf("got %v, and the volume holds %q", err, contents(dst))
	}
}

func TestAPodRacesARestore(t *testing.T) {
	for name, c := range map[string]struct {
		at     OpKind
		act    func(dst, outside string)
		failed bool
		holds  string
	}{
		"it takes the name": {OpRename, func(dst, _ string) { put(dst+"/dir/file", "mine") }, false, "mine"},
		"it swaps the directory for a link": {OpMkdir, func(dst, outside string) {
			check(errors.Join(os.Remove(dst+"/dir"), os.Symlink(outside, dst+"/dir")))
		}, true, ""},
		"the volume spoils a write": {OpSyncAll, func(dst, _ string) { put(dst+"/"+must(Host{}.Entries(dst))[0]+"/0", "ropy") }, true, ""},
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t)
			src, dst, outside := t.TempDir(), t.TempDir(), t.TempDir()
			put(src+"/dir/file", "copy")
			put(dst+"/dir/", "")
			acted := false
			got, err := mergeInto(t, Host{Before: func(op Op) error {
				if op.Kind == c.at && !acted {
					acted = true
					c.act(dst, outside)
				}
				return nil
			}}, src, dst, true)
			text, _ := os.ReadFile(dst + "/dir/file")
			if (err != nil) != c.failed || !c.failed && len(got.Clashes) != 1 || string(text) != c.holds || contents(outside) != "" || contents(dst) != "dir" {
				t.Errorf("got %+v and %v; the file holds %q, the volume %q and the outside %q", got, err, text, contents(dst), contents(outside))
			}
		})
	}
}

func TestNoSetIDBitUnderAnotherOwner(t *testing.T) {
	src, dst := t.TempDir(), t.TempDir()
	put(src+"/program", "")
	check(unix.Chmod(src+"/program", 0o4755))
	put(dst+"/program", "")
	var m merger // its work directory is not private
	check(m.keepAttributes(must(opened(t, src).child("program")), must(opened(t, dst).child("program"))))
	if mode := lstat(dst+"/program").Mode & permissionBits; mode != 0o755 || m.Stripped != 1 {
		t.Errorf("the mode is %o, and %d files are reported", mode, m.Stripped)
	}
}

func TestOnlyAMountedVolumeIsOpened(t *testing.T) {
	for source, want := range map[string]string{
		"":                                   "no mount point",
		"8:1 " + published + "/mount":        "plain directory",
		"8:1 " + staged + "/globalmount":     "plain directory",
		"0:70 " + staged + "/globalmount/id": "plain directory",
		"8:1 /srv/volume//deleted":           "plain directory",
		"8:16 /":                             "the node's mounts do not reach it",
	} {
		mounts := plainRoot
		if source != "" {
			mounts += "21 20 " + source + " " + published + "/mount rw - ext4 /dev/sda1 rw\n"
		}
		v := must(fakeNode(t, mounts, map[string]string{published + "/mount/": ""}).View())
		if _, err := v.openVolume(Volume{Path: published + "/mount"}); !errors.Is(err, ErrNotMounted) || !strings.Contains(err.Error(), want) {
			t.Errorf("with %q: got %v, want %s", source, err, want)
		}
	}
}
