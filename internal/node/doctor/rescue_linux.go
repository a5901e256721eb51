package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// Rescue copies all stranded data into the directory to, an absolute path, and
// writes its progress to log. A volume that fails does not stop the others.
func Rescue(ctx context.Context, o Options, to string, log io.Writer) (Rescued, error) {
	n, err := open(ctx, o)
	if err != nil {
		return Rescued{}, err
	}
	if n.unknown != nil && len(n.stranded) == 0 {
		return Rescued{}, n.unknown
	}
	r := Rescued{report.Version, []Copy{}, append([]report.Finding{}, n.unseen()...), to}
	if len(n.stranded) == 0 {
		return r, nil
	}
	warnings, err := n.checkTarget(to, n.stranded)
	if err != nil {
		return Rescued{}, err
	}
	r.Findings = append(r.Findings, warnings...)
	if err := n.MkdirAll(to, 0o700); err != nil {
		return Rescued{}, withHint(err)
	}
	for _, data := range n.stranded {
		c, err := n.rescue(ctx, data, to, host.Progress(log, "copying "+report.Printable(subject(data.Volume)), data.Bytes))
		if ctx.Err() != nil {
			return Rescued{}, fmt.Errorf("interrupted; %s is not whole, and the originals are unchanged", c.To)
		}
		if r.Copies = append(r.Copies, c); err == nil {
			continue
		}
		f := report.Finding{Rule: report.RuleRescueFailed, Severity: report.Error, Subject: subject(data.Volume), Message: err.Error()}
		f.Effect, f.Remedy = c.To+" is not whole", "keep the original, and rescue again to another disk"
		if _, differs := errors.AsType[*host.MismatchError](err); differs {
			f.Rule, f.Effect = report.RuleRescueUnverified, "the pod has probably written since; "+c.To+" holds each file as it was read"
			f.Remedy = "keep this copy, stop or pause what writes to the volume, and rescue again"
		}
		r.Findings = append(r.Findings, f)
	}
	return r, nil
}

// unseen says where stranded data may lie that the search has not found.
func (n *node) unseen() []report.Finding {
	findings := slices.Concat(n.gaps, n.unreadPods(), n.unknownRoot())
	// The search has seen whatever directory now stands at the root.
	for _, f := range slices.Concat(n.lostSockets(), n.bootMounts()) {
		if f.Severity == report.Error {
			findings = append(findings, notChecked("part of the kubelet's files is out of sight: "+f.Message, "see 'reroot doctor'"))
		}
	}
	return findings
}

// checkOutside refuses a directory that the kubelet may empty.
func (n *node) checkOutside(to string, found []host.Stranded) error {
	real, err := n.Resolve(to)
	if err != nil {
		return err
	}
	for dir := real; dir != "/"; dir = path.Dir(dir) {
		inside := func(root string) bool {
			return n.Same(dir, root) || n.Same(dir, root+"/pods") || n.Same(dir, root+"/plugins")
		}
		if slices.ContainsFunc(n.names, inside) || slices.ContainsFunc(found, func(s host.Stranded) bool { return !s.Hidden && n.Same(dir, s.Path) }) {
			return fmt.Errorf("%s lies in %s, which the kubelet or a reset may empty", to, dir)
		}
	}
	return nil
}

func (n *node) inMemory(p string) bool {
	real, _ := n.Resolve(p) // what cannot be resolved cannot be read either
	kind := n.Holding(real).Type
	return kind == "tmpfs" || kind == "ramfs"
}

// checkTarget refuses a place where the copies would not fit, or not be safe.
func (n *node) checkTarget(to string, found []host.Stranded) ([]report.Finding, error) {
	place, err := n.Describe(to)
	if err != nil {
		return nil, err
	} else if place.Kind == host.File {
		return nil, report.WithHint(fmt.Errorf("%s is a file", to), "give --to a directory")
	}
	if err := n.checkOutside(to, found); err != nil {
		return nil, report.WithHint(err, "give --to a directory outside the kubelet's")
	}
	var need host.Usage
	for _, data := range found {
		need = need.Plus(data.Usage)
	}
	if err := n.CheckSpace(to, need); err != nil {
		return nil, report.WithHint(err, "give --to a directory on a larger disk; nothing was written")
	}
	if n.inMemory(to) {
		return []report.Finding{{
			Rule: report.RuleRescueInMemory, Severity: report.Warning,
			Message: to + " is held in memory, and a reboot empties it", Remedy: "rescue again, to a directory on a disk, before removing any original",
		}}, nil
	}
	return nil, nil
}

func (n *node) rescue(ctx context.Context, data host.Stranded, to string, progress func(int64)) (Copy, error) {
	final, err := n.nextName(to, data.Volume)
	c := Copy{Stranded: data, To: final + unfinished}
	if err != nil {
		return c, err
	}
	// A pod's set-ID programs and devices come along, so only root may reach them.
	if err := n.MkdirAll(path.Dir(final), 0o700); err != nil {
		return c, err
	}
	if err := n.writeRecord(final, data); err != nil {
		return c, err
	}
	if err := n.Rescue(ctx, data, c.To, progress); err != nil {
		return c, err
	}
	if err := n.Rename(c.To, final); err != nil {
		return c, err
	}
	c.To, c.Verified = final, true
	return c, nil
}
