package distro

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/socket"
	"github.com/reroot-project/reroot/kubelet"
)

// A Config is a configuration with the root set.
type Config struct {
	// Format is "kubeadm", "kind", "k0sctl" or "k3s", which RKE2 shares.
	Format  string
	Text    []byte
	Changed bool
	// Findings say what the setting does not do, and what beats it.
	Findings []report.Finding
}

// A format is one installer's kind of file.
type format struct {
	name, title string
	// owns reports whether a file with these documents is the installer's.
	owns func(file string, docs []*object.Node) bool
	// foreign returns an error for a document that shows that the
	// file only looks like the installer's, and is some other tool's.
	foreign func(doc *object.Node) error
	// reapplied says when the file reaches nodes that exist already, if it ever does.
	reapplied string
	set       func(e *configEditor, src []byte, docs []*object.Node) ([]byte, error)
}

func anyDocument(is func(*object.Node) bool) func(string, []*object.Node) bool {
	return func(_ string, docs []*object.Node) bool { return slices.ContainsFunc(docs, is) }
}

// lookalike refuses another tool's file, in which the edit would do nothing or harm.
func (f *format) lookalike(docs []*object.Node) error {
	for _, doc := range docs {
		if err := f.foreign(doc); err != nil {
			return report.WithHint(fmt.Errorf("this only looks like %s: %w", f.title, err),
				"give the kubelet its --root-dir in the way that the tool which reads this file has; on a node that has run, use 'reroot move'")
		}
	}
	return nil
}

// notFor returns the error for a document that an installer does not read.
func notFor(installer string, doc *object.Node) error {
	what := "this document"
	if kind := doc.Str("kind"); kind != "" {
		what = strings.TrimSuffix("the "+kind+" of "+doc.Str("apiVersion"), " of ")
	}
	return fault(doc, "%s is nothing that %s reads", what, installer)
}

// A configEditor sets one root in one file.
type configEditor struct {
	file, root string
	findings   []report.Finding
}

// Configure returns src, the content of the named file from which an installer
// makes nodes, with the kubelet's root set and no other byte changed. It also
// reads the drop-ins beside that file, if the installer has any.
func Configure(file string, src []byte, root string) (Config, error) {
	layout, err := kubelet.ForRoot(root)
	if err != nil {
		return Config{}, err
	}
	if err := cmp.Or(CheckDir("the root", layout.Root), checkNewRoot(layout)); err != nil {
		return Config{}, err
	}
	e := &configEditor{file: file, root: layout.Root, findings: []report.Finding{}}
	f, text, err := e.set(src)
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", file, err)
	}
	changed := !bytes.Equal(src, text)
	if changed {
		severity, when := report.Note, "if it is given this file"
		if f.reapplied != "" {
			severity, when = report.Warning, f.reapplied
		}
		e.say(severity, report.RuleNewNodesOnly, "this is for nodes not yet made: one that has run changes its root "+when+", and leaves its pods and volumes behind",
			"on such a node, run 'reroot move' first")
	}
	return Config{f.name, text, changed, e.findings}, nil
}

// checkNewRoot refuses a poor choice of root. With no node to look at, it goes by the name.
func checkNewRoot(layout kubelet.Layout) error {
	if name := layout.PodResourcesSocket(); len(name) > socket.MaxPath {
		return report.WithHint(fmt.Errorf("the kubelet could not start: its socket %s would have %d bytes, and at most %d fit", name, len(name), socket.MaxPath),
			"choose a shorter root")
	}
	const shared = "/bin /boot /dev /etc /home /lib /mnt /opt /proc /root /run /sbin /srv /sys /tmp /usr /usr/local /var /var/lib /var/log /var/lib/k0s /var/lib/rancher"
	if slices.Contains(strings.Fields(shared), layout.Root) {
		return report.WithHint(fmt.Errorf("%s holds other programs' files, and a reset may delete all that is in the kubelet's root", layout.Root),
			"give it a directory of its own, such as /data/kubelet")
	}
	return nil
}

