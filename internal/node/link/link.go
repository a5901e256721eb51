// Package link gives the kubelet's socket directories their standard names, on
// a node that keeps them elsewhere.
//
// Call [Run]. An alias is a symbolic link: it outlives a reboot with no unit to
// order, needs no systemd, and adds no mount for a reset to trip over.
package link

import (
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// Safe returns the entries that may be aliased. The kubelet never sends
// their users a path, so these cannot notice the other name.
func Safe() []string { return []string{podResources, devicePlugins, cpuState} }

const (
	podResources  = "pod-resources"
	devicePlugins = "device-plugins"
	// cpuState is a file that the kubelet replaces by renaming, so only a link can follow it.
	cpuState = "cpu_manager_state"
)

// Options say what [Run] does.
type Options struct {
	// Dirs are names or paths of the kubelet's directories. None means the socket directories.
	Dirs []string
	// Layout, unless it is zero, takes the place of detection.
	Layout        kubelet.Layout
	Remove, Apply bool
}

// An Action is what an alias needs.
type Action string

// The actions.
const (
	Create Action = "create"
	Remove Action = "remove"
	None   Action = "none"
)

// An Alias is one standard path, and what is done about it.
type Alias struct {
	Path   string `json:"path"`
	Target string `json:"target,omitempty"`
	Action Action `json:"action"`
	// Reason says why there is nothing to do, or what the link replaces.
	Reason string `json:"reason,omitempty"`

	inTheWay []string // to remove first, in this order
}

// A Result is what [Run] did, or would do.
type Result struct {
	Version int `json:"version"`
	// Changed is set if the node was changed.
	Changed bool `json:"changed"`
	// Pending is set if the plan has something to do, and was not applied.
	Pending  bool             `json:"pending"`
	Aliases  []Alias          `json:"aliases"`
	Findings []report.Finding `json:"findings"`
}

// Text writes the result for people.
func (r Result) Text(w io.Writer) error {
	verbs := map[Action]string{Create: "would link", Remove: "would remove"}
	if r.Changed {
		verbs = map[Action]string{Create: "linked", Remove: "removed"}
	}
	var b strings.Builder
	for _, a := range r.Aliases {
		line := a.Path + ": " + a.Reason
		if a.Action != None {
			line = strings.TrimSuffix(fmt.Sprintf("%s %s -> %s, %s", verbs[a.Action], a.Path, a.Target, a.Reason), ", ")
		}
		b.WriteString(report.Printable(line) + "\n")
	}
	if r.Pending {
		b.WriteString("Nothing was changed. Add --apply to do this.\n")
	}
	if _, err := io.WriteString(w, b.String()); err != nil {
		return err
	}
	return report.Text(w, r.Findings)
}

// entries returns the safe directories that dirs name, and refuses any other.
func entries(dirs []string) ([]string, error) {
	if len(dirs) == 0 {
		return []string{podResources, devicePlugins}, nil
	}
	var names []string
	for _, dir := range dirs {
		name := path.Base(path.Clean(dir))
		if !slices.Contains(Safe(), name) {
			return nil, report.WithHint(fmt.Errorf("%s is not safe to alias: %s", report.Printable(dir), danger(name)),
				"only %s are; to give the whole root the standard name, see 'reroot move --root %s --data DIR'", strings.Join(Safe(), ", "), kubelet.DefaultRoot)
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names, nil
}

func danger(name string) string {
	switch name {
	case "plugins_registry", "kubelet", ".", "/":
		return "a CSI driver would register through the alias and look healthy, but the kubelet would send it paths that its container lacks. " +
			"Its mounts then fail, or seem to work while pods write to the node's disk and their volumes stay empty"
	case "pods", "plugins":
		return "the kubelet would still send CSI drivers its own name for that directory, which their containers lack. " +
			"Their mounts then fail, or seem to work while pods write to the node's disk and their volumes stay empty"
	}
	return "it is no socket directory. The kubelet, an installer or a reset could replace or delete through the link, and the root's other entries are tied to its name"
}
