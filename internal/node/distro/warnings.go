package distro

import (
	"github.com/reroot-project/reroot/internal/report"
)

// A Move is what 'reroot move' is about to do to a node.
type Move struct {
	// Root is the name that the kubelet will use, and Data is where the bytes will be.
	Root, Data string
	// Renames says that Root is not the present root, and Bound that Data will be bound onto it.
	Renames, Bound bool
	// Restore is the command that puts the root's setting back.
	Restore string
}

func (m Move) ifLost() string { return "If the setting is lost, run '" + m.Restore + "'." }

// Warnings says what the distribution's own tools will do to the node after a move.
func (in *Install) Warnings(m Move) []report.Finding {
	if in.distribution == nil {
		return nil
	}
	return in.distribution.warnings(in, m)
}

// ErasedByUninstall returns an error for a directory that the distribution's
// uninstall would delete with its volumes still mounted, and so empty them.
// dataDir is in.DataDir, spelled as dir is: with links resolved or not.
func (in *Install) ErasedByUninstall(dir, dataDir string) error {
	if in.distribution == nil {
		return nil
	}
	return in.distribution.erases(dir, dataDir)
}
