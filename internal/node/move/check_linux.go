package move

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/distro"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/socket"
)

func (p *planner) refuse(rule report.Rule, message string, remedy ...string) {
	p.tell(report.Error, rule, message, remedy...)
}

// A check adds findings. If none is an error, its statement holds.
type check struct {
	needed    bool
	statement string
	run       func(context.Context) error
}

// check completes the journal, and reports all that stands in its way.
func (p *planner) check(ctx context.Context) error {
	j := p.j
	if p.unknown != nil {
		p.refuseToEdit(p.unknown)
	}
	err := p.runChecks(ctx,
		check{!j.stays(), "the directories are apart, and the new name is free to use", p.checkPlaces},
		check{len(j.Others) > 0, "the runtime's data and the logs can live where they are to go", p.checkOthers},
		p.serviceCheck(),
		check{true, "no other mount is in the way", p.checkMounts})
	if err != nil {
		return err
	}
	// Without sound places the rest would measure the wrong things.
	sound := !report.Broken(p.result.Findings)
	if sound && j.renames() {
		p.planSettings()
	}
	return p.lastChecks(ctx, sound,
		check{sound, "nothing at the target would be replaced or hidden", func(ctx context.Context) error {
			var err error
			if !j.stays() {
				err = errors.Join(p.planCopies(ctx), p.planRegistry(ctx), p.planUnits(), p.planSignpost())
			}
			return errors.Join(err, p.planOthersFiles(), p.inherit())
		}},
		check{j.renames(), "every socket's path fits under the new name", p.checkSockets})
}

func (p *planner) serviceCheck() check {
	return check{p.in != nil, "systemd runs the kubelet through " + p.j.Service + ", and the disks are mounted", p.checkService}
}

// lastChecks runs these checks, and then those that every move needs once its journal is complete.
func (p *planner) lastChecks(ctx context.Context, sound bool, first ...check) error {
	err := p.runChecks(ctx, append(first,
		check{sound, "the copy fits", p.checkSpace},
		check{sound && len(p.j.Others) > 0, "nothing else writes to what is copied", p.checkOpeners},
		check{sound, "every file can be written", p.checkFiles},
		check{true, "no stranded data, CSI volume, CSI plugin or pod is in the way", p.checkObstacles})...)
	if err == nil && !report.Broken(p.result.Findings) {
		p.notes()
	}
	return err
}

// refuseLeftovers keeps a move from building on units that have outlived their use, which it could bring back to life.
func (p *planner) refuseLeftovers() (refused bool) {
	for _, b := range p.binds {
		if b.Leftover != "" {
			p.refuse(report.RuleLeftoverBind, "an earlier move's units for "+b.Path+" are left, though "+b.Leftover, binds.UnbindFirst)
			refused = true
		}
	}
	return refused
}

func (p *planner) runChecks(ctx context.Context, checks ...check) error {
	for _, c := range checks {
		if !c.needed {
			continue
		}
		before := len(p.result.Findings)
		if err := c.run(ctx); err != nil {
			return err
		}
		if !report.Broken(p.result.Findings[before:]) {
			p.result.Checks = append(p.result.Checks, c.statement)
		}
	}
	return nil
}

