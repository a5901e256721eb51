package distro

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

// A rancher is k3s or RKE2, which share their agent's code and the form of their settings.
type rancher struct {
	name, title string
	// inVersion is the part of a kubelet's version that shows it.
	inVersion string
	// embedded says that the kubelet runs inside its program.
	embedded bool
}

var (
	k3s  = rancher{name: "k3s", title: "k3s", inVersion: "k3s", embedded: true}
	rke2 = rancher{name: "rke2", title: "RKE2", inVersion: "+rke2"}
)

func (r rancher) preset() kubelet.Preset {
	return kubelet.Preset{Name: r.name, Title: r.title, Layout: upstream(kubelet.DefaultRoot)}
}

// oldK3sRoot was the root before 0.10.0, and held the device plugins until 1.17.3.
const oldK3sRoot = "/var/lib/rancher/k3s/agent/kubelet"

func oldK3sLayout(root string) kubelet.Layout {
	layout := upstream(root)
	layout.DevicePluginDir = oldK3sRoot + "/device-plugins"
	return layout
}

func (r rancher) dataDir() string { return "/var/lib/rancher/" + r.name }

func (rancher) warnings(*Install, Move) []report.Finding { return nil }

// erases knows that both scripts unmount under the default root alone.
func (rancher) erases(root, dataDir string) error {
	for _, dir := range []string{dataDir, k3s.dataDir(), rke2.dataDir(), kubelet.DefaultRoot} {
		if dir != "" && root != kubelet.DefaultRoot && host.Within(root, path.Clean(dir)) {
			return fmt.Errorf("%s lies in %s, which the uninstall script of k3s or RKE2 deletes through any mounted volume, emptying it", root, path.Clean(dir))
		}
	}
	return nil
}

// argKey is the setting whose values go to the kubelet. Files are read in order,
// config.yaml and then config.yaml.d, and a key replaces what came before unless it ends in "+".
const argKey = "kubelet-arg"

// kubeletFlags returns the flags that the kubelet gets for these values of argKey.
// Each is "name=value" with any dashes in front. "name-=" and "name+=" ask for a
// place before or after the other uses.
func kubeletFlags(values ...text) (flags []text) {
	for _, arg := range values {
		name, value, ok := arg.trimLeft("-").cut('=')
		if !ok || len(name) == 0 {
			continue
		}
		place := len(flags)
		if name[len(name)-1].b == '-' {
			place = 0
		}
		flags = slices.Insert(flags, place, slices.Concat(made("--", name.span()), name.trimRight("+-"), made("=", name.span()), value))
	}
	return flags
}

// kubeletArgValue returns what one value of argKey gives the named flag, if it is for that one.
func kubeletArgValue(arg, name string) (string, bool) {
	if f := lastFlag(kubeletFlags(made(arg, span{})), name); f != nil {
		return f.value.String(), true
	}
	return "", false
}

// kubeletArgs returns the path of each argument that is in force at the end of
// the document, the key that holds the last ones, and whether they replace those of earlier files.
func kubeletArgs(doc *object.Node) (args []object.Path, last string, replaces bool) {
	for i, key := range doc.Keys {
		if key == argKey {
			args, replaces = nil, true
		} else if key != argKey+"+" {
			continue
		}
		if last = key; doc.Values[i].Is(object.String) {
			args = append(args, object.Path{key})
		}
		for j := range doc.Values[i].Items() {
			args = append(args, object.Path{key}.Item(j))
		}
	}
	return args, last, replaces
}

// updateKubeletArgs gives every use of one flag in a document this value.
func updateKubeletArgs(doc *object.Node, name, value string) (ops []object.Op, found bool) {
	args, _, _ := kubeletArgs(doc)
	for _, path := range args {
		arg := doc.Str(path...)
		if old, ok := kubeletArgValue(arg, name); ok {
			ops, found = append(ops, setString(doc, path, strings.TrimSuffix(arg, old)+value)...), true
		}
	}
	return ops, found
}

func isYAML(file string) bool {
	ext := strings.ToLower(path.Ext(file))
	return ext == ".yaml" || ext == ".yml"
}

// On a Node.

// nodeArgs returns the arguments that a Node publishes, with the config files
// merged in, as a JSON list in which each "--flag=value" is split in two.
func (r rancher) nodeArgs(n Node) string { return n.Annotations[r.name+".io/node-args"] }

