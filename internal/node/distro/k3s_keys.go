package distro

import (
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/object"
)

// The keys of a k3s or RKE2 file are the programs' flags. A name that ends in a
// dash stands for all that start with it.
const rancherFlagNames = `advertise- agent- airgap- alsologtostderr apiserver- audit-policy-file bind-address cloud- cluster- cni config
	container-runtime-endpoint containerd- control-plane- data-dir datastore- debug default- disable disable- docker egress-selector-mode
	embedded-registry enable- etcd- flannel- helm- https-listen-port image- ingress- kine- kube- kubelet- lb-server-port log no- node-
	nonroot-devices pause-image pod-security- prefer-bundled-bin prime private-registry profile protect-kernel-defaults resolv-conf rootless
	runtime-image secrets-encryption secrets-encryption- selinux server service- servicelb- snapshotter supervisor- system-default-registry
	tls-san tls-san- token token-file v vmodule vpn- with-node-id write-kubeconfig write-kubeconfig-`

func isRancherFlag(key string) bool {
	key = strings.TrimSuffix(key, "+")
	return slices.ContainsFunc(strings.Fields(rancherFlagNames), func(name string) bool {
		return key == name || strings.HasSuffix(name, "-") && strings.HasPrefix(key, name)
	})
}

// foreignSetting returns the key that shows a file of settings to be some other
// program's, or "". A few unknown keys do not, since each release adds flags. A
// section does, as no flag takes a map.
func foreignSetting(doc *object.Node) string {
	if doc.Get(argKey) != nil || doc.Get(argKey+"+") != nil {
		return ""
	}
	var unknown []string
	for i, key := range doc.Keys {
		value := doc.Values[i]
		if value.Is(object.Map) || !isRancherFlag(key) && value.Get("0").Is(object.Map) {
			return key
		} else if !isRancherFlag(key) {
			unknown = append(unknown, key)
		}
	}
	if unknown == nil || 2*len(unknown) < len(doc.Keys) {
		return ""
	}
	return unknown[0]
}
