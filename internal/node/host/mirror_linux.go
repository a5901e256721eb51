package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A Pass says how [Host.Mirror] goes about its work.
type Pass struct {
	// Live says that the source is in use: what vanishes or changes is no error, and mounts
	// below it are left out. Nothing is promised but a head start for the next pass.
	Live bool
	// Ledger is a file that remembers what has been copied and verified, or "". Each pass
	// replaces it, so it serves one source. If it is missing or damaged, nothing is trusted.
	Ledger string
	// Split, if it is true for a directory among the names, makes a part of each
	// of its children. Otherwise the entry is one part. It may be nil.
	Split func(name string) bool
	// Log, if not nil, is shown the progress.
	Log io.Writer

	// In place of the constants, unless they are zero:
	settling time.Duration
	trayful  int
}

// Mirrored has the [Stamp.Sum] of each part that has one, by its path below the source
// and the target. Old is from before each file was read. A live pass fills neither.
type Mirrored struct{ Old, New map[string]string }

// Mirror makes these entries of the directory dst equal to those of src, synced and
// verified. A name that src lacks is removed from dst, whose other entries are never
// touched. Both directories must exist, unless there are no names. A difference is a [*MismatchError].
func (h Host) Mirror(ctx context.Context, src, dst string, names []string, pass Pass) (Mirrored, error) {
	log := cmp.Or(pass.Log, io.Discard)
	return h.mirrorEntries(ctx, src, dst, names, &mirror{
		Pass:      pass,
		copying:   func(total int64) func(int64) { return Progress(log, "  copied", total) },
		verifying: func(total int64) func(int64) { return Progress(log, "  verified", total) },
	})
}

func (h Host) mirrorEntries(ctx context.Context, src, dst string, names []string, m *mirror) (Mirrored, error) {
	if len(names) == 0 {
		return m.sums(), nil
	}
	v, err := h.View()
	if err != nil {
		return Mirrored{}, err
	}
	if err := v.checkApart(src, dst, names); err != nil {
		return Mirrored{}, err
	}
	if m.src, err = v.openDir(src); err != nil {
		return Mirrored{}, err
	}
	defer m.src.close()
	if m.top, err = v.openDir(dst); err != nil {
		return Mirrored{}, err
	}
	defer m.top.close()
	m.src.bare, m.top.bare = !m.Live && v.isBare(m.src), v.isBare(m.top)
	m.Host, m.names = h, slices.Compact(slices.Sorted(slices.Values(names)))
	if m.Ledger != "" {
		m.ledger.old = v.readLedger(m.Ledger)
	}
	if err := m.run(ctx); err != nil {
		return Mirrored{}, err
	}
	if m.Ledger != "" {
		// A full disk is why people move, and a ledger only saves time.
		if err := h.writeLedger(m.Ledger, m.ledger.new); errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
			_, _ = fmt.Fprintf(cmp.Or(m.Log, io.Discard), "  %v, so another pass would compare these files again\n", err)
		} else if err != nil {
			return Mirrored{}, err
		}
	}
	return m.sums(), nil
}

// checkApart refuses a target in which clearing these names could remove the source.
func (v *View) checkApart(src, dst string, names []string) error {
	from, errSrc := v.Resolve(src)
	to, errDst := v.Resolve(dst)
	if err := errors.Join(errSrc, errDst); err != nil {
		return err
	}
	source, target := v.Locate(from), v.Locate(to)
	for _, name := range names {
		if name == "" || name == "." || name == ".." || strings.Contains(name, "/") {
			return fmt.Errorf("cannot copy %q from %s: it is not the name of an entry", name, src)
		} else if source.Within(target.Join(name)) {
			return fmt.Errorf("cannot copy %s over %s, which holds it", src, path.Join(dst, name))
		}
	}
	return nil
}

// A mirror is one pass of a copy. It surveys both trees, updates the copy where they may
// differ, syncs, and verifies. The last walk rests on nothing but the [ledger], so
// whatever a crash or a writer did in between, a copy that passes it is right.
type mirror struct {
	Pass
	copier
	src   *entry
	names []string // sorted
	// whole says that the names are all of src, whose own attributes are copied too.
	whole bool
	// These are given the number of bytes to do, and return what is told how many are done. They may be nil.
	copying, verifying func(total int64) func(done int64)

	ledger   ledger
	old, new partSums

	ahead    *tray        // takes new copies to be verified during the update; may be nil
	verified atomic.Int64 // bytes, by that means

	// What the survey finds:
	todo    int64          // bytes that the ledger does not vouch for
	done    map[inode]bool // directories, of both sides, with nothing to do in or below them
	surplus []surplus
	homes   map[inode]*home // by the original
	taken   map[inode]bool  // copies that are some home's
}

func (m *mirror) run(ctx context.Context) error {
	if m.src.inode() == m.top.inode() {
		return m.intoItself(m.src.path)
	}
	// Opened first, because syncfs reports the write errors that came after.
	f, err := m.top.open()
	if err != nil {
		return err
	}
	defer f.Close()

	m.old.split, m.new.split = m.Split, m.Split
	if err := m.survey(ctx); err != nil {
		return err
	}
	copied := newMeter(m.copying, m.todo)
	m.count = copied.add
	sync := func() error { return m.Do(OpSyncAll, m.top.path, func() error { return unix.Syncfs(int(f.Fd())) }) }
	m.ahead = m.verifyAhead(ctx, sync)
	err = m.update(ctx)
	if m.ahead.close(); err != nil {
		return err
	}
	// Even if nothing changed: an earlier pass may have been cut short before this.
	if err := sync(); err != nil {
		return err
	}
	copied.finish()
	if m.Live && m.Ledger == "" {
		return nil
	}
	m.ledger.trustNew()
	return m.verify(ctx, max(m.todo-m.verified.Load(), 0))
}

