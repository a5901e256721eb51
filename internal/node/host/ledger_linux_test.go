package host

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// ledgered returns a pair with one file, where receipts are given.
func ledgered(t *testing.T) pair {
	p := newPair(t, t.TempDir(), "file")
	if put(p.src+"/file", "content"); !timesEveryChange(opened(t, p.src)) {
		t.Skip("the temporary directory's file system gets no receipts")
	}
	return p
}

func (p pair) receipts() []receipt { return must(Host{}.View()).readLedger(p.ledger) }

// forge spoils the copy, and writes a ledger that vouches for it.
func (p pair) forge() {
	rewrite(p.dst+"/file", "CONTENT")
	src, dst := itemOf("", new(lstat(p.src+"/file"))), itemOf("", new(lstat(p.dst+"/file")))
	check(Host{}.writeLedger(p.ledger, []receipt{receiptFor(&src, &dst)}))
}

func TestLedgerSavesReading(t *testing.T) {
	p := ledgered(t)
	if p.settled(true); len(p.receipts()) != 1 {
		t.Fatalf("the ledger has %v", p.receipts())
	}
	p.forge()
	for range 2 { // the receipt is carried over
		var log strings.Builder
		must(Host{}.Mirror(t.Context(), p.src, p.dst, p.names, Pass{Ledger: p.ledger, Log: &log}))
		if string(must(os.ReadFile(p.dst+"/file"))) != "CONTENT" || strings.Count(log.String(), ": 0 B of 0 B (100%)") != 2 {
			t.Errorf("a file with a receipt was read:\n%s", &log)
		}
	}
}

func TestDamagedLedgerTrustsNothing(t *testing.T) {
	p := ledgered(t)
	p.settled(true)
	p.forge()
	whole := must(os.ReadFile(p.ledger))
	for i := range whole {
		flipped := slices.Clone(whole)
		flipped[i] ^= 1
		for _, data := range [][]byte{whole[:i], flipped, append(slices.Clone(whole), whole[:i+1]...)} {
			if put(p.ledger, string(data)); p.receipts() != nil {
				t.Fatalf("%q is trusted", data)
			}
		}
	}
	for name, damage := range map[string]func(data []byte){
		"missing": func([]byte) { check(os.Remove(p.ledger)) },
		"torn":    func(data []byte) { put(p.ledger, string(data[:len(data)-1])) },
		"of another boot": func(data []byte) {
			data = data[:len(data)-sha256.Size]
			data[bytes.IndexByte(data, '\n')-1] ^= 1
			sum := sha256.Sum256(data)
			put(p.ledger, string(data)+string(sum[:]))
		},
	} {
		t.Log(name)
		p.forge()
		damage(must(os.ReadFile(p.ledger)))
		p.finish(Host{})
	}
}

func TestNoReceiptForWhatJustChanged(t *testing.T) {
	p := ledgered(t)
	p.settled(true)
	must(Host{}.Mirror(t.Context(), p.src, p.dst, p.names, Pass{Ledger: p.ledger + "2", settling: time.Hour}))
	if p.ledger += "2"; len(p.receipts()) != 0 {
		t.Error("a new original has a receipt")
	}
	now := time.Unix(1000, 500)
	l := horizon{original: now, copy: now}
	for copied, want := range map[unix.Timespec]bool{{Sec: 1000, Nsec: 499}: true, {Sec: 1000, Nsec: 500}: false, {Sec: 1000}: false, {Sec: 999}: true} {
		if l.accepts(new(entry), &entry{stat: unix.Stat_t{Ctim: copied}}) != want {
			t.Errorf("a copy made at %v: want %v", copied, want)
		}
	}
}

func mapped(t *testing.T, name string) []byte {
	f := must(os.OpenFile(name, os.O_RDWR, 0))
	defer f.Close()
	page := must(unix.Mmap(int(f.Fd()), 0, 7, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
	t.Cleanup(func() { check(unix.Munmap(page)) })
	return page
}

func TestStoresToAMappingAreSeen(t *testing.T) {
	t.Run("mapped before the live pass", func(t *testing.T) {
		p := ledgered(t).apart() // a sync of the source's file system would make the next store fault
		page := mapped(t, p.src+"/file")
		page[0] = '1'
		p.settled(true)
		page[0] = '2'
		p.finish(Host{})
	})
	for _, where := range []string{"on disk", "in memory"} {
		t.Run("mapped after it, "+where, func(t *testing.T) {
			if where == "in memory" {
				inMemory(t)
			}
			p := newPair(t, t.TempDir(), "file")
			put(p.src+"/file", "content")
			p.settled(true)
			if page := mapped(t, p.src+"/file"); page[0] == 'c' { // tmpfs makes a page writable when it is read
				page[0] = 'C'
			}
			p.finish(Host{})
		})
	}
}

func TestNoReceiptForABadCopy(t *testing.T) {
	p := ledgered(t)
	must(p.pass(Host{Before: func(op Op) error {
		if op.Kind == OpSyncAll {
			rewrite(p.dst+"/file", "CONTENT")
			tick()
		}
		return nil
	}}, true))
	p.finish(Host{})
}

func TestNoRoomForTheLedger(t *testing.T) {
	p := newPair(t, oddTree(t))
	full := func(dir string) Host {
		return Host{Before: func(op Op) error {
			if op.Kind == OpWrite && Within(op.Path, dir) {
				return unix.ENOSPC
			}
			return nil
		}}
	}
	if _, err := p.pass(full(p.dst), true); !errors.Is(err, unix.ENOSPC) {
		t.Errorf("a full target gives %v", err)
	}
	p.finish(full(p.ledger))
}
