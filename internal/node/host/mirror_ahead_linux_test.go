package host

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// trayed returns a pair with five files of 7 bytes, of which the first four fill two trays.
func trayed(t *testing.T) pair {
	p := ledgered(t)
	p.names, p.trayful = []string{"a", "b", "c", "d", "e"}, 2
	for _, name := range p.names {
		put(p.src+"/"+name, "content")
		check(os.Chtimes(p.src+"/"+name, longAgo, longAgo))
	}
	return p
}

// atSync returns a host that calls change before the nth sync, from 1. Every sync takes a step of the clock.
func atSync(n int, change func()) Host {
	return Host{Before: func(op Op) error {
		if op.Kind == OpSyncAll {
			if n--; n == 0 {
				change()
			}
			tick()
		}
		return nil
	}}
}

func TestSmallFilesAreVerifiedAhead(t *testing.T) {
	for name, c := range map[string]struct {
		prepare func(p pair)
		left    string // for the last walk to read
	}{
		"plain files": {func(pair) {}, "7 B"},
		"one that is being written": {func(p pair) {
			f := must(os.OpenFile(p.src+"/a", os.O_WRONLY, 0))
			p.Cleanup(func() { check(f.Close()) })
		}, "14 B"},
		"two with other names": {func(p pair) {
			check(errors.Join(os.Link(p.src+"/a", p.src+"/a2"), os.Link(p.src+"/b", p.src+"/b2")))
		}, "21 B"},
	} {
		t.Run(name, func(t *testing.T) {
			p := trayed(t)
			c.prepare(p)
			var log strings.Builder
			must(atSync(0, nil).Mirror(t.Context(), p.src, p.dst, p.names, Pass{Live: true, Ledger: p.ledger, Log: &log, settling: 1, trayful: p.trayful}))
			if want := fmt.Sprintf("verified: %s of %[1]s (100%%)", c.left); !strings.Contains(log.String(), want) {
				t.Errorf("%q is missing from:\n%s", want, &log)
			}
			if read := lstat(p.dst + "/c").Atim; read != lstat(p.src+"/c").Atim {
				t.Errorf("verifying has set a copy's access time to %v", read)
			}
			p.finish(Host{})
		})
	}
}

func TestVerifyingAheadMissesNothing(t *testing.T) {
	for _, side := range []string{"original", "copy"} {
		for sync := 1; sync <= 3; sync++ { // before the first tray is read, and twice after
			for _, live := range []bool{false, true} {
				p := trayed(t)
				file := map[string]string{"original": p.src, "copy": p.dst}[side] + "/a"
				_, err := p.pass(atSync(sync, func() { rewrite(file, "CONTENT") }), live)
				if _, differs := errors.AsType[*MismatchError](err); differs == live || live && (err != nil || len(p.receipts()) != 4) {
					t.Errorf("the %s changed at sync %d, live %v: got %v and %d receipts", side, sync, live, err, len(p.receipts()))
				}
				p.finish(Host{})
			}
		}
	}
}

func TestTraysEndWithThePass(t *testing.T) {
	trayed(t).finish(Host{}) // starts what the runtime keeps open
	for failAt, more := 0, true; more; failAt++ {
		p := trayed(t)
		open := len(must(os.ReadDir("/proc/self/fd")))
		var ops []OpKind
		_, err := p.pass(Host{Before: func(op Op) error {
			if Within(op.Path, p.dst) {
				if ops = append(ops, op.Kind); len(ops) == failAt+1 {
					return unix.EIO
				}
			}
			return nil
		}}, false)
		if more = len(ops) > failAt; more != errors.Is(err, unix.EIO) || more && p.receipts() != nil {
			t.Fatalf("change %d of %v failed, and the pass gave %v and %d receipts", failAt, ops, err, len(p.receipts()))
		}
		file := []OpKind{OpCreate, OpWrite, OpMeta}
		sync := []OpKind{OpSyncAll}
		if want := slices.Concat(file, file, sync, file, file, sync, file, sync); !more && !slices.Equal(ops, want) {
			t.Errorf("the changes are %v", ops)
		}
		if now := len(must(os.ReadDir("/proc/self/fd"))); now > open {
			t.Errorf("%d files were open, and after %v %d are", open, ops, now)
		}
	}
}
