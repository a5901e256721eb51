package rules

import (
	"testing"

	"github.com/reroot-project/reroot/kubelet"
)

func TestTheSieveHeedsAnAddOnsNameOnlyWhereARuleWould(t *testing.T) {
	layout, _ := kubelet.ForDistro("k0s")
	sieve := NewSieve(Target{Layout: layout})
	for _, c := range []struct {
		kind, text string
		want       bool
	}{
		{"ClusterRole", "name: virt-handler, kinds: [KubeVirt]", false},
		{"ClusterRole", "path: /var/lib//kubelet", true},
		{"Widget", "initContainers: [{image: virt-handler}]", true},
		{"ConfigMap", "name: rook-ceph-operator-config", true},
		{"KubeVirt", "kind: KubeVirt", true},
		{"List", "items: [{kind: KubeVirt}]", true},
	} {
		if got := sieve.MayConcern(c.kind, []byte(c.text)); got != c.want {
			t.Errorf("a %s with %q gives %v", c.kind, c.text, got)
		}
	}
}
