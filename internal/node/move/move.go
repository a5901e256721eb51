// Package move changes the name of a node's kubelet root, the directory that
// holds its bytes, or both. The container runtime's data and the pods' logs can
// go along, or move alone: each is one more leg of the same journal and steps.
//
// Call [Run], and print its [Result] with [Result.Text].
//
// # Invariants
//
// These hold after every single write, and so after a crash at any instant.
//
//  1. One whole copy of the data exists, and the journal says which.
//  2. A boot starts the kubelet, and the runtime, on a whole copy or not at all.
//  3. Nothing writes to a tree while it is last copied. An early copy is trusted
//     only for what has not changed since it was verified.
//  4. The journal claims only what is on the disk.
//  5. Only what the journal owns is deleted, never across a mount, and the old
//     copy only by [Finish].
//  6. No CSI volume is mounted under one name and unmounted under another, none
//     loses its driver, and no CSI plugin is sent a path that it cannot see.
//  7. Neither copy is frozen. Nothing is deleted that has changed since it was
//     copied, or that is open or mounted: it is kept, and reported.
//  8. What is not the kubelet's stays at the path where its owner looks for it.
//  9. Two names of one root do not share a plugin registry, so a plugin written
//     for the name that the kubelet does not use never registers. The one
//     exception is made aloud, for a plugin that works through that name.
//  10. Other programs rewrite the kubelet's settings, and reset the node. 2 and 9
//     hold after that too, and a reset node can join again without its old keys.
//  11. A rollback undoes only what was done, and checks all that a move does.
//
// # The order of steps
//
// By 4, the journal is written before the first change, and a step is recorded
// only after its writes are synced. A crash can thus come between a step and its
// record, so every step can be repeated.
//
// Several files and a mount cannot change at once. So by 2, a hold that outlasts
// a reboot comes first, and is released last, after the next start has been read
// back from the files. The guard that keeps the kubelet off a missing disk is in
// place before then.
//
// The early copy changes nothing but its own target, so it comes before the hold,
// and before the drain. By 5, the journal names each entry before it is begun.
//
// By 3, the service stops, then the containers and their sandboxes, and then
// their mounts go. The runtime stops last, since it writes their logs. By 6, volumes are looked for again once the kubelet can mount
// no more.
//
// By 1, the copy is synced and verified before the old directory gives up its
// name. A boot acts on a mount unit as soon as it exists, so units come after
// both. Settings come after the mount, since kubeadm keeps them in the root.
//
// By 7, a tree is stamped before it is copied, and its parts are judged by those
// stamps before any of them goes. A part is one pod's, one plugin's or one
// neighbour's files, which are of use only together.
//
// By 9, the registries are parted before the release, and by 10 again before
// every start, by a unit that does not need reroot. By 10, a root that the
// distribution would fall back to gets a signpost once the data has left it, and
// the units hang on an anchor that a reset deletes. Package binds has all three.
//
// Once released, the kubelet writes to the new copy, and the old one is no longer
// whole. A rollback from there copies back beside the old entries, records that,
// swaps them, and discards the new copy last.
//
// By 5, a target is marked with the journal's ID while it is known to be empty,
// and nothing in it is deleted unless the mark is there.
//
// Taking a bind away is a move whose target lies beneath that bind. So there the
// unmount comes before the copy, and a rollback is done with the target before
// it mounts again.
//
// A change that moves no data, and after each of whose writes the kubelet would
// start as it should, needs no hold and no journal: running it again completes it.
package move

