package rollout

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/reroot-project/reroot/internal/report"
)

// A display shows progress: as a line for each change, or on a terminal as a table of the nodes that have begun.
type display struct {
	w    io.Writer
	size func() (width, height int)

	mu   sync.Mutex
	rows []*row
	// total is how many nodes are to have their turn, and drawn how many lines the table has now.
	total, drawn int
}

type row struct {
	node, step, text string
	began            time.Time
	ended            bool
}

// expect adds to the number of nodes that are to have their turn.
func (d *display) expect(nodes int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.total += nodes
}

func (d *display) say(format string, args ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.draw(fmt.Sprintf(format, args...) + "\n")
}

func (d *display) step(node, step, title string) {
	d.change(node, func(r *row) string {
		r.step, r.text, r.ended = step, title, false
		return step
	})
}

// waiting tells what holds a step up, once.
func (d *display) waiting(node, what string) {
	d.change(node, func(r *row) string {
		if r.text == what {
			return ""
		}
		r.text = what
		return "waiting"
	})
}

func (d *display) end(node, state, place string) {
	d.change(node, func(r *row) string {
		r.step, r.text, r.ended = state, fmt.Sprintf("%s, after %s", place, time.Since(r.began).Round(time.Second)), true
		return state
	})
}

// change edits a node's row. The edit returns the word for a line that tells of it, or "" if nothing has changed.
func (d *display) change(node string, edit func(*row) string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	i := slices.IndexFunc(d.rows, func(r *row) bool { return r.node == node })
	if i < 0 {
		i, d.rows = len(d.rows), append(d.rows, &row{node: node, began: time.Now()})
	}
	switch word := edit(d.rows[i]); {
	case word == "":
	case d.size == nil:
		d.draw(fmt.Sprintf("%s: %s: %s\n", node, word, report.Printable(d.rows[i].text)))
	default:
		d.draw("")
	}
}

// draw writes lines that stay, and under them the table in place of the last one.
func (d *display) draw(above string) {
	var out strings.Builder
	if d.drawn > 0 {
		fmt.Fprintf(&out, "\x1b[%dA\x1b[J", d.drawn)
	}
	out.WriteString(above)
	if d.drawn = 0; d.size != nil && len(d.rows) > 0 {
		width, height := d.size()
		// A line that wraps or scrolls away could not be drawn over.
		for line := range strings.Lines(d.table(max(height-3, 1))) {
			text := []rune(strings.TrimSuffix(line, "\n"))
			out.WriteString(string(text[:min(len(text), max(width-1, 1))]) + "\n")
			d.drawn++
		}
	}
	_, _ = io.WriteString(d.w, out.String()) // a lost line must not stop a move
}

// table has at most this many nodes. Those that have ended make way first.
func (d *display) table(most int) string {
	rows, ended := [][]string{{"NODE", "STEP", ""}}, 0
	for _, r := range d.rows {
		if r.ended {
			if ended++; ended <= len(d.rows)-most {
				continue
			}
		}
		if len(rows) <= most {
			rows = append(rows, []string{r.node, r.step, r.text})
		}
	}
	var text strings.Builder
	_ = report.Table(&text, rows, nil) // a Builder takes all
	return fmt.Sprintf("%s%d of %s done\n", text.String(), ended, report.Count(max(d.total, len(d.rows)), "node"))
}

// close wipes the table, since the result has a fuller one.
func (d *display) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.rows = nil
	d.draw("")
}
