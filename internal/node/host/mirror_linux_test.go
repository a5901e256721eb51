package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
)

// A pair is a source and a target to be mirrored, with a ledger.
type pair struct {
	*testing.T
	src, dst, ledger string
	names            []string
	trayful          int
}

func newPair(t *testing.T, src string, names ...string) pair {
	if len(names) == 0 {
		names = must(Host{}.Entries(src))
	}
	return pair{t, src, t.TempDir(), t.TempDir() + "/state/ledger", names, 0}
}

// apart puts the target on another file system where there is one, as in a move.
func (p pair) apart() pair {
	if dir, err := os.MkdirTemp("/dev/shm", "mirror"); err == nil {
		p.Cleanup(func() { check(os.RemoveAll(dir)) })
		if unix.Setxattr(dir, "user.note", nil, 0) == nil { // tmpfs has them since Linux 6.6
			p.dst, p.ledger = dir, dir+"/ledger"
		}
	}
	return p
}

// tick waits until the clock that stamps files has moved on.
func tick() {
	var then, now unix.Timespec
	check(unix.ClockGettime(unix.CLOCK_REALTIME, &then))
	for ; now.Nano() <= then.Nano()+1; time.Sleep(time.Millisecond) {
		check(unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now))
	}
}

func splitDir(name string) bool { return name == "dir" }

// pass trusts as much as any can: all that changed before the clock's last step.
func (p pair) pass(h Host, live bool) (Mirrored, error) {
	return h.Mirror(p.Context(), p.src, p.dst, p.names, Pass{Live: live, Ledger: p.ledger, Split: splitDir, settling: 1, trayful: p.trayful})
}

// settled is a pass that leaves nothing out of the ledger for being too new.
func (p pair) settled(live bool) {
	must(p.pass(Host{Before: func(op Op) error {
		if op.Kind == OpSyncAll {
			tick()
		}
		return nil
	}}, live))
}

// finish makes a final pass, and checks it by means that share no code with it.
func (p pair) finish(h Host) {
	p.Helper()
	m, err := p.pass(h, false)
	if err != nil {
		p.Fatal(err)
	}
	if diff := cmp.Diff(describe(p.src, p.names), describe(p.dst, p.names)); diff != "" {
		p.Fatalf("the copy differs:\n%s", diff)
	}
	if want := (Mirrored{p.stamps(p.src), p.stamps(p.dst)}); !maps.Equal(m.Old, want.Old) || !maps.Equal(m.New, want.New) {
		p.Fatalf("the sums are %v, want %v", m, want)
	}
}

func (p pair) stamps(dir string) map[string]string {
	v, sums := must(Host{}.View()), map[string]string{}
	for _, name := range p.names {
		parts := []string{""}
		if info, err := os.Lstat(dir + "/" + name); err == nil && info.IsDir() && splitDir(name) {
			parts = must(v.Entries(dir + "/" + name))
		}
		for _, part := range parts {
			at := path.Join(dir, name, part)
			sum := must(v.Stamp(p.Context(), at, new(Users))).Sum
			if want := releasedSum(at); sum != want {
				p.Fatalf("%s has the sum %q, and had %q", at, sum, want)
			} else if sum != "" {
				sums[path.Join(name, part)] = sum
			}
		}
	}
	return sums
}

