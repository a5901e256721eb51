package host

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/catalog"
)

// Stranded finds files that lie on the node's own disk at the CSI volumes under
// a kubelet root. It reads no volume, so a dead one cannot hold it up. The files
// that the catalog and own know to be a driver's do not count.
func (v *View) Stranded(ctx context.Context, root string, own catalog.OwnFiles) (StrandedScan, error) {
	volumes, err := v.Volumes(root)
	if err != nil {
		return StrandedScan{}, err
	}
	var scan StrandedScan
	for _, base := range []string{path.Join(root, podsDir), path.Join(root, stagingDir)} {
		if err := v.scan(ctx, &scan, base, volumes, own); err != nil {
			return StrandedScan{}, err
		}
	}
	return scan, nil
}

func (v *View) scan(ctx context.Context, scan *StrandedScan, base string, volumes []Volume, own catalog.OwnFiles) error {
	skip := func(vol Volume) bool { return vol.Block || !Within(vol.Path, base) }
	here := slices.DeleteFunc(slices.Clone(volumes), skip)
	if len(here) == 0 {
		return nil
	}
	real, err := v.Resolve(base)
	if err != nil {
		return err
	}
	dir, blind, err := v.openBeneath(base)
	if err != nil {
		return err
	}
	defer dir.close()
	for _, vol := range here {
		s := Stranded{Volume: vol, base: base, rel: strings.TrimPrefix(vol.Path, base+"/")}
		var names []string
		s.Usage, names, err = measure(ctx, dir, s.rel, own.Of(vol.Driver))
		if errors.Is(err, ErrMountPoint) {
			scan.Blind = blind
		} else if err != nil && !absent(err) {
			return err
		}
		if s.Files == 0 {
			continue
		}
		target := path.Join(real, s.rel)
		m, covered := v.At(target)
		s.Hidden = covered && !v.boundOnItself(m)
		// An inline volume's driver need not mount at all, and may just write files.
		s.Doubtful = vol.Inline
		if vol.Staging && !v.judgeStaging(&s, target, names, volumes) {
			continue
		}
		scan.Found = append(scan.Found, s)
	}
	return nil
}

// openBeneath opens the directory p with nothing mounted below it. If it cannot,
// it opens p as it is, and says why in blind.
func (v *View) openBeneath(p string) (dir *entry, blind, err error) {
	if dir, err = v.openDir(p); err != nil {
		return nil, nil, err
	}
	bare, blind := dir.uncovered(false)
	if blind != nil {
		return dir, blind, nil
	}
	dir.close()
	return bare, nil, nil
}

// measure returns the size of the directory at rel and the names in it, less those in except. Some
// drivers make the target a link to their own mount, and that holds nothing.
func measure(ctx context.Context, dir *entry, rel string, except []string) (Usage, []string, error) {
	target, err := dir.descend(rel)
	if err != nil {
		return Usage{}, nil, err
	}
	defer target.close()
	if !target.isDir() {
		return Usage{}, nil, nil
	}
	names, err := target.names()
	if err != nil {
		return Usage{}, nil, err
	}
	u := Usage{Dirs: 1}
	if kept := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(except, name) }); len(kept) < len(names) {
		err := target.each(ctx, true, func(name string, child *entry) error {
			if slices.Contains(except, name) {
				return nil
			}
			size, err := child.size(ctx, true)
			u = u.Plus(size)
			return err
		})
		return u, kept, err
	}
	u, err = target.size(ctx, true)
	return u, names, err
}

// judgeStaging reports whether the files in a staging directory are worth a
// word. They are a pod's for certain if the bare directory is what the driver
// bound into that pod. Otherwise they may be the driver's, and a few JSON files
// surely are: Ceph, Trident and others keep their notes there.
func (v *View) judgeStaging(s *Stranded, target string, names []string, volumes []Volume) bool {
	parent := v.Locate(path.Dir(target))
	bare := Location{parent.Device, path.Join(parent.Path, path.Base(target))}
	s.Doubtful = true
	for _, vol := range volumes {
		if vol.Staging || vol.Block || vol.Handle != s.Handle {
			continue
		}
		// Only the parent is resolved, since the target itself may be dead.
		if real, err := v.resolveParent(vol.Path); err == nil && v.Locate(real) == bare {
			s.PodUID, s.Pod, s.Name, s.Doubtful = vol.PodUID, vol.Pod, vol.Name, vol.Inline
			return true
		}
	}
	notes := slices.DeleteFunc(names, func(name string) bool { return path.Ext(name) != ".json" })
	return s.Files > int64(len(notes))
}

// Rescue copies stranded data to the new directory dst, from beneath any mount
// that hides it. It keeps all attributes, links and holes, syncs, and verifies.
func (h Host) Rescue(ctx context.Context, s Stranded, dst string, progress func(done int64)) error {
	v, err := h.View()
	if err != nil {
		return err
	}
	dir, _, err := v.openBeneath(s.base)
	if err != nil {
		return err
	}
	defer dir.close()
	src, err := dir.descend(s.rel)
	if err != nil {
		return err
	}
	defer src.close()
	return h.copyTree(ctx, src, dst, progress)
}
