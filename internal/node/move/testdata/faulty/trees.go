//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/kubelet"
)

// A test that moves more than the kubelet's files has a line for each tree in treeList, with a tree's fields in order.
const treeList = "/sweep/trees"

// A tree is whole in a directory that has its probe as last written, and its steady entries as they first were.
type tree struct {
	holds      binds.Holds
	name, data string
	// These are relative to the tree.
	probe  string
	steady []string
}

var trees = sync.OnceValue(func() (all []tree) {
	list, _ := os.ReadFile(treeList)
	for line := range strings.Lines(string(list)) {
		f := strings.Fields(line)
		all = append(all, tree{binds.Holds(f[0]), f[1], f[2], f[3], f[4:]})
	}
	return all
})

func dataOf(holds binds.Holds) string {
	if i := slices.IndexFunc(trees(), func(t tree) bool { return t.holds == holds }); i >= 0 {
		return trees()[i].data
	}
	return ""
}

func (t tree) copies() []string { return []string{t.name, t.data, t.name + ".reroot-old"} }

// expected is the file that has what [tree.describe] must give.
func (t tree) expected() string { return "/sweep/" + string(t.holds) }

// inUse reports whether the program that writes to the tree runs.
func (t tree) inUse() bool {
	if t.holds == binds.Kubelet {
		_, err := kubelet.Detect(context.Background())
		return err == nil
	}
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	return slices.ContainsFunc(files, func(file string) bool {
		text, _ := os.ReadFile(file)
		return bytes.HasSuffix(text, []byte("/containerd\x00"))
	})
}

// describe has all that an overlay needs of the steady entries. A copy sets a file's time last.
func (t tree) describe(dir string) ([]byte, error) {
	text, err := os.ReadFile(path.Join(dir, t.probe))
	for _, top := range t.steady {
		err = errors.Join(err, filepath.WalkDir(path.Join(dir, top), func(name string, _ fs.DirEntry, err error) error {
			var st unix.Stat_t
			if err = errors.Join(err, unix.Lstat(name, &st)); err != nil {
				return err
			}
			text = fmt.Appendln(text, name[len(dir):], st.Mode, st.Rdev)
			if st.Mode&unix.S_IFMT == unix.S_IFREG {
				text = fmt.Appendln(text, st.Nlink, st.Size, st.Mtim)
			}
			for _, attribute := range []string{"trusted.overlay.opaque", "security.capability"} {
				var value [64]byte
				if size, err := unix.Lgetxattr(name, attribute, value[:]); err == nil {
					text = fmt.Appendln(text, attribute, value[:size])
				}
			}
			return nil
		}))
	}
	return text, err
}

func (t tree) whole(dir string) error {
	got, errGot := t.describe(dir)
	want, errWant := os.ReadFile(t.expected())
	if err := errors.Join(errGot, errWant); err != nil || bytes.Equal(got, want) {
		return err
	}
	return fmt.Errorf("%s has\n%s\nand not\n%s", dir, got, want)
}

func (t tree) check() error {
	if err := t.whole(t.name); err == nil {
		return nil
	} else if t.inUse() {
		return fmt.Errorf("the tree of the %s is in use, and is not whole: %w", t.holds, err)
	}
	if !slices.ContainsFunc(t.copies()[1:], func(dir string) bool { return t.whole(dir) == nil }) {
		return fmt.Errorf("no whole copy of the tree of the %s is left", t.holds)
	}
	return nil
}

// change rewrites the probe, which keeps its inode, its size and its time.
func (t tree) change() error {
	if _, err := os.Stat(t.expected()); err == nil {
		if err := t.check(); err != nil {
			return err
		}
	}
	probe, long := path.Join(t.name, t.probe), time.Unix(1e9, 0)
	errWrite := os.WriteFile(probe, fmt.Appendln(nil, time.Now().UnixNano()), 0o600)
	errTime := os.Chtimes(probe, long, long)
	text, err := t.describe(t.name)
	return errors.Join(errWrite, errTime, err, os.WriteFile(t.expected(), text, 0o600))
}

// changeTrees writes to those that are in use, as their owners might.
func changeTrees() {
	for _, t := range trees() {
		if !t.inUse() {
			continue
		}
		if err := t.change(); err != nil {
			log.Fatal(err)
		}
	}
}
