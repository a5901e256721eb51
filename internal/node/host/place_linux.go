package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/reroot-project/reroot/internal/report"
)

// A View is a node with its mount table read once, for many lookups. It
// remembers which mounts answer, and is not for concurrent use.
type View struct {
	Host
	*Table
	health map[string]error // by device
}

// View reads the node's mount table.
func (h Host) View() (*View, error) {
	t, err := h.Mounts()
	if err != nil {
		return nil, err
	}
	return &View{h, t, map[string]error{}}, nil
}

// Inspect is [Host.View] for a command that reports what it sees. It refuses a
// caller who would see too little, and take that for the whole.
func (h Host) Inspect() (*View, error) {
	if h.Dir == "" && os.Geteuid() != 0 {
		return nil, report.WithHint(errors.New("only root can see the kubelet's files and sockets"), "run this as root, with sudo")
	}
	own, err := h.View()
	if err != nil {
		return nil, report.WithHint(err, "--host takes the place where the node's / is mounted, with /proc below it")
	} else if h.Dir != "" {
		return own, nil
	}
	h.Dir = "/"
	switch first, err := h.View(); {
	case err != nil:
		return nil, err
	case first.Holding("/").ID == own.Holding("/").ID:
		return own, nil
	case first.Locate("/") == own.Locate("/"):
		// A chroot or sandbox has the node's files, but copies of its mounts with other propagation.
		return first, nil
	}
	return nil, ErrContainer
}

// Unanswering is [Host.Unanswering]. Later lookups do not ask these mounts again.
func (v *View) Unanswering(mounts []Mount) ([]DeadMount, error) {
	dead, err := v.Host.Unanswering(mounts)
	if err != nil {
		return nil, err
	}
	for _, m := range mounts {
		v.health[m.Device] = nil
	}
	for _, m := range dead {
		v.health[m.Device] = m.Err
	}
	return dead, nil
}

// reachable returns an error if touching real would mean waiting on a dead mount.
func (v *View) reachable(real string) error {
	m := v.Holding(real)
	if _, known := v.health[m.Device]; !known {
		if _, err := v.Unanswering([]Mount{m}); err != nil {
			return err
		}
	}
	return pathError("enter", m.Point, v.health[m.Device])
}

// Guard returns a test for code that uses plain file calls. It fails, with [ErrHung],
// only for a path that would never answer. It is not for concurrent use.
func (h Host) Guard() func(p string) error {
	v, err := h.View()
	return func(p string) error {
		if err != nil {
			return nil // a copy of a node's files has no mounts
		}
		if _, err := v.Resolve(p); errors.Is(err, ErrHung) {
			return err
		}
		return nil
	}
}

// Resolve is [View.Resolve] on the present mounts.
func (h Host) Resolve(p string) (string, error) {
	v, err := h.View()
	if err != nil {
		return "", err
	}
	return v.Resolve(p)
}

// Resolve follows the links in the absolute path p as the node would. What
// does not exist is kept as written. A dead mount on the way is an error.
func (v *View) Resolve(p string) (string, error) {
	if !path.IsAbs(p) {
		return "", fmt.Errorf("%q is not an absolute path", p)
	}
	const maxLinks = 40 // the kernel's limit
	real, rest := "/", p
	for links := 0; rest != ""; {
		var step string
		step, rest, _ = strings.Cut(rest, "/")
		next := path.Join(real, step)
		if err := v.reachable(next); err != nil {
			return "", err
		}
		switch target, err := os.Readlink(v.Local(next)); {
		case errors.Is(err, unix.EINVAL) || absent(err) || next == "/":
			real = next
		case err != nil:
			return "", pathError("resolve", next, err)
		case links == maxLinks:
			return "", pathError("resolve", p, unix.ELOOP)
		default:
			links, rest = links+1, target+"/"+rest
			if path.IsAbs(target) {
				real = "/"
			}
		}
	}
	return real, nil
}

func absent(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) }

// PlaceKind says what a path really is.
type PlaceKind string

// The kinds of place. A directory bound onto itself is a Directory.
const (
	Absent    PlaceKind = "absent"
	Directory PlaceKind = "directory"
	Link      PlaceKind = "link"
	Bind      PlaceKind = "bind"
	Disk      PlaceKind = "disk"
	File      PlaceKind = "file"
)

// A Place is what stands at a path.
type Place struct {
	Kind PlaceKind
	// Real is the path with all links resolved.
	Real string
	// Source is where a Link leads, what a Bind shows, or the device of a Disk.
	Source string
}

// Describe is [View.Describe] on the present mounts.
func (h Host) Describe(p string) (Place, error) {
	v, err := h.View()
	if err != nil {
		return Place{}, err
	}
	return v.Describe(p)
}

// Describe says what the last element of p is.
func (v *View) Describe(p string) (Place, error) {
	real, err := v.Resolve(p)
	if err != nil {
		return Place{}, err
	}
	entry, err := v.resolveParent(p)
	if err != nil {
		return Place{}, err
	}
	if entry != real {
		return Place{Link, real, real}, nil
	}
	switch info, err := os.Stat(v.Local(real)); {
	case absent(err):
		return Place{Kind: Absent, Real: real}, nil
	case err != nil:
		return Place{}, pathError("stat", p, err)
	case !info.IsDir():
		return Place{Kind: File, Real: real}, nil
	}
	m, mounted := v.At(real)
	if !mounted || v.boundOnItself(m) {
		return Place{Kind: Directory, Real: real}, nil
	}
	if original := v.Names(real)[0]; original != real {
		return Place{Bind, real, original}, nil
	}
	if m.Root != "/" {
		return Place{Disk, real, m.Source + "[" + m.Root + "]"}, nil
	}
	return Place{Disk, real, m.Source}, nil
}

// boundOnItself reports whether m, and any mounts that it is stacked on, show
// just what lies beneath them.
func (t *Table) boundOnItself(m Mount) bool {
	for range t.All {
		parent, ok := t.byID[m.Parent]
		if !ok || parent.Device != m.Device || path.Join(parent.Root, strings.TrimPrefix(m.Point, parent.Point)) != m.Root {
			return false
		}
		if parent.Point != m.Point {
			return true
		}
		m = parent
	}
	return false
}

// resolveParent resolves all of p but its last element.
func (v *View) resolveParent(p string) (string, error) {
	dir, name := path.Split(path.Clean(p))
	real, err := v.Resolve(dir)
	return path.Join(real, name), err
}

// Same reports whether two paths lead to one place, by any links and binds.
// Paths that cannot be resolved are the same only if they are equal.
func (v *View) Same(a, b string) bool {
	realA, errA := v.Resolve(a)
	realB, errB := v.Resolve(b)
	return a == b || errA == nil && errB == nil && v.Locate(realA) == v.Locate(realB)
}
