package report

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"golang.org/x/term"
)

// Text writes findings grouped by subject, in the order in which subjects
// first appear. It uses colour only when w is a terminal.
func Text(w io.Writer, findings []Finding) error {
	type key struct{ file, subject, root string }
	var order []key
	groups := map[key][]Finding{}
	roots := map[string]bool{}
	for _, f := range findings {
		if !f.Shown() {
			continue
		}
		k := key{f.File, f.Subject, f.Root}
		if groups[k] == nil {
			order = append(order, k)
		}
		groups[k], roots[f.Root] = append(groups[k], f), true
	}
	delete(roots, "")

	var b strings.Builder
	paint := painterFor(w)
	for i, k := range order {
		if i > 0 {
			b.WriteByte('\n')
		}
		title, indent := k.subject, ""
		if len(roots) > 1 && k.root != "" {
			title = strings.TrimSpace(title + " (root " + k.root + ")")
		}
		if title != "" {
			indent = "  "
			b.WriteString(paint(bold, Printable(title)) + "\n")
		}
		for _, f := range groups[k] {
			writeFinding(&b, paint, indent, f)
		}
	}
	_, err := io.WriteString(w, b.String())
	return err
}

// Shown reports whether [Text] writes f. An accepted error is, since it may be real.
func (f Finding) Shown() bool { return f.Accepted == "" || f.Severity == Error }

func writeFinding(b *strings.Builder, paint painter, indent string, f Finding) {
	label := paint(severityColours[f.Severity], string(f.Severity))
	if f.Fixed {
		label = paint(green, "fixed")
	} else if f.Accepted != "" {
		label, f.Remedy = paint(cyan, "accepted"), ""
	}
	place := ""
	if f.Line > 0 {
		place = fmt.Sprintf("%s:%d:%d: ", f.File, f.Line, f.Column)
	} else if f.File != "" {
		place = f.File + ": "
	}
	fmt.Fprintf(b, "%s%s%s: %s %s\n", indent, Printable(place), label, Printable(f.Message), paint(faint, "["+f.Rule.name+"]"))
	for _, part := range [][2]string{{"effect: ", f.Effect}, {"fix:    ", f.Remedy}} {
		lead := part[0]
		for line := range strings.Lines(part[1]) {
			fmt.Fprintf(b, "%s    %s%s\n", indent, paint(faint, lead), Printable(strings.TrimSuffix(line, "\n")))
			lead = strings.Repeat(" ", len(lead))
		}
	}
}

// isHidden reports whether a character acts on the text around it, and does not
// show: a control, a mark of direction, a line separator or one of no width.
func isHidden(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxASCII && unicode.In(r, unicode.Cf, unicode.Zl, unicode.Zp)
}

// Printable escapes hidden characters, so that text from a manifest or a
// node cannot drive the reader's terminal or forge a line of the report.
func Printable(s string) string {
	if !strings.ContainsFunc(s, isHidden) {
		return s
	}
	quoted := strconv.Quote(s)
	return quoted[1 : len(quoted)-1]
}

// SafeURL returns a name or a URL without the password or token that a URL may carry.
func SafeURL(name string) string {
	scheme, rest, isURL := strings.Cut(name, "://")
	if !isURL {
		return name
	}
	rest, _, _ = strings.Cut(rest, "?")
	host, _, _ := strings.Cut(rest, "/")
	return scheme + "://" + rest[strings.LastIndex(host, "@")+1:]
}

// And lists words, as in "a, b and c".
func And(words []string) string {
	last := len(words) - 1
	if last < 1 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:last], ", ") + " and " + words[last]
}

// Count returns n with its noun, as in "1 error" and "2 errors".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// Tally sums up findings, as in "2 errors and 1 warning".
func Tally(findings []Finding) string {
	count, accepted := map[Severity]int{}, 0
	for _, f := range findings {
		if f.Accepted != "" {
			accepted++
		} else {
			count[f.Severity]++
		}
	}
	return Summary{Errors: count[Error], Warnings: count[Warning], Accepted: accepted}.String()
}

// A colour is the parameter of an ANSI escape sequence.
type colour string

const (
	bold   colour = "1"
	faint  colour = "2"
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
	cyan   colour = "36"
)

var severityColours = map[Severity]colour{Error: red, Warning: yellow, Note: cyan}

type painter func(colour, string) string

func painterFor(w io.Writer) painter {
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" {
		return func(c colour, s string) string { return "\x1b[" + string(c) + "m" + s + "\x1b[0m" }
	}
	return func(_ colour, s string) string { return s }
}

// Some lists the first few names, as in "a, b, c and 40 more".
func Some(names []string) string {
	const few = 3
	if len(names) <= few+1 {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
}

// Table writes rows in aligned columns, and below them the findings.
func Table(w io.Writer, rows [][]string, findings []Finding) error {
	var b strings.Builder
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = Printable(row[i])
		}
		_, _ = fmt.Fprintln(table, strings.Join(row, "\t")) // a Builder takes all
	}
	_ = table.Flush()
	if len(findings) > 0 {
		b.WriteByte('\n')
	}
	if _, err := io.WriteString(w, b.String()); err != nil {
		return err
	}
	return Text(w, findings)
}
