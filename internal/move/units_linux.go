package move

import (
	"path"
	"strings"

	"github.com/reroot-project/reroot/internal/host"
)

// heading marks the units that a later move may replace.
const heading = "# Written by reroot move.\n"

func holdPath(unitDir, service string) string {
	return path.Join(unitDir, service+".d", "reroot-hold.conf")
}

// holdText names its own file, so that deleting it releases the service at once.
func holdText(file string) string {
	return "# A move is under way. Run 'reroot move --resume' or 'reroot move --rollback'.\n[Unit]\nAssertPathExists=!" + file + "\n"
}

func (j *journal) unitDir() string { return path.Dir(path.Dir(j.Hold)) }

func (j *journal) mountUnit(s side) string { return path.Join(j.unitDir(), host.MountUnitName(s.Path)) }

// unitsOf returns the three files that a side may have. After is nil for those it does not need.
func (j *journal) unitsOf(s side) ([]file, error) {
	name := host.MountUnitName(s.Path)
	mount := file{Path: j.mountUnit(s)}
	// Enabled, so that kubeadm never writes to the bare mount point while the kubelet is off.
	enable := file{Path: path.Join(j.unitDir(), "multi-user.target.wants", name), Link: true}
	guard := file{Path: path.Join(path.Dir(j.Hold), "reroot-"+strings.TrimSuffix(name, ".mount")+".conf")}

	// systemd makes a bind's missing source, and the kubelet a missing root.
	present := "AssertPathIsDirectory=" + literal(s.Data) + "\n"
	if s.Disk != "/" {
		present += "AssertPathIsMountPoint=" + literal(s.Disk) + "\n"
	}
	requires := heading + "[Unit]\nRequiresMountsFor=" + host.UnitQuote(s.Path) + "\n"
	switch {
	case s.Bound:
		text, err := host.BindUnit{Description: "Root directory of the kubelet", What: s.Data, Where: s.Path, Options: j.bindOptions()}.Text()
		if err != nil {
			return nil, err
		}
		mount.After = []byte(heading + strings.Replace(text, "\n\n", "\n"+present+"\n", 1))
		enable.After = []byte(mount.Path)
		guard.After = []byte(requires + "AssertPathIsMountPoint=" + literal(s.Path) + "\n")
	case s.Disk != "/":
		guard.After = []byte(requires + present)
	}
	return []file{mount, enable, guard}, nil
}

// bindOptions has nofail so that the boot does not wait for the bind, which on
// a network disk would be a cycle. The kubelet does wait.
func (j *journal) bindOptions() string {
	if j.Quiet {
		return "bind,private,shared,nofail" // a plain bind would double every pod's mounts
	}
	// Running pods' mounts come along, and the two names stay peers: a plugin
	// whose hostPath is the old one must reach the kubelet under the new.
	return "rbind,nofail"
}

func literal(value string) string { return strings.ReplaceAll(value, "%", "%%") }
