package stores

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/node/distro"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/report"
)

// A daemon is a running containerd.
type daemon struct {
	process
	config
	socket string
}

// asContainerd believes the open database about where the data is, and the
// configuration only about its name, since the files may have changed since the start.
func (r Runtime) asContainerd(p process, db openFile, in *distro.Install) (Runtime, error) {
	at, err := p.locate(db)
	if err != nil {
		return Runtime{}, err
	}
	c, err := readConfig(p, in.Containerd)
	r.Name, r.Root = containerd, c.root
	if err != nil {
		r.obstacle = report.WithHint(fmt.Errorf("containerd's configuration cannot be read: %w", err), "mend it, or containerd may not start again")
	}
	if where, failure := locate(p.v, path.Join(c.root, database)); err != nil || failure != nil || where != at {
		r.Root = path.Dir(path.Dir(db.name))
		if where, err := locate(p.v, db.name); err != nil {
			return Runtime{}, err
		} else if where != at {
			return Runtime{}, fmt.Errorf("the %s that %s has open is not the one that the node has there: a mount hides one of them", db.name, p)
		}
		r.obstacle = cmp.Or(r.obstacle, report.WithHint(
			fmt.Errorf("containerd runs on %s, but its next start would use %s (%s)", r.Root, c.root, c.rootFrom), "undo that setting, or drain the node and restart containerd"))
		return r, nil
	}
	d := daemon{p, c, r.Socket}
	r.snapshotters, err = d.snapshottersInUse()
	r.obstacle = cmp.Or(err, d.checkSnapshotters(r.snapshotters), d.checkState(), d.checkDocker(), d.checkNamespaces())
	return r, nil
}

func locate(v *host.View, name string) (host.Location, error) {
	real, err := v.Resolve(name)
	return v.Locate(real), err
}

// inRoot reports whether a path leads into the data directory, by any name.
func (d daemon) inRoot(name string) bool {
	root, err1 := d.v.Resolve(d.root)
	real, err2 := d.v.Resolve(d.absolute(name))
	return err1 == nil && err2 == nil && (host.Within(real, root) || d.v.Locate(real).Within(d.v.Locate(root)))
}

// snapshottersInUse adds to those that are chosen the ones with data. Every built-in
// snapshotter gets a directory, but a database only once it is used.
func (d daemon) snapshottersInUse() ([]string, error) {
	used := slices.Collect(maps.Values(d.snapshotters))
	databases, err := expand(d.v, path.Join(d.root, snapshotterPrefix+"*", "metadata.db"))
	for _, db := range databases {
		used = append(used, strings.TrimPrefix(path.Base(path.Dir(db)), snapshotterPrefix))
	}
	slices.Sort(used)
	return slices.Compact(used), err
}

func (d daemon) checkSnapshotters(used []string) error {
	const afresh = "move it by that snapshotter's own means; or drain the node, give containerd an empty root on the new disk, and let it pull the images again"
	for _, name := range used {
		dir := cmp.Or(d.rootPaths[name], path.Join(d.root, snapshotterPrefix+name))
		switch {
		case slices.Contains(d.proxies, name):
			return report.WithHint(fmt.Errorf("containerd uses the snapshotter %s, which is another program with data of its own", name), afresh)
		case name != overlayfs && name != "native":
			return report.WithHint(fmt.Errorf("containerd uses the snapshotter %s, and only the data of overlayfs and native is known to be plain files", name), afresh)
		case !d.inRoot(dir):
			return d.outside(name+" snapshots", dir)
		}
	}
	open, err := d.files("/metadata.db")
	for _, db := range open {
		if !d.inRoot(db.name) {
			return d.outside("snapshots", path.Dir(db.name))
		}
	}
	return err
}

func (d daemon) outside(what, dir string) error {
	return report.WithHint(fmt.Errorf("containerd keeps its %s in %s, outside its root %s, so a move would leave most of its data behind", what, dir, d.root),
		"see the snapshotter's root_path, or the link that leads there; move that directory by hand, with containerd and all containers stopped")
}

func (d daemon) checkState() error {
	if !d.inRoot(d.state) {
		return nil
	}
	return report.WithHint(fmt.Errorf("containerd's state directory, %s, with its sockets and mounts, is inside its root %s", d.state, d.root),
		"drain the node, set containerd's state to a directory under /run, and reboot")
}

// checkDocker refuses a containerd that a running dockerd started, was pointed at, or found by itself.
func (d daemon) checkDocker() error {
	dockers, err := named(d.v, "dockerd")
	for _, docker := range dockers {
		var file struct{ Containerd string }
		name := docker.absolute(cmp.Or(flagValue(docker.args(), "config-file"), "/etc/docker/daemon.json"))
		text, err := readFile(d.v, name)
		if len(text) > 0 {
			err = json.Unmarshal(text, &file)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s may use this containerd too, and %s cannot be read: %w", docker, name, err)
		}
		socket := cmp.Or(flagValue(docker.args(), "containerd"), file.Containerd, "/run/containerd/containerd.sock")
		if d.v.Parent(d.pid) == docker.pid || d.v.Same(strings.TrimPrefix(socket, "unix://"), d.socket) {
			return report.WithHint(fmt.Errorf("%s uses this containerd too, and a move stops only pods", docker),
				"stop Docker's containers, docker.socket and docker.service for the time of the move")
		}
	}
	return err
}

// checkNamespaces refuses containers that are not the kubelet's. Each has a bundle in the state directory.
func (d daemon) checkNamespaces() error {
	bundles, err := expand(d.v, path.Join(d.state, "io.containerd.runtime.*/*/*/init.pid"))
	for _, bundle := range bundles {
		if namespace := path.Base(path.Dir(path.Dir(bundle))); namespace != "k8s.io" {
			return report.WithHint(fmt.Errorf("containerd has the container %s in its namespace %s, and a move stops only pods", path.Base(path.Dir(bundle)), namespace),
				"stop that namespace's containers for the time of the move")
		}
	}
	return err
}
