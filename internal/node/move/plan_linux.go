package move

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/detect"
	"github.com/reroot-project/reroot/internal/node/distro"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/node/stores"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

const defaultRoot = kubelet.DefaultRoot

// A planner surveys the node and fills a new journal. It changes nothing.
type planner struct {
	*mover
	v *host.View
	// pending is the journal of the last move, if that is not finished.
	pending *journal
	// prepared is the journal of an early copy, which this move is to take up.
	prepared *journal
	binds    []binds.Found
	// stores are the runtime's data and the logs, once the node is surveyed.
	stores  []*store
	runtime stores.Runtime
	// in is nil if unknown says why.
	in      *distro.Install
	unknown error
	// lost says that the installer's files no longer give the root, and
	// signposted that the kubelet has stopped for that reason.
	lost, signposted bool
	// from and to are what stands at the two roots' names, and standard at the default one.
	from, to, standard host.Place
}

func (m *mover) planAndApply(ctx context.Context) error {
	p := &planner{mover: m, pending: m.j}
	id := rand.Text()
	if m.j != nil && m.j.State == Prepared {
		if p.pending, p.prepared, id = nil, m.j, m.j.ID; m.opts.Unbind {
			return p.otherCopy("is in the way")
		}
	} else if m.j != nil && m.j.State != Applied {
		return report.WithHint(fmt.Errorf("the move to %s stopped while %s", m.j.goal(), m.j.State),
			"run 'reroot move --resume' or 'reroot move --rollback'")
	}
	var err error
	if p.v, err = m.View(); err != nil {
		return err
	}
	// First, since the kubelet's sockets and its installer's files lie there.
	if p.standard, err = p.v.Describe(defaultRoot); err != nil {
		return err
	}
	if p.binds, err = binds.List(p.v); err != nil {
		return err
	}
	p.in, p.unknown = distro.Read("")
	m.j = &journal{Version: journalVersion, ID: id, StopPods: m.opts.StopPods || m.opts.Drain, Drain: m.opts.Drain, Allowed: m.opts.Allowed}
	plan := p.planMove
	if m.opts.Unbind {
		plan = p.planUnbind
	}
	needed, err := plan(ctx)
	if err == nil && needed && m.opts.Action == Plan && p.stores != nil {
		err = p.measureTrees(ctx)
	}
	switch {
	case err != nil:
		return err
	case report.Broken(m.result.Findings):
		return errRefused
	case !needed:
		j := m.j
		m.result.From, m.result.To, m.j = j.From.Place, j.From.Place, p.pending
		m.result.Installer, m.result.Service = j.Installer, j.Service
		for _, s := range p.stores {
			if s.wanted != "" {
				m.result.there = append(m.result.there, s.tree())
			}
		}
		return nil
	}
	if m.result.State = Planned; m.opts.Action == Prepare && m.j.some(isEarly) {
		return m.prepare(ctx)
	} else if m.opts.Action != Apply {
		return nil
	}
	m.warnFirst()
	if m.j.chores != nil {
		return m.doChores(ctx)
	}
	return m.begin(ctx)
}

// planMove reports whether there is anything to do.
func (p *planner) planMove(ctx context.Context) (bool, error) {
	j := p.j
	now, err := p.findKubelet(ctx)
	if controller, ok := errors.AsType[*distro.ControllerError](err); ok {
		p.tell(report.Note, report.RuleNoKubelet, controller.Error()+", so there is nothing to move")
		return false, nil
	} else if err != nil {
		return false, err
	}
	if err := p.survey(ctx, now); err != nil {
		return false, err
	}
	if err := p.planOthers(); err != nil || p.refuseLeftovers() || report.Broken(p.result.Findings) {
		return true, err
	}
	if err := p.checkPrepared(); err != nil {
		return false, err
	}
	same := !j.renames() && !j.copies()
	stays := same && (p.lost || p.opts.Data == "" || p.from.Kind != host.Link)
	switch {
	case same && p.opts.Data != "" && path.Clean(p.opts.Data) == j.From.Root && j.From.Data != j.From.Path:
		return false, onlyShows("--data", j.From)
	case stays && len(j.Others) == 0:
		return p.planUpkeep(ctx)
	case p.lost:
		return false, p.settingLost(now.Root)
	case p.pending != nil && (!j.Adopts || p.pending.To.Place != j.To.Place || len(j.Others) > 0):
		return false, p.notFinished()
	case stays:
		j.To, j.Created = j.From, false
	}
	j.Earlier = p.pending
	return true, p.check(ctx)
}

func onlyShows(flag string, s side) error {
	return report.WithHint(fmt.Errorf("%s only shows %s", s.Root, s.Data),
		"give %s a directory of its own; 'reroot move --unbind' puts the bytes back under a bind's name", flag)
}

func (p *planner) notFinished() error {
	return report.WithHint(fmt.Errorf("the earlier move to %s is not finished", p.pending.goal()),
		"run 'reroot move --finish' or 'reroot move --rollback' first")
}

