package move

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/reroot-project/reroot/internal/host"
	"github.com/reroot-project/reroot/internal/installer"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

const defaultRoot = kubelet.DefaultRoot

// A planner surveys the node and fills a new journal. It changes nothing.
type planner struct {
	*mover
	v  *host.View
	in *installer.Install
	// from and to are what stands at the two roots' names, and standard at the default one.
	from, to, standard host.Place
}

func (m *mover) planAndApply(ctx context.Context) error {
	pending := m.j
	if pending != nil && pending.State != Applied {
		return fmt.Errorf("the move to %s stopped while %s\nhint: run 'reroot move --resume' or 'reroot move --rollback'", pending.To.Place, pending.State)
	}
	v, err := m.View()
	if err != nil {
		return err
	}
	m.j = &journal{Version: journalVersion, ID: rand.Text(), StopPods: m.opts.StopPods || m.opts.Drain, Drain: m.opts.Drain}
	p := &planner{mover: m, v: v}
	unknown, err := p.survey(ctx)
	if err != nil {
		return err
	}
	if j := m.j; !j.renames() && !j.copies() {
		if m.opts.Data != "" && path.Clean(m.opts.Data) == j.From.Root && j.From.Data != j.From.Path {
			return fmt.Errorf("%s only shows %s, and a move does not put the bytes back under it\nhint: give --data a directory of its own", j.From.Root, j.From.Data)
		}
		m.result.From, m.result.To, m.j = j.From.Place, j.From.Place, pending
		m.result.Installer, m.result.Service = j.Installer, j.Service
		return nil
	}
	if pending != nil {
		return fmt.Errorf("the earlier move to %s is not finished\nhint: run 'reroot move --finish' or 'reroot move --rollback' first", pending.To.Place)
	}
	if err := p.check(ctx, unknown); err != nil {
		return err
	}
	if report.Broken(m.result.Findings) {
		return errRefused
	}
	if m.result.State = Planned; m.opts.Action == Plan {
		return nil
	}
	for _, f := range m.result.Findings {
		if f.Rule == ruleStops {
			m.sayf("%s", f.Message) // afterwards it would be too late
		}
	}
	return m.begin(ctx)
}

// survey fills in both sides. If only the installer is unknown, it says why in unknown.
func (p *planner) survey(ctx context.Context) (unknown, err error) {
	j := p.j
	running, err := kubelet.Detect(ctx)
	if err != nil && !errors.Is(err, kubelet.ErrNotRunning) {
		return nil, fmt.Errorf("the kubelet's root is unknown: %w", err)
	}
	now := running.Layout
	if err == nil {
		j.Probes = answering(ctx, now)
	}
	switch p.in, unknown = installer.Read(""); {
	case unknown != nil && now.Root == "":
		return nil, fmt.Errorf("the kubelet's root is unknown: no kubelet runs, and %w\nhint: install or start the kubelet first", unknown)
	case unknown == nil && now.Root != "" && now.Root != p.in.Root.Value:
		return nil, fmt.Errorf("the kubelet runs on %s, but its next start would use %s (%s)\nhint: make that setting say %[1]s again, and then move",
			now.Root, p.in.Root.Value, p.in.Root)
	case unknown == nil:
		now, j.Installer, j.Service, j.Hold = p.in.Layout(), p.in.Name, p.in.Service, holdPath(host.UnitDir, p.in.Service)
	}

	if j.From, p.from, err = p.side(now.Root, ""); err != nil {
		return nil, err
	}
	root := path.Clean(cmp.Or(p.opts.Root, now.Root))
	if j.To, p.to, err = p.side(root, p.opts.Data); err != nil {
		return nil, err
	}
	if p.standard, err = p.v.Describe(defaultRoot); err != nil {
		return nil, err
	}
	if p.v.Locate(j.To.Data) == p.v.Locate(j.From.Data) && (!j.renames() || j.To.Data != j.To.Path) {
		j.To.Data, j.To.Disk = j.From.Data, j.From.Disk
	}
	j.From.CertDir, j.To.CertDir = now.CertDir, now.CertDir
	j.To.Bound, j.Created = j.To.Data != j.To.Path, !exists(j.To.Data)
	j.Populated = exists(path.Join(j.From.Data, "pods"))
	// Pods' mounts under a bound root need not show at its source, so they cannot come along.
	j.Quiet = j.copies() || p.from.Kind == host.Bind
	if unknown == nil {
		j.From.Bound = p.from.Kind == host.Bind && ours(j.mountUnit(j.From))
	}
	return unknown, nil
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
	// A kubelet binds its root onto itself if that is not shared. No boot repeats that.
	s.Disk = p.v.Holding(s.Data).Point
	if at, _ := p.v.Describe(s.Disk); at.Kind == host.Directory && s.Disk != "/" {
		s.Disk = p.v.Holding(path.Dir(s.Disk)).Point
	}
	return s, place, err
}

// ours reports whether a move wrote this unit.
func ours(unit string) bool {
	text, _ := file{Path: unit}.content()
	return bytes.HasPrefix(text, []byte(heading))
}

func (p *planner) planSettings() {
	j := p.j
	if !j.renames() {
		return
	}
	next, changes, err := p.in.WithRoot(j.To.Root)
	if err != nil {
		p.refuseToEdit(err)
		return
	}
	j.To.CertDir = next.CertDir.Value
	for _, c := range changes {
		j.Settings = append(j.Settings, file{Path: c.Path, What: c.What, Before: c.Before, After: c.After})
	}
}

// keepsOldBind reports whether a bind on the default root stays in use, for what no --root-dir moves.
func (j *journal) keepsOldBind() bool {
	return j.renames() && j.From.Root == defaultRoot && j.From.Bound
}

