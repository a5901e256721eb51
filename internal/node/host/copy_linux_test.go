package host

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

var longAgo = time.Date(2001, 2, 3, 4, 5, 6, 0, time.UTC)

const sparseSize = 1 << 30

// oddTree makes a tree with one of everything that needs no privileges.
func oddTree(t *testing.T) string {
	src := t.TempDir() + "/src"
	put(src+"/dir/file", "content")
	put(src+"/new\nline \xff", "")
	check(os.Link(src+"/dir/file", src+"/twin"))
	check(os.Symlink("/etc", src+"/link"))
	check(unix.Mkfifo(src+"/fifo", 0o640))
	sparse := must(os.Create(src + "/sparse"))
	must(sparse.WriteAt([]byte("middle"), sparseSize/2))
	check(errors.Join(sparse.Truncate(sparseSize), sparse.Close()))
	if err := unix.Setxattr(src+"/dir/file", "user.note", []byte(strings.Repeat("n", 300)), 0); err != nil {
		t.Skip("the temporary directory takes no extended attributes:", err)
	}
	check(unix.Chmod(src+"/dir/file", 0o4451))
	check(unix.Chmod(src+"/dir", 0o1775))
	for _, name := range []string{"/dir/file", "/dir", ""} {
		check(os.Chtimes(src+name, longAgo, longAgo))
	}
	return src
}

func opened(t testing.TB, dir string) *entry {
	e := must(Host{}.openDir(dir))
	t.Cleanup(e.close)
	return e
}

func lstat(name string) (st unix.Stat_t) {
	check(unix.Lstat(name, &st))
	return st
}

func TestCopyKeepsEverything(t *testing.T) {
	src, dst := oddTree(t), t.TempDir()+"/a/b"
	var h Host
	var done int64
	check(h.copyTree(t.Context(), opened(t, src), dst, func(n int64) { done = n }))

	for _, name := range []string{"", "/dir", "/dir/file", "/link", "/fifo", "/sparse", "/new\nline \xff"} {
		if a, b := lstat(src+name), lstat(dst+name); a.Mode != b.Mode || a.Mtim != b.Mtim {
			t.Errorf("%q: mode %o and time %v became %o and %v", name, a.Mode, a.Mtim, b.Mode, b.Mtim)
		}
	}
	for _, name := range []string{src, src + "/dir/file", dst + "/dir/file"} {
		if lstat(name).Atim.Sec != longAgo.Unix() {
			t.Errorf("the access time of %s changed", name)
		}
	}
	if lstat(dst+"/twin").Ino != lstat(dst+"/dir/file").Ino || string(must(os.ReadFile(dst+"/twin"))) != "content" {
		t.Error("the hard link was lost")
	}
	if st := lstat(dst + "/sparse"); st.Size != sparseSize || st.Blocks > 1<<12 {
		t.Errorf("the sparse file has %d bytes in %d blocks", st.Size, st.Blocks)
	}
	if n, err := unix.Getxattr(dst+"/twin", "user.note", nil); n != 300 {
		t.Errorf("the attribute has %d bytes: %v", n, err)
	}
	if u := must(opened(t, src).size(t.Context(), true)); u.Files != 6 || u.Dirs != 2 || u.Bytes != sparseSize+7 || done != u.Bytes {
		t.Errorf("size %+v, and progress ended at %d", u, done)
	}
}

