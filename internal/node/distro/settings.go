package distro

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Settings are what a kubelet's flags and configuration say of the disks that are not its root's.
type Settings struct {
	// Endpoint is the container runtime's, and PodLogs the podLogsDir. Neither is checked.
	Endpoint, PodLogs string
	// EvictsForDisk says that some threshold of eviction is about a file system.
	EvictsForDisk bool
}

// kubeletConfig is the part of a KubeletConfiguration that [Settings] come from.
type kubeletConfig struct {
	Endpoint      string            `yaml:"containerRuntimeEndpoint"`
	PodLogs       string            `yaml:"podLogsDir"`
	Hard          map[string]string `yaml:"evictionHard"`
	Soft          map[string]string `yaml:"evictionSoft"`
	KeepsDefaults bool              `yaml:"mergeDefaultEvictionSettings"`
}

// ReadSettings reads the settings of a kubelet that runs with these arguments. If args is
// nil, they are those of the install's next start. Either may be nil, but not both.
func ReadSettings(hostDir string, in *Install, args []string) (Settings, error) {
	var flags []text
	switch {
	case args != nil:
		flags = texts(args...)
	case in == nil:
		return Settings{}, errors.New("neither a process nor a service shows the kubelet's flags")
	case in.configAtStart:
		return Settings{}, fmt.Errorf("the kubelet is not running, and %s writes its configuration only as it starts it", in.Service)
	default:
		flags = slices.Concat(texts(in.defaultArgs...), in.args, texts(in.finalArgs...))
	}
	config, err := filesOf(hostDir).kubeletConfig(flags)
	if err != nil {
		return Settings{}, err
	}
	s := Settings{
		Endpoint: cmp.Or(flagValue(flags, "container-runtime-endpoint"), config.Endpoint, "unix:///run/containerd/containerd.sock"),
		PodLogs:  cmp.Or(config.PodLogs, "/var/log/pods"),
	}
	s.EvictsForDisk = watchesDisk(config.Hard, allFlags(flags, "eviction-hard")) || watchesDisk(config.Soft, allFlags(flags, "eviction-soft"))
	return s, nil
}

func texts(words ...string) (all []text) {
	for _, word := range words {
		all = append(all, made(word, span{}))
	}
	return all
}

func flagValue(args []text, name string) string {
	if f := lastFlag(args, name); f != nil {
		return f.value.String()
	}
	return ""
}

// kubeletConfig merges --config and the drop-ins of --config-dir.
func (f files) kubeletConfig(flags []text) (config kubeletConfig, err error) {
	if name := flagValue(flags, "config"); name != "" {
		if err := f.decodeConfig(name, &config); err != nil {
			return config, err
		}
	}
	if config.Hard == nil || config.KeepsDefaults {
		given := config.Hard
		config.Hard = map[string]string{"nodefs.available": "10%", "nodefs.inodesFree": "5%", "imagefs.available": "15%", "imagefs.inodesFree": "5%"}
		maps.Copy(config.Hard, given)
	}
	if dir := flagValue(flags, "config-dir"); dir != "" {
		err = f.decodeDropIns(dir, &config, 0)
	}
	return config, err
}

// decodeDropIns walks in the kubelet's order. Each file changes only the keys that it has.
func (f files) decodeDropIns(dir string, config *kubeletConfig, depth int) error {
	const maxDepth = 8 // ends a loop of links
	if !path.IsAbs(dir) {
		return fmt.Errorf("the kubelet's --config-dir, %s, is not an absolute path", dir)
	}
	names, err := f.list(dir)
	for _, name := range names {
		switch name = path.Join(dir, name); {
		case err != nil:
		case path.Ext(name) == ".conf":
			err = f.decodeConfig(name, config)
		case depth < maxDepth:
			err = f.decodeDropIns(name, config, depth+1) // a file lists nothing
		}
	}
	return err
}

func (f files) decodeConfig(name string, config *kubeletConfig) error {
	if !path.IsAbs(name) {
		return fmt.Errorf("the kubelet's --config, %s, is not an absolute path", name)
	}
	src, err := f.read(name)
	if src == nil {
		return cmp.Or(err, fmt.Errorf("the kubelet's configuration, %s, does not exist", name))
	}
	if err := yaml.Unmarshal(src.data, config); err != nil {
		return fmt.Errorf("%s: %s", name, strings.Join(strings.Fields(err.Error()), " "))
	}
	return nil
}

// watchesDisk takes the thresholds of the flags, if there are any, in place of those of the files.
func watchesDisk(thresholds map[string]string, flags []flag) bool {
	if len(flags) > 0 {
		thresholds = map[string]string{}
	}
	for _, f := range flags {
		for pair := range strings.SplitSeq(f.value.String(), ",") {
			signal, limit, _ := strings.Cut(pair, "<")
			thresholds[signal] = strings.TrimSpace(limit)
		}
	}
	for signal, limit := range thresholds {
		if strings.Contains(signal, "fs.") && !slices.Contains([]string{"", "0%", "100%"}, limit) { // these turn a signal off
			return true
		}
	}
	return false
}

// A Containerd has the paths of one containerd: its configuration file, and its root and state directories.
type Containerd struct{ Config, Root, State string }