func (e *configEditor) set(src []byte) (*format, []byte, error) {
	docs, err := manifest.Objects(src)
	if err != nil {
		return nil, nil, err
	}
	var titles []string
	for _, d := range distributions {
		switch f := d.format(); {
		case f == nil:
		case f.owns(e.file, docs):
			if err := f.lookalike(docs); err != nil {
				return nil, nil, err
			}
			text, err := f.set(e, src, docs)
			return f, text, err
		case !slices.Contains(titles, f.title):
			titles = append(titles, f.title)
		}
	}
	hint := "give " + strings.Join(titles, ", or ")
	switch first := cmp.Or(append(docs, nil)...); {
	case first.Str("kind") == "KubeletConfiguration" || first.Str("kind") == "ClusterConfig":
		hint = "the root is a flag, and a " + first.Str("kind") + " has no field for it; " + hint
	case first.Str("kind") != "":
		hint += "; for an add-on's manifest, use 'reroot fix'"
	}
	return nil, nil, report.WithHint(errors.New("this is no configuration that sets a kubelet's root"), "%s", hint)
}

func (e *configEditor) say(severity report.Severity, rule report.Rule, message, remedy string) {
	f := report.Finding{Rule: rule, Severity: severity, Message: message, Remedy: remedy, File: e.file}
	if !slices.Contains(e.findings, f) {
		e.findings = append(e.findings, f)
	}
}

// leftByReset says that the installer's own clean-up knows only the default root.
func (e *configEditor) leftByReset(reset string) {
	if e.root == kubelet.DefaultRoot {
		return
	}
	e.say(report.Note, report.RuleResetLeavesRoot,
		fmt.Sprintf("%s will leave %s behind with its volumes still mounted, and deleting it then destroys their data", reset, e.root),
		"drain the node before a reset, and run 'reroot doctor' before deleting anything\n"+
			"to change only the disk, leave this file alone and run 'reroot move --data DIR' on the node: resets and add-ons then work as published")
}

// editEach makes several edits in turn to each wanted document, so that each sees the last one's result.
func editEach(src []byte, wanted func(*object.Node) bool, edits ...func(*object.Node) ([]object.Op, error)) (_ []byte, err error) {
	for _, edit := range edits {
		src, err = manifest.Edit(src, func(doc *object.Node) ([]object.Op, error) {
			if !wanted(doc) {
				return nil, nil
			}
			return edit(doc)
		})
		if err != nil {
			return nil, err
		}
	}
	return src, nil
}

// fault returns an error about a place in the file.
func fault(at *object.Node, format string, args ...any) error {
	return &object.SyntaxError{Line: at.Line, Column: at.Column, Cause: fmt.Sprintf(format, args...)}
}

// expect fails unless each step of path is absent, null or a map, and the last of this kind.
func expect(doc *object.Node, path object.Path, kind object.Kind) error {
	for i := range path {
		want, n := object.Map, doc.Get(path[:i+1]...)
		if i == len(path)-1 {
			want = kind
		} else if n.Is(object.List) && n.Index(path[i+1]) >= 0 {
			continue
		}
		if n != nil && !n.Is(object.Null) && !n.Is(want) {
			return fault(n, "%s must be a %s", path[i], map[object.Kind]string{object.Map: "map", object.List: "list"}[want])
		}
	}
	return nil
}

// setString returns the edit that gives path this value, if it needs one.
func setString(doc *object.Node, path object.Path, value string) []object.Op {
	if n := doc.Get(path...); n.Is(object.String) && n.Text == value {
		return nil
	}
	return []object.Op{object.Set(doc, path, object.NewString(value))}
}

// appendLines adds lines to the end of a YAML text, in its encoding and with its line ends.
func appendLines(src []byte, lines ...string) []byte {
	encoding := manifest.NewReader(bytes.NewReader(src)).Encoding
	end := "\n"
	if bytes.Contains(src, encoding.Encode([]byte("\r\n"))) {
		end = "\r\n"
	}
	if len(src) > len(encoding.Mark()) && !bytes.HasSuffix(src, encoding.Encode([]byte("\n"))) {
		lines = append([]string{""}, lines...)
	}
	return slices.Concat(src, encoding.Encode([]byte(strings.Join(append(lines, ""), end))))
}
