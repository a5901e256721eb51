package binds

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"

	"github.com/reroot-project/reroot/internal/node/distro"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/kubelet"
)

// A Found is a bind that a node has, and how it stands.
type Found struct {
	Bind
	// Files are those that are there, in an order in which they can be removed:
	// the anchor first, and last the one by which the bind is found.
	Files []File
	// Shown says that Path shows Data now, and Apart that they then have a registry each.
	Shown, Apart bool
	// InUse says that a kubelet listens in it, or if it is no root that a file in it is being written.
	InUse bool
	// DiskMissing says that nothing is mounted at Disk.
	DiskMissing bool
	// Leftover says why the units have outlived their use, or is "".
	Leftover string
	// Reset says that the distribution has been, and Gone that Data has been deleted.
	Reset, Gone bool
}

// List returns the binds of every release that the node has units for.
func List(v *host.View) ([]Found, error) {
	all, err := read(v.Local(host.UnitDir), host.UnitDir)
	if err != nil || len(all) == 0 {
		return nil, err
	}
	in, unknown := distro.Read(v.Dir)
	for i := range all {
		if err := all[i].examine(v, in, unknown); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// OfRoots returns those that are of a kubelet's root.
func OfRoots(all []Found) []Found {
	return slices.DeleteFunc(slices.Clone(all), func(f Found) bool { return !f.Holds.OfRoot() })
}

// Present reports whether a move has left units on this node. Any user may ask.
func Present() bool {
	all, err := read(host.UnitDir, host.UnitDir)
	return err != nil || len(all) > 0
}

// read finds the units in dir, which the node calls unitDir.
func read(dir, unitDir string) ([]Found, error) {
	guards, errGuards := filepath.Glob(dir + "/*.service.d/reroot-*.conf")
	mounts, errMounts := filepath.Glob(dir + "/*.mount")
	var all []Found
	for _, name := range append(guards, mounts...) {
		content, _ := os.ReadFile(name) // what cannot be read is not ours
		if !Written(content) {
			continue
		}
		guard, escaped := path.Ext(name) == ".conf", strings.TrimSuffix(path.Base(name), path.Ext(name))
		if guard {
			escaped = strings.TrimPrefix(escaped, "reroot-")
		}
		root := unit.UnitNamePathUnescape(escaped)
		i := slices.IndexFunc(all, func(f Found) bool { return f.Path == root })
		if i < 0 {
			i, all = len(all), append(all, Found{Bind: Bind{Path: root, Data: root}})
		}
		f := &all[i]
		if guard {
			f.Service = strings.TrimSuffix(path.Base(path.Dir(name)), ".d")
		} else {
			if target, err := os.Readlink(enableLink(dir, root)); err == nil {
				f.Files = append(f.Files, File{enableLink(unitDir, root), true, []byte(target)})
			}
			if setup, _ := os.ReadFile(path.Join(dir, SetupUnit(root))); Written(setup) {
				f.Files = append(f.Files, File{Path: path.Join(unitDir, SetupUnit(root)), Content: setup})
			}
		}
		f.Files = append(f.Files, File{Path: path.Join(unitDir, strings.TrimPrefix(name, dir)), Content: content})
	}
	for i := range all {
		all[i].parse()
	}
	return all, errors.Join(errGuards, errMounts)
}

// parse fills in the bind from its files.
func (f *Found) parse() {
	text := ""
	for _, file := range f.Files {
		text += string(file.Content) + "\n"
	}
	var disks []string
	for line := range strings.Lines(text) {
		switch key, value, _ := strings.Cut(strings.TrimSuffix(strings.ReplaceAll(line, "%%", "%"), "\n"), "="); key {
		case holdsKey:
			f.Holds = Holds(value)
		case "What":
			f.Data = value
		case "Options":
			f.Peer = strings.HasPrefix(value, Options(true))
		case "ConditionPathExists", "AssertPathExists":
			f.Anchor = strings.TrimPrefix(value, "|!")
		case "AssertPathIsMountPoint":
			disks = append(disks, value)
		}
	}
	diskOf := func(p string) string {
		holding := slices.DeleteFunc(slices.Clone(disks), func(disk string) bool { return !host.Within(p, disk) })
		return slices.Max(append(holding, "/"))
	}
	if f.Disk = diskOf(f.Data); f.Anchor != "" {
		f.AnchorDisk = diskOf(f.Anchor)
	}
	for _, cover := range []string{f.Path, f.Data} {
		if strings.Contains(text, Bind{Cover: cover}.coverLine()) {
			f.Cover = cover
		}
	}
}

// examine says how the bind stands. If the installer is not known, unknown says why.
func (f *Found) examine(v *host.View, in *distro.Install, unknown error) error {
	var failed error
	there := func(p string) bool {
		place, err := v.Describe(p)
		failed = errors.Join(failed, err)
		return place.Kind != host.Absent
	}
	mounted := func(disk string) bool {
		_, mounted := v.At(disk)
		return mounted || disk == "/"
	}
	f.DiskMissing = !mounted(f.Disk)
	f.Shown = there(f.Data) && v.Same(f.Path, f.Data)
	f.Apart = f.Shown && !v.Same(path.Join(f.Path, Registry), path.Join(f.Data, Registry))
	layout := kubelet.Layout{Root: f.Path, DevicePluginDir: f.Path + "/device-plugins"}
	f.InUse = f.Shown && (v.Listening(layout.PodResourcesSocket()) || v.Listening(layout.DevicePluginSocket()))
	if f.Shown && !f.Holds.OfRoot() {
		openers, err := v.Openers(f.Path)
		f.InUse, failed = slices.ContainsFunc(openers, func(o host.Opener) bool { return o.Writes }), errors.Join(failed, err)
	}
	f.Gone = !f.DiskMissing && (!there(f.Data) || f.Bound() && f.ShowsDeleted(v))
	anchored := f.Anchor != "" && there(f.Anchor)
	if anchored {
		content, _ := os.ReadFile(v.Local(f.Anchor))
		f.Files = append([]File{{Path: f.Anchor, Content: content}}, f.Files...)
	}
	switch {
	case f.InUse:
	case f.Anchor != "" && !anchored && mounted(f.AnchorDisk),
		// The first release wrote no anchor. Keys that no kubeconfig names are an earlier cluster's.
		f.Anchor == "" && in != nil && in.ResetSparesRoot && !there(in.Kubeconfig) && there(f.Data+"/pki/kubelet-client-current.pem"):
		f.Leftover, f.Reset = "the node has been reset", true
	case f.Gone:
		f.Leftover = f.Data + " has been deleted"
	case errors.Is(unknown, distro.ErrNone) || in != nil && f.Holds.OfRoot() && f.Service != "" && in.Service != f.Service && !v.Same(in.Root.Value, f.Path):
		f.Leftover = "the service that they were made for no longer starts a kubelet"
	}
	return failed
}

// ShowsDeleted reports whether the bind is still mounted though its directory was deleted.
func (b Bind) ShowsDeleted(v *host.View) bool {
	m, mounted := v.At(b.Path)
	return mounted && strings.HasSuffix(m.Root, "/"+path.Base(b.Data)+"//deleted")
}
