package distro

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/kubelet"
)

func rancherDataDir(name Name) string { return "/var/lib/rancher/" + string(name) }

func rancherKubeconfigs(name Name, dataDir string) (admin, kubelet string) {
	return fmt.Sprintf("/etc/rancher/%s/%[1]s.yaml", name), path.Join(dataDir, "agent/kubelet.kubeconfig")
}

// ErasedByUninstall returns an error for a root that the uninstall script of k3s
// or RKE2 would delete with its volumes still mounted, and so empty them. Both
// unmount under the default root alone. dataDir is the distribution's, or "" if
// nothing changes it.
func ErasedByUninstall(root, dataDir string) error {
	for _, dir := range []string{dataDir, rancherDataDir(K3s), rancherDataDir(RKE2), kubelet.DefaultRoot} {
		if dir != "" && root != kubelet.DefaultRoot && host.Within(root, path.Clean(dir)) {
			return fmt.Errorf("%s lies in %s, which the uninstall script of k3s or RKE2 deletes through any mounted volume, emptying it", root, path.Clean(dir))
		}
	}
	return nil
}

// readRancher reads k3s or RKE2, which share pkg/configfilearg and the agent's
// code. Their configuration files become flags ahead of the command line's.
func (in *Install) readRancher(argv []text) (bool, error) {
	server := hasWord(argv, "server")
	if !server && !hasWord(argv, "agent") {
		return false, nil
	}
	env, err := in.unit.variables(in.files)
	if err != nil {
		return false, err
	}
	variable := func(name string) string { return env[strings.ToUpper(string(in.Name))+"_"+name].String() }
	config, err := in.rancherConfig(argv, variable("CONFIG_FILE"))
	if err != nil {
		return false, err
	}
	flags, err := in.files.rancherFlags(config)
	if err != nil {
		return false, err
	}
	flags = append(flags, argv...)
	in.DataDir = path.Clean(settingOr(lastFlag(flags, "data-dir", "d"), Setting{Value: cmp.Or(variable("DATA_DIR"), rancherDataDir(in.Name))}).Value)
	in.adminKubeconfig, in.Kubeconfig = rancherKubeconfigs(in.Name, in.DataDir)
	in.adminKubeconfig = settingOr(lastFlag(flags, "write-kubeconfig", "o"), Setting{Value: in.adminKubeconfig}).Value
	if server && switchedOn(flags, "disable-agent") {
		return in.controllerOnly()
	}
	if switchedOn(flags, "rootless") {
		return false, errors.New("a rootless kubelet keeps its files in a mount namespace of its own")
	}

	var args []text
	for _, f := range allFlags(flags, "kubelet-arg") {
		// "name+=" and "name-=" ask for a place after or before the other uses.
		name, value, ok := f.value.trimLeft("-").cut('=')
		if !ok || len(name) == 0 {
			continue
		}
		arg := slices.Concat(made("--", name.span()), name.trimRight("+-"), made("=", name.span()), value)
		if name[len(name)-1].b == '-' {
			args = slices.Insert(args, 0, arg)
		} else {
			args = append(args, arg)
		}
	}
	in.useArgs(args, in.unit.path)
	in.additions = func(name, value string) ([]edit, error) { return in.addToRancher(config, name, value) }
	// RKE2's control plane is static pods, which outlive the service; its supervisor does not.
	in.ControlPlane = server
	in.nodeName = lastFlag(flags, "node-name")
	in.Runtime = lastFlag(flags, "container-runtime-endpoint") == nil && !switchedOn(flags, "docker")
	return true, nil
}

func (in *Install) addToRancher(config, name, value string) ([]edit, error) {
	arg := name + "=" + value
	var edits []edit
	if old := lastFlag(in.args, name); old != nil {
		src := old.name[0].from.file
		// This fails for a file that is no YAML, such as the unit; the other ways remain.
		if data, err := replaceScalars(src.data, func(s string) string {
			if rest := strings.TrimLeft(s, "-"); strings.HasPrefix(rest, name+"=") {
				return strings.TrimSuffix(s, rest) + arg
			}
			return s
		}); err == nil {
			edits = append(edits, edit{src.path, data})
		}
	}
	dropIn, line := config+".d/zz-reroot.yaml", "  - "+arg
	if !slices.ContainsFunc(in.args, func(arg text) bool { return arg[0].from.file.path == dropIn }) {
		line = "kubelet-arg+:\n" + line
	}
	added, err := in.files.appendLine(dropIn, line)
	return append(append(edits, added), in.addToCommand("--kubelet-arg="+arg)...), err
}

// rancherConfig returns the path of the main configuration file.
func (in *Install) rancherConfig(argv []text, fromVariable string) (string, error) {
	config := "/etc/rancher/" + string(in.Name) + "/config.yaml"
	if given := allFlags(argv, "config", "c"); len(given) > 0 {
		config = given[0].value.String()
	}
	config = cmp.Or(fromVariable, config)
	if !path.IsAbs(config) {
		// It may be a URL with a password, so it is not shown.
		return "", errors.New("its configuration is not a file with an absolute path")
	}
	return config, nil
}

// rancherFlags merges config and its drop-ins: a later key replaces an earlier
// one, unless it ends in "+".
func (f files) rancherFlags(config string) ([]text, error) {
	dropIns, err := f.list(config + ".d")
	if err != nil {
		return nil, err
	}
	names := []string{config}
	for _, name := range dropIns {
		if ext := strings.ToLower(path.Ext(name)); ext == ".yaml" || ext == ".yml" {
			names = append(names, config+".d/"+name)
		}
	}
	var order []string
	byKey := map[string][]text{}
	for _, name := range names {
		src, err := f.read(name)
		if err != nil {
			return nil, err
		}
		pairs, err := topPairs(src)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		for pair := range slices.Chunk(pairs, 2) {
			key, appends := strings.CutSuffix(pair[0].Value, "+")
			if !slices.Contains(order, key) {
				order = append(order, key)
			}
			if !appends {
				byKey[key] = nil
			}
			for _, item := range scalars(pair[1]) {
				byKey[key] = append(byKey[key], made("--"+key+"="+item.Value, lineSpan(src, item.Line)))
			}
		}
	}
	var flags []text
	for _, key := range order {
		flags = append(flags, byKey[key]...)
	}
	return flags, nil
}

// topPairs returns the keys and values of a file's first document, in turn.
func topPairs(src *source) ([]*yaml.Node, error) {
	if src == nil {
		return nil, nil
	}
	var doc yaml.Node
	if err := yaml.Unmarshal(src.data, &doc); err != nil {
		// The parser's own error has no number for line 1, and often the wrong one for others.
		_, placed := manifest.Objects(src.data)
		return nil, cmp.Or(placed, err)
	}
	if len(doc.Content) == 0 || doc.Content[0].Tag == "!!null" {
		return nil, nil
	}
	if doc.Content[0].Kind != yaml.MappingNode {
		return nil, errors.New("it is not a map of settings")
	}
	return doc.Content[0].Content, nil
}

func scalars(value *yaml.Node) []*yaml.Node {
	value = cmp.Or(value.Alias, value)
	if value.Kind != yaml.SequenceNode {
		return []*yaml.Node{value}
	}
	items := make([]*yaml.Node, len(value.Content))
	for i, item := range value.Content {
		items[i] = cmp.Or(item.Alias, item)
	}
	return items
}

// lineSpan returns the empty span at the start of a line.
func lineSpan(src *source, line int) span {
	start := 0
	for ; line > 1; line-- {
		start += bytes.IndexByte(src.data[start:], '\n') + 1
	}
	return span{src, start, start}
}
