package rollout

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/reroot-project/reroot/internal/cluster/doctor"
	"github.com/reroot-project/reroot/internal/node/move"
	"github.com/reroot-project/reroot/internal/report"
)

// Text writes the result for people.
func (r *Result) Text(w io.Writer) error {
	plan := r.State == Planned || r.State == Refused
	rows := [][]string{{"NODE", "STATE", "FROM", "TO"}}
	if plan {
		rows[0] = append(rows[0], "REPLACES")
	}
	if r.State == None {
		rows[0] = []string{"NODE", "ROOT"}
	}
	var pods, tail strings.Builder
	for _, n := range r.Nodes {
		state := string(n.State)
		if n.Phase != "" {
			state += " (" + string(n.Phase) + ")"
		}
		row := []string{n.Name, state, place(n.From), place(n.To)}
		if r.State == None {
			row = []string{n.Name, place(n.From)}
		}
		if plan {
			row = append(row, strconv.Itoa(len(n.Replaces)))
		}
		rows = append(rows, row)
		if plan {
			pods.WriteString(n.pods())
		}
	}
	if err := report.Table(w, rows, nil); err != nil {
		return err
	}
	if err := r.writeTrees(w, plan); err != nil {
		return err
	}
	if len(r.Findings) > 0 {
		pods.WriteByte('\n')
	}
	if _, err := io.WriteString(w, pods.String()); err != nil {
		return err
	}
	if err := report.Text(w, doctor.Plain(r.Findings)); err != nil {
		return err
	}
	fmt.Fprintf(&tail, "\n%s\n", r.verdict())
	if len(r.Next) > 0 {
		tail.WriteString("\nWhat is left, in this order:\n")
	}
	for i, next := range r.Next {
		fmt.Fprintf(&tail, "%d. %s:\n   %s\n", i+1, next.Why, report.Printable(next.Command))
	}
	_, err := io.WriteString(w, tail.String())
	return err
}

// pods returns a paragraph on what the node's move does to its pods, or "".
func (n Node) pods() string {
	switch list := strings.Join(n.Replaces, "\n  "); {
	case list != "" && n.StopsPods:
		return "\nOn " + n.Name + ", these pods are replaced and lose their emptyDirs, and all others restart:\n  " + list + "\n"
	case list != "":
		return "\nOn " + n.Name + ", these pods are replaced and lose their emptyDirs:\n  " + list + "\n"
	case n.StopsPods:
		return "\nOn " + n.Name + ", all pods restart.\n"
	}
	return ""
}

func place(p move.Place) string {
	if p.Data == "" {
		return cmp.Or(p.Root, "-")
	}
	return p.String()
}

func (r *Result) verdict() string {
	var counts []string
	for _, state := range []State{Planned, Refused, Moved, Moving, RollingBack, Failed, Waiting, RolledBack, Finished, Unchanged, Skipped} {
		if count := r.count(state); count > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", count, state))
		}
	}
	tally := report.Count(len(r.Nodes), "node") + ": " + strings.Join(counts, ", ") + "."
	switch {
	case r.State == None:
		return "No move of this cluster is under way, or waits to be finished."
	case r.State == Planned:
		return tally + " Nothing was changed. Add --apply to make the move."
	case r.State == Refused && !r.Changed:
		return tally + " The move is refused, and nothing was changed."
	case r.State == Refused:
		return tally + " The rest of the move is refused."
	case r.Pending:
		return tally + " 'reroot move --cluster --resume' goes on."
	}
	return tally
}
