package move

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/node/stores"
	"github.com/reroot-project/reroot/internal/report"
)

// This file plans the legs of the runtime's data and of the logs.

// A store is one of those two trees, as it is now.
type store struct {
	holds binds.Holds
	// flag names its new place, which is wanted.
	flag, wanted string
	// service must not start without it.
	service string
	now     side
	place   host.Place
	// unknown says why it was not found.
	unknown error
}

func (p *planner) findStores(ctx context.Context) {
	images := &store{holds: binds.Runtime, flag: "--runtime-data", wanted: p.opts.RuntimeData}
	p.runtime, images.unknown = stores.FindRuntime(ctx, p.v, p.in)
	if images.service = p.runtime.Service; images.unknown == nil && p.runtime.Root == "" {
		images.unknown = fmt.Errorf("%s does not show where its data is", p.runtime.Name)
	}
	logs := &store{holds: binds.Logs, flag: "--log-data", wanted: p.opts.LogData, service: p.j.Service}
	logDir, err := stores.FindLogs(p.v, p.in)
	logs.unknown = err
	p.stores = []*store{images, logs}
	for i, name := range []string{p.runtime.Root, logDir} {
		s := p.stores[i]
		if s.unknown == nil {
			s.now, s.place, s.unknown = p.side(name, "")
		}
		if b := p.bindAt(s.now.Path); b != nil && b.Bound() && s.place.Kind == host.Bind {
			s.now.Bound = true
		}
	}
}

func (p *planner) store(holds binds.Holds) *store {
	return p.stores[slices.IndexFunc(p.stores, func(s *store) bool { return s.holds == holds })]
}

// planOthers adds a leg for each store that is not yet where it is wanted.
func (p *planner) planOthers() error {
	for _, s := range p.stores {
		if s.wanted == "" || p.refuseStore(s) {
			continue
		}
		to, _, err := p.side(s.now.Root, s.wanted)
		if err != nil {
			return err
		}
		l := &leg{Holds: s.holds, From: s.now, To: to, Created: !exists(to.Data), Populated: exists(s.now.Data)}
		switch same := p.v.Locate(to.Data) == p.v.Locate(s.now.Data); {
		case path.Clean(s.wanted) == s.now.Root && s.now.Data != s.now.Path:
			return onlyShows(s.flag, s.now)
		case same && s.place.Kind != host.Link:
			continue
		case s.place.Kind == host.Link && !isDir(s.now.Data):
			p.refuseDangling(s.now.Root, s.now.Data)
		case same:
			l.To.Data, l.To.Disk = s.now.Data, s.now.Disk
		default:
			l.Copies, l.Early = []transfer{{From: l.From.Data, To: l.To.Data}}, true
		}
		if l.To.Bound = true; !l.From.Bound {
			l.Aside = l.To.Path + asideSuffix
		}
		if s.holds == binds.Runtime {
			l.Witness, l.Overlay = p.runtime.Database(), l.copies() && p.runtime.NeedsOverlay()
		}
		p.addLeg(l, s.service)
	}
	return nil
}

func (p *planner) addLeg(l *leg, service string) {
	j := p.j
	j.Others, j.Quiet = append(j.Others, l), true
	if l.Holds == binds.Runtime && service != j.Service {
		j.Runtime = service
	}
}

// refuseStore reports whether a store cannot be moved anywhere.
func (p *planner) refuseStore(s *store) bool {
	rule, why := report.RuleInstaller, s.unknown
	if why != nil {
		why = fmt.Errorf("reroot cannot tell where to find %s: %w", s.holds.Words(), why)
	}
	if s.holds == binds.Runtime {
		if rule = report.RuleRuntime; p.runtime.Movable() != nil {
			why = p.runtime.Movable()
		} else if why == nil && s.service == "" {
			why = report.WithHint(fmt.Errorf("no systemd service starts %s, so nothing could keep it stopped, or make it wait for its disk", host.ProcessName(p.runtime.PID)),
				"start the runtime from a service")
		}
	}
	if why != nil {
		p.refuse(rule, why.Error(), append(report.Hints(why), "Without "+s.flag+", the rest can move.")...)
	}
	return why != nil
}

// checkOthers finds what is wrong with the places of the other legs.
func (p *planner) checkOthers(context.Context) error {
	for _, l := range p.j.Others {
		at := p.store(l.Holds).place
		pairs := append(l.apart(at), [2]string{l.From.Data, path.Dir(journalPath)})
		for _, name := range slices.Concat(l.From.names(), l.To.names()) {
			for _, theirs := range p.namesBeside(l) {
				pairs = append(pairs, [2]string{name, theirs})
			}
		}
		if p.refuseNoDirectory(l) || p.refuseForeignMount(l, at) || p.refuseNested(pairs) || p.refuseDisk(l) || l.Holds != binds.Runtime || !l.copies() {
			continue
		}
		var unfit error
		if disk := p.v.Holding(l.To.Data); l.Overlay {
			unfit = p.v.CheckSnapshots(l.To.Data)
		} else if slices.Contains(strings.Split(disk.Options, ","), "noexec") {
			unfit = fmt.Errorf("%s is mounted with noexec, so no container could run from %s", disk.Point, l.To.Data)
		}
		if unfit != nil {
			p.refuse(report.RuleRuntime, unfit.Error(), "Choose a directory on a local ext4 or XFS.")
		}
	}
	return nil
}