func (p *planner) planUnits() error {
	j := p.j
	wanted, err := j.unitsOf(j.To)
	if err != nil {
		return err
	}
	if j.renames() && !j.keepsOldBind() {
		old, err := j.unitsOf(side{Path: j.From.Path, Disk: "/"})
		if err != nil {
			return err
		}
		wanted = append(wanted, old...)
	}
	foreign := false
	for _, f := range wanted {
		if !f.Link { // a link goes with the unit before it
			foreign = exists(f.Path) && !ours(f.Path)
		}
		if foreign && f.After != nil && !f.Link {
			p.refuse(ruleTarget, f.Path+" exists, and reroot did not write it", "Remove it if it is no longer needed.")
		}
		if foreign {
			continue
		}
		if f.Before, err = f.content(); err != nil {
			return err
		}
		if !bytes.Equal(f.Before, f.After) {
			j.Units = append(j.Units, f)
		}
	}
	return nil
}

// planCopies decides what is copied where, and what is set aside.
func (p *planner) planCopies(ctx context.Context) error {
	j := p.j
	if j.To.Bound && p.to.Kind != host.Absent && p.to.Kind != host.Bind {
		if j.Aside = j.To.Path + asideSuffix; exists(j.Aside) {
			p.refuse(ruleTarget, j.Aside+" is in the way", "An earlier move left it. Delete it if you no longer need it.")
		}
	}
	var taken []transfer
	if j.To.Bound && j.renames() && p.v.Locate(p.to.Real) != p.v.Locate(j.From.Data) {
		var err error
		if taken, err = p.takeOver(ctx, ""); err != nil {
			return err
		}
	}
	if !j.copies() {
		j.Copies = taken
		return nil
	}
	main := transfer{From: j.From.Data, To: j.To.Data}
	names, err := p.covered(main, main.From)
	if err != nil {
		return err
	}
	if j.To.Root != defaultRoot && j.renames() && p.v.Locate(p.standard.Real) == p.v.Locate(j.From.Data) {
		next := kubelet.Layout{Root: j.To.Root, DevicePluginDir: defaultRoot + "/device-plugins", CertDir: j.To.CertDir}
		main.Except = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return next.Path(name) == path.Join(next.Root, name) })
	}
	if len(taken) > 0 && taken[0].To == main.To {
		main.Except = append(main.Except, taken[0].Only...)
	}
	err = p.makeRoom(ctx, &main, names)
	j.Copies = append([]transfer{main}, taken...)
	return err
}

// makeRoom refuses a target that is not empty. The default root never is, so
// there the copy settles beside what the directory holds.
func (p *planner) makeRoom(ctx context.Context, main *transfer, names []string) error {
	present, err := p.covered(transfer{}, main.To)
	if err != nil || len(present) == 0 {
		return err
	}
	if main.To != p.standard.Real || p.j.To.Bound {
		p.refuse(ruleTarget, fmt.Sprintf("%s is not empty: it holds %s", main.To, few(present)), "Choose a directory that is empty or does not exist yet.")
		return nil
	}
	for _, name := range present {
		theirs, err := p.HoldsFiles(ctx, main.To, name)
		if err != nil {
			return err
		}
		mine := kubeletsOwn(name)
		if !mine && slices.Contains(names, name) {
			if mine, err = p.HoldsFiles(ctx, main.From, name); err != nil {
				return err
			}
		}
		if !mine {
			main.Except = append(main.Except, name)
		} else if theirs {
			p.clash(path.Join(main.To, name), path.Join(main.From, name))
		}
	}
	return nil
}

// takeOver plans to bring along what a bind would hide in one directory of the new name.
func (p *planner) takeOver(ctx context.Context, dir string) ([]transfer, error) {
	t := transfer{From: path.Join(p.to.Real, dir), To: path.Join(p.j.To.Data, dir)}
	names, err := p.covered(transfer{}, t.From)
	if err != nil || len(names) == 0 {
		return nil, err
	}
	if p.j.To.Root != defaultRoot {
		p.refuse(ruleTarget, fmt.Sprintf("%s is not empty: it holds %s", t.From, few(names)), "Choose a name that is empty or does not exist yet.")
		return nil, nil
	}
	var deeper []transfer
	for _, name := range names {
		hidden, kept := path.Join(t.From, name), path.Join(p.j.From.Data, dir, name)
		if real, _ := p.v.Resolve(hidden); real == kept {
			continue // an alias, such as 'reroot link' makes
		}
		holds, err := p.HoldsFiles(ctx, t.From, name)
		if err != nil {
			return nil, err
		}
		// The kubelet's own directories hold live sockets, so they are never replaced.
		occupied := dir == "" && kubeletsOwn(name) || dir != "" && exists(kept)
		if holds && !occupied && exists(kept) {
			if occupied, err = p.HoldsFiles(ctx, path.Dir(kept), name); err != nil {
				return nil, err
			}
		}
		switch {
		case !holds && (occupied || exists(kept)):
		case !occupied:
			t.Only = append(t.Only, name)
		case dir == "" && name == "plugins" && exists(kept): // drivers with compiled-in paths keep their state there
			if deeper, err = p.takeOver(ctx, name); err != nil {
				return nil, err
			}
		default:
			p.clash(hidden, kept)
		}
	}
	if len(t.Only) == 0 {
		return deeper, nil
	}
	return append([]transfer{t}, deeper...), nil
}

func (p *planner) clash(stale, live string) {
	p.refuse("clash", fmt.Sprintf("%s holds files, and %s would take its place", stale, live),
		"Find out which of the two is in use. Move the other out of the way, without deleting across mounts.")
}
