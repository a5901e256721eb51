// Package binds writes the systemd units with which 'reroot move' shows a data
// directory under the name of a kubelet's root, of a runtime's data or of the pods'
// logs, and reads them back. The units need nothing of reroot, and outlive its journal.
//
// [Bind.Render] gives the files of one bind, and [List] finds those of a node.
package binds

import (
	"bytes"
	"path"
	"strings"

	"github.com/reroot-project/reroot/internal/node/host"
)

const (
	// heading marks the files that reroot may replace or remove.
	heading = "# Written by reroot move.\n"
	// holdsKey is a setting of a mount unit. systemd passes over those that begin with "X-".
	holdsKey = "X-Holds"

	// Registry is the entry of a root in which plugins register.
	Registry = "plugins_registry"
	// Private is the entry of a data directory that holds its second registry.
	Private = ".reroot"
)

// Written reports whether a move wrote a file with this content.
func Written(content []byte) bool { return bytes.HasPrefix(content, []byte(heading)) }

// Holds says what is in a directory that a move can put on another disk.
type Holds string

// The kubelet's root, the container runtime's data, and the pods' logs.
const (
	Kubelet Holds = "kubelet"
	Runtime Holds = "runtime"
	Logs    Holds = "logs"
)

// Words returns what the directory holds, for a sentence.
func (h Holds) Words() string {
	switch h {
	case Runtime:
		return "the runtime's data"
	case Logs:
		return "the pods' logs"
	default:
		return "the kubelet's files"
	}
}

// OfRoot reports whether the directory is a kubelet's root, as it is where nothing is said.
func (h Holds) OfRoot() bool { return h == "" || h == Kubelet }

// A Bind is a root's name and the directory behind it. If the two are equal, its
// units only keep the kubelet off a missing disk.
type Bind struct {
	// Holds is "" for a root. The runtime's data and the logs have a Path that differs from Data, and no Peer or Cover.
	Holds Holds
	// Path is the root with the links among its parents resolved.
	Path, Data string
	// Disk is the mount point of the file system that holds Data.
	Disk string
	// Service starts the kubelet, or for the runtime's data the runtime.
	Service string
	// Peer says that pods' mounts show under both names.
	Peer bool
	// Cover is Path or Data: the name whose registry is covered by a mount, so that a
	// plugin written for one name cannot register with a kubelet that uses the
	// other. It is "" while they share a registry.
	Cover string
	// Anchor is a file that a reset of the distribution deletes, or "". Without it
	// the units do nothing, so the node can join again, and inherits no keys.
	// AnchorDisk is the mount point of its file system.
	Anchor, AnchorDisk string
}

// A File is one of a bind's. Nil content is no file, and a link's is its target.
type File struct {
	Path    string
	Link    bool
	Content []byte
}

// Bound reports whether b has a mount.
func (b Bind) Bound() bool { return b.Path != b.Data }

// stem is the common part of the names of a bind's files.
func stem(root string) string {
	return "reroot-" + strings.TrimSuffix(host.MountUnitName(root), ".mount")
}

// AnchorIn returns the place for a root's anchor in a distribution's directory.
// It is not hidden, so that "rm -r DIR/*" counts as a reset.
func AnchorIn(dir, root string) string { return path.Join(dir, stem(root)) }

// SetupUnit names the service that parts a root's registries. Its name must not
// end in "kubelet", or it would be taken for the one that starts that.
func SetupUnit(root string) string { return stem(root) + "-setup.service" }

func enableLink(unitDir, root string) string {
	return path.Join(unitDir, "multi-user.target.wants", host.MountUnitName(root))
}

// Options returns mount's options for a bind.
func Options(peer bool) string {
	if peer {
		// Running pods' mounts come along, and a plugin whose hostPath is the old
		// name reaches the kubelet under the new.
		return "rbind"
	}
	return "bind,private,shared" // a plain bind would double every pod's mounts
}

// Render returns every file that a bind of this name may have, each after those
// that it relies on. The ones that b does not need have no content.
func (b Bind) Render(unitDir string) ([]File, error) {
	mount := File{Path: path.Join(unitDir, host.MountUnitName(b.Path))}
	// Enabled, so that kubeadm never writes to the bare mount point while the kubelet is off.
	enable := File{Path: enableLink(unitDir, b.Path), Link: true}
	setup := File{Path: path.Join(unitDir, SetupUnit(b.Path))}
	guard := File{Path: path.Join(unitDir, b.Service+".d", stem(b.Path)+".conf")}
	if b.Bound() {
		text, err := b.mountUnit()
		if err != nil {
			return nil, err
		}
		mount.Content, enable.Content = []byte(text), []byte(mount.Path)
	}
	if b.hasSetup() {
		setup.Content = []byte(b.setupUnit())
	}
	if b.Bound() || b.Disk != "/" {
		guard.Content = []byte(b.guard())
	}
	files := []File{setup, mount, enable, guard}
	if b.Anchor == "" {
		return files, nil
	}
	anchor := File{Path: b.Anchor}
	if guard.Content != nil {
		loss := "the kubelet no longer gets its files"
		if !b.Holds.OfRoot() {
			loss = b.Path + " no longer shows " + b.Holds.Words()
		}
		anchor.Content = []byte(heading + "Do not delete this file. Without it, the node counts as reset, and " + loss + ".\n")
	}
	return append([]File{anchor}, files...), nil
}

