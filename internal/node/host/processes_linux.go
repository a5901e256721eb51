package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Any process may end while it is read, and then has nothing.

// PIDs lists the node's processes in rising order.
func (h Host) PIDs() ([]int, error) {
	entries, err := os.ReadDir(h.Local("/proc"))
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return pids, err
}

func (h Host) proc(pid int, name string) string {
	return h.Local(fmt.Sprintf("/proc/%d/%s", pid, name))
}

// ProcFile returns a file of a process's in /proc, or "".
func (h Host) ProcFile(pid int, name string) string {
	text, _ := os.ReadFile(h.proc(pid, name))
	return string(text)
}

// Status returns one field of a process's status, or "".
func (h Host) Status(pid int, field string) string {
	_, rest, _ := strings.Cut("\n"+h.ProcFile(pid, "status"), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}

// Parent returns the ID of a process's parent, or 0.
func (h Host) Parent(pid int) int {
	id, _ := strconv.Atoi(h.Status(pid, "PPid"))
	return id
}

// Age returns how long a process has run, and false if it has ended.
func (h Host) Age(pid int) (time.Duration, bool) {
	const tick = time.Second / 100 // on every architecture, as /proc shows it
	stat := h.ProcFile(pid, "stat")
	fields := strings.Fields(stat[strings.LastIndex(stat, ")")+1:]) // its name may hold anything
	var now unix.Timespec
	if len(fields) < 20 || fields[0] == "Z" || unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) != nil {
		return 0, false
	}
	started, err := strconv.ParseInt(fields[19], 10, 64)
	return time.Duration(now.Nano()) - time.Duration(started)*tick, err == nil
}

// MountNamespace names a process's mount namespace. One that does not show it
// is taken to have its own.
func (h Host) MountNamespace(pid int) string {
	if namespace, err := os.Readlink(h.proc(pid, "ns/mnt")); err == nil {
		return namespace
	}
	return fmt.Sprint("process ", pid)
}

// mountsOf reads a process's mount table. That of one that has ended is empty.
func (h Host) mountsOf(pid int) (*Table, error) {
	file := h.proc(pid, "mountinfo")
	text, err := os.ReadFile(file)
	if ended := errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EINVAL); err != nil && !ended {
		return nil, err
	}
	t, err := ParseMounts(text)
	return t, pathError("read", file, err)
}
