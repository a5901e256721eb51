package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// This file checks where a tree is to go. Each refuse function reports whether it has.

func (p *planner) checkPlaces(context.Context) error {
	j, at := p.j, p.v.Locate
	if p.refuseNoDirectory(&j.leg) {
		return nil
	}
	if old := p.bindAt(j.To.Path); old != nil && old.Bound() && j.renames() && !j.Adopts {
		p.refuse(report.RuleTarget, fmt.Sprintf("an earlier move has bound %s onto %s, and the kubelet's files are no longer those", old.Data, j.To.Root), binds.UnbindFirst)
		return nil
	}
	if !j.Adopts && p.refuseForeignMount(&j.leg, p.to) {
		return nil
	}
	pairs := j.apart(p.to)
	if j.To.Bound && j.renames() && !j.Adopts {
		pairs = append(pairs, [2]string{j.To.Path, j.From.Data}, [2]string{j.To.Path, j.From.Path})
	}
	for name, target := range p.linkedDirs() {
		if j.copies() && target != path.Join(j.To.Data, name) {
			pairs = append(pairs, [2]string{j.To.Data, target}, [2]string{target, j.From.Data})
		}
	}
	// The kubelet would clear it out of the logs, and the runtime's data may move.
	for _, name := range p.namesBeside(&j.leg) {
		if j.copies() && host.Within(j.To.Data, name) {
			pairs = append(pairs, [2]string{j.To.Data, name})
		}
	}
	if p.refuseNested(pairs) {
		return nil
	}
	p.checkUninstall()
	switch system := p.v.Holding(j.To.Data); {
	case j.To.Root != defaultRoot && j.renames() && !j.copies() && at(p.standard.Real) == at(j.To.Data) && (j.To.Bound || j.From.Cover == ""):
		p.refuse(report.RuleTarget, defaultRoot+" would be a second name for the root, where stock CSI drivers register and then strand data",
			"Give --data another directory, or keep "+defaultRoot+" as the root.")
	case p.refuseDisk(&j.leg):
	case j.renames() && !j.To.Bound && !system.Shared:
		p.tell(report.Warning, report.RuleMounts, system.Point+" is not a shared mount, so the kubelet will bind its root onto itself")
	}
	return nil
}

// checkUninstall refuses a root under which an uninstall script would empty the volumes.
func (p *planner) checkUninstall() {
	j := p.j
	if p.in == nil {
		return
	}
	real, _ := p.v.Resolve(p.in.DataDir) // if it fails, the name alone is compared
	erased := cmp.Or(p.in.ErasedByUninstall(j.To.Root, p.in.DataDir), p.in.ErasedByUninstall(j.To.Path, real))
	if erased != nil && j.renames() {
		p.refuse(report.RuleUninstall, erased.Error(), "Choose a directory of its own, or keep "+defaultRoot+" as --root and give --data.")
		return
	}
	if !j.Quiet { // pods' mounts go on showing where the data is
		erased = cmp.Or(erased, p.in.ErasedByUninstall(j.To.Data, real))
	}
	if erased != nil {
		p.tell(report.Warning, report.RuleUninstall, erased.Error(), "Give --root "+defaultRoot+", and --data a directory outside that one.")
	}
}

func (p *planner) refuseNoDirectory(l *leg) bool {
	for _, name := range []string{l.To.Root, l.To.Data} {
		if info, err := os.Stat(name); err == nil && !info.IsDir() || errors.Is(err, unix.ENOTDIR) {
			p.refuse(report.RuleTarget, name+" is not a directory, or lies under a file", "Choose a directory that is empty or does not exist yet.")
			return true
		}
	}
	return false
}

// refuseForeignMount is given what stands at the new name.
func (p *planner) refuseForeignMount(l *leg, at host.Place) bool {
	foreign := l.To.Bound && (at.Kind == host.Bind || at.Kind == host.Disk) && (!l.From.Bound || l.renames())
	if foreign {
		p.refuse(report.RuleTarget, fmt.Sprintf("%s is a mount of %s that reroot did not make for %s", l.To.Root, at.Source, l.Holds.Words()),
			"Take it out of /etc/fstab or its unit, and unmount it once nothing uses it.",
			"For a bind, run 'mount --make-rprivate' on it first, so that the source's mounts stay.")
	}
	return foreign
}

// apart returns the pairs of directories that must not lie in each other, given what stands at the new name.
func (l *leg) apart(at host.Place) [][2]string {
	pairs := [][2]string{{l.To.Data, path.Dir(journalPath)}, {l.To.Path, path.Dir(journalPath)}}
	if l.copies() {
		pairs = append(pairs, [2]string{l.To.Data, l.From.Data})
	}
	if l.To.Bound && at.Kind != host.Bind {
		pairs = append(pairs, [2]string{l.To.Data, l.To.Path})
	}
	return pairs
}

func (p *planner) refuseNested(pairs [][2]string) bool {
	// Links and binds can hide a nesting from the names, and a disk from the places.
	nested := func(a, b string) bool { return host.Within(a, b) || p.v.Locate(a).Within(p.v.Locate(b)) }
	for _, pair := range pairs {
		if nested(pair[1], pair[0]) {
			pair[0], pair[1] = pair[1], pair[0]
		}
		if pair[0] == pair[1] {
			p.refuse(report.RuleTarget, pair[0]+" would have two uses", "Choose a directory of its own for each.")
			return true
		} else if nested(pair[0], pair[1]) {
			p.refuse(report.RuleTarget, pair[0]+" lies inside "+pair[1], "Choose a directory outside it.")
			return true
		}
	}
	return false
}

func (p *planner) refuseDisk(l *leg) bool {
	switch system := p.v.Holding(l.To.Data); {
	case l.copies() && (system.Type == "tmpfs" || system.Type == "ramfs"):
		p.refuse(report.RuleTarget, l.To.Data+" is in memory, so a reboot would empty it", "Choose a directory on a disk.")
	case l.copies() && errors.Is(unix.Access(system.Point, unix.W_OK), unix.EROFS):
		p.refuse(report.RuleTarget, system.Point+" is read-only", "Mount it for writing, or choose another disk.")
	default:
		return false
	}
	return true
}

func (p *planner) refuseAside(l *leg) {
	if exists(l.Aside) {
		p.refuse(report.RuleTarget, l.Aside+" is in the way", "An earlier move left it, and may have kept files there. Delete it once nothing uses it or links to it.")
	}
}

func (p *planner) refuseFilled(dir string, names []string) {
	p.refuse(report.RuleTarget, fmt.Sprintf("%s is not empty: it holds %s", dir, few(names)), "Choose a directory that is empty or does not exist yet.")
}
