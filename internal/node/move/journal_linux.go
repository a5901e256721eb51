package move

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/distro"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

const (
	journalVersion = 3
	journalPath    = "/var/lib/reroot/move.json"
	lockPath       = "/run/reroot-move.lock"

	// markName is the file that marks a target as this move's.
	markName = ".reroot-move"
	// backName is the directory in which a rollback gathers newer entries.
	backName = ".reroot-back"
	// trashName is the directory that holds what has been judged, until it is deleted.
	trashName = ".reroot-trash"
	// keptPrefix begins the name of the directory that gets what a rollback must neither delete nor leave in place.
	keptPrefix = "reroot-kept-"
	// asideSuffix renames what stood where the bind goes.
	asideSuffix = ".reroot-old"
)

// A journal is a whole plan and how far it has come. The steps follow from it
// alone, since a node in the middle of a move cannot be surveyed.
// docs/move-recovery.md describes the format.
type journal struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	State   State  `json:"state"`
	// Done and Undone name the completed steps of the move and of its rollback.
	Done   []string `json:"done"`
	Undone []string `json:"undone,omitempty"`

	Installer distro.Name `json:"installer"`
	Service   string      `json:"service"`
	// Active says that the service was started, and Probes what its kubelet answered.
	Active bool    `json:"active"`
	Probes []probe `json:"probes,omitempty"`

	// The kubelet's root has a leg even if it stays as it is. Others are those of the runtime's data and of the logs.
	leg
	Others []*leg `json:"others,omitempty"`
	// Runtime is the runtime's service, if that must stop and is not Service.
	Runtime string `json:"runtime,omitempty"`
	// Quiet says that all containers stop and their mounts go, and StopPods that the user agreed.
	Quiet    bool `json:"quiet"`
	StopPods bool `json:"stopPods"`
	// Allowed is what the user has said is no stranded data.
	Allowed host.Allowed `json:"allowed,omitzero"`
	// Old and New are the stamps of the parts of the two copies, by their paths.
	// Each is taken when nothing more should be written to that copy.
	Old stamps `json:"oldStamps,omitzero"`
	New stamps `json:"newStamps,omitzero"`
	// Left is what was not deleted, for the report.
	Left []spared `json:"left,omitempty"`

	// Adopts says that To's bind was there already. Earlier is then the move that made it, if that is not finished.
	Adopts  bool     `json:"adopts,omitempty"`
	Earlier *journal `json:"earlier,omitempty"`

	Hold      string `json:"hold"`
	Units     []file `json:"units,omitempty"`
	Settings  []file `json:"settings,omitempty"`
	Signposts []file `json:"signposts,omitempty"`

	// Node is set if the move (Drain) or its rollback (DrainBack) evicts pods.
	Node      string `json:"node,omitempty"`
	Drain     bool   `json:"drain,omitempty"`
	DrainBack bool   `json:"drainBack,omitempty"`
	Uncordon  bool   `json:"uncordon,omitempty"`

	// Failed says that the rollback is of a move that never gave the node back.
	Failed bool `json:"failed,omitempty"`

	// chores, if set, are all the steps of a change that needs no journal. It is never saved.
	chores []step
}

// A file is one change to a file. Nil content is no file, and a link's is its target.
type file struct {
	Path   string   `json:"path"`
	Link   bool     `json:"link,omitempty"`
	What   []string `json:"what,omitempty"`
	Before []byte   `json:"before"`
	After  []byte   `json:"after"`
}

func (f file) samePath(other file) bool { return f.Path == other.Path }

func (f file) reversed() file {
	f.Before, f.After = f.After, f.Before
	return f
}

// allow adds what a later run was given.
func (j *journal) allow(more host.Allowed) {
	j.Allowed.OwnFiles, j.Allowed.Accept = append(j.Allowed.OwnFiles, more.OwnFiles...), append(j.Allowed.Accept, more.Accept...)
}

// files returns all that the move writes and a rollback puts back.
func (j *journal) files() []file { return slices.Concat(j.Units, j.Settings, j.Signposts) }

func (j *journal) done(step string) bool { return slices.Contains(j.Done, step) }

// used reports whether the kubelet may have run on the new layout.
func (j *journal) used() bool { return j.done(stepVerify) }

// readJournal returns nil if there is none.
func readJournal(name string) (*journal, error) {
	data, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	j, err := parseJournal(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return j, nil
}

func parseJournal(data []byte) (*journal, error) {
	const byHand = "docs/move-recovery.md tells how to recover by hand"
	var head struct{ Version int }
	if err := json.Unmarshal(data, &head); err != nil {
		return nil, report.WithHint(fmt.Errorf("the journal is damaged: %w", err), byHand)
	}
	if head.Version > journalVersion {
		return nil, report.WithHint(fmt.Errorf("the journal has version %d, and this reroot knows only %d", head.Version, journalVersion),
			"use the reroot that began the move")
	}
	j := new(journal)
	if err := json.Unmarshal(data, j); err != nil {
		return nil, report.WithHint(fmt.Errorf("the journal is damaged: %w", err), byHand)
	}
	if !j.valid() {
		return nil, report.WithHint(errors.New("the journal is damaged: a field is missing or makes no sense"), byHand)
	}
	return j, nil
}

// valid guards the fields that decide what is deleted.
func (j *journal) valid() bool {
	paths := []string{j.Hold}
	for _, f := range j.files() {
		paths = append(paths, f.Path)
	}
	for _, l := range j.Others {
		if l == nil || !l.valid() || l.Holds != binds.Runtime && l.Holds != binds.Logs || l.renames() || !j.Quiet {
			return false
		}
	}
	return j.Version > 0 && (j.Earlier == nil || j.Earlier.valid()) && j.ID != "" && j.Service != "" && (j.Runtime == "" || isEntry(j.Runtime)) &&
		slices.Contains([]State{Prepared, Applying, Applied, RollingBack, Finishing}, j.State) && j.isRoot() && j.leg.valid() && arePaths(paths)
}

// save is private to root, since an installer's files may hold tokens.
func (m *mover) save(j *journal) error {
	if j.chores != nil {
		return nil
	}
	j.Version = journalVersion
	data, err := json.MarshalIndent(j, "", "  ")
	if err != nil {
		return err
	}
	return m.WriteFile(m.journalPath, append(data, '\n'), 0o600)
}

// absorb takes in the files that a later change to the same root writes, so that a rollback undoes both.
func (j *journal) absorb(later *journal) {
	j.To.Cover = later.To.Cover
	for _, f := range slices.Backward(later.Units) {
		if i := slices.IndexFunc(j.Units, f.samePath); i >= 0 {
			j.Units[i].After = f.After
		} else {
			j.Units = slices.Insert(j.Units, 0, f)
		}
	}
	// What the installer wrote afresh takes the place of the old text, if it gives the old root.
	if later.From.Root == j.From.Root {
		for _, f := range later.Settings {
			j.Settings = append(slices.DeleteFunc(j.Settings, f.samePath), f)
		}
	}
}

// lock keeps a second run out until the file is closed or this process dies.
func lock(name string) (*os.File, error) {
	f, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		f.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, report.WithHint(fmt.Errorf("another reroot move is running, and holds %s", name), "wait for it to end")
		}
		return nil, fmt.Errorf("lock %s: %w", name, err)
	}
	return f, nil
}
