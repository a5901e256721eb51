package manifest

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
)

func TestReplaceFile(t *testing.T) {
	dir := t.TempDir()
	name, link := filepath.Join(dir, "file"), filepath.Join(dir, "link")
	if err := errors.Join(os.WriteFile(name, []byte("old"), 0o600), os.Chmod(name, 0o751), os.Symlink("file", link)); err != nil {
		t.Fatal(err)
	}
	expect := func(want string) {
		t.Helper()
		got, _ := os.ReadFile(name)
		info, _ := os.Stat(name)
		target, _ := os.Readlink(link)
		entries, _ := os.ReadDir(dir)
		if string(got) != want || info.Mode() != 0o751 || target != "file" || len(entries) != 2 {
			t.Errorf("got %q, mode %v, link to %q and %d entries", got, info.Mode(), target, len(entries))
		}
	}

	failing := io.MultiReader(strings.NewReader("half"), iotest.ErrReader(errors.New("no room")))
	if err := ReplaceFile(name, failing); err == nil || !strings.Contains(err.Error(), "unchanged: no room") {
		t.Errorf("got %v", err)
	}
	expect("old")
	if err := WriteFile(link, []byte("new")); err != nil {
		t.Fatal(err)
	}
	expect("new")
}
