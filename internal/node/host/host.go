// Package host reads and changes a node's files without being misled by its
// mounts: nothing here crosses a mount point, follows a link that a pod could
// have planted, or waits on a dead file server.
//
// Start with a [Host]. Its methods exist only on Linux.
package host

import (
	"errors"
	"io/fs"
	"path"
	"strings"

	"github.com/reroot-project/reroot/internal/report"
)

var (
	// ErrNeedsLinux is what commands for a node return on other systems.
	ErrNeedsLinux = errors.New("this command works on a node, and needs Linux")
	// ErrContainer means that this process has a container's files, not the node's.
	ErrContainer = report.WithHint(errors.New("this is a container, which does not have the node's files and processes"),
		"run this on the node; or mount the node's / in a privileged container, and chroot to it (doctor and rescue also take --host DIR)")
	// ErrMountPoint stops a walk that would have entered another mount.
	ErrMountPoint = errors.New("is a mount point")
	// ErrHung stands for a call that would have waited on a dead mount.
	ErrHung = errors.New("the mount does not answer")
)

// A Host is a node. The zero Host is the one this process runs on. Methods
// take and return paths as the node spells them.
type Host struct {
	// Dir is where a container has the node's / mounted, or "".
	Dir string
	// Before, if set, is called before every change. An error from it takes
	// the change's place, which lets tests fail any write and see their order.
	Before func(Op) error
}

// An Op is one change to a node.
type Op struct {
	Kind OpKind
	// Path is what is changed, or systemctl's arguments.
	Path string
}

// OpKind says what an [Op] does.
type OpKind string

// The kinds of change.
const (
	OpMkdir     OpKind = "mkdir"
	OpCreate    OpKind = "create"
	OpWrite     OpKind = "write"
	OpMeta      OpKind = "set attributes of"
	OpLink      OpKind = "link"
	OpRemove    OpKind = "remove"
	OpRename    OpKind = "rename to"
	OpSync      OpKind = "sync"
	OpSystemctl OpKind = "systemctl"
)

// Do makes one change, after telling h.Before. The error names the change.
func (h Host) Do(kind OpKind, path string, change func() error) error {
	var err error
	if h.Before != nil {
		err = h.Before(Op{kind, path})
	}
	if err == nil {
		err = change()
	}
	return pathError(string(kind), path, err)
}

// Local returns the path by which this process reaches one of the node's.
// Links in it must have been resolved.
func (h Host) Local(real string) string { return path.Join(h.Dir, real) }

// Within reports whether the clean path p is dir or lies below it.
func Within(p, dir string) bool {
	rest, ok := strings.CutPrefix(p, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

// pathError names the node's path in err, in place of the one that was used to reach it.
func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}
