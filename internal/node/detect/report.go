package detect

import (
	"context"
	"io"
	"strings"

	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// A Report is the output of 'reroot detect'. It marshals to that command's JSON.
type Report interface {
	Text(io.Writer) error
	// Path returns the one root, and what its user should be warned of.
	Path() (string, []report.Finding, error)
}

type nodeReport struct {
	Version int `json:"version"`
	Result
	Unknown string `json:"unknown,omitempty"`
	// Root is what stands at the layout's root, and Default at the default one.
	Root     place            `json:"rootIs,omitzero"`
	Default  place            `json:"defaultIs,omitzero"`
	Runtime  engine           `json:"runtime,omitzero"`
	Trees    []tree           `json:"trees,omitempty"`
	Findings []report.Finding `json:"findings"`
}

// A place is what a path really is.
type place struct {
	// Kind is a host.PlaceKind, or "unknown".
	Kind string `json:"kind"`
	// Source is where a link leads, what a bind shows, or a disk's device.
	Source string `json:"source,omitempty"`
	// IsRoot is set when the default root is the kubelet's root by another name.
	IsRoot   bool   `json:"isRoot,omitempty"`
	Evidence string `json:"evidence"`
}

// Describe is [Node] as a report, which is of some use even beside an error.
// With rootOnly it does not look for the runtime's data and the logs.
func Describe(ctx context.Context, hostDir string, rootOnly bool) (Report, error) {
	result, err := Node(ctx, hostDir)
	r := nodeReport{Version: report.Version, Result: result, Findings: result.Findings()}
	if err != nil {
		r.Unknown = err.Error()
	} else if !rootOnly {
		r.Runtime, r.Trees = trees(ctx, hostDir, result)
	}
	r.Root, r.Default = places(hostDir, result.Layout.Root)
	return r, err
}

func (r nodeReport) Path() (string, []report.Finding, error) { return r.Layout.Root, r.Findings, nil }

func (r nodeReport) Text(w io.Writer) error {
	if r.Unknown != "" {
		return nil
	}
	state := "stopped"
	if r.Running {
		state = "running"
	} else if r.blind {
		state = "may be running, with another root: the node's /proc cannot be read"
	}
	rows := [][]string{{"root", r.Layout.Root}, {"device plugins", r.Layout.DevicePluginDir}, {"certificates", r.Layout.CertDir}, {"kubelet", state}}
	for _, line := range r.Evidence {
		rows = append(rows, []string{"", "- " + line})
	}
	if r.Distro != "" {
		rows = append(rows, []string{"distribution", r.Distro + " (" + r.DistroEvidence + ")"})
	} else {
		rows = append(rows, []string{"distribution", "not recognised"})
	}
	switch next := r.Next; {
	case next.Unknown != "":
		rows = append(rows, []string{"next start", "unknown: " + next.Unknown})
	case next.Differs:
		rows = append(rows, []string{"next start", "differs"})
	case r.Running:
		rows = append(rows, []string{"next start", "the same: " + next.Evidence})
	}
	if r.Layout.Root != kubelet.DefaultRoot {
		rows = append(rows, []string{"the root is", r.Root.Evidence})
	}
	rows = append(rows, []string{kubelet.DefaultRoot, r.Default.Evidence})
	if r.Runtime.Name != "" {
		rows = append(rows, []string{"runtime", r.Runtime.String()})
	}
	for _, t := range r.Trees {
		rows = append(rows, []string{strings.TrimPrefix(t.Holds.Words(), "the "), t.String()})
	}
	return report.Table(w, rows, r.Findings)
}
