package webhook

import "testing"

func TestTheAuditorReportsOnlyWhatTheWebhookWouldFix(t *testing.T) {
	const namesRoot = "containers: [{name: c, args: [/proc/1/root/var/lib/kubelet/pods, /var/lib/kubelet/plugins]}]\n"
	a := auditor{fixer: handlerFor(nodeOf("k", k0s), nodeOf("s", standard)).fixer, ignored: new(namespaceSet)}
	for spec, want := range map[string]cause{
		driver + "nodeName: k":                   neverFixed,
		driver + "nodeName: s":                   "",
		namesRoot + "hostPID: true\nnodeName: k": neverFixed,
		namesRoot + "nodeName: k":                "",
		"containers: [{name: c}]\nnodeName: k":   "",
	} {
		if got, err := a.tend(t.Context(), podOf(spec)); err != nil || got.cause != want {
			t.Errorf("got %+v and %v, want %q for: %s", got, err, want, spec)
		}
	}
}
