package host

import (
	"errors"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

func TestCopyEntries(t *testing.T) {
	src, dst := oddTree(t), t.TempDir()
	put(dst+"/mine", "")
	var h Host
	var done int64
	names := []string{"dir", "sparse", "twin"}
	check(h.CopyEntries(t.Context(), src, dst, names, func(n int64) { done = n }))

	if got := must(h.Entries(dst)); !slices.Equal(got, []string{"dir", "mine", "sparse", "twin"}) {
		t.Errorf("the target holds %q", got)
	}
	if lstat(dst+"/twin").Ino != lstat(dst+"/dir/file").Ino {
		t.Error("a hard link between two entries was lost")
	}
	if n, err := unix.Getxattr(dst+"/twin", "user.note", nil); n != 300 {
		t.Errorf("the attribute has %d bytes: %v", n, err)
	}
	if size := must(h.SizeOfEntries(t.Context(), src, names[:2])); size.Bytes != done {
		t.Errorf("progress ended at %d of %d", done, size.Bytes)
	}
}

func TestCopyEntriesVerifies(t *testing.T) {
	src, dst := oddTree(t), t.TempDir()
	h := Host{Before: func(op Op) error {
		if op.Kind == OpSyncAll {
			return os.Truncate(dst+"/sparse", 1)
		}
		return nil
	}}
	err := h.CopyEntries(t.Context(), src, dst, []string{"sparse"}, func(int64) {})
	if _, ok := errors.AsType[*MismatchError](err); !ok {
		t.Errorf("a spoilt copy gives %v", err)
	}
}

func TestHoldsFiles(t *testing.T) {
	dir := t.TempDir()
	put(dir+"/file/a/b", "")
	check(errors.Join(os.MkdirAll(dir+"/bare/a", 0o755), unix.Mknod(dir+"/bare/a/socket", unix.S_IFSOCK|0o600, 0), os.Symlink("bare", dir+"/link")))
	for name, want := range map[string]bool{"file": true, "link": true, "bare": false} {
		if got := must(Host{}.HoldsFiles(t.Context(), dir, name)); got != want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
