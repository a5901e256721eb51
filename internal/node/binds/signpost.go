package binds

import (
	"os"
	"path"
	"strings"

	"github.com/reroot-project/reroot/internal/report"
)

// A signpost is a file in the place of an old root's registry. No kubelet starts
// on such a root, so one whose setting was lost stops, and does not run on stale
// or missing files. No plugin's pod starts there either.

const signpostLead = heading + "# The kubelet's files have moved. To have it start again, run:\n"

// SignpostIn returns the place of an old root's signpost.
func SignpostIn(oldRoot string) string { return path.Join(oldRoot, Registry) }

// Signpost returns the content of one that points to root.
func Signpost(root string) []byte { return []byte(signpostLead + Restore(root) + "\n") }

// Restore returns the command that brings a root's setting and units up to date.
func Restore(root string) string { return "reroot move --root " + report.ShellWord(root) + " --apply" }

// ReadSignpost returns the root to which the one at this path points, or "" if there is none.
func ReadSignpost(name string) string {
	if info, err := os.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	text, _ := os.ReadFile(name)
	command, ours := strings.CutPrefix(string(text), signpostLead)
	// A root that a move has set has no blank or quote of its own.
	if words := strings.Fields(command); ours && len(words) == 5 {
		return strings.Trim(words[3], "'")
	}
	return ""
}
