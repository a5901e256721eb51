package host

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Patience is how long a mount has to answer.
const Patience = 3 * time.Second

// A thread that waits for a FUSE server's reply cannot be killed, and its
// process can neither exit nor close its output. So a deadline around a
// goroutine is not enough: the question is put by a copy of this program, run
// under this name, which holds none of our files and can be left behind.
const proberName = "reroot-mount-probe"

func init() {
	if len(os.Args) == 1 && os.Args[0] == proberName {
		os.Exit(prober())
	}
}

// An answer is a line from the prober. The first only says that it is running.
type answer struct {
	Index int
	Errno unix.Errno
}

func prober() int {
	var paths []string
	for in := bufio.NewReader(os.Stdin); ; {
		p, err := in.ReadString(0)
		if err != nil {
			break
		}
		paths = append(paths, p[:len(p)-1])
	}
	say := func(a answer) {
		// A failure means that nobody waits for the answer any more.
		_ = json.NewEncoder(os.Stdout).Encode(a)
	}
	say(answer{})
	var wg sync.WaitGroup
	for i, p := range paths {
		wg.Go(func() {
			// Unlike stat, statfs is never answered from a cache.
			errno, _ := errors.AsType[unix.Errno](retry(func() error { return unix.Statfs(p, new(unix.Statfs_t)) }))
			say(answer{i, errno})
		})
	}
	wg.Wait()
	return 0
}

// remote reports whether a server stands behind m. Types that are not known to
// be local count, but not autofs, where asking would mount something.
func (m Mount) remote() bool {
	return !slices.Contains([]string{
		"", "autofs", "bcachefs", "binfmt_misc", "bpf", "btrfs", "cgroup", "cgroup2", "configfs", "debugfs", "devpts", "devtmpfs",
		"efivarfs", "erofs", "ext2", "ext3", "ext4", "f2fs", "fusectl", "hugetlbfs", "mqueue", "nsfs", "overlay", "proc", "pstore",
		"ramfs", "rootfs", "securityfs", "selinuxfs", "squashfs", "sysfs", "tmpfs", "tracefs", "vfat", "xfs", "zfs",
	}, m.Type)
}

// A DeadMount is one whose server is gone or silent.
type DeadMount struct {
	Mount
	// Err is [ErrHung], or the error that the mount gives for everything.
	Err error
}

// Unanswering asks all network and FUSE file systems among mounts at once, and
// returns those that fail or say nothing within [Patience].
func (h Host) Unanswering(mounts []Mount) ([]DeadMount, error) {
	var paths []string
	asked := map[string]int{}
	for _, m := range mounts {
		if _, ok := asked[m.Device]; !ok && m.remote() {
			asked[m.Device] = len(paths)
			paths = append(paths, h.Local(m.Point))
		}
	}
	if len(paths) == 0 {
		return nil, nil
	}
	answers, err := ask(paths)
	if err != nil {
		return nil, fmt.Errorf("cannot ask whether mounts answer: %w", err)
	}
	var dead []DeadMount
	for _, m := range mounts {
		if !m.remote() {
			continue
		}
		switch errno, answered := answers[asked[m.Device]]; {
		case !answered:
			dead = append(dead, DeadMount{m, ErrHung})
		case slices.Contains([]unix.Errno{unix.ENOTCONN, unix.ECONNABORTED, unix.ESTALE, unix.EIO, unix.EHOSTDOWN, unix.ETIMEDOUT}, errno):
			dead = append(dead, DeadMount{m, errno})
		}
	}
	return dead, nil
}

func ask(paths []string) (map[int]unix.Errno, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{proberName}, Dir: "/",
		Stdin: strings.NewReader(strings.Join(paths, "\x00") + "\x00"), Stdout: w,
	}
	if err := errors.Join(cmd.Start(), w.Close()); err != nil {
		return nil, err
	}
	defer func() {
		// It has exited already, or dies when the kernel lets it.
		_ = cmd.Process.Kill()
		go func() { _ = cmd.Wait() }()
	}()

	// The clock starts once the prober runs, so that a busy node is not taken for a dead mount.
	lines := json.NewDecoder(r)
	if err := lines.Decode(new(answer)); err != nil {
		return nil, err
	}
	if err := r.SetReadDeadline(time.Now().Add(Patience)); err != nil {
		return nil, err
	}
	answers := map[int]unix.Errno{}
	for range paths {
		var a answer
		if err := lines.Decode(&a); errors.Is(err, os.ErrDeadlineExceeded) {
			break
		} else if err != nil {
			return nil, err
		}
		answers[a.Index] = a.Errno
	}
	return answers, nil
}

// retry repeats a call that a signal interrupted, as the Go runtime's own do on FUSE and NFS.
func retry(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
