package stores

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/pelletier/go-toml/v2"

	"github.com/reroot-project/reroot/internal/node/distro"
	"github.com/reroot-project/reroot/internal/node/host"
)

// A config is what containerd's flags and files say of its data.
type config struct {
	root, state string
	// rootFrom is the file or flag that sets root.
	rootFrom string
	// snapshotters has the choice of each runtime handler that makes one, and under "" the default.
	snapshotters map[string]string
	// rootPaths has the snapshotters that are given a directory, and proxies those that are other programs.
	rootPaths map[string]string
	proxies   []string
}

// A configFile is one TOML file. Versions differ only in the keys of Plugins.
type configFile struct {
	Version     int
	Root, State string
	Imports     []string
	Plugins     map[string]pluginConfig
	Proxies     map[string]struct{ Type string } `toml:"proxy_plugins"`
}

type pluginConfig struct {
	RootPath    string `toml:"root_path"`
	Snapshotter string
	Containerd  struct {
		Snapshotter string
		Runtimes    map[string]struct{ Snapshotter string }
	}
}

const (
	snapshotterPrefix = "io.containerd.snapshotter.v1."
	latestVersion     = 4
)

// readConfig follows containerd's LoadConfig: each file overrides those before it, the
// imports come after all files that are already waiting, and flags override everything.
func readConfig(p process, installers distro.Containerd) (config, error) {
	args := p.args()
	defaults := distro.Containerd{Root: "/var/lib/containerd", State: "/run/containerd"}
	if len(args) == 0 {
		defaults = cmp.Or(installers, defaults)
	}
	c := config{
		root: defaults.Root, state: defaults.State, rootFrom: "the default",
		snapshotters: map[string]string{"": overlayfs}, rootPaths: map[string]string{},
	}
	given := cmp.Or(flagValue(args, "config", "c"), defaults.Config)
	queue := []string{p.absolute(cmp.Or(given, "/etc/containerd/config.toml"))}
	for i := 0; i < len(queue); i++ {
		file, err := readConfigFile(p.v, queue[i])
		if i == 0 && given == "" && errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return c, err
		}
		c.merge(queue[i], file)
		for _, pattern := range file.Imports {
			if !path.IsAbs(pattern) {
				pattern = path.Join(path.Dir(queue[i]), pattern)
			}
			names, err := expand(p.v, path.Clean(pattern))
			if err != nil {
				return c, fmt.Errorf("%s imports %s: %w", queue[i], pattern, err)
			}
			queue = append(queue, slices.DeleteFunc(names, func(name string) bool { return slices.Contains(queue, name) })...)
		}
	}
	if root := flagValue(args, "root"); root != "" {
		c.root, c.rootFrom = root, "--root"
	}
	c.root, c.state = p.absolute(c.root), p.absolute(cmp.Or(flagValue(args, "state"), c.state))
	return c, nil
}

func (c *config) merge(name string, file configFile) {
	if file.Root != "" {
		c.root, c.rootFrom = file.Root, name
	}
	c.state = cmp.Or(file.State, c.state)
	choose := func(handler, snapshotter string) {
		if snapshotter != "" {
			c.snapshotters[handler] = snapshotter
		}
	}
	// Version 2 gave plugins their long names, and version 3 split the CRI plugin.
	cri := []string{"cri", "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime"}[min(max(file.Version, 1), 3)-1:]
	for _, id := range cri {
		section := file.Plugins[id].Containerd
		choose("", section.Snapshotter)
		for handler, runtime := range section.Runtimes {
			choose(handler, runtime.Snapshotter)
		}
	}
	choose("", file.Plugins["io.containerd.cri.v1.images"].Snapshotter)
	for id, plugin := range file.Plugins {
		if snapshotter, long := strings.CutPrefix(id, snapshotterPrefix); plugin.RootPath != "" && (long || file.Version < 2) {
			c.rootPaths[snapshotter] = plugin.RootPath
		}
	}
	for _, id := range slices.Sorted(maps.Keys(file.Proxies)) {
		if file.Proxies[id].Type == "snapshot" {
			c.proxies = append(c.proxies, id)
		}
	}
}

func readConfigFile(v *host.View, name string) (file configFile, err error) {
	text, err := readFile(v, name)
	if err != nil {
		return file, err
	}
	err = toml.Unmarshal(text, &file)
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		return file, fmt.Errorf("%s:%d: %w", name, line, err)
	} else if err != nil {
		return file, fmt.Errorf("%s: %w", name, err)
	} else if file.Version > latestVersion {
		return file, fmt.Errorf("%s has version %d, and reroot knows versions 1 to %d", name, file.Version, latestVersion)
	}
	return file, nil
}

// readFile reads a file of settings. A pipe or a device in its place hangs nothing.
func readFile(v *host.View, name string) ([]byte, error) {
	real, err := v.Resolve(name)
	if err != nil || real == os.DevNull {
		return nil, err
	}
	if info, err := os.Stat(v.Local(real)); err != nil {
		return nil, fmt.Errorf("%s: %w", name, errors.Unwrap(err))
	} else if !info.Mode().IsRegular() || info.Size() > 1<<20 {
		return nil, fmt.Errorf("%s is not a regular file of at most 1 MiB", name)
	}
	return os.ReadFile(v.Local(real))
}

// expand is a glob among the node's files. For containerd only a star makes a pattern.
func expand(v *host.View, pattern string) ([]string, error) {
	if !strings.Contains(pattern, "*") {
		return []string{pattern}, nil
	}
	dirs, err := expand(v, path.Dir(pattern))
	if err != nil {
		return nil, err
	}
	var found []string
	for _, dir := range dirs {
		real, err := v.Resolve(dir)
		if err != nil {
			return nil, err
		}
		entries, err := os.ReadDir(v.Local(real))
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
			return nil, err
		}
		for _, entry := range entries {
			if matches, err := path.Match(path.Base(pattern), entry.Name()); err != nil {
				return nil, err
			} else if matches {
				found = append(found, path.Join(dir, entry.Name()))
			}
		}
	}
	return found, nil
}
