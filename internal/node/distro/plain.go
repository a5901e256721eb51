package distro

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// runsKubelet reports whether the service or its program is named for a kubelet.
func (u *unit) runsKubelet() bool {
	return path.Base(u.program()) == "kubelet" || kubeletService(u.name)
}

// readKubelet reads a service that runs the kubelet itself, as kubeadm's does.
func readKubelet(in *Install, argv []text) (bool, error) {
	program, at := in.unit.program(), in.unit.execStart[0].span()
	// A program that is absent or unreadable is taken for what its name says.
	start, _ := in.files.head(program, 2)
	if string(start) == "#!" || path.Base(program) != "kubelet" && (len(argv) == 0 || !strings.HasPrefix(argv[0].String(), "--")) {
		return false, fmt.Errorf("%s:%d: the kubelet is started through %s, which may give it any flags", at.file.path, at.line(), program)
	}
	in.useArgs(argv, at.file.path)
	in.additions = func(name, value string) ([]edit, error) {
		word := "--" + name + "=" + value
		edits, err := in.addToLastVariable(word)
		return append(edits, in.addToCommand(word)...), err
	}
	return true, nil
}

// addToLastVariable uses the variable that ends the command line, which for
// kubeadm is KUBELET_EXTRA_ARGS. Unlike kubeadm-flags.env, its file outlasts
// init, join and reset.
func (in *Install) addToLastVariable(word string) ([]edit, error) {
	words, err := in.unit.words(in.unit.execStart[0])
	if err != nil {
		return nil, err
	}
	name, isVariable := strings.CutPrefix(words[len(words)-1].String(), "$")
	if !isVariable {
		return nil, nil
	}
	env, err := in.unit.variables(in.files)
	if err != nil {
		return nil, err
	}
	if value := env[name].trim(); len(value) > 0 {
		return []edit{insertAfter(value, " "+word)}, nil
	}
	if len(in.unit.files) == 0 {
		return nil, nil
	}
	file := strings.TrimPrefix(in.unit.specify(in.unit.files[len(in.unit.files)-1]).String(), "-")
	if !path.IsAbs(file) || strings.ContainsAny(file, "*?[") {
		return nil, nil
	}
	added, err := in.files.appendLine(file, name+"="+word)
	if err != nil {
		return nil, err
	}
	// The packages ship the file with an empty assignment, which is the place to fill.
	lines := strings.SplitAfter(string(added.data), "\n")
	if i := slices.IndexFunc(lines, func(line string) bool { return strings.TrimSpace(line) == name+"=" }); i >= 0 {
		lines[i] = strings.Replace(lines[i], "=", "="+word, 1)
		return []edit{{file, []byte(strings.Join(lines[:len(lines)-2], ""))}, added}, nil
	}
	return []edit{added}, nil
}
