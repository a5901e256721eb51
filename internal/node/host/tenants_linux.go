package host

import (
	"cmp"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
)

// This file finds who uses a directory that may have several names, as a container runtime's has.

func withinAny(p string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return Within(p, dir) })
}

// MadeOf reports whether m is an overlay with a layer in the directory, or a bind of something below it.
func (v *View) MadeOf(m Mount, names ...string) bool {
	if slices.ContainsFunc(names, func(name string) bool { return m.Shows() != v.Locate(name) && m.Shows().Within(v.Locate(name)) }) {
		return true
	}
	return m.Type == "overlay" && slices.ContainsFunc(layers(m.SuperOptions), func(layer string) bool { return withinAny(layer, names) })
}

// layers returns an overlay's directories, by the names under which it was given them.
func layers(options string) (dirs []string) {
	unescape := strings.NewReplacer(`\040`, " ", `\054`, ",", `\134`, `\`).Replace
	for option := range strings.SplitSeq(options, ",") {
		switch key, value, _ := strings.Cut(option, "="); key {
		case "upperdir", "lowerdir+":
			dirs = append(dirs, unescape(value))
		case "lowerdir":
			dirs = append(dirs, strings.Split(unescape(value), ":")...)
		}
	}
	return dirs
}

// Tenants returns the processes whose own root directory is [View.MadeOf] the directory.
func (v *View) Tenants(names ...string) ([]int, error) {
	pids, failed := v.PIDs()
	lives := map[string]bool{v.MountNamespace(1): false}
	return slices.DeleteFunc(pids, func(pid int) bool {
		namespace := v.MountNamespace(pid)
		if _, known := lives[namespace]; !known {
			mounts, err := v.mountsOf(pid)
			if failed = cmp.Or(failed, err); err == nil && len(mounts.All) > 0 {
				lives[namespace] = v.MadeOf(mounts.Holding("/"), names...)
			}
		}
		return !lives[namespace]
	}), failed
}

// Strangers returns the first process of each container among the [View.Tenants] that is of
// no pod of the kubelet whose bytes are in data. One that runc is still making shows no pod yet, and is left out.
func (v *View) Strangers(data string, names ...string) ([]int, error) {
	tenants, err := v.Tenants(names...)
	first := slices.DeleteFunc(slices.Clone(tenants), func(pid int) bool {
		parent := v.Parent(pid)
		return slices.Contains(tenants, parent) || !v.isShim(parent) && v.isShim(v.Parent(parent))
	})
	// Only now, so that a pod which has just started is among them.
	pods, errPods := v.ContainersOf(data)
	return slices.DeleteFunc(first, func(pid int) bool {
		namespace := v.MountNamespace(pid)
		return slices.ContainsFunc(pods, func(c Container) bool { return c.Namespace == namespace })
	}), cmp.Or(err, errPods)
}

// An Opener is a process that has a file open.
type Opener struct {
	PID    int
	Path   string
	Writes bool
}

func (o Opener) String() string { return ProcessName(o.PID) + " has " + o.Path + " open" }

// Openers returns the other processes that have something in the directory open, each once.
func (h Host) Openers(names ...string) ([]Opener, error) {
	pids, err := h.PIDs()
	var all []Opener
	for _, pid := range pids {
		if pid == os.Getpid() && h.Dir == "" {
			continue
		}
		found := Opener{PID: pid}
		fds, _ := os.ReadDir(h.proc(pid, "fd"))
		for _, fd := range fds {
			link := h.proc(pid, "fd/"+fd.Name())
			if target, _ := os.Readlink(link); !found.Writes && withinAny(target, names) {
				// The link's own mode is the one in which the file was opened.
				info, err := os.Lstat(link)
				found.Path, found.Writes = target, err == nil && info.Mode()&fs.FileMode(0o200) != 0
			}
		}
		if found.Path != "" {
			all = append(all, found)
		}
	}
	return all, err
}

// ProcessName returns words for a process, such as "process 1 (systemd)".
func ProcessName(pid int) string {
	return "process " + strconv.Itoa(pid) + " (" + strings.TrimSpace(Host{}.ProcFile(pid, "comm")) + ")"
}