// describe lists all that a copy keeps of these entries.
func describe(dir string, names []string) (lines []string) {
	firstName := map[uint64]string{}
	for _, name := range slices.Sorted(slices.Values(names)) {
		check(filepath.WalkDir(dir+"/"+name, func(at string, d fs.DirEntry, err error) error {
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			st, rel := lstat(at), at[len(dir):]
			if firstName[st.Ino] == "" {
				firstName[st.Ino] = rel
			}
			target, _ := os.Readlink(at)
			line := fmt.Sprintf("%q is %q: %o %d:%d %v %d %q", rel, firstName[st.Ino], st.Mode, st.Uid, st.Gid, st.Mtim, st.Rdev, target)
			if d.Type().IsRegular() {
				f := must(os.Open(at))
				defer f.Close()
				buf := make([]byte, min(st.Size, 2*chunk))
				must(f.ReadAt(buf, 0))
				line += fmt.Sprintf(" %d bytes, sparse %v, %q", st.Size, st.Size > st.Blocks*512+chunk, bytes.ReplaceAll(buf, make([]byte, 64), []byte("_")))
			}
			buf := make([]byte, 1024)
			for _, attr := range slices.Sorted(strings.SplitSeq(string(buf[:must(unix.Llistxattr(at, buf))]), "\x00")) {
				if attr != "" {
					line += fmt.Sprintf(" %s=%q", attr, buf[:must(unix.Lgetxattr(at, attr, buf))])
				}
			}
			lines = append(lines, line)
			return err
		}))
	}
	return lines
}

// recording returns a host that notes the changes below dir.
func recording(dir string, ops *[]string) Host {
	return Host{Before: func(op Op) error {
		if rel, ok := strings.CutPrefix(op.Path, dir+"/"); ok {
			*ops = append(*ops, string(op.Kind)+" "+rel)
		}
		return nil
	}}
}

func TestMirrorChangesOnlyWhatDiffers(t *testing.T) {
	for _, ledger := range []string{"kept", "lost"} {
		p := newPair(t, oddTree(t), "dir", "fifo", "gone", "link", "sparse", "twin")
		put(p.src+"/gone/file", "")
		put(p.dst+"/mine", "")
		p.settled(true)
		put(p.src+"/dir/new", "x")
		check(errors.Join(os.Chtimes(p.src+"/dir", longAgo, longAgo), os.RemoveAll(p.src+"/gone")))
		if ledger == "lost" {
			check(os.Remove(p.ledger))
		}
		var ops []string
		p.finish(recording(p.dst, &ops))
		want := []string{"remove gone/file", "remove gone", "create dir/new", "write dir/new", "set attributes of dir/new", "set attributes of dir", "set attributes of dir"}
		if !slices.Equal(ops, want) {
			t.Errorf("with the ledger %s, the changes are %q", ledger, ops)
		}
		ops = nil
		if p.finish(recording(p.dst, &ops)); ops != nil || contents(p.dst) != "dir fifo link mine sparse twin" {
			t.Errorf("a repeat makes the changes %q, and leaves %s", ops, contents(p.dst))
		}
	}
}

func TestMirrorKeepsSnapshots(t *testing.T) {
	src := t.TempDir()
	put(src+"/fs/opaque/ping", "program")
	if err := errors.Join(unix.Mknod(src+"/fs/gone", unix.S_IFCHR, 0), unix.Setxattr(src+"/fs/opaque", "trusted.overlay.opaque", []byte("y"), 0)); err != nil {
		t.Skip("only root can make what snapshots are made of:", err)
	}
	check(errors.Join(os.Link(src+"/fs/gone", src+"/fs/gone too"), os.Chown(src+"/fs/opaque/ping", 7, 8), unix.Chmod(src+"/fs/opaque/ping", 0o6755)))
	check(unix.Setxattr(src+"/fs/opaque/ping", "security.capability", []byte(netRaw), 0))
	p := newPair(t, src)
	p.settled(true)
	p.finish(Host{})
	check(errors.Join(unix.Removexattr(src+"/fs/opaque", "trusted.overlay.opaque"), unix.Removexattr(src+"/fs/opaque/ping", "security.capability")))
	check(errors.Join(unix.Setxattr(src+"/fs", "trusted.overlay.impure", []byte("y"), 0), os.Chown(src+"/fs", 7, 8)))
	p.finish(Host{})
}

