package installer

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// readKubelet reads a service that runs the kubelet itself, as kubeadm's does.
func (in *Install) readKubelet(argv []text) (bool, error) {
	program, at := in.unit.program(), in.unit.execStart[0].span()
	// A program that is absent or unreadable is taken for what its name says.
	start, _ := in.files.head(program, 2)
	if string(start) == "#!" || path.Base(program) != "kubelet" && (len(argv) == 0 || !strings.HasPrefix(argv[0].String(), "--")) {
		return false, fmt.Errorf("%s:%d: the kubelet is started through %s, which may give it any flags", at.file.path, at.line(), program)
	}
	in.Name = Systemd
	if slices.ContainsFunc(in.unit.files, func(file text) bool { return path.Base(file.String()) == "kubeadm-flags.env" }) {
		in.Name = Kubeadm
	}
	in.useArgs(argv, at.file.path)
	return true, nil
}
