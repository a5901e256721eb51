package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Users says who has hold of the node's files at one instant. The zero value knows of nobody.
type Users struct {
	// Hidden counts the processes that could not be looked into.
	Hidden int

	open    map[inode]int    // by a process's ID
	mounted map[Location]int // in a process's mount namespace; 0 for a loop device
}

// Users finds what these processes have open, mapped, mounted or as their
// directory, and the files behind loop devices. It waits on no file server.
func (v *View) Users(pids []int) (*Users, error) {
	u := &Users{open: map[inode]int{}, mounted: map[Location]int{}}
	namespaces := map[string]bool{}
	// Any process may end while it is read, and then holds nothing.
	for _, pid := range pids {
		if pid == os.Getpid() {
			continue
		}
		u.addFiles(pid)
		if namespace := v.MountNamespace(pid); !namespaces[namespace] {
			mounts, err := v.mountsOf(pid)
			if err != nil {
				return nil, err
			}
			for _, m := range mounts.All {
				namespaces[namespace], u.mounted[m.Shows()] = true, pid
			}
		}
	}
	loops, _ := filepath.Glob("/sys/block/loop*/loop/backing_file") // the pattern is well formed
	for _, loop := range loops {
		name, _ := os.ReadFile(loop)
		if real, err := v.Resolve(strings.TrimSuffix(string(name), "\n")); err == nil {
			u.mounted[v.Locate(real)] = 0
		}
	}
	return u, nil
}

func (u *Users) addFiles(pid int) {
	proc := fmt.Sprintf("/proc/%d/", pid)
	if _, err := os.Readlink(proc + "cwd"); errors.Is(err, fs.ErrPermission) {
		u.Hidden++
	}
	links := []string{"cwd", "root", "exe"}
	for _, dir := range []string{"fd", "map_files"} {
		entries, _ := os.ReadDir(proc + dir)
		for _, entry := range entries {
			links = append(links, dir+"/"+entry.Name())
		}
	}
	for _, link := range links {
		var st unix.Statx_t
		if unix.Statx(unix.AT_FDCWD, proc+link, unix.AT_STATX_DONT_SYNC, unix.STATX_INO, &st) == nil {
			u.open[inode{unix.Mkdev(st.Dev_major, st.Dev_minor), st.Ino}] = pid
		}
	}
}

// of says who holds this very entry, which has the path p and is at the given place, or returns "".
func (u *Users) of(id inode, p string, at Location) string {
	if pid, open := u.open[id]; open {
		return fmt.Sprintf("%s has %s open", ProcessName(pid), p)
	}
	switch pid, mounted := u.mounted[at]; {
	case !mounted:
		return ""
	case pid == 0:
		return p + " is behind a loop device"
	default:
		return fmt.Sprintf("%s has %s mounted", ProcessName(pid), p)
	}
}
