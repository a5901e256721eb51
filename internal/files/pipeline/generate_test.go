package pipeline

import (
	"fmt"
	"path"
	"strings"

	"pgregory.net/rapid"

	"github.com/reroot-project/reroot/internal/rules"
	"github.com/reroot-project/reroot/kubelet"
)

func drawTarget(t *rapid.T) rules.Target {
	return rapid.SampledFrom([]rules.Target{
		distro("k0s"), distro("microk8s"), distro("kubeadm"), distro("k3s-pre-1.17.3"),
		root("/data/kubelet"), root("/var/lib/kubelet/data"), root("/mnt/it's: é #1"),
	}).Draw(t, "target")
}

// drawWorkload writes a DaemonSet such as vendors publish and users half fix:
// kubelet paths under mixed roots, in volumes, mounts and strings of every style.
// Its comments all hold the word "keep".
func drawWorkload(t *rapid.T, target rules.Target) string {
	one := func(from ...string) string { return rapid.SampledFrom(from).Draw(t, "choice") }
	count := func(most int) int { return rapid.IntRange(0, most).Draw(t, "count") }
	stock := one(kubelet.DefaultRoot, kubelet.DefaultRoot, "/var/lib/k0s/kubelet")
	anyRoot := func() string { return one(stock, stock, stock, target.Layout.Root) }
	anyEntry := func() string {
		return one("", "/", "/pods", "/plugins", "/plugins/x", "/plugins_registry", "/device-plugins", "/pod-resources", "/pki", "/config.yaml")
	}
	quote := func(s string) string {
		style := one("plain", "single", "double")
		if style == "plain" && !strings.ContainsAny(s, ":#'") {
			return s + one("", "  # keep")
		} else if style == "single" {
			return "'" + strings.ReplaceAll(s, "'", "''") + "'"
		}
		return `"` + s + `" # keep`
	}

	var volumes strings.Builder
	var entries []string
	for i := range 1 + count(3) {
		entries = append(entries, anyEntry())
		host := one(anyRoot()+entries[i], anyRoot()+entries[i], anyRoot()+entries[i], one("/", "/var/lib", "/run/x"))
		fmt.Fprintf(&volumes, "        - name: v%d\n          hostPath:\n            path: %s\n%s", i, quote(host), one("", "            type: Directory\n"))
	}

	var b strings.Builder
	b.WriteString("# keep\napiVersion: apps/v1\nkind: DaemonSet\nmetadata: {name: d}\nspec:\n  template:\n    spec:\n      containers:\n")
	for c := range 1 + count(1) {
		image := one("app", "app", "app", "virt-handler", "multus-cni", "aliyuncs/csi-plugin", "open-local", "secrets-store-csi-driver-provider-aws")
		name := path.Base(image)
		if c > 0 {
			name += "-2"
		}
		fmt.Fprintf(&b, "        - name: %s\n          image: %s\n", name, image)
		if count(2) == 0 {
			fmt.Fprintf(&b, "          env:\n            - name: K\n              value: %s\n", quote(anyRoot()))
		}
		b.WriteString("          args:\n            - csi\n            - --csi-address=/csi/csi.sock\n")
		if count(2) == 0 {
			fmt.Fprintf(&b, "            - %s\n", quote("--kubelet-registration-path="+one(anyRoot(), "$(K)")+"/plugins/x/csi.sock"))
		}
		for range count(2) {
			fmt.Fprintf(&b, "            - %s\n", quote(one("--dir=", "unix://", "")+one(anyRoot(), anyRoot(), "$(K)", "/host"+stock, "/csi")+anyEntry()))
		}
		b.WriteString("          volumeMounts:\n")
		taken := map[string]bool{}
		for range 1 + count(3) {
			v := count(len(entries) - 1)
			at := one(anyRoot()+entries[v], anyRoot()+entries[v], anyRoot()+entries[v], one("/csi", "/host", "/var/lib", "/host"+anyRoot()+entries[v]))
			if !taken[strings.TrimSuffix(at, "/")] {
				taken[strings.TrimSuffix(at, "/")] = true
				option := one("", "", "mountPropagation: Bidirectional", "mountPropagation: Bidirectional", "readOnly: true", one("subPath: pods", "subPath: device-plugins"))
				fmt.Fprintf(&b, "            - name: v%d\n              mountPath: %s\n              %s\n", v, quote(at), option)
			}
		}
	}
	return b.String() + "      # keep\n      volumes:\n" + volumes.String()
}