func TestMirrorOfManyFiles(t *testing.T) {
	inMemory(t)
	src := t.TempDir()
	for i := range 2 * statBatch {
		put(fmt.Sprintf("%s/flat/%d", src, i), fmt.Sprint(i))
		put(fmt.Sprintf("%s/dir/%d/%d/", src, i%11, i%13), "")
		check(os.Link(fmt.Sprintf("%s/flat/%d", src, i/3), fmt.Sprintf("%s/dir/%d/%d/%d", src, i%11, i%13, i)))
	}
	p := newPair(t, src)
	p.finish(Host{}) // also starts what the runtime keeps open
	open := len(must(os.ReadDir("/proc/self/fd")))
	if u := must(opened(t, p.dst).size(t.Context(), false)); u.Files != 4*statBatch || u.Dirs != 3+11+11*13 {
		t.Errorf("the copy's size is %+v", u)
	}
	check(errors.Join(Host{}.RemoveAll(t.Context(), p.dst+"/dir"), Host{}.RemoveAll(t.Context(), p.dst+"/flat")))
	if left := contents(p.dst); left != "" {
		t.Errorf("the removal left %s", left)
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := Host{}.CopyEntries(ctx, src, p.dst, p.names, func(done int64) {
		if done > 100 {
			cancel()
		}
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("an interrupted copy gives %v", err)
	}
	p.finish(Host{})
	if now := len(must(os.ReadDir("/proc/self/fd"))); now > open+1 {
		t.Errorf("%d files were open, and now %d are", open, now)
	}
}

func TestMirrorOfALargeFile(t *testing.T) {
	p := newPair(t, t.TempDir(), "file")
	data := make([]byte, 3*flushEvery+1)
	must(rand.NewChaCha8([32]byte{}).Read(data))
	put(p.src+"/file", string(data))
	_, err := p.pass(atSync(1, func() { rewrite(p.dst+"/file", string(data[:len(data)-1])+string([]byte{^data[len(data)-1]})) }), false)
	if _, differs := errors.AsType[*MismatchError](err); !differs {
		t.Errorf("a wrong last byte gives %v", err)
	}
	if p.finish(Host{}); !bytes.Equal(must(os.ReadFile(p.dst+"/file")), data) {
		t.Error("the copy differs")
	}
}

func TestMirrorAfterAnyFailure(t *testing.T) {
	for _, failing := range []string{"first", "live", "final"} {
		t.Run(failing, func(t *testing.T) {
			inMemory(t)
			for failAt, more := 0, true; more; failAt++ {
				p := newPair(t, t.TempDir(), "dir", "link", "twin", "z")
				put(p.src+"/dir/file", "old")
				put(p.src+"/dir/sub/file", "old")
				put(p.src+"/z", "old")
				check(errors.Join(os.Link(p.src+"/dir/file", p.src+"/twin"), os.Symlink("z", p.src+"/link")))
				if failing != "first" {
					p.settled(true)
					check(errors.Join(os.RemoveAll(p.src+"/dir/sub"), os.Remove(p.src+"/z"), os.Link(p.src+"/twin", p.src+"/dir/sub")))
					put(p.src+"/z/file", "new")
					put(p.src+"/twin", "new")
				}
				var ops []Op
				_, err := p.pass(Host{Before: func(op Op) error {
					if ops = append(ops, op); len(ops) == failAt+1 {
						return unix.EIO
					}
					return nil
				}}, failing != "final")
				if more = len(ops) > failAt; more != errors.Is(err, unix.EIO) || len(ops) > failAt+1 {
					t.Fatalf("change %d of %v failed, and the pass returned %v", failAt, ops, err)
				}
				if !more {
					synced := slices.Index(ops, Op{OpSyncAll, p.dst})
					if err != nil || synced < 10 || synced+1 != slices.IndexFunc(ops, func(op Op) bool { return !Within(op.Path, p.dst) }) {
						t.Errorf("the sync must come between the copy and the ledger: %v, %v", ops, err)
					}
				}
				p.finish(Host{})
			}
		})
	}
}

func TestFinalPassSeesLateChanges(t *testing.T) {
	for name, change := range map[string]func(p pair){
		"a write":             func(p pair) { rewrite(p.src+"/dir/file", "CONTENT") },
		"a write to the copy": func(p pair) { rewrite(p.dst+"/dir/file", "CONTENT") },
		"a new file":          func(p pair) { put(p.src+"/dir/late", "") },
		"a file less":         func(p pair) { check(os.Remove(p.src + "/fifo")) },
		"an attribute":        func(p pair) { check(unix.Setxattr(p.src+"/dir", "user.late", nil, 0)) },
	} {
		p := newPair(t, oddTree(t))
		check(os.Chmod(p.src+"/dir/file", 0o644))
		p.settled(true)
		_, err := p.pass(Host{Before: func(op Op) error {
			if op.Kind == OpSyncAll {
				change(p)
			}
			return nil
		}}, false)
		if _, ok := errors.AsType[*MismatchError](err); !ok {
			t.Errorf("%s gives %v", name, err)
		}
		p.finish(Host{})
	}
}

// rewrite changes a file's content, and puts its modification time back.
func rewrite(name, text string) {
	was := lstat(name)
	put(name, text)
	check(unix.UtimesNano(name, []unix.Timespec{was.Atim, was.Mtim}))
}

func TestMirrorAndMounts(t *testing.T) {
	p := newPair(t, "/", "proc")
	if _, err := p.pass(Host{}, false); !errors.Is(err, ErrMountPoint) {
		t.Errorf("a final pass gives %v", err)
	}
	if m, err := p.pass(Host{}, true); err != nil || m.Old != nil || contents(p.dst) != "" {
		t.Errorf("a live pass gives %v and %v, and copies %q", m, err, contents(p.dst))
	}
}

func TestMirrorRefuses(t *testing.T) {
	top := t.TempDir()
	put(top+"/a/a/file", "data")
	put(top+"/b/a", "data")
	check(os.Symlink("a", top+"/link"))
	before := describe(top, []string{"a", "b"})
	for _, c := range []struct{ src, dst, name, want string }{
		{"/a", "/link", "a", "into itself"},
		{"", "/a/a", "a", "into itself"},
		{"/link/a", "", "a", "which holds it"},
		{"/absent", "/b", "a", "no such file"},
		{"/a", "/absent", "a", "no such file"},
		{"/a", "/b", "..", "not the name of an entry"},
		{"/a", "/b", "a/file", "not the name of an entry"},
	} {
		for _, live := range []bool{false, true} {
			if _, err := (Host{}).Mirror(t.Context(), top+c.src, top+c.dst, []string{c.name}, Pass{Live: live}); !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("%v gives %v", c, err)
			}
		}
	}
	if diff := cmp.Diff(before, describe(top, []string{"a", "b"})); diff != "" {
		t.Error(diff)
	}
}

func TestMirrorPartsNamesThatWereLinked(t *testing.T) {
	p := newPair(t, t.TempDir(), "a", "b")
	put(p.src+"/a", "same")
	check(errors.Join(os.Link(p.src+"/a", p.src+"/b"), os.Chtimes(p.src+"/a", longAgo, longAgo)))
	p.settled(true)
	check(os.Remove(p.src + "/b"))
	put(p.src+"/b", "same")
	check(os.Chtimes(p.src+"/b", longAgo, longAgo))
	p.finish(Host{})
}

func TestALinkIsNoCopy(t *testing.T) {
	p := newPair(t, t.TempDir(), "file")
	put(p.src+"/file", "data")
	check(os.Link(p.src+"/file", p.dst+"/file"))
	if must(p.pass(Host{}, false)); lstat(p.src+"/file").Ino == lstat(p.dst+"/file").Ino {
		t.Error("the original passes for its copy")
	}
}