func (p *planner) settingLost(root string) error {
	return report.WithHint(fmt.Errorf("the kubelet's files are in %s, but its next start would use %s (%s)", root, p.in.Root.Value, p.in.Root),
		"put that setting back with '%s', and then run this again", binds.Restore(root))
}

// findKubelet returns the layout on which the kubelet has its files.
func (p *planner) findKubelet(ctx context.Context) (kubelet.Layout, error) {
	j := p.j
	running, err := detect.Running(ctx, "")
	if errors.Is(err, host.ErrHung) {
		return kubelet.Layout{}, err
	} else if err != nil && !errors.Is(err, kubelet.ErrNotRunning) {
		return kubelet.Layout{}, fmt.Errorf("the kubelet's root is unknown: %w", err)
	}
	now := running.Layout
	if p.in == nil && now.Root == "" {
		return now, report.WithHint(fmt.Errorf("the kubelet's root is unknown: no kubelet runs, and %w", p.unknown),
			"install or start the kubelet first")
	}
	if _, err := p.v.Resolve(cmp.Or(now.Root, "/")); err != nil {
		return now, err
	}
	if now.Root != "" {
		j.Probes = answering(ctx, now)
	}
	if p.in == nil {
		return now, nil
	}
	j.Installer, j.Service, j.Hold = p.in.Name, p.in.Service, holdPath(host.UnitDir, p.in.Service)
	next, err := p.v.Resolve(p.in.Root.Value)
	if err != nil {
		return now, err
	}
	// A kubelet that meets a signpost runs for an instant at each try.
	if to := binds.ReadSignpost(binds.SignpostIn(next)); to != "" && (now.Root == "" || now.Root == p.in.Root.Value) {
		now.Root, j.Probes, p.signposted = to, nil, true
	}
	if p.lost = now.Root != "" && now.Root != p.in.Root.Value; !p.lost {
		return p.in.Layout(), nil
	} else if path.Clean(p.opts.Root) != now.Root {
		return now, p.settingLost(now.Root)
	}
	return now, nil
}

// survey fills in both sides of the root, and finds the other trees.
func (p *planner) survey(ctx context.Context, now kubelet.Layout) (err error) {
	j := p.j
	p.findStores(ctx)
	if j.From, p.from, err = p.side(now.Root, ""); err != nil {
		return err
	}
	data := p.opts.Data
	if p.opts.KeepData {
		data = j.From.Data
	}
	if j.To, p.to, err = p.side(path.Clean(cmp.Or(p.opts.Root, now.Root)), data); err != nil {
		return err
	}
	if p.v.Locate(j.To.Data) == p.v.Locate(j.From.Data) && (!j.renames() || j.To.Data != j.To.Path) {
		j.To.Data, j.To.Disk = j.From.Data, j.From.Disk
	}
	j.From.CertDir, j.To.CertDir = now.CertDir, now.CertDir
	j.To.Bound, j.Created = j.To.Data != j.To.Path, !exists(j.To.Data)
	j.Populated = exists(path.Join(j.From.Data, "pods"))
	// Pods' mounts under a bound root need not show at its source, so they cannot come along.
	j.Quiet = j.copies() || p.from.Kind == host.Bind
	if b := p.bindAt(j.From.Path); b != nil && b.Bound() && p.from.Kind == host.Bind {
		j.From.Bound, j.From.Cover = true, b.Cover
	}
	if b := p.bindAt(j.To.Path); b != nil && b.Shown && j.To.Bound && j.renames() && !j.copies() && !j.From.Bound && p.v.Same(b.Data, j.To.Data) {
		j.Adopts, j.Quiet = true, j.Quiet || !b.Peer
	}
	return nil
}

// side describes a root whose bytes are in data, or for "" wherever its name leads.
func (p *planner) side(root, data string) (side, host.Place, error) {
	place, err := p.v.Describe(root)
	if err != nil {
		return side{}, place, err
	}
	parent, err := p.v.Resolve(path.Dir(root))
	if err != nil {
		return side{}, place, err
	}
	bytes, err := p.v.Describe(cmp.Or(data, place.Real))
	s := side{Place: Place{root, bytes.Real}, Path: path.Join(parent, path.Base(root))}
	if bytes.Kind == host.Bind {
		s.Data = bytes.Source
	}
	s.Disk = p.diskOf(s.Data)
	return s, place, err
}

// diskOf returns the mount point of the file system that holds real.
func (p *planner) diskOf(real string) string {
	disk := p.v.Holding(real).Point
	// A kubelet binds its root onto itself if that is not shared. No boot repeats that.
	if at, _ := p.v.Describe(disk); at.Kind == host.Directory && disk != "/" {
		return p.v.Holding(path.Dir(disk)).Point
	}
	return disk
}

func (p *planner) planSettings() {
	j := p.j
	next, changes, err := p.in.WithRoot(j.To.Root)
	if err != nil {
		p.refuseToEdit(err)
		return
	}
	j.To.CertDir = next.CertDir.Value
	j.Settings = editing(changes)
}

func editing(changes []distro.Change) (files []file) {
	for _, c := range changes {
		files = append(files, file{Path: c.Path, What: c.What, Before: c.Before, After: c.After})
	}
	return files
}
