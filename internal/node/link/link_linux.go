package link

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/reroot-project/reroot/internal/node/detect"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// Run plans the aliases on a node, and with Options.Apply makes or removes
// them. It changes nothing unless the whole plan can be carried out.
func Run(ctx context.Context, h host.Host, o Options) (Result, error) {
	r, err := plan(ctx, h, o)
	if err == nil && o.Apply && r.Pending {
		r.Changed, r.Pending = true, false
		err = apply(h, r.Aliases)
	}
	if errors.Is(err, fs.ErrPermission) {
		err = report.WithHint(err, "run this as root")
	}
	return r, err
}

type planner struct {
	*host.View
	layout   kubelet.Layout
	findings []report.Finding
}

func plan(ctx context.Context, h host.Host, o Options) (Result, error) {
	names, err := entries(o.Dirs)
	if err != nil {
		return Result{}, err
	}
	p := planner{findings: []report.Finding{}}
	if p.View, err = h.Inspect(); err != nil {
		return Result{}, err
	}
	if err := p.findLayout(ctx, o); err != nil {
		return Result{}, err
	}
	if o.Remove && len(o.Dirs) == 0 {
		if place, _ := p.Describe(path.Join(kubelet.DefaultRoot, cpuState)); place.Kind == host.Link {
			names = append(names, cpuState)
		}
	}
	r := Result{Version: report.Version}
	for _, name := range names {
		decide := p.creation
		if o.Remove {
			decide = p.removal
		}
		a, err := decide(Alias{Path: path.Join(kubelet.DefaultRoot, name), Target: p.layout.Path(name), Action: None})
		if err != nil {
			return Result{}, err
		}
		r.Aliases, r.Pending = append(r.Aliases, a), r.Pending || a.Action != None
	}
	r.Findings = p.findings
	return r, nil
}

func (p *planner) findLayout(ctx context.Context, o Options) error {
	layout, given := o.Layout, o.Layout.Root != ""
	switch found, err := detect.Node(ctx, p.Dir); {
	case given && found.Running && found.Layout.Root != layout.Root:
		return report.WithHint(fmt.Errorf("the running kubelet's root is %s, not %s", found.Layout.Root, layout.Root),
			"leave out --root and --distro")
	case !given && err != nil && !o.Remove:
		return report.WithHint(err, "before the kubelet is installed, give --root or --distro")
	case !given:
		layout = found.Layout
	}
	// A kubelet in a mount namespace of its own calls the socket by the standard
	// name, wherever the node has it. The file on the node is what plugins dial.
	candidates := []string{layout.DevicePluginDir, path.Join(layout.Root, devicePlugins)}
	for _, preset := range kubelet.Presets() {
		candidates = append(candidates, preset.Layout.DevicePluginDir)
	}
	if i := slices.IndexFunc(candidates, p.served); i >= 0 {
		layout.DevicePluginDir = candidates[i]
	}
	p.layout = layout
	return nil
}

// served reports whether the kubelet listens in dir.
func (p *planner) served(dir string) bool { return p.Listening(dir + "/kubelet.sock") }

func (p *planner) say(severity report.Severity, rule report.Rule, message, remedy string) {
	p.findings = append(p.findings, report.Finding{Rule: rule, Severity: severity, Message: message, Remedy: remedy})
}

