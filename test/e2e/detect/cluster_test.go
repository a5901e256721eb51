package detect

import (
	"testing"

	"github.com/reroot-project/reroot/test/lab"
)

type clusterReport struct {
	Nodes []struct {
		Name, Source, Unknown string
		Layout                layout
	}
	Findings []struct{ Rule string }
}

const otherNodes = `
apiVersion: v1
kind: Node
metadata: {name: windows, labels: {kubernetes.io/os: windows}}
---
apiVersion: v1
kind: Node
metadata: {name: gone}
---
apiVersion: v1
kind: Node
metadata:
  name: rke2
  annotations: {rke2.io/node-args: '["agent","--kubelet-arg","root-dir=/data/kubelet"]'}
`

const viewer = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: viewer}
rules: [{apiGroups: [""], resources: [nodes], verbs: [list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: viewer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: viewer}
subjects: [{kind: User, name: viewer}]
`

func testCluster(t *testing.T, l *lab.Lab, nodes map[string]*lab.Node) {
	// sources returns "ROOT from SOURCE", or the reason, for each node.
	sources := func(flags ...string) map[string]string {
		t.Helper()
		all := map[string]string{}
		for _, n := range decode[clusterReport](t, l.Run(t, append([]string{l.Reroot(t), "detect", "--cluster", "-o", "json"}, flags...)...)).Nodes {
			if all[n.Name] = n.Unknown; n.Source != "" {
				all[n.Name] = n.Layout.Root + " from " + n.Source
			}
		}
		return all
	}
	nodes["k0s"].Sh(t, `echo 'enableProfilingHandler: false' >>/etc/kubernetes/kubelet.yaml`)
	nodes["k0s"].Start(t, lab.K0s, "--feature-gates=ComponentFlagz=true")
	l.Apply(t, otherNodes+"---"+viewer)
	defer l.Delete(t, otherNodes)

	got := sources()
	equal(t, "plain", got["plain"], lab.DefaultRoot+" from cmdline")
	equal(t, "microk8s", got["microk8s"], lab.MicroK8s.Root+" from cmdline")
	equal(t, "k0s", got["k0s"], lab.K0s.Root+" from flagz")
	equal(t, "rke2", got["rke2"], "/data/kubelet from node-args")
	equal(t, "windows", got["windows"], "")
	contains(t, got["gone"], "cannot be reached")
	contains(t, l.Run(t, l.Reroot(t), "detect", "--cluster"), "mixed roots", "unknown on gone", lab.K0s.Root+" on k0s")
	equal(t, "-o path", l.Try(t, l.Reroot(t), "detect", "--cluster", "-o", "path").Exits(t, 2).Stdout, "")

	l.Kubectl(t, "annotate", "node", "gone", "reroot/layout-override=/told")
	got = sources("--as", "viewer")
	equal(t, "gone", got["gone"], "/told from override")
	contains(t, got["plain"], "forbidden")
}