import (
	"errors"
	"fmt"
	"io"
	"path"
	"time"

	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/distro"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// An Action is what [Run] is to do.
type Action int

// Only the first three take directories. The others act on the journal.
const (
	// Plan changes nothing. With no root or data it tells the state of the last move.
	Plan Action = iota
	// Prepare makes a move's early copy, and stops nothing. An Apply with the same directories goes on from there.
	Prepare
	// Apply on a node that is there already brings its units up to date.
	Apply
	// Resume continues whichever of the others was cut short.
	Resume
	Rollback
	Finish
	// PlanRollback makes the checks of a rollback, and changes nothing.
	PlanRollback
)

func (a Action) writes() bool { return a != Plan && a != PlanRollback }

// DefaultTimeout is long enough for a control plane that starts with the kubelet.
const DefaultTimeout = 5 * time.Minute

// Options say what to move where.
type Options struct {
	Action Action
	// Root is the name that the kubelet is to use, or "" for the present one. Data
	// is where the bytes are to live, or "" for Root itself.
	Root, Data string
	// KeepData stands for a Data of wherever the bytes are now.
	KeepData bool
	// RuntimeData and LogData are where the container runtime's data and the pods' logs are to live, or "" for where they are.
	RuntimeData, LogData string
	// Fenced says that the caller takes [Result.Pods] off the node before it applies
	// or rolls back, and keeps them off. A plan then judges the node as it will be.
	Fenced bool
	// Unbind asks to take away what a finished move has left, in place of a move.
	Unbind bool
	// StopPods allows a copy to stop the containers that still run.
	StopPods bool
	// Drain evicts pods first, and implies StopPods. Node is the Node's name, if
	// that is not the one that the kubelet would choose.
	Drain bool
	Node  string
	// Allowed holds for the rest of the move, since the journal keeps it. Only stranded data can be accepted.
	Allowed host.Allowed
	// Connect is called only if the cluster is needed.
	Connect func() (*kube.Client, error)
	// Timeout bounds the drain, and the wait for a healthy kubelet.
	Timeout time.Duration
	// Settle is how long one kubelet process must stay healthy.
	Settle time.Duration
	// Log gets each step as it begins, and the progress of copies.
	Log io.Writer
	// Host carries the hook through which tests fail writes.
	Host host.Host
}

// named reports whether any directory is given.
func (o Options) named() bool { return o.Root+o.Data+o.RuntimeData+o.LogData != "" }

// Validate finds the faults in options that show on any node.
func (o Options) Validate() error {
	switch named := o.named(); {
	case o.Unbind && (named || o.Action > Apply):
		return report.WithHint(errors.New("--unbind finds the directories by itself, and goes with no other action"),
			"run 'reroot move --unbind', and add --apply to make the change")
	case o.KeepData && o.Data != "":
		return report.WithHint(errors.New("--keep-data leaves the bytes where they are, and --data names a place for them"), "give one of them")
	case o.KeepData && o.Root == "":
		return report.WithHint(errors.New("--keep-data goes with a new name for the root"), "add --root %s, or leave it out", kubelet.DefaultRoot)
	case o.Action == Apply && !named && !o.Unbind && !binds.Present():
		return report.WithHint(errors.New("there is nothing to apply"), "give --root, --data, --runtime-data or --log-data")
	case o.Action > Apply && named:
		return report.WithHint(errors.New("--resume, --rollback and --finish take the directories from the journal"),
			"leave out --root, --data, --runtime-data and --log-data")
	case o.Timeout <= 0:
		return report.WithHint(errors.New("--timeout must be more than zero"), "give a duration, such as 5m")
	}
	for _, dir := range [][3]string{{"--root", o.Root, "kubelet"}, {"--data", o.Data, "kubelet"}, {"--runtime-data", o.RuntimeData, "containerd"}, {"--log-data", o.LogData, "pod-logs"}} {
		if _, err := kubelet.ForRoot(dir[1]); err != nil && dir[1] != "" {
			return report.WithHint(fmt.Errorf("%s: %w", dir[0], err), "give an absolute path, such as /mnt/big/%s", dir[2])
		}
	}
	if o.Root == "" {
		return nil
	}
	return distro.CheckDir("--root", path.Clean(o.Root))
}

// A State is how far a move has come.
type State string

// A journal is in one of the first five states.
const (
	// Prepared is a move that has made its early copy, or a part of it, and changed nothing else.
	Prepared    State = "prepared"
	Applying    State = "applying"
	Applied     State = "applied"
	RollingBack State = "rolling-back"
	Finishing   State = "finishing"

	Planned    State = "planned"
	Refused    State = "refused"
	Unchanged  State = "unchanged"
	RolledBack State = "rolled-back"
	Finished   State = "finished"
	Unbound    State = "unbound"
)

// A Result is the report of one run.
type Result struct {
	Version int `json:"version"`
	// Changed says that this run changed the node, even if it then failed.
	Changed bool `json:"changed"`
	// Pending says that there is a move to make, or one to complete.
	Pending   bool        `json:"pending"`
	State     State       `json:"state"`
	Installer distro.Name `json:"installer,omitempty"`
	Service   string      `json:"service,omitempty"`
	From      Place       `json:"from,omitzero"`
	To        Place       `json:"to,omitzero"`
	// Trees are the kubelet's files, the runtime's data and the logs. A plan has all three, and a journal those that move.
	Trees []Tree `json:"trees,omitempty"`
	// Early says that the bulk is copied while pods still run.
	Early bool `json:"early,omitempty"`
	// Checks are those that passed. The others are Findings.
	Checks   []string         `json:"checks,omitempty"`
	Steps    []Step           `json:"steps,omitempty"`
	Files    []File           `json:"files,omitempty"`
	Findings []report.Finding `json:"findings"`
	// StopsPods says that every container on the node is restarted.
	StopsPods bool `json:"stopsPods,omitempty"`
	// Pods are those that a plan with [Options.Fenced] takes to be gone.
	Pods []Pod `json:"-"`

	// undoing says that a rollback was asked for. From and To are still the move's.
	undoing bool
	// unbinding says that binds are to go, and journalled that there is a journal to finish.
	unbinding, journalled bool
	// there are the other trees that were asked for, and are where they are wanted.
	there []Tree
}

// A Place is a root's name, and the directory that holds its bytes.
type Place struct {
	Root string `json:"root"`
	Data string `json:"data"`
}

// A Tree is one of the directories that fill a node's disk.
type Tree struct {
	Holds binds.Holds `json:"holds"`
	// Name is the path by which its owner knows it. From holds its bytes before the move, and To after it.
	Name string `json:"name,omitempty"`
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// Disk is the mount point of the file system that holds To.
	Disk string `json:"disk,omitempty"`
	// Bytes is the space that it took when the move was planned.
	Bytes int64 `json:"bytes"`
	Files int64 `json:"files"`
	// Unknown says why it could not be found or measured.
	Unknown string `json:"unknown,omitempty"`
}

// Moves reports whether the tree's bytes are copied.
func (t Tree) Moves() bool { return t.From != t.To }

// A Pod is one that depends on the root's name or place.
type Pod struct {
	// UID is the one that the kubelet uses, which for a static pod is not its mirror's.
	UID string `json:"uid"`
	// Name is "namespace/name", or as much of that as the node knows.
	Name string `json:"name"`
	Role Role   `json:"role"`
}

// A Role says how a pod depends on the root.
type Role string

// A pod that has several roles is given the first.
const (
	// RolePlugin is a CSI node plugin's, or that of any pod that has the plugin registry.
	RolePlugin Role = "plugin"
	// RoleVolume is that of a pod with a mounted CSI volume.
	RoleVolume Role = "volume"
	// RolePath is that of a pod that has a part of either root mounted.
	RolePath Role = "path"
)

// A Step is one line of the plan.
type Step struct {
	Name  string `json:"name"`
	Title string `json:"title"`
	Done  bool   `json:"done"`
}

// A File is one that the move writes.
type File struct {
	Path string `json:"path"`
	// Action is "create", "edit", "link" or "remove".
	Action string `json:"action"`
	// Content is all of a unit, and only the flags set in an installer's file.
	Content string `json:"content,omitempty"`
}
