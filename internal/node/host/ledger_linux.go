package host

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A ledger holds a receipt for each entry whose copy was synced, read back and found
// equal. A receipt names both inodes as they then were, so any change to either voids
// it, and no ledger is ever wrong for being old. It only saves comparing them again.
//
// That rests on every change giving the original a new change time. So there is no receipt:
//   - for what changed just before it was read, since the next change may get the same time;
//   - for a file that anybody had open or mapped for writing: a write under way has set
//     the time already, and a mapped page that is dirty takes stores unseen. A mapping that
//     is made later faults at its first store, which sets the time;
//   - on a file system that is not known to do that, such as tmpfs and overlayfs;
//   - from before a reboot, since a power cut can keep a time and lose the data.
type ledger struct {
	old []receipt // sorted

	mu  sync.Mutex
	new []receipt
}

type receipt [2]uint64

func (r receipt) compare(o receipt) int {
	if r[0] != o[0] {
		return cmp.Compare(r[0], o[0])
	}
	return cmp.Compare(r[1], o[1])
}

func receiptFor(src, dst *item) receipt {
	text := make([]byte, 0, 128)
	for _, it := range []*item{src, dst} {
		for _, n := range []uint64{it.id.dev, it.id.ino, uint64(it.size), uint64(it.mode), uint64(it.mtime.Nano()), uint64(it.ctime.Nano())} {
			text = binary.LittleEndian.AppendUint64(text, n)
		}
	}
	sum := sha256.Sum256(text)
	return decodeReceipt(sum[:])
}

const receiptSize = 16

func decodeReceipt(b []byte) receipt {
	return receipt{binary.LittleEndian.Uint64(b), binary.LittleEndian.Uint64(b[8:])}
}

// vouches reports whether dst, which may be nil, is known to be a verified copy of src.
func (l *ledger) vouches(src, dst *item) bool {
	if dst == nil || len(l.old) == 0 {
		return false
	}
	_, found := slices.BinarySearchFunc(l.old, receiptFor(src, dst), receipt.compare)
	return found
}

// settling is longer than the step of any file system's clock.
const settling = 2 * time.Second

// A horizon has the times before which an original and its copy must last have changed to get a receipt. The zero one allows none.
type horizon struct{ original, copy time.Time }

// horizonNow holds for what is compared from now on, below the directory src.
func horizonNow(src *entry, settling time.Duration) horizon {
	var now unix.Timespec // by the clock that stamps files, which lags
	if !timesEveryChange(src) || unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) != nil {
		return horizon{}
	}
	return horizon{time.Unix(now.Unix()).Add(-settling), time.Unix(now.Unix())}
}

func timesEveryChange(dir *entry) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(dir.fd, &fs) == nil &&
		slices.Contains([]uint32{unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC}, uint32(fs.Type))
}

// accepts reports whether two entries that are about to be compared could get a receipt.
func (h horizon) accepts(src, dst *entry) bool {
	return h.passed(src, dst) && (src.kind() != unix.S_IFREG || unwritten(src))
}

func (h horizon) passed(src, dst *entry) bool {
	// The copy has only just been made, so it waits for no more than its own clock's step.
	copied := time.Unix(dst.stat.Ctim.Unix())
	if copied.Nanosecond() == 0 {
		copied = copied.Add(time.Second)
	}
	return time.Unix(src.stat.Ctim.Unix()).Before(h.original) && copied.Before(h.copy)
}

// unwritten reports whether the kernel says that nobody has a file open or mapped for writing.
// Only then does it give a lease, which is returned at once, since it holds up the next writer.
func unwritten(file *entry) bool {
	if file.openFile() != nil {
		return false
	}
	if _, err := unix.FcntlInt(uintptr(file.fd), unix.F_SETLEASE, unix.F_RDLCK); err != nil {
		return false
	}
	_, err := unix.FcntlInt(uintptr(file.fd), unix.F_SETLEASE, unix.F_UNLCK)
	return err == nil
}

func (l *ledger) note(src, dst *item) {
	r := receiptFor(src, dst)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.new = append(l.new, r)
}

// trustNew has the receipts that were given so far vouch too.
func (l *ledger) trustNew() {
	if len(l.new) > 0 {
		l.old, l.new = append(l.old, l.new...), nil
		slices.SortFunc(l.old, receipt.compare)
	}
}

// ledgerHead starts the file. The sorted receipts follow, and the SHA-256 of all that.
func ledgerHead() ([]byte, error) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return append([]byte("reroot ledger 1, boot "), boot...), err
}

// readLedger returns the receipts in the file p, and none if anything is amiss.
func (v *View) readLedger(p string) []receipt {
	var data []byte
	head, errHead := ledgerHead()
	err := v.withEntry(p, func(e *entry, _ Location) error {
		if e.kind() != unix.S_IFREG {
			return nil
		}
		f, err := e.open()
		if err != nil {
			return err
		}
		defer f.Close()
		data = make([]byte, min(e.stat.Size, 1<<30))
		_, err = io.ReadFull(f, data)
		return err
	})
	end := len(data) - sha256.Size
	if errors.Join(errHead, err) != nil || end < len(head) || !bytes.HasPrefix(data, head) || sha256.Sum256(data[:end]) != [sha256.Size]byte(data[end:]) {
		return nil
	}
	receipts := make([]receipt, 0, end/receiptSize)
	for data = data[len(head):end]; len(data) >= receiptSize; data = data[receiptSize:] {
		receipts = append(receipts, decodeReceipt(data))
	}
	return receipts
}

func (h Host) writeLedger(p string, receipts []receipt) error {
	data, _ := ledgerHead() // without the boot's ID it will not be read
	data = slices.Grow(data, len(receipts)*receiptSize+sha256.Size)
	slices.SortFunc(receipts, receipt.compare)
	for _, r := range slices.Compact(receipts) {
		data = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(data, r[0]), r[1])
	}
	sum := sha256.Sum256(data)
	if err := h.MkdirAll(path.Dir(p), 0o700); err != nil {
		return err
	}
	return h.WriteFile(p, append(data, sum[:]...), 0o600)
}