func (r rancher) shownBy(n Node) bool {
	return strings.Contains(n.KubeletVersion, r.inVersion) || r.nodeArgs(n) != ""
}

func (r rancher) layoutOf(n Node) (kubelet.Layout, error) {
	var args []string
	if json.Unmarshal([]byte(r.nodeArgs(n)), &args) != nil || len(args) == 0 {
		return kubelet.Layout{}, ErrNotPublished
	}
	var words []string // with the flags that k3s left whole split too
	for _, arg := range args {
		if name, value, joined := strings.Cut(arg, "="); joined && strings.HasPrefix(arg, "-") {
			words = append(words, name, value)
		} else {
			words = append(words, arg)
		}
	}
	words = append(words, "", "") // for values that are missing at the end
	var values []text
	dataDir, rootless := "", false
	for i, word := range words {
		switch strings.TrimLeft(word, "-") {
		case argKey:
			value := words[i+1]
			if !strings.Contains(value, "=") {
				value += "=" + words[i+2] // "--kubelet-arg --root-dir=X" was split as well
			}
			values = append(values, made(value, span{}))
		case "data-dir", "d":
			dataDir = words[i+1]
		case "rootless":
			rootless = strings.HasPrefix(word, "-") && words[i+1] != "false"
		}
	}
	argv := []string{"kubelet"}
	for _, f := range kubeletFlags(values...) {
		argv = append(argv, f.String())
	}
	layout, err := kubelet.ForCommand(argv)
	if err != nil {
		return kubelet.Layout{}, err
	}
	if rootless && layout.Root == kubelet.DefaultRoot {
		if !path.IsAbs(dataDir) {
			return kubelet.Layout{}, errors.New("rootless k3s keeps the kubelet's files in a user's home, which the Node does not show")
		}
		return layout.WithRoot(dataDir + "/agent/kubelet")
	}
	if r == k3s && n.Before("1.17.3") {
		layout.DevicePluginDir = oldK3sLayout(layout.Root).DevicePluginDir
	}
	return layout, nil
}

// On a node's disk.

func (r rancher) embeds(program string) bool { return r.embedded && strings.HasPrefix(program, r.name) }

func (r rancher) services() []string {
	if r == k3s {
		return []string{"k3s.service", "k3s-agent.service"}
	}
	return []string{"rke2-server.service", "rke2-agent.service"}
}

func (r rancher) starts(u *unit) bool { return strings.HasPrefix(path.Base(u.program()), r.name) }

func (r rancher) kubeconfigs(dataDir string) (admin, kubelet string) {
	return fmt.Sprintf("/etc/rancher/%s/%[1]s.yaml", r.name), path.Join(cmp.Or(dataDir, r.dataDir()), "agent/kubelet.kubeconfig")
}

// read follows pkg/configfilearg: the configuration files become flags ahead of the command line's.
func (r rancher) read(in *Install, argv []text) (bool, error) {
	server := hasWord(argv, "server")
	if !server && !hasWord(argv, "agent") {
		return false, nil
	}
	env, err := in.unit.variables(in.files)
	if err != nil {
		return false, err
	}
	variable := func(name string) string { return env[strings.ToUpper(r.name)+"_"+name].String() }
	config, err := r.configFile(argv, variable("CONFIG_FILE"))
	if err != nil {
		return false, err
	}
	flags, err := in.files.rancherFlags(config)
	if err != nil {
		return false, err
	}
	flags = append(flags, argv...)
	in.DataDir = path.Clean(settingOr(lastFlag(flags, "data-dir", "d"), Setting{Value: cmp.Or(variable("DATA_DIR"), r.dataDir())}).Value)
	in.adminKubeconfig, in.Kubeconfig = r.kubeconfigs(in.DataDir)
	in.adminKubeconfig = settingOr(lastFlag(flags, "write-kubeconfig", "o"), Setting{Value: in.adminKubeconfig}).Value
	if server && switchedOn(flags, "disable-agent") {
		return in.controllerOnly()
	}
	if switchedOn(flags, "rootless") {
		return false, errors.New("a rootless kubelet keeps its files in a mount namespace of its own")
	}

	var values []text
	for _, f := range allFlags(flags, argKey) {
		values = append(values, f.value)
	}
	in.useArgs(kubeletFlags(values...), in.unit.path)
	in.Embedded = r.embedded
	in.additions = func(name, value string) ([]edit, error) { return in.addToRancher(config, name, value) }
	// RKE2's control plane is static pods, which outlive the service; its supervisor does not.
	in.ControlPlane = server
	in.nodeName = lastFlag(flags, "node-name")
	in.Runtime = lastFlag(flags, "container-runtime-endpoint") == nil && !switchedOn(flags, "docker")
	in.useRancherRuntime(flags)
	return true, nil
}

