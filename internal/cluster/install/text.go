package install

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/report"
)

// Print writes what [Install] would apply.
func Print(w io.Writer, o Options) error {
	objects, err := o.Release.objects(cmp.Or(o.Namespace, DefaultNamespace))
	if err != nil {
		return err
	}
	var text strings.Builder
	for _, object := range objects {
		text.WriteString("---\n" + object.YAML)
	}
	_, err = io.WriteString(w, text.String())
	return err
}

// Text writes the result for people.
func (r Result) Text(w io.Writer) error {
	var head strings.Builder
	tail := "\nNothing was installed: a fixed driver would hide that data. Rescue it, then run 'reroot install' again.\n"
	if r.Installed {
		fmt.Fprintf(&head, "reroot runs in the namespace %s, and fixes each new pod for its node.\n", r.Namespace)
		for _, g := range layouts.Groups(r.Nodes) {
			fmt.Fprintf(&head, "  %s on %s\n", g.Layout.Root, report.Some(g.Nodes))
		}
		if tail = ""; len(r.Findings) == 0 {
			tail = "Nothing is left to do.\n"
		} else {
			head.WriteString("\nLeft to do (reroot restarts no pod itself):\n\n")
		}
	}
	if _, err := io.WriteString(w, head.String()); err != nil {
		return err
	}
	if err := report.Text(w, r.Findings); err != nil {
		return err
	}
	_, err := io.WriteString(w, tail)
	return err
}

// Text writes the removal for people.
func (r Removal) Text(w io.Writer) error {
	var b strings.Builder
	if pods := len(r.Fixed) + len(r.Released); r.Objects+r.Nodes+pods == 0 {
		b.WriteString("reroot is not installed, and has left no label or annotation.\n")
	} else {
		fmt.Fprintf(&b, "Removed %s, and reroot's labels and annotations from %s and %s.\n", report.Count(r.Objects, "object"), report.Count(r.Nodes, "node"), report.Count(pods, "pod"))
	}
	for _, part := range []struct {
		title string
		names []string
	}{
		{"These overrides were removed too:", r.Overrides},
		{"These pods were gated, and now run as written:", r.Released},
		{"These pods run on as fixed, but their replacements will not be. Use 'reroot fix' on their manifests:", r.Fixed},
		{"These are pinned to a label that is gone. Replace them before their kubelet restarts and rejects them:", r.Pinned},
	} {
		if len(part.names) > 0 {
			b.WriteString("\n" + part.title + "\n")
		}
		for _, name := range part.names {
			b.WriteString("  " + report.Printable(name) + "\n")
		}
	}
	_, err := io.WriteString(w, b.String())
	return err
}