func (b Bind) hasSetup() bool { return b.Bound() && (b.Cover != "" || b.Anchor != "") }

// setting returns a line of a unit whose value is a path, with systemd's prefixes before it.
func setting(key, prefixes, p string) string {
	return key + "=" + prefixes + strings.ReplaceAll(p, "%", "%%") + "\n"
}

func needsMounts(p string) string { return "RequiresMountsFor=" + host.UnitQuote(p) + "\n" }

func needsDisk(disk string) string {
	if disk == "/" {
		return ""
	}
	return setting("AssertPathIsMountPoint", "", disk)
}

func (b Bind) mountUnit() (string, error) {
	description, more := "Root directory of the kubelet", ""
	if !b.Holds.OfRoot() {
		description, more = "Directory of "+b.Holds.Words(), holdsKey+"="+string(b.Holds)+"\n"
	}
	// With nofail the boot does not wait for the bind, which on a network disk would be a cycle.
	text, err := host.BindUnit{Description: description, What: b.Data, Where: b.Path, Options: Options(b.Peer) + ",nofail"}.Text()
	// systemd would make a missing source.
	more += setting("AssertPathIsDirectory", "", b.Data) + needsDisk(b.Disk)
	if b.Anchor != "" {
		more += setting("ConditionPathExists", "", b.Anchor)
	}
	if b.Anchor != "" && b.AnchorDisk != "/" {
		more += needsMounts(b.AnchorDisk)
	}
	if b.hasSetup() {
		more += "Wants=" + SetupUnit(b.Path) + "\n"
	}
	return heading + strings.Replace(text, "\n\n", "\n"+more+"\n", 1), err
}

// guard keeps the service, which would make a missing directory, from starting without its files.
func (b Bind) guard() string {
	text, present, disk := heading+"[Unit]\n"+needsMounts(b.Path), "AssertPathIsMountPoint", ""
	if !b.Bound() {
		present, disk = "AssertPathIsDirectory", needsDisk(b.Disk)
	}
	if b.Anchor == "" {
		text += setting(present, "", b.Path) + disk
	} else {
		// One of the two with a bar must hold. A missing disk is no reset.
		text += setting(present, "|", b.Path) + setting("AssertPathExists", "|!", b.Anchor) + disk + needsDisk(b.AnchorDisk)
	}
	if b.hasSetup() {
		text += "Requires=" + SetupUnit(b.Path) + "\nAfter=" + SetupUnit(b.Path) + "\n"
	}
	return text
}

// dropScript takes away a bind that a reset has left mounted, on old keys or on a deleted directory.
const dropScript = `[ ! -e "$anchor" ] || exit 0
[ -d "$name" ] || exit 0
if mountpoint -q "$name" && { [ "$name" -ef "$data" ] || [ "$(stat -c %h "$name")" = 0 ]; }; then mount --make-rprivate "$name"; umount -l "$name"; fi`

// partScript gives the two names a registry each. Running plugins have the present
// one mounted, so that stays the root's name's. A mount spreads to the other name
// unless it is made on one that has no peers, which is why there are two. Both must
// be shared, since containerd asks the lower one about a Bidirectional hostPath.
const partScript = `[ "$name" -ef "$data" ] || exit 0
r=` + Registry + `; own=$data/` + Private + `/$r
if [ "$cover/$r" -ef "$own" ] && [ ! "$name/$r" -ef "$data/$r" ]; then exit 0; fi
while umount -l "$name/$r" 2>/dev/null || umount -l "$data/$r" 2>/dev/null; do :; done
mkdir -p "$data/` + Private + `"
if [ "$cover" = "$name" ] && [ -d "$data/$r" ] && [ ! -e "$own" ]; then mv "$data/$r" "$own"; fi
mkdir -p -m 750 "$own" "$cover/$r"
mount --bind "$cover/$r" "$cover/$r"
mount --make-private "$cover/$r"
mount --make-shared "$cover/$r"
mount --bind -o private,shared "$own" "$cover/$r"`

// setupUnit does not stay active, and so runs before each start of the kubelet:
// resets unmount what it has mounted. Paths reach its scripts as variables alone.
func (b Bind) setupUnit() string {
	variable := func(name, value string) string { return "Environment=" + host.UnitQuote(name+"="+value) + "\n" }
	run := func(script string) string {
		return "ExecStart=/bin/sh -ec '" + strings.NewReplacer("$", "$$", "%", "%%", "\n", "; \\\n  ").Replace(script) + "'\n"
	}
	of := "the kubelet's root directory"
	if !b.Holds.OfRoot() {
		of = "the directory of " + b.Holds.Words()
	}
	text := heading + "[Unit]\nDescription=Set-up of " + of + "\n" + needsMounts(b.Path) + "StartLimitIntervalSec=0\n\n" +
		"[Service]\nType=oneshot\n" + variable("name", b.Path) + variable("data", b.Data)
	if b.Anchor != "" {
		text += variable("anchor", b.Anchor) + run(dropScript)
	}
	if b.Cover != "" {
		text += b.coverLine() + run(partScript)
	}
	return text
}

func (b Bind) coverLine() string { return "Environment=" + host.UnitQuote("cover="+b.Cover) + "\n" }
