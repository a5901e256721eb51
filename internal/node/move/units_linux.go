package move

import (
	"cmp"
	"context"
	"path"
	"slices"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

func holdPath(unitDir, service string) string {
	return path.Join(unitDir, service+".d", "reroot-hold.conf")
}

// holdText names its own file, so that deleting it releases the service at once.
func holdText(file string) string {
	return "# A move is under way. Run 'reroot move --resume' or 'reroot move --rollback'.\n[Unit]\nAssertPathExists=!" + file + "\n"
}

// holds returns the files that keep the kubelet, and then the runtime, from starting.
func (j *journal) holds() []string {
	if j.Runtime == "" {
		return []string{j.Hold}
	}
	return []string{j.Hold, holdPath(j.unitDir(), j.Runtime)}
}

func (j *journal) holdFiles() (files []file) {
	for _, hold := range j.holds() {
		files = append(files, file{Path: hold})
	}
	return files
}

// lostHold returns one that is not there, or "".
func (j *journal) lostHold() string {
	for _, hold := range j.holds() {
		if !exists(hold) {
			return hold
		}
	}
	return ""
}

// services names those that the move stops.
func (j *journal) services() string {
	if j.Runtime == "" {
		return j.Service
	}
	return j.Service + " and " + j.Runtime
}

func (j *journal) unitDir() string { return path.Dir(path.Dir(j.Hold)) }

func (j *journal) mountUnit(s side) string { return path.Join(j.unitDir(), host.MountUnitName(s.Path)) }

// writing returns the changes that give files this content, and removing those that take them away.
func writing(files []binds.File) (changes []file) {
	for _, f := range files {
		changes = append(changes, file{Path: f.Path, Link: f.Link, After: f.Content})
	}
	return changes
}

func removing(files []binds.File) (changes []file) {
	for _, f := range writing(files) {
		changes = append(changes, f.reversed())
	}
	return changes
}

// bindAt returns the units that an earlier move wrote for this name, or nil.
func (p *planner) bindAt(name string) *binds.Found {
	if i := slices.IndexFunc(p.binds, func(b binds.Found) bool { return b.Path == name }); i >= 0 {
		return &p.binds[i]
	}
	return nil
}

// keepsOldBind reports whether a bind on the default root stays in use, for what no --root-dir moves.
func (l *leg) keepsOldBind() bool {
	return l.renames() && l.From.Root == defaultRoot && l.From.Bound
}

// inDataDir reports whether real goes when the distribution is reset or removed.
func (p *planner) inDataDir(real string) bool {
	dir, err := p.v.Resolve(p.in.DataDir)
	return err == nil && host.Within(real, dir)
}

// wantedBind returns the units that the new side is to have.
func (p *planner) wantedBind() (binds.Bind, error) {
	j := p.j
	b := j.To.bind()
	b.Service, b.Peer = j.Service, !j.Quiet
	if old := p.bindAt(b.Path); old != nil && old.Data == b.Data {
		b.Peer, b.Disk = old.Peer, old.Disk // it stays mounted as it is
	}
	// Other resets empty the root through its bind, and the next cluster can use that.
	if !p.in.ResetSparesRoot && !p.inDataDir(b.Data) || host.Within(p.in.DataDir, b.Path) || host.Within(p.in.DataDir, b.Data) {
		return b, nil
	}
	err := p.anchor(&b)
	return b, err
}

// anchor makes a bind's units hang on a file that a reset deletes.
func (p *planner) anchor(b *binds.Bind) error {
	dir, err := p.v.Resolve(p.in.DataDir)
	b.Anchor, b.AnchorDisk = binds.AnchorIn(p.in.DataDir, b.Path), p.diskOf(cmp.Or(dir, "/"))
	return err
}

func (p *planner) planUnits() error {
	j := p.j
	b, err := p.wantedBind()
	if err == nil {
		err = p.planFilesOf(b)
	}
	switch old := p.bindAt(j.From.Path); {
	case err != nil || old == nil || j.From.Path == j.To.Path:
	case !j.keepsOldBind():
		j.Units = append(j.Units, removing(old.Files)...)
	case j.copies():
		// It is no longer a root, and a signpost may need the place of its registry.
		b = old.Bind
		b.Service, b.Cover = j.Service, ""
		err = p.planFilesOf(b)
	}
	return err
}

func (p *planner) planFilesOf(b binds.Bind) error {
	wanted, err := b.Render(p.j.unitDir())
	if err != nil {
		return err
	}
	foreign := false
	for _, f := range writing(wanted) {
		if f.Before, err = f.content(); err != nil && !f.Link {
			return err
		}
		if !f.Link { // a link goes with the unit before it
			foreign = exists(f.Path) && !binds.Written(f.Before)
		}
		if foreign && f.After != nil && !f.Link {
			p.refuse(report.RuleTarget, f.Path+" exists, and reroot did not write it", "Remove it if it is no longer needed.")
		}
		if !foreign && f.pending() {
			p.j.Units = append(p.j.Units, f)
		}
	}
	return nil
}

// planSignpost keeps the kubelet off the root that its distribution would fall
// back to, if the data is no longer there.
func (p *planner) planSignpost() error {
	j := p.j
	if p.in.OwnRoot == "" {
		return nil
	}
	own, _, err := p.side(p.in.OwnRoot, "")
	if err != nil {
		return err
	}
	dir := own.Data
	if own.Path == j.From.Path && j.From.Bound {
		dir = own.Path // the bare directory, once the bind is gone
	}
	f := file{Path: binds.SignpostIn(dir)}
	if old := binds.ReadSignpost(f.Path); old != "" {
		f.Before = binds.Signpost(old)
	}
	switch {
	case own.Path == j.To.Path && j.To.Bound: // one that is there is set aside with the rest
		return nil
	case dir == j.To.Data || dir == j.To.Path:
	case f.Before != nil || dir == j.From.Data || j.renames():
		f.After = binds.Signpost(j.To.Root)
	}
	if f.pending() {
		j.Signposts = []file{f}
	}
	return nil
}

// putSignposts writes or removes each. What is not a signpost stays, unless it is the old registry.
func (m *mover) putSignposts(ctx context.Context, signposts []file) error {
	for _, f := range signposts {
		if f.After == nil && isDir(f.Path) {
			continue
		}
		if isDir(f.Path) {
			if err := m.RemoveAll(ctx, f.Path); err != nil {
				return err
			}
		}
		if err := m.write(f); err != nil {
			return err
		}
	}
	return nil
}
