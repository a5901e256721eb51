package move

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/reroot-project/reroot/internal/host"
	"github.com/reroot-project/reroot/internal/installer"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/internal/socket"
)

const (
	ruleTarget = "target"
	ruleMounts = "mounts"
	ruleStops  = "stops"
)

func (p *planner) refuse(rule, message string, mend ...string) {
	p.tell(report.Error, rule, message, mend...)
}

// A check adds findings. If none is an error, its statement holds.
type check struct {
	needed    bool
	statement string
	run       func(context.Context) error
}

// check completes the journal, and reports all that stands in its way.
func (p *planner) check(ctx context.Context, unknown error) error {
	j := p.j
	if unknown != nil {
		p.refuseToEdit(unknown)
	}
	err := p.runChecks(ctx,
		check{true, "the directories are apart, and the new name is free to use", p.checkPlaces},
		check{unknown == nil, "systemd runs the kubelet through " + j.Service + ", and the disks are mounted", p.checkService},
		check{true, "no other mount is in the way", p.checkMounts})
	if err != nil {
		return err
	}
	// Without sound places the rest would measure the wrong things.
	sound := !report.Broken(p.result.Findings)
	if sound {
		p.planSettings()
	}
	err = p.runChecks(ctx,
		check{sound, "nothing at the target would be replaced or hidden", func(ctx context.Context) error { return errors.Join(p.planCopies(ctx), p.planUnits()) }},
		check{sound, "the copy fits", p.checkSpace},
		check{j.renames(), "every socket's path fits under the new name", p.checkSockets},
		check{true, "no stranded data, CSI volume, CSI plugin or pod is in the way", p.checkObstacles})
	if err == nil && !report.Broken(p.result.Findings) {
		p.notes()
	}
	return err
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

func (p *planner) checkPlaces(context.Context) error {
	j, at := p.j, p.v.Locate
	for _, name := range []string{j.To.Root, j.To.Data} {
		if info, err := os.Stat(name); err == nil && !info.IsDir() || errors.Is(err, unix.ENOTDIR) {
			p.refuse(ruleTarget, name+" is not a directory, or lies under a file", "Choose a directory that is empty or does not exist yet.")
			return nil
		}
	}
	if j.To.Bound && (p.to.Kind == host.Bind || p.to.Kind == host.Disk) && (!j.From.Bound || j.renames()) {
		p.refuse(ruleTarget, fmt.Sprintf("%s is a mount of %s that reroot did not make for this root", j.To.Root, p.to.Source),
			"Take it out of /etc/fstab or its unit, and unmount it with the kubelet stopped.",
			"For a bind, run 'mount --make-rprivate' on it first, so that the source's mounts stay.")
		return nil
	}
	// Links and binds can hide a nesting from the names, and a disk from the places.
	nested := func(a, b string) bool { return host.Within(a, b) || inside(at(a), at(b)) }
	pairs := [][2]string{{j.To.Data, path.Dir(journalPath)}, {j.To.Path, path.Dir(journalPath)}}
	if j.copies() {
		pairs = append(pairs, [2]string{j.To.Data, j.From.Data})
	}
	if j.To.Bound && p.to.Kind != host.Bind {
		pairs = append(pairs, [2]string{j.To.Data, j.To.Path})
	}
	if j.To.Bound && j.renames() {
		pairs = append(pairs, [2]string{j.To.Path, j.From.Data}, [2]string{j.To.Path, j.From.Path})
	}
	for _, pair := range pairs {
		if nested(pair[1], pair[0]) {
			pair[0], pair[1] = pair[1], pair[0]
		}
		if nested(pair[0], pair[1]) {
			p.refuse(ruleTarget, pair[0]+" lies inside "+pair[1], "Choose a directory outside it.")
			return nil
		}
	}
	switch system := p.v.Holding(j.To.Data); {
	case j.To.Root != defaultRoot && j.renames() && !j.copies() && at(p.standard.Real) == at(j.To.Data):
		p.refuse(ruleTarget, defaultRoot+" would be a second name for the root, where stock CSI drivers register and then strand data",
			"Give --data another directory, or keep "+defaultRoot+" as the root.")
	case j.copies() && (system.Type == "tmpfs" || system.Type == "ramfs"):
		p.refuse(ruleTarget, j.To.Data+" is in memory, so a reboot would empty it", "Choose a directory on a disk.")
	case j.copies() && errors.Is(unix.Access(system.Point, unix.W_OK), unix.EROFS):
		p.refuse(ruleTarget, system.Point+" is read-only", "Mount it for writing, or choose another disk.")
	case j.renames() && !j.To.Bound && !system.Shared:
		p.tell(report.Warning, ruleMounts, system.Point+" is not a shared mount, so the kubelet will bind its root onto itself")
	}
	return nil
}

func (p *planner) checkService(ctx context.Context) error {
	j := p.j
	switch {
	case len(p.in.Rivals) > 0:
		p.refuse("installer", fmt.Sprintf("%s or %s could start the kubelet", j.Service, strings.Join(p.in.Rivals, " or ")), "Enable the one that this node uses, and no other.")
	case p.in.Confined:
		p.refuse("installer", "this is a strictly confined snap, whose kubelet does not see the node's directories", "Use the classic MicroK8s snap, or put all of /var/snap on the other disk.")
	}
	state, err := p.Systemctl(ctx, "show", "--property=ActiveState", j.Service)
	if err != nil {
		return err
	}
	j.Active = state != "ActiveState=inactive" && state != "ActiveState=failed"
	if len(j.Probes) > 0 && !j.Active {
		p.refuse("installer", "a kubelet runs, but "+j.Service+" did not start it", "Stop that kubelet and start the service.")
	}
	if j.Drain && len(j.Probes) == 0 {
		p.refuse("installer", "no kubelet runs to end evicted pods", "Start it, or leave out --drain.")
	}

	// Without its disk, a root looks empty and a target looks like the disk beneath.
	var dirs []string
	for _, dir := range []string{j.From.Path, j.From.Data, j.To.Path, j.To.Data} {
		for ; dir != "/" && !slices.Contains(dirs, dir); dir = path.Dir(dir) {
			dirs = append(dirs, dir)
		}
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
		switch atBoot := source != "FragmentPath="; {
		case atBoot && !mounted:
			p.refuse(ruleMounts, dir+" should be mounted, and is not", "Run 'systemctl start "+host.ShellWord(unit)+"'.")
		case !atBoot && dir == j.To.Disk:
			p.tell(report.Warning, ruleMounts, "nothing mounts "+dir+" at boot, and the kubelet will not start without it", "Add the disk to /etc/fstab.")
		}
	}
	return nil
}

// checkMounts finds mounts that are not the pods', and so not ours to take away.
func (p *planner) checkMounts(context.Context) error {
	j, old := p.j, p.v.Locate(p.j.From.Data)
	const mend = "Unmount it first, and take it out of /etc/fstab. If 'reroot link' made it, run 'reroot link --remove --apply'."
	seen := map[string]bool{}
	for _, m := range p.v.All {
		rest, underName := strings.CutPrefix(m.Point, p.from.Real+"/")
		if !underName {
			rest, underName = strings.CutPrefix(m.Point, j.From.Data+"/")
		}
		problem := ""
		switch volume := strings.HasPrefix(rest, "pods/") || strings.HasPrefix(rest, "plugins/"); {
		case underName && j.Quiet && !volume:
			problem = "a mount inside the root, and no copy crosses one"
		case underName:
		case m.Point == j.To.Path && j.Quiet && p.from.Kind == host.Directory && j.To.Bound && !j.renames():
			problem = "bound onto itself, and cannot be renamed"
		case m.Point == p.from.Real || m.Point == j.From.Data || m.Point == j.To.Path || m.Point == j.To.Data:
		case j.copies() && inside(shownBy(m), old):
			problem = "another view of the root, which would go on showing the old copy"
		case j.To.Bound && p.to.Kind != host.Bind && host.Within(m.Point, j.To.Path) || j.copies() && host.Within(m.Point, j.To.Data):
			problem = "a mount inside the target"
		}
		if problem != "" && !seen[m.Point] {
			seen[m.Point] = true
			p.refuse(ruleMounts, m.Point+" is "+problem, mend)
		}
	}
	for _, name := range []string{"pods", "plugins"} {
		dir := path.Join(j.From.Data, name)
		if target, err := os.Readlink(dir); err == nil && j.Quiet {
			p.refuse(ruleMounts, dir+" is a link to "+target+", which a copy would not follow", "Put the directory itself there first.")
		}
	}
	return nil
}

func (p *planner) checkSpace(ctx context.Context) error {
	var total host.Usage
	for _, t := range p.j.Copies {
		names, err := p.covered(t, t.From)
		if err != nil {
			return err
		}
		size, err := p.SizeOfEntries(ctx, t.From, names)
		if err != nil {
			return err
		}
		total = total.Plus(size)
	}
	err := p.CheckSpace(p.j.To.Data, total)
	if errors.Is(err, host.ErrNoSpace) {
		p.refuse("space", err.Error(), "Free some space there, choose a larger disk, or drain the node so that there is less to copy.")
		return nil
	}
	return err
}

func (p *planner) checkSockets(ctx context.Context) error {
	old := p.j.From.Data
	registered, errRegistry := p.v.Sockets(ctx, old+"/plugins_registry")
	own, errOwn := p.v.Sockets(ctx, old+"/plugins")
	for _, now := range slices.Concat(registered, own, []string{old + "/pod-resources/kubelet.sock"}) {
		entry := strings.TrimPrefix(now, old)
		if name := path.Join(p.j.To.Root, entry); len(name) > socket.MaxPath {
			p.refuse("socket-length", fmt.Sprintf("%s would have %d bytes, and a socket's path may have %d", name, len(name), socket.MaxPath),
				"Choose a shorter --root. --data may be of any length.")
		}
	}
	return errors.Join(errRegistry, errOwn)
}

func (p *planner) checkObstacles(ctx context.Context) error {
	j := p.j
	findings, err := p.machine.obstacles(ctx, j)
	if err != nil {
		return err
	}
	if j.Drain && p.in != nil {
		if findings, err = p.planDrain(ctx, j.From.Root, findings); err != nil {
			return err
		}
	}
	p.result.Findings = append(p.result.Findings, findings...)
	if !j.renames() || j.copies() {
		return nil
	}
	// A plugin that is down shows no mounts, and would come back to register in the same place.
	registry := path.Join(j.From.Root, "plugins_registry")
	names, err := p.Entries(registry)
	for _, name := range names {
		driver, registers := strings.CutSuffix(name, "-reg.sock")
		home := path.Join(j.From.Root, "plugins", driver)
		if registers && !p.v.Listening(path.Join(registry, name)) && exists(home) && !exists(home+"/dra.sock") {
			p.refuse(rulePlugin, "the plugin "+driver+" is not running, so it cannot be checked that it would see "+j.To.Root,
				"Wait until its pod runs. If the plugin is gone for good, delete "+path.Join(registry, name)+".")
		}
	}
	return err
}

// notes says what else the move means for the node.
func (p *planner) notes() {
	j := p.j
	if p.in.ControlPlane {
		p.tell(report.Warning, ruleStops, "stopping "+j.Service+" also stops this node's control plane", "On a cluster with one such node, the API is away until the move ends.")
	} else if j.Quiet && exists("/etc/kubernetes/manifests/kube-apiserver.yaml") {
		p.tell(report.Warning, ruleStops, "stopping the containers also stops this node's control plane", "On a cluster with one such node, the API is away until the move ends.")
	}
	if len(j.Probes) == 0 {
		p.tell(report.Note, "not-running", "no kubelet is up, so no start will prove the new layout", "Put off --finish until one has run on it.")
	}
	if p.in.Runtime {
		p.tell(report.Note, ruleStops, "stopping "+j.Service+" also stops the container runtime, though not the containers")
	}
	if j.renames() && j.To.Root != defaultRoot {
		p.tell(report.Note, "add-ons", "add-ons assume "+defaultRoot+", and will need mending for "+j.To.Root, "Deploy them "+deployFor(j.To.Root)+".")
	} else if j.renames() || j.From.Data != j.From.Path {
		p.tell(report.Note, "add-ons", "CSI drivers must use "+j.To.Root+" from now on, and not "+j.From.Data, "Deploy them "+deployFor(j.To.Root)+".")
	}
	if j.keepsOldBind() {
		p.tell(report.Note, "old-bind", j.From.Data+" stays bound onto "+defaultRoot+" for what does not follow the root, and the kubelet will not start without it",
			"Before you retire that disk, follow 'Removing a bind' in docs/move-recovery.md.")
	}
	switch {
	case j.Installer == installer.Kubeadm && j.To.Root != defaultRoot:
		p.tell(report.Warning, "reset", "'kubeadm reset' leaves volumes mounted under "+j.To.Root+", and deleting that directory then destroys their data",
			"To change only the disk, keep "+defaultRoot+" as --root and give --data.")
	case j.Installer == installer.K0s && j.renames():
		p.tell(report.Note, "reinstall", "'k0s install' and k0sctl write the service afresh", "Give them the same flag, and give it to 'k0s reset' too.")
	}
	if j.copies() && exists("/sys/fs/selinux/enforce") {
		p.tell(report.Note, "selinux", "labels are copied, but a relabelling of "+j.To.Data+" would undo them",
			"Run 'semanage fcontext -a -e "+host.ShellWord(j.From.Root)+" "+host.ShellWord(j.To.Data)+"'.")
	}
}

func deployFor(root string) string {
	if root == defaultRoot {
		return "as published"
	}
	return "through 'reroot fix --root " + root + "', or run 'reroot install'"
}
