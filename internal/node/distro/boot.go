package distro

import (
	"cmp"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	systemd "github.com/coreos/go-systemd/v22/unit"
)

const fstab = "/etc/fstab"

// A BootMount is a mount that the node is set up to make at each boot.
type BootMount struct {
	Point string
	// File is the unit or fstab that asks for it.
	File string
	// Awaited says that the service does not start without it.
	Awaited bool
}

// BootMounts returns the mounts of fstab and of enabled mount units, and for each
// whether service waits for it. Mounts on demand, and those with a condition other
// than a file that exists, are left out. Resolve follows the links in a path of fstab's, any of which may lead
// to a dead mount.
func BootMounts(hostDir, service string, resolve func(string) (string, error)) ([]BootMount, error) {
	b := boot{files: filesOf(hostDir), mounts: map[string]BootMount{}, sources: map[string]string{}, awaited: map[string]bool{}}
	vital := b.readFstab(resolve)
	// A failure of local-fs.target ends the boot in a rescue shell.
	for _, name := range slices.Concat(vital, b.linked("local-fs.target.requires"), []string{service}) {
		b.await(name)
	}
	dirs, err := b.list(adminUnits)
	b.note(err)
	wanted := slices.Collect(maps.Keys(b.awaited))
	for _, dir := range dirs {
		if ext := path.Ext(dir); ext == ".wants" || ext == ".requires" {
			wanted = append(wanted, b.linked(dir)...)
		}
	}
	for _, name := range wanted {
		if path.Ext(name) == ".mount" {
			b.addUnit(name)
		}
	}
	var all []BootMount
	for _, name := range slices.Sorted(maps.Keys(b.mounts)) {
		m := b.mounts[name]
		m.Awaited = b.awaited[name]
		all = append(all, m)
	}
	return all, b.err
}

// boot holds what is known of mounts, by the names of their units.
type boot struct {
	files
	mounts  map[string]BootMount
	sources map[string]string // of fstab's lines
	awaited map[string]bool
	err     error // the first file that could not be read
}

func (b *boot) note(err error) { b.err = cmp.Or(b.err, err) }

func mountUnit(point string) string { return systemd.UnitNamePathEscape(point) + ".mount" }

// readFstab adds the mounts of fstab, and returns those that the boot cannot do without.
func (b *boot) readFstab(resolve func(string) (string, error)) (vital []string) {
	src, err := b.readText(fstab)
	if b.note(err); src == nil {
		return nil
	}
	plain := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\134`, `\`).Replace
	for line := range strings.Lines(string(src.data)) {
		fields := append(strings.Fields(line), "", "", "", "")
		source, kind, options := plain(fields[0]), fields[2], strings.Split(fields[3], ",")
		has := func(option string) bool { return slices.Contains(options, option) }
		if strings.HasPrefix(source, "#") || !path.IsAbs(fields[1]) || has("noauto") || has("x-systemd.automount") {
			continue
		}
		point, err := resolve(plain(fields[1]))
		if err != nil {
			continue // it is mounted, and dead
		}
		name := mountUnit(point)
		b.mounts[name], b.sources[name] = BootMount{Point: point, File: fstab}, source
		remote := has("_netdev") || slices.Contains([]string{"nfs", "nfs4", "cifs", "ceph", "glusterfs", "lustre"}, kind)
		if !has("nofail") && !remote {
			vital = append(vital, name)
		}
	}
	return vital
}

// addUnit adds the mount of a unit, which beats a line of fstab.
func (b *boot) addUnit(name string) {
	file, settings := b.settings(name)
	if file == "" || path.Dir(file) == "/run/systemd/generator" {
		return
	}
	delete(b.mounts, name)
	for key, values := range settings {
		met := key == "ConditionPathExists" && len(values) == 1 && path.IsAbs(values[0]) && b.has(path.Split(values[0]))
		if strings.HasPrefix(key, "Condition") && !met {
			return
		}
	}
	if where := settings["Where"]; len(where) > 0 {
		b.mounts[name] = BootMount{Point: path.Clean(where[len(where)-1]), File: file}
	}
}

// await marks a unit, and all that it both requires and comes after.
func (b *boot) await(name string) {
	if name == "" || b.awaited[name] {
		return
	}
	b.awaited[name] = true
	_, s := b.settings(name)
	// A mount needs those that hold its point and its source.
	paths := slices.Concat(s["RequiresMountsFor"], s["Where"], s["What"], []string{b.mounts[name].Point, b.sources[name]})
	for _, p := range paths {
		for p = path.Clean(p); path.IsAbs(p) && p != "/"; p = path.Dir(p) {
			b.await(mountUnit(p))
		}
	}
	for _, p := range slices.Concat(s["AssertPathIsMountPoint"], s["ConditionPathIsMountPoint"]) {
		b.await(mountUnit(p))
	}
	for _, need := range slices.Concat(s["Requires"], s["Requisite"], s["BindsTo"], b.linked(name+".requires")) {
		if _, its := b.settings(need); slices.Contains(s["After"], need) || slices.Contains(its["Before"], name) {
			b.await(need)
		}
	}
}

// linked returns the units in a .wants or .requires directory, wherever that is.
func (b *boot) linked(dir string) (units []string) {
	for _, parent := range unitDirs() {
		names, err := b.list(path.Join(parent, dir))
		b.note(err)
		units = append(units, names...)
	}
	return units
}

// settings returns a unit's file, or "" if it has none, and the values of each
// key in that and its drop-ins.
func (b *boot) settings(name string) (file string, values map[string][]string) {
	dirs := unitDirs()
	if i := slices.IndexFunc(dirs, func(dir string) bool { return b.has(dir, name) }); i >= 0 {
		file = path.Join(dirs[i], name)
	} else {
		return "", nil
	}
	dropIns, errList := b.dropIns(name)
	values = map[string][]string{}
	for _, part := range append([]string{file}, dropIns...) {
		src, err := b.readText(part)
		b.note(errors.Join(errList, err))
		if src == nil || path.Ext(name) != ".service" && strings.HasSuffix(path.Dir(part), "service.d") {
			continue
		}
		for _, line := range unitLines(src) {
			before, value, _ := line.cut('=')
			key, words := before.trim().String(), []text{value.trim()}
			if key == "RequiresMountsFor" {
				words, _ = splitWords(value, false)
			} else if key != "What" && key != "Where" && !strings.HasSuffix(key, "MountPoint") {
				words = value.fields() // a backslash is part of a unit's name
			}
			for _, word := range words {
				values[key] = append(values[key], strings.ReplaceAll(word.String(), "%%", "%"))
			}
		}
	}
	return file, values
}
