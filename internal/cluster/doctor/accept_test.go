package doctor

import (
	"testing"

	"github.com/reroot-project/reroot/internal/report"
)

func TestAnAcceptanceHidesNothingThatMayDoHarm(t *testing.T) {
	const (
		accepts = `annotations: {reroot/accept: "registry, endpoint, same-path, host-path"}`
		ready   = "\n  status: {conditions: [{type: Ready, status: 'True'}]}"
		reader  = `
- metadata: {name: p, namespace: ns, ` + accepts + `}
  spec:
    nodeName: a
    containers: [{name: a, volumeMounts: [{name: a, mountPath: /a}]}]
    volumes: [{name: a, hostPath: {path: /var/lib/kubelet/pod-resources}}]`
	)
	if found := ofRule(api{pods: reader + ready}.check(t), report.RuleHostPath); len(found) > 0 {
		t.Errorf("a pod that is well gave %+v", found)
	}
	one(t, api{pods: reader}.check(t), report.RuleHostPath, "error")
	one(t, api{pods: stockPod("p", accepts) + ready, csiNodes: registered}.check(t), report.RuleRegistry, "warning", "accepted, but")
	one(t, api{pods: stockPod("p", accepts), csiNodes: registered}.check(t), report.RuleRegistry, "error")
}
