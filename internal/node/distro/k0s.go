package distro

import (
	"path"
)

const k0sDataDir = "/var/lib/k0s"

func k0sKubeconfigs(dataDir string) (admin, kubelet string) {
	return path.Join(dataDir, "pki/admin.conf"), path.Join(dataDir, "kubelet.conf")
}

// readK0s follows k0s's pkg/config/cfgvars.go and pkg/component/worker/kubelet.go.
// Extra kubelet arguments beat --kubelet-root-dir, which beats --data-dir, and
// only the last two take the certificates along.
func (in *Install) readK0s(argv []text) (bool, error) {
	in.Name = K0s
	in.ControlPlane = hasWord(argv, "controller") || hasWord(argv, "server")
	data := settingOr(k0sFlag(argv, "data-dir"), Setting{Value: k0sDataDir, File: in.unit.execStart[0].span().file.path})
	in.DataDir = path.Clean(data.Value)
	in.adminKubeconfig, in.Kubeconfig = k0sKubeconfigs(in.DataDir)
	switch {
	case hasWord(argv, "worker"):
	case !in.ControlPlane:
		return false, nil
	case !switchedOn(argv, "enable-worker") && !switchedOn(argv, "single"):
		return in.controllerOnly()
	}
	in.Runtime = k0sFlag(argv, "cri-socket") == nil

	in.OwnRoot = path.Join(in.DataDir, "kubelet")
	data.Value, data.written = in.OwnRoot, nil
	own := settingOr(k0sFlag(argv, "kubelet-root-dir"), data)

	extra := k0sFlag(argv, "kubelet-extra-args")
	if extra != nil {
		for _, field := range extra.value.fields() {
			// k0s splits at blanks, so it knows no "--flag value".
			if field.index('=') >= 0 {
				in.args = append(in.args, field)
			}
		}
	}
	in.Root = settingOr(lastFlag(in.args, "root-dir"), own)
	own.Value, own.written = path.Join(own.Value, "pki"), nil
	in.CertDir = settingOr(lastFlag(in.args, "cert-dir"), own)
	in.additions = func(name, value string) ([]edit, error) { return in.addToK0s(extra, name, value) }
	return true, nil
}

func (in *Install) addToK0s(extra *flag, name, value string) ([]edit, error) {
	if name == "root-dir" && lastFlag(in.args, name) == nil {
		// Releases before 1.31.8 and 1.32.1 lack the flag. Looking for its name in
		// the program holds for rebuilds too, and runs nothing.
		has, err := in.files.contains(in.unit.program(), "kubelet-root-dir")
		if has || err != nil {
			return in.addToCommand("--kubelet-root-dir=" + value), err
		}
	}
	word := "--" + name + "=" + value
	if extra == nil {
		return in.addToCommand("--kubelet-extra-args=" + word), nil
	}
	// A second --kubelet-extra-args would replace the first. "k0s install" writes a space as \x20.
	return []edit{insertAfter(extra.value, " "+word), insertAfter(extra.value, `\x20`+word)}, nil
}

// k0sFlag is lastFlag for k0s's own flags, where an empty value means the default.
func k0sFlag(argv []text, name string) *flag {
	if f := lastFlag(argv, name); f != nil && len(f.value) > 0 {
		return f
	}
	return nil
}
