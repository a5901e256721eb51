package link

import (
	"os"
	"strings"
	"testing"

	"github.com/reroot-project/reroot/kubelet"
)

func TestStateFile(t *testing.T) {
	const standard, real = "/var/lib/kubelet/" + cpuState, "/var/lib/k0s/kubelet/" + cpuState
	k0s, _ := kubelet.ForDistro("k0s")
	named := Options{Dirs: []string{cpuState}, Layout: k0s, Apply: true}

	for name, files := range map[string]map[string]string{
		"a plain node":             {real: "live"},
		"the default is elsewhere": {real: "live", "/var/lib/kubelet": "-> ../../disk", "/disk/pki": ""},
	} {
		t.Run(name, func(t *testing.T) {
			h := fakeNode(t, files)
			// The node's folder is not this process's root, as /proc/1/root is not a container's.
			after := func(o Options, want string) {
				t.Helper()
				r, err := Run(t.Context(), h, o)
				if got, _ := os.ReadFile(h.Local(standard)); err != nil || string(got) != want {
					t.Fatalf("after %+v the file holds %q, want %q: %v, %+v", o, got, want, err, r)
				}
			}
			after(Options{Layout: k0s, Apply: true}, "")
			after(named, "live")
			if r, err := Run(t.Context(), h, named); err != nil || r.Changed {
				t.Errorf("a second run gives %+v, %v", r, err)
			}
			after(Options{Layout: k0s, Apply: true, Remove: true}, "")
		})
	}

	h := fakeNode(t, map[string]string{real: "live", standard: "an earlier kubelet's"})
	if _, err := Run(t.Context(), h, named); err == nil || !strings.Contains(err.Error(), "is a file") {
		t.Errorf("a file in the way gives %v", err)
	}
}
