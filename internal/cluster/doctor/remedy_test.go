package doctor

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/report"
	"github.com/reroot-project/reroot/kubelet"
)

const nodes = "/api/v1/nodes"

func nodeAt(name, root string) string {
	return fmt.Sprintf("\n- metadata: {name: %s, annotations: {reroot/layout-override: %s}}", name, root)
}

const wholeRoot = `
- metadata: {name: p, namespace: ns, creationTimestamp: "2020-06-01T00:00:00Z"}
  spec:
    nodeName: a
    containers: [{name: c, volumeMounts: [{name: v, mountPath: /var/lib/kubelet}]}]
    volumes: [{name: v, hostPath: {path: /var/lib/kubelet}}]`

func TestNoOneManifestIsAdvisedForMixedRoots(t *testing.T) {
	helm := "labels: {app.kubernetes.io/managed-by: Helm, app.kubernetes.io/instance: r}"
	for _, other := range []string{nodeAt("b", kubelet.DefaultRoot), "\n- metadata: {name: b}"} {
		for want, a := range map[string]api{
			"reroot move --root /var/lib/kubelet --data /data/kubelet --apply": {pods: wholeRoot},
			"nodeSelector":   {pods: wholeRoot, installed: "metadata: {}"},
			"reroot install": {pods: stockPod("p", helm)},
			"kubectl label namespace ns reroot/ignore-\nkubectl delete pod -n ns p": {pods: stockPod("p", helm), installed: "metadata: {}", "/api/v1/namespaces": "- metadata: {name: ns}"},
		} {
			a[nodes] = nodeAt("a", moved) + other
			if f := one(t, a.check(t), report.RuleToMend, want); strings.Contains(f.Remedy, "kubectl apply") || strings.Contains(f.Remedy, "helm upgrade") {
				t.Errorf("the advice is: %s", f.Remedy)
			}
		}
	}
}

func TestAdviceNamesTheWholeLayout(t *testing.T) {
	layout := func(root, certs string) string {
		return fmt.Sprintf(`'{"version": 1, "root": %q, "devicePluginDir": "/var/lib/kubelet/device-plugins", "certDir": %q}'`, root, certs)
	}
	for root, want := range map[string]string{
		moved:                               "--root /data/kubelet",
		"/var/lib/k0s/kubelet":              "--distro k0s",
		layout(moved, moved+"/pki"):         "--distro k0s --root /data/kubelet",
		layout(moved, "/srv/kubelet/certs"): "--cluster",
	} {
		one(t, api{nodes: nodeAt("a", root), pods: stockPod("p", "")}.check(t), report.RuleToMend, "reroot fix "+want+" MANIFEST")
	}
	k3s, _ := kubelet.ForRoot(moved)
	if flags, _ := layoutFlags(layouts.NodeLayout{Distro: "k3s", Layout: k3s}); flags != "--distro k3s --root /data/kubelet" {
		t.Errorf("for k3s: %s", flags)
	}
}

func TestAnOutageIsNamedOnlyIfTheRootHasNotChanged(t *testing.T) {
	reader := strings.ReplaceAll(wholeRoot, "/var/lib/kubelet", "/var/lib/kubelet/pod-resources")
	const record = `, managedFields: [{time: "%s-01-01T00:00:00Z", fieldsV1: {"f:metadata": {"f:annotations": {".": {}, "f:reroot/layout-override": {}}}}}]}`
	for written, down := range map[string]bool{fmt.Sprintf(record, "2019"): true, fmt.Sprintf(record, "2021"): false, "}": false} {
		a := api{nodes: strings.TrimSuffix(nodeAt("a", moved), "}") + written, pods: reader, installed: `metadata: {creationTimestamp: "2018-01-01T00:00:00Z"}`}
		if f := one(t, a.check(t), report.RuleUnmendedPod); strings.Contains(f.Message, "down") != down || strings.Contains(f.Message, "rollback") == down {
			t.Errorf("%s: %s", written, f.Message)
		}
	}
}

func TestADriverThatWorksThroughTheRootsOtherName(t *testing.T) {
	const old = "/var/lib/k0s/kubelet"
	oneName := csiPod("p", old, "")
	both := strings.Replace(oneName, "volumeMounts:", "volumeMounts:\n          - {name: pods, mountPath: "+moved+"/pods, mountPropagation: Bidirectional}", 1)
	for _, c := range []struct{ name, pod, csiNode, node, want string }{
		{"by the API alone", both, registered, "", "warning"},
		{"a peer", both, registered, `, "peers": ["` + old + `"]`, "note"},
		{"an earlier release", both, registered, " ", "warning"},
		{"no peer", both, registered, `, "peers": []`, "error"},
		{"not registered", both, "- metadata: {name: a}", "", "error"},
		{"one name", oneName, registered, `, "peers": ["` + old + `"]`, "error"},
		{"one way", strings.Replace(both, "Bidirectional", "HostToContainer", 1), registered, "", "error"},
	} {
		a := api{pods: c.pod, csiNodes: c.csiNode}
		r := a.check(t)
		if c.node != "" {
			r, _ = checkWithPods(t.Context(), t, a, "", prints(`{"version": 1, "root": "`+moved+`"`+c.node+"}"))
		}
		about := slices.DeleteFunc(r.Findings, func(f Finding) bool { return f.Workload == nil })
		if len(about) == 0 || string(about[0].Severity) != c.want || c.want != "error" && len(about) > 1 {
			t.Errorf("%s: %+v", c.name, about)
		}
	}
}