func TestVerifySeesEachDifference(t *testing.T) {
	writeAt := func(offset int64) func(string) {
		return func(dst string) {
			f := must(os.OpenFile(dst+"/sparse", os.O_WRONLY, 0))
			must(f.WriteAt([]byte("x"), offset))
			check(f.Close())
		}
	}
	for _, c := range []struct {
		want  string
		spoil func(dst string)
	}{
		{"content", writeAt(sparseSize / 2)},
		{"content", writeAt(5)}, // in a hole
		{"content", func(dst string) { put(dst+"/dir/extra", "") }},
		{"content", func(dst string) { check(os.Remove(dst + "/fifo")) }},
		{"being absent", func(dst string) { check(os.Remove(dst + "/dir/file")) }},
		{"type or mode", func(dst string) { check(os.Chmod(dst+"/fifo", 0o600)) }},
		{"modification time", func(dst string) { check(os.Chtimes(dst+"/dir", longAgo, time.Now())) }},
		{"extended attributes", func(dst string) { check(unix.Setxattr(dst+"/dir", "user.extra", nil, 0)) }},
		{"hard links", func(dst string) {
			check(os.Remove(dst + "/twin"))
			put(dst+"/twin", "content")
			check(errors.Join(unix.Chmod(dst+"/twin", 0o4451), os.Chtimes(dst, longAgo, longAgo)))
		}},
	} {
		src, dst := oddTree(t), t.TempDir()
		h := Host{Before: func(op Op) error {
			if op.Kind == OpSyncAll {
				c.spoil(dst)
			}
			return nil
		}}
		if m, ok := errors.AsType[*MismatchError](h.copyTree(t.Context(), opened(t, src), dst, nil)); !ok || m.What != c.want {
			t.Errorf("got %v, want a difference in %s", m, c.want)
		}
	}
}

func TestVerifyReadsEveryFileOfALongDirectory(t *testing.T) {
	src := t.TempDir()
	const files = 2*fetchedAtOnce + 1
	for i := range files {
		put(fmt.Sprintf("%s/%03d", src, i), "right")
	}
	for _, i := range []int{0, fetchedAtOnce - 1, fetchedAtOnce, files - 1} {
		dst, name := t.TempDir(), fmt.Sprintf("/%03d", i)
		h := Host{Before: func(op Op) error {
			if op.Kind == OpSyncAll {
				put(dst+name, "wrong")
			}
			return nil
		}}
		want := MismatchError{src + name, "content"}
		if m, ok := errors.AsType[*MismatchError](h.copyTree(t.Context(), opened(t, src), dst, nil)); !ok || *m != want {
			t.Errorf("got %v, want %v", m, &want)
		}
	}
}

func TestCopyRefuses(t *testing.T) {
	src, full := oddTree(t), t.TempDir()
	put(full+"/mine", "")
	if err := (Host{}).copyTree(t.Context(), opened(t, src), full, nil); !errors.Is(err, unix.ENOTEMPTY) {
		t.Errorf("a target in use gives %v", err)
	}
	if err := (Host{}).copyTree(t.Context(), opened(t, src), src+"/dir/inner", nil); err == nil || !strings.Contains(err.Error(), "into itself") {
		t.Errorf("a target inside the source gives %v", err)
	}
}

func TestDeepTrees(t *testing.T) {
	nest := func(pathLength int) string {
		top, name := t.TempDir(), strings.Repeat("d", 199)
		root := must(os.OpenRoot(top))
		defer root.Close()
		check(root.MkdirAll(strings.Repeat(name+"/", pathLength/200), 0o755))
		return top
	}
	if err := (Host{}).copyTree(t.Context(), opened(t, nest(2*unix.PathMax)), t.TempDir(), nil); err != nil {
		t.Errorf("a tree deeper than a path can name gives %.200v", err)
	}
	if _, err := opened(t, nest(2*maxPath)).size(t.Context(), true); err == nil || !strings.Contains(err.Error(), "too deeply") {
		t.Errorf("an absurdly deep tree gives %.200v", err)
	}
}

func TestEveryChangeCanFail(t *testing.T) {
	src := oddTree(t)
	for failAt := 0; ; failAt++ {
		var ops []Op
		h := Host{Before: func(op Op) error {
			if ops = append(ops, op); len(ops) == failAt+1 {
				return unix.EIO
			}
			return nil
		}}
		dst := t.TempDir()
		err := h.copyTree(t.Context(), opened(t, src), dst, nil)
		if len(ops) <= failAt {
			if err != nil || ops[len(ops)-1] != (Op{OpSyncAll, dst}) {
				t.Errorf("a copy ends with %v and %v, want a sync", ops[len(ops)-1], err)
			}
			return
		}
		if !errors.Is(err, unix.EIO) || len(ops) != failAt+1 {
			t.Fatalf("after %v failed came %v, and the copy returned %v", ops[failAt], ops[failAt+1:], err)
		}
	}
}

