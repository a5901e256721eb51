package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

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
	names, err := top.names()
	if err != nil {
		return err
	}
	if slices.ContainsFunc(names, func(name string) bool { return name != lostAndFound }) {
		return pathError("copy to", dst, unix.ENOTEMPTY)
	}
	// Opened first, because syncfs reports the write errors that came after.
	f, err := top.open()
	if err != nil {
		return err
	}
	defer f.Close()

	if progress == nil {
		progress = func(int64) {}
	}
	c := copier{Host: h, top: top, progress: progress, copied: map[inode]string{}, buf: make([]byte, chunk)}
	if err := c.fill(ctx, src, top); err != nil {
		return err
	}
	progress(c.done)
	if err := h.Do(OpSync, dst, func() error { return unix.Syncfs(int(f.Fd())) }); err != nil {
		return err
	}
	return h.verifyTree(ctx, src, dst)
}

// chunk is how much of a file is read at once.
const chunk = 1 << 20

type copier struct {
	Host
	top      *entry           // of the copy
	copied   map[inode]string // the first copy of each file with several names
	buf      []byte
	done     int64
	progress func(int64)
	// attributes, if set, takes the place of copying all of them.
	attributes func(src, dst *entry) error
}

// fill gives the new entry dst the children and attributes of src. Attributes
// come last: until then a directory is root's alone, and its time is not final.
func (c *copier) fill(ctx context.Context, src, dst *entry) error {
	if src.inode() == c.top.inode() {
		return fmt.Errorf("cannot copy a directory into itself: %s is %s", c.top.path, src.path)
	}
	if src.isDir() {
		err := src.each(ctx, false, func(name string, child *entry) error { return c.copy(ctx, child, dst, name) })
		if err != nil {
			return err
		}
	}
	return c.Do(OpMeta, dst.path, func() error {
		if c.attributes != nil {
			return c.attributes(src, dst)
		}
		if err := copyAccess(src, dst); err != nil {
			return err
		}
		return copyTimes(src, dst)
	})
}

func (c *copier) copy(ctx context.Context, src, dir *entry, name string) error {
	to := path.Join(dir.path, name)
	if first, ok := c.copied[src.inode()]; ok && src.hardLinked() {
		return c.hardLink(first, dir, name)
	}
	if err := c.create(ctx, src, dir, name); err != nil {
		return err
	}
	if src.hardLinked() {
		c.copied[src.inode()] = to
	}
	dst, err := dir.child(name)
	if err != nil {
		return err
	}
	defer dst.close()
	return c.fill(ctx, src, dst)
}

func (c *copier) create(ctx context.Context, src, dir *entry, name string) error {
	to := path.Join(dir.path, name)
	switch src.kind() {
	case unix.S_IFDIR:
		return c.Do(OpMkdir, to, func() error {
			err := unix.Mkdirat(dir.fd, name, 0o700)
			if errors.Is(err, unix.EEXIST) && dir == c.top && name == lostAndFound {
				return nil
			}
			return err
		})
	case unix.S_IFREG:
		return c.file(ctx, src, dir, name)
	case unix.S_IFLNK:
		target, err := src.readlink()
		if err != nil {
			return err
		}
		return c.Do(OpLink, to, func() error { return unix.Symlinkat(target, dir.fd, name) })
	default:
		return c.Do(OpCreate, to, func() error { return unix.Mknodat(dir.fd, name, src.kind()|0o600, int(src.stat.Rdev)) })
	}
}

func (c *copier) hardLink(first string, dir *entry, name string) error {
	holder, err := c.top.descend("." + strings.TrimPrefix(path.Dir(first), c.top.path))
	if err != nil {
		return err
	}
	defer holder.close()
	return c.Do(OpLink, path.Join(dir.path, name), func() error { return unix.Linkat(holder.fd, path.Base(first), dir.fd, name, 0) })
}

func (c *copier) file(ctx context.Context, src, dir *entry, name string) (err error) {
	in, err := src.open()
	if err != nil {
		return err
	}
	defer in.Close()
	to := path.Join(dir.path, name)
	var out *os.File
	err = c.Do(OpCreate, to, func() (err error) {
		out, err = os.OpenFile(dir.self()+"/"+name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		return err
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, pathError("write", to, out.Close())) }()

	var written int64
	err = eachChunk(ctx, in, src, c.buf, func(offset int64, data []byte) error {
		written = offset + int64(len(data))
		c.progress(c.done + offset)
		return c.Do(OpWrite, to, func() error { _, err := out.WriteAt(data, offset); return err })
	})
	if err == nil && written < src.stat.Size {
		err = c.Do(OpWrite, to, func() error { return out.Truncate(src.stat.Size) })
	}
	c.done += src.stat.Size
	return err
}

// eachChunk reads all of f, the opened e, that is not a hole. It stops at the
// length that e had, so that a file which keeps growing cannot hold it.
func eachChunk(ctx context.Context, f *os.File, e *entry, buf []byte, visit func(offset int64, data []byte) error) error {
	for offset, end := int64(0), int64(0); offset < e.stat.Size; {
		if err := ctx.Err(); err != nil {
			return err
		}
		if offset >= end {
			offset, end = nextExtent(f, offset, e.stat.Size)
		}
		n, err := f.ReadAt(buf[:min(int64(len(buf)), end-offset)], offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return pathError("read", e.path, err)
		}
		if n == 0 {
			break
		}
		if err := visit(offset, buf[:n]); err != nil {
			return err
		}
		offset += int64(n)
	}
	return nil
}

// nextExtent returns the first stretch of data at or after offset. Where a file
// system cannot tell, all the rest is data.
func nextExtent(f *os.File, offset, size int64) (start, end int64) {
	start, err := f.Seek(offset, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) || start >= size {
		return size, size
	} else if err != nil {
		return offset, size
	}
	if end, err = f.Seek(start, unix.SEEK_HOLE); err != nil || end <= start {
		return start, size
	}
	return start, min(end, size)
}
