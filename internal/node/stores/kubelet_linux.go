package stores

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/node/distro"
	"github.com/reroot-project/reroot/internal/node/host"
)

// settings are the running kubelet's, or those of its next start if no process shows its flags.
func settings(v *host.View, in *distro.Install) (distro.Settings, error) {
	var kubelet process
	var args []string
	found, _ := named(v, "kubelet") // a copy of a node's files has no processes
	for _, p := range found {
		// A wrapper script has that name too, and so has a child between fork and exec.
		switch command := p.command(); {
		case path.Base(command[0]) != "kubelet" || slices.ContainsFunc(command, onlyAsks):
		case args == nil:
			kubelet, args = p, command[1:]
		case !slices.Equal(args, command[1:]):
			return distro.Settings{}, fmt.Errorf("both %s and %s may be the kubelet", kubelet, p)
		}
	}
	return distro.ReadSettings(v.Dir, in, args)
}

func onlyAsks(arg string) bool {
	return arg == "-h" || arg == "--help" || strings.HasPrefix(arg, "--version")
}
