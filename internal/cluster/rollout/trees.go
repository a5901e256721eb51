package rollout

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/node/move"
	"github.com/reroot-project/reroot/internal/report"
)

// This file tells of a node's three trees: the kubelet's files, the runtime's data and the pods' logs.

func moving(trees []move.Tree) []move.Tree {
	return slices.DeleteFunc(slices.Clone(trees), func(t move.Tree) bool { return !t.Moves() })
}

// staying returns the size of the trees that do not move, and whether that is all of them.
func (n Node) staying() (bytes int64, known bool) {
	known = len(n.Trees) > 0 // an older image measures nothing
	for _, t := range n.Trees {
		if !t.Moves() {
			bytes, known = bytes+t.Bytes, known && t.Unknown == ""
		}
	}
	return bytes, known
}

func (n Node) sizeOf(holds binds.Holds) string {
	i := slices.IndexFunc(n.Trees, func(t move.Tree) bool { return t.Holds == holds })
	if i < 0 {
		return "unknown"
	}
	t, size := n.Trees[i], "unknown"
	if t.Unknown == "" {
		size = host.FormatBytes(t.Bytes)
	}
	switch {
	case t.Moves():
		return size + ", goes to " + t.Disk
	case t.Disk != "":
		return size + ", stays on " + t.Disk
	}
	return size
}

func atLeast(bytes int64, known bool) string {
	switch {
	case known:
		return host.FormatBytes(bytes)
	case bytes == 0:
		return "unknown"
	}
	return "at least " + host.FormatBytes(bytes)
}

// mostSizes is how many nodes' sizes a plan lists.
const mostSizes = 20

// writeTrees tells where the runtime's data and the logs go. In a plan it lists the nodes on which most stays, and sums up the others.
func (r *Result) writeTrees(w io.Writer, plan bool) error {
	var text strings.Builder
	for _, tree := range [][2]string{{"the runtime's data", r.RuntimeData}, {"the pods' logs", r.LogData}} {
		if tree[1] != "" {
			fmt.Fprintf(&text, "The new place of %s is %s.\n", tree[0], report.Printable(tree[1]))
		}
	}
	nodes := slices.DeleteFunc(slices.Clone(r.Nodes), func(n Node) bool { return !plan || n.State != Planned && n.Trees == nil })
	slices.SortStableFunc(nodes, func(a, b Node) int {
		ofA, _ := a.staying()
		ofB, _ := b.staying()
		return cmp.Compare(ofB, ofA)
	})
	rows := [][]string{{"NODE", "KUBELET", "RUNTIME", "LOGS", "STAYS"}}
	var rest int64
	restKnown := true
	for i, n := range nodes {
		if bytes, known := n.staying(); i < mostSizes {
			rows = append(rows, []string{n.Name, n.sizeOf(binds.Kubelet), n.sizeOf(binds.Runtime), n.sizeOf(binds.Logs), atLeast(bytes, known)})
		} else {
			rest, restKnown = rest+bytes, restKnown && known
		}
	}
	if len(nodes) > 0 {
		if text.Len() > 0 {
			text.WriteByte('\n')
		}
		_ = report.Table(&text, rows, nil) // a Builder takes all
	}
	if more := len(nodes) - mostSizes; more > 0 {
		fmt.Fprintf(&text, "What stays on %s: %s in all. -o json has each.\n", report.Count(more, "more node"), atLeast(rest, restKnown))
	}
	if text.Len() == 0 {
		return nil
	}
	_, err := io.WriteString(w, "\n"+text.String())
	return err
}
