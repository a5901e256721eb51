// Package config sets the kubelet's root in the file from which an installer
// makes nodes, and changes no other byte.
//
// Call [Set].
package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/socket"
	"github.com/reroot-project/reroot/kubelet"
)

// A Result is a configuration with the root set.
type Result struct {
	// Format is "kubeadm", "kind", "k0sctl" or "k3s", which RKE2 shares.
	Format  string
	Text    []byte
	Changed bool
	// Findings say what the setting does not do, and what beats it.
	Findings []report.Finding
}

// A format is one installer's kind of file.
type format struct {
	name string
	// owns reports whether a document is the installer's.
	owns func(doc *object.Node) bool
	// unsafe holds the characters that do not survive the way to the kubelet's command line.
	unsafe string
	// reapplied says when the file reaches nodes that exist already, if it ever does.
	reapplied string
	set       func(e *editor, src []byte, docs []*object.Node) ([]byte, error)
}

func formats() []format {
	const shell = " \"'\\$`"
	return []format{
		{"kubeadm", isKubeadm, shell, "", (*editor).kubeadm},
		{"kind", isKind, shell, "", (*editor).kind},
		{"k0sctl", isK0sctl, shell + "%", "at the next 'k0sctl apply'", (*editor).k0sctl},
		{"k3s", isK3s, ",", "when its service next starts", (*editor).k3s},
	}
}

// An editor sets one root in one file.
type editor struct {
	file, root string
	findings   []report.Finding
}

// Set returns src, the content of the named file, with the kubelet's root set.
// For k3s and RKE2 it also reads the drop-ins beside that file.
func Set(file string, src []byte, root string) (Result, error) {
	layout, err := kubelet.ForRoot(root)
	if err != nil {
		return Result{}, err
	}
	if err := checkRoot(layout); err != nil {
		return Result{}, err
	}
	e := &editor{file: file, root: layout.Root, findings: []report.Finding{}}
	f, text, err := e.set(src)
	if err != nil {
		return Result{}, fmt.Errorf("%s: %w", file, err)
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
	return Result{f.name, text, changed, e.findings}, nil
}

// checkRoot refuses a root that no installer should be given.
func checkRoot(layout kubelet.Layout) error {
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

func (e *editor) set(src []byte) (format, []byte, error) {
	docs, err := manifest.Objects(src)
	if err != nil {
		return format{}, nil, err
	}
	for _, f := range formats() {
		if !slices.ContainsFunc(docs, f.owns) && (f.name != "k3s" || !namedForK3s(e.file, docs)) {
			continue
		}
		if i := strings.IndexAny(e.root, f.unsafe); i >= 0 || strings.ContainsFunc(e.root, func(r rune) bool { return r != ' ' && unicode.IsSpace(r) }) {
			return f, nil, report.WithHint(fmt.Errorf("%s cannot pass the root %q to the kubelet unharmed", f.name, e.root),
				"choose a root without any of %q", f.unsafe)
		}
		text, err := f.set(e, src, docs)
		return f, text, err
	}
	hint := "give a kubeadm Init or Join configuration, a kind Cluster, a k0sctl.yaml, or the config.yaml of k3s or RKE2"
	switch first := cmp.Or(append(docs, nil)...); {
	case first.Str("kind") == "KubeletConfiguration" || first.Str("kind") == "ClusterConfig":
		hint = "the root is a flag, and a " + first.Str("kind") + " has no field for it; " + hint
	case first.Str("kind") != "":
		hint += "; for an add-on's manifest, use 'reroot fix'"
	}
	return format{}, nil, report.WithHint(errors.New("this is no configuration that sets a kubelet's root"), "%s", hint)
}

func (e *editor) say(severity report.Severity, rule report.Rule, message, fix string) {
	f := report.Finding{Rule: rule, Severity: severity, Message: message, Remedy: fix, File: e.file}
	if !slices.Contains(e.findings, f) {
		e.findings = append(e.findings, f)
	}
}

// leftByReset says that the installer's own clean-up knows only the default root.
func (e *editor) leftByReset(reset string) {
	if e.root == kubelet.DefaultRoot {
		return
	}
	e.say(report.Note, report.RuleResetLeavesRoot,
		fmt.Sprintf("%s will leave %s behind with its volumes still mounted, and deleting it then destroys their data", reset, e.root),
		"drain the node before a reset, and run 'reroot doctor' before deleting anything\n"+
			"to change only the disk, leave this file alone and run 'reroot move --data DIR' on the node: resets and add-ons then work as published")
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

// isRootFlag reports whether name is the kubelet's flag, which it also takes with "_".
func isRootFlag(name string) bool { return name == "root-dir" || name == "root_dir" }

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
