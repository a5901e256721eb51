package kubelet

import (
	"errors"
	"fmt"
	"path"
	"strings"
)

// ForCommand returns the layout of the kubelet that runs with this command
// line, program first. A kubelet of its own with no --root-dir uses
// [DefaultRoot]. One embedded in another program, as in k3s and MicroK8s, gets
// its flags elsewhere, so there a missing flag is an error.
//
// An error quotes no argument but the directory at fault: others may be tokens.
func ForCommand(argv []string) (Layout, error) {
	root, given := flagValue(argv, "root-dir")
	if !given {
		if !standalone(argv) {
			return Layout{}, errors.New("the kubelet is embedded in another program, whose command line does not show its root")
		}
		root = DefaultRoot
	}
	layout, err := ForRoot(root)
	if err != nil {
		return Layout{}, fmt.Errorf("--root-dir: %w", err)
	}
	if dir, ok := certDir(argv); ok {
		layout.CertDir = dir
	}
	return layout, nil
}

// certDir returns the certificate directory, if argv tells it.
func certDir(argv []string) (string, bool) {
	if dir, given := flagValue(argv, "cert-dir"); given {
		return path.Clean(dir), path.IsAbs(dir)
	}
	return stock(DefaultRoot).CertDir, standalone(argv)
}

// standalone reports whether argv, which is known to run a kubelet, holds that
// kubelet's own flags. A renamed kubelet is told by its --kubeconfig, which
// the programs that embed one take only after a subcommand, if at all.
func standalone(argv []string) bool {
	if namedKubelet(argv) {
		return true
	}
	_, given := flagValue(argv, "kubeconfig")
	return given && strings.HasPrefix(argv[1], "-")
}

func namedKubelet(argv []string) bool {
	return len(argv) > 0 && path.Base(argv[0]) == "kubelet" ||
		len(argv) > 1 && path.Base(argv[0]) == "hyperkube" && argv[1] == "kubelet"
}

// flagValue reads a flag as the kubelet does: the last use wins, "_" is as
// good as "-", and "--" ends the flags.
func flagValue(argv []string, name string) (value string, given bool) {
	for i := 1; i < len(argv) && argv[i] != "--"; i++ {
		flag, rest, joined := strings.Cut(argv[i], "=")
		if !strings.HasPrefix(flag, "--") || strings.ReplaceAll(flag[2:], "_", "-") != name {
			continue
		}
		if !joined && i+1 < len(argv) {
			i++
			rest = argv[i]
		}
		value, given = rest, true
	}
	return value, given
}
