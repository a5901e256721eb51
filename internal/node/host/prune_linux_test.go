package host

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// withCopy returns a node with stranded files and a copy of them at /copy, and where the two are.
func withCopy(t *testing.T) (v *View, s Stranded, original, copied string) {
	inMemory(t)
	h := fakeNode(t, plainRoot, map[string]string{published + "/mount/dir/file": "data", published + "/mount/z": "", "/outside/file": "data"})
	original, copied = h.Local(published+"/mount"), h.Local("/copy")
	check(errors.Join(os.Symlink(h.Local("/outside"), original+"/link"), os.Link(original+"/dir/file", original+"/twin")))
	s = must(must(h.View()).Stranded(t.Context(), "/k", nil)).Found[0]
	check(h.Rescue(t.Context(), s, "/copy", nil))
	return must(h.View()), s, original, copied
}

func TestWhatKeepsAnOriginal(t *testing.T) {
	for want, change := range map[string]func(t *testing.T, original, copied string){
		"in content":        func(_ *testing.T, _, copied string) { put(copied+"/dir/file", "date") },
		"in type or mode":   func(_ *testing.T, original, _ string) { check(os.Chmod(original+"/dir/file", 0o600)) },
		"in being absent":   func(_ *testing.T, original, _ string) { put(original+"/dir/empty/", "") },
		"in still having z": func(_ *testing.T, original, _ string) { check(os.Remove(original + "/z")) },
		"is no copy": func(_ *testing.T, _, copied string) {
			check(errors.Join(os.RemoveAll(copied), os.Symlink(published+"/mount", copied)))
		},
		"/dir differs from it in type": func(_ *testing.T, original, copied string) {
			check(errors.Join(os.RemoveAll(copied+"/dir"), os.Symlink(original+"/dir", copied+"/dir")))
		},
		"is being written to": func(t *testing.T, original, _ string) {
			f := must(os.OpenFile(original+"/dir/file", os.O_WRONLY, 0))
			t.Cleanup(func() { f.Close() })
		},
	} {
		t.Run(want, func(t *testing.T) {
			v, s, original, copied := withCopy(t)
			change(t, original, copied)
			for _, do := range []func(context.Context, Stranded, Prune) error{v.CheckCopy, v.RemoveCopied} {
				if err := do(t.Context(), s, Prune{Copy: "/copy"}); err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("got %v", err)
				}
			}
			must(os.Stat(original + "/dir/file"))
		})
	}
}

func TestAPodRacesARemoval(t *testing.T) {
	for name, act := range map[string]func(file string){
		"it replaces the file": func(file string) { put(file+".new", "mine"); check(os.Rename(file+".new", file)) },
		"it opens the file": func(file string) {
			if fd, err := unix.Open(file, unix.O_WRONLY|unix.O_NONBLOCK, 0); err == nil {
				t.Error("the file has no lease", unix.Close(fd))
			}
		},
	} {
		v, s, original, _ := withCopy(t)
		v.Before = func(op Op) error {
			if op.Kind == OpRemove {
				act(original + "/dir/file")
			}
			return nil
		}
		if err := v.RemoveCopied(t.Context(), s, Prune{Copy: "/copy"}); !errors.Is(err, ErrBusy) || contents(original+"/dir") != "file" {
			t.Errorf("%s: got %v, and %q is left", name, err, contents(original+"/dir"))
		}
	}
}

func TestARemovalCanBeCutShortAnywhere(t *testing.T) {
	v, s, original, copied := withCopy(t)
	put(original+"/.meta", "the driver's")
	how := Prune{Copy: "/copy", Except: []string{".meta"}, Partly: true}
	runs := 0
	for err := error(unix.EIO); err != nil; runs++ {
		if !errors.Is(err, unix.EIO) {
			t.Fatal(err)
		}
		removed := 0
		v.Before = func(op Op) error {
			if op.Kind == OpRemove {
				if removed++; removed > 1 {
					return unix.EIO
				}
			}
			return nil
		}
		err = v.RemoveCopied(t.Context(), s, how)
	}
	if got := contents(original) + "; " + contents(copied) + "; " + contents(v.Local("/outside")); runs != 5 || got != ".meta; dir link twin z; file" {
		t.Errorf("after %d runs the originals, the copy and the outside hold: %s", runs, got)
	}
}
