package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/manifest"
	"github.com/reroot-project/reroot/internal/node/distro"
	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// k3s and RKE2 read config.yaml and then config.yaml.d in order. A key replaces
// what came before, unless it ends in "+" (pkg/configfilearg).

const argKey = "kubelet-arg"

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

// rootArg returns what comes before the value in an argument that sets the root.
func rootArg(arg string) (prefix string, ok bool) {
	name, _, ok := strings.Cut(arg, "=")
	return name + "=", ok && isRootFlag(strings.Trim(name, "-+"))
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

func (e *editor) k3s(src []byte, docs []*object.Node) ([]byte, error) {
	if len(docs) > 1 {
		return nil, report.WithHint(fault(docs[1], "k3s and RKE2 read only a file's first document"),
			"join the documents")
	}
	for _, dataDir := range e.dataDirs(docs) {
		if err := distro.ErasedByUninstall(e.root, dataDir); err != nil {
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
		var ops []object.Op
		args, last, _ := kubeletArgs(doc)
		found := false
		for _, path := range args {
			if prefix, ok := rootArg(doc.Str(path...)); ok {
				ops, found = append(ops, setString(doc, path, prefix+e.root)...), true
			}
		}
		if last != "" {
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
func (e *editor) neighbours() (before, after []string) {
	dir, own := e.file+".d", ""
	if isDropIn(e.file) {
		dir, own = filepath.Dir(e.file), filepath.Base(e.file)
		abs, _ := filepath.Abs(dir) // isDropIn has done the same
		before = []string{strings.TrimSuffix(abs, ".d")}
	}
	files, _ := os.ReadDir(dir) // most have none
	for _, file := range files {
		switch ext := strings.ToLower(filepath.Ext(file.Name())); {
		case file.IsDir() || ext != ".yaml" && ext != ".yml":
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
func (e *editor) dataDirs(docs []*object.Node) []string {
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
func (e *editor) checkDropIns() {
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
			arg := docs[0].Str(path...)
			if prefix, ok := rootArg(arg); ok && arg == prefix+e.root {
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