func (p *planner) checkService(ctx context.Context) error {
	j := p.j
	switch {
	case len(p.in.Rivals) > 0:
		p.refuse(report.RuleInstaller, fmt.Sprintf("%s or %s could start the kubelet", j.Service, strings.Join(p.in.Rivals, " or ")), "Enable the one that this node uses, and no other.")
	case p.in.Confined:
		p.refuse(report.RuleInstaller, "this is a strictly confined snap, whose kubelet does not see the node's directories", "Use the classic MicroK8s snap, or put all of /var/snap on the other disk.")
	}
	shown, err := p.Systemctl(ctx, "show", "--property=ActiveState,Job", j.Service)
	if err != nil {
		return err
	}
	// Between two tries a service is inactive, with a job that waits for the bind's set-up.
	is := func(state string) bool { return slices.Contains(strings.Fields(shown), state) }
	j.Active = !is("Job=") || !is("ActiveState=inactive") && (!is("ActiveState=failed") || p.signposted)
	if len(j.Probes) > 0 && !j.Active {
		p.refuse(report.RuleInstaller, "a kubelet runs, but "+j.Service+" did not start it", "Stop that kubelet and start the service.")
	}
	if j.Drain && len(j.Probes) == 0 {
		p.refuse(report.RuleInstaller, "no kubelet runs to end evicted pods", "Start it, or leave out --drain.")
	}

	// Without its disk, a root looks empty and a target looks like the disk beneath.
	var dirs []string
	for _, l := range j.everyLeg() {
		for _, dir := range []string{l.From.Path, l.From.Data, l.To.Path, l.To.Data} {
			for ; dir != "/" && !slices.Contains(dirs, dir); dir = path.Dir(dir) {
				dirs = append(dirs, dir)
			}
		}
	}
	// systemd learns of a new line of fstab only when it is reloaded.
	atBoot, err := distro.BootMounts("", j.Service, p.v.Resolve)
	if err != nil {
		return err
	}
	for _, dir := range dirs {
		unit := host.MountUnitName(dir)
		if len(unit) > 255 {
			continue // systemd has no such unit
		}
		source, err := p.Systemctl(ctx, "show", "--property=FragmentPath", "--", unit)
		if err != nil {
			return err
		}
		_, mounted := p.v.At(dir)
		known, listed := source != "FragmentPath=", slices.ContainsFunc(atBoot, func(m distro.BootMount) bool { return m.Point == dir })
		switch {
		case known && !mounted:
			p.refuse(report.RuleMounts, dir+" should be mounted, and is not", "Run 'systemctl start "+report.ShellWord(unit)+"'.")
		case listed && !mounted:
			p.refuse(report.RuleMounts, dir+" should be mounted, and is not", "Run 'mount "+report.ShellWord(dir)+"'.")
		case !known && !listed && slices.ContainsFunc(j.everyLeg(), func(l *leg) bool { return l.To.Disk == dir }):
			p.tell(report.Warning, report.RuleMounts, "nothing mounts "+dir+" at boot, and the kubelet will not start without it", "Add the disk to /etc/fstab.")
		}
	}
	return nil
}

// checkMounts finds mounts that are not the pods', and so not ours to take away.
func (p *planner) checkMounts(context.Context) error {
	j, old, linked := p.j, p.v.Locate(p.j.From.Data), maps.Collect(p.linkedDirs())
	if p.checkOthersMounts(); j.stays() {
		return nil
	}
	// What a real change of root leaves alone may have mounts.
	stays := func(rest string) bool {
		name, _, _ := strings.Cut(rest, "/")
		return j.renames() && !j.From.Bound && j.foreign(name)
	}
	for _, m := range p.v.All {
		rest, underName := strings.CutPrefix(m.Point, p.from.Real+"/")
		if !underName {
			rest, underName = strings.CutPrefix(m.Point, j.From.Data+"/")
		}
		view := m.Shows().Within(old) && (m.Shows() == old || !stays(strings.TrimPrefix(m.Root, strings.TrimSuffix(old.Path, "/")+"/")))
		for name, target := range linked {
			if below, under := strings.CutPrefix(m.Point, target+"/"); under {
				rest, underName = name+"/"+below, true
			}
		}
		problem := ""
		switch volume := strings.HasPrefix(rest, "pods/") || strings.HasPrefix(rest, "plugins/"); {
		case underName && j.Quiet && !volume && !stays(rest) && (rest != binds.Registry || j.From.Cover == "" && !j.Adopts):
			problem = "a mount inside the root, and no copy crosses one"
		case underName:
		case m.Point == j.To.Path && j.Quiet && p.from.Kind == host.Directory && j.To.Bound && !j.renames():
			problem = "bound onto itself, and cannot be renamed"
		case m.Point == p.from.Real || m.Point == j.From.Data || m.Point == j.To.Path || m.Point == j.To.Data:
		case j.copies() && view:
			problem = "another view of the root, which would go on showing the old copy"
		case j.To.Bound && p.to.Kind != host.Bind && host.Within(m.Point, j.To.Path) || j.copies() && host.Within(m.Point, j.To.Data):
			problem = "a mount inside the target"
		}
		if problem != "" {
			p.refuseMount(m, problem)
		}
	}
	for name, target := range p.linkedDirs() {
		if j.Quiet && !isDir(target) {
			p.refuseDangling(path.Join(j.From.Data, name), target)
		}
	}
	return nil
}

