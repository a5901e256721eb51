package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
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

// verifyTree compares the directory dst with src in all that a copy keeps but
// access times and holes. A difference is a [*MismatchError].
func (h Host) verifyTree(ctx context.Context, src *entry, dst string) error {
	top, err := h.openDir(dst)
	if err != nil {
		return err
	}
	defer top.close()
	v := verifier{top: top, twins: map[inode]inode{}, a: make([]byte, chunk), b: make([]byte, chunk)}
	return v.compare(ctx, src, top)
}

type verifier struct {
	top   *entry          // of the copy
	twins map[inode]inode // for files with several names, each side's on the other
	a, b  []byte
	// contentOnly leaves out all attributes, and which names share a file.
	contentOnly bool
}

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
	a, b := &src.stat, &dst.stat
	switch {
	case src.kind() != dst.kind() || a.Rdev != b.Rdev || a.Mode != b.Mode && !v.contentOnly:
		return "type or mode", nil
	case v.contentOnly:
	case a.Uid != b.Uid || a.Gid != b.Gid:
		return "owner", nil
	case !v.sameLinks(src, dst):
		return "hard links", nil
	}
	if same, err := v.sameContent(ctx, src, dst); !same {
		return "content", err
	} else if v.contentOnly {
		return "", nil
	}
	// Some file systems keep no fractions of a second.
	if a.Mtim.Sec != b.Mtim.Sec {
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

// sameLinks reports whether names share a file in the copy just as in the
// original. Counts cannot tell, since some names may lie outside the tree.
func (v *verifier) sameLinks(src, dst *entry) bool {
	if !src.hardLinked() && !dst.hardLinked() {
		return true
	}
	a, b := src.inode(), dst.inode()
	_, seenA := v.twins[a]
	_, seenB := v.twins[b]
	if !seenA && !seenB {
		v.twins[a], v.twins[b] = b, a
	}
	return v.twins[a] == b
}

func (v *verifier) sameContent(ctx context.Context, src, dst *entry) (bool, error) {
	switch src.kind() {
	case unix.S_IFDIR:
		a, errA := src.names()
		b, errB := dst.names()
		if dst == v.top && !slices.Contains(a, lostAndFound) {
			b = slices.DeleteFunc(b, func(name string) bool { return name == lostAndFound })
		}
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

var errDiffers = errors.New("the bytes differ")

func (v *verifier) sameBytes(ctx context.Context, src, dst *entry) (bool, error) {
	a, err := src.open()
	if err != nil {
		return false, err
	}
	defer a.Close()
	b, err := dst.open()
	if err != nil {
		return false, err
	}
	defer b.Close()
	// Read the copy from its disk, not from the cache. It is only advice, so failure is no error.
	_ = unix.Fadvise(int(b.Fd()), 0, 0, unix.FADV_DONTNEED)

	var compared int64
	against := func(f *os.File, e *entry) func(int64, []byte) error {
		return func(offset int64, data []byte) error {
			n, err := f.ReadAt(v.b[:len(data)], offset)
			if err != nil && !errors.Is(err, io.EOF) {
				return pathError("read", e.path, err)
			}
			if compared += int64(n); !bytes.Equal(data, v.b[:n]) {
				return errDiffers
			}
			return nil
		}
	}
	err = eachChunk(ctx, a, src, v.a, against(b, dst))
	if err == nil && compared < src.stat.Size {
		// The original has holes, and the copy must hold nothing there.
		err = eachChunk(ctx, b, dst, v.a, against(a, src))
	}
	if errors.Is(err, errDiffers) {
		return false, nil
	}
	return err == nil, err
}
