package kubelet

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

// A node is the caller's view of a host. dir is where the host's / is mounted,
// or "" if the caller sees only its own files, which may be the host's or not.
type node struct{ dir string }

func (n node) proc(names ...string) string {
	return cmp.Or(n.dir, "/") + "/proc/" + strings.Join(names, "/")
}

// pids lists the visible processes in rising order. Processes come and go, and
// most are closed to most callers, so errors in reading them are not reported.
func (n node) pids() []int {
	var pids []int
	for _, name := range names(n.proc()) {
		if pid, err := strconv.Atoi(name); err == nil {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return pids
}

func (n node) read(pid int, file string) string {
	text, _ := os.ReadFile(n.proc(strconv.Itoa(pid), file))
	return string(text)
}

func (n node) commandLine(pid int) []string {
	return strings.Split(strings.TrimRight(n.read(pid, "cmdline"), "\x00"), "\x00")
}

// program names a process by comm: argv[0] may have been rewritten to hold arguments.
func (n node) program(pid int) string { return strings.TrimSpace(n.read(pid, "comm")) }

// status returns the words of one line of a process's status.
func (n node) status(pid int, key string) []string {
	_, rest, _ := strings.Cut(n.read(pid, "status"), "\n"+key+":")
	line, _, _ := strings.Cut(rest, "\n")
	return strings.Fields(line)
}

// findHolders fills in each listener's pids, stopping once all have one.
func (n node) findHolders(listeners []listener) {
	for _, pid := range n.pids() {
		if !slices.ContainsFunc(listeners, func(l listener) bool { return l.pids == nil }) {
			return
		}
		dir := n.proc(strconv.Itoa(pid), "fd")
		for _, fd := range names(dir) {
			target, _ := os.Readlink(dir + "/" + fd)
			inode, isSocket := strings.CutPrefix(target, "socket:[")
			for i, l := range listeners {
				if isSocket && inode == strconv.FormatUint(l.inode, 10)+"]" {
					listeners[i].pids = append(listeners[i].pids, pid)
				}
			}
		}
	}
}

// byProcess returns a detection for each of the host's own processes that is
// named kubelet. It serves while a kubelet is starting and has no socket yet.
func (n node) byProcess() ([]Detection, error) {
	var found []Detection
	for _, pid := range n.pids() {
		if program := n.program(pid); program != "kubelet" && program != "hyperkube" || !n.isHostDaemon(pid) {
			continue
		}
		argv := n.commandLine(pid)
		if !namedKubelet(argv) || slices.ContainsFunc(argv, func(arg string) bool {
			return arg == "-h" || arg == "--help" || strings.HasPrefix(arg, "--version")
		}) {
			continue
		}
		layout, err := ForCommand(argv)
		if err != nil {
			return nil, fmt.Errorf("process %d (kubelet): %w", pid, err)
		}
		how := "with no --root-dir"
		if _, given := flagValue(argv, "root-dir"); given {
			how = "with --root-dir " + layout.Root
		}
		found = append(found, Detection{layout, pid, []string{fmt.Sprintf("process %d (kubelet) runs %s", pid, how)}})
	}
	return found, nil
}

// isHostDaemon reports whether a process is root's and in no container, as a
// kind node's kubelet is.
func (n node) isHostDaemon(pid int) bool {
	uids := n.status(pid, "Uid")
	if len(uids) == 0 || uids[0] != "0" || len(n.status(pid, "NSpid")) > 1 {
		return false
	}
	its, err1 := os.Readlink(n.proc(strconv.Itoa(pid), "ns/mnt"))
	hosts, err2 := os.Readlink(n.proc("1/ns/mnt"))
	return err1 != nil || err2 != nil || its == hosts
}

func names(dir string) []string {
	f, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer f.Close()
	all, _ := f.Readdirnames(-1)
	return all
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

// statIn is os.Stat for a process whose / is root. os.Root would refuse the
// absolute links that moved kubelet roots are made of.
func statIn(root, name string) (fs.FileInfo, error) {
	const maxLinks = 40
	at, rest := "/", name
	for links := 0; rest != ""; {
		var step string
		step, rest, _ = strings.Cut(rest, "/")
		next := path.Join(at, step)
		target, err := os.Readlink(root + next)
		if err != nil || next == at { // not a link; the last Stat reports any other fault
			at = next
			continue
		}
		if links++; links > maxLinks {
			return nil, errors.New("too many links in " + name)
		}
		if path.IsAbs(target) {
			at = "/"
		}
		rest = target + "/" + rest
	}
	return os.Stat(root + at)
}