func (p *planner) refuseDangling(link, target string) {
	p.refuse(report.RuleMounts, link+" is a link to "+target+", which is no directory", "Mount the disk that it is on.")
}

// refuseMount names each mount point once.
func (p *planner) refuseMount(m host.Mount, problem string) {
	lead := m.Point + " is "
	if !slices.ContainsFunc(p.result.Findings, func(f report.Finding) bool { return f.Rule == report.RuleMounts && strings.HasPrefix(f.Message, lead) }) {
		p.refuse(report.RuleMounts, lead+problem, "Unmount it first, and take it out of /etc/fstab. If 'reroot link' made it, run 'reroot link --remove --apply'.")
	}
}

// checkFiles finds now what would fail a move and its rollback alike.
func (p *planner) checkFiles(context.Context) error {
	j := p.j
	files := slices.Concat(j.Units, j.Settings)
	if j.chores == nil {
		files = append(append(files, j.holdFiles()...), file{Path: p.journalPath})
	}
	// These stand for what is made or renamed in a directory.
	for _, dir := range j.changedDirs() {
		files = append(files, file{Path: path.Join(dir, markName)})
	}
	return p.refuseUnwritable(files)
}

// changedDirs returns the directories in which the move makes or renames entries.
func (j *journal) changedDirs() (dirs []string) {
	for _, l := range j.everyLeg() {
		if l.To.Bound && (l.Aside != "" || !exists(l.To.Path)) {
			dirs = append(dirs, path.Dir(l.To.Path))
		}
		if len(l.Copies) > 0 || l.To.Cover != "" {
			dirs = append(dirs, l.To.Data)
		}
	}
	for _, f := range j.Signposts {
		dirs = append(dirs, path.Dir(f.Path))
	}
	return dirs
}

func (m *mover) refuseUnwritable(files []file) error {
	v, err := m.View()
	if err != nil {
		return err
	}
	for _, f := range files {
		if err := f.checkWritable(v); err != nil {
			m.tell(report.Error, report.RuleReadOnly, fmt.Sprintf("%s cannot be changed: %v", strings.TrimSuffix(f.Path, "/"+markName), err),
				"Make it writable, and keep it so until the move is finished.")
		}
	}
	return nil
}

func (p *planner) checkSockets(ctx context.Context) error {
	old := p.j.From.Data
	registered, errRegistry := p.v.Sockets(ctx, path.Join(old, binds.Registry))
	own, errOwn := p.v.Sockets(ctx, old+"/plugins")
	for _, now := range slices.Concat(registered, own, []string{old + "/pod-resources/kubelet.sock"}) {
		entry := strings.TrimPrefix(now, old)
		if name := path.Join(p.j.To.Root, entry); len(name) > socket.MaxPath {
			p.refuse(report.RuleSocketLength, fmt.Sprintf("%s would have %d bytes, and a socket's path may have %d", name, len(name), socket.MaxPath),
				"Choose a shorter --root. --data may be of any length.")
		}
	}
	return errors.Join(errRegistry, errOwn)
}

func (p *planner) checkObstacles(ctx context.Context) error {
	findings, err := p.lookAhead(ctx, p.j, p.j.Drain && p.in != nil)
	p.result.Findings = append(p.result.Findings, findings...)
	return err
}
