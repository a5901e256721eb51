package kubelet

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

// A listener is a listening Unix socket.
type listener struct {
	// name is the path that it was bound to, as its owner spelled it.
	name  string
	inode uint64
	// uid is its owner's, or 0 where the kernel does not tell.
	uid uint32
	// pids are the visible processes that hold it.
	pids []int
}

func (n node) listeners() ([]listener, error) {
	table := n.proc("1/net/unix")
	if n.dir == "" {
		// The kernel's answer is better than the table, which has no owners and
		// in which a name that holds a newline forges a row.
		if all, err := askKernelForListeners(); err == nil {
			return all, nil
		}
		table = n.proc("net/unix")
	}
	text, err := os.ReadFile(table)
	return parseListeners(string(text)), err
}

// parseListeners reads /proc/net/unix, whose columns are
// Num, RefCount, Protocol, Flags, Type, St, Inode and Path.
func parseListeners(table string) []listener {
	const acceptsConnections = "00010000"
	var all []listener
	for line := range strings.Lines(table) {
		var columns [7]string
		rest := strings.TrimSuffix(line, "\n")
		for i := range columns {
			columns[i], rest, _ = strings.Cut(strings.TrimLeft(rest, " "), " ")
		}
		if inode, err := strconv.ParseUint(columns[6], 10, 64); err == nil && columns[3] == acceptsConnections && rest != "" {
			all = append(all, listener{name: rest, inode: inode})
		}
	}
	return all
}

// claimedRoot returns the root of a kubelet that listened on this name. The
// kubelet binds ROOT/pod-resources/DIGITS and renames it to kubelet.sock, and
// the kernel remembers the first name.
func claimedRoot(name string) (string, bool) {
	dir, file := path.Split(name)
	root, ok := strings.CutSuffix(dir, "/pod-resources/")
	return root, ok && file != "" && strings.Trim(file, "0123456789") == ""
}

// isDevicePluginSocket reports whether some known kubelet listens on this name.
func isDevicePluginSocket(name string) bool {
	return strings.HasSuffix(name, "/kubelet.sock") &&
		slices.ContainsFunc(Presets(), func(p Preset) bool { return p.Layout.DevicePluginSocket() == name })
}

// bySockets returns a detection for each listener that may be the kubelet's,
// and says why each other claim of a root is not.
func (n node) bySockets(all []listener) (found []Detection, dismissed []string) {
	all = keep(all, func(l listener) bool {
		_, claims := claimedRoot(l.name)
		return claims || isDevicePluginSocket(l.name)
	})
	n.findHolders(all)
	devices := keep(all, func(l listener) bool { return l.uid == 0 && isDevicePluginSocket(l.name) })
	for _, l := range all {
		root, claims := claimedRoot(l.name)
		if !claims {
			continue
		}
		if d, err := n.weigh(l, root, devices); err != nil {
			dismissed = append(dismissed, fmt.Sprintf("ignored the listener on %q: %v", l.name, err))
		} else {
			found = append(found, d)
		}
	}
	return found, dismissed
}

// weigh puts one claim of a root to every test that the caller's rights allow.
func (n node) weigh(claim listener, root string, devices []listener) (Detection, error) {
	layout, err := Usual(root)
	if err != nil {
		return Detection{}, err
	}
	if claim.uid != 0 {
		return Detection{}, fmt.Errorf("it belongs to user %d, not to root", claim.uid)
	}
	i := slices.IndexFunc(devices, claim.sameHolder)
	if i < 0 {
		return Detection{}, errors.New("its owner does not also listen for device plugins")
	}
	layout.DevicePluginDir = path.Dir(devices[i].name)
	d := Detection{Layout: layout, Evidence: []string{"a socket listens on " + claim.name, "a socket listens on " + devices[i].name}}
	if len(claim.pids) > 0 {
		d.PID = claim.pids[0]
	}
	if err := n.confirmFile(d); err != nil {
		return Detection{}, err
	}
	argv := n.commandLine(d.PID)
	if d.PID != 0 {
		d.Evidence = append(d.Evidence, fmt.Sprintf("process %d (%s) holds both", d.PID, n.program(d.PID)))
	}
	if dir, ok := certDir(argv); ok {
		d.CertDir = dir
	} else {
		d.Evidence = append(d.Evidence, "nothing shows the certificate directory; "+d.CertDir+" is the usual one for this root")
	}
	return d, nil
}

// sameHolder reports whether one process holds both, or may for all that the caller can see.
func (l listener) sameHolder(other listener) bool {
	return len(l.pids)+len(other.pids) == 0 || slices.ContainsFunc(l.pids, func(pid int) bool { return slices.Contains(other.pids, pid) })
}

// confirmFile fails if the socket is seen not to be on the host. That tells
// the kubelet from a listener in a container, whose paths are its own.
func (n node) confirmFile(d Detection) error {
	host := n.dir
	if d.PID != 0 && exists(n.proc("1/root/")) {
		host = n.proc("1/root")
	}
	if host == "" {
		return nil
	}
	onHost, err := statIn(host, d.PodResourcesSocket())
	if errors.Is(err, fs.ErrPermission) {
		return nil
	}
	if err != nil || onHost.Mode().Type() != fs.ModeSocket {
		return fmt.Errorf("the host has no socket %s", d.PodResourcesSocket())
	}
	if own := n.proc(strconv.Itoa(d.PID), "root"); exists(own + "/") {
		if its, err := statIn(own, d.PodResourcesSocket()); err != nil || !os.SameFile(its, onHost) {
			return fmt.Errorf("the host's %s is another socket", d.PodResourcesSocket())
		}
	}
	return nil
}
