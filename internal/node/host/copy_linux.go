package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// chunk is how much of a file is read at once.
const chunk = 256 << 10

var chunks = sync.Pool{New: func() any { return new([chunk]byte) }}

// A copier copies single entries. Several goroutines can use it at once.
type copier struct {
	Host
	top   *entry      // of the copy
	count func(int64) // is told of each further part of [Usage.Bytes] that is done
	// attributes, if set, takes the place of copying all of them.
	attributes func(src, dst *entry) error
}

func (c *copier) intoItself(src string) error {
	return fmt.Errorf("cannot copy a directory into itself: %s is %s", c.top.path, src)
}

func (c *copier) setAttributes(src, dst *entry) error {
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

// copyFile copies anything but a directory, with its attributes, to a name that is free.
func (c *copier) copyFile(ctx context.Context, src, dir *entry, name string) error {
	if src.kind() == unix.S_IFREG {
		dst, err := c.copyRegular(ctx, src, dir, name, unix.O_WRONLY)
		if err != nil {
			return err
		}
		return pathError("write", dst.path, unix.Close(dst.fd))
	}
	if err := c.create(src, dir, name); err != nil {
		return err
	}
	dst, err := dir.child(name)
	if err != nil {
		return err
	}
	defer dst.close()
	return c.setAttributes(src, dst)
}

// create makes an entry of the type of src, which is no regular file.
func (c *copier) create(src, dir *entry, name string) error {
	to := dir.below(name)
	switch src.kind() {
	case unix.S_IFDIR:
		return c.Do(OpMkdir, to, func() error { return unix.Mkdirat(dir.fd, name, 0o700) })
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
	return c.Do(OpLink, dir.below(name), func() error { return unix.Linkat(holder.fd, path.Base(first), dir.fd, name, 0) })
}

// flushEvery is how much of a large copy is written before the disk is told to start on it. What
// the disk has, or has given back, leaves the cache at the same step: reusing pages beats filling new ones.
const flushEvery = 8 << 20

// copyRegular returns the copy, still open with these flags, and without its stat.
func (c *copier) copyRegular(ctx context.Context, src, dir *entry, name string, flags int) (*entry, error) {
	if err := src.openFile(); err != nil {
		return nil, err
	}
	dst := &entry{path: dir.below(name), opened: true}
	err := c.Do(OpCreate, dst.path, func() error {
		return retry(func() (err error) {
			dst.fd, err = unix.Openat(dir.fd, name, flags|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	if err = c.fill(ctx, src, dst); err == nil {
		err = c.setAttributes(src, dst)
	}
	if err != nil {
		dst.close()
		return nil, err
	}
	return dst, nil
}

func (c *copier) fill(ctx context.Context, src, dst *entry) error {
	var written, flushed int64
	err := eachChunk(ctx, src, func(offset int64, data []byte) error {
		if offset-flushed >= flushEvery {
			if err := dst.flush(flushed, offset); err != nil {
				return err
			}
			flushed = offset
		}
		c.count(offset + int64(len(data)) - written)
		written = offset + int64(len(data))
		return c.Do(OpWrite, dst.path, func() error { return writeAt(dst.fd, data, offset) })
	})
	if err == nil && written < src.stat.Size {
		c.count(src.stat.Size - written)
		err = c.Do(OpWrite, dst.path, func() error { return retry(func() error { return unix.Ftruncate(dst.fd, src.stat.Size) }) })
	}
	return err
}

// flush has the disk start on this stretch of a file, waits for what comes before it, and forgets that.
func (e *entry) flush(start, end int64) error {
	// Only a head start for the sync, so a file system need not know these calls.
	_ = unix.SyncFileRange(e.fd, start, end-start, unix.SYNC_FILE_RANGE_WRITE)
	if start == 0 {
		return nil
	}
	// But a failed write is reported to a descriptor only once.
	if err := unix.SyncFileRange(e.fd, 0, start, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT); errors.Is(err, unix.EIO) || errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return pathError("write", e.path, err)
	}
	e.forget(start)
	return nil
}

func writeAt(fd int, data []byte, offset int64) error {
	for len(data) > 0 {
		switch n, err := unix.Pwrite(fd, data, offset); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return err
		case n == 0:
			return io.ErrShortWrite
		default:
			data, offset = data[n:], offset+int64(n)
		}
	}
	return nil
}

// eachChunk reads all of an opened file that is not a hole. It stops at the
// length that it had, so that a file which keeps growing cannot hold it.
func eachChunk(ctx context.Context, file *entry, visit func(offset int64, data []byte) error) error {
	buf := chunks.Get().(*[chunk]byte)
	defer chunks.Put(buf)
	for offset, end := int64(0), int64(0); offset < file.stat.Size; {
		if err := ctx.Err(); err != nil {
			return err
		}
		if offset >= end {
			offset, end = nextExtent(file, offset)
		}
		n, err := file.readAt(buf[:min(chunk, end-offset)], offset)
		if err != nil || n == 0 {
			return err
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
func nextExtent(file *entry, offset int64) (start, end int64) {
	size := file.stat.Size
	if size <= 4096 && file.stat.Blocks > 0 {
		return offset, size // one block has no room for a hole
	}
	start, err := unix.Seek(file.fd, offset, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) || start >= size {
		return size, size
	} else if err != nil {
		return offset, size
	}
	if end, err = unix.Seek(file.fd, start, unix.SEEK_HOLE); err != nil || end <= start {
		return start, size
	}
	return start, min(end, size)
}