// namesBeside returns those of all trees but one, before the move and after it.
func (p *planner) namesBeside(l *leg) (names []string) {
	j := p.j
	if !l.isRoot() {
		names = slices.Concat(j.From.names(), j.To.names())
	}
	for _, s := range p.stores {
		if s.holds == l.Holds || s.unknown != nil {
			continue
		}
		if names = append(names, s.now.names()...); j.other(s.holds) != nil {
			names = append(names, j.other(s.holds).To.Data)
		}
	}
	return names
}

// checkOthersMounts is [planner.checkMounts] for the other legs.
func (p *planner) checkOthersMounts() {
	for _, l := range p.j.Others {
		old := p.v.Locate(l.From.Data)
		for _, m := range p.v.All {
			below := func(dir string) bool { return m.Point != dir && host.Within(m.Point, dir) }
			switch {
			case l.Holds == binds.Runtime && ofRuntime(p.v, m, l.From):
			case below(l.From.Path) || below(l.From.Data):
				p.refuseMount(m, "a mount inside "+l.From.Root+", and no copy crosses one")
			case m.Point == l.From.Path && l.From.Path == l.From.Data:
				p.refuseMount(m, "a mount point, and cannot be renamed")
			case m.Point == l.From.Path || m.Point == l.From.Data || m.Point == l.To.Data:
			case l.copies() && m.Shows().Within(old) && !p.ofPods(m):
				p.refuseMount(m, "another view of "+l.From.Root+", which would go on showing the old copy")
			case l.copies() && below(l.To.Data):
				p.refuseMount(m, "a mount inside the target")
			}
		}
	}
}

// ofPods reports whether a mount goes when the pods' volumes are unmounted, as a subPath of a hostPath does.
func (p *planner) ofPods(m host.Mount) bool {
	return slices.ContainsFunc(p.j.From.names(), func(root string) bool { return host.Within(m.Point, path.Join(root, "pods")) })
}

// planOthersFiles plans the units of the other legs, and refuses a target that is not empty.
func (p *planner) planOthersFiles() error {
	return each(p.j.Others, func(l *leg) error {
		p.refuseAside(l)
		if l.copies() {
			present, err := p.notOurs(transfer{To: l.To.Data})
			if err != nil {
				return err
			} else if len(present) > 0 {
				p.refuseFilled(l.To.Data, present)
			}
		}
		return p.planBindOf(p.store(l.Holds), l.To)
	})
}

func (p *planner) planBindOf(s *store, to side) error {
	b := to.bind()
	b.Holds, b.Service = s.holds, s.service
	// A reset leaves what lies outside the distribution's directory, and so its bind may stay too.
	if p.in.DataDir != "" && (p.inDataDir(b.Path) || p.inDataDir(b.Data)) {
		if err := p.anchor(&b); err != nil {
			return err
		}
	}
	return p.planFilesOf(b)
}

// checkOpeners refuses a writer in the runtime's data that no step would stop, and names those who read the logs.
func (p *planner) checkOpeners(context.Context) error {
	j := p.j
	pods, err := p.v.ContainersOf(j.From.Data)
	if err != nil {
		return err
	}
	stopped := func(o host.Opener) bool {
		groups := strings.FieldsFunc(p.v.ProcFile(o.PID, "cgroup"), func(r rune) bool { return r == '/' || r == '\n' })
		return len(groups) == 0 || o.PID == p.runtime.PID || slices.Contains(groups, j.Service) || slices.Contains(groups, p.store(binds.Runtime).service) ||
			slices.ContainsFunc(pods, func(c host.Container) bool { return slices.Contains(c.PIDs, o.PID) })
	}
	return each(j.Others, func(l *leg) error {
		openers, err := p.v.Openers(l.From.names()...)
		for _, o := range slices.DeleteFunc(openers, stopped) {
			switch {
			case o.Writes && l.Holds == binds.Runtime:
				p.refuse(report.RuleRuntime, o.String()+" for writing, and is neither the runtime nor a pod", "Stop that program, and keep it stopped during the move.")
			case !o.Writes && l.copies():
				p.tell(report.Warning, report.RuleNeighbours, host.ProcessName(o.PID)+" reads files in "+l.From.Root+", and may go on watching the old copy", "Restart it after the move.")
			}
		}
		return err
	})
}
