package layouts

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/reroot-project/reroot/kubelet"
)

// Pods in running clusters carry this text: never change it.
const fixedVersion1 = `{"version":1,"layout":{"root":"/var/lib/k0s/kubelet","devicePluginDir":"/var/lib/kubelet/device-plugins","certDir":"/var/lib/k0s/kubelet/pki"},` +
	`"changes":[{"path":"/spec/volumes/0/hostPath/path","from":"/var/lib/kubelet/pods","to":"/var/lib/k0s/kubelet/pods"}]}`

func TestFixedVersion1(t *testing.T) {
	k0s, _ := kubelet.ForDistro("k0s")
	want := &Fixed{k0s, []Change{{"/spec/volumes/0/hostPath/path", "/var/lib/kubelet/pods", "/var/lib/k0s/kubelet/pods"}}}
	got, err := FixedOf(map[string]string{FixedAnnotation: fixedVersion1})
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v, diff %s", err, diff)
	}
	if text := want.Encode(); text != fixedVersion1 {
		t.Errorf("encoded as %s", text)
	}
	if got, err := FixedOf(nil); got != nil || err != nil {
		t.Errorf("a pod with no annotation gave %v, %v", got, err)
	}
}

func TestFixedRefusals(t *testing.T) {
	for text, want := range map[string]string{
		`{"version":2,"layout":"another shape"}`: "has version 2",
		`{"layout":{"root":"/data"}}`:            "has no version",
		`{"version":1,"layout":{"root":"/"}}`:    "cannot be /",
		`yes`:                                    "malformed",
	} {
		if got, err := FixedOf(map[string]string{FixedAnnotation: text}); got != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, %v; want an error with %q", text, got, err, want)
		}
	}
}
