package stores

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/reroot-project/reroot/internal/node/host"
)

// A process is one of the node's. It may end while it is read, and then has nothing.
type process struct {
	v   *host.View
	pid int
}

// processes returns those that pass a test.
func processes(v *host.View, wanted func(process) bool) (found []process, err error) {
	pids, err := v.PIDs()
	for _, pid := range pids {
		if p := (process{v, pid}); wanted(p) {
			found = append(found, p)
		}
	}
	return found, err
}

// named returns the daemons of one program that are in no container at all.
func named(v *host.View, name string) ([]process, error) {
	return processes(v, func(p process) bool { return p.name() == name && p.isDaemon() && p.sharesMounts() })
}

// isDaemon reports whether the process is root's, and outside the PID namespaces of containers, such as a kind node's.
func (p process) isDaemon() bool {
	return len(strings.Fields(p.v.Status(p.pid, "NSpid"))) <= 1 && strings.HasPrefix(p.v.Status(p.pid, "Uid"), "0\t")
}

func (p process) String() string { return fmt.Sprintf("process %d (%s)", p.pid, p.name()) }

func (p process) name() string { return strings.TrimSpace(p.v.ProcFile(p.pid, "comm")) }

func (p process) local(name string) string { return p.v.Local(fmt.Sprintf("/proc/%d/%s", p.pid, name)) }

// sharesMounts is false if the process is known to have other mounts than the node.
func (p process) sharesMounts() bool {
	its, err1 := os.Readlink(p.local("ns/mnt"))
	nodes, err2 := os.Readlink(process{p.v, 1}.local("ns/mnt"))
	return err1 != nil || err2 != nil || its == nodes
}

// command returns the command line, which has at least one word.
func (p process) command() []string {
	return strings.Split(strings.TrimRight(p.v.ProcFile(p.pid, "cmdline"), "\x00 "), "\x00")
}

func (p process) args() []string { return p.command()[1:] }

// absolute returns a path that the process was given as the node spells it.
func (p process) absolute(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	dir, _ := os.Readlink(p.local("cwd")) // then the path stays relative, and fails where it is used
	return path.Join(dir, name)
}

// flagValue returns the last value of a flag, which may have one dash or two.
func flagValue(args []string, names ...string) (value string) {
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		name, rest, joined := strings.Cut(args[i], "=")
		if !strings.HasPrefix(name, "-") || !slices.Contains(names, strings.TrimLeft(name, "-")) {
			continue
		}
		if !joined && i+1 < len(args) {
			i++
			rest = args[i]
		}
		value = rest
	}
	return value
}

// An openFile is a descriptor, and what /proc calls it.
type openFile struct{ fd, name string }

// files returns those open files whose names end in a suffix.
func (p process) files(suffix string) (open []openFile, err error) {
	entries, err := os.ReadDir(p.local("fd"))
	for _, entry := range entries {
		name, err := os.Readlink(p.local("fd/" + entry.Name()))
		if errors.Is(err, fs.ErrPermission) {
			return nil, err
		}
		if strings.HasSuffix(strings.TrimSuffix(name, deleted), suffix) {
			open = append(open, openFile{entry.Name(), name})
		}
	}
	return open, err
}

const deleted = " (deleted)"

// locate says where an open file is. Its name does not: the process may have
// other mounts than the node, and a later mount may cover the file.
func (p process) locate(f openFile) (host.Location, error) {
	if name, gone := strings.CutSuffix(f.name, deleted); gone {
		return host.Location{}, fmt.Errorf("%s has %s open, which has been deleted", p, name)
	}
	_, rest, _ := strings.Cut(p.v.ProcFile(p.pid, "fdinfo/"+f.fd), "mnt_id:")
	id, _, _ := strings.Cut(strings.TrimSpace(rest), "\n")
	mounts, err := host.ParseMounts([]byte(p.v.ProcFile(p.pid, "mountinfo")))
	if err != nil {
		return host.Location{}, fmt.Errorf("the mounts of %s: %w", p, err)
	}
	for _, m := range mounts.All {
		if strconv.Itoa(m.ID) == id && host.Within(f.name, m.Point) {
			return m.Shows().Join(strings.TrimPrefix(f.name, m.Point)), nil
		}
	}
	return host.Location{}, fmt.Errorf("%s has %s open on a file system that is no longer mounted", p, f.name)
}

