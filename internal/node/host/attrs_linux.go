package host

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	permissionBits = 0o7777
	selinuxLabel   = "security.selinux"
)

// xattrs returns e's extended attributes, among them ACLs and the SELinux label.
func (e *entry) xattrs() (map[string]string, error) {
	list, err := sized(func(buf []byte) (int, error) {
		if e.opened {
			return unix.Flistxattr(e.fd, buf)
		}
		return unix.Listxattr(e.self(), buf)
	})
	if errors.Is(err, unix.ENOTSUP) || err == nil && list == "" {
		return nil, nil
	} else if err != nil {
		return nil, pathError("list the attributes of", e.path, err)
	}
	attrs := map[string]string{}
	for name := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == 0 }) {
		value, err := sized(func(buf []byte) (int, error) { return unix.Getxattr(e.self(), name, buf) })
		if errors.Is(err, unix.ENODATA) {
			continue // removed since it was listed
		} else if err != nil {
			return nil, pathError("read "+name+" of", e.path, err)
		}
		attrs[name] = value
	}
	return attrs, nil
}

// sized calls read with a buffer that is large enough.
func sized(read func([]byte) (int, error)) (string, error) {
	buf := chunks.Get().(*[chunk]byte)
	defer chunks.Put(buf)
	n, err := read(buf[:256]) // the kernel allocates as much as it is offered
	if errors.Is(err, unix.ERANGE) {
		n, err = read(buf[:64<<10]) // its limit
	}
	if err != nil {
		return "", err
	}
	return string(buf[:n]), nil
}

// copyAccess gives dst the owner, extended attributes and mode of src. The
// owner goes first, because changing it clears set-ID bits and capabilities.
func copyAccess(src, dst *entry) error {
	if err := copyOwner(src, dst); err != nil {
		return err
	}
	if err := copyXattrs(src, dst, ""); err != nil || src.kind() == unix.S_IFLNK {
		return err
	}
	if dst.opened {
		return unix.Fchmod(dst.fd, src.stat.Mode&permissionBits)
	}
	return unix.Chmod(dst.self(), src.stat.Mode&permissionBits)
}

func copyOwner(src, dst *entry) error {
	if err := unix.Fchownat(dst.fd, "", int(src.stat.Uid), int(src.stat.Gid), unix.AT_EMPTY_PATH); err != nil {
		return fmt.Errorf("owner: %w", err)
	}
	return nil
}

func copyTimes(src, dst *entry) error {
	times := [2]unix.Timespec{src.stat.Atim, src.stat.Mtim}
	if !dst.opened {
		return unix.UtimesNano(dst.self(), times[:])
	}
	// This is futimens, which package unix lacks.
	if _, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(dst.fd), 0, uintptr(unsafe.Pointer(&times)), 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// dropXattrs takes from dst the extended attributes that src lacks, but for the kernel's label.
func dropXattrs(src, dst *entry) error {
	want, errSrc := src.xattrs()
	have, errDst := dst.xattrs()
	if err := errors.Join(errSrc, errDst); err != nil {
		return err
	}
	for name := range have {
		if _, wanted := want[name]; !wanted && name != selinuxLabel {
			if err := unix.Removexattr(dst.self(), name); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return nil
}

func copyXattrs(src, dst *entry, except string) error {
	want, err := src.xattrs()
	if err != nil {
		return err
	}
	have, err := dst.xattrs()
	if err != nil {
		return err
	}
	for name := range have {
		// A new file inherits its directory's default ACL.
		if _, wanted := want[name]; !wanted && strings.HasPrefix(name, "system.posix_acl_") {
			if err := unix.Removexattr(dst.self(), name); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	// Backwards, so that user.* is written before an ACL takes the right to write away.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(want))) {
		if value, ok := have[name]; ok && value == want[name] || name == except {
			continue
		}
		if err := unix.Setxattr(dst.self(), name, []byte(want[name]), 0); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
