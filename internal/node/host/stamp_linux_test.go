package host

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestStampSeesWrites(t *testing.T) {
	for name, c := range map[string]struct {
		change func(dir string)
		seen   bool
	}{
		"a new file":  {func(dir string) { put(dir+"/sub/new", "") }, true},
		"a new link":  {func(dir string) { check(os.Symlink("x", dir+"/link")) }, true},
		"a file less": {func(dir string) { check(os.Remove(dir + "/sub/file")) }, true},
		"a rename":    {func(dir string) { check(os.Rename(dir+"/sub", dir+"/other")) }, true},
		"a write that hides its time": {func(dir string) {
			// The kernel's clock may tick only every few milliseconds.
			for was := lstat(dir + "/sub/file"); lstat(dir+"/sub/file").Ctim == was.Ctim; time.Sleep(time.Millisecond) {
				put(dir+"/sub/file", "DATA")
				check(unix.UtimesNano(dir+"/sub/file", []unix.Timespec{was.Atim, was.Mtim}))
			}
		}, true},
		"a read":      {func(dir string) { must(os.ReadFile(dir + "/sub/file")) }, false},
		"a directory": {func(dir string) { check(os.Mkdir(dir+"/empty", 0o755)) }, false},
		"a socket": {func(dir string) {
			t.Chdir(dir) // the whole path may be too long
			listener := must(net.Listen("unix", "sock"))
			t.Cleanup(func() { listener.Close() })
		}, false},
	} {
		dir := t.TempDir()
		put(dir+"/sub/file", "data")
		v := must(Host{}.View())
		before := must(v.Stamp(t.Context(), dir, new(Users)))
		c.change(dir)
		if after := must(v.Stamp(t.Context(), dir, new(Users))); before.Sum == "" || (after.Sum != before.Sum) != c.seen {
			t.Errorf("%s: the sum goes from %q to %q", name, before.Sum, after.Sum)
		}
	}
}

func TestStampSeesUsers(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"open", "cwd", "idle"} {
		put(dir+"/"+name+"/file", "")
	}
	user := exec.Command("cat")
	user.Dir, user.Stdout = dir+"/cwd", must(os.OpenFile(dir+"/open/file", os.O_WRONLY, 0))
	input := must(user.StdinPipe())
	check(user.Start())
	defer func() { check(errors.Join(input.Close(), user.Wait())) }()

	v := must(Host{}.View())
	users := must(v.Users([]int{user.Process.Pid, os.Getpid()}))
	for name, want := range map[string]string{"open": "/open/file open", "cwd": "/cwd open", "idle": "", "absent": ""} {
		if got := must(v.Stamp(t.Context(), dir+"/"+name, users)).User; !strings.HasSuffix(got, want) || want == "" && got != "" {
			t.Errorf("%s: the user is %q", name, got)
		}
	}
	if above, itself := must(v.UserOf(dir+"/open", users)), must(v.UserOf(dir+"/cwd", users)); above != "" || itself == "" {
		t.Errorf("the directories' users are %q and %q", above, itself)
	}
}

func TestCheckWritable(t *testing.T) {
	dir, v := t.TempDir(), must(Host{}.View())
	put(dir+"/file", "")
	check(errors.Join(v.CheckWritable(dir+"/file"), v.CheckWritable(dir+"/new/dir/file")))
	if err := v.CheckWritable("/proc"); !errors.Is(err, ErrMountPoint) {
		t.Errorf("a mount point gives %v", err)
	}
	if check(os.Mkdir(dir+"/closed", 0o555)); os.Geteuid() != 0 && !errors.Is(v.CheckWritable(dir+"/closed/new/file"), fs.ErrPermission) {
		t.Error("a closed directory passes")
	}
}

// releasedSum is the sum as the journals of released versions hold it.
func releasedSum(p string) string {
	var text []byte
	_ = filepath.WalkDir(p, func(at string, d fs.DirEntry, err error) error { // what is absent has no sum
		if err == nil && !d.IsDir() && d.Type() != fs.ModeSocket {
			state := ""
			if st := lstat(at); d.Type().IsRegular() {
				state = fmt.Sprint(st.Size, st.Mtim, st.Ctim)
			}
			text = fmt.Appendf(text, "%q %s\n", strings.TrimPrefix(at, p), state)
		}
		return err
	})
	if text == nil {
		return ""
	}
	return fmt.Sprintf("%.12x", sha256.Sum256(text))
}

func TestSumsStayAsReleased(t *testing.T) {
	src, v := oddTree(t), must(Host{}.View())
	for _, p := range []string{src, src + "/twin", src + "/link"} {
		if got, want := must(v.Stamp(t.Context(), p, new(Users))).Sum, releasedSum(p); got != want || got == "" {
			t.Errorf("%s has the sum %q, and had %q", p, got, want)
		}
	}
}
