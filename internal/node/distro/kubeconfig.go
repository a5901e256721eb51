package distro

import (
	"errors"
	"path"
	"slices"
)

// Kubeconfigs returns the kubeconfigs that k0s, k3s and RKE2 keep on this host,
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
		add(k0sKubeconfigs(k0sDataDir))
		add(rancherKubeconfigs(K3s, rancherDataDir(K3s)))
		add(rancherKubeconfigs(RKE2, rancherDataDir(RKE2)))
	}
	return slices.DeleteFunc(append(admins, kubelets...), func(name string) bool {
		_, err := f.head(name, 1)
		return !path.IsAbs(name) || absent(err)
	})
}
