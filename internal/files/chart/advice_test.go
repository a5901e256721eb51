package chart

import (
	"os/exec"
	"testing"

	"github.com/reroot-project/reroot/internal/rules"
	"github.com/reroot-project/reroot/kubelet"
)

func TestOnlyAFlagAtAnotherRootOverrules(t *testing.T) {
	helm, err := exec.LookPath("helm")
	if err != nil {
		t.Skip("this needs helm")
	}
	k0s, _ := kubelet.ForDistro("k0s")
	for set, want := range map[string]bool{
		"node.kubeletDir=/var/lib/kubelet":                          true,
		"node.kubeletDir=/var/lib/k0s/kubelet,metrics.enabled=true": false,
		"metrics.enabled=true":                                      false,
	} {
		h := Helm{Program: helm, Flags: []string{"--set=" + set}}
		fit, err := h.Fit(t.Context(), Source{Name: "../../../examples/chart"}, rules.Target{Layout: k0s})
		if err != nil || !fit.Patchable || fit.Overruled != want {
			t.Errorf("--set %s: got %+v and the error %v", set, fit, err)
		}
	}
}
