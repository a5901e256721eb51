package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// A MismatchError says where a copy first differs from its original.
type MismatchError struct {
	// Path is the original's.
	Path string
	What string
}

func (e *MismatchError) Error() string {
	return fmt.Sprintf("the copy of %s differs from it in %s", e.Path, e.What)
}

// A verifier compares an entry with its copy.
type verifier struct {
	twins twins // if nil, it does not matter which names share a file
	// contentOnly leaves out all attributes.
	contentOnly bool
	fetched     bool        // the caller has done [entry.fetch] for the copy
	count       func(int64) // if set, is told of each further part of [Usage.Bytes] that is done
}

// compare is difference for a whole tree, as a [*MismatchError].
func (v *verifier) compare(ctx context.Context, src, dst *entry) error {
	switch what, err := v.difference(ctx, src, dst); {
	case err != nil:
		return err
	case what != "":
		return &MismatchError{src.path, what}
	case !src.isDir():
		return nil
	}
	return src.each(ctx, false, func(name string, child *entry) error {
		twin, err := dst.child(name)
		if absent(err) {
			return &MismatchError{path.Join(src.path, name), "being absent"}
		} else if err != nil {
			return err
		}
		defer twin.close()
		return v.compare(ctx, child, twin)
	})
}

// difference names the first way in which two entries differ, or returns "".
func (v *verifier) difference(ctx context.Context, src, dst *entry) (string, error) {
	switch {
	case src.kind() != dst.kind() || src.stat.Rdev != dst.stat.Rdev:
		return "type or mode", nil
	case v.twins != nil && !v.twins.pair(src.item(), dst.item()):
		return "hard links", nil
	}
	if same, err := v.sameContent(ctx, src, dst); !same {
		return "content", err
	} else if v.contentOnly {
		return "", nil
	}
	return otherAttributes(src, dst)
}

// otherAttributes names the first attribute in which two entries differ, or returns "".
func otherAttributes(src, dst *entry) (string, error) {
	switch a, b := &src.stat, &dst.stat; {
	case a.Mode != b.Mode:
		return "type or mode", nil
	case a.Uid != b.Uid || a.Gid != b.Gid:
		return "owner", nil
	case a.Mtim.Sec != b.Mtim.Sec: // some file systems keep no fractions of a second
		return "modification time", nil
	}
	want, errSrc := src.xattrs()
	have, errDst := dst.xattrs()
	if _, labelled := want[selinuxLabel]; !labelled {
		delete(have, selinuxLabel) // the kernel labels new files
	}
	if !maps.Equal(want, have) {
		return "extended attributes", errors.Join(errSrc, errDst)
	}
	return "", errors.Join(errSrc, errDst)
}

// twins has, for files with several names, each side's inode by the other's.
type twins map[inode]inode

// pair reports whether names share a file in the copy just as in the
// original. Counts cannot tell, since some names may lie outside the tree.
func (t twins) pair(src, dst *item) bool {
	if !src.linked && !dst.linked {
		return true
	}
	_, seenSrc := t[src.id]
	_, seenDst := t[dst.id]
	if !seenSrc && !seenDst {
		t[src.id], t[dst.id] = dst.id, src.id
	}
	return t[src.id] == dst.id
}

func (v *verifier) sameContent(ctx context.Context, src, dst *entry) (bool, error) {
	switch src.kind() {
	case unix.S_IFDIR:
		a, errA := src.names()
		b, errB := dst.names()
		return errA == nil && errB == nil && slices.Equal(a, b), errors.Join(errA, errB)
	case unix.S_IFLNK:
		a, errA := src.readlink()
		b, errB := dst.readlink()
		return errA == nil && errB == nil && a == b, errors.Join(errA, errB)
	case unix.S_IFREG:
		if src.stat.Size != dst.stat.Size {
			return false, nil
		}
		return v.sameBytes(ctx, src, dst)
	}
	return true, nil
}

// fetch opens a regular file so that it is read from its disk, not from the cache, and has the disk start on it.
func (e *entry) fetch() error {
	if err := e.openFile(); err != nil {
		return err
	}
	e.forget(0)
	_ = unix.Fadvise(e.fd, 0, chunk, unix.FADV_WILLNEED) // only advice, so failure is no error
	return nil
}

// forget drops from the cache what the disk has of an opened file: up to end, or all of it if that is 0.
func (e *entry) forget(end int64) { _ = unix.Fadvise(e.fd, 0, end, unix.FADV_DONTNEED) }

var errDiffers = errors.New("the bytes differ")

func (v *verifier) sameBytes(ctx context.Context, src, dst *entry) (bool, error) {
	if !v.fetched {
		if err := dst.fetch(); err != nil {
			return false, err
		}
	}
	if err := src.openFile(); err != nil {
		return false, err
	}
	buf := chunks.Get().(*[chunk]byte)
	defer chunks.Put(buf)
	var compared, counted, forgotten int64
	reach := func(offset int64) {
		if v.count != nil && offset > counted {
			v.count(offset - counted)
			counted = offset
		}
	}
	against := func(other *entry) func(int64, []byte) error {
		return func(offset int64, data []byte) error {
			n, err := other.readAt(buf[:len(data)], offset)
			if err != nil {
				return err
			}
			reach(offset + int64(n))
			if offset-forgotten >= flushEvery {
				dst.forget(offset)
				forgotten = offset
			}
			if compared += int64(n); !bytes.Equal(data, buf[:n]) {
				return errDiffers
			}
			return nil
		}
	}
	err := eachChunk(ctx, src, against(dst))
	if err == nil && compared < src.stat.Size {
		// The original has holes, and the copy must hold nothing there.
		err = eachChunk(ctx, dst, against(src))
	}
	reach(src.stat.Size)
	if errors.Is(err, errDiffers) {
		return false, nil
	}
	return err == nil, err
}