// useRancherRuntime follows pkg/agent/config and pkg/daemons/agent, which RKE2 shares.
func (in *Install) useRancherRuntime(flags []text) {
	agent, endpoint := path.Join(in.DataDir, "agent"), flagValue(flags, "container-runtime-endpoint")
	if in.Runtime {
		endpoint = "/run/k3s/containerd/containerd.sock"
		in.Containerd = Containerd{agent + "/etc/containerd/config.toml", agent + "/containerd", path.Dir(endpoint)}
	}
	in.defaultArgs = []string{"--container-runtime-endpoint=" + cmp.Or(endpoint, "/run/k3s/cri-dockerd/cri-dockerd.sock"), "--eviction-hard=nodefs.available<5%"}
	// Later releases write those to a drop-in directory, and copy the user's --config and --config-dir into it.
	if dropIns, _ := in.files.list(agent + "/etc/kubelet.conf.d"); len(dropIns) > 0 {
		in.defaultArgs, in.finalArgs = nil, []string{"--config=", "--config-dir=" + agent + "/etc/kubelet.conf.d"}
	}
}

func (in *Install) addToRancher(config, name, value string) ([]edit, error) {
	arg := name + "=" + value
	var edits []edit
	if old := lastFlag(in.args, name); old != nil {
		src := old.name[0].from.file
		// This fails for a file that is no YAML, such as the unit; the other ways remain.
		if data, err := manifest.Edit(src.data, func(doc *object.Node) ([]object.Op, error) {
			ops, _ := updateKubeletArgs(doc, name, value)
			return ops, nil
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

// configFile returns the path of the main configuration file.
func (r rancher) configFile(argv []text, fromVariable string) (string, error) {
	config := "/etc/rancher/" + r.name + "/config.yaml"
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
		if isYAML(name) {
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

// In the file that nodes are made from.

func (r rancher) format() *format {
	return &format{
		name: "k3s", title: "the config.yaml of k3s or RKE2", reapplied: "when its service next starts", set: r.setInConfig,
		owns: func(file string, docs []*object.Node) bool {
			return slices.ContainsFunc(docs, isK3s) || namedForK3s(file, docs)
		},
		foreign: func(doc *object.Node) error {
			if !plainSettings(doc) {
				return notFor("k3s or RKE2", doc)
			} else if key := foreignSetting(doc); key != "" {
				return fault(doc.Get(key), "%q, as it is here, is no setting of theirs", key)
			}
			return nil
		},
	}
}

// plainSettings reports whether doc is a map that is no Kubernetes object.
func plainSettings(doc *object.Node) bool {
	return doc.Is(object.Map) && doc.Get("kind") == nil && doc.Get("apiVersion") == nil
}

// isK3s knows the file by its keys, since it has no header.
func isK3s(doc *object.Node) bool {
	known := []string{
		argKey, "agent-token", "cloud-provider-name", "cluster-cidr", "cluster-init", "data-dir", "flannel-backend", "kube-apiserver-arg",
		"node-external-ip", "node-ip", "node-label", "node-name", "node-taint", "protect-kernel-defaults", "tls-san", "token-file", "write-kubeconfig-mode",
	}
	return plainSettings(doc) && (strings.HasPrefix(doc.Str("server"), "https://") && doc.Str("token") != "" ||
		slices.ContainsFunc(doc.Keys, func(key string) bool { return slices.Contains(known, strings.TrimSuffix(key, "+")) }))
}

// namedForK3s knows it by its name, when it is empty or has only rarer keys.
func namedForK3s(file string, docs []*object.Node) bool {
	abs, _ := filepath.Abs(file) // without a working directory, the name alone serves
	place := strings.ToLower(filepath.Base(filepath.Dir(abs)) + "/" + filepath.Base(file))
	named := filepath.Base(file) == "config.yaml" || isDropIn(file) || strings.Contains(place, "k3s") || strings.Contains(place, "rke2")
	return named && (len(docs) == 0 || plainSettings(docs[0]))
}

func isDropIn(file string) bool {
	abs, _ := filepath.Abs(file)
	return strings.HasSuffix(filepath.Dir(abs), ".yaml.d")
}

func (r rancher) setInConfig(e *configEditor, src []byte, docs []*object.Node) ([]byte, error) {
	if len(docs) > 1 {
		return nil, report.WithHint(fault(docs[1], "k3s and RKE2 read only a file's first document"),
			"join the documents")
	}
	for _, dataDir := range e.dataDirs(docs) {
		if err := r.erases(e.root, dataDir); err != nil {
			return nil, report.WithHint(err,
				"choose a directory of its own, such as /data/kubelet; or keep the default root, and run 'reroot move --data DIR' on the node")
		}
	}
	key := argKey
	if isDropIn(e.file) {
		key += "+" // or it would throw away the main file's arguments
	}
	if len(docs) == 0 {
		src = appendLines(src, key+":")
	}
	e.checkDropIns()
	e.leftByReset("the killall and uninstall scripts")
	return editEach(src, plainSettings, func(doc *object.Node) ([]object.Op, error) {
		ops, found := updateKubeletArgs(doc, "root-dir", e.root)
		if _, last, _ := kubeletArgs(doc); last != "" {
			key = last
		}
		arg := object.NewString("root-dir=" + e.root)
		switch old := doc.Get(key); {
		case found:
			return ops, nil
		case old.Is(object.String):
			return []object.Op{object.Set(doc, object.Path{key}, object.NewList(old, arg))}, nil
		default:
			return []object.Op{object.Set(doc, object.Path{key, object.End}, arg)}, expect(doc, object.Path{key}, object.List)
		}
	})
}

// neighbours returns the files that are read with this one, before it and after it.
func (e *configEditor) neighbours() (before, after []string) {
	dir, own := e.file+".d", ""
	if isDropIn(e.file) {
		dir, own = filepath.Dir(e.file), filepath.Base(e.file)
		abs, _ := filepath.Abs(dir) // isDropIn has done the same
		before = []string{strings.TrimSuffix(abs, ".d")}
	}
	files, _ := os.ReadDir(dir) // most have none
	for _, file := range files {
		switch {
		case file.IsDir() || !isYAML(file.Name()):
		case file.Name() < own:
			before = append(before, filepath.Join(dir, file.Name()))
		case file.Name() > own:
			after = append(after, filepath.Join(dir, file.Name()))
		}
	}
	return before, after
}

func readObjects(name string) ([]*object.Node, error) {
	text, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return manifest.Objects(text)
}

// dataDirs returns "" for the default, and each data-dir that this file or a neighbour sets.
func (e *configEditor) dataDirs(docs []*object.Node) []string {
	before, after := e.neighbours()
	for _, name := range append(before, after...) {
		more, _ := readObjects(name) // one that cannot be read sets none
		docs = slices.Concat(docs, more)
	}
	dirs := []string{""}
	for _, doc := range docs {
		dirs = append(dirs, doc.Str("data-dir"))
	}
	return dirs
}

// checkDropIns reports a file that is read after this one and undoes the setting.
func (e *configEditor) checkDropIns() {
	_, after := e.neighbours()
	culprit := ""
	for _, name := range after {
		docs, err := readObjects(name)
		if err != nil {
			e.say(report.Warning, report.RuleNotChecked, fmt.Sprintf("%s is read later and may undo this, but cannot be read: %v", name, err), "")
		}
		if len(docs) == 0 {
			continue
		}
		args, _, replaces := kubeletArgs(docs[0])
		if replaces {
			culprit = name
		}
		for _, path := range args {
			if root, ok := kubeletArgValue(docs[0].Str(path...), "root-dir"); ok && root == e.root {
				culprit = ""
			} else if ok {
				culprit = name
			}
		}
	}
	if culprit != "" {
		e.say(report.Error, report.RuleOverridden, culprit+" is read later, and replaces "+argKey+" or sets another root", "run this command on that file too")
	}
}