// A pod may put a link in place of a directory between any two calls.
func TestSwappedLinksAreNotFollowed(t *testing.T) {
	top := t.TempDir()
	put(top+"/outside/secret", "keep")
	swapping := func() Host {
		put(top+"/tree/dir/a", "")
		put(top+"/tree/dir/secret", "the pod's")
		return Host{Before: func(op Op) error {
			if strings.HasSuffix(op.Path, "/dir/a") && os.Rename(top+"/tree/dir", t.TempDir()+"/moved") == nil {
				check(os.Symlink(top+"/outside", top+"/tree/dir"))
			}
			return nil
		}}
	}
	if err := swapping().RemoveAll(t.Context(), top+"/tree"); !errors.Is(err, unix.ENOTDIR) {
		t.Errorf("the removal returned %v", err)
	}
	check(Host{}.RemoveAll(t.Context(), top+"/tree"))
	must(os.Stat(top + "/outside/secret"))

	err := swapping().copyTree(t.Context(), opened(t, top+"/tree"), top+"/copy", nil)
	if got := string(must(os.ReadFile(top + "/copy/dir/secret"))); got != "the pod's" || err == nil {
		t.Errorf("the copy holds %q, and returned %v", got, err)
	}
}

func TestMountPointsAreNotEntered(t *testing.T) {
	root := must(Host{}.openDir("/"))
	defer root.close()
	if _, err := root.child("proc"); !errors.Is(err, ErrMountPoint) {
		t.Errorf("opening /proc gives %v", err)
	}
	if _, err := openByMountID(root.fd, "proc"); !errors.Is(err, unix.EXDEV) {
		t.Errorf("without openat2, opening /proc gives %v", err)
	}
	check(unix.Close(must(openByMountID(root.fd, "."))))
}

func TestWriteFile(t *testing.T) {
	dir := t.TempDir()
	put(dir+"/real", "old")
	check(errors.Join(os.Chmod(dir+"/real", 0o640), os.Symlink("real", dir+"/link")))
	var kinds []OpKind
	fail := OpRename
	h := Host{Before: func(op Op) error {
		if kinds = append(kinds, op.Kind); op.Kind == fail {
			return unix.ENOSPC
		}
		return nil
	}}
	err := h.WriteFile(dir+"/link", []byte("new"), 0o600)
	if !errors.Is(err, unix.ENOSPC) || string(must(os.ReadFile(dir+"/real"))) != "old" || len(must(os.ReadDir(dir))) != 2 {
		t.Errorf("a failed write (%v) left a trace", err)
	}
	kinds, fail = nil, ""
	check(h.WriteFile(dir+"/link", []byte("new"), 0o600))
	if string(must(os.ReadFile(dir+"/real"))) != "new" || lstat(dir+"/real").Mode&permissionBits != 0o640 {
		t.Error("the file behind the link must have the new content and its old mode")
	}
	if want := []OpKind{OpCreate, OpWrite, OpMeta, OpSync, OpRename, OpSync}; !slices.Equal(kinds, want) {
		t.Errorf("the order was %q, want %q", kinds, want)
	}
}

func TestFits(t *testing.T) {
	need := Usage{Files: 90, Dirs: 10, Disk: 100 << 12}
	for _, c := range []struct {
		blocks, inodes, freeInodes uint64
		want                       string
	}{
		{200, 1000, 100, "<nil>"},
		{200, 0, 0, "<nil>"},
		{100, 1000, 100, "too little space at /to: the copy needs 608.0 KiB and 400.0 KiB is free"},
		{200, 1000, 99, "too little space at /to: the copy needs 100 inodes and 99 are free"},
	} {
		got := fits("/to", need, &unix.Statfs_t{Frsize: 4096, Bavail: c.blocks, Files: c.inodes, Ffree: c.freeInodes})
		if fmt.Sprint(got) != c.want {
			t.Errorf("got %v, want %s", got, c.want)
		}
	}
}
