package host

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"path"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A Stamp sums up a tree, to tell later whether anything was written to it.
type Stamp struct {
	// Sum changes with any file's name, content or attributes, and is "" for a tree
	// with none. It rests on change times, which no program can set, and compares
	// them with no clock. Directories and sockets come and go, and do not count.
	Sum string
	// Newest is the latest change of a file, or of a directory's name or entries.
	Newest time.Time
	// User says who has a part of the tree open or mounted, and is "" if nobody does.
	User string
}

// Stamp walks p without following a link or entering a mount. A mount point
// counts as in use. What does not exist has the zero stamp.
func (v *View) Stamp(ctx context.Context, p string, users *Users) (Stamp, error) {
	var s Stamp
	var sum treeSum
	err := v.withEntry(p, func(top *entry, at Location) error {
		return top.walk(ctx, false, func(rel string, it *item) {
			name := top.path + rel
			if s.User == "" {
				s.User = users.of(it.id, name, at.Join(rel))
			}
			if changed := time.Unix(it.ctime.Unix()); it.kind() != unix.S_IFSOCK && changed.After(s.Newest) {
				s.Newest = changed
			}
			sum.add(strings.TrimPrefix(name, p), it)
		})
	})
	if errors.Is(err, ErrMountPoint) {
		s.User, err = cmp.Or(s.User, "something is mounted in "+p), nil
	}
	s.Sum = sum.String()
	return s, err
}

// A treeSum makes a [Stamp.Sum]. Journals hold sums, so the text that is hashed can never change.
type treeSum struct {
	hash hash.Hash
	line []byte
}

// add takes the next entry of a walk, and its path as [entry.walk] gives it.
func (s *treeSum) add(rel string, it *item) {
	if it.isDir() || it.kind() == unix.S_IFSOCK {
		return
	} else if s.hash == nil {
		s.hash = sha256.New()
	}
	line := append(strconv.AppendQuote(s.line[:0], rel), ' ')
	if it.kind() == unix.S_IFREG {
		line = strconv.AppendInt(line, it.size, 10)
		for _, t := range []unix.Timespec{it.mtime, it.ctime} {
			sec, nsec := t.Unix()
			line = strconv.AppendInt(append(line, " {"...), sec, 10)
			line = append(strconv.AppendInt(append(line, ' '), nsec, 10), '}')
		}
	}
	line = append(line, '\n')
	s.hash.Write(line)
	s.line = line
}

func (s *treeSum) String() string {
	if s.hash == nil {
		return ""
	}
	return fmt.Sprintf("%.12x", s.hash.Sum(nil))
}

// partSums makes a side of [Mirrored] from the files of a walk, in order.
type partSums struct {
	split func(name string) bool
	sums  map[string]string
	part  string
	sum   treeSum
}

// add takes a file in the directory dir, which is "" or ends in a slash.
func (p *partSums) add(dir string, it *item) {
	rel := dir + it.name
	if p.part == "" || !Within(rel, p.part) {
		p.all()
		name, rest, below := strings.Cut(rel, "/")
		if p.part = name; below && p.split != nil && p.split(name) {
			child, _, _ := strings.Cut(rest, "/")
			p.part += "/" + child
		}
	}
	p.sum.add(rel[len(p.part):], it)
}

// all ends the present part, and returns the sums.
func (p *partSums) all() map[string]string {
	if p.sums == nil {
		p.sums = map[string]string{}
	}
	if sum := p.sum.String(); sum != "" {
		p.sums[p.part] = sum
	}
	p.part, p.sum.hash = "", nil
	return p.sums
}

// UserOf says who has p itself open or mounted, whatever is below it, or returns "".
func (v *View) UserOf(p string, users *Users) (user string, err error) {
	err = v.withEntry(p, func(e *entry, at Location) error {
		user = users.of(e.inode(), e.path, at)
		return nil
	})
	if errors.Is(err, ErrMountPoint) {
		return "something is mounted at " + p, nil
	}
	return user, err
}

// withEntry calls visit for p, if it exists. Links are followed in all but its last element.
func (v *View) withEntry(p string, visit func(*entry, Location) error) error {
	real, err := v.resolveParent(p)
	if err != nil {
		return err
	}
	dir, err := v.openDir(path.Dir(p))
	if absent(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer dir.close()
	e, err := dir.child(path.Base(p))
	if absent(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer e.close()
	return visit(e, v.Locate(real))
}
