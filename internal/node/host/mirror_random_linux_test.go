package host

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

var randomNames = []string{"a", "a.b", "dir"}

// readable is an ACL that lets user 7 read, as its attribute holds it.
const readable = "\x02\x00\x00\x00" + "\x01\x00\x07\x00\xff\xff\xff\xff" + "\x02\x00\x04\x00\x07\x00\x00\x00" +
	"\x04\x00\x05\x00\xff\xff\xff\xff" + "\x10\x00\x05\x00\xff\xff\xff\xff" + "\x20\x00\x00\x00\xff\xff\xff\xff"

// stir tries a random change below top. Many make no sense where they fall, and fail.
func stir(r *rand.Rand, top string) {
	var all, dirs []string
	files := []string{top + "/a"}
	check(filepath.WalkDir(top, func(at string, d fs.DirEntry, err error) error {
		if d.IsDir() {
			dirs = append(dirs, at)
		} else if d.Type().IsRegular() {
			files = append(files, at)
		}
		all = append(all, at)
		return err
	}))
	pick := func(from []string) string { return from[r.IntN(len(from))] }
	name := func() string { return pick(dirs) + "/" + pick(randomNames) }
	free := func() string { at := name(); check(os.RemoveAll(at)); return at }
	some, file, text := pick(append(all[1:], top+"/a")), pick(files), []byte(fmt.Sprint(100+r.IntN(2)))
	write := func(offset int64) unix.Stat_t {
		var was unix.Stat_t
		if f, err := os.OpenFile(file, os.O_RDWR|unix.O_NOFOLLOW, 0); err == nil {
			was = lstat(file)
			_, _ = f.WriteAt(text, offset)
			check(f.Close())
		}
		return was
	}
	setTimes := func(at string, t unix.Timespec) {
		_ = unix.UtimesNanoAt(unix.AT_FDCWD, at, []unix.Timespec{t, t}, unix.AT_SYMLINK_NOFOLLOW)
	}
	switch r.IntN(22) {
	case 0, 1, 2, 3:
		_ = os.Mkdir(name(), 0o755)
	case 4, 5, 6: // often just like another file
		at := free()
		put(at, string(text))
		setTimes(at, unix.Timespec{Sec: 1000})
	case 7, 8, 9:
		_ = os.Link(some, free())
	case 10: // a link is broken, and nothing else shows it
		if info, err := os.Lstat(file); err == nil && info.Mode().IsRegular() && info.Size() < 100 {
			data := must(os.ReadFile(file))
			check(os.Remove(file))
			put(file, string(data))
			check(os.Chtimes(file, info.ModTime(), info.ModTime()))
		}
	case 11:
		setTimes(file, write(0).Mtim)
	case 12:
		write([]int64{3, 3 * chunk / 2}[r.IntN(2)])
	case 13:
		free()
	case 14:
		_ = unix.Rename(some, name())
	case 15:
		_ = unix.Renameat2(unix.AT_FDCWD, some, unix.AT_FDCWD, name(), unix.RENAME_EXCHANGE)
	case 16:
		check(os.Symlink("nowhere"+string(text), free()))
	case 17:
		check(unix.Mknod(free(), []uint32{unix.S_IFIFO, unix.S_IFSOCK}[r.IntN(2)]|0o600, 0))
	case 18:
		_ = unix.Chmod(some, 0o700|r.Uint32N(0o10000))
		_ = os.Lchown(some, r.IntN(3), r.IntN(3))
	case 19:
		_ = unix.Lsetxattr(some, pick([]string{"user.note", "trusted.note"}), text, 0)
	case 20:
		_ = unix.Lsetxattr(some, pick([]string{"system.posix_acl_access", "system.posix_acl_default"}), []byte(readable), 0)
	case 21:
		for _, attr := range []string{"user.note", "trusted.note", "system.posix_acl_access", "system.posix_acl_default"} {
			_ = unix.Lremovexattr(some, attr)
		}
	}
}

func TestMirrorAfterRandomChanges(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r, src := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
			p := newPair(t, src, randomNames...)
			if p.trayful = 2; seed%4 > 0 { // a target on the disk is slower to sync, but has files verified ahead
				p = p.apart()
			}
			shake := func(dir string, times int) {
				for range times {
					stir(r, dir)
				}
			}
			shake(src, 60)
			for range 12 {
				var err error
				switch r.IntN(7) {
				case 0: // the source changes between any two steps
					_, err = p.pass(Host{Before: func(Op) error { shake(src, r.IntN(5)/4); return nil }}, true)
				case 1: // and at any instant
					var wg sync.WaitGroup
					wg.Go(func() { shake(src, 20) })
					_, err = p.pass(Host{}, true)
					wg.Wait()
				case 2: // a pass is cut short
					left := r.IntN(20)
					if _, cut := p.pass(Host{Before: func(Op) error {
						if left--; left < 0 {
							return unix.EIO
						}
						return nil
					}}, r.IntN(2) == 0); left >= 0 {
						err = cut
					}
				case 3:
					p.settled(r.IntN(2) == 0)
					shake(p.dst, 2)
				case 4:
					p.settled(true)
				case 5:
					p.finish(Host{})
				case 6:
					p.finish(Host{Before: func(Op) error { return nil }})
				}
				if err != nil {
					t.Fatal(err)
				}
				shake(src, r.IntN(8))
			}
			p.finish(Host{})
		})
	}
}