func (p *planner) creation(a Alias) (Alias, error) {
	place, err := p.Describe(a.Path)
	switch {
	case err != nil:
		return a, err
	case a.Path == a.Target && place.Kind != host.Link:
		a.Target, a.Reason = "", "the kubelet keeps it there, so no alias is needed"
		return a, nil
	case p.Same(a.Path, a.Target):
		if a.Path == a.Target {
			a.Target = place.Real
		}
		a.Reason = "leads to " + a.Target + " already"
		return a, nil
	case p.served(a.Path):
		return a, report.WithHint(fmt.Errorf("a kubelet listens in %s, which a link to %s would cut off", a.Path, a.Target), "see 'reroot detect'")
	}
	switch _, mounted := p.At(place.Real); {
	case place.Kind == host.Link:
		a.Reason = "in place of a link to " + place.Real
	case place.Kind == host.File:
		return a, report.WithHint(fmt.Errorf("%s is a file", a.Path), "move it away first")
	case mounted:
		return a, report.WithHint(fmt.Errorf("something else is mounted at %s", a.Path), "unmount it, and take it out of fstab or its unit")
	case place.Kind == host.Directory:
		if below := p.Below(place.Real); below != nil {
			return a, report.WithHint(fmt.Errorf("something is mounted at %s", report.Printable(below[0].Point)), "unmount it, and take it out of fstab or its unit")
		}
		if a.inTheWay, err = p.leavings(place.Real); err != nil {
			return a, err
		}
		a.Reason = "in place of a directory that holds no data"
		p.say(report.Note, report.RuleRestartPods, "pods that mount "+a.Path+" now keep the old directory", "restart them once the link is made")
	}
	parent, err := p.Resolve(kubelet.DefaultRoot)
	if err != nil {
		return a, err
	}
	if p.Holding(parent).Type == "tmpfs" {
		p.say(report.Warning, report.RuleLinkInMemory, a.Path+" is held in memory, so a reboot removes the link", "run 'reroot link --apply' at each boot")
	}
	if path.Base(a.Path) == cpuState {
		// It is read through /proc/1/root, where an absolute link would lead into the reader's own container.
		if a.Target, err = filepath.Rel(parent, a.Target); err != nil {
			return a, err
		}
	} else if !p.served(a.Target) {
		p.say(report.Note, report.RuleNoKubelet, "no kubelet listens in "+a.Target+" yet", "")
	}
	a.Action = Create
	return a, nil
}

// leavings returns the directory real and, before it, all that it holds: the
// sockets that plugins left, and the directories that a runtime made for pods
// that mount a path which was not there. Anything else may be data, and is refused.
func (p *planner) leavings(real string) ([]string, error) {
	files, err := os.ReadDir(p.Local(real))
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, file := range files {
		inner := []string{path.Join(real, file.Name())}
		if file.IsDir() {
			if inner, err = p.leavings(inner[0]); err != nil {
				return nil, err
			}
		} else if file.Type() != fs.ModeSocket {
			return nil, report.WithHint(fmt.Errorf("%s is a directory that holds %q", report.Printable(real), file.Name()),
				"move that away first; only sockets and empty directories are removed for you")
		}
		paths = append(paths, inner...)
	}
	return append(paths, real), nil
}

func (p *planner) removal(a Alias) (Alias, error) {
	parent, err := p.Resolve(kubelet.DefaultRoot)
	if err != nil {
		return a, err
	}
	name := path.Base(a.Path)
	target, err := os.Readlink(p.Local(path.Join(parent, name)))
	switch {
	case errors.Is(err, fs.ErrPermission):
		return a, err
	case err != nil:
		a.Target, a.Reason = "", "is no link"
	case path.IsAbs(target) == (name == cpuState) || path.Base(target) != name || p.layout.Root != kubelet.DefaultRoot && p.Same(kubelet.DefaultRoot, p.layout.Root):
		a.Target, a.Reason = target, "is a link that reroot would not have made, and stays"
	default:
		if a.Target == a.Path && p.served(a.Path) {
			p.say(report.Warning, report.RuleRestartKubelet, "the kubelet may itself be using "+a.Path, "restart it once the link is gone")
		}
		a.Target, a.Action = target, Remove
	}
	return a, nil
}

func apply(h host.Host, aliases []Alias) error {
	for _, a := range aliases {
		if a.Action == Remove {
			a.inTheWay = []string{a.Path}
		}
		for _, old := range a.inTheWay {
			if err := h.Remove(old); err != nil {
				return err
			}
		}
		if a.Action != Create {
			continue
		}
		if err := h.MkdirAll(kubelet.DefaultRoot, 0o755); err != nil {
			return err
		}
		if err := h.Symlink(a.Target, a.Path); err != nil {
			return err
		}
	}
	return nil
}
