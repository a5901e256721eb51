package distro

import (
	"errors"
	"path"
	"slices"
)

// Kubeconfigs returns the kubeconfigs that distributions keep on this host,
// an administrator's before a kubelet's. Some may be closed to the caller.
func Kubeconfigs(hostDir string) []string {
	f := filesOf(hostDir)
	var admins, kubelets []string
	add := func(admin, kubelet string) { admins, kubelets = append(admins, admin), append(kubelets, kubelet) }
	in, err := read(f)
	if controller, ok := errors.AsType[*ControllerError](err); ok {
		add(controller.adminKubeconfig, "")
	} else if err == nil && in.adminKubeconfig != "" {
		add(in.adminKubeconfig, in.Kubeconfig)
	} else {
		// With no service to say which is in use, each is looked for in its usual place.
		for _, d := range distributions {
			add(d.kubeconfigs(""))
		}
	}
	return slices.DeleteFunc(append(admins, kubelets...), func(name string) bool {
		if !path.IsAbs(name) {
			return true
		}
		_, err := f.head(name, 1)
		return absent(err)
	})
}