// listener returns the daemon that listens on a socket. It does not connect, which would start
// a socket-activated service, and would not tell the process's ID to a caller in a container.
func listener(v *host.View, socket string) (process, error) {
	inodes, err := listening(v, socket)
	if err != nil {
		return process{}, err
	} else if inodes == nil {
		return process{}, fmt.Errorf("nothing listens on the kubelet's CRI endpoint, %s", socket)
	}
	var denied bool
	holders, err := processes(v, func(p process) bool {
		if p.pid == 1 || !p.isDaemon() { // systemd keeps the sockets that it hands on
			return false
		}
		open, err := p.files("]")
		denied = denied || errors.Is(err, fs.ErrPermission)
		return slices.ContainsFunc(open, func(f openFile) bool { return slices.Contains(inodes, f.name) })
	})
	// A child has its parent's sockets between fork and exec, and a pod may have one of the same name.
	all := slices.Clone(holders)
	holders = slices.DeleteFunc(holders, func(p process) bool {
		return slices.Contains(all, process{v, v.Parent(p.pid)}) || !p.sharesMounts() && slices.ContainsFunc(all, process.sharesMounts)
	})
	switch {
	case err != nil:
		return process{}, err
	case len(holders) == 1:
		return holders[0], nil
	case len(holders) > 1:
		return process{}, fmt.Errorf("both %s and %s listen on the kubelet's CRI endpoint, %s", holders[0], holders[1], socket)
	case denied:
		return process{}, fmt.Errorf("only root can see who listens on %s: %w", socket, fs.ErrPermission)
	}
	return process{}, fmt.Errorf("no daemon of the node's is behind the kubelet's CRI endpoint, %s", socket)
}

// listening returns the listeners that were bound at a path, as /proc names them.
func listening(v *host.View, socket string) (inodes []string, err error) {
	real, err := v.Resolve(socket)
	if err != nil {
		return nil, err
	}
	table, err := os.ReadFile(process{v, 1}.local("net/unix"))
	for line := range strings.Lines(string(table)) {
		const accepts = "00010000"
		head, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " /")
		if fields := strings.Fields(head); len(fields) == 7 && fields[3] == accepts && path.Base(name) == path.Base(real) && v.Same("/"+name, real) {
			inodes = append(inodes, "socket:["+fields[6]+"]")
		}
	}
	return inodes, err
}

// service returns the unit that starts the process, or "". Being in a unit's cgroup is not enough:
// what someone starts by hand may be in sshd's. So the unit must be the kubelet's, be named
// for the program, or have the process as its main one.
func (p process) service(ctx context.Context, kubelets string) string {
	var unit string
	for line := range strings.Lines(p.v.ProcFile(p.pid, "cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 || fields[1] != "" && fields[1] != "name=systemd" || strings.Contains(fields[2], "/user@") {
			continue
		}
		for group := range strings.SplitSeq(fields[2], "/") {
			if strings.HasSuffix(group, ".service") {
				unit = group
			}
		}
	}
	if unit == "" || unit == kubelets || strings.Contains(unit, p.name()) {
		return unit
	}
	ctx, cancel := context.WithTimeout(ctx, host.Patience)
	defer cancel()
	if out, err := p.v.Systemctl(ctx, "show", "--property=MainPID", "--", unit); err == nil && strings.TrimSpace(out) == fmt.Sprint("MainPID=", p.pid) {
		return unit
	}
	return ""
}