func (m *mirror) horizon() horizon {
	if m.Ledger == "" {
		return horizon{}
	}
	return horizonNow(m.src, cmp.Or(m.settling, settling))
}

func (m *mirror) sums() Mirrored {
	if m.Live {
		return Mirrored{}
	}
	return Mirrored{m.old.all(), m.new.all()}
}

// atTop calls walk with the named entries of both sides.
func (m *mirror) atTop(s *scout, walk func(src, dst *listing) error) error {
	src, err := m.src.list(m.names, s)
	if err != nil {
		return err
	}
	defer src.rest()
	dst, err := m.top.list(m.names, s)
	if err != nil {
		return err
	}
	defer dst.rest()
	return walk(src, dst)
}

// eachPair calls visit for each name that either directory has. To a live pass, a
// mount point in the source is as good as absent. Any other is an error.
func (m *mirror) eachPair(ctx context.Context, src, dst *listing, visit func(a, b *item) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	for a, b := range sideBySide(src, dst) {
		switch {
		case b != nil && b.mount:
			return dst.mountError(b)
		case a == nil:
		case a.mount && !m.Live:
			return src.mountError(a)
		case a.mount && b == nil:
			continue
		case a.mount:
			a = nil
		case a.id == m.top.inode():
			return m.intoItself(src.below(a.name))
		}
		if err := visit(a, b); err != nil {
			return err
		}
	}
	return nil
}

// gone reports whether an error from the source means that an entry has left since it was listed.
func (m *mirror) gone(err error) bool { return absent(err) || m.Live && errors.Is(err, ErrMountPoint) }

// survey changes nothing. It stamps the source, and finds how much there is to do, and where.
func (m *mirror) survey(ctx context.Context) error {
	m.done, m.homes, m.taken = map[inode]bool{}, map[inode]*home{}, map[inode]bool{}
	counted := map[inode]bool{}
	var walk func(rel string, src, dst *listing) (bool, error)
	directory := func(rel string, src, dst *listing, a, b *item) (bool, error) {
		from, err := src.enter(a.name)
		if m.gone(err) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		defer from.close()
		var to *listing
		if b.isDir() {
			if to, err = dst.enter(b.name); err != nil {
				return false, err
			}
			defer to.close()
		}
		done, err := walk(rel+a.name+"/", from, to)
		if done = done && m.ledger.vouches(a, b); done {
			m.done[a.id], m.done[b.id] = true, true
		}
		return done, err
	}
	walk = func(rel string, src, dst *listing) (bool, error) {
		all, extra := true, []string(nil)
		err := m.eachPair(ctx, src, dst, func(a, b *item) (err error) {
			if b != nil && (a == nil || a.isDir() != b.isDir() || a.bytes() < b.bytes()) {
				extra = append(extra, b.name)
			}
			done := false
			switch {
			case a == nil:
			case a.isDir():
				done, err = directory(rel, src, dst, a, b)
			default:
				if !m.Live {
					m.old.add(rel, a)
				}
				if done = m.ledger.vouches(a, b) && m.settle(a, b, dst); !done && !counted[a.id] {
					m.todo += a.bytes()
				}
				if a.linked {
					counted[a.id] = true
				}
			}
			all = all && done
			return err
		})
		if extra != nil {
			m.surplus = append(m.surplus, surplus{rel + ".", extra})
		}
		return all, err
	}
	return m.atTop(newScout(nil), func(src, dst *listing) error {
		_, err := walk("", src, dst)
		return err
	})
}

// copyTree copies the directory src to dst, which must be absent or empty but
// for a lost+found. It keeps owners, modes, times, links, holes, special files
// and extended attributes, syncs, and then verifies the copy. A mount point below
// src is an error. Progress, if not nil, is told how many of [Usage.Bytes] are done.
func (h Host) copyTree(ctx context.Context, src *entry, dst string, progress func(int64)) error {
	if err := h.MkdirAll(dst, 0o700); err != nil {
		return err
	}
	top, err := h.openDir(dst)
	if err != nil {
		return err
	}
	defer top.close()
	names, errSrc := src.names()
	have, errDst := top.names()
	if err := errors.Join(errSrc, errDst); err != nil {
		return err
	}
	if slices.Equal(have, []string{lostAndFound}) {
		if have = nil; slices.Contains(names, lostAndFound) { // then what it holds would be removed
			if have, err = h.Entries(path.Join(dst, lostAndFound)); err != nil {
				return err
			}
		}
	}
	if len(have) > 0 {
		return pathError("copy to", dst, unix.ENOTEMPTY)
	}
	m := mirror{copier: copier{Host: h, top: top}, src: src, names: names, whole: true}
	m.copying = func(int64) func(int64) { return progress }
	return m.run(ctx)
}
