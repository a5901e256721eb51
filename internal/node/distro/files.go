package distro

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/reroot-project/reroot/internal/node/host"
)

// maxFileSize is far above any real settings file.
const maxFileSize = 1 << 20

// files reads a host's files by the host's own paths. Links never lead out of hostDir.
type files struct {
	hostDir string
	// edited holds, by resolved path, what is read in place of the disk's content.
	edited map[string][]byte
	// guard fails for a name that lies on a dead mount.
	guard func(name string) error
}

func filesOf(hostDir string) files {
	return files{hostDir: cmp.Or(hostDir, "/"), guard: host.Host{Dir: hostDir}.Guard()}
}

// local returns the path here of the host's name, with links resolved.
func (f files) local(name string) (string, error) {
	if err := f.guard(name); err != nil {
		return "", err
	}
	return securejoin.SecureJoin(filepath.Clean(f.hostDir), filepath.FromSlash(name))
}

// resolve returns the host's own link-free path for name.
func (f files) resolve(name string) (string, error) {
	local, err := f.local(name)
	if err != nil {
		return "", err
	}
	rel, err := filepath.Rel(f.hostDir, local)
	return path.Join("/", filepath.ToSlash(rel)), err
}

// open opens a regular file.
func (f files) open(name string) (*os.File, error) {
	local, err := f.local(name)
	if err != nil {
		return nil, err
	}
	// Opening a pipe would hang.
	if info, err := os.Stat(local); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", name)
	}
	return os.Open(local)
}

// head returns up to limit bytes from the start of a file.
func (f files) head(name string, limit int64) ([]byte, error) {
	file, err := f.open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

// contains searches a file of any size.
func (f files) contains(name, word string) (bool, error) {
	file, err := f.open(name)
	if err != nil {
		return false, err
	}
	defer file.Close()
	buf := make([]byte, maxFileSize+len(word))
	for offset := int64(0); ; offset += maxFileSize {
		n, err := file.ReadAt(buf, offset)
		if found := bytes.Contains(buf[:n], []byte(word)); found || errors.Is(err, io.EOF) {
			return found, nil
		} else if err != nil {
			return false, err
		}
	}
}

// read returns nil for a file that does not exist. A link to /dev/null, which
// is how systemd masks a file, is an empty file.
func (f files) read(name string) (*source, error) {
	resolved, err := f.resolve(name)
	if err != nil {
		return nil, err
	}
	if data, edited := f.edited[resolved]; edited || resolved == "/dev/null" {
		return &source{name, data}, nil
	}
	data, err := f.head(name, maxFileSize+1)
	switch {
	case absent(err):
		return nil, nil
	case err != nil:
		return nil, err
	case len(data) > maxFileSize:
		return nil, fmt.Errorf("%s is larger than 1 MiB", name)
	}
	return &source{name, data}, nil
}

// readText is read for the formats that are only ever UTF-8.
func (f files) readText(name string) (*source, error) {
	src, err := f.read(name)
	if src != nil && bytes.IndexByte(src.data, 0) >= 0 {
		return nil, fmt.Errorf("%s holds NUL bytes: it must be UTF-8, and may have been saved as UTF-16", name)
	}
	return src, err
}

// list returns the sorted names in a directory, and none if it does not exist.
func (f files) list(dir string) ([]string, error) {
	local, err := f.local(dir)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(local)
	if err != nil && !absent(err) {
		return nil, err
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	resolved, err := f.resolve(dir)
	for name := range f.edited {
		if path.Dir(name) == resolved {
			names = append(names, path.Base(name))
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// has reports whether dir has an entry of this name, even a dangling link.
func (f files) has(dir, name string) bool {
	local, err := f.local(dir)
	if err == nil {
		_, err = os.Lstat(filepath.Join(local, name))
	}
	return err == nil
}

func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}
